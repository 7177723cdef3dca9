//! Descriptive metadata for data catalogs. No run depends on it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A table's owner, tags and consumers.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct About {
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub consumers: Vec<Consumer>,
}

/// Something outside the lake that reads a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Consumer {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ConsumerKind,
    /// An `http` or `https` address with no credentials.
    pub url: Option<String>,
    pub owner: Option<String>,
    pub description: Option<String>,
    /// The columns that it reads. Empty if it may read any.
    pub columns: Vec<String>,
}

impl Consumer {
    pub fn reads(&self, column: &str) -> bool {
        self.columns.is_empty() || self.columns.iter().any(|read| read == column)
    }
}

/// The kind of a table's consumer.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ConsumerKind {
    /// A dashboard or a report that people look at.
    #[default]
    Dashboard,
    /// A job that reads the table: an export, a model's training, another tool's load.
    Pipeline,
}

impl fmt::Display for ConsumerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Dashboard => "dashboard",
            Self::Pipeline => "pipeline",
        })
    }
}
