//! Concatenates short batches, to reduce the overhead for each batch.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use super::buffer::footprint;
use crate::error::Result;

/// Buffers batches until they reach a target number of rows or bytes.
pub struct BatchCoalescer {
    batches: Vec<RecordBatch>,
    /// The rows and bytes that are buffered.
    buffered: (usize, usize),
    /// The rows or bytes at which a batch is emitted.
    target: (usize, usize),
}

impl BatchCoalescer {
    pub fn up_to(rows: usize, bytes: usize) -> Self {
        Self { batches: Vec::new(), buffered: (0, 0), target: (rows, bytes) }
    }

    /// Whether `add` would return this batch unchanged. A batch of half the target length is not worth copying.
    pub fn passes(&self, batch: &RecordBatch) -> bool {
        self.batches.is_empty() && batch.num_rows() >= self.target.0 / 2
    }

    /// Buffers a batch. Returns all the buffered rows once they reach the target.
    pub fn add(&mut self, batch: RecordBatch) -> Result<Option<RecordBatch>> {
        if batch.num_rows() == 0 {
            return Ok(None);
        }
        if self.passes(&batch) {
            return Ok(Some(batch));
        }
        self.buffered = (self.buffered.0 + batch.num_rows(), self.buffered.1 + footprint(batch.columns()));
        self.batches.push(batch);
        if self.buffered.0 >= self.target.0 || self.buffered.1 >= self.target.1 {
            self.take()
        } else {
            Ok(None)
        }
    }

    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        self.buffered = (0, 0);
        let batches = std::mem::take(&mut self.batches);
        Ok(batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?)
    }
}
