//! What the library's calls return.

use indexmap::IndexMap;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Change, FileResult, Rows, RuleResult, Status};
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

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
    /// The row counts. A rejected run wrote no rows, so it reports only `read`.
    pub rows: Rows,
    /// Every declared rule and constraint, and each built-in check that failed.
    pub rules: Vec<RuleResult>,
    /// The files that were read.
    pub files: Vec<FileResult>,
    /// How the dictionary differed from the stored table.
    pub changes: Vec<Change>,
    /// What a revert undid. None for any other run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverted: Option<Reverted>,
    /// The loaded files that were found under a new path, and so not loaded again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moved: Vec<Moved>,
    /// Into how many tasks a cluster split the run. None for a run in this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_tasks: Option<usize>,
    /// With `Options::analyze`: the executed plan, with each node's rows, time and spills. None if no row was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analysis: Option<String>,
    /// Why the run did not commit, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// What has to be fixed, when the status is rejected or failed.
    #[serde(skip)]
    pub error: Option<ErrorKind>,
    /// Whether rows that earlier increments quarantined might pass now.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_retry_due: bool,
    /// Whether a replay has released rows that lack a column which the database has.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_fill_due: bool,
}

impl Outcome {
    #[doc(hidden)]
    pub fn new(table: String, dry_run: bool) -> Self {
        Self {
            table,
            status: Status::Unchanged,
            run_id: None,
            version: None,
            dry_run,
            rows: Rows::default(),
            rules: Vec::new(),
            files: Vec::new(),
            changes: Vec::new(),
            reverted: None,
            moved: Vec::new(),
            cluster_tasks: None,
            analysis: None,
            diagnostics: Vec::new(),
            error: None,
            is_retry_due: false,
            is_fill_due: false,
        }
    }

    #[doc(hidden)]
    pub fn stopped_by(mut self, error: &Error) -> Self {
        self.status = if error.kind() == ErrorKind::Rejected { Status::Rejected } else { Status::Failed };
        (self.error, self.reverted) = (Some(error.kind()), None);
        self.moved.clear();
        self.diagnostics.extend_from_slice(error.diagnostics());
        let read = std::mem::take(&mut self.rows).read;
        self.rows.read = read;
        self
    }
}

/// A loaded file that has a new path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Moved {
    /// The old path.
    pub from: String,
    /// The new path.
    pub to: String,
}

impl Moved {
    #[doc(hidden)]
    pub fn new(from: &str, to: &str) -> Self {
        Self { from: from.to_owned(), to: to.to_owned() }
    }
}

/// What a revert undid. The rows that it deleted are counted as `removed`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reverted {
    /// The run that was undone.
    pub run_id: String,
    /// How many earlier rows were restored.
    pub restored: u64,
    /// How many quarantined rows are open again.
    pub reopened: u64,
    /// How many keys stay as they are, because a later run changed, deleted or repeated them.
    pub left: u64,
    /// The first thousand of those keys, each by column. `None` is NULL, and sensitive values are masked.
    pub left_keys: Vec<IndexMap<String, Option<String>>>,
}

/// What `optimize` or `vacuum` did to one Delta table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct MaintenanceResult {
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
    /// The total size of the removed files.
    pub bytes_removed: u64,
    /// How many files took their place.
    pub files_added: u64,
}

impl MaintenanceResult {
    #[doc(hidden)]
    pub fn new(table: String, version: Option<u64>, dry_run: bool) -> Self {
        let status = Status::Unchanged;
        Self { table, status, version, dry_run, files_removed: Vec::new(), bytes_removed: 0, files_added: 0 }
    }

    #[doc(hidden)]
    pub fn remove(&mut self, path: String, bytes: u64) {
        self.status = Status::Applied;
        self.files_removed.push(path);
        self.bytes_removed += bytes;
    }
}
