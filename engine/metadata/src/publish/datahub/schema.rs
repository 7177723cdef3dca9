//! The DataHub aspects for a dataset's schema and column lineage.

use std::collections::{BTreeSet, HashSet};

use ingestia_core::lineage::{Dataset, Derivation, Id, Kind};
use ingestia_core::types::DataType;
use serde_json::{Value, json};

use super::{MARK, urn};
use crate::publish::entity::{non_empty, text};
use crate::publish::subject::{DeclaredTable, tags_of};

/// Returns `schemaMetadata` with only names and types. Its `hash` marks it as written by Ingestia.
pub(super) fn bare(dataset: &Dataset) -> Value {
    let mut fields = Vec::new();
    for field in &dataset.fields {
        add_field(&mut fields, &field.name, field.data_type.as_ref(), field.nullable);
    }
    // A column `a.b` and the field `b` of a struct `a` have the same path, and the server rejects duplicate paths.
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
pub(super) fn declared(table: DeclaredTable<'_>, urn_of: impl Fn(&Id) -> String) -> Value {
    let mut schema = bare(table.dataset);
    let key = table.keys().primary;
    let own = urn_of(&table.flow.output);
    let partitions = table.partitions();
    for entry in schema["fields"].as_array_mut().into_iter().flatten() {
        let Some(field) = table.dataset.fields.iter().find(|field| entry["fieldPath"] == *field.name) else {
            continue;
        };
        entry["description"] = json!(field.description);
        entry["isPartOfKey"] = json!(key.contains(&field.name));
        entry["isPartitioningKey"] = json!(partitions.contains(&field.name));
        entry["globalTags"] = json!(non_empty(tags(&tags_of(field))).map(|tags| json!({"tags": tags})));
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
    schema["foreignKeys"] = json!(non_empty(foreign_keys));
    schema["primaryKeys"] = json!(non_empty(key));
    schema
}

/// Returns tag associations. The `context` distinguishes Ingestia's tags from those that users add.
pub(super) fn tags(names: &[String]) -> Vec<Value> {
    names.iter().map(|name| json!({"tag": urn::tag(name), "context": MARK})).collect()
}

/// `upstreamLineage`. It has every upstream, since a proposal replaces the whole aspect.
pub(super) fn lineage(table: DeclaredTable<'_>, urn_of: impl Fn(&Id) -> String) -> Value {
    let own = urn_of(&table.flow.output);
    let upstream = |dataset: String| json!({"dataset": dataset, "type": "TRANSFORMED", "auditStamp": {"time": 0, "actor": "urn:li:corpuser:ingestia"}});
    let column = |derivation: &Derivation| {
        let origins =
            derivation.origins.iter().map(|origin| urn::field(&urn_of(&origin.dataset), &origin.column));
        let origins = BTreeSet::from_iter(origins);
        json!({
            "upstreamType": if origins.is_empty() { "NONE" } else { "FIELD_SET" },
            "upstreams": origins,
            "downstreamType": "FIELD",
            "downstreams": [urn::field(&own, &derivation.column)],
            "transformOperation": derivation.expression,
            "confidenceScore": 1.0,
        })
    };
    // If the lineage is incomplete, a column without origins may not be a constant.
    let is_constant =
        |derivation: &Derivation| derivation.expression.is_some() && table.flow.notes.is_empty();
    let known = table
        .flow
        .columns
        .iter()
        .filter(|derivation| !derivation.origins.is_empty() || is_constant(derivation));
    let inputs = BTreeSet::from_iter(table.flow.inputs.iter().map(&urn_of));
    json!({
        "upstreams": Vec::from_iter(inputs.into_iter().map(upstream)),
        "fineGrainedLineages": non_empty(known.map(column)),
    })
}

/// What DataHub shows as a dataset's kind.
pub(super) fn sub_types(dataset: &Dataset) -> Value {
    json!({"typeNames": [if dataset.kind == Kind::Files { "File" } else { "Table" }]})
}
