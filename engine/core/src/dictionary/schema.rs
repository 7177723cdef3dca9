//! The JSON Schemas, generated from the Rust types. Editors get the same schemas that files are validated against.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::{DictionaryFile, IntegrityFile, ProjectFile};
use crate::document::{CompiledSchema, Document};
use crate::suggest::closest;

/// A kind of file that Ingestia reads settings from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SchemaKind {
    /// A data dictionary, which declares one table.
    Dictionary,
    /// An integrity dictionary, which holds shared constraints and rule templates.
    Integrity,
    /// The project file, `ingestia.yaml`.
    Project,
}

/// The JSON Schema (draft 7) of a kind of file, for editors and other tools.
pub fn json_schema(kind: SchemaKind) -> String {
    format!("{:#}\n", kind.generate())
}

impl SchemaKind {
    /// Detects which kind of dictionary a document is, allowing for a misspelt or missing top-level key.
    #[doc(hidden)]
    pub fn of(document: &Document) -> Option<Self> {
        let keys = || document.root().entries().map(|(key, _)| key);
        let has_columns =
            |at: crate::document::Cursor| at.get("columns").is_given() && at.get("table").is_given();
        let meant = |wanted| {
            keys().any(|key| {
                closest(key, ["data_dictionary", "integrity_dictionary"]) == Some(wanted) && key.len() > 8
            })
        };
        let root = document.root();
        if meant("data_dictionary") || has_columns(root) || root.entries().any(|(_, at)| has_columns(at)) {
            Some(Self::Dictionary)
        } else {
            meant("integrity_dictionary").then_some(Self::Integrity)
        }
    }

    pub(crate) fn compiled(self) -> &'static CompiledSchema {
        static DICTIONARY: LazyLock<CompiledSchema> = LazyLock::new(|| SchemaKind::Dictionary.compile());
        static INTEGRITY: LazyLock<CompiledSchema> = LazyLock::new(|| SchemaKind::Integrity.compile());
        static PROJECT: LazyLock<CompiledSchema> = LazyLock::new(|| SchemaKind::Project.compile());
        match self {
            Self::Dictionary => &DICTIONARY,
            Self::Integrity => &INTEGRITY,
            Self::Project => &PROJECT,
        }
    }

    fn compile(self) -> CompiledSchema {
        CompiledSchema::new(self.generate())
    }

    fn generate(self) -> Value {
        match self {
            Self::Dictionary => generate::<DictionaryFile>(),
            Self::Integrity => generate::<IntegrityFile>(),
            Self::Project => generate::<ProjectFile>(),
        }
    }
}

fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(simplify)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    // A JSON file has no comments, so it names its schema with a key.
    schema["properties"]["$schema"] = json!({"description": "The schema, for editors.", "type": "string"});
    schema
}

/// Flattens `anyOf` and `oneOf`. Editors complete a flat schema better, and each validation error has one clear cause.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(mut branches)) = schema.shift_remove("anyOf")
        && let Value::Object(not_null) = branches.swap_remove(0)
    {
        not_null.into_iter().for_each(|(key, value)| _ = schema.entry(key).or_insert(value));
    }
    if let Some(Value::Array(variants)) = schema.shift_remove("oneOf") {
        let each = |key| variants.iter().map(|variant: &Value| variant[key].clone()).collect();
        schema.extend([("type".into(), "string".into()), ("enum".into(), each("const"))]);
        schema.insert("enumDescriptions".into(), each("description"));
    }
    if schema.shift_remove("format").is_some_and(|format| format == "uint32") {
        schema.insert("maximum".into(), u32::MAX.into());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    close(schema);
}

/// Forbids unknown keys in an object, and lets its optional keys be null.
fn close(object: &mut Map<String, Value>) {
    let required = object.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = object.get_mut("properties") else { return };
    for (key, property) in properties {
        if let Ok(property) = <&mut Schema>::try_from(&mut *property) {
            simplify(property);
        }
        if required.iter().all(|name| name != key) {
            ["type", "enum"].into_iter().for_each(|keyword| allow_null(property, keyword));
        }
    }
    object.entry("additionalProperties").or_insert(false.into());
}

fn allow_null(property: &mut Value, keyword: &str) {
    let null = if keyword == "type" { "null".into() } else { Value::Null };
    match property.get_mut(keyword) {
        Some(Value::Array(allowed)) if !allowed.contains(&null) => allowed.push(null),
        Some(one @ Value::String(_)) => *one = vec![one.take(), null].into(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const KINDS: [(SchemaKind, &str); 3] = [
        (SchemaKind::Dictionary, "dictionary"),
        (SchemaKind::Integrity, "integrity"),
        (SchemaKind::Project, "project"),
    ];

    #[test]
    fn the_published_schemas_are_the_generated_ones() {
        for (kind, name) in KINDS {
            let path =
                Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../schemas/{name}.schema.json"));
            if std::env::var_os("INGESTIA_BLESS").is_some() {
                std::fs::write(&path, json_schema(kind)).unwrap();
            }
            let published = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
            assert!(
                published == json_schema(kind),
                "{name} has drifted; run this test with INGESTIA_BLESS=1"
            );
        }
    }

    #[test]
    fn every_key_is_described_and_has_one_flat_schema() {
        fn visit(schema: &Value) {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                assert!(property["description"].is_string() && !property["type"].is_null(), "{key}");
            }
            for (keyword, below) in schema.as_object().into_iter().flatten() {
                assert!(!["$ref", "anyOf", "oneOf", "allOf"].contains(&keyword.as_str()), "{schema}");
                visit(below);
            }
        }
        KINDS.iter().for_each(|(kind, _)| visit(&kind.generate()));
    }
}
