//! The Rust types of the files that users write: data dictionaries, integrity dictionaries and project files.
//!
//! The JSON Schemas are generated from these types, so their doc comments are the text that editors show.
//!
//! Required keys are `Option`s too. Such a field is `None` when the key is missing or invalid, which schema validation
//! has already reported.

mod case;
mod column;
mod defaults;
mod lineage;
mod project;
mod rule;
mod schema;
mod source;
mod table;

use std::borrow::Cow;
use std::ops::Deref;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

pub(crate) use self::case::{Case, Ending};
pub(crate) use self::column::Column;
pub use self::defaults::Defaults;
pub use self::lineage::{Lineage, untyped};
pub use self::project::{Profile, ProjectFile, StorageOptions};
pub(crate) use self::rule::{
    Common, Constraint, ConstraintType, Params, Reference, Rule, RuleType, Template,
};
pub use self::schema::{SchemaKind, json_schema};
pub(crate) use self::source::Source;
pub(crate) use self::table::{Consumer, OnInvalidRow, Table};

/// Declares one table: its columns, where its rows come from, and the rules that they must pass.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "Ingestia data dictionary")]
pub(crate) struct DictionaryFile {
    /// The table, under its name. A file holds one table.
    #[schemars(required, extend("minProperties" = 1))]
    pub data_dictionary: Option<IndexMap<String, Dictionary>>,
}

/// One table. The key above is its name.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "dictionary")]
pub(crate) struct Dictionary {
    /// Where the table lives and how it is written.
    #[schemars(required)]
    pub table: Option<Table>,
    /// Where the rows come from and how they are read. `--source` gives or replaces the path.
    pub source: Option<Source>,
    /// The table's columns in order, each under its name in the source.
    #[schemars(required, extend("minProperties" = 1))]
    pub columns: Option<IndexMap<String, Column>>,
    /// The rules that each incoming row must pass, each under a name of your choice.
    pub quality_rules: Option<IndexMap<String, Rule>>,
    /// The constraints on the table as a whole, each under a name of your choice.
    pub constraints: Option<IndexMap<String, Constraint>>,
    /// Examples that `ingestia test` runs in memory, each under a name of your choice.
    pub tests: Option<IndexMap<String, Case>>,
}

/// Holds the constraints and rule templates that several tables share.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "Ingestia integrity dictionary")]
pub(crate) struct IntegrityFile {
    /// What the tables that name this file in `table.integrity` share.
    #[schemars(required)]
    pub integrity_dictionary: Option<Integrity>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(title = "integrity")]
pub(crate) struct Integrity {
    /// Constraints on every table that names this file, unless `tables` narrows them.
    pub constraints: Option<IndexMap<String, Constraint>>,
    /// Expressions with `{placeholders}`, for rules of type `custom`.
    pub rule_templates: Option<IndexMap<String, Template>>,
}

/// Any scalar, exactly as written: `007` stays `007`, and `0.1` never passes through a float.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub(crate) struct Text(pub String);

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

/// A scalar, or a list of them.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl JsonSchema for OneOrMore {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMore".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "array"], "items": {"type": ["string", "number"]}, "minItems": 1})
    }
}

/// Text that may contain a credential. Its `Debug` output is masked.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(crate::redact::MASK)
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Text::json_schema(generator)
    }
}

/// The text of an optional key.
pub(crate) fn text(value: &Option<Text>) -> Option<String> {
    value.as_deref().map(str::to_owned)
}

/// The texts of an optional list.
pub(crate) fn texts(values: &Option<Vec<Text>>) -> Vec<String> {
    values.iter().flatten().map(|value| value.0.clone()).collect()
}
