//! An entry of a dictionary's `tests` section.
//!
//! The checker reads rows and counts from the document tree, which has their file positions. Their fields here exist
//! only to generate the JSON Schema.
#![expect(dead_code, reason = "some fields only give the schema")]

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Text;

/// A test: some source rows, and the expected result of loading them.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "test")]
pub(crate) struct Case {
    /// What the test shows.
    pub description: Option<Text>,
    /// The source's rows, each under the source's column names and in its spelling. A column that a row
    /// leaves out is NULL.
    #[schemars(required)]
    pub given: Option<Vec<Row>>,
    /// What must come of them: at least one of `rows`, `violations`, `counts` and `status`.
    #[schemars(required)]
    pub expect: Option<Expect>,
    /// Source rows that an earlier run loaded, written as in `given`. Default: there is no table yet.
    pub loaded: Option<Vec<Row>>,
    /// The rows of the tables that foreign keys point at, under each table's name and with just the
    /// referenced columns. A foreign key whose table is not here is left out of the test.
    pub references: Option<IndexMap<String, Vec<Row>>>,
    /// The run's clock, such as `2024-03-09` or `2024-03-09T14:30:00Z`. Default: now.
    pub as_of: Option<Text>,
    /// The value of `_source_file`. Default: `given`.
    pub file: Option<Text>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Expect {
    /// All rows of the table afterwards, in any order and under the target names. Only the columns that
    /// some row names are compared; where another row leaves one out, it is NULL.
    pub rows: Option<Vec<Row>>,
    /// Every rule that fails, with a count (`2`) or the numbers of the given rows that fail it (`[1, 3]`). `{}` means
    /// that none fails. A rule on the whole run is checked only if it is named here, with 0 or 1.
    pub violations: Option<IndexMap<String, Failures>>,
    /// The number of rows with each outcome. Only the counts that are named are compared.
    pub counts: Option<Counts>,
    /// How the run ends. `max_failures` is applied only if this is given. Default: `applied`, unless
    /// `violations` expects a failure at severity ERROR.
    pub status: Option<Ending>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Counts {
    /// Rows written as new ones.
    inserted: Option<u32>,
    /// Rows written in place of a stored one.
    updated: Option<u32>,
    /// Rows equal to what is stored.
    unchanged: Option<u32>,
    /// Rows that lose to a later row or a greater version.
    superseded: Option<u32>,
    /// Rows marked by `delete_when`.
    deleted: Option<u32>,
    /// Rows sent to quarantine.
    quarantined: Option<u32>,
    /// Rows dropped at severity SKIP.
    skipped: Option<u32>,
    /// Rows that `source.where` leaves out.
    filtered: Option<u32>,
    /// Stored rows that the run removes.
    removed: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    /// The run commits.
    Applied,
    /// The run is rejected, and the table is unchanged.
    Rejected,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Row(IgnoredAny);

impl JsonSchema for Row {
    fn schema_name() -> Cow<'static, str> {
        "Row".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "A row, as `{column: value}`.", "type": "object"})
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Failures(IgnoredAny);

impl JsonSchema for Failures {
    fn schema_name() -> Cow<'static, str> {
        "Failures".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A count, or a list of the given rows' numbers from 1.",
            "type": ["integer", "array"],
            "minimum": 0,
            "maximum": u32::MAX,
            "items": {"type": "integer", "minimum": 0, "maximum": u32::MAX},
            "patternErrorMessage": "expected a count such as `2`, or the given rows' numbers such as `[1, 3]`",
        })
    }
}
