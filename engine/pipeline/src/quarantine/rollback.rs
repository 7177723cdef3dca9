//! Rolls a quarantine back to the version that matches its table, after the table was restored from a backup.

use std::collections::HashSet;

use deltalake::protocol::{DeltaOperation, SaveMode};
use ingestia_common::error::Result;
use ingestia_table::delta::{Commit, CommitResult, DataFile, Snapshot, SnapshotReader, Staging, TableStore};
use ingestia_table::run_log::RunRecord;

use super::position::{metadata_at, position_of, steps_due};

/// Undoes the steps of the runs that are no longer in the table's run log. Returns None if that cannot be done exactly.
pub(super) async fn roll_back(
    table: &TableStore,
    name: &str,
    head: &RunRecord,
    reader: &SnapshotReader,
) -> Result<Option<CommitResult>> {
    let store = &reader.snapshot.store;
    let mut earlier = Some(reader.snapshot.clone());
    while let Some(later) = earlier {
        // Rows that another tool deleted must not return, and rows that it wrote must not be lost.
        let heading = store.commit_info(later.version()).await?;
        if heading.is_none_or(|heading| heading.changes_rows && !heading.is_ours()) {
            return Ok(None);
        }
        earlier = later.previous().await?;
        if earlier.is_none() && later.version() > 0 {
            return Ok(None);
        }
        if steps_due(table, head, earlier.as_ref()).await?.is_some() {
            return restore(name, head, reader, earlier.as_ref()).await;
        }
    }
    Ok(None)
}

/// Restores the files and the position of the `earlier` snapshot. Returns None if vacuum has deleted any of those
/// files.
async fn restore(
    name: &str,
    head: &RunRecord,
    reader: &SnapshotReader,
    earlier: Option<&Snapshot>,
) -> Result<Option<CommitResult>> {
    let store = &reader.snapshot.store;
    let files = earlier.map(Snapshot::files).transpose()?.unwrap_or_default();
    let returning = difference(&files, &reader.files);
    for file in &returning {
        if !store.has_file(file).await? {
            return Ok(None);
        }
    }
    let metadata = metadata_at(&position_of(earlier, Some(head)).await?, Some(&reader.snapshot))?;
    let commit = Commit {
        store,
        base: Some(&reader.snapshot),
        metadata: Some((name, &metadata)),
        operation: DeltaOperation::Write { mode: SaveMode::Overwrite, partition_by: None, predicate: None },
        add: returning.into_iter().map(|file| file.add.clone()).collect(),
        remove: difference(&reader.files, &files),
        row_metrics: None,
        changes: Vec::new(),
        txn: None,
    };
    commit.commit(&Staging::default()).await.map(Some)
}

fn difference<'a>(files: &'a [DataFile], others: &[DataFile]) -> Vec<&'a DataFile> {
    let others: HashSet<_> = others.iter().map(|file| &file.path).collect();
    files.iter().filter(|file| !others.contains(&file.path)).collect()
}
