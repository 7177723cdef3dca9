//! A worker's handle on a sink. It sorts each batch by partition while the batch is in the CPU cache.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use ingestia_common::error::Result;
use ingestia_common::spill::{BatchCoalescer, is_constant};

use super::partition::Partitioner;
use super::sink::Sink;

/// A partition id, and the range of its rows in a sorted batch.
pub(super) type Run = (u32, Range<usize>);

/// Coalesces and partitions one worker's batches for a [`Sink`].
pub struct Writer<'a> {
    sink: &'a Sink,
    /// The wave whose partitions are open.
    wave: Option<u32>,
    partitioner: Partitioner<'a>,
    coalescer: BatchCoalescer,
}

impl<'a> Writer<'a> {
    pub(super) fn new(sink: &'a Sink, wave: Option<u32>) -> Self {
        // Long batches only pay when they are divided among partitions or spilled.
        let is_direct = wave.is_some() && sink.layout.partition_fields.is_empty();
        let coalescer = if is_direct { BatchCoalescer::up_to(0, 0) } else { sink.resources.coalescer() };
        Self { sink, wave, partitioner: sink.partitions.partitioner(), coalescer }
    }

    /// Writes a batch, which must have the columns of the sink's layout.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let Some(rows) = self.coalescer.add(batch)? else { return Ok(()) };
        self.scatter(&rows, None).await
    }

    /// Writes the rows that `selection` marks. If nearly all rows are selected and must be sorted anyway, the sort also
    /// filters them, which saves a copy.
    pub async fn push_selected(&mut self, batch: RecordBatch, selection: &BooleanArray) -> Result<()> {
        let is_sorted = !self.sink.layout.partition_fields.is_empty() && self.wave.is_some();
        if is_sorted && selection.false_count() <= selection.len() / 16 && self.coalescer.passes(&batch) {
            self.scatter(&batch, Some(selection)).await
        } else {
            self.push(filter_record_batch(&batch, selection)?).await
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        let Some(rows) = self.coalescer.take()? else { return Ok(()) };
        self.scatter(&rows, None).await
    }

    async fn scatter(&mut self, batch: &RecordBatch, selection: Option<&BooleanArray>) -> Result<()> {
        let sink = self.sink;
        let mut ids = self.partitioner.ids(batch.columns(), batch.num_rows())?;
        let unselected = sink.partitions.len();
        if let Some(selection) = selection {
            (!selection.values()).set_indices().for_each(|row| ids[row] = unselected as u32);
        }
        let (order, mut runs) = sort(&ids, unselected + 1);
        runs.pop_if(|(id, _)| *id == unselected as u32);
        for runs in runs.chunk_by_mut(|a, b| sink.wave_of(a.0) == sink.wave_of(b.0)) {
            let wave = sink.wave_of(runs[0].0);
            let start = runs[0].1.start;
            let end = runs[runs.len() - 1].1.end;
            let is_open = self.wave == Some(wave);
            let rows = if end - start == ids.len() && (runs.len() == 1 || !is_open) {
                batch.clone()
            } else {
                pick(batch, &order.slice(start, end - start))?
            };
            runs.iter_mut().for_each(|(_, run)| *run = run.start - start..run.end - start);
            if is_open { sink.write(&rows, runs).await? } else { sink.defer(wave, &rows)? }
        }
        Ok(())
    }
}

/// Counting sort by partition id. Returns the row indices in sorted order, and each partition's range in that order.
pub(super) fn sort(ids: &[u32], partitions: usize) -> (UInt32Array, Vec<Run>) {
    let mut next = vec![0; partitions];
    ids.iter().for_each(|&id| next[id as usize] += 1);
    let mut runs = Vec::new();
    let mut start = 0;
    for (id, next) in next.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
        let rows = start..start + std::mem::replace(next, start);
        start = rows.end;
        runs.push((id as u32, rows));
    }
    let mut order = vec![0; ids.len()];
    for (row, &id) in ids.iter().enumerate() {
        order[next[id as usize]] = row as u32;
        next[id as usize] += 1;
    }
    (order.into(), runs)
}

pub(super) fn pick(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let pick = |column: &ArrayRef| {
        if rows.len() > column.len() / 2 && is_constant(column) {
            Ok(column.slice(0, rows.len()))
        } else {
            take(column, rows, None)
        }
    };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(pick).collect::<Result<_, _>>()?)?)
}
