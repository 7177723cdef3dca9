//! Decodes one Parquet file on several threads, even if it has few row groups.
//!
//! The columns are divided into groups called lanes. Each lane has one decoder that reads the file in order. Threads
//! that need different batches work in different lanes at the same time.

use std::collections::{HashMap, VecDeque};

use arrow::array::ArrayRef;
use ingestia_common::error::Result;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::errors::{corrupt, decoding};

const MAX_LANES: usize = 32;

pub(super) struct Lanes(Vec<Mutex<Lane>>);

struct Lane {
    /// After a failure, the error replaces the decoder.
    decoder: Result<ParquetRecordBatchReader>,
    decoded: usize,
    /// Batches that were decoded on the way to a later one. No thread waits for an earlier part, so parts may be
    /// decoded in any order, or never.
    ready: HashMap<usize, Vec<ArrayRef>>,
}

impl Lanes {
    /// `columns` must be sorted.
    pub fn new(
        columns: &[usize],
        decoder: impl Fn(&[usize]) -> Result<ParquetRecordBatchReader>,
    ) -> Result<Self> {
        let lane = |columns| {
            Ok(Mutex::new(Lane { decoder: Ok(decoder(columns)?), decoded: 0, ready: HashMap::new() }))
        };
        columns.chunks(columns.len().div_ceil(MAX_LANES).max(1)).map(lane).collect::<Result<_>>().map(Self)
    }

    /// Returns the columns of a batch, and checks that it has `rows` rows. Each batch can be taken once.
    pub fn take(&self, batch: usize, rows: usize) -> Result<Vec<ArrayRef>> {
        let mut taken = vec![Vec::new(); self.0.len()];
        let mut left: VecDeque<_> = (0..self.0.len()).collect();
        while let Some(&first) = left.front() {
            let free = left.iter().enumerate().find_map(|(at, &lane)| Some((at, self.0[lane].try_lock()?)));
            let (at, mut lane) = free.unwrap_or_else(|| (0, self.0[first].lock()));
            taken[left[at]] = lane.take(batch)?;
            left.remove(at);
        }
        let columns = taken.concat();
        if columns.iter().any(|column| column.len() != rows) {
            return Err(corrupt("Parquet", "a column has another number of rows than its footer says"));
        }
        Ok(columns)
    }
}

impl Lane {
    fn take(&mut self, batch: usize) -> Result<Vec<ArrayRef>> {
        loop {
            if let Some(columns) = self.ready.remove(&batch) {
                return Ok(columns);
            }
            let decoder = self.decoder.as_mut().map_err(|error| error.clone())?;
            match decoding("Parquet", || decoder.next().transpose()) {
                Ok(Some(next)) => drop(self.ready.insert(self.decoded, next.into_parts().1)),
                Ok(None) => self.decoder = Err(corrupt("Parquet", "it has fewer rows than its footer says")),
                Err(error) => self.decoder = Err(error),
            }
            self.decoded += 1;
        }
    }
}
