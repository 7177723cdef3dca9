//! Finds the rows that each step took out and put in, and which of them the table has today.

use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::course::Course;
use super::deletes::Deletes;
use super::lens::{Grain, Lens, Print, Source, Unit};
use crate::error::Result;
use crate::lake::{Bounds, Entry, View};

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
    /// The keys of those that went and that a later delete keeps from coming back.
    pub barred: HashSet<Unit>,
}

#[derive(Default)]
pub(super) struct Census {
    pub groups: HashMap<Print, Group>,
    /// For each step. Empty for one without an entry.
    pub differences: Vec<Difference>,
    /// For each stored file: the groups that it holds rows of.
    pub files: Vec<Vec<Print>>,
}

impl Census {
    pub fn take(lens: &Lens, view: &View, course: &Course, deletes: &Deletes) -> Result<Self> {
        let mut census = Self::default();
        for (at, step) in course.steps.iter().enumerate() {
            let difference = step.entry.as_ref().map(|entry| census.compare(lens, view, entry, deletes, at));
            census.differences.push(difference.transpose()?.unwrap_or_default());
        }
        if lens.grain != Grain::Key {
            census.look_through(lens, view, &may_matter(lens, view, course), |_| true)?;
            return Ok(census);
        }
        let all = vec![true; view.files.len()];
        let by_id = course.steps.iter().filter(|step| step.entry.is_none());
        let by_id: HashSet<_> = by_id.map(|step| Some(step.run as u32)).collect();
        if !by_id.is_empty() {
            census.look_through(lens, view, &all, |source| by_id.contains(&source.run))?;
        }
        let keys: HashSet<_> = census.groups.values().map(|group| group.source.unit).collect();
        if !keys.is_empty() {
            census.look_through(lens, view, &all, |source| keys.contains(&source.unit))?;
        }
        Ok(census)
    }

    /// Rows that the commit only carried from one file to another cancel out.
    fn compare(
        &mut self,
        lens: &Lens,
        view: &View,
        entry: &Entry,
        deletes: &Deletes,
        step: usize,
    ) -> Result<Difference> {
        let both = view.over([&entry.removed[..], &entry.added].concat());
        let balances = Mutex::new(HashMap::<Print, (Source, i64, bool)>::new());
        lens.job.work.crew.each(both.files.len(), async |file| {
            let sign = if file < entry.removed.len() { -1 } else { 1 };
            let mut batches = both.read(file, lens.print_columns());
            while let Some(rows) = batches.try_next().await? {
                lens.job.work.crew.check()?;
                let (prints, sources) =
                    (lens.prints(&both.files[file], &rows)?, lens.sources(&both.files[file], &rows)?);
                let may_be_barred = lens.grain == Grain::Key && sign < 0;
                let barred = may_be_barred
                    .then(|| deletes.bar(lens.job, step, &rows.columns, rows.len))
                    .transpose()?;
                let mut balances = balances.lock();
                for (row, (print, source)) in prints.into_iter().zip(sources).enumerate() {
                    let (_, balance, is_barred) = balances.entry(print).or_insert((source, 0, false));
                    *balance += sign;
                    *is_barred |= barred.as_ref().is_some_and(|barred| barred[row]);
                }
            }
            Ok(())
        })?;
        let mut difference = Difference::default();
        for (print, (source, balance, is_barred)) in
            balances.into_inner().into_iter().filter(|(_, entry)| entry.1 != 0)
        {
            if balance > 0 { &mut difference.came } else { &mut difference.went }.push(print);
            difference.barred.extend(is_barred.then_some(source.unit));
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

/// In an append table only the rows of the undone runs and of replays can go, and statistics show where they are.
fn may_matter(lens: &Lens, view: &View, course: &Course) -> Vec<bool> {
    let oldest = course.steps.last().map_or(0, |step| step.run);
    let runs =
        (0..=oldest).filter(|&run| !course.is_load(run) || course.steps.iter().any(|step| step.run == run));
    let ids = runs.map(|run| &course.records[run].told.run_id);
    let wanted: Vec<_> = ids.map(|id| [(lens.run_column, Bounds::Text(id.clone(), id.clone()))]).collect();
    let can_prune = lens.grain == Grain::File && !course.is_wholesale();
    (0..view.files.len())
        .map(|file| !can_prune || wanted.iter().any(|run| view.may_hold(file, run)))
        .collect()
}
