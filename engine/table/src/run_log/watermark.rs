//! How far a database has been read, as a run record stores it.

use chrono::NaiveDateTime;
use serde::{Deserialize, Serialize};

/// What a run record keeps of a database source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// A hash of what was read, and by which column. With another, all rows are read again.
    pub basis: String,
    /// As text, a version below which every row has been read. None while there is no such version.
    pub value: Option<String>,
    /// The files that list the rows which went to quarantine or were reverted.
    pub held: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<PendingWatermark>,
    /// The table's columns and the database's fields that the rows were read for. Format version 1 lacks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_for: Option<[Vec<String>; 2]>,
    /// The standing, a hash of the dictionary and the parents, under which the quarantine's open rows were all held.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub standing: String,
}

/// A greater version, below which transactions that were open as it was read may still commit rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingWatermark {
    pub value: String,
    pub transactions: Vec<String>,
    /// In UTC: when they are taken to have ended, if the server does not show them.
    pub until: NaiveDateTime,
}

impl Watermark {
    /// Whether both have seen the same greatest version, and pass over the same rows.
    pub fn has_read_as(&self, other: &Self) -> bool {
        let peak =
            |own: &Self| own.waiting.as_ref().map(|waiting| waiting.value.clone()).or(own.value.clone());
        (&self.basis, &self.held, peak(self)) == (&other.basis, &other.held, peak(other))
    }

    /// Whether the next run would read the same rows under both.
    pub fn starts_as(&self, other: &Self) -> bool {
        *self == Self { standing: self.standing.clone(), ..other.clone() }
    }
}
