//! Matches the names in a query to stored tables and their columns.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field};
use datafusion::common::TableReference;
use ingestia_common::error::Result;
use ingestia_core::plan::TableRef;

use super::{CATALOG, Input, errors};

/// Finds the one table that a name refers to: by exact match, or else ignoring letter case.
pub(super) fn find<'a, T>(
    written: &TableReference,
    tables: &'a [T],
    name: impl Fn(&T) -> &TableRef,
) -> Result<Option<&'a T>> {
    let comparisons: [fn(&str, &str) -> bool; 2] =
        [|a, b| a == b, |a, b| a.to_lowercase() == b.to_lowercase()];
    for same in comparisons {
        let means = |table: &TableRef| {
            let catalog = written.catalog().unwrap_or(CATALOG);
            same(written.table(), &table.name)
                && written
                    .schema()
                    .is_none_or(|schema| same(schema, &table.schema) && same(catalog, &table.catalog))
        };
        match tables.iter().filter(|table| means(name(table))).collect::<Vec<_>>().as_slice() {
            [] => {}
            [only] => return Ok(Some(only)),
            several => return Err(errors::ambiguous_table(written, several.iter().map(|table| name(table)))),
        }
    }
    Ok(None)
}

/// Every name that the tables have: their own, their columns', and their nested fields'.
pub(super) fn spellings(inputs: &[Input]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for Input { name, provider, .. } in inputs {
        names.extend([&name.catalog, &name.schema, &name.name].map(String::clone));
        provider.schema().fields().iter().for_each(|field| add_field(field, &mut names));
    }
    names
}

fn add_field(field: &Field, names: &mut BTreeSet<String>) {
    names.insert(field.name().clone());
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().for_each(|field| add_field(field, names)),
        DataType::List(inner) | DataType::Map(inner, _) => add_field(inner, names),
        _ => {}
    }
}
