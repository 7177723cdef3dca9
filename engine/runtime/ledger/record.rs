//! The stored form of a run. Every later release must read it: add fields with defaults, change none.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Change, FileResult, Rows, RuleResult, Status};
use ingestia_core::plan::WriteMode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::evolve::Declared;
use crate::increment::Watermark;
use crate::outcome::Reverted;
use crate::quarantine::QuarantineStep;
use crate::run::is_extract;

const FORMAT_VERSION: u64 = 1;

/// A run that landed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: String,
    pub parent: Option<String>,
    /// The first record's id. It names the table even if another tool replaces its Delta id.
    pub chain: String,
    /// Its place in the chain, from 1.
    pub sequence: u64,
    pub told: Told,
    pub state: State,
}

impl Record {
    /// Whether the run read a database from its watermark. Other runs only hand the watermark on.
    pub fn is_increment(&self) -> bool {
        let State { watermark, declared, batches, .. } = &self.state;
        watermark.is_some()
            && declared.version.is_some()
            && declared.write_mode != WriteMode::Overwrite
            && !declared.deletes_missing()
            && batches.iter().any(|batch| batch.run == self.told.run_id && is_extract(batch))
    }
}

/// What people are told about a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Told {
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
pub(crate) struct State {
    /// The batches that this run loaded or stamped anew; a later entry replaces an earlier one.
    pub batches: Vec<Batch>,
    /// Whether `batches` begins with all those of earlier runs.
    pub complete: bool,
    pub declared: Declared,
    /// A hash of the dictionary, the list of files and the referenced tables' versions.
    pub basis: String,
    /// All the tombstone files that are in force.
    pub tombstones: Vec<String>,
    pub quarantine: QuarantineStep,
    /// In a revert: the runs that no longer count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undone: Vec<String>,
    /// For a database that is read in increments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Watermark>,
}

/// One revision of one source file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub file: String,
    /// From 1.
    pub revision: u32,
    pub size: u64,
    pub stamp: String,
    pub content_hash: String,
    pub rows: u64,
    /// The run that loaded it. Empty in the first records of this format.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub run: String,
    /// Whether it was loaded in place of all earlier revisions, and so took over the first one's name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaces: bool,
    /// Whether it was loaded without control columns, so that its rows cannot be found again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone: Option<Gone>,
    /// The replays that added rows to it: each one's number from 1, and its run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replays: BTreeMap<u32, String>,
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
pub(crate) enum Gone {
    Replaced,
    /// Its file is not loaded again until it changes.
    Reverted,
}

impl Batch {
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
