//! How far a database has been read, as a run record stores it.

use chrono::NaiveDateTime;
use serde::{Deserialize, Serialize};

/// The read position of a database source, which a run record stores as `state.watermark`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// A hash of the source that was read and of its version column. If the hash changes, all rows are read again.
    #[serde(rename = "basis")]
    pub input_hash: String,
    /// A version, as text, below which every row has been read. `None` while there is no such version.
    pub value: Option<String>,
    /// The files in `_ingestia/held` that list the quarantined and reverted rows.
    pub held: Vec<String>,
    /// A greater version, which is not yet safe to use as `value`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<PendingWatermark>,
    /// The table's columns and the database's fields at the time of the read. Format version 1 lacks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_for: Option<[Vec<String>; 2]>,
    /// A hash of the dictionary and the referenced tables under which all open rows were quarantined.
    #[serde(rename = "standing", default, skip_serializing_if = "String::is_empty")]
    pub validation_hash: String,
}

/// A version above the watermark. Transactions that were open during the read may still commit rows below it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingWatermark {
    pub value: String,
    /// The transactions that must end first.
    pub transactions: Vec<String>,
    /// The UTC time at which the transactions are assumed to have ended, if the server does not list them.
    pub until: NaiveDateTime,
}

impl Watermark {
    /// Whether both watermarks have seen the same greatest version, and skip the same rows.
    pub fn has_same_position(&self, other: &Self) -> bool {
        let peak =
            |own: &Self| own.waiting.as_ref().map(|waiting| waiting.value.clone()).or(own.value.clone());
        (&self.input_hash, &self.held, peak(self)) == (&other.input_hash, &other.held, peak(other))
    }

    /// Whether the next run would read the same rows under both.
    pub fn has_same_start(&self, other: &Self) -> bool {
        *self == Self { validation_hash: self.validation_hash.clone(), ..other.clone() }
    }
}
