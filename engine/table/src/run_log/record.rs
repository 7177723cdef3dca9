//! The stored form of a run. Every later release must read it: add fields with defaults, change none.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Reverted;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Change, FileResult, Rows, RuleResult, Status};
use ingestia_core::plan::WriteMode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::content_hash::{ContentHash, Unpacked};
use super::declared::DictionarySummary;
use super::quarantine_step::QuarantineStep;
use super::watermark::Watermark;

const FORMAT_VERSION: u64 = 2;

/// The operations that are no write mode.
pub const REVERT: &str = "revert";
pub const REBUILD: &str = "rebuild";
pub const REPLAY: &str = "replay";
pub const DISCARD: &str = "discard";
pub const ERASE: &str = "erase";
/// The operation of a record that only restates batches. It is no run, and changes no row.
pub const NOTE: &str = "note";

/// A run that landed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: String,
    pub parent: Option<String>,
    /// The first record's id. It names the table even if another tool replaces its Delta id.
    pub chain: String,
    /// Its place in the chain, from 1.
    pub sequence: u64,
    #[serde(rename = "told")]
    pub summary: RunSummary,
    pub state: RunState,
}

impl RunRecord {
    /// Whether the run read a database from its watermark. Other runs only hand the watermark on.
    pub fn is_increment(&self) -> bool {
        let RunState { watermark, declared, batches, .. } = &self.state;
        watermark.is_some()
            && declared.version.is_some()
            && declared.write_mode != WriteMode::Overwrite
            && !declared.deletes_missing()
            && batches.iter().any(|batch| batch.run == self.summary.run_id && is_extract(batch))
    }
}

/// What people are told about a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunSummary {
    pub run_id: String,
    pub started: DateTime<Utc>,
    /// The run's clock, which `--as-of` sets.
    pub clock: DateTime<Utc>,
    pub operation: String,
    pub fingerprint: String,
    pub status: Status,
    pub version: Option<u64>,
    pub rows: Rows,
    pub rules: Vec<RuleResult>,
    pub files: Vec<FileResult>,
    pub changes: Vec<Change>,
    pub diagnostics: Vec<Diagnostic>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted: Option<Reverted>,
}

/// What the next run needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunState {
    /// The batches that this run loaded or stamped anew; a later entry replaces an earlier one.
    pub batches: Vec<LoadedFile>,
    /// Whether `batches` begins with all those of earlier runs.
    pub complete: bool,
    pub declared: DictionarySummary,
    /// A hash of the dictionary, the list of files and the referenced tables' versions.
    pub basis: String,
    /// All the tombstone files that are in force.
    pub tombstones: Vec<String>,
    pub quarantine: QuarantineStep,
    /// In a revert: the runs that no longer count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undone: Vec<String>,
    /// In a run that follows a repair of its source: the earlier runs whose rows that has put in doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mended: Option<Vec<String>>,
    /// For a database that is read in increments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Watermark>,
    /// For a reader of an append table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<UpstreamMark>,
}

/// The table that a reader reads, as it last saw it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamMark {
    pub table: String,
    /// Its Delta id.
    pub id: String,
    pub version: u64,
    /// The id of its last run record.
    pub record: String,
    /// A hash of its columns' names and types, on which checksums depend.
    pub columns: String,
    /// Whether it had rows that other tools wrote.
    pub has_outside_rows: bool,
}

/// One revision of one source file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedFile {
    /// The `_source_file` of its rows.
    pub file: String,
    /// Where the file is now, if it has moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// The name by which its path is ranked, if that is not `file`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sorts_as: Option<String>,
    /// From 1.
    pub revision: u32,
    /// With `stamp` and `seal`, how the file was last seen.
    pub size: u64,
    pub stamp: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<String>,
    /// When the file had been modified as it was loaded, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<i64>,
    /// Of the bytes as they were stored then. For rows from the lake or a database, their edition.
    pub content_hash: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpacked: Option<Unpacked>,
    /// For a batch of another table: the checksum of the rows that were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    pub rows: u64,
    /// The run that loaded it. Empty in the first records of this format.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub run: String,
    /// Whether it was loaded in place of all earlier revisions, and so took over the first one's name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
    /// The id of the file's first revision, whose place among the batches it has taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place_of: Option<String>,
    /// What `snapshot_time` gave, or the time that a snapshot without rows was taken for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_time: Option<String>,
    /// Whether it was ranked below batches that were loaded already, and so may have lost rows to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// Whether it is a snapshot that came after a later one, and so changed nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub old: bool,
    /// Whether it is a whole table or query, whose keys and versions the table took for its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mirrors: bool,
    /// Whether it was loaded without control columns, so that its rows cannot be found again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone: Option<Removal>,
    /// The replays that added rows to it: each one's number from 1, and its run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replays: BTreeMap<u32, String>,
    /// Whether any of those replays loaded corrected rows. Records of format 1 do not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrected: Option<bool>,
    /// For rows that were replayed in the table that this one reads: the file that they belong to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub belongs_to: Option<String>,
    /// The files that list the rows which it had but did not store.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<String>,
}

