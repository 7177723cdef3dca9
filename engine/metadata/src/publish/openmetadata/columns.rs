//! Converts a table's columns and constraints to OpenMetadata's format.

use std::collections::HashSet;

use ingestia_common::util::without_nulls;
use ingestia_core::lineage::{Field, Id};
use ingestia_core::types::DataType;
use serde_json::{Value, json};

use super::names::{below, name};
use crate::publish::entity::{items, non_empty, text};
use crate::publish::subject::{DeclaredTable, tags_of};

/// The classification that holds the dictionaries' tags.
pub(super) const CLASSIFICATION: &str = "Ingestia";

/// Converts and numbers the columns. The server compares names case-insensitively, so only the first of such duplicates
/// is kept.
pub(super) fn columns(fields: &[Field], column: impl Fn(&Field) -> Value) -> Vec<Value> {
    let mut seen = HashSet::new();
    let distinct = fields.iter().filter(|field| seen.insert(field.name.to_lowercase()));
    let mut columns: Vec<_> = distinct.map(column).collect();
    for (position, column) in (1..).zip(&mut columns) {
        column["ordinalPosition"] = json!(position);
    }
    columns
}

/// Returns the index of an entity's column, matched exactly or else case-insensitively.
pub(super) fn position(entity: &Value, name: &str) -> Option<usize> {
    let names = || items(&entity["columns"]).iter().map(|column| text(&column["name"]));
    let folded = || names().position(|known| known.to_lowercase() == name.to_lowercase());
    names().position(|known| known == name).or_else(folded)
}

/// A column of a declared table.
pub(super) fn declared(field: &Field) -> Value {
    let mut column = bare(field);
    column["constraint"] = json!((!field.nullable).then_some("NOT_NULL"));
    column["description"] = json!(field.description);
    column["tags"] = json!(labels(&tags_of(field)));
    without_nulls(column)
}

/// A column of a source: its name and type alone.
pub(super) fn bare(field: &Field) -> Value {
    match &field.data_type {
        Some(data_type) => typed(&field.name, data_type),
        None => json!({"name": name(&field.name), "dataType": "UNKNOWN"}),
    }
}

fn typed(raw: &str, data_type: &DataType) -> Value {
    let mut column =
        json!({"name": name(raw), "dataType": type_name(data_type), "dataTypeDisplay": data_type});
    let mut inner = data_type;
    if let DataType::Array(item) = data_type {
        column["arrayDataType"] = json!(type_name(item));
        inner = item;
    }
    if let DataType::Decimal { precision, scale } = data_type {
        column["precision"] = json!(precision);
        column["scale"] = json!(scale);
    }
    if let DataType::Struct(fields) = inner {
        column["children"] = fields.iter().map(|(name, data_type)| typed(name, data_type)).collect();
    }
    column
}

/// Returns the OpenMetadata type. It uses STRING and BYTES, because VARCHAR and BINARY need a length.
fn type_name(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::String => "STRING",
        DataType::Boolean => "BOOLEAN",
        DataType::TinyInt => "TINYINT",
        DataType::SmallInt => "SMALLINT",
        DataType::Int => "INT",
        DataType::BigInt => "BIGINT",
        DataType::Float => "FLOAT",
        DataType::Double => "DOUBLE",
        DataType::Decimal { .. } => "DECIMAL",
        DataType::Date => "DATE",
        DataType::Timestamp => "TIMESTAMPZ",
        DataType::TimestampNtz => "TIMESTAMP",
        DataType::Binary => "BYTES",
        DataType::Array(_) => "ARRAY",
        DataType::Map(..) => "MAP",
        DataType::Struct(_) => "STRUCT",
    }
}

pub(super) fn tag_fqn(tag: &str) -> String {
    below(CLASSIFICATION, &name(tag))
}

pub(super) fn labels(tags: &[String]) -> Option<Vec<Value>> {
    let label = |tag: &String| json!({"tagFQN": tag_fqn(tag), "source": "Classification", "labelType": "Automated", "state": "Confirmed"});
    non_empty(tags.iter().map(label))
}

/// Returns the table's constraints. Keys are declared on the table and never on a column, because the server rejects
/// having both. `referred` returns the fully qualified name of a foreign key's target.
pub(super) fn constraints(table: DeclaredTable<'_>, referred: impl Fn(&Id) -> String) -> Vec<Value> {
    let names = |columns: &[String]| Vec::from_iter(columns.iter().map(|column| name(column)));
    let plain = |kind: &str, columns: &[String]| json!({"constraintType": kind, "columns": names(columns)});
    let keys = table.keys();
    let mut all = Vec::from_iter(non_empty(keys.primary).map(|key| plain("PRIMARY_KEY", &key)));
    all.extend(keys.unique.iter().map(|key| plain("UNIQUE", key)));
    for reference in &table.flow.references {
        let mut foreign = plain("FOREIGN_KEY", &reference.columns);
        let parent = referred(&reference.dataset);
        foreign["referredColumns"] =
            names(&reference.referenced).iter().map(|to| below(&parent, to)).collect();
        foreign["relationshipType"] = json!("MANY_TO_ONE");
        if !all.contains(&foreign) {
            all.push(foreign);
        }
    }
    let clustered = table.flow.plan.columns.iter().filter(|column| column.z_order);
    all.extend(non_empty(clustered.map(|column| column.name.clone())).map(|key| plain("CLUSTER_KEY", &key)));
    all
}
