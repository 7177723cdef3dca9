//! What a run did. These types are the JSON output and part of every run record.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::plan::Severity;

/// How a table's run ended. A dry run gives what the real run would.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The run landed.
    Applied,
    /// There was nothing to do.
    Unchanged,
    /// The data broke a rule or could not be read as declared. The table is unchanged.
    Rejected,
    /// A table that this one depends on did not land.
    Blocked,
    /// The environment failed, or a change needs consent. The table is unchanged.
    Failed,
}

/// Where the rows went. In a run that lands, every row read has exactly one fate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rows {
    /// Rows in the source files.
    pub read: u64,
    /// Written as new rows.
    pub inserted: u64,
    /// Written in place of a stored row with the same key.
    pub updated: u64,
    /// Equal to what is stored.
    pub unchanged: u64,
    /// Outranked by a later row or a greater version of their key.
    pub superseded: u64,
    /// Marked by `delete_when`.
    pub deleted: u64,
    /// Sent to the quarantine table.
    pub quarantined: u64,
    /// Dropped by a rule of severity SKIP.
    pub skipped: u64,
    /// Stored rows that the run took out. Not a fate of a row read.
    pub removed: u64,
}

impl Rows {
    /// The sum of the fates, which equals `read` in a run that lands.
    pub fn accounted(&self) -> u64 {
        self.inserted
            + self.updated
            + self.unchanged
            + self.superseded
            + self.deleted
            + self.quarantined
            + self.skipped
    }
}

/// How one rule, constraint or built-in check fared.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuleResult {
    /// The name in the dictionary, or a built-in one such as `type:amount`.
    pub name: String,
    /// What happens to a row that fails it.
    pub severity: Severity,
    /// How many rows failed it.
    pub failed: u64,
    /// The first few of them, in source order.
    pub samples: Vec<Sample>,
}

impl RuleResult {
    #[doc(hidden)]
    pub fn new(name: String, severity: Severity, failed: u64, samples: Vec<Sample>) -> Self {
        Self { name, severity, failed, samples }
    }
}

/// One row that failed a rule.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The source file's identity. For a stored row without control columns, the table's name.
    pub file: String,
    /// Where the record starts, from 1. None for a stored row whose line is not known.
    pub line: Option<u64>,
    /// Why it failed.
    pub message: String,
    /// The values that the rule looked at, by column. None is NULL; sensitive ones are masked.
    pub values: IndexMap<String, Option<String>>,
}

/// One source file that a run read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileResult {
    /// Its identity: the path from the project's folder, or its full URL when outside.
    pub file: String,
    /// The `_batch_id` of its rows.
    pub batch_id: String,
    /// How many rows it has.
    pub rows: u64,
}

/// One difference between a dictionary and its stored table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What applying it takes.
    pub class: ChangeClass,
    /// What changes, in plain words.
    pub description: String,
    /// The key or flag that it still needs, or why it is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

#[doc(hidden)]
impl Change {
    pub fn new(class: ChangeClass, description: String) -> Self {
        Self { class, description, help: None }
    }
}

/// What applying a [`Change`] takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeClass {
    /// It touches no stored row.
    Safe,
    /// It is first tried on the stored rows.
    Checked,
    /// It rewrites the table, and needs `--migrate`.
    Rewrite,
    /// It cannot be applied as the dictionary stands.
    Refused,
}
