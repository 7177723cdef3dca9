//! What other runs have said of a key without leaving a row: a delete, or a row that was `unchanged`.
//! A revert overrules neither.

use std::collections::HashSet;

use arrow::array::{Array, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use object_store::path::Path;

use super::books::{Books, as_of};
use super::course::{Course, Role};
use super::refusals;
use crate::error::Result;
use crate::increment::mark;
use crate::job::Job;
use crate::lake::StoredRows;
use crate::layout::VALID_TO;
use crate::ledger::{Digest, Record, Tombstones, digests};
use crate::merge::traces;

pub(super) struct Holds {
    /// Without the undone runs' own.
    tombstones: Tombstones,
    /// For each step: what later runs have said.
    later: Vec<Said>,
    /// What the undone runs said, by key or by key and version.
    lifted: HashSet<Digest>,
    /// The marks of the undone deletes, if they came from a database's increment.
    pub marks: Vec<Digest>,
}

#[derive(Default)]
struct Said {
    deleted: HashSet<Digest>,
    repeated: HashSet<Digest>,
}

/// What keeps a row from coming back or from going.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hold {
    None,
    /// Only a run that this revert undoes may have.
    Lifted,
    Later,
}

impl Holds {
    pub async fn undo(job: &Job, course: &Course<'_>, books: &Books) -> Result<Self> {
        let mut marks = Vec::new();
        let (tombstones, lifted) = tombstones(job, course, &mut marks).await?;
        let mut holds = Self { tombstones, later: Vec::new(), lifted, marks };
        let standing: HashSet<_> = books
            .batches
            .values()
            .filter(|batch| batch.gone.is_none())
            .flat_map(|batch| &batch.traces)
            .collect();
        let files_at = |run: usize| -> HashSet<_> {
            as_of(&course.records[run..]).into_values().flat_map(|batch| batch.traces).collect()
        };
        for step in &course.steps {
            let (known, mut said) = (files_at(step.run), Said::default());
            for file in standing.iter().filter(|file| !known.contains(**file) && !course.is_wholesale()) {
                for trace in traces::read(&job.place, file).await? {
                    if trace.deleted { &mut said.deleted } else { &mut said.repeated }.insert(trace.row);
                }
            }
            holds.later.push(said);
        }
        if course.steps.iter().any(|step| step.role == Role::Leftover) {
            for file in files_at(course.target).difference(&files_at(course.target + 1)) {
                holds.lifted.extend(traces::read(&job.place, file).await?.iter().map(|trace| trace.row));
            }
        }
        Ok(holds)
    }

    /// For rows that a step wrote: a later run may have sent the very same.
    pub fn on_going(&self, job: &Job, step: usize, rows: &StoredRows) -> Result<Vec<Hold>> {
        let repeated = &self.later[step].repeated;
        if repeated.is_empty() && self.lifted.is_empty() {
            return Ok(vec![Hold::None; rows.len]);
        }
        let columns: Vec<_> = job.key.iter().copied().chain(job.plan.version_column()).collect();
        let mut digest = digests(&rows.columns, &columns);
        (0..rows.len)
            .map(|row| digest(row).map(|digest| self.hold(repeated.contains(&digest), &digest)))
            .collect()
    }

    /// For rows that a step took out: a later run may have deleted their key.
    pub fn on_return(&self, job: &Job, step: usize, rows: &StoredRows) -> Result<Vec<Hold>> {
        let (columns, deleted) = (&rows.columns, &self.later[step].deleted);
        if self.tombstones.is_empty() && deleted.is_empty() && self.lifted.is_empty() {
            return Ok(vec![Hold::None; rows.len]);
        }
        let against = |column: Option<usize>| {
            let compare =
                |at: usize| make_comparator(&self.tombstones.versions, &columns[at], SortOptions::default());
            column.map(compare).transpose()
        };
        let end = job.layout.position(VALID_TO);
        let (to_start, to_end) = (against(job.plan.version_column())?, against(end)?);
        let cuts = |delete: usize, row: usize| {
            let ends_before = |(end, to_end): (usize, &DynComparator)| {
                columns[end].is_valid(row) && to_end(delete, row).is_ge()
            };
            to_start.as_ref().is_some_and(|to_start| to_start(delete, row).is_gt())
                && !end.zip(to_end.as_ref()).is_some_and(ends_before)
        };
        let mut digest = digests(columns, &job.key);
        let hold = |row: usize| {
            let key = digest(row)?;
            let is_deleted =
                deleted.contains(&key) || self.tombstones.of(&key).iter().any(|&at| cuts(at as usize, row));
            Ok(self.hold(is_deleted, &key))
        };
        (0..rows.len).map(hold).collect()
    }

    fn hold(&self, by_later_run: bool, digest: &Digest) -> Hold {
        match by_later_run {
            true => Hold::Later,
            false if self.lifted.contains(digest) => Hold::Lifted,
            false => Hold::None,
        }
    }

    /// Gives the tombstone files that are then in force.
    pub async fn store(&self, job: &Job) -> Result<Vec<String>> {
        self.tombstones.store(&job.place, &job.staging).await
    }
}

/// Those that stay, and the keys of those that go.
async fn tombstones(
    job: &Job,
    course: &Course<'_>,
    marks: &mut Vec<Digest>,
) -> Result<(Tombstones, HashSet<Digest>)> {
    let mut lifted = HashSet::new();
    let Some(version) = job.plan.version_column() else { return Ok((Tombstones::none(), lifted)) };
    let files_of = |run: usize| course.records.get(run).map_or(&[][..], |record| &record.state.tombstones);
    let load = async |files: Vec<String>, record: &Record| {
        for file in &files {
            if !job.place.has(&Path::from(file.as_str())).await? {
                return Err(refusals::vacuumed(record));
            }
        }
        Tombstones::load(&job.place, &files, &job.plan.columns[version].data_type).await
    };
    let mut standing = load(files_of(usize::from(course.is_wholesale())).to_vec(), course.target()).await?;
    let undone = course
        .steps
        .iter()
        .filter(|step| matches!(step.role, Role::Target | Role::Replay { whole: true, .. }));
    for step in undone.filter(|step| course.records[step.run].told.rows.deleted > 0 && !course.is_wholesale())
    {
        let (record, after, before) = (&course.records[step.run], files_of(step.run), files_of(step.run + 1));
        let only = |these: &[String], not: &[String]| {
            these.iter().filter(|file| !not.contains(file)).cloned().collect()
        };
        // The run may have folded earlier files into its own.
        let own =
            load(only(after, before), record).await?.without(&load(only(before, after), record).await?)?;
        lifted.extend(own.keys());
        for key in own.keys().iter().filter(|_| job.plan.watermark_column().is_some()) {
            for &at in own.of(key) {
                marks.push(mark(key, &own.versions, at as usize)?);
            }
        }
        standing = standing.without(&own)?;
    }
    Ok((standing, lifted))
}
