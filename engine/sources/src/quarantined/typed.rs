//! Rebuilds Arrow columns from the quarantined rows of a typed file, and reads them as the file's columns were read.

use std::collections::HashMap;

use arrow::array::Array;
use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_core::text::{Cell, json};

use super::{QuarantinedRecord, with_original_rows};
use crate::reader::{self, Decode, ReadOptions, StoredType};

/// Splits the records into parts. A value that does not fit its column's original type, such as a correction, is read
/// as text. So a new part starts wherever the set of columns with such a value changes.
pub(super) fn parts(
    records: Vec<QuarantinedRecord>,
    types: &HashMap<String, StoredType>,
    read_options: &ReadOptions,
) -> Result<Vec<Decode>> {
    let texts: Vec<_> = records.iter().map(|record| reader::with_stand_ins(&record.json)).collect();
    let mut columns = Vec::new();
    let mut as_text = vec![Vec::new(); records.len()];
    for (at, (name, cells)) in cells_by_name(&texts).into_iter().enumerate() {
        let (field, array, cast_errors) =
            types.get(&name).unwrap_or(&StoredType::TEXT).column(&name, &cells)?;
        cast_errors.into_iter().for_each(|row| as_text[row].push(at));
        columns.push((field, array, cells));
    }
    let mut parts = Vec::<Decode>::new();
    let mut start = 0;
    let mut records = records.into_iter();
    for alike in as_text.chunk_by(|a, b| a == b) {
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (at, (field, array, cells)) in columns.iter().enumerate() {
            let (field, array, _) = if alike[0].contains(&at) {
                StoredType::TEXT.column(field.name(), &cells[start..][..alike.len()])?
            } else {
                (field.clone(), array.slice(start, alike.len()), Vec::new())
            };
            fields.push(field);
            arrays.push(array);
        }
        start += alike.len();
        let records = Vec::from_iter(records.by_ref().take(alike.len()));
        let read_options = read_options.clone();
        parts.push(Box::new(move || {
            Ok(with_original_rows(
                reader::read_columns(&fields.into(), &arrays, records.len(), &read_options)?,
                records,
            ))
        }));
    }
    Ok(parts)
}

fn cells_by_name(records: &[String]) -> IndexMap<String, Vec<Cell<'_>>> {
    let mut columns = IndexMap::<_, Vec<_>>::new();
    for (row, record) in records.iter().enumerate() {
        // Every record here is a JSON object.
        let _ = json::members(record, |key, value| {
            let name = json::key(key).into_owned();
            columns.entry(name).or_insert_with(|| vec![Cell::NULL; records.len()])[row] = value;
        });
    }
    columns
}
