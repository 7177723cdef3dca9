//! Commits to a Delta table, on exactly the version that the run validated against.
//!
//! delta-rs's own conflict retries are not used: they would accept an append after a concurrent append whose keys were
//! never checked.

use std::collections::HashMap;

use chrono::Utc;
use deltalake::checkpoints;
use deltalake::kernel::transaction::CommitData;
use deltalake::kernel::{Action, Add, AddCDCFile, CommitInfo, Transaction};
use deltalake::protocol::{DeltaOperation, SaveMode};
use deltalake::table::config::TablePropertiesExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Rows;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};
use serde_json::{Map, json};

use super::metadata::TableMetadata;
use super::protocol;
use super::put::put_entry;
use super::snapshot::{DataFile, Snapshot};
use super::staging::Staging;
use super::storage::TableStore;

/// The `commitInfo` key that holds a random id, by which a writer recognises its own commit.
const COMMIT_ID: &str = "ingestiaCommit";

/// Spark's default. With the delta-rs default of 100, opening a table would read up to 100 log entries.
const CHECKPOINT_INTERVAL: u64 = 10;

/// The contents of one Delta commit.
pub struct Commit<'a> {
    pub store: &'a TableStore,
    /// The snapshot that the commit is based on. `None` creates the table.
    pub base: Option<&'a Snapshot>,
    /// The table's name and metadata, if the commit creates or changes the metadata.
    pub metadata: Option<(&'a str, &'a TableMetadata)>,
    pub operation: DeltaOperation,
    pub add: Vec<Add>,
    pub remove: Vec<&'a DataFile>,
    /// Files of the change data feed.
    pub changes: Vec<Add>,
    pub txn: Option<AppTransaction>,
    /// The run's row counts. `None` for maintenance and for the quarantine table.
    pub row_metrics: Option<RowMetrics>,
}

/// The row counts of a run, for the commit's `operationMetrics`.
pub struct RowMetrics {
    pub rows: Rows,
    /// Whether the new rows had to agree with the stored rows. If so, the commit is not a blind append, and concurrent
    /// writers must not ignore it.
    pub has_read_table: bool,
}

/// A Delta `txn` action. Its number is committed atomically with the data and, unlike `commitInfo`, survives log
/// clean-up.
pub struct AppTransaction {
    pub application: String,
    pub number: i64,
}

/// The outcome of an attempt to commit.
#[must_use]
pub enum CommitResult {
    /// The commit created this table version.
    Committed(u64),
    /// Another writer took the next version first.
    Conflict,
}

