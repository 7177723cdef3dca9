//! A table's columns and constraints, as OpenMetadata spells them.

use std::collections::HashSet;

use ingestia_common::util::without_nulls;
use ingestia_core::lineage::{Field, Id};
use ingestia_core::types::DataType;
use serde_json::{Value, json};

use super::names::{below, name};
use crate::publish::entity::{items, some, text};
use crate::publish::subject::{Declared, tags_of};

/// The classification that holds the dictionaries' tags.
pub(super) const CLASSIFICATION: &str = "Ingestia";

/// The server takes names that differ only by letter case for one, so only the first of them is kept.
pub(super) fn columns(fields: &[Field], column: impl Fn(&Field) -> Value) -> Vec<Value> {
    let mut seen = HashSet::new();
    let distinct = fields.iter().filter(|field| seen.insert(field.name.to_lowercase()));
    let mut columns: Vec<_> = distinct.map(column).collect();
    for (position, column) in (1..).zip(&mut columns) {
        column["ordinalPosition"] = json!(position);
    }
    columns
}

/// Where an entity has the column of this name, in any letter case.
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
        (column["arrayDataType"], inner) = (json!(type_name(item)), item);
    }
    if let DataType::Decimal { precision, scale } = data_type {
        (column["precision"], column["scale"]) = (json!(precision), json!(scale));
    }
    if let DataType::Struct(fields) = inner {
        column["children"] = fields.iter().map(|(name, data_type)| typed(name, data_type)).collect();
    }
    column
}

/// STRING and BYTES, because VARCHAR and BINARY need a length.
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
    some(tags.iter().map(label))
}

/// Keys are told for the table and never for a column, since the server refuses both together.
/// `referred` gives the full name of the table that a foreign key refers to.
pub(super) fn constraints(table: Declared<'_>, referred: impl Fn(&Id) -> String) -> Vec<Value> {
    let names = |columns: &[String]| Vec::from_iter(columns.iter().map(|column| name(column)));
    let plain = |kind: &str, columns: &[String]| json!({"constraintType": kind, "columns": names(columns)});
    let keys = table.keys();
    let mut all = Vec::from_iter(some(keys.primary).map(|key| plain("PRIMARY_KEY", &key)));
    all.extend(keys.unique.iter().map(|key| plain("UNIQUE", key)));
    for reference in &table.flow.references {
        let (mut foreign, parent) = (plain("FOREIGN_KEY", &reference.columns), referred(&reference.dataset));
        foreign["referredColumns"] =
            names(&reference.referenced).iter().map(|to| below(&parent, to)).collect();
        foreign["relationshipType"] = json!("MANY_TO_ONE");
        if !all.contains(&foreign) {
            all.push(foreign);
        }
    }
    let clustered = table.flow.plan.columns.iter().filter(|column| column.z_order);
    all.extend(some(clustered.map(|column| column.name.clone())).map(|key| plain("CLUSTER_KEY", &key)));
    all
}
