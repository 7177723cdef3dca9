//! Plays the steps backwards on the census, and notes what has to stay because a later run changed it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::TryStreamExt;
use ingestia_core::plan::WriteMode;

use super::books::Books;
use super::census::{Census, Group};
use super::course::{Course, Role, Step};
use super::holds::Hold;
use super::lens::{Grain, Label, Lens, Print, Source, Unit};
use crate::error::Result;
use crate::keys::Keys;
use crate::lake::View;
use crate::layout::SOURCE_FILE;
use crate::outcome::Reverted;

pub(super) const MOST_LISTED: usize = 1000;

/// What stays as it is.
#[derive(Default)]
pub(super) struct Left {
    units: HashSet<Unit>,
    files: BTreeSet<String>,
    /// Keys that can be counted but not named, since the files that had them are gone.
    unnamed: u64,
}

/// What one step did to one key or partition.
#[derive(Default)]
struct Swap {
    came: Vec<Print>,
    went: Vec<Print>,
}

struct Playback<'a> {
    lens: &'a Lens<'a>,
    course: &'a Course<'a>,
    census: &'a mut Census,
    members: HashMap<Unit, Vec<Print>>,
    /// The units that this revert has changed so far.
    changed: HashSet<Unit>,
    left: Left,
}

pub(super) fn play_back(census: &mut Census, lens: &Lens, course: &Course, books: &Books) -> Left {
    if lens.grain == Grain::File && !course.is_wholesale() {
        follow_books(census, lens, course, books);
        return Left { files: books.replaced_since.clone(), ..Left::default() };
    }
    let mut members = HashMap::<_, Vec<_>>::new();
    census
        .groups
        .iter()
        .for_each(|(print, group)| members.entry(group.source.unit).or_default().push(*print));
    let mut playback =
        Playback { lens, course, census, members, changed: HashSet::new(), left: Left::default() };
    course.steps.iter().enumerate().for_each(|(at, step)| playback.undo(at, step));
    playback.left
}

/// An append table has the rows of the batches that its ledger counts.
fn follow_books(census: &mut Census, lens: &Lens, course: &Course, books: &Books) {
    for (at, difference) in census.differences.iter().enumerate() {
        for print in &difference.went {
            census
                .groups
                .entry(*print)
                .and_modify(|group| (group.is_wanted, group.found_in) = (true, Some(at)));
        }
    }
    for group in census.groups.values_mut() {
        let batch = lens.batch_id(&group.source);
        let is_undone = |run: usize| run == course.target || course.is_dead(run);
        group.is_wanted &= match group.is_stored {
            true => {
                group.source.run != Some(course.target as u32)
                    && batch.is_none_or(|id| !books.withdrawn.contains(id))
            }
            false => {
                !group.source.run.is_some_and(|run| is_undone(run as usize))
                    && batch.is_some_and(|id| books.is_live(id))
            }
        };
    }
}

