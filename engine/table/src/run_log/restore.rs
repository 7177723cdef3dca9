//! Detects another tool's RESTORE, which rolls back a table's rows but not the `txn` action that points to its run log.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::record::{REVERT, RunRecord};
use super::row_probe::contains_rows_of;
use crate::delta::{CommitInfo, Snapshot, TableStore};

/// Returns an error value if the table or its quarantine was restored since the last run. `records` are newest first.
pub(super) async fn since(snapshot: &Snapshot, records: &[RunRecord]) -> Result<Option<Error>> {
    let Some(head) = records.first() else { return Ok(None) };
    match of_table(snapshot, head, records).await? {
        None => of_quarantine(&snapshot.store.quarantine()?, head).await,
        found => Ok(found),
    }
}

async fn of_table(snapshot: &Snapshot, head: &RunRecord, records: &[RunRecord]) -> Result<Option<Error>> {
    let after = head.summary.version.map_or(0, |version| version + 1);
    for version in (after..=snapshot.version()).rev() {
        match snapshot.store.commit_info(version).await? {
            Some(commit_info) if is_restore(&commit_info) => {
                return Ok(Some(restored(&snapshot.store, version)));
            }
            Some(_) => {}
            None => return restored_before_clean_up(snapshot, records).await,
        }
    }
    Ok(None)
}

/// Detects a RESTORE among the commits that log clean-up has deleted. The sign is that no row remains of the last run
/// that changed rows.
async fn restored_before_clean_up(snapshot: &Snapshot, records: &[RunRecord]) -> Result<Option<Error>> {
    let last_change = records.iter().map(|record| &record.summary).find(|run| {
        let rows = run.rows;
        rows.inserted + rows.updated + rows.deleted + rows.removed > 0 || run.operation == REVERT
    });
    let Some(run) = last_change else { return Ok(None) };
    Ok((contains_rows_of(snapshot, run).await? == Some(false)).then(|| {
        restore_error(format!(
            "the table at {} holds no row of its last run, {}, as after another tool's RESTORE, and its log \
             no longer shows why",
            snapshot.store.folder, run.run_id
        ))
    }))
}

/// Checks the quarantine table. Not every run commits there, so only timestamps show which commits followed the start
/// of the last run.
async fn of_quarantine(store: &TableStore, head: &RunRecord) -> Result<Option<Error>> {
    let Some(newest) = store.version_after(None).await? else { return Ok(None) };
    for version in (0..=newest).rev() {
        let commit_info = store.commit_info(version).await?;
        match commit_info
            .filter(|commit_info| commit_info.time.is_some_and(|time| time > head.summary.started))
        {
            Some(commit_info) if is_restore(&commit_info) => return Ok(Some(restored(store, version))),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// delta-rs and Spark use the same operation name.
fn is_restore(commit_info: &CommitInfo) -> bool {
    commit_info.operation.as_deref() == Some("RESTORE")
}

fn restored(store: &TableStore, version: u64) -> Error {
    restore_error(format!(
        "another tool ran RESTORE on the table at {} (its version {version}), so the record of what is loaded \
         no longer fits its rows",
        store.folder
    ))
}

fn restore_error(message: String) -> Error {
    let help = "run `apply --rebuild` on that table to load its source anew; to undo one run, use `revert`";
    Error::usage(Diagnostic::error(Code::Restored, message).with_help(help))
}
