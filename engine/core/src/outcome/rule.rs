//! How the rules fared, and on which files.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::plan::Severity;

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
