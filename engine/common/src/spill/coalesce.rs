//! Joins short batches, so that what is paid for each batch is paid seldom.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use super::buffer::footprint;
use crate::error::Result;

pub struct BatchCoalescer {
    batches: Vec<RecordBatch>,
    /// The rows and bytes so far, and those that are enough.
    held: (usize, usize),
    enough: (usize, usize),
}

impl BatchCoalescer {
    pub fn up_to(rows: usize, bytes: usize) -> Self {
        Self { batches: Vec::new(), held: (0, 0), enough: (rows, bytes) }
    }

    /// Whether the batch would go on as it is. Half as long as is wanted is still better than a copy.
    pub fn passes(&self, batch: &RecordBatch) -> bool {
        self.batches.is_empty() && batch.num_rows() >= self.enough.0 / 2
    }

    /// Gives all the rows so far, once they are enough.
    pub fn add(&mut self, batch: RecordBatch) -> Result<Option<RecordBatch>> {
        if batch.num_rows() == 0 {
            return Ok(None);
        }
        if self.passes(&batch) {
            return Ok(Some(batch));
        }
        self.held = (self.held.0 + batch.num_rows(), self.held.1 + footprint(batch.columns()));
        self.batches.push(batch);
        if self.held.0 >= self.enough.0 || self.held.1 >= self.enough.1 { self.take() } else { Ok(None) }
    }

    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        self.held = (0, 0);
        let batches = std::mem::take(&mut self.batches);
        Ok(batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?)
    }
}
