//! The deletes that still hold once a run is undone. No row comes back against them.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use object_store::path::Path;

use super::books::{Books, as_of};
use super::course::{Course, Role};
use super::refusals;
use crate::error::Result;
use crate::job::Job;
use crate::layout::VALID_TO;
use crate::ledger::{Digest, Record, Tombstones, digests};
use crate::merge::traces;

pub(super) struct Deletes {
    tombstones: Tombstones,
    /// Without versions: for each step, the keys that later runs deleted.
    traced: Vec<HashSet<Digest>>,
}

impl Deletes {
    pub async fn undo(job: &Job, course: &Course<'_>, books: &Books) -> Result<Self> {
        let mut traced = vec![HashSet::new(); course.steps.len()];
        if job.plan.version_column().is_none() && !course.is_wholesale() {
            for (step, keys) in course.steps.iter().zip(&mut traced) {
                let known: HashSet<_> =
                    as_of(&course.records[step.run..]).into_values().flat_map(|batch| batch.traces).collect();
                let files = books
                    .batches
                    .values()
                    .filter(|batch| batch.gone.is_none())
                    .flat_map(|batch| &batch.traces);
                for file in files.filter(|file| !known.contains(*file)) {
                    let deleted =
                        traces::read(&job.place, file).await?.into_iter().filter(|trace| trace.deleted);
                    keys.extend(deleted.map(|trace| trace.row));
                }
            }
        }
        Ok(Self { tombstones: tombstones(job, course).await?, traced })
    }

    /// For each of the rows that a step took out: whether a delete that still holds came after it.
    pub fn bar(&self, job: &Job, step: usize, columns: &[ArrayRef], len: usize) -> Result<Vec<bool>> {
        let mut digest = digests(columns, &job.key);
        match job.plan.version_column() {
            Some(version) if !self.tombstones.is_empty() => {
                let against = |column: usize| {
                    make_comparator(&self.tombstones.versions, &columns[column], SortOptions::default())
                };
                let end = job.layout.position(VALID_TO);
                let (to_start, to_end) = (against(version)?, against(end.unwrap_or(version))?);
                let cuts = |delete: usize, row: usize| {
                    to_start(delete, row).is_gt()
                        && end.is_none_or(|end| columns[end].is_null(row) || to_end(delete, row).is_lt())
                };
                (0..len)
                    .map(|row| Ok(self.tombstones.of(&digest(row)?).iter().any(|&at| cuts(at as usize, row))))
                    .collect()
            }
            _ if self.traced[step].is_empty() => Ok(vec![false; len]),
            _ => (0..len).map(|row| Ok(self.traced[step].contains(&digest(row)?))).collect(),
        }
    }

    /// Gives the tombstone files that are then in force.
    pub async fn store(&self, job: &Job) -> Result<Vec<String>> {
        self.tombstones.store(&job.place, &job.staging).await
    }
}

async fn tombstones(job: &Job, course: &Course<'_>) -> Result<Tombstones> {
    let Some(version) = job.plan.version_column() else { return Ok(Tombstones::none()) };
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
        standing = standing.without(&own)?;
    }
    Ok(standing)
}
