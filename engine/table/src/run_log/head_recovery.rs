//! Finds the last run of a table whose Delta log has no `txn` action from Ingestia.
//!
//! Either no run has committed, or the action is lost: Spark drops it from checkpoints under
//! `delta.setTransactionRetentionDuration`, and a clone does not copy it. Only the first case means that nothing is
//! loaded.

use ingestia_common::error::Result;
use object_store::path::Path;

use super::record::RunRecord;
use super::row_probe::contains_rows_of;
use super::{APPLICATION, FOLDER, all_records, damaged, name, record_path};
use crate::delta::Snapshot;
use crate::schema::SOURCE_LINE;

/// Returns the id of the last committed record.
pub(super) async fn head(snapshot: &Snapshot) -> Result<Option<String>> {
    let records = all_records(&snapshot.store).await?.into_iter().collect::<Result<Vec<_>>>()?;
    let by_version = |record: &&RunRecord| record.summary.version <= Some(snapshot.version());
    let mut earlier: Vec<_> = records.iter().filter(by_version).collect();
    earlier.sort_by_key(|record| record.summary.version);
    for candidates in earlier.chunk_by(|a, b| a.summary.version == b.summary.version).rev() {
        if let Some(winner) = winner(snapshot, candidates, &records).await? {
            return Ok(Some(winner.id.clone()));
        }
    }
    // A concurrent run's second record is no sign of loss, and this run's commit will conflict with its first.
    let has_committed = records.iter().any(|record| record.sequence > 1) || has_our_rows(snapshot)?;
    if has_committed && snapshot.store.version_after(Some(snapshot.version())).await?.is_none() {
        let cause = "runs have committed here, but none of their records matches the table's log";
        return Err(damaged(&snapshot.store, &Path::from(FOLDER), &cause));
    }
    Ok(None)
}

/// Among the records that were written for one version, returns the one whose commit created that version.
async fn winner<'a>(
    snapshot: &Snapshot,
    candidates: &[&'a RunRecord],
    all: &[RunRecord],
) -> Result<Option<&'a RunRecord>> {
    if let Some(commit_info) =
        snapshot.store.commit_info(candidates[0].summary.version.unwrap_or_default()).await?
    {
        let marked = commit_info.transactions.iter().find(|(application, _)| application == APPLICATION);
        return Ok(
            marked.and_then(|(_, id)| candidates.iter().copied().find(|record| record.id == name(*id)))
        );
    }
    for &record in candidates {
        let is_parent = all.iter().any(|child| child.parent.as_ref() == Some(&record.id));
        if is_parent || contains_rows_of(snapshot, &record.summary).await? == Some(true) {
            return Ok(Some(record));
        }
    }
    let cause = "the log has lost its transaction marker, so it is unknown whether this run committed";
    Err(damaged(&snapshot.store, &record_path(&candidates[0].id), &cause))
}

fn has_our_rows(snapshot: &Snapshot) -> Result<bool> {
    let is_ours = |path: &Path| path.filename().is_some_and(crate::writer::is_ours);
    Ok(snapshot.has_column(SOURCE_LINE) && snapshot.files()?.iter().any(|file| is_ours(&file.path)))
}
