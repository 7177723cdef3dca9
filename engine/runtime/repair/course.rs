//! Which runs a revert undoes, in which order, and whether their files are still there.

use std::collections::HashSet;

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::ChangeClass;
use ingestia_core::plan::WriteMode;

use super::books::Books;
use super::refusals;
use crate::error::Result;
use crate::lake::Entry;
use crate::ledger::Record;
use crate::run::Opened;

pub(super) const REVERT: &str = "revert";
pub(super) const REBUILD: &str = "rebuild";
const REPLAY: &str = "replay";
const DISCARD: &str = "discard";

pub(super) struct Course<'a> {
    /// The whole chain, newest first. A run is known by its place here.
    pub records: &'a [Record],
    pub target: usize,
    /// Newest first.
    pub steps: Vec<Step>,
    /// The runs that earlier reverts have undone.
    dead: HashSet<usize>,
}

/// One run to play backwards.
pub(super) struct Step {
    pub run: usize,
    pub role: Role,
    /// Without it, the run is known to have only inserted, and its rows are found by their run id.
    pub entry: Option<Entry>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    Target,
    /// A later replay, as far as it loaded these batches of the target; `whole` if it loaded no other.
    Replay {
        batches: HashSet<String>,
        whole: bool,
    },
    /// An earlier run that was reverted but for what later runs had changed. If the target is such a
    /// later run, undoing it must not bring the reverted rows back.
    Leftover,
}

impl<'a> Course<'a> {
    /// None if the target is reverted already.
    pub async fn chart(opened: &Opened, records: &'a [Record], target: usize) -> Result<Option<Self>> {
        let (dead, with_leftovers) = reverted_runs(records);
        let mut course = Self { records, target, steps: Vec::new(), dead };
        if course.dead.contains(&target) {
            return Ok(None);
        }
        refusals::run_can_be_undone(opened, &course)?;
        let mut roles = course.replays_of_target();
        roles.push((target, Role::Target));
        let earlier = (target + 1..records.len()).take_while(|&run| !course.is_live(run, REBUILD));
        let leftovers = earlier.filter(|run| with_leftovers.contains(run) && !course.is_wholesale());
        roles.extend(leftovers.map(|run| (run, Role::Leftover)));
        for (run, role) in roles {
            match course.entry(opened, run).await? {
                Ok(entry) => course.steps.push(Step { run, role, entry }),
                Err(_) if role == Role::Leftover => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(Some(course))
    }

    pub fn target(&self) -> &'a Record {
        &self.records[self.target]
    }

    /// Whether the target changed the table as a whole, which is undone only while it is the last run.
    pub fn is_wholesale(&self) -> bool {
        [REVERT, REBUILD].contains(&self.target().told.operation.as_str())
    }

    /// Whether a run read source files, as opposed to quarantined rows or nothing.
    pub fn is_load(&self, run: usize) -> bool {
        ![REVERT, REPLAY, DISCARD].contains(&self.records[run].told.operation.as_str())
    }

    pub fn is_dead(&self, run: usize) -> bool {
        self.dead.contains(&run)
    }

    pub fn is_live(&self, run: usize, operation: &str) -> bool {
        !self.is_dead(run) && self.records[run].told.operation == operation
    }

    /// The loads after a run that still count once the target is undone.
    pub fn loads_after(&self, run: usize) -> impl Iterator<Item = &'a Record> {
        let counts = |later: &usize| *later != self.target && !self.is_dead(*later) && self.is_load(*later);
        (0..run).filter(counts).map(|later| &self.records[later]).filter(|later| !later.told.files.is_empty())
    }

    /// The ids of the batches that a run read, and that no later overwrite has read again.
    pub fn batches_of(&self, run: usize) -> HashSet<String> {
        let reread: HashSet<_> = self.loads_after(run).flat_map(batch_ids).collect();
        batch_ids(&self.records[run]).filter(|id| !reread.contains(id)).cloned().collect()
    }

