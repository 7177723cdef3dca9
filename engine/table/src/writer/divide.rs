//! Splits spilled rows that are too many to cluster in memory: by partition if possible, or else by a z-order column.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, RecordBatch, make_comparator};
use arrow::compute::{SortOptions, concat};
use ingestia_common::error::Result;
use ingestia_common::keys;
use ingestia_common::spill::{SpillHandle, compact, pick};
use ingestia_common::workers::Cursor;
use parking_lot::Mutex;

use super::sink::Sink;
use super::worker;

const SAMPLE_ROWS: usize = 16_384;

/// More parts in one pass would make their batches too short.
const MAX_PARTS: usize = 32;

/// Splits the spilled batches into at least two ordered parts.
pub(super) fn divide(sink: &Sink, mut handles: Vec<SpillHandle>) -> Result<Vec<Vec<SpillHandle>>> {
    let Some(cut) = Cut::find(sink, &handles)? else {
        let high = handles.split_off(handles.len() / 2);
        return Ok(vec![handles, high]);
    };
    let resources = &sink.resources;
    let parts = Mutex::new(BTreeMap::<u32, Vec<SpillHandle>>::new());
    let put = |batch: RecordBatch| {
        let (order, runs) = worker::sort(&cut.parts(sink, &batch)?, 2 * MAX_PARTS + 1);
        runs.into_iter().try_for_each(|(part, rows)| {
            let handle =
                resources.spill_buffer.put(&worker::pick(&batch, &order.slice(rows.start, rows.len()))?)?;
            parts.lock().entry(part).or_default().push(handle);
            Result::<()>::Ok(())
        })
    };
    let handles = Vec::from_iter(handles.into_iter().map(Some).map(Mutex::new));
    let cursor = Cursor::default();
    resources.workers.each(resources.workers.size, async |_| {
        let mut coalescer = resources.coalescer();
        while let Some(handle) = cursor.next_below(handles.len()).and_then(|at| handles[at].lock().take()) {
            coalescer.add(resources.spill_buffer.get(&handle)?)?.map_or(Ok(()), put)?;
        }
        coalescer.take()?.map_or(Ok(()), put)
    })?;
    Ok(parts.into_inner().into_values().collect())
}

enum Cut {
    /// The first partition id of each part but the first.
    Partitions(Vec<u32>),
    /// Splits at a value of one column. There are rows both below the pivot and at or above it.
    Value { column: usize, pivot: ArrayRef },
}

impl Cut {
    /// Chooses a split. Returns `None` if all rows have the same partition and sampled z-order values.
    fn find(sink: &Sink, handles: &[SpillHandle]) -> Result<Option<Self>> {
        let (rows, bytes) =
            handles.iter().fold((0, 0), |sum, handle| (sum.0 + handle.rows, sum.1 + handle.bytes));
        let z_order = &sink.layout.z_order;
        let counts = Mutex::new(BTreeMap::<u32, usize>::new());
        let samples = sink.resources.workers.each(handles.len(), async |at| {
            let batch = sink.resources.spill_buffer.get(&handles[at])?;
            let ids = sink.partitions.partitioner().ids(batch.columns(), batch.num_rows())?;
            let (_, runs) = worker::sort(&ids, sink.partitions.len());
            runs.into_iter().for_each(|(id, rows)| *counts.lock().entry(id).or_default() += rows.len());
            let columns: Vec<_> = z_order.iter().map(|&column| batch.column(column).clone()).collect();
            let sample = pick(&columns, (0..ids.len() as u32).step_by((rows / SAMPLE_ROWS).max(1)))?;
            Ok(sample.iter().map(compact).collect::<Vec<_>>())
        })?;
        let fitting = sink.resources.buffer_limit / bytes.div_ceil(rows) / 8 * 7;
        let starts = starts(&counts.into_inner(), fitting.max(rows.div_ceil(MAX_PARTS)).min(rows - 1));
        if !starts.is_empty() {
            return Ok(Some(Self::Partitions(starts)));
        }
        // Each halving starts at the next column, so that the splits rotate through all z-order columns.
        for turn in (0..z_order.len()).map(|turn| (turn + bytes.ilog2() as usize) % z_order.len()) {
            let sample =
                concat(&samples.iter().map(|sample| sample[turn].as_ref()).collect::<Vec<&dyn Array>>())?;
            let ranks = keys::ranks(&sample)?;
            let mut order: Vec<_> = (0..ranks.len()).collect();
            order.sort_by_key(|&row| ranks[row]);
            if let Some(&row) = order[order.len() / 2..].iter().find(|&&row| ranks[row] > ranks[order[0]]) {
                return Ok(Some(Self::Value { column: z_order[turn], pivot: sample.slice(row, 1) }));
            }
        }
        Ok(None)
    }

    fn parts(&self, sink: &Sink, batch: &RecordBatch) -> Result<Vec<u32>> {
        Ok(match self {
            Self::Partitions(starts) => {
                let ids = sink.partitions.partitioner().ids(batch.columns(), batch.num_rows())?;
                ids.iter().map(|id| starts.partition_point(|start| start <= id) as u32).collect()
            }
            Self::Value { column, pivot } => {
                let compare = make_comparator(batch.column(*column), pivot, SortOptions::default())?;
                (0..batch.num_rows()).map(|row| u32::from(compare(row, 0).is_ge())).collect()
            }
        })
    }
}

/// Packs partitions, given with their row counts, into parts. Returns the first partition of each part but the first.
/// Any two adjacent parts together have more than `most` rows.
fn starts(partitions: &BTreeMap<u32, usize>, most: usize) -> Vec<u32> {
    let mut starts = Vec::new();
    let mut part_rows = 0;
    for (&id, &rows) in partitions {
        if part_rows > 0 && part_rows + rows > most {
            starts.push(id);
            part_rows = 0;
        }
        part_rows += rows;
    }
    starts
}
