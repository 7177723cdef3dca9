//! The steps of a distributed run, and the choice of the steps that a load needs.

use ingestia_pipeline::context::LoadContext;
use ingestia_pipeline::merge;
use ingestia_pipeline::validate::{KeyColumns, StoredKeys};

/// One stage of a Ballista job. A step's number is part of the messages and of the encoded plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Fails on an executor that cannot access the lake or the source.
    Preflight,
    /// Finds where large files can be split.
    Survey,
    /// Validates the stored rows against the dictionary's changes.
    CheckStored,
    /// Runs the whole pipeline, in a run that has a single task.
    Load,
    /// Reads and validates the source, and shuffles each row's keys to the task that owns them.
    Keys,
    /// Shuffles the keys of the stored rows in the same way.
    Search,
    /// Checks key constraints and resolves merge actions, each task for one hash partition of the keys.
    Decide,
    /// Rewrites the stored files that a merge changes.
    Rewrite,
    /// Reads the source, counts its rows, and writes the data and quarantine files.
    Write,
    /// Aggregates the outputs of all tasks into the run's result.
    Conclude,
    /// Has no tasks. Messages for this step go to the driver.
    Driver,
}

impl Step {
    /// All steps, in the order of their numbers.
    pub const ALL: [Self; 11] = [
        Self::Preflight,
        Self::Survey,
        Self::CheckStored,
        Self::Load,
        Self::Keys,
        Self::Search,
        Self::Decide,
        Self::Rewrite,
        Self::Write,
        Self::Conclude,
        Self::Driver,
    ];

    /// Returns the steps of a run that has several tasks.
    pub fn chain(load: &LoadContext) -> Vec<Self> {
        let columns = KeyColumns::of(load);
        let has_keys = !columns.are_none();
        let rewrites = merge::is_needed(load) && load.surviving_rows().is_some();
        let searches = !columns.shared.is_empty() && (rewrites || StoredKeys::are_needed(load));
        let steps = [
            (Self::Keys, has_keys),
            (Self::Search, searches),
            (Self::Decide, has_keys),
            (Self::Rewrite, rewrites),
        ];
        let taken = steps.into_iter().filter(|(_, is_taken)| *is_taken).map(|(step, _)| step);
        taken.chain([Self::Write, Self::Conclude]).collect()
    }

    /// Returns how many tasks this step has in a run that is split `task_count` ways.
    pub fn tasks(self, task_count: usize) -> usize {
        if self == Self::Conclude { 1 } else { task_count }
    }
}
