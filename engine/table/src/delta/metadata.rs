//! Converts a table's schema, partition columns and properties to and from Delta's `metaData` action.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use deltalake::kernel::Metadata;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::plan::Partition;
use ingestia_core::types::DataType;
use serde_json::{Map, Value, json};

use super::protocol;
use super::snapshot::Snapshot;

const CONSTRAINT_PREFIX: &str = "delta.constraints.";

/// The description, schema, partitioning and properties of a Delta table.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TableMetadata {
    pub description: Option<String>,
    /// All columns, including the partition columns.
    pub fields: Vec<Field>,
    pub partition_columns: Vec<String>,
    pub properties: BTreeMap<String, String>,
}

/// A top-level column of a Delta schema.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub metadata: Map<String, Value>,
}

impl Field {
    pub fn new(name: &str, data_type: DataType) -> Self {
        Self { name: name.to_owned(), data_type, nullable: true, metadata: Map::new() }
    }
}

/// A derived `_partition_` column. Its values are in the Delta log, not in the data files.
#[derive(Debug, Clone)]
pub struct PartitionField {
    pub name: String,
    /// The index of the source column.
    pub column: usize,
    /// The transform that derives the partition value, such as the month or a bucket.
    pub grain: Partition,
}

impl TableMetadata {
    pub(super) fn of(snapshot: &Snapshot) -> Result<Self> {
        let metadata = snapshot.state.metadata();
        Ok(Self {
            description: metadata.description().map(str::to_owned),
            fields: fields(snapshot, None)?,
            partition_columns: metadata.partition_columns().to_vec(),
            properties: metadata.configuration().clone().into_iter().collect(),
        })
    }

    /// Builds the `metaData` action. An existing table keeps its id, name and creation time.
    pub(super) fn to_action(
        &self,
        name: &str,
        snapshot: Option<&Snapshot>,
        now_millis: i64,
    ) -> Result<Metadata> {
        let old = snapshot.map(|snapshot| snapshot.state.metadata());
        let old_schema = snapshot.map(schema_json).transpose()?.unwrap_or_default();
        let fields: Vec<_> = (self.fields.iter())
            .map(|field| {
                field_json(&field.name, &field.data_type, field.nullable, &field.metadata, &old_schema)
            })
            .collect();
        serde_json::from_value(json!({
            "id": old.map_or_else(|| uuid::Uuid::new_v4().to_string(), |old| old.id().to_owned()),
            "name": old.map_or(Some(name), |old| old.name()),
            "description": self.description,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
            "partitionColumns": self.partition_columns,
            "configuration": self.properties,
            "createdTime": old.map_or(Some(now_millis), |old| old.created_time()),
        }))
        .map_err(Error::internal)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The CHECK constraints, as name and SQL.
    pub fn constraints(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.properties.iter())
            .filter_map(|(key, sql)| Some((key.strip_prefix(CONSTRAINT_PREFIX)?, sql.as_str())))
    }

    /// Returns the table property of a CHECK constraint. Spark stores constraint names in lower case.
    pub fn constraint_key(name: &str) -> String {
        format!("{CONSTRAINT_PREFIX}{}", name.to_lowercase())
    }

