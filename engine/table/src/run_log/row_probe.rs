//! What a table's rows tell of a run, where its log no longer does.

use datafusion::prelude::{ident, lit};
use ingestia_common::error::Result;

use super::record::{REVERT, RunSummary};
use crate::delta::{self, Snapshot};
use crate::schema::INGESTION_ID;

/// Whether the table holds a row that the run wrote. None if that cannot be told.
pub(super) async fn holds_rows_of(stored: &Snapshot, run: &RunSummary) -> Result<Option<bool>> {
    // The rows that a revert brings back keep the ids that they had.
    if run.rows.inserted + run.rows.updated == 0 || run.operation == REVERT {
        return Ok(None);
    }
    if !stored.has_column(INGESTION_ID) {
        // No file that is older than the run can hold its rows. A younger one may or may not.
        let started = run.started.timestamp_millis();
        return Ok(stored.files()?.iter().all(|file| file.add.modification_time < started).then_some(false));
    }
    let rows = delta::session().read_table(stored.provider().await?)?;
    let own = rows.select([ident(INGESTION_ID)])?.filter(ident(INGESTION_ID).eq(lit(&run.run_id)))?;
    Ok(Some(own.limit(0, Some(1))?.collect().await?.iter().any(|batch| batch.num_rows() > 0)))
}
