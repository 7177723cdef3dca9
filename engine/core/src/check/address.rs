//! What a dictionary says about where its table lives.

use serde::Deserialize;

use super::names::folder_problem;
use crate::document::Document;
use crate::plan::{Container, TableRef};

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub table: TableRef,
    pub container: Option<Container>,
    /// `table.location` as written.
    pub location: Option<String>,
}

#[derive(Default, Deserialize)]
struct Written {
    catalog: Option<String>,
    schema: String,
    container: Option<Container>,
    location: Option<String>,
}

impl Address {
    /// Reads only this much of a dictionary, whatever faults the rest may have.
    pub fn of(document: &Document) -> Option<Self> {
        let (name, at) = document.root().get("data_dictionary").entries().next()?;
        let Written { catalog, schema, container, location } = at.get("table").read();
        let catalog = catalog.unwrap_or_else(|| TableRef::DEFAULT_CATALOG.to_owned());
        let table = TableRef { catalog, schema, name: name.to_owned() };
        table.parts().iter().all(|part| folder_problem(part).is_none()).then_some(Self {
            table,
            container,
            location,
        })
    }
}
