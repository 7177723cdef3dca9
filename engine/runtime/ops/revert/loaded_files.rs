//! Updates the loaded files of the run log for a revert: the target's files are marked reverted, and the files that it
//! replaced are restored.

use std::collections::HashSet;

use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_core::plan::WriteMode;
use ingestia_table::run_log::{LoadedFile, Removal, RunLog, RunRecord};

use super::RevertContext;
use super::diff::{Pass, RowDiff};
use super::selection::{Selection, SwappedRows};
use super::timeline::Timeline;

/// Loaded files by id, in load order.
type LoadedFiles = IndexMap<String, LoadedFile>;

/// The run log's loaded files, before and after the revert.
pub(super) struct BatchUpdate {
    current: LoadedFiles,
    updated: LoadedFiles,
    is_complete: bool,
    /// The ids of the loaded files whose rows, as the target loaded them, leave the table and its quarantine.
    pub withdrawn: HashSet<String>,
}

impl BatchUpdate {
    pub fn new(timeline: &Timeline, run_log: &RunLog) -> Self {
        let current: LoadedFiles =
            run_log.loaded_files.iter().map(|batch| (batch.own_id(), batch.clone())).collect();
        let mut update = Self {
            updated: current.clone(),
            current,
            is_complete: timeline.is_rollback(),
            withdrawn: HashSet::new(),
        };
        let after = as_of(&timeline.records[timeline.target..]);
        let before = as_of(&timeline.records[timeline.target + 1..]);
        if timeline.is_rollback() {
            update.roll_back(&before);
        } else if timeline.is_release(timeline.target) {
            update.undo_replay(timeline.target(), &before, &after);
        } else {
            update.undo_load(timeline, &before, &after);
        }
        update
    }

    /// Whether a loaded file is still in effect after the revert.
    pub fn is_live(&self, id: &str) -> bool {
        self.updated.get(id).is_some_and(|batch| batch.gone.is_none())
    }

    /// Returns the loaded files for the revert's run record: all of them in a rollback, and otherwise the changed ones.
    pub fn restated(&self) -> Vec<LoadedFile> {
        let differs =
            |(id, batch): &(&String, &LoadedFile)| self.is_complete || self.current.get(*id) != Some(*batch);
        self.updated.iter().filter(differs).map(|(_, batch)| batch.clone()).collect()
    }

    /// Selects the rows to swap in append and overwrite mode: the rows that the target added are removed, and the rows
    /// that it removed are restored. In an append, the rows that were later replayed from its files are removed too.
    ///
    /// # Errors
    ///
    /// Fails if a data file cannot be read.
    pub fn select(&self, context: &RevertContext, diff: &mut RowDiff) -> Result<SwappedRows> {
        diff.read(context, Pass::ALL)?;
        let RevertContext { load, reader, timeline, identity, .. } = context;
        let by_batch = load.table.plan.write_mode == WriteMode::Append && !timeline.is_rollback();
        let replays = timeline.later_writes().filter(|&run| !timeline.is_load(run));
        let writers: Vec<_> = replays.chain([timeline.target]).map(|run| identity.bounds_of(run)).collect();
        let mut selection = Selection { to_restore: diff.removed().collect(), ..Selection::default() };
        let may_hold =
            |file| timeline.is_rollback() || writers.iter().any(|run| reader.may_contain(file, run));
        identity.scan(reader, may_hold, &identity.hashed_columns(), &mut selection, |file, rows| {
            let hashes = identity.hashes(&reader.files[file], rows)?.into_iter().enumerate();
            let to_remove = hashes.filter(|&(row, hash)| {
                diff.was_added(hash)
                    || identity.run(rows, row) == Some(timeline.target)
                    || (by_batch && identity.batch(rows, row).is_some_and(|id| self.withdrawn.contains(id)))
            });
            let to_remove: HashSet<_> = to_remove.map(|(_, hash)| hash).collect();
            Ok(move |selection: &mut Selection| {
                to_remove.into_iter().for_each(|hash| selection.remove(file, hash))
            })
        })?;
        let mut swapped = SwappedRows::default();
        swapped.add(context, diff, &selection).map(|()| swapped)
    }

    fn roll_back(&mut self, before: &LoadedFiles) {
        for (id, batch) in &mut self.updated {
            let was_live = batch.gone.is_none();
            match before.get(id) {
                Some(earlier) => restore(batch, earlier),
                None => batch.gone = Some(Removal::Reverted),
            }
            self.withdrawn.extend((was_live && batch.gone.is_some()).then(|| id.clone()));
        }
        self.updated.sort_by_cached_key(|id, _| before.get_index_of(id).unwrap_or(usize::MAX));
    }

    fn undo_load(&mut self, timeline: &Timeline, before: &LoadedFiles, after: &LoadedFiles) {
        let read = timeline.batches_of(timeline.target);
        for (id, batch) in self.updated.iter_mut().filter(|(id, _)| after.contains_key(*id)) {
            let earlier = before.get(id);
            // A file that was skipped as a duplicate also belongs to the run, though it was not read.
            let is_own = earlier.is_none() || read.contains(id.as_str());
            match earlier.filter(|earlier| earlier.gone.is_none()) {
                // An overwrite rereads the files that an earlier overwrite loaded.
                Some(earlier) if is_own => restore(batch, earlier),
                None if is_own => batch.gone = Some(Removal::Reverted),
                Some(_) if after[id].gone == Some(Removal::Replaced) => batch.gone = None,
                _ => {}
            }
            self.withdrawn.extend(is_own.then(|| id.clone()));
        }
    }

    fn undo_replay(&mut self, replay: &RunRecord, before: &LoadedFiles, after: &LoadedFiles) {
        for id in replay.summary.files.iter().map(|file| &file.batch_id) {
            let Some(batch) = self.updated.get_mut(id) else { continue };
            let has = |batches: &LoadedFiles, trace: &String| {
                batches.get(id).is_some_and(|batch| batch.key_logs.contains(trace))
            };
            batch.replays.retain(|_, run| *run != replay.summary.run_id);
            batch.key_logs.retain(|trace| has(before, trace) || !has(after, trace));
        }
    }
}

/// Restores a loaded file's earlier load state. Facts about the file itself, such as its location, keep their current
/// values.
fn restore(batch: &mut LoadedFile, earlier: &LoadedFile) {
    let LoadedFile { moved_to, sorts_as, size, stamp, inode_stamp, modified, unpacked, .. } =
        std::mem::take(batch);
    *batch =
        LoadedFile { moved_to, sorts_as, size, stamp, inode_stamp, modified, unpacked, ..earlier.clone() };
}

/// Returns the loaded files as of `records[0]`, the newest of `records`.
fn as_of(records: &[RunRecord]) -> LoadedFiles {
    let needed = records.iter().position(|record| record.state.complete).map_or(records.len(), |at| at + 1);
    let entries = records[..needed].iter().rev().flat_map(|record| &record.state.loaded_files);
    entries.map(|batch| (batch.own_id(), batch.clone())).collect()
}
