//! A run of consecutive rows from one file, typed as the plan declares.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::BooleanBuffer;
use ingestia_common::cast::RowError;

/// Every record of the source is one row here, however broken, so that each can be accounted for.
#[derive(Clone)]
pub struct Chunk {
    /// Its place in source order: 0, 1, 2 and so on across all files, with no gap. It may have no rows.
    pub sequence: u64,
    /// Which of the scan's files it comes from.
    pub file: usize,
    /// One array for each of the plan's columns, of the type that `to_arrow` gives. A faulty value is NULL.
    pub columns: Vec<ArrayRef>,
    /// The line where each record starts, or its number in a format without lines. Both count from 1.
    pub lines: Int64Array,
    /// The rows for which `delete_when` is true. None when the plan has no such expression.
    pub deletes: Option<BooleanBuffer>,
    /// In any order. A malformed row has that one fault, and a column computed from a faulty one has none.
    pub faults: Vec<RowError>,
    pub original: Arc<dyn Original>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.lines.len()
    }
}

/// The rows of a chunk as the source sent them. Asked only for rows that may go to quarantine.
pub trait Original: Send + Sync {
    /// The row as a JSON object of every source column, under the source's own names.
    fn json(&self, row: usize) -> String;
}

/// For rows that do not go to quarantine from here: stored ones, and mere keys.
pub struct NoOriginal;

impl Original for NoOriginal {
    fn json(&self, _: usize) -> String {
        String::new()
    }
}
