//! `optimize`: compacts and clusters the files of a table and of its quarantine.

use ingestia_common::error::Result;
use ingestia_common::maintenance::MaintenanceResult;
use ingestia_common::workers::off_runtime;
use ingestia_project::project::Table;

use crate::compaction::{CompactionMode, compact};
use crate::options::Options;

/// Compacts and clusters the files of a table, and then of its quarantine table if it has one. No row changes, and the
/// change data feed shows nothing.
///
/// # Errors
///
/// Fails if the dictionary has unapplied changes to columns, key or partitions, if storage fails, if commits keep
/// conflicting, or if the call is cancelled.
pub async fn optimize(table: &Table, options: &Options) -> Result<Vec<MaintenanceResult>> {
    options.stop.check_start()?;
    let table = table.clone();
    let options = options.clone();
    off_runtime(async move || compact(&table, &options.session()?, CompactionMode::Full).await).await
}
