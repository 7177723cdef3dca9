//! A chunk together with the failures of its rows.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::buffer::BooleanBuffer;
use ingestia_common::error::Result;
use ingestia_common::spill::pick;
use ingestia_core::plan::Severity;
use ingestia_sources::scan::{Chunk, OriginalRows};

use super::registry::CheckRegistry;

/// A chunk, and the results of the checks that have run on it so far.
#[derive(Clone)]
pub struct ValidatedChunk {
    pub chunk: Chunk,
    /// The rows that are well formed, and whose values fit their columns.
    pub valid: BooleanBuffer,
    /// For each of the plan's checks, the rows that it applies to.
    pub scopes: Vec<BooleanBuffer>,
    /// Sorted by row and check once all checks have run.
    pub failures: Vec<Failure>,
    /// The strictest severity that each row has failed.
    pub severities: Vec<Option<Severity>>,
}

/// One row's failure of one check.
#[derive(Clone)]
pub struct Failure {
    pub row: u32,
    /// The check's index in the [`CheckRegistry`].
    pub check: usize,
    pub cause: Cause,
}

/// Why a row failed a check.
#[derive(Clone)]
pub enum Cause {
    /// The row does not meet the check's condition.
    Unmet,
    /// The check's expression raised an error.
    Raised(Arc<str>),
    /// The record or a value could not be read.
    Unreadable { reason: Arc<str>, value: Option<String> },
    /// Another row has the key.
    Taken { by_stored: bool },
}

impl ValidatedChunk {
    pub fn fail(&mut self, registry: &CheckRegistry, row: usize, check: usize, cause: Cause) {
        self.failures.push(Failure { row: row as u32, check, cause });
        self.severities[row] = self.severities[row].max(Some(registry.entries[check].severity));
    }

    #[inline]
    pub fn is_accepted(&self, row: usize) -> bool {
        self.severities[row] <= Some(Severity::Warn)
    }

    pub fn accepted(&self) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.severities.len(), |row| self.is_accepted(row))
    }

    /// Skips these rows without recording a failure, so that no sample shows them and they take no key.
    pub fn skip_unseen(&mut self, rows: &BooleanBuffer) {
        self.failures.retain(|failure| !rows.value(failure.row as usize));
        rows.set_indices().for_each(|row| self.severities[row] = Some(Severity::Skip));
        let others = !rows;
        self.scopes.iter_mut().chain([&mut self.valid]).for_each(|scope| *scope = &*scope & &others);
    }

    /// Removes the `gone` rows, as if they had not been read.
    pub fn without(mut self, gone: &BooleanBuffer) -> Result<Self> {
        if gone.count_set_bits() == 0 {
            return Ok(self);
        }
        let rows = Vec::from_iter((!gone).set_indices_u32());
        let chunk = &mut self.chunk;
        let kept = |flags: &BooleanBuffer| {
            BooleanBuffer::collect_bool(rows.len(), |at| flags.value(rows[at] as usize))
        };
        let stays = |row: &mut u32| rows.binary_search(row).map(|at| *row = at as u32).is_ok();
        chunk.columns = pick(&chunk.columns, rows.iter().copied())?;
        chunk.lines = Int64Array::from_iter_values(rows.iter().map(|&row| chunk.lines.value(row as usize)));
        chunk.deletes = chunk.deletes.as_ref().map(kept);
        chunk.row_errors.retain_mut(|error| stays(&mut error.row));
        self.failures.retain_mut(|failure| stays(&mut failure.row));
        (self.valid, self.scopes) = (kept(&self.valid), self.scopes.iter().map(kept).collect());
        self.severities = rows.iter().map(|&row| self.severities[row as usize]).collect();
        chunk.original = Arc::new(SelectedRows(chunk.original.clone(), rows));
        Ok(self)
    }

    pub fn failures_of(&self, row: u32) -> &[Failure] {
        let before = |end: u32| self.failures.partition_point(|failure| failure.row < end);
        &self.failures[before(row)..before(row + 1)]
    }

    pub fn failures_by_row(&self) -> impl Iterator<Item = (usize, &[Failure])> {
        self.failures.chunk_by(|a, b| a.row == b.row).map(|failures| (failures[0].row as usize, failures))
    }
}

struct SelectedRows(Arc<dyn OriginalRows>, Vec<u32>);

impl OriginalRows for SelectedRows {
    fn json(&self, row: usize) -> String {
        self.0.json(self.1[row] as usize)
    }
}
