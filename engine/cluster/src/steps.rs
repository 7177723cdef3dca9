//! The steps of a cluster run, and which of them a job takes.

use ingestia_pipeline::context::LoadContext;
use ingestia_pipeline::merge;
use ingestia_pipeline::validate::{KeyColumns, StoredKeys};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Fails on an executor that does not see the lake or the source.
    Preflight,
    /// Finds where large files can be split.
    Survey,
    /// Tries the dictionary's changes on the stored rows.
    Trial,
    /// The whole pipeline, for a run of one task.
    Load,
    /// Reads and checks the source, and sends each row's keys to the task that decides them.
    Keys,
    /// Sends the keys of stored rows there too.
    Search,
    Decide,
    /// Rewrites the stored files that a merge changes.
    Rewrite,
    /// Reads the source, counts, and writes the data and the quarantine.
    Write,
    /// Adds up, and gives the verdict.
    Conclude,
    /// No task's: mail for it goes to the driver.
    Driver,
}

impl Step {
    /// In the order of their numbers.
    pub const ALL: [Self; 11] = [
        Self::Preflight,
        Self::Survey,
        Self::Trial,
        Self::Load,
        Self::Keys,
        Self::Search,
        Self::Decide,
        Self::Rewrite,
        Self::Write,
        Self::Conclude,
        Self::Driver,
    ];

    /// Of a run in several shares.
    pub fn chain(job: &LoadContext) -> Vec<Self> {
        let columns = KeyColumns::of(job);
        let (has_keys, rewrites) = (!columns.are_none(), merge::is_needed(job) && job.survivors().is_some());
        let searches = !columns.shared.is_empty() && (rewrites || StoredKeys::are_needed(job));
        let steps = [
            (Self::Keys, has_keys),
            (Self::Search, searches),
            (Self::Decide, has_keys),
            (Self::Rewrite, rewrites),
        ];
        let taken = steps.into_iter().filter(|(_, is_taken)| *is_taken).map(|(step, _)| step);
        taken.chain([Self::Write, Self::Conclude]).collect()
    }

    /// How many tasks it has in a run of so many shares.
    pub fn tasks(self, shares: usize) -> usize {
        if self == Self::Conclude { 1 } else { shares }
    }
}
