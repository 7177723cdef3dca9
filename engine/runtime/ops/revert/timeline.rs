//! A table's run history, relative to the target of a revert.

use std::collections::{HashMap, HashSet};

use ingestia_common::error::Result;
use ingestia_core::outcome::ChangeClass;
use ingestia_core::plan::WriteMode;
use ingestia_pipeline::context::LoadContext;
use ingestia_table::delta::Entry;
use ingestia_table::run_log::{DISCARD, ERASE, NOTE, REBUILD, REPLAY, REVERT, RunRecord};

use super::refusals;

/// A table's runs: which are still in effect, and which came after the target.
pub(super) struct Timeline<'a> {
    /// All run records, newest first. A run is identified by its index here, so later runs have smaller indexes.
    pub records: &'a [RunRecord],
    pub target: usize,
    /// Maps each reverted run to the revert that undid it. A reverted revert undoes nothing.
    reverts: HashMap<usize, usize>,
}

impl<'a> Timeline<'a> {
    pub fn new(records: &'a [RunRecord], target: usize) -> Self {
        let mut reverts = HashMap::new();
        for (run, record) in records.iter().enumerate().filter(|(_, record)| !record.state.undone.is_empty())
        {
            if !reverts.contains_key(&run) {
                let is_undone =
                    |earlier: &usize| record.state.undone.contains(&records[*earlier].summary.run_id);
                reverts.extend((run..records.len()).filter(is_undone).map(|earlier| (earlier, run)));
            }
        }
        Self { records, target, reverts }
    }

    pub fn target(&self) -> &'a RunRecord {
        &self.records[self.target]
    }

    pub fn id(&self, run: usize) -> &'a str {
        &self.records[run].summary.run_id
    }

    pub fn operation(&self, run: usize) -> &'a str {
        &self.records[run].summary.operation
    }

    /// Whether a run is still in effect, and not reverted.
    pub fn is_live(&self, run: usize) -> bool {
        !self.reverts.contains_key(&run)
    }

    /// Whether the target is a revert or a rebuild. The table then goes back to its state before that run.
    pub fn is_rollback(&self) -> bool {
        [REVERT, REBUILD].contains(&self.operation(self.target))
    }

    /// Whether nothing but notes followed a run.
    pub fn is_last(&self, run: usize) -> bool {
        (0..run).all(|later| self.operation(later) == NOTE)
    }

    /// Whether a run closed quarantined rows: a replay or a discard.
    pub fn is_release(&self, run: usize) -> bool {
        [REPLAY, DISCARD].contains(&self.operation(run))
    }

    /// Whether a run loaded source files, as opposed to replaying quarantined rows or only changing table metadata.
    pub fn is_load(&self, run: usize) -> bool {
        let summary = &self.records[run].summary;
        ![REVERT, REPLAY, DISCARD, NOTE, ERASE].contains(&self.operation(run))
            && (!summary.files.is_empty() || summary.rows.removed > 0)
    }

    /// The loads and replays after the target that are still in effect, newest first.
    pub fn later_writes(&self) -> impl Iterator<Item = usize> {
        (0..self.target)
            .filter(|&run| self.is_live(run) && (self.is_load(run) || self.operation(run) == REPLAY))
    }

    /// The runs before the target that were reverted after it, each with its revert. The target built on their rows.
    pub fn reverted_under_target(&self) -> impl Iterator<Item = (usize, usize)> {
        let earlier = self.target + 1..self.records.len();
        earlier.filter_map(|run| Some((run, self.revert_of(run).filter(|&revert| revert < self.target)?)))
    }

    pub fn revert_of(&self, run: usize) -> Option<usize> {
        self.reverts.get(&run).copied()
    }

    /// The ids of the loaded files that a run read.
    pub fn batches_of(&self, run: usize) -> HashSet<&'a str> {
        self.records[run].summary.files.iter().map(|file| file.batch_id.as_str()).collect()
    }

    /// The ids of the runs that this revert undoes: the target, and the replays that read only the target's files.
    pub fn undone(&self) -> Vec<String> {
        let own = self.batches_of(self.target);
        let replays = self.later_writes().filter(|&run| self.is_load(self.target) && !self.is_load(run));
        let replays = replays.filter(|&run| self.batches_of(run).is_subset(&own));
        replays.chain([self.target]).map(|run| self.id(run).to_owned()).collect()
    }

    /// The first run, from `run` on, that rewrote the table or changed its write mode, key or version column.
    pub fn migration_since(&self, run: usize) -> Option<&'a RunRecord> {
        let then = &self.records[run].state.declared;
        self.records[..=run].iter().rfind(|later| {
            let now = &later.state.declared;
            later.summary.changes.iter().any(|change| change.class == ChangeClass::Rewrite)
                || (now.write_mode, &now.key, &now.version) != (then.write_mode, &then.key, &then.version)
        })
    }

    /// Returns the target's Delta log entry. Returns None if the target only inserted, and its rows must be found by
    /// their run id.
    ///
    /// # Errors
    ///
    /// Fails if the entry is needed, but it has been cleaned up or the table has been migrated since.
    pub async fn entry(&self, load: &LoadContext) -> Result<Option<Entry>> {
        let record = self.target();
        let rows = record.summary.rows;
        let closes_versions = record.state.declared.write_mode == WriteMode::Scd2
            && record.parent.is_some()
            && rows.inserted + rows.deleted > 0;
        let is_needed =
            rows.removed + rows.updated > 0 || closes_versions || record.summary.operation == REVERT;
        if !is_needed && !load.table.plan.write_mode.upserts() {
            return Ok(None);
        }
        let refusal = match self.migration_since(self.target) {
            Some(migration) => refusals::migrated(record, migration),
            None => match load.table.store.entry(record.summary.version.unwrap_or_default()).await? {
                Some(entry) => return Ok(Some(entry)),
                None => refusals::vacuumed(record),
            },
        };
        if is_needed { Err(refusal) } else { Ok(None) }
    }
}
