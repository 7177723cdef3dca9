//! Divides rows that are too many to cluster in memory: by partition, or else by a z-order column.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, RecordBatch, make_comparator};
use arrow::compute::{SortOptions, concat};
use ingestia_common::error::Result;
use ingestia_common::keys;
use ingestia_common::spill::{SpillHandle, compact, pick};
use ingestia_common::workers::Cursor;
use parking_lot::Mutex;

use super::sink::Sink;
use super::writer;

const SAMPLE_ROWS: usize = 16_384;

/// More parts in one pass would make their batches too short.
const MOST_PARTS: usize = 32;

/// Gives at least two parts, in order.
pub(super) fn divide(sink: &Sink, mut slots: Vec<SpillHandle>) -> Result<Vec<Vec<SpillHandle>>> {
    let Some(cut) = Cut::find(sink, &slots)? else {
        let high = slots.split_off(slots.len() / 2);
        return Ok(vec![slots, high]);
    };
    let (resources, parts) = (&sink.resources, Mutex::new(BTreeMap::<u32, Vec<SpillHandle>>::new()));
    let put = |batch: RecordBatch| {
        let (order, runs) = writer::sort(&cut.parts(sink, &batch)?, 2 * MOST_PARTS + 1);
        runs.into_iter().try_for_each(|(part, rows)| {
            let slot =
                resources.spill_buffer.put(&writer::pick(&batch, &order.slice(rows.start, rows.len()))?)?;
            parts.lock().entry(part).or_default().push(slot);
            Result::<()>::Ok(())
        })
    };
    let (slots, cursor) = (Vec::from_iter(slots.into_iter().map(Some).map(Mutex::new)), Cursor::default());
    resources.workers.each(resources.workers.size, async |_| {
        let mut gathered = resources.coalescer();
        while let Some(slot) = cursor.next_below(slots.len()).and_then(|at| slots[at].lock().take()) {
            gathered.add(resources.spill_buffer.get(&slot)?)?.map_or(Ok(()), put)?;
        }
        gathered.take()?.map_or(Ok(()), put)
    })?;
    Ok(parts.into_inner().into_values().collect())
}

enum Cut {
    /// The first partition of each part but the first.
    Partitions(Vec<u32>),
    /// Rows below the pivot, and rows at or above it, both exist.
    Value { column: usize, pivot: ArrayRef },
}

impl Cut {
    /// None when all the rows are alike.
    fn find(sink: &Sink, slots: &[SpillHandle]) -> Result<Option<Self>> {
        let (rows, bytes) = slots.iter().fold((0, 0), |sum, slot| (sum.0 + slot.rows, sum.1 + slot.bytes));
        let (z_order, counts) = (&sink.layout.z_order, Mutex::new(BTreeMap::<u32, usize>::new()));
        let samples = sink.resources.workers.each(slots.len(), async |at| {
            let batch = sink.resources.spill_buffer.get(&slots[at])?;
            let ids = sink.partitions.partitioner().ids(batch.columns(), batch.num_rows())?;
            let (_, runs) = writer::sort(&ids, sink.partitions.len());
            runs.into_iter().for_each(|(id, rows)| *counts.lock().entry(id).or_default() += rows.len());
            let columns: Vec<_> = z_order.iter().map(|&column| batch.column(column).clone()).collect();
            let sample = pick(&columns, (0..ids.len() as u32).step_by((rows / SAMPLE_ROWS).max(1)))?;
            Ok(sample.iter().map(compact).collect::<Vec<_>>())
        })?;
        let fitting = sink.resources.share / bytes.div_ceil(rows) / 8 * 7;
        let starts = starts(&counts.into_inner(), fitting.max(rows.div_ceil(MOST_PARTS)).min(rows - 1));
        if !starts.is_empty() {
            return Ok(Some(Self::Partitions(starts)));
        }
        // Each halving takes the next column, so that all get their turn.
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

/// Packs partitions, given with their rows, into parts. Any two neighbours have more than `most` rows.
fn starts(partitions: &BTreeMap<u32, usize>, most: usize) -> Vec<u32> {
    let (mut starts, mut held) = (Vec::new(), 0);
    for (&id, &rows) in partitions {
        if held > 0 && held + rows > most {
            starts.push(id);
            held = 0;
        }
        held += rows;
    }
    starts
}
