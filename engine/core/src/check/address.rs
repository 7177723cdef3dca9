//! The keys of a dictionary that determine where its table is stored.

use serde::Deserialize;

use super::names::folder_problem;
use crate::document::Document;
use crate::plan::{Container, TableRef};

/// A table's name, container and `location`, which together determine its folder.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub table: TableRef,
    pub container: Option<Container>,
    /// `table.location` as written.
    pub location: Option<String>,
}

#[derive(Default, Deserialize)]
struct AddressKeys {
    catalog: Option<String>,
    schema: String,
    container: Option<Container>,
    location: Option<String>,
}

impl Address {
    /// Reads only these keys, ignoring any errors in the rest of the dictionary.
    pub fn of(document: &Document) -> Option<Self> {
        let (name, at) = document.root().get("data_dictionary").entries().next()?;
        let AddressKeys { catalog, schema, container, location } = at.get("table").read();
        let catalog = catalog.unwrap_or_else(|| TableRef::DEFAULT_CATALOG.to_owned());
        let table = TableRef { catalog, schema, name: name.to_owned() };
        table.parts().iter().all(|part| folder_problem(part).is_none()).then_some(Self {
            table,
            container,
            location,
        })
    }
}
