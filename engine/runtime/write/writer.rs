//! One worker's way into a sink. It gathers batches until each partition's share is worth encoding.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{interleave_record_batch, take};

use super::partition::Partitioner;
use super::sink::{LANE_ROWS, Route, Sink};
use crate::error::Result;
use crate::work::{compact, footprint, is_constant};

const MOST_GATHERED_BYTES: usize = 48 << 20;

pub(crate) struct Writer<'a> {
    sink: &'a Sink,
    /// The wave whose partitions are open.
    wave: Option<u32>,
    partitioner: Partitioner<'a>,
    /// Each is in order of its rows' routes.
    batches: Vec<RecordBatch>,
    /// Each route's rows in each batch.
    routes: BTreeMap<Route, Vec<(usize, Range<usize>)>>,
    bytes: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(sink: &'a Sink, wave: Option<u32>) -> Self {
        Self {
            sink,
            wave,
            partitioner: sink.partitions.partitioner(),
            batches: Vec::new(),
            routes: BTreeMap::new(),
            bytes: 0,
        }
    }

    /// The batch has the columns of the sink's layout.
    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let sink = self.sink;
        if batch.num_rows() == 0 {
            return Ok(());
        }
        sink.sample(&batch);
        let ids = self.partitioner.ids(batch.columns(), batch.num_rows())?;
        if ids.len() >= LANE_ROWS && ids.iter().all(|&id| id == ids[0]) {
            return sink.send(sink.route(ids[0], self.wave), &batch).await;
        }
        // Sorted now, while the batch is in the cache, its rows are later gathered in runs.
        let order = self.sort(&ids);
        let sorted = |column: &ArrayRef| match is_constant(column) {
            true => Ok(column.clone()),
            false => take(column, &order, None).map(|taken| compact(&taken)),
        };
        let batch = RecordBatch::try_new(
            batch.schema(),
            batch.columns().iter().map(sorted).collect::<Result<_, _>>()?,
        )?;
        self.bytes += footprint(batch.columns());
        self.batches.push(batch);
        if self.bytes >= (sink.work.share / 2 / sink.work.crew.size).min(MOST_GATHERED_BYTES) {
            self.flush().await?;
        }
        Ok(())
    }

    /// The next batch's rows in order of partition. Notes where each partition's will be.
    fn sort(&mut self, ids: &[u32]) -> UInt32Array {
        let mut next = vec![0; self.sink.partitions.len()];
        ids.iter().for_each(|&id| next[id as usize] += 1);
        let mut start = 0;
        for (id, next) in next.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
            let rows = start..start + std::mem::replace(next, start);
            start = rows.end;
            self.routes
                .entry(self.sink.route(id as u32, self.wave))
                .or_default()
                .push((self.batches.len(), rows));
        }
        let mut order = vec![0; ids.len()];
        for (row, &id) in ids.iter().enumerate() {
            order[next[id as usize]] = row as u32;
            next[id as usize] += 1;
        }
        order.into()
    }

    pub async fn flush(&mut self) -> Result<()> {
        let (batches, routes) = (std::mem::take(&mut self.batches), std::mem::take(&mut self.routes));
        self.bytes = 0;
        let (batches, mut rows): (Vec<_>, _) = (batches.iter().collect(), Vec::new());
        for (route, runs) in routes {
            rows.clear();
            runs.into_iter().for_each(|(batch, run)| rows.extend(run.map(|row| (batch, row))));
            self.sink.send(route, &interleave_record_batch(&batches, &rows)?).await?;
        }
        Ok(())
    }
}
