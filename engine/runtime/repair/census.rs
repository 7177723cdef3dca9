//! Finds the rows that each step took out and put in, and which of them the table has today.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::course::{Course, Step};
use super::holds::{Hold, Holds};
use super::lens::{Grain, Lens, Print, Source, Unit};
use crate::error::Result;
use crate::lake::{Bounds, View};

/// The rows with one print.
pub(super) struct Group {
    pub source: Source,
    pub is_stored: bool,
    /// Whether the table has them once the steps so far are undone.
    pub is_wanted: bool,
    /// The step whose old files give them back.
    pub found_in: Option<usize>,
}

/// What one commit did.
#[derive(Default)]
pub(super) struct Difference {
    pub came: Vec<Print>,
    pub went: Vec<Print>,
    /// The keys that have any.
    pub holds: HashMap<Unit, Hold>,
}

#[derive(Default)]
pub(super) struct Census {
    pub groups: HashMap<Print, Group>,
    /// For each step. Outside a merge, it is empty for one without an entry.
    pub differences: Vec<Difference>,
    /// For each stored file: the groups that it holds rows of.
    pub files: Vec<Vec<Print>>,
}

impl Census {
    pub fn take(lens: &Lens, view: &View, course: &Course, holds: &Holds) -> Result<Self> {
        let mut census = Self::default();
        for (at, step) in course.steps.iter().enumerate() {
            let (files, removed) = files_of(lens, view, course, step);
            let difference = census.compare(lens, &files, removed, (at, step), holds)?;
            census.differences.push(difference);
        }
        let keys: HashSet<_> = census.groups.values().map(|group| group.source.unit).collect();
        let matters = |source: &Source| lens.grain != Grain::Key || keys.contains(&source.unit);
        census.look_through(lens, view, &may_matter(lens, view, course), matters)?;
        Ok(census)
    }

    /// The first `removed` files went, and the others came. Rows that were only carried over cancel out.
    fn compare(
        &mut self,
        lens: &Lens,
        view: &View,
        removed: usize,
        (at, step): (usize, &Step),
        holds: &Holds,
    ) -> Result<Difference> {
        let balances = Mutex::new(HashMap::<Print, (Source, i64, Hold)>::new());
        lens.job.work.crew.each(view.files.len(), async |file| {
            let (went, mut batches) = (file < removed, view.read(file, lens.print_columns()));
            while let Some(rows) = batches.try_next().await? {
                lens.job.work.crew.check()?;
                let (prints, sources) =
                    (lens.prints(&view.files[file], &rows)?, lens.sources(&view.files[file], &rows)?);
                let holds = match lens.grain {
                    Grain::Key if went => holds.on_return(lens.job, at, &rows)?,
                    Grain::Key => holds.on_going(lens.job, at, &rows)?,
                    _ => vec![Hold::None; rows.len],
                };
                let mut balances = balances.lock();
                for ((print, source), hold) in prints.into_iter().zip(sources).zip(holds) {
                    let is_own = source.run == Some(step.run as u32);
                    if is_own || step.entry.is_some() {
                        // In scd2 a step also writes the older versions that it closes. Repeating those says nothing.
                        let hold = if went || is_own { hold } else { Hold::None };
                        balances.entry(print).or_insert((source, 0, hold)).1 += if went { -1 } else { 1 };
                    }
                }
            }
            Ok(())
        })?;
        let mut difference = Difference::default();
        for (print, (source, balance, hold)) in
            balances.into_inner().into_iter().filter(|(_, entry)| entry.1 != 0)
        {
            if balance > 0 { &mut difference.came } else { &mut difference.went }.push(print);
            if hold != Hold::None {
                let strongest = difference.holds.entry(source.unit).or_insert(hold);
                *strongest = hold.max(*strongest);
            }
            self.groups.entry(print).or_insert(Group {
                source,
                is_stored: false,
                is_wanted: false,
                found_in: None,
            });
        }
        Ok(difference)
    }

    /// Notes the stored rows that matter. Whole rows are read only from the files that have one.
    fn look_through(
        &mut self,
        lens: &Lens,
        view: &View,
        files: &[bool],
        matters: impl Fn(&Source) -> bool + Sync,
    ) -> Result<()> {
        let found = lens.job.work.crew.each(view.files.len(), async |at| {
            let (file, mut found) = (&view.files[at], HashMap::new());
            let (mut is_of_interest, mut glance) =
                (files[at] && lens.grain != Grain::Key, view.read(at, lens.source_columns()));
            while files[at]
                && !is_of_interest
                && let Some(rows) = glance.try_next().await?
            {
                is_of_interest = lens.sources(file, &rows)?.iter().any(&matters);
            }
            let mut batches = view.read(at, lens.print_columns());
            while is_of_interest && let Some(rows) = batches.try_next().await? {
                lens.job.work.crew.check()?;
                let marks = lens.prints(file, &rows)?.into_iter().zip(lens.sources(file, &rows)?);
                marks
                    .filter(|(_, source)| matters(source))
                    .for_each(|(print, source)| _ = found.insert(print, source));
            }
            Ok(found)
        })?;
        self.files = found.iter().map(|found| found.keys().copied().collect()).collect();
        for (print, source) in found.into_iter().flatten() {
            self.groups.insert(print, Group { source, is_stored: true, is_wanted: true, found_in: None });
        }
        Ok(())
    }
}

/// The files that a step removed and then those that it added, and the number of the first. Without its entry, a
/// merge's rows are looked for in today's files.
fn files_of(lens: &Lens, view: &View, course: &Course, step: &Step) -> (View, usize) {
    if let Some(entry) = &step.entry {
        return (view.over([&entry.removed[..], &entry.added].concat()), entry.removed.len());
    }
    let own = rows_of(lens, course, step.run);
    let files = (0..view.files.len()).filter(|&file| lens.grain == Grain::Key && view.may_hold(file, &own));
    (view.over(files.map(|file| view.files[file].clone()).collect()), 0)
}

/// In an append table only the rows of the undone runs and of replays can go, and statistics show where they are.
fn may_matter(lens: &Lens, view: &View, course: &Course) -> Vec<bool> {
    let oldest = course.steps.last().map_or(0, |step| step.run);
    let runs =
        (0..=oldest).filter(|&run| !course.is_load(run) || course.steps.iter().any(|step| step.run == run));
    let wanted: Vec<_> = runs.map(|run| rows_of(lens, course, run)).collect();
    let can_prune = lens.grain == Grain::File && !course.is_wholesale();
    (0..view.files.len())
        .map(|file| !can_prune || wanted.iter().any(|run| view.may_hold(file, run)))
        .collect()
}

pub(super) fn rows_of(lens: &Lens, course: &Course, run: usize) -> [(usize, Bounds); 1] {
    let id = &course.records[run].told.run_id;
    [(lens.run_column, Bounds::Text(id.clone(), id.clone()))]
}
