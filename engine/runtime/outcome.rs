//! What the library's calls return.

use chrono::{DateTime, Utc};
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

/// What a run would do to one table, found without reading its rows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// A hash of the dictionary's meaning.
    pub fingerprint: String,
    /// The plan's steps in order: a verb, and one line of plain words for each thing that it does.
    pub steps: Vec<(String, Vec<String>)>,
    /// The stored table's Delta version. None when there is no table, or offline.
    pub version: Option<u64>,
    /// The files that a run would read. None offline.
    pub pending_files: Option<Vec<PendingFile>>,
    /// How the dictionary differs from the stored table. Empty offline.
    pub changes: Vec<Change>,
    /// DataFusion's physical plan, as text.
    #[serde(skip)]
    pub explain: String,
    /// What would stop a run, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

/// A source file that the next run reads.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PendingFile {
    /// Its identity: the path from the project's folder, or its full URL when outside.
    pub file: String,
    /// Its size.
    pub bytes: u64,
    /// Whether an earlier revision of it was loaded.
    pub changed: bool,
}

/// A past run of a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The `_ingestion_id` of its rows.
    pub run_id: String,
    /// When it started.
    pub started: DateTime<Utc>,
    /// What it was: a write mode, or `migrate`.
    pub operation: String,
    /// Applied or rejected.
    pub status: Status,
    /// The Delta version that it made. None for a rejected run.
    pub version: Option<u64>,
    /// Where the rows went.
    pub rows: Rows,
    /// How the rules fared.
    pub rules: Vec<RuleResult>,
    /// The files that it read.
    pub files: Vec<FileResult>,
    /// The changes that it made to the table's definition.
    pub changes: Vec<Change>,
    /// Why it was rejected, and any warnings.
    pub diagnostics: Vec<Diagnostic>,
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