impl Commit<'_> {
    /// Writes the log entry. The files in `staging` are kept unless the commit has certainly failed and cannot still
    /// succeed.
    pub async fn commit(self, staging: &Staging) -> Result<CommitResult> {
        let store = self.store;
        let base = self.base;
        let version = base.map_or(0, |snapshot| snapshot.version() + 1);
        let id = uuid::Uuid::new_v4().to_string();
        let operation = self.operation.clone();
        let entry = CommitData::new(self.actions(&id)?, operation, HashMap::new(), Vec::new())
            .get_bytes()
            .map_err(Error::internal)?;
        // Log clean-up can free a version's file name, so the conditional put alone would miss some later writers.
        if store.version_after(base.map(Snapshot::version)).await?.is_some() {
            return Ok(CommitResult::Conflict);
        }
        if base.is_none() && store.bucket().is_some() {
            check_conditional_put(store).await?;
        }
        let result = put_entry(store, version, &id, entry).await;
        match &result {
            Ok(CommitResult::Committed(_)) => staging.keep(),
            Err(error) if error.has_code(Code::CommitInDoubt) => staging.keep(),
            Ok(CommitResult::Conflict) | Err(_) => {}
        }
        if let CommitResult::Conflict = result? {
            return Ok(CommitResult::Conflict);
        }
        if let Err(error) = checkpoint_and_clean_up(store, base, version).await {
            tracing::warn!(%error, "the commit succeeded, but its checkpoint was not written");
        }
        Ok(CommitResult::Committed(version))
    }

    /// Builds the `commitInfo` action, with the metric names that Spark's DESCRIBE HISTORY uses.
    fn commit_info(&self, id: &str, now: i64) -> CommitInfo {
        let new = || self.add.iter().filter(|file| file.deletion_vector.is_none());
        let bytes = new().map(|file| file.size.unsigned_abs()).sum();
        let added = new().count() as u64;
        let marked = self.add.len() as u64 - added;
        let removed = (self.remove.len() as u64).saturating_sub(marked);
        let mut metrics = vec![("numOutputRows", rows_in(&self.add))];
        metrics.extend((marked > 0).then_some(("numDeletionVectorsAdded", marked)));
        metrics.extend(match (&self.operation, &self.row_metrics) {
            (DeltaOperation::Merge { .. }, Some(RowMetrics { rows, .. })) => vec![
                ("numSourceRows", rows.read),
                ("numTargetRowsInserted", rows.inserted),
                ("numTargetRowsUpdated", rows.updated),
                ("numTargetRowsDeleted", rows.removed),
                ("numTargetFilesAdded", added),
                ("numTargetFilesRemoved", removed),
                ("numTargetBytesAdded", bytes),
            ],
            (DeltaOperation::Optimize { .. }, _) => {
                vec![("numAddedFiles", added), ("numRemovedFiles", removed), ("numAddedBytes", bytes)]
            }
            _ => vec![("numFiles", added), ("numRemovedFiles", removed), ("numOutputBytes", bytes)],
        });
        let metrics = Map::from_iter(
            metrics.into_iter().map(|(name, count)| (name.to_owned(), json!(count.to_string()))),
        );
        let is_append = matches!(self.operation, DeltaOperation::Write { mode: SaveMode::Append, .. });
        CommitInfo {
            timestamp: Some(now),
            read_version: self.base.map(Snapshot::version),
            is_blind_append: Some(
                is_append
                    && self.remove.is_empty()
                    && self.row_metrics.as_ref().is_none_or(|row_metrics| !row_metrics.has_read_table),
            ),
            engine_info: Some(format!("ingestia/{}", env!("CARGO_PKG_VERSION"))),
            info: HashMap::from([
                (COMMIT_ID.to_owned(), json!(id)),
                ("operationMetrics".to_owned(), metrics.into()),
            ]),
            ..self.operation.get_commit_info()
        }
    }

    fn actions(self, id: &str) -> Result<Vec<Action>> {
        let now = Utc::now().timestamp_millis();
        let data_change = self.operation.changes_data();
        let mut actions = vec![Action::CommitInfo(self.commit_info(id, now))];
        if let Some((name, metadata)) = self.metadata {
            actions.extend(protocol::needed(metadata, self.base)?.map(Action::Protocol));
            actions.push(Action::Metadata(metadata.to_action(name, self.base, now)?));
        }
        actions.extend(self.txn.map(|txn| Action::Txn(Transaction::new(txn.application, txn.number))));
        // A purge removes files that were already removed. A timestamp of 0 expires those remove actions at once, so
        // that no checkpoint lists them.
        let deletion_timestamp =
            if matches!(self.operation, DeltaOperation::VacuumEnd { .. }) { 0 } else { now };
        actions.extend(
            self.remove.iter().map(|file| Action::Remove(file.removal(data_change, deletion_timestamp))),
        );
        actions.extend(self.add.into_iter().map(|add| Action::Add(Add { data_change, ..add })));
        actions.extend(self.changes.into_iter().map(|Add { path, size, partition_values, .. }| {
            Action::Cdc(AddCDCFile { path, size, partition_values, data_change: false, tags: None })
        }));
        Ok(actions)
    }
}

/// Fails if the store ignores the condition of a put, as some S3-compatible stores do. Two writers could then commit
/// the same version.
async fn check_conditional_put(store: &TableStore) -> Result<()> {
    let path = Path::from(format!(".{}.tmp", uuid::Uuid::new_v4().simple()));
    store.object_store.put(&path, "1".into()).await?;
    let again = store.object_store.put_opts(&path, "2".into(), PutMode::Create.into()).await;
    // A probe file that cannot be deleted is harmless.
    _ = store.object_store.delete(&path).await;
    match again {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => {
            let message = format!(
                "the store of {} ignores conditional writes, so racing commits could lose rows",
                store.folder
            );
            let help = "use a store, or a version of it, that honours If-None-Match";
            Err(Error::environment(Diagnostic::error(Code::NoConditionalPut, message).with_help(help)))
        }
    }
}

/// Writes a checkpoint at each multiple of the table's interval, and then drops expired log entries.
async fn checkpoint_and_clean_up(store: &TableStore, base: Option<&Snapshot>, version: u64) -> Result<()> {
    let Some(base) = base else { return Ok(()) };
    let mut table = base.table();
    table.update_incremental(Some(version)).await?;
    let config = table.snapshot()?.table_config();
    if version.is_multiple_of(config.checkpoint_interval.map_or(CHECKPOINT_INTERVAL, |every| every.get())) {
        tracing::debug!(table = %store.folder, version, "writing a checkpoint");
        checkpoints::create_checkpoint(&table, None).await?;
        if config.enable_expired_log_cleanup() && !protocol::protects_checkpoints(base)? {
            checkpoints::cleanup_metadata(&table, None).await?;
        }
    }
    Ok(())
}

/// Returns the total `numRecords` in the statistics of new files. A file with a deletion vector is not new.
pub fn rows_in(files: &[deltalake::kernel::Add]) -> u64 {
    let rows = |stats: &str| serde_json::from_str::<serde_json::Value>(stats).ok()?["numRecords"].as_u64();
    files
        .iter()
        .filter(|file| file.deletion_vector.is_none())
        .filter_map(|file| rows(file.stats.as_deref()?))
        .sum()
}