    /// The ids of the runs that count no more once this revert has landed.
    pub fn undone(&self) -> Vec<String> {
        let is_whole = |step: &&Step| matches!(step.role, Role::Target | Role::Replay { whole: true, .. });
        self.steps.iter().filter(is_whole).map(|step| self.records[step.run].told.run_id.clone()).collect()
    }

    /// Warns of later rows that were never stored because of the target's, and that nothing brings back.
    pub fn doubts(&self, books: &Books) -> Option<Diagnostic> {
        let is_traced = |id: &String| books.batches.get(id).is_some_and(|batch| !batch.traces.is_empty());
        let in_doubt = |later: &Record| {
            let (rows, declared) = (later.told.rows, &later.state.declared);
            let may_be_outranked = declared.write_mode == WriteMode::Merge && declared.version.is_some();
            (may_be_outranked && rows.superseded > 0)
                || (rows.unchanged > 0 && !batch_ids(later).any(is_traced))
        };
        self.loads_after(self.target).any(in_doubt).then(|| {
            let message = "later runs had rows that were superseded or unchanged; any that were so because of \
                           the reverted run stay unloaded";
            Diagnostic::warning("rows_not_loaded", message).with_help("`apply --rebuild` judges them anew")
        })
    }

    fn replays_of_target(&self) -> Vec<(usize, Role)> {
        let own = self.batches_of(self.target);
        let replays = (0..self.target).filter(|&run| self.is_live(run, REPLAY) && self.is_load(self.target));
        let role = |run: usize| {
            let (batches, others): (HashSet<_>, _) =
                batch_ids(&self.records[run]).cloned().partition(|id| own.contains(id));
            (!batches.is_empty()).then_some((run, Role::Replay { whole: others.is_empty(), batches }))
        };
        replays.filter_map(role).collect()
    }

    /// The inner error tells why the run cannot be undone.
    async fn entry(&self, opened: &Opened, run: usize) -> Result<Result<Option<Entry>>> {
        let record = &self.records[run];
        let (rows, declared) = (record.told.rows, &record.state.declared);
        let closes_versions = declared.write_mode == WriteMode::Scd2
            && record.parent.is_some()
            && rows.inserted + rows.deleted > 0;
        let is_needed = rows.removed + rows.updated > 0 || closes_versions || record.told.operation == REVERT;
        if !is_needed && opened.plan().write_mode == WriteMode::Append {
            return Ok(Ok(None));
        }
        let reshapes = |later: &&Record| {
            let now = &later.state.declared;
            later.told.changes.iter().any(|change| change.class == ChangeClass::Rewrite)
                || (now.write_mode, &now.key, &now.version)
                    != (declared.write_mode, &declared.key, &declared.version)
        };
        let refusal = match self.records[..=run].iter().rfind(reshapes) {
            Some(migration) => refusals::migrated(record, migration),
            None => match opened.place.entry(record.told.version.unwrap_or_default()).await? {
                Some(entry) => return Ok(Ok(Some(entry))),
                None => refusals::vacuumed(record),
            },
        };
        Ok(if is_needed { Err(refusal) } else { Ok(None) })
    }
}

fn batch_ids(record: &Record) -> impl Iterator<Item = &String> {
    record.told.files.iter().map(|file| &file.batch_id)
}

/// The runs that are undone, and those of them whose revert left something. A reverted revert undoes nothing.
fn reverted_runs(records: &[Record]) -> (HashSet<usize>, HashSet<usize>) {
    let (mut dead, mut with_leftovers) = (HashSet::new(), HashSet::new());
    for (run, record) in records.iter().enumerate().filter(|(_, record)| !record.state.undone.is_empty()) {
        if dead.contains(&run) {
            continue;
        }
        let undone = (run..records.len())
            .filter(|&earlier| record.state.undone.contains(&records[earlier].told.run_id));
        dead.extend(undone.clone());
        if record.told.reverted.as_ref().is_some_and(|reverted| reverted.left > 0) {
            with_leftovers.extend(undone);
        }
    }
    (dead, with_leftovers)
}
