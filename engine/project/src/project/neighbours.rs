//! Loads on demand the dictionaries of a project that were not loaded with it.

use std::collections::HashSet;
use std::path::Path;

use ingestia_core::plan::TableRef;

use super::load_separately;
use super::table::Table;

/// Returns the other valid dictionaries in the projects of these tables, one for each name.
pub fn neighbours(tables: &[Table]) -> Vec<Table> {
    let mut names: HashSet<_> = tables.iter().map(|table| &table.plan().table).collect();
    let mut folders = HashSet::new();
    let mut found = Vec::new();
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

    /// Loads the dictionaries at these paths, with this table's lake and profile.
    fn beside(&self, paths: Vec<&Path>) -> Vec<Self> {
        load_separately(&paths).0.into_iter().map(|table| Self { lake: self.lake.clone(), ..table }).collect()
    }
}
