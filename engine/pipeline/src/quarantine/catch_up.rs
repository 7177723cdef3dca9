//! Brings a quarantine up to date with its table's last run, or fails. This must happen before a run writes anything.
//!
//! Two Delta tables cannot be committed atomically. So the run record lists the staged quarantine files, and whichever
//! run finds that record ahead of the quarantine commits them: the run itself, or the next one.

use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_table::delta::{
    CommitResult, DataFile, SnapshotReader, TableStore, is_overtaken, retry_conflicts,
};
use ingestia_table::run_log::RunRecord;

use super::position::steps_due;
use super::rollback::roll_back;
use super::{open, step};

/// Commits the pending steps up to `head`, the last run as of the table's `version`. Returns a warning if the
/// quarantine was rolled back.
pub async fn catch_up(
    table: &TableStore,
    version: u64,
    name: &str,
    head: &RunRecord,
    resources: &Arc<ExecResources>,
) -> Result<Option<Diagnostic>> {
    // A signal must not come between a run's commit and the quarantine's.
    let resources = &resources.unstoppable();
    let store = &table.quarantine()?;
    let name = &format!("{name}_quarantine");
    let mut warning = None;
    let attempt = async || loop {
        let reader = open(store).await?;
        let seen = reader.as_ref().map(|reader| reader.snapshot.version());
        let result = match steps_due(table, head, reader.as_ref().map(|reader| &reader.snapshot)).await? {
            Some(records) => match take_next_step(store, name, reader.as_ref(), &records, resources).await {
                Ok(Some((record, CommitResult::Committed(_)))) if record.id == head.id => {
                    return Ok(Some(()));
                }
                Ok(Some((_, result))) => result,
                Ok(None) => return Ok(Some(())),
                // Another writer may have committed the step, and a vacuum may have deleted its files since.
                Err(error)
                    if error.has_code(Code::QuarantineGone) && store.version_after(seen).await?.is_some() =>
                {
                    CommitResult::Conflict
                }
                Err(error) if is_overtaken(store, seen, &error).await => CommitResult::Conflict,
                Err(error) => return Err(error),
            },
            // A later run has caught up first. The table is checked after the quarantine was read, so no such run is
            // missed.
            None if table.version_after(Some(version)).await?.is_some() => return Ok(Some(())),
            None => {
                let reader = reader.as_ref().ok_or_else(|| out_of_step(store))?;
                let result = roll_back(table, name, head, reader).await?;
                warning = Some(rolled_back(store, head));
                match result {
                    Some(result) => result,
                    None if store.version_after(seen).await?.is_some() => CommitResult::Conflict,
                    None => return Err(out_of_step(store)),
                }
            }
        };
        if let CommitResult::Conflict = result {
            return Ok(None);
        }
    };
    retry_conflicts(&store.folder, attempt).await?;
    Ok(warning)
}

/// Whether [`catch_up`] failed in a way that lets only a run which deletes all open rows continue.
pub fn is_out_of_step(diagnostic: &Diagnostic) -> bool {
    diagnostic.is_any(&[Code::Restored, Code::QuarantineGone])
}

/// Commits the step of the first record that has anything to commit.
async fn take_next_step<'a>(
    store: &TableStore,
    name: &str,
    reader: Option<&SnapshotReader>,
    records: &'a [RunRecord],
    resources: &Arc<ExecResources>,
) -> Result<Option<(&'a RunRecord, CommitResult)>> {
    for record in records {
        for file in record.state.quarantine.staged() {
            if !store.has_file(&DataFile::staged(store, file)).await? {
                return Err(gone(store, record));
            }
        }
        if let Some(result) = step::commit(store, name, reader, record, resources).await? {
            return Ok(Some((record, result)));
        }
    }
    Ok(None)
}

fn rolled_back(store: &TableStore, head: &RunRecord) -> Diagnostic {
    let message = format!(
        "{} had rows of runs that its table no longer knows, and is taken back to run {}",
        store.folder, head.summary.run_id
    );
    Diagnostic::warning(Code::QuarantineRolledBack, message).with_help(
        "this follows a restore from a backup; rows are quarantined again as their files are loaded again",
    )
}

fn out_of_step(store: &TableStore) -> Error {
    let message = format!(
        "the quarantine at {} does not fit its table's last run, as when one of the two was restored from a \
         backup or deleted",
        store.folder
    );
    refusal(Code::Restored, message)
}

fn gone(store: &TableStore, record: &RunRecord) -> Error {
    let run = &record.summary.run_id;
    let folder = &store.folder;
    refusal(Code::QuarantineGone, format!("the quarantined rows of run {run} are no longer in {folder}"))
}

fn refusal(code: Code, message: String) -> Error {
    let help = "restore both folders from one backup, or run `apply --rebuild` to quarantine the rows again from \
                their source; `quarantine discard` with no filter gives up all open rows instead";
    Error::usage(Diagnostic::error(code, message).with_help(help))
}
