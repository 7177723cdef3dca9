//! What a merge knows of each input besides its rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use chrono::{DateTime, Utc};
use ingestia_common::cast::{self, to_arrow};
use ingestia_core::plan::Plan;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const MINUTE_NANOS: i64 = 60_000_000_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputRole {
    /// Whether the stored keys that it lacks are deleted or closed.
    pub is_snapshot: bool,
    /// Rows that may be only a part of their source, and so are never a snapshot.
    pub is_partial: bool,
    /// A database, a query or a merged table, as it is at the run's clock.
    pub is_present_state: bool,
    /// A whole table or a query that was repaired since it was last read. So it may go back, or be empty.
    pub follows_repair: bool,
    /// A snapshot that `source.order` ranks below a loaded one.
    pub is_late: bool,
    /// A snapshot that a later one has overruled: all its rows are superseded.
    pub is_old: bool,
    /// A changed file, whose rows must not undo what was loaded after its last revision.
    pub is_contested: bool,
    /// In a run that has replayed parts of another table's batches: the first input of the same batch.
    pub first_part: Option<usize>,
    pub arrival: Arrival,
    /// The snapshot's time as text, if it is known before the rows are read.
    pub time: Option<String>,
    pub time_if_empty: Option<String>,
    /// Sorted hashes of the keys that it lacks only because their rows are in another table's quarantine.
    pub held_keys: Vec<u64>,
    /// Set if the table is to end as if it had loaded this input alone.
    pub mirror: Option<Mirror>,
}

/// scd2 keeps the versions that its source has moved on from, unless a repair of the source took them back.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mirror {
    /// Sorted. The stored rows of these runs go, if the source lacks them.
    pub runs_in_doubt: Vec<String>,
}

/// How far an input's place among the run's can be trusted.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrival {
    #[default]
    Settled,
    /// A new file. Only those that one run found together have nothing but their paths to order them.
    Modified { at: i64, run: String },
    /// Rows whose place among the others is lost.
    Unknown,
}

impl Arrival {
    /// Whether it may be newer than an input that is played after it.
    pub fn may_be_newer_than(&self, later: &Self) -> bool {
        match (self, later) {
            (Self::Modified { at, run }, Self::Modified { at: later_at, run: later_run }) => {
                run == later_run && at.saturating_sub(*later_at) > MINUTE_NANOS
            }
            _ => *self == Self::Unknown || *later == Self::Unknown,
        }
    }

    /// Whether that holds of any two.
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

    /// Whether a key that the input has no row of is missing from it.
    pub fn lacks(&self, key: &[u8]) -> bool {
        self.is_snapshot
            && (self.held_keys.is_empty() || self.held_keys.binary_search(&Self::hash_key(key)).is_err())
    }
}

/// One value of the type of the plan's snapshot times. None if the text is no such value.
pub fn typed_time(plan: &Plan, text: &str) -> Option<ArrayRef> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    Some(cast::array(&text, plan.snapshot_time_type()?).ok()?.0).filter(|time| time.is_valid(0))
}

/// The run's clock as a snapshot's time, if those are dates or timestamps.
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
