//! The ledger once a run is undone: its batches are reverted, and those that it replaced are back.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::course::{Course, Role, Step};
use crate::ledger::{Batch, Gone, Ledger, Record};

type Batches = IndexMap<String, Batch>;

pub(super) struct Books {
    /// By id, in load order.
    pub batches: Batches,
    earlier: Batches,
    is_wholesale: bool,
    /// The batches whose rows leave the table and its quarantine.
    pub withdrawn: HashSet<String>,
    /// The files that a later run has replaced again.
    pub replaced_since: BTreeSet<String>,
}

impl Books {
    pub fn undo(course: &Course, ledger: &Ledger) -> Self {
        let now: Batches = ledger.batches.iter().map(|batch| (batch.own_id(), batch.clone())).collect();
        let mut books = Self {
            batches: now.clone(),
            earlier: now,
            is_wholesale: course.is_wholesale(),
            withdrawn: HashSet::new(),
            replaced_since: BTreeSet::new(),
        };
        for step in &course.steps {
            let (after, before) =
                (as_of(&course.records[step.run..]), as_of(&course.records[step.run + 1..]));
            match course.is_load(step.run) {
                _ if books.is_wholesale => books.go_back_to(before),
                true => books.undo_load(course, step, &before, &after),
                false if step.role == Role::Target => books.undo_replay(course.target(), &before, &after),
                false => {}
            }
        }
        books
    }

    pub fn is_live(&self, id: &str) -> bool {
        self.batches.get(id).is_some_and(|batch| batch.gone.is_none())
    }

    /// Whether a batch was gone until this revert.
    pub fn is_revived(&self, id: &str) -> bool {
        self.is_live(id) && self.earlier.get(id).is_some_and(|batch| batch.gone.is_some())
    }

    /// What the revert's record lists.
    pub fn restated(&self) -> Vec<Batch> {
        let differs =
            |(id, batch): &(&String, &Batch)| self.is_wholesale || self.earlier.get(*id) != Some(*batch);
        self.batches.iter().filter(differs).map(|(_, batch)| batch.clone()).collect()
    }

    fn go_back_to(&mut self, mut before: Batches) {
        for (id, batch) in &self.earlier {
            before.entry(id.clone()).or_insert_with(|| Batch { gone: Some(Gone::Reverted), ..batch.clone() });
        }
        self.batches = before;
        let leaving = self.earlier.iter().filter(|(id, batch)| batch.gone.is_none() && !self.is_live(id));
        self.withdrawn = leaving.map(|(id, _)| id.clone()).collect();
    }

    fn undo_load(&mut self, course: &Course, step: &Step, before: &Batches, after: &Batches) {
        // A file that was passed over as a duplicate is the run's too, though it was not read.
        let passed_over = after.iter().filter(|(id, batch)| batch.rows == 0 && !before.contains_key(*id));
        let own: BTreeSet<_> =
            passed_over.map(|(id, _)| id.clone()).chain(course.batches_of(step.run)).collect();
        let mut settled = HashSet::new();
        for id in own {
            let Some(batch) = self.batches.get_mut(&id) else { continue };
            if batch.gone.is_some() {
                settled.insert(batch.file.clone());
                self.replaced_since.extend((step.role == Role::Target).then(|| batch.file.clone()));
                continue;
            }
            // An overwrite reads again what an earlier one loaded.
            match before.get(&id).filter(|earlier| earlier.gone.is_none()) {
                Some(_) if step.role == Role::Leftover => continue,
                Some(earlier) => batch.clone_from(earlier),
                None => batch.gone = Some(Gone::Reverted),
            }
            self.withdrawn.insert(id);
        }
        for (id, batch) in
            before.iter().filter(|(_, batch)| batch.gone.is_none() && !settled.contains(&batch.file))
        {
            let is_replaced =
                |batches: &Batches| batches.get(id).is_some_and(|batch| batch.gone == Some(Gone::Replaced));
            if is_replaced(after) && is_replaced(&self.batches) {
                self.batches.insert(id.clone(), batch.clone());
            }
        }
    }

    fn undo_replay(&mut self, replay: &Record, before: &Batches, after: &Batches) {
        for id in replay.told.files.iter().map(|file| &file.batch_id) {
            let Some(batch) = self.batches.get_mut(id) else { continue };
            let has = |batches: &Batches, trace: &String| {
                batches.get(id).is_some_and(|batch| batch.traces.contains(trace))
            };
            batch.replays.retain(|_, run| *run != replay.told.run_id);
            batch.traces.retain(|trace| has(before, trace) || !has(after, trace));
            self.replaced_since.extend(batch.gone.map(|_| batch.file.clone()));
        }
    }
}

/// The batches as the first of these records left them.
pub(super) fn as_of(records: &[Record]) -> Batches {
    let needed = records.iter().position(|record| record.state.complete).map_or(records.len(), |at| at + 1);
    let entries = records[..needed].iter().rev().flat_map(|record| &record.state.batches);
    entries.map(|batch| (batch.own_id(), batch.clone())).collect()
}
