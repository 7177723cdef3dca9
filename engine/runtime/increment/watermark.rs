//! What one increment hands on to the next.

use chrono::NaiveDateTime;
use serde::{Deserialize, Serialize};

use super::{Sighting, held};
use crate::error::Result;
use crate::job::Job;
use crate::ledger::Digest;

/// What a run record keeps of a database source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watermark {
    /// A hash of what was read, and by which column. With another, all rows are read again.
    pub basis: String,
    /// As text, a version below which every row has been read. None while there is no such version.
    pub value: Option<String>,
    /// The files that list the rows which went to quarantine or were reverted.
    pub held: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// The table's columns and the database's fields that the rows were read for. Format version 1 lacks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_for: Option<[Vec<String>; 2]>,
    /// The [`standing`] under which the quarantine's open rows were all held.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub standing: String,
}

/// A greater version, below which transactions that were open as it was read may still commit rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub value: String,
    pub transactions: Vec<String>,
    /// In UTC: when they are taken to have ended, if the server does not show them.
    pub until: NaiveDateTime,
}

impl Watermark {
    /// The same, but the rows with these [`super::mark`]s are passed over when they are read again.
    pub async fn withholding(self, job: &Job, marks: Vec<Digest>) -> Result<Self> {
        Ok(Self { held: held::store(job, self.held, marks.into_flattened()).await?, ..self })
    }

    /// Whether the next run would read and pass over the same rows under both.
    pub fn is_like(&self, other: &Self) -> bool {
        *self == Self { standing: self.standing.clone(), ..other.clone() }
    }

    /// Whether some open row of the quarantine might pass by now.
    pub fn is_retry_due(&self, job: &Job) -> bool {
        job.has_held_rows && self.standing != standing(job)
    }
}

impl Waiting {
    pub(super) fn is_over(&self, sighting: &Sighting) -> bool {
        match &sighting.open_transactions {
            Some(open) => !open.iter().any(|id| self.transactions.contains(id)),
            None => self.until <= sighting.clock.utc,
        }
    }
}

/// A hash of what judges a row: the dictionary, and the tables that foreign keys point at.
pub(super) fn standing(job: &Job) -> String {
    let parents = Vec::from_iter(job.parents.values().map(|parent| parent.version()));
    ingestia_core::hash::short(format!("{} {parents:?}", job.plan.fingerprint()))
}
