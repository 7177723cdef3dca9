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
    /// Applied, or unchanged if it had no trace. After any other, the erasure has to be run again.
    pub status: Status,
    /// Whether this was a dry run, which touched nothing.
    pub dry_run: bool,
    /// The rows that left the table, those of its history included.
    pub erased_rows: u64,
    /// The rows that left its quarantine.
    pub quarantined_rows: u64,
    /// The data files that were written again without them.
    pub files_rewritten: u64,
    /// The data and change feed files that were deleted, the rewritten ones included.
    pub files_deleted: u64,
    /// Whether it was loaded again from the tables that it reads.
    pub recomputed: bool,
    /// The versions before this one can no longer be read. None if this erasure took none.
    pub first_readable_version: Option<u64>,
    /// The sets of columns by whose values later loads skip the rows.
    pub remembered: Vec<Vec<String>>,
    /// The source files that still hold the rows. A database or a table that may is listed by its name.
    pub source_files: Vec<String>,
    /// Why it stopped, and any warnings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// What has to be mended, if it stopped.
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
        let fault =
            Diagnostic::error(Code::EraseIncomplete, format!("the erasure has stopped at {}", self.table));
        self.diagnostics
            .push(fault.with_help("mend that, and run the same command again until it completes"));
    }
}
