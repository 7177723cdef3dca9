//! The dictionaries of a project that were not loaded, as the loaded ones see them.

use std::collections::HashSet;
use std::path::Path;

use ingestia_core::plan::TableRef;

use super::survey;
use super::table::Table;

/// The other sound dictionaries in the projects of these tables, one for each name.
pub fn neighbours(tables: &[Table]) -> Vec<Table> {
    let mut names: HashSet<_> = tables.iter().map(|table| &table.plan().table).collect();
    let (mut folders, mut found) = (HashSet::new(), Vec::new());
    for home in tables.iter().filter(|table| folders.insert(table.base())) {
        let others = home.lake.dictionaries().filter(|(table, _)| names.insert(table));
        found.extend(home.beside(others.map(|(_, path)| path).collect()));
    }
    super::sensitivity::inherit(&[tables, &found].concat()).split_off(tables.len())
}

impl Table {
    /// The project's tables that have this name in any letter case, read anew from their dictionaries.
    #[doc(hidden)]
    pub fn neighbours_called(&self, name: &TableRef) -> Vec<Self> {
        let called = self.lake.dictionaries().filter(|(table, _)| table.matches(name));
        self.beside(called.map(|(_, path)| path).collect())
    }

    /// The dictionaries at these paths, in this table's lake and profile.
    fn beside(&self, paths: Vec<&Path>) -> Vec<Self> {
        survey(&paths).0.into_iter().map(|table| Self { lake: self.lake.clone(), ..table }).collect()
    }
}
