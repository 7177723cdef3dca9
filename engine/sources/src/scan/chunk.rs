//! The scan's output: chunks of typed rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::BooleanBuffer;
use ingestia_common::cast::RowError;

/// Consecutive rows from one file, typed as the plan declares. Every source record is a row here, even a malformed
/// one, or else is counted in `filtered`, so that each can be accounted for.
#[derive(Clone)]
pub struct Chunk {
    /// The chunk's position in source order, counted from 0 across all files with no gaps. A chunk may have no rows.
    pub sequence: u64,
    /// The index of its file in the scan.
    pub file: usize,
    /// One array for each of the plan's columns, of the type that `to_arrow` returns. An invalid value is NULL.
    pub columns: Vec<ArrayRef>,
    /// The line where each record starts, or its number in a format without lines. Both count from 1.
    pub lines: Int64Array,
    /// The rows for which `delete_when` is true. None when the plan has no such expression.
    pub deletes: Option<BooleanBuffer>,
    /// The row errors, in any order. A malformed row has exactly one. A column that is computed from an invalid one
    /// adds none.
    pub row_errors: Vec<RowError>,
    /// The number of records that `source.where` has left out.
    pub filtered: u64,
    pub original: Arc<dyn OriginalRows>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// The rows of a chunk as the source sent them. It is called only for rows that may be quarantined.
pub trait OriginalRows: Send + Sync {
    /// Returns the row as a JSON object of every source column, under the source's own names.
    fn json(&self, row: usize) -> String;
}

/// A placeholder for chunks whose rows are never quarantined from here: stored rows, and chunks with only keys.
pub struct NoOriginal;

impl OriginalRows for NoOriginal {
    fn json(&self, _: usize) -> String {
        String::new()
    }
}
