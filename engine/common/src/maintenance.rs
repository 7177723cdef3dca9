//! The result of table maintenance.

use ingestia_core::outcome::Status;
use serde::Serialize;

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
