//! Where a table's rows come from, and how they are read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Source {
    /// A file, folder or glob as written: relative to the dictionary, with `${NAME}` unread.
    pub path: Option<String>,
    pub exclude: Vec<String>,
    /// None: each file's ending tells.
    pub format: Option<Format>,
    pub null_values: Vec<String>,
    pub on_changed_file: OnChangedFile,
    pub on_duplicate_file: OnDuplicateFile,
}

/// The format of a source's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Comma-separated text.
    Csv,
    /// Tab-separated text.
    Tsv,
    /// Apache Parquet.
    Parquet,
}

/// What an append does with a loaded file whose content has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnChangedFile {
    /// Reject the run.
    #[default]
    Fail,
    /// Load its rows beside the old ones.
    Append,
}

/// What an append does with loaded content under a new path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnDuplicateFile {
    /// Reject the run.
    #[default]
    Fail,
    /// Pass the file over.
    Skip,
    /// Load it again.
    Load,
}