/// Why a batch's rows are in the table no more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    Replaced,
    /// Its file is not loaded again until it changes.
    Reverted,
}

impl LoadedFile {
    /// The path of a file that another one has overwritten.
    pub const NOWHERE: &str = "";

    pub fn path(&self) -> &str {
        self.at.as_ref().unwrap_or(&self.file)
    }

    pub fn move_to(&mut self, path: &str) {
        self.at = (path != self.file).then(|| path.to_owned());
    }

    pub fn sort_name(&self) -> &str {
        self.sorts_as.as_ref().unwrap_or(&self.file)
    }

    pub fn sort_as(&mut self, name: &str) {
        self.sorts_as = (name != self.file).then(|| name.to_owned());
    }

    /// The id of the batch whose place in the load order it has.
    pub fn place(&self) -> String {
        self.in_place_of.clone().unwrap_or_else(|| self.own_id())
    }

    pub fn content(&self) -> ContentHash {
        ContentHash { stored: self.content_hash.clone(), unpacked: self.unpacked.clone() }
    }

    /// When its run began, in milliseconds, as a run's id tells.
    pub fn loaded_at(&self) -> Option<i64> {
        let (seconds, nanos) = uuid::Uuid::parse_str(&self.run).ok()?.get_timestamp()?.to_unix();
        Some(seconds as i64 * 1000 + i64::from(nanos / 1_000_000))
    }

    /// Whether it is a copy of another file, which no run has read.
    pub fn is_passed_over(&self) -> bool {
        self.rows == 0 && self.run.is_empty() && self.gone.is_none()
    }

    /// The same batch, once a run has taken its rows out.
    pub fn retired(&self) -> Self {
        Self { gone: self.gone.or(Some(Removal::Replaced)), ..self.clone() }
    }

    /// Format 1 has a local file's time in its stamp alone.
    pub(super) fn upgraded(&self) -> Self {
        let is_local = !self.file.contains("://") || self.file.starts_with("file://");
        Self {
            modified: self.modified.or_else(|| self.stamp.parse().ok().filter(|_| is_local)),
            ..self.clone()
        }
    }

    pub fn own_id(&self) -> String {
        Self::id(&self.file, self.revision)
    }

    /// Whether it had rows, and no repair has taken them out.
    pub fn has_rows(&self) -> bool {
        self.rows > 0 && self.gone.is_none()
    }

    /// The `_batch_id`, which is the same in any lake with the same history.
    pub fn id(file: &str, revision: u32) -> String {
        ingestia_core::hash::short(format!("{file}\0{revision}"))
    }
}

/// The checksum catches damage that is still valid JSON.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format_version: u64,
    checksum: String,
    #[serde(borrow)]
    record: &'a RawValue,
}

pub(super) enum Unreadable {
    Damaged(String),
    Newer(u64),
}

pub(super) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    let record = serde_json::value::to_raw_value(record).map_err(Error::internal)?;
    let envelope = Envelope { format_version: FORMAT_VERSION, checksum: checksum(&record), record: &record };
    serde_json::to_vec(&envelope).map_err(Error::internal)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u64,
    }
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    let Version { format_version } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format_version > FORMAT_VERSION {
        return Err(Unreadable::Newer(format_version));
    }
    let envelope: Envelope = serde_json::from_slice(bytes).map_err(damaged)?;
    if envelope.checksum != checksum(envelope.record) {
        return Err(Unreadable::Damaged("its checksum is wrong".to_owned()));
    }
    serde_json::from_str(envelope.record.get()).map_err(damaged)
}

fn checksum(record: &RawValue) -> String {
    format!("{:016x}", xxh3_64(record.get().as_bytes()))
}

pub const EDITION: &str = "extract ";

/// Today's extract stands for every earlier one, from whichever host that came.
pub fn is_extract(batch: &LoadedFile) -> bool {
    batch.content_hash.starts_with(EDITION)
}
