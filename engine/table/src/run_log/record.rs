//! The run record, and the envelope in which it is stored.
//!
//! Every later release must be able to read a record. Add fields with defaults, and never change one or its stored name.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::envelope::Envelope;
use ingestia_core::outcome::{Change, FileResult, Reverted, Rows, RuleResult, Status};
use ingestia_core::plan::WriteMode;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::content_hash::{ContentHash, Unpacked};
use super::declared::DictionarySummary;
use super::quarantine_step::QuarantineStep;
use super::watermark::Watermark;

pub(super) const ENVELOPE: Envelope = Envelope {
    key: "record",
    version: 2,
    checksum: |record| format!("{:016x}", xxh3_64(record.get().as_bytes())),
};

/// The values of `RunSummary::operation` that are not write modes.
pub const REVERT: &str = "revert";
pub const REBUILD: &str = "rebuild";
pub const REPLAY: &str = "replay";
pub const DISCARD: &str = "discard";
pub const ERASE: &str = "erase";
/// The operation of a record that only updates the entries of loaded files. It is not a run, and changes no row.
pub const NOTE: &str = "note";

/// The record of one run. It takes effect once a Delta commit carries its id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: String,
    /// The id of the previous record in the chain.
    pub parent: Option<String>,
    /// The id of the chain's first record. It identifies the table even if another tool replaces the Delta table id.
    pub chain: String,
    /// The record's position in the chain, from 1.
    pub sequence: u64,
    #[serde(rename = "told")]
    pub summary: RunSummary,
    pub state: RunState,
}

impl RunRecord {
    /// Whether the run read a database from its watermark. Other runs only carry the watermark forward.
    pub fn is_increment(&self) -> bool {
        let RunState { watermark, declared, loaded_files, .. } = &self.state;
        watermark.is_some()
            && declared.version.is_some()
            && declared.write_mode != WriteMode::Overwrite
            && !declared.deletes_missing()
            && loaded_files.iter().any(|entry| entry.run == self.summary.run_id && is_extract(entry))
    }
}

/// The part of a run record that `history` shows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunSummary {
    pub run_id: String,
    /// The wall-clock time at which the run began.
    pub started: DateTime<Utc>,
    /// The run's clock, which `--as-of` sets.
    pub clock: DateTime<Utc>,
    /// A write mode, or another operation such as `revert` or `rebuild`.
    pub operation: String,
    /// The fingerprint of the dictionary.
    pub fingerprint: String,
    pub status: Status,
    /// The table's Delta version after the run.
    pub version: Option<u64>,
    pub rows: Rows,
    pub rules: Vec<RuleResult>,
    pub files: Vec<FileResult>,
    pub changes: Vec<Change>,
    pub diagnostics: Vec<Diagnostic>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted: Option<Reverted>,
}

/// The part of a run record that later runs depend on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunState {
    /// The files that this run loaded, or whose entries it updated. A later entry for a revision replaces an earlier
    /// one.
    #[serde(rename = "batches")]
    pub loaded_files: Vec<LoadedFile>,
    /// Whether `loaded_files` also lists the files of all earlier runs, so that a reader needs no older record.
    pub complete: bool,
    /// The loaded files of a span of earlier runs, so that a reader can skip their records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierRuns>,
    /// The dictionary under which the run was made.
    pub declared: DictionarySummary,
    /// A hash of everything that an overwrite depends on: the dictionary, the list of files and the versions of the
    /// referenced tables.
    #[serde(rename = "basis")]
    pub input_hash: String,
    /// The paths of all the tombstone files that are in force.
    pub tombstones: Vec<String>,
    pub quarantine: QuarantineStep,
    /// In a revert, the ids of the runs that no longer count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undone: Vec<String>,
    /// Set in a run that follows a repair of its source. It lists the earlier runs whose rows the repair has put in
    /// doubt.
    #[serde(rename = "mended", default, skip_serializing_if = "Option::is_none")]
    pub suspect_runs: Option<Vec<String>>,
    /// The read position, if the source is a database that is read in increments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Watermark>,
    /// The state of the upstream table, if the source is an append table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<UpstreamMark>,
}

/// The runs between a record and an older one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EarlierRuns {
    /// The id of the older record.
    pub after: String,
    /// The last entry that those runs made for each revision, in load order.
    #[serde(rename = "batches")]
    pub loaded_files: Vec<LoadedFile>,
}

impl RunState {
    /// The state of a table that has loaded nothing.
    pub fn empty(declared: DictionarySummary) -> Self {
        Self {
            loaded_files: Vec::new(),
            complete: false,
            earlier: None,
            declared,
            input_hash: String::new(),
            tombstones: Vec::new(),
            quarantine: QuarantineStep::default(),
            undone: Vec::new(),
            suspect_runs: None,
            watermark: None,
            upstream: None,
        }
    }
}

/// The state of an upstream table when a downstream table last read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamMark {
    pub table: String,
    /// The upstream table's Delta id.
    pub id: String,
    pub version: u64,
    /// The id of the upstream table's last run record.
    pub record: String,
    /// A hash of the upstream column names and types, on which `LoadedFile::checksum` depends.
    pub columns: String,
    /// Whether the upstream table had rows that other tools wrote.
    pub has_outside_rows: bool,
}

