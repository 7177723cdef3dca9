//! The receipt of an erasure, for one table.

use ingestia_common::error::{Error, ErrorKind};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Status;
use ingestia_project::project::Table;
use serde::Serialize;

use crate::options::Options;

/// What an erasure did to one table. It holds none of the values.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Erasure {
    /// The table, as `catalog.schema.name`.
    pub table: String,
    /// Applied, or unchanged if the table had no trace of the rows. After any other status, the erasure must be run
    /// again.
    pub status: Status,
    /// Whether this was a dry run, which touched nothing.
    pub dry_run: bool,
    /// The number of rows removed from the table, including history rows.
    pub erased_rows: u64,
    /// The number of rows removed from its quarantine.
    pub quarantined_rows: u64,
    /// The number of data files that were rewritten without the rows.
    pub files_rewritten: u64,
    /// The number of data and change data files that were deleted, including the rewritten ones.
    pub files_deleted: u64,
    /// Whether the table was reloaded from its upstream tables.
    pub recomputed: bool,
    /// The versions before this one can no longer be read. None if this erasure deleted no version.
    pub first_readable_version: Option<u64>,
    /// The sets of columns by whose values later loads skip the rows.
    pub remembered: Vec<Vec<String>>,
    /// The source files that still hold the rows. A database or a table that may hold them is listed by name.
    pub source_files: Vec<String>,
    /// The errors that stopped the erasure, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// The kind of error, if the erasure stopped.
    #[serde(skip)]
    pub error: Option<ErrorKind>,
}

impl Erasure {
    pub(super) fn new(table: &Table, options: &Options) -> Self {
        Self {
            table: table.name(),
            status: Status::Unchanged,
            dry_run: options.dry_run,
            erased_rows: 0,
            quarantined_rows: 0,
            files_rewritten: 0,
            files_deleted: 0,
            recomputed: false,
            first_readable_version: None,
            remembered: Vec::new(),
            source_files: Vec::new(),
            diagnostics: Vec::new(),
            error: None,
        }
    }

    pub(super) fn stop(&mut self, error: &Error) {
        self.status = if error.kind() == ErrorKind::Rejected { Status::Rejected } else { Status::Failed };
        self.error = Some(error.kind());
        self.diagnostics.extend_from_slice(error.diagnostics());
        let diagnostic =
            Diagnostic::error(Code::EraseIncomplete, format!("the erasure has stopped at {}", self.table));
        self.diagnostics
            .push(diagnostic.with_help("fix that, and run the same command again until it completes"));
    }
}
