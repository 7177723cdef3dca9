//! What the library's calls return.

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Change, FileResult, Rows, RuleResult, Status};
use serde::Serialize;

use crate::error::ErrorKind;

/// What one run did to one table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// How the run ended.
    pub status: Status,
    /// The `_ingestion_id` of the run's rows. None when nothing ran.
    pub run_id: Option<String>,
    /// The table's Delta version after the run. None while there is no table.
    pub version: Option<u64>,
    /// Whether this was a dry run, which wrote nothing.
    pub dry_run: bool,
    /// Where the rows went. A rejected run wrote none, so it tells only `read`.
    pub rows: Rows,
    /// Every declared rule and constraint, and each built-in check that failed.
    pub rules: Vec<RuleResult>,
    /// The files that were read.
    pub files: Vec<FileResult>,
    /// How the dictionary differed from the stored table.
    pub changes: Vec<Change>,
    /// Why the run did not land, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// What has to be mended, when the status is rejected or failed.
    #[serde(skip)]
    pub error: Option<ErrorKind>,
}

/// What `optimize` or `vacuum` did to one Delta table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Upkeep {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// Applied, or unchanged when nothing needed doing.
    pub status: Status,
    /// The table's Delta version afterwards. None while there is no table.
    pub version: Option<u64>,
    /// Whether this was a dry run, which touched nothing.
    pub dry_run: bool,
    /// The files that were compacted away or deleted, by their path in the table's folder.
    pub files_removed: Vec<String>,
    /// Their size.
    pub bytes_removed: u64,
    /// How many files took their place.
    pub files_added: u64,
}
