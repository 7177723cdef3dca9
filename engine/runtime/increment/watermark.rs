//! What one increment hands on to the next.

use chrono::NaiveDateTime;
use ingestia_core::plan::{Check, Plan, Test};
use serde::{Deserialize, Serialize};

use super::{Sighting, held};
use crate::error::Result;
use crate::job::Job;
use crate::ledger::Digest;
use crate::source::SourceFile;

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

    /// Whether some open row of the quarantine might pass by now. `has_written`: the run has given the table rows.
    pub fn is_retry_due(&self, plan: &Plan, job: &Job, has_written: bool) -> bool {
        let is_to_itself =
            |check: &Check| matches!(&check.test, Test::ForeignKey { table, .. } if *table == job.plan.table);
        let has_new_parents = has_written && job.plan.checks.iter().any(is_to_itself);
        job.has_held_rows && (has_new_parents || self.standing != standing(plan, job))
    }

    /// Rows that were held before a column came lack it. If a replay has released some, all rows are to be read again.
    pub fn note_release<'a>(&mut self, mut files: impl Iterator<Item = &'a SourceFile>) -> bool {
        let lacking =
            self.read_for.as_mut().filter(|[_, fields]| files.any(|file| !file.was_held_with(fields)));
        lacking.map(|[_, fields]| fields.clear()).is_some()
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
pub(crate) fn standing(plan: &Plan, job: &Job) -> String {
    let parents = Vec::from_iter(job.parents.values().map(|parent| parent.version()));
    ingestia_core::hash::short(format!("{} {parents:?}", plan.fingerprint()))
}
