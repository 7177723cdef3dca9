//! The results of a run. These types are the JSON output, and part of every run record.
//!
//! [`Outcome`] holds them all.
//! [`Status`] and [`Rows`] summarize a run, [`RuleResult`] and [`FileResult`] break it down by check and by file, and
//! [`Change`] describes a difference between the dictionary and the stored table.

mod change;
mod rule;
mod run;

use serde::{Deserialize, Serialize};

pub use self::change::*;
pub use self::rule::*;
pub use self::run::*;

/// How a table's run ended. A dry run reports the status that the real run would have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The run committed.
    Applied,
    /// There was nothing to do.
    Unchanged,
    /// The data broke a rule or could not be read as declared. The table is unchanged.
    Rejected,
    /// A table that this one depends on was rejected or failed.
    Blocked,
    /// The environment failed, or a change needs consent. The table is unchanged.
    Failed,
}

/// Row counts by outcome. In a run that commits, every row read has exactly one outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rows {
    /// Rows in the source files.
    pub read: u64,
    /// Written as new rows.
    pub inserted: u64,
    /// Written in place of a stored row with the same key.
    pub updated: u64,
    /// Equal to what is stored.
    pub unchanged: u64,
    /// Lost to a later row or a greater version of their key.
    pub superseded: u64,
    /// Marked by `delete_when`.
    pub deleted: u64,
    /// Sent to the quarantine table.
    pub quarantined: u64,
    /// Dropped by a rule of severity SKIP.
    pub skipped: u64,
    /// Left out by `source.where`.
    pub filtered: u64,
    /// Stored rows that the run removed. This is not an outcome of a row that was read.
    pub removed: u64,
}

impl Rows {
    /// The sum of the outcomes, which equals `read` in a run that commits.
    pub fn accounted(&self) -> u64 {
        self.inserted
            + self.updated
            + self.unchanged
            + self.superseded
            + self.deleted
            + self.quarantined
            + self.skipped
            + self.filtered
    }
}