/// One revision of one source file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedFile {
    /// The file's identity, which is the `_source_file` of its rows.
    pub file: String,
    /// The file's current path, if the file has moved. It is [`Self::NOWHERE`] once another file has overwritten this
    /// one.
    #[serde(rename = "at", default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    /// The path by which the file is ranked, if that is not `file`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sorts_as: Option<String>,
    /// The revision number, from 1.
    pub revision: u32,
    /// The file's size when it was last seen. With `stamp` and `inode_stamp`, it detects a change without reading the file.
    pub size: u64,
    /// The file's modification time or ETag when it was last seen.
    pub stamp: String,
    /// The file's inode and change time when it was last seen.
    #[serde(rename = "seal", default, skip_serializing_if = "Option::is_none")]
    pub inode_stamp: Option<String>,
    /// The file's modification time when it was loaded, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<i64>,
    /// The hash of the file's stored bytes when it was loaded. For rows from a table or a database, this is an
    /// identifier of the edition that was read.
    pub content_hash: String,
    /// The hash and size of the content, if the file is compressed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpacked: Option<Unpacked>,
    /// For an entry that was read from another table, the checksum of the rows that were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    pub rows: u64,
    /// The id of the run that loaded the file. It is empty in the earliest records, and for a copy that no run has
    /// read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub run: String,
    /// Whether this revision replaced all earlier revisions, and so took over the first one's name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
    /// The `_batch_id` of the file's first revision, whose position in the load order this revision has taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place_of: Option<String>,
    /// The value of the dictionary's `snapshot_time`, or the time assumed for a snapshot without rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_time: Option<String>,
    /// Whether the file ranked below files that were already loaded, so that their rows may have superseded its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// Whether the file is a snapshot that arrived after a newer one, and so changed nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub old: bool,
    /// Whether the entry is a whole table or query, whose keys and versions this table mirrored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mirrors: bool,
    /// Whether the file was loaded without control columns, so that its rows cannot be identified.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    /// Set once the file's rows have been removed from the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone: Option<Removal>,
    /// The replays that added rows to this file, from replay number (starting at 1) to run id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replays: BTreeMap<u32, String>,
    /// Whether any of those replays loaded corrected rows. Records of format version 1 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrected: Option<bool>,
    /// For rows that were replayed in the upstream table, the file that they belong to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub belongs_to: Option<String>,
    /// The paths of the file's key logs, which list the keys that the file had but did not store.
    #[serde(rename = "traces", default, skip_serializing_if = "Vec::is_empty")]
    pub key_logs: Vec<String>,
}

/// Why a loaded file's rows are no longer in the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    Replaced,
    /// The file is not loaded again until it changes.
    Reverted,
}

impl LoadedFile {
    /// The path of a file that another one has overwritten.
    pub const NOWHERE: &str = "";

    pub fn path(&self) -> &str {
        self.moved_to.as_ref().unwrap_or(&self.file)
    }

    pub fn move_to(&mut self, path: &str) {
        self.moved_to = (path != self.file).then(|| path.to_owned());
    }

    pub fn sort_name(&self) -> &str {
        self.sorts_as.as_ref().unwrap_or(&self.file)
    }

    pub fn sort_as(&mut self, name: &str) {
        self.sorts_as = (name != self.file).then(|| name.to_owned());
    }

    /// Returns the `_batch_id` of the revision whose position in the load order this entry has.
    pub fn first_revision_id(&self) -> String {
        self.in_place_of.clone().unwrap_or_else(|| self.own_id())
    }

    pub fn content(&self) -> ContentHash {
        ContentHash { stored: self.content_hash.clone(), unpacked: self.unpacked.clone() }
    }

    /// Returns the start of the loading run in milliseconds since 1970, from the timestamp in the run's id.
    pub fn loaded_at(&self) -> Option<i64> {
        let (seconds, nanos) = uuid::Uuid::parse_str(&self.run).ok()?.get_timestamp()?.to_unix();
        Some(seconds as i64 * 1000 + i64::from(nanos / 1_000_000))
    }

    /// Whether the file is a copy of another file, and no run has read it.
    pub fn is_unread_copy(&self) -> bool {
        self.rows == 0 && self.run.is_empty() && self.gone.is_none()
    }

    /// Returns this entry, marked as replaced unless its rows were already removed.
    pub fn retired(&self) -> Self {
        Self { gone: self.gone.or(Some(Removal::Replaced)), ..self.clone() }
    }

    /// Fills in `modified` for format version 1, which has a local file's modification time only in `stamp`.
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

    /// Whether the file had rows, and no repair has removed them.
    pub fn has_rows(&self) -> bool {
        self.rows > 0 && self.gone.is_none()
    }

    /// Computes a `_batch_id`. The id is the same in any lake with the same history.
    pub fn id(file: &str, revision: u32) -> String {
        ingestia_core::hash::short(format!("{file}\0{revision}"))
    }
}

/// The prefix of `content_hash` in the entry of a database extract.
pub const EXTRACT_PREFIX: &str = "extract ";

/// Whether an entry is a database extract. The current extract stands in for every earlier one, from whichever host.
pub fn is_extract(entry: &LoadedFile) -> bool {
    entry.content_hash.starts_with(EXTRACT_PREFIX)
}
