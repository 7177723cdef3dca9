//! Notices another tool's RESTORE, which takes a table's rows back in time and leaves its marker.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::record::{REVERT, RunRecord};
use super::row_probe::holds_rows_of;
use crate::delta::{CommitInfo, Snapshot, TableStore};

/// The fault, if the table or its quarantine was restored since the last run. `records` are newest first.
pub(super) async fn since(stored: &Snapshot, records: &[RunRecord]) -> Result<Option<Error>> {
    let Some(head) = records.first() else { return Ok(None) };
    match of_table(stored, head, records).await? {
        None => of_quarantine(&stored.place.quarantine()?, head).await,
        found => Ok(found),
    }
}

async fn of_table(stored: &Snapshot, head: &RunRecord, records: &[RunRecord]) -> Result<Option<Error>> {
    let after = head.summary.version.map_or(0, |version| version + 1);
    for version in (after..=stored.version()).rev() {
        match stored.place.heading(version).await? {
            Some(heading) if is_restore(&heading) => return Ok(Some(restored(&stored.place, version))),
            Some(_) => {}
            None => return behind_clean_up(stored, records).await,
        }
    }
    Ok(None)
}

/// Log clean-up has taken some commits. A RESTORE among them shows in that it undid the last change whole.
async fn behind_clean_up(stored: &Snapshot, records: &[RunRecord]) -> Result<Option<Error>> {
    let last_change = records.iter().map(|record| &record.summary).find(|run| {
        let rows = run.rows;
        rows.inserted + rows.updated + rows.deleted + rows.removed > 0 || run.operation == REVERT
    });
    let Some(run) = last_change else { return Ok(None) };
    Ok((holds_rows_of(stored, run).await? == Some(false)).then(|| {
        fault(format!(
            "the table at {} holds no row of its last run, {}, as after another tool's RESTORE, and its log \
             no longer tells why",
            stored.place.folder, run.run_id
        ))
    }))
}

/// Not every run commits here, so only the time tells which commits came after the last one began.
async fn of_quarantine(place: &TableStore, head: &RunRecord) -> Result<Option<Error>> {
    let Some(newest) = place.version_after(None).await? else { return Ok(None) };
    for version in (0..=newest).rev() {
        let heading = place.heading(version).await?;
        match heading.filter(|heading| heading.time.is_some_and(|time| time > head.summary.started)) {
            Some(heading) if is_restore(&heading) => return Ok(Some(restored(place, version))),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// delta-rs and Spark name it alike.
fn is_restore(heading: &CommitInfo) -> bool {
    heading.operation.as_deref() == Some("RESTORE")
}

fn restored(place: &TableStore, version: u64) -> Error {
    fault(format!(
        "another tool ran RESTORE on the table at {} (its version {version}), so the record of what is loaded \
         no longer fits its rows",
        place.folder
    ))
}

fn fault(message: String) -> Error {
    let help = "run `apply --rebuild` on that table to load its source anew; to undo one run, use `revert`";
    Error::usage(Diagnostic::error(Code::Restored, message).with_help(help))
}
