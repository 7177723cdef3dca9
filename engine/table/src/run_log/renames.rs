//! The former names of a table's columns.

use std::collections::BTreeSet;

use ingestia_core::plan::Column;

use super::record::RunRecord;

/// Every rename in the run log, as a pair of new name and old name.
#[derive(Default)]
pub struct Renames(BTreeSet<(String, String)>);

impl Renames {
    pub fn of(records: &[RunRecord]) -> Self {
        Self(records.iter().flat_map(|record| record.state.declared.renamed.clone()).collect())
    }

    /// Returns a column's current name, followed by its former names.
    pub fn names_of(&self, column: &Column) -> Vec<String> {
        let mut names: Vec<_> = [&column.name].into_iter().chain(&column.renamed_from).cloned().collect();
        while let Some((_, old)) =
            self.0.iter().find(|(new, old)| names.contains(new) && !names.contains(old))
        {
            names.push(old.clone());
        }
        names
    }
}
