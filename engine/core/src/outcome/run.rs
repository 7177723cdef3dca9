//! The outcome of one run of one table.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Change, FileResult, Rows, RuleResult, Status};
use crate::diagnostic::Diagnostic;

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
    pub fn stopped_by(mut self, kind: ErrorKind, diagnostics: &[Diagnostic]) -> Self {
        self.status = if kind == ErrorKind::Rejected { Status::Rejected } else { Status::Failed };
        (self.error, self.reverted) = (Some(kind), None);
        self.moved.clear();
        self.diagnostics.extend_from_slice(diagnostics);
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

/// What has to be fixed after an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data: it broke a rule, or cannot be read as declared.
    Rejected,
    /// The request: a bad dictionary or option, or a change that needs consent.
    Usage,
    /// The environment: storage, a path that matches no file, too many commit conflicts, or a
    /// `Stop`.
    Environment,
    /// Ingestia itself: this is a bug.
    Internal,
}
