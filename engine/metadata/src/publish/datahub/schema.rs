//! The aspects that tell a dataset's columns, and where they come from.

use std::collections::{BTreeSet, HashSet};

use ingestia_core::lineage::{Dataset, Derivation, Id, Kind};
use ingestia_core::types::DataType;
use serde_json::{Value, json};

use super::{MARK, urn};
use crate::publish::entity::{some, text};
use crate::publish::subject::{Declared, tags_of};

/// `schemaMetadata` with names and types alone. Its `hash` marks it as ours.
pub(super) fn bare(dataset: &Dataset) -> Value {
    let mut fields = Vec::new();
    for field in &dataset.fields {
        add_field(&mut fields, &field.name, field.data_type.as_ref(), field.nullable);
    }
    // A column `a.b` and the field `b` of a struct `a` have one path, which the server takes only once.
    let mut seen = HashSet::new();
    fields.retain(|field| seen.insert(text(&field["fieldPath"]).to_owned()));
    json!({
        "schemaName": dataset.label,
        "platform": urn::platform(dataset),
        "version": 0,
        "hash": MARK,
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": fields,
    })
}

fn add_field(fields: &mut Vec<Value>, path: &str, data_type: Option<&DataType>, nullable: bool) {
    let class = match data_type {
        None => "Null",
        Some(DataType::String) => "String",
        Some(DataType::Boolean) => "Boolean",
        Some(DataType::Binary) => "Bytes",
        Some(DataType::Date) => "Date",
        Some(DataType::Timestamp | DataType::TimestampNtz) => "Time",
        Some(DataType::Array(_)) => "Array",
        Some(DataType::Map(..)) => "Map",
        Some(DataType::Struct(_)) => "Record",
        Some(_) => "Number",
    };
    fields.push(json!({
        "fieldPath": path,
        "nativeDataType": data_type.map_or("unknown".to_owned(), DataType::to_string),
        "type": {"type": {format!("com.linkedin.schema.{class}Type"): {}}},
        "nullable": nullable,
    }));
    let mut inner = data_type;
    while let Some(DataType::Array(item)) = inner {
        inner = Some(item);
    }
    if let Some(DataType::Struct(members)) = inner {
        members
            .iter()
            .for_each(|(name, kind)| add_field(fields, &format!("{path}.{name}"), Some(kind), true));
    }
}

/// `schemaMetadata` of a declared table. `urn_of` names a dataset.
pub(super) fn declared(table: Declared<'_>, urn_of: impl Fn(&Id) -> String) -> Value {
    let (mut schema, key, own) = (bare(table.dataset), table.keys().primary, urn_of(&table.flow.output));
    let partitions = table.partitions();
    for told in schema["fields"].as_array_mut().into_iter().flatten() {
        let Some(field) = table.dataset.fields.iter().find(|field| told["fieldPath"] == *field.name) else {
            continue;
        };
        told["description"] = json!(field.description);
        told["isPartOfKey"] = json!(key.contains(&field.name));
        told["isPartitioningKey"] = json!(partitions.contains(&field.name));
        told["globalTags"] = json!(some(tags(&tags_of(field))).map(|tags| json!({"tags": tags})));
    }
    let fields =
        |dataset: &str, names: &[String]| Vec::from_iter(names.iter().map(|name| urn::field(dataset, name)));
    let foreign_keys = table.flow.references.iter().map(|reference| {
        let other = urn_of(&reference.dataset);
        json!({
            "name": reference.name,
            "sourceFields": fields(&own, &reference.columns),
            "foreignFields": fields(&other, &reference.referenced),
            "foreignDataset": other,
        })
    });
    schema["foreignKeys"] = json!(some(foreign_keys));
    schema["primaryKeys"] = json!(some(key));
    schema
}

/// The `context` tells our tags from those that people add.
pub(super) fn tags(names: &[String]) -> Vec<Value> {
    names.iter().map(|name| json!({"tag": urn::tag(name), "context": MARK})).collect()
}

/// `upstreamLineage`. It has every upstream, since a proposal replaces the whole aspect.
pub(super) fn lineage(table: Declared<'_>, urn_of: impl Fn(&Id) -> String) -> Value {
    let own = urn_of(&table.flow.output);
    let upstream = |dataset: String| json!({"dataset": dataset, "type": "TRANSFORMED", "auditStamp": {"time": 0, "actor": "urn:li:corpuser:ingestia"}});
    let column = |made: &Derivation| {
        let origins = made.origins.iter().map(|origin| urn::field(&urn_of(&origin.dataset), &origin.column));
        let origins = BTreeSet::from_iter(origins);
        json!({
            "upstreamType": if origins.is_empty() { "NONE" } else { "FIELD_SET" },
            "upstreams": origins,
            "downstreamType": "FIELD",
            "downstreams": [urn::field(&own, &made.column)],
            "transformOperation": made.expression,
            "confidenceScore": 1.0,
        })
    };
    // Where the graph has a gap, a column without origins need not be a constant.
    let is_constant = |made: &Derivation| made.expression.is_some() && table.flow.notes.is_empty();
    let known = table.flow.columns.iter().filter(|made| !made.origins.is_empty() || is_constant(made));
    let inputs = BTreeSet::from_iter(table.flow.inputs.iter().map(&urn_of));
    json!({
        "upstreams": Vec::from_iter(inputs.into_iter().map(upstream)),
        "fineGrainedLineages": some(known.map(column)),
    })
}

/// What DataHub shows as a dataset's kind.
pub(super) fn sub_types(dataset: &Dataset) -> Value {
    json!({"typeNames": [if dataset.kind == Kind::Files { "File" } else { "Table" }]})
}
