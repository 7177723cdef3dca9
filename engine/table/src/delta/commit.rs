//! One commit, made only on the version that was checked.
//!
//! The library's own retries would let an append through after another whose keys we never saw.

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

/// The key in a commit's information by which we know it for ours.
const COMMIT_ID: &str = "ingestiaCommit";

/// Spark's default. At the library's 100, opening a table reads up to that many log entries.
const CHECKPOINT_INTERVAL: u64 = 10;

pub struct Commit<'a> {
    pub place: &'a TableStore,
    /// The version that it builds on. None creates the table.
    pub base: Option<&'a Snapshot>,
    /// The table's name and definition, where they are new.
    pub definition: Option<(&'a str, &'a TableMetadata)>,
    pub operation: DeltaOperation,
    pub add: Vec<Add>,
    pub remove: Vec<&'a DataFile>,
    /// Files of the change data feed.
    pub changes: Vec<Add>,
    pub marker: Option<AppTransaction>,
    /// What a run has done to the rows. None for upkeep and the quarantine.
    pub effect: Option<RowMetrics>,
}

pub struct RowMetrics {
    pub rows: Rows,
    /// Whether the new rows had to agree with the stored ones. Another writer must then not overlook them.
    pub has_read_table: bool,
}

/// A number that lands with the commit and, unlike commit information, outlives log clean-up.
pub struct AppTransaction {
    pub application: String,
    pub number: i64,
}

#[must_use]
pub enum CommitResult {
    Committed(u64),
    /// Another writer took the next version first.
    Conflict,
}

impl Commit<'_> {
    /// `staging` is told to keep its files unless the commit certainly did not land, and never will.
    pub async fn commit(self, staging: &Staging) -> Result<CommitResult> {
        let (place, base) = (self.place, self.base);
        let version = base.map_or(0, |stored| stored.version() + 1);
        let id = uuid::Uuid::new_v4().to_string();
        let operation = self.operation.clone();
        let entry = CommitData::new(self.actions(&id)?, operation, HashMap::new(), Vec::new())
            .get_bytes()
            .map_err(Error::internal)?;
        // Log clean-up can free a version's name again, so the put alone would not notice every later writer.
        if place.version_after(base.map(Snapshot::version)).await?.is_some() {
            return Ok(CommitResult::Conflict);
        }
        if base.is_none() && place.bucket().is_some() {
            prove_conditional(place).await?;
        }
        let result = put_entry(place, version, &id, entry).await;
        match &result {
            Ok(CommitResult::Committed(_)) => staging.keep(),
            Err(error) if error.has_code(Code::CommitInDoubt) => staging.keep(),
            Ok(CommitResult::Conflict) | Err(_) => {}
        }
        if let CommitResult::Conflict = result? {
            return Ok(CommitResult::Conflict);
        }
        if let Err(error) = tidy_log(place, base, version).await {
            tracing::warn!(%error, "the commit landed, but its checkpoint was not written");
        }
        Ok(CommitResult::Committed(version))
    }

    /// What Spark's DESCRIBE HISTORY shows, under its names.
    fn information(&self, id: &str, now: i64) -> CommitInfo {
        let bytes = self.add.iter().map(|file| file.size.unsigned_abs()).sum();
        let (added, removed) = (self.add.len() as u64, self.remove.len() as u64);
        let mut metrics = vec![("numOutputRows", rows_in(&self.add))];
        metrics.extend(match (&self.operation, &self.effect) {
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
                is_append && removed == 0 && self.effect.as_ref().is_none_or(|effect| !effect.has_read_table),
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
        let mut actions = vec![Action::CommitInfo(self.information(id, now))];
        if let Some((name, definition)) = self.definition {
            actions.extend(protocol::needed(definition, self.base)?.map(Action::Protocol));
            actions.push(Action::Metadata(definition.metadata(name, self.base, now)?));
        }
        actions.extend(
            self.marker.map(|marker| Action::Txn(Transaction::new(marker.application, marker.number))),
        );
        // A purge removes files that have left already, so that they expire at once and no checkpoint lists them.
        let left = if matches!(self.operation, DeltaOperation::VacuumEnd { .. }) { 0 } else { now };
        actions.extend(self.remove.iter().map(|file| Action::Remove(file.removal(data_change, left))));
        actions.extend(self.add.into_iter().map(|add| Action::Add(Add { data_change, ..add })));
        actions.extend(self.changes.into_iter().map(|Add { path, size, partition_values, .. }| {
            Action::Cdc(AddCDCFile { path, size, partition_values, data_change: false, tags: None })
        }));
        Ok(actions)
    }
}

/// Some of S3's look-alikes ignore the condition of a put. Two writers would then both take a version.
async fn prove_conditional(place: &TableStore) -> Result<()> {
    let path = Path::from(format!(".{}.tmp", uuid::Uuid::new_v4().simple()));
    place.store.put(&path, "1".into()).await?;
    let again = place.store.put_opts(&path, "2".into(), PutMode::Create.into()).await;
    // What may not be deleted harms nobody.
    _ = place.store.delete(&path).await;
    match again {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => {
            let message = format!(
                "the store of {} ignores conditional writes, so racing commits could lose rows",
                place.folder
            );
            let help = "use a store, or a version of it, that honours If-None-Match";
            Err(Error::environment(Diagnostic::error(Code::NoConditionalPut, message).with_help(help)))
        }
    }
}

/// Writes a checkpoint at each multiple of the table's interval, and then drops expired log entries.
async fn tidy_log(place: &TableStore, base: Option<&Snapshot>, version: u64) -> Result<()> {
    let Some(base) = base else { return Ok(()) };
    let mut table = base.table();
    table.update_incremental(Some(version)).await?;
    let config = table.snapshot()?.table_config();
    if version.is_multiple_of(config.checkpoint_interval.map_or(CHECKPOINT_INTERVAL, |every| every.get())) {
        tracing::debug!(table = %place.folder, version, "writing a checkpoint");
        checkpoints::create_checkpoint(&table, None).await?;
        if config.enable_expired_log_cleanup() && !protocol::protects_checkpoints(base)? {
            checkpoints::cleanup_metadata(&table, None).await?;
        }
    }
    Ok(())
}

/// How many rows some files of ours hold, by their footers.
pub fn rows_in(files: &[deltalake::kernel::Add]) -> u64 {
    let rows = |stats: &str| serde_json::from_str::<serde_json::Value>(stats).ok()?["numRecords"].as_u64();
    files.iter().filter_map(|file| rows(file.stats.as_deref()?)).sum()
}
