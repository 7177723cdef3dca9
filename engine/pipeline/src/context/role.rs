//! The properties of an input that affect how its rows are merged.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use ingestia_common::cast::{self, to_arrow};
use ingestia_core::plan::Plan;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const MINUTE_NANOS: i64 = 60_000_000_000;

/// How a merge treats one input: whether it is a snapshot, and how it is ordered against the others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputRole {
    /// Whether the stored keys that the input lacks are deleted or closed.
    pub is_snapshot: bool,
    /// Whether the rows may be only a part of their source. Such an input is never a snapshot.
    pub is_partial: bool,
    /// Whether the input is the state of a database, a query or a merged table as of the run clock.
    pub is_present_state: bool,
    /// Whether the input is a whole table or a query that was repaired since it was last read. Its versions may then go
    /// back, and it may be empty.
    pub follows_repair: bool,
    /// Whether the input is a snapshot that `source.order` ranks below a loaded one.
    pub is_late: bool,
    /// Whether the input is a snapshot that a later one has overruled, so that all its rows are superseded.
    pub is_old: bool,
    /// Whether the input is a changed file whose rows must not undo what was loaded after its last revision.
    pub is_contested: bool,
    /// In a run that includes rows replayed upstream: the index of the first input from the same upstream file.
    pub first_part: Option<usize>,
    pub arrival: Arrival,
    /// The snapshot's time as text, if it is known before the rows are read.
    pub time: Option<String>,
    pub time_if_empty: Option<String>,
    /// Sorted hashes of the keys that the snapshot lacks only because their rows are quarantined upstream.
    pub held_keys: Vec<u64>,
    /// Set if the table must end up as if it had loaded this input alone.
    pub mirror: Option<Mirror>,
}

/// The settings of a table that mirrors its source.
///
/// An scd2 mirror keeps the versions that its source has moved on from, unless a repair of the source retracted them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mirror {
    /// Sorted run ids. The stored rows of these runs are removed if the source lacks them.
    pub runs_in_doubt: Vec<String>,
    /// Whether the source has other versions of a key than the input, so that a stored version still counts.
    pub lacks_versions: bool,
}

/// How far an input's position among the run's inputs can be trusted.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    #[default]
    Settled,
    /// A new file and its modification time. Files with the same `run` were found together, so only their paths order
    /// them.
    Modified { at: i64, run: String },
    /// Rows whose order relative to the other inputs is no longer known.
    Unknown,
}

impl Arrival {
    /// Whether this input may be newer than `later`, which is applied after it.
    pub fn may_be_newer_than(&self, later: &Self) -> bool {
        match (self, later) {
            (Self::Modified { at, run }, Self::Modified { at: later_at, run: later_run }) => {
                run == later_run && at.saturating_sub(*later_at) > MINUTE_NANOS
            }
            _ => *self == Self::Unknown || *later == Self::Unknown,
        }
    }

    /// Whether any input may be newer than one that follows it.
    pub fn has_doubts<'a>(all: impl Iterator<Item = &'a Self>) -> bool {
        let mut newest = std::collections::HashMap::new();
        all.into_iter().any(|arrival| match arrival {
            Self::Modified { at, run } => {
                let newest = newest.entry(run).or_insert(*at);
                *newest = (*newest).max(*at);
                newest.saturating_sub(*at) > MINUTE_NANOS
            }
            other => *other == Self::Unknown,
        })
    }
}

impl InputRole {
    pub fn hash_key(key: &[u8]) -> u64 {
        xxh3_64(key)
    }

    /// Whether `key` counts as missing from the snapshot, given that the input has no row for it.
    pub fn lacks(&self, key: &[u8]) -> bool {
        self.is_snapshot
            && (self.held_keys.is_empty() || self.held_keys.binary_search(&Self::hash_key(key)).is_err())
    }
}

/// Parses `text` into a one-value array of the plan's snapshot time type. Returns None if it is not a valid value.
pub fn typed_time(plan: &Plan, text: &str) -> Option<ArrayRef> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    Some(cast::array(&text, plan.snapshot_time_type()?).ok()?.0).filter(|time| time.is_valid(0))
}

/// Formats the run clock as a snapshot time. Returns None unless snapshot times are dates or timestamps.
pub fn clock_time(plan: &Plan, now: DateTime<Utc>) -> Option<String> {
    match to_arrow(plan.snapshot_time_type()?) {
        DataType::Date32 => cast::text(&Date32Array::from(vec![now.date_naive().to_epoch_days()]), 0),
        DataType::Timestamp(_, zone) => cast::text(
            &TimestampMicrosecondArray::from(vec![now.timestamp_micros()]).with_timezone_opt(zone),
            0,
        ),
        _ => None,
    }
}
