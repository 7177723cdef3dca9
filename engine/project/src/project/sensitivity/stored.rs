//! Reads sensitivity marks from the Delta metadata of stored tables. They apply even when no dictionary is available.

use std::collections::HashSet;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::{Inherited, Plan, TableRef};
use ingestia_table::delta::{Snapshot, Storage};
use ingestia_table::evolution::{MARK, ORIGIN};
use ingestia_table::run_log::{self, DictionarySummary};

use super::inheritance::{Columns, Inputs, marks_from, quarantine_columns};
use crate::project::table::Table;

/// Returns the table with all the marks that the lake holds for it.
pub async fn with_stored_marks(table: &Table, storage: &Storage) -> Result<Table> {
    let own = Snapshot::open(&storage.table_store(&table.location()?)?).await?;
    Ok(table.inheriting(&marks_in_lake(table, own.as_ref(), storage).await?))
}

/// Returns the marks that a table inherits from stored tables. `own` is the table's own snapshot, if it exists.
pub async fn marks_in_lake(table: &Table, own: Option<&Snapshot>, storage: &Storage) -> Result<Inherited> {
    if table.is_sent() {
        return Ok(Inherited::default());
    }
    let mut inputs = Inputs::new();
    for name in table.plan().references() {
        inputs.extend(columns_of(table, name, storage).await?.map(|columns| (name.clone(), columns)));
    }
    let kept = own.map(|own| kept_marks(table.plan(), own, &inputs)).transpose()?.unwrap_or_default();
    Ok(kept.and(&marks_from(table.plan(), &inputs)))
}

/// Returns the marks of a Delta table that is read by path. `name` identifies the table in each mark's origin.
pub async fn delta_marks(stored: &Snapshot, name: &str) -> Result<Inherited> {
    let marked = stored_columns(stored).await?.into_iter().filter(|(_, is_marked)| *is_marked);
    let sources = marked.map(|(column, _)| (column.clone(), format!("{name}.{column}"))).collect();
    Ok(Inherited { sources, ..Inherited::default() })
}

/// Stored values stay sensitive when the column that they came from is no longer read.
fn kept_marks(plan: &Plan, own: &Snapshot, inputs: &Inputs) -> Result<Inherited> {
    let read =
        inputs.iter().flat_map(|(table, all)| all.iter().map(move |(name, _)| format!("{table}.{name}")));
    let read: HashSet<_> = read.chain(plan.columns.iter().map(|column| plan.origin_name(column))).collect();
    let mut marks = Inherited::default();
    for field in own.readable_fields()? {
        let origin = field.metadata.get(ORIGIN).and_then(|origin| origin.as_str());
        let Some(origin) = origin.filter(|origin| !read.contains(*origin)) else { continue };
        let columns = plan
            .columns
            .iter()
            .filter(|column| column.name == field.name || column.renamed_from.as_ref() == Some(&field.name));
        marks.columns.extend(columns.map(|column| (column.name.clone(), origin.to_owned())));
    }
    Ok(marks)
}

/// Returns a stored table's columns and marks, or `None` if the table does not exist.
async fn columns_of(reader: &Table, name: &TableRef, storage: &Storage) -> Result<Option<Columns>> {
    let open = async |name: &TableRef| {
        Snapshot::open(&storage.table_store(&reader.locate_in_any_case(name)?)?).await
    };
    if let Some(target) = name.quarantined()
        && let Some(stored) = open(&target).await?
    {
        let has_sensitive = last_declared(&stored).await?.is_some_and(|declared| declared.has_sensitive());
        return Ok(Some(quarantine_columns(has_sensitive)));
    }
    match open(name).await? {
        Some(stored) => stored_columns(&stored).await.map(Some),
        None => Ok(None),
    }
}

async fn stored_columns(stored: &Snapshot) -> Result<Columns> {
    let fields = stored.readable_fields()?;
    // A table of format version 1 has its marks only in its run records.
    let recorded = if fields.iter().any(|field| field.metadata.contains_key(MARK)) {
        None
    } else {
        last_declared(stored).await?
    };
    let is_recorded =
        |name: &String| recorded.as_ref().is_some_and(|declared| declared.masked().contains(name));
    let column = |field: ingestia_table::delta::Field| {
        let is_marked =
            field.metadata.get(MARK).is_some_and(|mark| mark == "true") || is_recorded(&field.name);
        (field.name, is_marked)
    };
    Ok(fields.into_iter().map(column).collect())
}

async fn last_declared(stored: &Snapshot) -> Result<Option<DictionarySummary>> {
    // A quarantine or a clone has no run records. Any other table's marks must not be missed because one is damaged.
    let mut records = match run_log::chain(stored, |_| true).await {
        Err(error)
            if error.has_code(Code::DamagedRecord)
                && run_log::list_folder(&stored.store, "runs").await?.is_empty() =>
        {
            return Ok(None);
        }
        records => records?,
    };
    Ok(records.pop().map(|record| record.state.declared))
}
