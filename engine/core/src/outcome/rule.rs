//! Results by check and by file. Older run records lack the fields that have a default.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::plan::Severity;

/// The result of one rule, constraint or built-in check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuleResult {
    /// The name in the dictionary, or a built-in one such as `type:amount`.
    pub name: String,
    /// What happens to a row that fails it.
    pub severity: Severity,
    /// How many rows failed it, or how many of another `unit`.
    pub failed: u64,
    /// The first few of them, in source order.
    pub samples: Vec<Sample>,
    /// What the check applies to, and so what `failed` counts.
    #[serde(default)]
    pub unit: Unit,
    /// The requirement in plain words, such as "amount must be at least 0".
    #[serde(default)]
    pub wants: String,
    /// The dictionary's `description` of it, or of the column that a built-in check is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its `where`: the rows that it applies to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// Its `max_failures`, such as `10` or `0.5%`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<String>,
    /// The values that failed most often, most frequent first. Empty if none was seen to repeat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commonest: Vec<CommonValue>,
    /// How many different values failed it, if there were few enough to count them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct: Option<u64>,
}

impl RuleResult {
    #[doc(hidden)]
    pub fn new(name: String, severity: Severity, failed: u64, samples: Vec<Sample>) -> Self {
        Self {
            name,
            severity,
            failed,
            samples,
            unit: Unit::Row,
            wants: String::new(),
            description: None,
            condition: None,
            max_failures: None,
            commonest: Vec::new(),
            distinct: None,
        }
    }
}

/// What a rule applies to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// Each row.
    #[default]
    Row,
    /// Each file, as `structure` does.
    File,
    /// All accepted rows together, as `row_count`, `freshness` and `aggregate` do. It fails at most once.
    Run,
}

/// One row, file or run that failed a rule.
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
    /// The row that has those values, in column order. Wide rows and long values are truncated.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub row: IndexMap<String, Option<String>>,
}

/// A value that failed a rule, and how often.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommonValue {
    /// By column, without the sensitive ones. None is NULL.
    pub values: IndexMap<String, Option<String>>,
    /// How many rows failed with it.
    pub count: u64,
    /// False if `count` is only a lower bound, because too many different values failed.
    pub exact: bool,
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
    /// How many of them failed some rule, of any severity.
    #[serde(default)]
    pub failed: u64,
    /// How many of them failed a rule of severity ERROR.
    #[serde(default)]
    pub rejected: u64,
    /// How many of them were quarantined, or would have been if the run had committed.
    #[serde(default)]
    pub quarantined: u64,
    /// How many of them were skipped, or would have been.
    #[serde(default)]
    pub skipped: u64,
    /// How many of them `source.where` left out.
    #[serde(default)]
    pub filtered: u64,
    /// The few rules that it failed most often, and how often.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub rules: IndexMap<String, u64>,
}

impl FileResult {
    /// The rows that the table took, or would have taken if the run had committed.
    pub fn accepted(&self) -> u64 {
        self.rows.saturating_sub(self.rejected + self.quarantined + self.skipped + self.filtered)
    }
}