    fn is_on(&self, property: &str) -> bool {
        self.properties.get(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn deletion_vectors(&self) -> bool {
        self.is_on("delta.enableDeletionVectors")
    }

    pub fn change_feed(&self) -> bool {
        self.is_on("delta.enableChangeDataFeed")
    }

    pub fn append_only(&self) -> bool {
        self.is_on("delta.appendOnly")
    }

    pub fn auto_compact(&self) -> bool {
        self.is_on("delta.autoOptimize.autoCompact")
    }
}

fn schema_json(snapshot: &Snapshot) -> Result<Value> {
    serde_json::to_value(snapshot.state.schema().as_ref()).map_err(Error::internal)
}

/// Returns the columns of a read-only table. A `variant` column appears as the struct that stores it.
pub(super) fn readable_fields(snapshot: &Snapshot) -> Result<Vec<Field>> {
    let parts = ["metadata", "value"].map(|name| (name.to_owned(), DataType::Binary));
    fields(snapshot, Some(&DataType::Struct(parts.into())))
}

fn fields(snapshot: &Snapshot, variant: Option<&DataType>) -> Result<Vec<Field>> {
    let field = |json: &Value| {
        let name = json["name"].as_str().unwrap_or_default();
        let data_type = type_of(&json["type"], variant).ok_or_else(|| {
            protocol::unsupported(&snapshot.store, &format!("the type {} (column `{name}`)", json["type"]))
        })?;
        let metadata = json["metadata"].as_object().cloned().unwrap_or_default();
        Ok(Field { nullable: json["nullable"] != false, metadata, ..Field::new(name, data_type) })
    };
    schema_json(snapshot)?["fields"].as_array().into_iter().flatten().map(field).collect()
}

/// Returns the named field of a struct's JSON schema, or null.
fn member<'a>(old_struct: &'a Value, name: &str) -> &'a Value {
    old_struct["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|field| field["name"] == name)
        .unwrap_or(&Value::Null)
}

fn field_json(
    name: &str,
    data_type: &DataType,
    nullable: bool,
    metadata: &Map<String, Value>,
    old_struct: &Value,
) -> Value {
    let kind = type_json(data_type, &member(old_struct, name)["type"]);
    json!({"name": name, "type": kind, "nullable": nullable, "metadata": metadata})
}

/// The types whose names differ between Delta and Spark SQL.
const INTEGERS: [(&str, DataType); 4] = [
    ("byte", DataType::TinyInt),
    ("short", DataType::SmallInt),
    ("integer", DataType::Int),
    ("long", DataType::BigInt),
];

/// Converts a type to Delta's JSON. Struct fields keep the metadata, such as comments, that they have in the `old`
/// type.
fn type_json(data_type: &DataType, old: &Value) -> Value {
    match data_type {
        DataType::Array(item) => {
            json!({"type": "array", "elementType": type_json(item, &old["elementType"]), "containsNull": true})
        }
        DataType::Map(key, value) => {
            let key = type_json(key, &old["keyType"]);
            let value = type_json(value, &old["valueType"]);
            json!({"type": "map", "keyType": key, "valueType": value, "valueContainsNull": true})
        }
        DataType::Struct(fields) => {
            let metadata = |name| member(old, name)["metadata"].as_object().cloned().unwrap_or_default();
            let fields: Vec<_> = fields
                .iter()
                .map(|(name, kind)| field_json(name, kind, true, &metadata(name), old))
                .collect();
            json!({"type": "struct", "fields": fields})
        }
        plain => match INTEGERS.iter().find(|(_, kind)| kind == plain) {
            Some((name, _)) => json!(name),
            None => json!(plain.to_string()),
        },
    }
}

fn type_of(json: &Value, variant: Option<&DataType>) -> Option<DataType> {
    if json == "variant" {
        return variant.cloned();
    }
    if let Some(name) = json.as_str() {
        let integer = INTEGERS.into_iter().find(|(spelling, _)| *spelling == name);
        return integer.map(|(_, kind)| kind).or_else(|| name.parse().ok());
    }
    let inner = |key: &str| type_of(&json[key], variant).map(Box::new);
    match json["type"].as_str()? {
        "array" => Some(DataType::Array(inner("elementType")?)),
        "map" => Some(DataType::Map(inner("keyType")?, inner("valueType")?)),
        "struct" => (json["fields"].as_array()?.iter())
            .map(|field| Some((field["name"].as_str()?.to_owned(), type_of(&field["type"], variant)?)))
            .collect::<Option<_>>()
            .map(DataType::Struct),
        _ => None,
    }
}

pub fn schema_of(fields: &[Field]) -> SchemaRef {
    let fields =
        fields.iter().map(|field| ArrowField::new(&field.name, to_arrow(&field.data_type), field.nullable));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