impl Playback<'_> {
    fn undo(&mut self, at: usize, step: &Step) {
        let (swaps, plan) = (self.swaps(at, step), &self.lens.job.plan);
        // A later snapshot, or overwrite of the table, has had its say on every row.
        let is_overruled = (plan.delete_missing || plan.replaces_table())
            && self.course.loads_after(step.run).next().is_some();
        if step.entry.is_none() && step.role == Role::Target {
            let inserted = self.course.target().told.rows.inserted;
            let found = swaps.values().map(|swap| swap.came.len() as u64).sum();
            self.left.unnamed =
                if self.lens.grain == Grain::Key { inserted.saturating_sub(found) } else { 0 };
        }
        for (unit, swap) in swaps {
            if !self.concerns(at, step, unit, &swap) {
                continue;
            }
            if is_overruled || self.is_touched(at, step, unit, &swap) {
                self.left.units.extend((step.role != Role::Leftover).then_some(unit));
                continue;
            }
            self.changed.insert(unit);
            for (prints, is_wanted) in [(swap.came, false), (swap.went, true)] {
                for print in prints {
                    self.census
                        .groups
                        .entry(print)
                        .and_modify(|group| (group.is_wanted, group.found_in) = (is_wanted, Some(at)));
                }
            }
        }
        if self.lens.grain == Grain::Table && is_overruled && step.role == Role::Target {
            self.left.units.clear();
            self.left.files.extend(self.course.target().told.files.iter().map(|file| file.file.clone()));
        }
    }

    fn swaps(&self, at: usize, step: &Step) -> HashMap<Unit, Swap> {
        let (groups, difference) = (&self.census.groups, &self.census.differences[at]);
        let is_by_id = step.entry.is_none() && self.lens.grain != Grain::Key;
        let by_id = groups.iter().filter(|(_, group)| is_by_id && group.source.run == Some(step.run as u32));
        let mut swaps = HashMap::<_, Swap>::new();
        for print in by_id.map(|(print, _)| print).chain(&difference.came) {
            let source = &groups[print].source;
            // A partition also holds what the replay brought of other files.
            if self.lens.grain == Grain::Key || self.is_own(step, source) {
                swaps.entry(source.unit).or_default().came.push(*print);
            }
        }
        difference
            .went
            .iter()
            .for_each(|print| swaps.entry(groups[print].source.unit).or_default().went.push(*print));
        swaps
    }

    fn is_own(&self, step: &Step, source: &Source) -> bool {
        let Role::Replay { batches, .. } = &step.role else { return true };
        self.lens.batch_id(source).is_some_and(|id| batches.contains(id))
    }

    fn groups<'a>(&'a self, prints: &'a [Print]) -> impl Iterator<Item = &'a Group> {
        prints.iter().map(|print| &self.census.groups[print])
    }

    fn hold(&self, at: usize, unit: Unit) -> Hold {
        self.census.differences[at].holds.get(&unit).copied().unwrap_or(Hold::None)
    }

    /// Whether this revert is to undo the step for one unit at all.
    fn concerns(&self, at: usize, step: &Step, unit: Unit, swap: &Swap) -> bool {
        match step.role {
            Role::Target | Role::Replay { whole: true, .. } => true,
            Role::Replay { .. } => self
                .groups(&swap.came)
                .any(|group| group.source.run == Some(step.run as u32) && self.is_own(step, &group.source)),
            Role::Leftover => {
                let is_out_for_good = |run: u32| {
                    self.course.is_dead(run as usize)
                        && self.course.steps.iter().all(|step| step.run != run as usize)
                };
                // A snapshot stands in the way of every key, also of those that it does not change.
                let is_freed = self.changed.contains(&unit)
                    || self.lens.job.plan.delete_missing
                    || self.hold(at, unit) == Hold::Lifted;
                is_freed
                    && (self.lens.grain == Grain::Key || self.groups(&swap.came).any(|group| group.is_wanted))
                    && !self.groups(&swap.went).any(|group| group.source.run.is_some_and(is_out_for_good))
            }
        }
    }

    /// Whether something after the step has changed the unit.
    fn is_touched(&self, at: usize, step: &Step, unit: Unit, swap: &Swap) -> bool {
        let others = self.members[&unit].iter().filter(|print| !swap.came.contains(print));
        let mut others = others.map(|print| &self.census.groups[print]).filter(|group| group.is_wanted);
        let later_run =
            |group: &Group| group.source.run.map(|run| run as usize).filter(|&run| run < step.run);
        let is_occupied = match self.lens.job.plan.write_mode {
            WriteMode::Merge => others.next().is_some(),
            WriteMode::Scd2 => others.any(|group| later_run(group).is_some()),
            _ => {
                // A replay of a batch that would come back may have loaded the very same rows.
                let returns = |batch| self.groups(&swap.went).any(|old| old.source.batch == batch);
                return others.any(|group| {
                    later_run(group)
                        .is_some_and(|run| self.course.is_load(run) || returns(group.source.batch))
                });
            }
        };
        is_occupied
            || self.hold(at, unit) == Hold::Later
            || self.groups(&swap.came).any(|group| !group.is_wanted)
    }
}

impl Left {
    /// Counts what is left, and names the first of it.
    pub async fn list(
        self,
        lens: &Lens<'_>,
        view: &View,
        course: &Course<'_>,
        reverted: &mut Reverted,
    ) -> Result<()> {
        let entries =
            course.steps.iter().filter_map(|step| step.entry.as_ref()).filter(|_| !self.units.is_empty());
        let mut files: Vec<_> =
            entries.flat_map(|entry| entry.added.iter().chain(&entry.removed)).cloned().collect();
        if !self.units.is_empty() && course.steps.iter().any(|step| step.entry.is_none()) {
            files.extend_from_slice(&view.files);
        }
        let (view, mut first) = (view.over(files), BTreeMap::<Vec<u8>, Label>::new());
        for (at, file) in view.files.iter().enumerate() {
            if lens.grain != Grain::Key {
                let label = self.units.contains(&lens.partition(file)).then(|| lens.partition_label(file));
                first.extend(label.map(|label| (format!("{label:?}").into_bytes(), label)));
                continue;
            }
            let mut batches = view.read(at, lens.job.key.clone());
            while let Some(rows) = batches.try_next().await? {
                let (keys, units) = (Keys::of(&rows.columns, &lens.job.key)?, lens.keys(&rows)?);
                for row in (0..rows.len).filter(|&row| self.units.contains(&units[row])) {
                    first.insert(keys.get(row).to_vec(), lens.key_label(&rows, row));
                    if first.len() > MOST_LISTED {
                        first.pop_last();
                    }
                }
            }
        }
        reverted.left = (self.units.len() + self.files.len()) as u64 + self.unnamed;
        let files = self.files.into_iter().map(|file| Label::from([(SOURCE_FILE.to_owned(), Some(file))]));
        reverted.left_keys = files.chain(first.into_values()).take(MOST_LISTED).collect();
        Ok(())
    }
}
