//! The names that a table's columns have had.

use std::collections::BTreeSet;

use ingestia_core::plan::Column;

use super::record::RunRecord;

/// Each new name with an old one.
#[derive(Default)]
pub struct Renames(BTreeSet<(String, String)>);

impl Renames {
    pub fn of(records: &[RunRecord]) -> Self {
        Self(records.iter().flat_map(|record| record.state.declared.renamed.clone()).collect())
    }

    /// Its name, and then the earlier ones.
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
