//! Looks for a run's rows in the table, for when the Delta log no longer shows what happened to the run.

use datafusion::prelude::{ident, lit};
use ingestia_common::error::Result;

use super::record::{REVERT, RunSummary};
use crate::delta::{self, Snapshot};
use crate::schema::INGESTION_ID;

/// Whether the table contains a row that the run wrote. Returns `None` if that cannot be determined.
pub(super) async fn contains_rows_of(snapshot: &Snapshot, run: &RunSummary) -> Result<Option<bool>> {
    // The rows that a revert restores keep their original run ids.
    if run.rows.inserted + run.rows.updated == 0 || run.operation == REVERT {
        return Ok(None);
    }
    if !snapshot.has_column(INGESTION_ID) {
        // A file that is older than the run cannot contain its rows. A newer file may or may not.
        let started = run.started.timestamp_millis();
        return Ok(snapshot
            .files()?
            .iter()
            .all(|file| file.add.modification_time < started)
            .then_some(false));
    }
    let rows = delta::session().read_table(snapshot.provider().await?)?;
    let own = rows.select([ident(INGESTION_ID)])?.filter(ident(INGESTION_ID).eq(lit(&run.run_id)))?;
    Ok(Some(own.limit(0, Some(1))?.collect().await?.iter().any(|batch| batch.num_rows() > 0)))
}
