//! Purges the statistics, paths and partition values of some data files from a table's Delta log.
//!
//! Log entries are immutable. A purge therefore writes a checkpoint at the first version that no longer mentions those
//! files, and deletes the whole log before that version. Earlier versions cannot be read afterwards.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, Utc};
use deltalake::checkpoints;
use deltalake::kernel::Add;
use deltalake::protocol::DeltaOperation;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use object_store::ObjectMeta;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::commit::{Commit, CommitResult};
use super::protocol;
use super::snapshot::{DataFile, Snapshot};
use super::staging::Staging;

/// The path, statistics and partition values that a log action records for one data file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoggedFile {
    /// Percent-decoded once, as `TableStore::path_of` expects.
    pub path: String,
    pub stats: Option<String>,
    pub partition_values: Option<HashMap<String, Option<String>>>,
}

/// Selects what a purge must remove from the log.
pub trait PurgeFilter {
    fn has_file(&self, file: &LoggedFile) -> bool;

    /// Whether a logged predicate must be purged. Other tools log the predicates of their deletes, updates and merges,
    /// including literal values.
    fn has_predicate(&self, sql: &str) -> bool;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawCommitInfo {
    #[serde(default)]
    operation_parameters: HashMap<String, serde_json::Value>,
}

impl RawCommitInfo {
    fn predicates(&self) -> impl Iterator<Item = &str> {
        let named =
            self.operation_parameters.iter().filter(|(name, _)| name.to_lowercase().contains("predicate"));
        named.filter_map(|(_, sql)| sql.as_str()).filter(|sql| !matches!(*sql, "" | "[]" | "null"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    commit_info: Option<RawCommitInfo>,
    #[serde(alias = "cdc")]
    remove: Option<LoggedFile>,
    add: Option<LoggedFile>,
}

/// The next step of a purge.
pub enum Purge {
    /// The log has nothing to purge, or its old versions may not be deleted yet.
    Idle,
    /// A commit has prepared the next step, or has conflicted with another writer's. The caller must reopen the table.
    Again(CommitResult),
    /// The caller must delete these log files in order. The versions from `first` on remain.
    Delete { files: Vec<ObjectMeta>, first: u64 },
}

impl From<&Add> for LoggedFile {
    fn from(add: &Add) -> Self {
        let partition_values = Some(add.partition_values.clone());
        Self { path: add.path.clone(), stats: add.stats.clone(), partition_values }
    }
}

impl Snapshot {
    /// Makes a commit that changes no row. A writer that staged files before this commit gets a conflict, and starts
    /// again.
    pub async fn commit_maintenance(
        &self,
        operation: DeltaOperation,
        add: Vec<Add>,
        remove: Vec<&DataFile>,
    ) -> Result<CommitResult> {
        let store = &self.store;
        let base = Some(self);
        let changes = Vec::new();
        Commit { store, base, metadata: None, operation, add, remove, row_metrics: None, changes, txn: None }
            .commit(&Staging::default())
            .await
    }

    /// As [`Self::commit_maintenance`], with new add actions for these live files.
    pub async fn restate(&self, files: Vec<Add>) -> Result<CommitResult> {
        self.commit_maintenance(vacuum_end(), files, Vec::new()).await
    }

    /// Returns the next step towards a log without anything that `filter` matches.
    ///
    /// No matching file may be live. The versions that were current after `cutoff` are kept.
    pub async fn purge_log(&self, filter: &impl PurgeFilter, cutoff: DateTime<Utc>) -> Result<Purge> {
        let log = self.log_files().await?;
        let Some(last) = self.last_version_with(&log, filter).await? else { return Ok(Purge::Idle) };
        let tombstones = self.matching_tombstones(filter, cutoff).await?;
        if !tombstones.is_empty() || last == self.version() {
            return Ok(Purge::Again(
                self.commit_maintenance(vacuum_end(), Vec::new(), tombstones.iter().collect()).await?,
            ));
        }
        let first = if protocol::protects_checkpoints(self)? { self.version() } else { last + 1 };
        let time = self.store.commit_info(first).await?.and_then(|commit_info| commit_info.time);
        if time > Some(cutoff) {
            return Ok(Purge::Idle);
        }
        let unreadable = || Error::storage(format!("cannot read version {first} of {}", self.store.folder));
        let kept = Self::at(&self.store, first).await?.ok_or_else(unreadable)?;
        checkpoints::create_checkpoint(&kept.table(), None).await?;
        // Only other tools' checkpoints have sidecars, and a later checkpoint may share sidecars with an earlier one.
        let is_old = |file: &ObjectMeta| match version_of(file) {
            Some(version) => version < first,
            None => first == self.version() && file.location.as_ref().starts_with("_delta_log/_sidecars/"),
        };
        Ok(Purge::Delete { files: log.into_iter().filter(is_old).collect(), first })
    }

    /// Lists the files of the Delta log in version order.
    async fn log_files(&self) -> Result<Vec<ObjectMeta>> {
        let mut files: Vec<_> =
            self.store.object_store.list(Some(&Path::from("_delta_log"))).try_collect().await?;
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// Returns the last version whose entry has a matching file or predicate, or at which a matching file is live.
    async fn last_version_with(&self, log: &[ObjectMeta], filter: &impl PurgeFilter) -> Result<Option<u64>> {
        let is_checkpoint = |file: &&ObjectMeta| file.location.as_ref().contains(".checkpoint.");
        let Some(oldest) = log.iter().find_map(version_of) else { return Ok(None) };
        let checkpoint = log.iter().filter(is_checkpoint).find_map(version_of);
        let mut live = HashSet::new();
        let mut last = None;
        for version in oldest..=self.version() {
            let entry = self.store.log.read_commit_entry(version).await?.unwrap_or_default();
            for line in entry.split(|&byte| byte == b'\n') {
                let Ok(Action { commit_info, remove, add }) = serde_json::from_slice(line) else { continue };
                if commit_info.iter().flat_map(RawCommitInfo::predicates).any(|sql| filter.has_predicate(sql))
                {
                    last = last.max(Some(version));
                }
                for (file, is_added) in
                    remove.map(|file| (file, false)).into_iter().chain(add.map(|file| (file, true)))
                {
                    let file = LoggedFile {
                        path: percent_decode_str(&file.path).decode_utf8_lossy().into_owned(),
                        ..file
                    };
                    live.remove(&file.path);
                    if filter.has_file(&file) {
                        last = last.max(Some(version));
                        live.extend(is_added.then_some(file.path));
                    }
                }
            }
            // The entries before the oldest checkpoint may be gone.
            if checkpoint == Some(version) && oldest > 0 {
                match Self::at(&self.store, version).await? {
                    Some(snapshot) => {
                        let files =
                            snapshot.files()?.into_iter().filter(|file| filter.has_file(&(&file.add).into()));
                        live = files.map(|file| file.add.path).collect();
                    }
                    // The checkpoint is unreadable, so any version but the current one may have had a matching file.
                    None => last = last.max(self.version().checked_sub(1)),
                }
            }
            last = last.max((!live.is_empty()).then_some(version));
        }
        Ok(last)
    }

    /// Returns the matching files that were removed before `cutoff`, and whose partition values a new checkpoint would
    /// still contain.
    async fn matching_tombstones(
        &self,
        filter: &impl PurgeFilter,
        cutoff: DateTime<Utc>,
    ) -> Result<Vec<DataFile>> {
        let mut removed = BTreeMap::new();
        for (path, time) in self.removals().await? {
            let time = time.unwrap_or_default();
            removed.entry(path).and_modify(|known: &mut i64| *known = time.min(*known)).or_insert(time);
        }
        self.files()?.iter().for_each(|file| _ = removed.remove(&file.add.path));
        let expired =
            Utc::now().timestamp_millis().saturating_sub_unsigned(self.retention().as_millis() as u64);
        removed.retain(|path, time| {
            path.contains('=') && (expired.max(1)..=cutoff.timestamp_millis()).contains(time)
        });
        let files = removed.into_keys().map(|path| Add { path, ..Add::default() });
        Ok(files
            .filter(|add| filter.has_file(&add.into()))
            .map(|add| DataFile::staged(&self.store, &add))
            .collect())
    }
}

fn vacuum_end() -> DeltaOperation {
    DeltaOperation::VacuumEnd { status: "COMPLETED".to_owned() }
}

/// Parses the version from the name of a log file.
fn version_of(file: &ObjectMeta) -> Option<u64> {
    file.location.as_ref().strip_prefix("_delta_log/")?.get(..20)?.parse().ok()
}
