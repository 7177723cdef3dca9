//! Selects the rows of an upstream table by their control columns.

use ingestia_table::delta::{Bounds, SnapshotReader};

use super::{BATCH, RUN};

/// Selects the rows that some runs wrote from some loaded files.
pub struct RowFilter {
    /// The `_batch_id` values of the loaded files. None selects all files.
    pub batches: Option<Vec<String>>,
    pub runs: RunFilter,
}

impl RowFilter {
    /// Whether a file's statistics allow such rows.
    pub(super) fn may_match(&self, reader: &SnapshotReader, file: usize) -> bool {
        let may_have = |column: usize, ids: &[String]| {
            ids.iter().any(|id| reader.may_contain(file, &[(column, Bounds::Text(id.clone(), id.clone()))]))
        };
        self.batches.as_ref().is_none_or(|batches| may_have(BATCH, batches))
            && !matches!(&self.runs, RunFilter::Only(runs) if !may_have(RUN, runs))
    }

    pub(super) fn has(&self, batch: Option<&str>, run: Option<&str>) -> bool {
        batch.is_some_and(|batch| self.batches.as_ref().is_none_or(|all| all.iter().any(|own| own == batch)))
            && run.is_some_and(|run| self.runs.has(run))
    }
}

/// Selects a part's rows among those of its loaded files, by the run that wrote them.
pub enum RunFilter {
    AllBut(Vec<String>),
    Only(Vec<String>),
}

impl RunFilter {
    pub fn has(&self, run: &str) -> bool {
        match self {
            Self::AllBut(others) => others.iter().all(|other| other != run),
            Self::Only(own) => own.iter().any(|own| own == run),
        }
    }
}
