//! One worker's way into a sink. It sorts each batch by partition while the batch is in the cache.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use ingestia_common::error::Result;
use ingestia_common::spill::{BatchCoalescer, is_constant};

use super::partition::Partitioner;
use super::sink::Sink;

/// A partition, and where its rows are in a sorted batch.
pub(super) type Run = (u32, Range<usize>);

pub struct Writer<'a> {
    sink: &'a Sink,
    /// The wave whose partitions are open.
    wave: Option<u32>,
    partitioner: Partitioner<'a>,
    gathered: BatchCoalescer,
}

impl<'a> Writer<'a> {
    pub(super) fn new(sink: &'a Sink, wave: Option<u32>) -> Self {
        Self { sink, wave, partitioner: sink.partitions.partitioner(), gathered: sink.resources.coalescer() }
    }

    /// The batch has the columns of the sink's layout.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let Some(rows) = self.gathered.add(batch)? else { return Ok(()) };
        self.scatter(&rows, None).await
    }

    /// Where nearly all rows are wanted and must be sorted anyway, that spares a copy.
    pub async fn push_some(&mut self, batch: RecordBatch, wanted: &BooleanArray) -> Result<()> {
        let is_sorted = !self.sink.layout.helpers.is_empty() && self.wave.is_some();
        match is_sorted && wanted.false_count() <= wanted.len() / 16 && self.gathered.passes(&batch) {
            true => self.scatter(&batch, Some(wanted)).await,
            false => self.push(filter_record_batch(&batch, wanted)?).await,
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        let Some(rows) = self.gathered.take()? else { return Ok(()) };
        self.scatter(&rows, None).await
    }

    async fn scatter(&mut self, batch: &RecordBatch, wanted: Option<&BooleanArray>) -> Result<()> {
        let sink = self.sink;
        let mut ids = self.partitioner.ids(batch.columns(), batch.num_rows())?;
        let nowhere = sink.partitions.len();
        if let Some(wanted) = wanted {
            (!wanted.values()).set_indices().for_each(|row| ids[row] = nowhere as u32);
        }
        let (order, mut runs) = sort(&ids, nowhere + 1);
        runs.pop_if(|(id, _)| *id == nowhere as u32);
        for runs in runs.chunk_by_mut(|a, b| sink.wave_of(a.0) == sink.wave_of(b.0)) {
            let (wave, start, end) = (sink.wave_of(runs[0].0), runs[0].1.start, runs[runs.len() - 1].1.end);
            let is_open = self.wave == Some(wave);
            let rows = match end - start == ids.len() && (runs.len() == 1 || !is_open) {
                true => batch.clone(),
                false => pick(batch, &order.slice(start, end - start))?,
            };
            runs.iter_mut().for_each(|(_, run)| *run = run.start - start..run.end - start);
            if is_open { sink.write(&rows, runs).await? } else { sink.put_off(wave, &rows)? }
        }
        Ok(())
    }
}

/// The rows in order of partition, and each partition's place in that order.
pub(super) fn sort(ids: &[u32], partitions: usize) -> (UInt32Array, Vec<Run>) {
    let mut next = vec![0; partitions];
    ids.iter().for_each(|&id| next[id as usize] += 1);
    let (mut runs, mut start) = (Vec::new(), 0);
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
    let pick = |column: &ArrayRef| match rows.len() > column.len() / 2 && is_constant(column) {
        true => Ok(column.slice(0, rows.len())),
        false => take(column, rows, None),
    };
    Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(pick).collect::<Result<_, _>>()?)?)
}
