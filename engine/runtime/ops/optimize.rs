//! `optimize`: compacts and clusters the files of a table and of its quarantine.

use ingestia_common::error::Result;
use ingestia_common::outcome::MaintenanceResult;
use ingestia_common::workers::off_runtime;
use ingestia_project::project::Table;

use crate::compaction::{Effort, compact};
use crate::options::Options;

/// Rewrites the files that need it, of a table and then of its quarantine table if it has one.
/// No row changes, and the change data feed shows nothing.
pub async fn optimize(table: &Table, options: &Options) -> Result<Vec<MaintenanceResult>> {
    options.stop.check_start()?;
    let (table, options) = (table.clone(), options.clone());
    off_runtime(async move || compact(&table, &options.session()?, Effort::Full).await).await
}
