//! Clears from a table's log what it says of some data files: their statistics, paths and partition values.
//!
//! A log entry may never change. So a checkpoint is written at the first version that no longer tells of those
//! files, and all of the log before it is deleted. Earlier versions cannot be read afterwards.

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

/// What the log says of one data file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoggedFile {
    /// Decoded once, as [`super::Place::path_of`] takes it.
    pub path: String,
    pub stats: Option<String>,
    pub partition_values: Option<HashMap<String, Option<String>>>,
}

/// What a purge takes out of the log.
pub trait Purged {
    fn has_file(&self, file: &LoggedFile) -> bool;

    /// Other tools log the conditions of their deletes, updates and merges, literals and all.
    fn has_predicate(&self, sql: &str) -> bool;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Information {
    #[serde(default)]
    operation_parameters: HashMap<String, serde_json::Value>,
}

impl Information {
    fn predicates(&self) -> impl Iterator<Item = &str> {
        let named =
            self.operation_parameters.iter().filter(|(name, _)| name.to_lowercase().contains("predicate"));
        named.filter_map(|(_, sql)| sql.as_str()).filter(|sql| !matches!(*sql, "" | "[]" | "null"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    commit_info: Option<Information>,
    #[serde(alias = "cdc")]
    remove: Option<LoggedFile>,
    add: Option<LoggedFile>,
}

pub enum Purge {
    /// The log tells of no such file, or may not lose its versions yet.
    Idle,
    /// A commit has prepared the next step, or another writer came first. The table must be opened again.
    Again(CommitResult),
    /// These files of the log are to be deleted in this order, which leaves the versions from `first` on.
    Delete { files: Vec<ObjectMeta>, first: u64 },
}

impl From<&Add> for LoggedFile {
    fn from(add: &Add) -> Self {
        let partition_values = Some(add.partition_values.clone());
        Self { path: add.path.clone(), stats: add.stats.clone(), partition_values }
    }
}

impl Snapshot {
    /// A commit that changes no row. Whoever has staged a file before it loses its own commit, and starts again.
    pub async fn commit_maintenance(
        &self,
        operation: DeltaOperation,
        add: Vec<Add>,
        remove: Vec<&DataFile>,
    ) -> Result<CommitResult> {
        let (place, base, changes) = (&self.place, Some(self), Vec::new());
        Commit { place, base, definition: None, operation, add, remove, effect: None, changes, marker: None }
            .commit(&Staging::default())
            .await
    }

    /// As [`Self::commit_maintenance`], with new entries for these live files.
    pub async fn restate(&self, files: Vec<Add>) -> Result<CommitResult> {
        self.commit_maintenance(vacuum_end(), files, Vec::new()).await
    }

    /// The next step towards a log without what is `purged`. No such file may be live, and the versions
    /// that were current after `cutoff` stay.
    pub async fn purge_log(&self, purged: &impl Purged, cutoff: DateTime<Utc>) -> Result<Purge> {
        let log = self.log_files().await?;
        let Some(last) = self.last_version_with(&log, purged).await? else { return Ok(Purge::Idle) };
        let tombstones = self.telling_tombstones(purged, cutoff).await?;
        if !tombstones.is_empty() || last == self.version() {
            return Ok(Purge::Again(
                self.commit_maintenance(vacuum_end(), Vec::new(), tombstones.iter().collect()).await?,
            ));
        }
        let first = if protocol::protects_checkpoints(self)? { self.version() } else { last + 1 };
        let time = self.place.heading(first).await?.and_then(|heading| heading.time);
        if time > Some(cutoff) {
            return Ok(Purge::Idle);
        }
        let unreadable = || Error::storage(format!("cannot read version {first} of {}", self.place.folder));
        let kept = Self::at(&self.place, first).await?.ok_or_else(unreadable)?;
        checkpoints::create_checkpoint(&kept.table(), None).await?;
        // Only checkpoints of other tools have sidecars, and a later one may share them with an earlier.
        let is_old = |file: &ObjectMeta| match version_of(file) {
            Some(version) => version < first,
            None => first == self.version() && file.location.as_ref().starts_with("_delta_log/_sidecars/"),
        };
        Ok(Purge::Delete { files: log.into_iter().filter(is_old).collect(), first })
    }

    /// In the order of their versions.
    async fn log_files(&self) -> Result<Vec<ObjectMeta>> {
        let mut files: Vec<_> = self.place.store.list(Some(&Path::from("_delta_log"))).try_collect().await?;
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// The last version whose entry has such a file or predicate, or at which such a file is live.
    async fn last_version_with(&self, log: &[ObjectMeta], purged: &impl Purged) -> Result<Option<u64>> {
        let is_checkpoint = |file: &&ObjectMeta| file.location.as_ref().contains(".checkpoint.");
        let Some(oldest) = log.iter().find_map(version_of) else { return Ok(None) };
        let checkpoint = log.iter().filter(is_checkpoint).find_map(version_of);
        let (mut live, mut last) = (HashSet::new(), None);
        for version in oldest..=self.version() {
            let entry = self.place.log.read_commit_entry(version).await?.unwrap_or_default();
            for line in entry.split(|&byte| byte == b'\n') {
                let Ok(Action { commit_info, remove, add }) = serde_json::from_slice(line) else { continue };
                if commit_info.iter().flat_map(Information::predicates).any(|sql| purged.has_predicate(sql)) {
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
                    if purged.has_file(&file) {
                        last = last.max(Some(version));
                        live.extend(is_added.then_some(file.path));
                    }
                }
            }
            // The entries before the oldest checkpoint may be gone.
            if checkpoint == Some(version) && oldest > 0 {
                match Self::at(&self.place, version).await? {
                    Some(stored) => {
                        let files =
                            stored.files()?.into_iter().filter(|file| purged.has_file(&(&file.add).into()));
                        live = files.map(|file| file.add.path).collect();
                    }
                    // Then any version may have had such a file, but for the present one.
                    None => last = last.max(self.version().checked_sub(1)),
                }
            }
            last = last.max((!live.is_empty()).then_some(version));
        }
        Ok(last)
    }

    /// The files that left before `cutoff`, and whose partition values a new checkpoint would still hold.
    async fn telling_tombstones(&self, purged: &impl Purged, cutoff: DateTime<Utc>) -> Result<Vec<DataFile>> {
        let mut left = BTreeMap::new();
        for (path, time) in self.removals().await? {
            let time = time.unwrap_or_default();
            left.entry(path).and_modify(|known: &mut i64| *known = time.min(*known)).or_insert(time);
        }
        self.files()?.iter().for_each(|file| _ = left.remove(&file.add.path));
        let expired =
            Utc::now().timestamp_millis().saturating_sub_unsigned(self.retention().as_millis() as u64);
        left.retain(|path, time| {
            path.contains('=') && (expired.max(1)..=cutoff.timestamp_millis()).contains(time)
        });
        let files = left.into_keys().map(|path| Add { path, ..Add::default() });
        Ok(files
            .filter(|add| purged.has_file(&add.into()))
            .map(|add| DataFile::staged(&self.place, &add))
            .collect())
    }
}

fn vacuum_end() -> DeltaOperation {
    DeltaOperation::VacuumEnd { status: "COMPLETED".to_owned() }
}

/// The version that a file of the log is named after.
fn version_of(file: &ObjectMeta) -> Option<u64> {
    file.location.as_ref().strip_prefix("_delta_log/")?.get(..20)?.parse().ok()
}
