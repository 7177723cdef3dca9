//! Writes a revert's files: the stored ones without the rows that go, and the rows that come back.
//!
//! An old file is never added again as it is, since a vacuum may be deleting it at this moment.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter;
use futures::TryStreamExt;
use ingestia_core::plan::{Severity, Test};

use super::census::Census;
use super::course::Course;
use super::decide::MOST_LISTED;
use super::lens::{Grain, Lens, Print, Unit};
use super::refusals;
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::lake::{StoredRows, View};
use crate::merge::Feed;
use crate::outcome::Reverted;
use crate::run::Staged;
use crate::work::Cursor;
use crate::write::rows_in;

/// The stored files that lose rows, and then old files that give some back.
struct Files<'a> {
    lens: &'a Lens<'a>,
    census: &'a Census,
    view: View,
    /// For each: the step whose old file it is.
    steps: Vec<Option<usize>>,
}

/// Gives what is staged, and how many rows go.
pub(super) async fn rewrite(
    lens: &Lens<'_>,
    stored: &View,
    course: &Course<'_>,
    census: &Census,
    reverted: &mut Reverted,
) -> Result<(Staged, u64)> {
    let job = lens.job;
    let loses_rows = |file: &usize| census.files[*file].iter().any(|print| !census.groups[print].is_wanted);
    let remove: Vec<_> = (0..census.files.len()).filter(loses_rows).collect();
    let files = Files::new(lens, stored, course, census, &remove);
    let taken = files.taken_keys(stored, reverted).await?;

    let (sink, feed) = (job.sink(job.layout.clone()), job.definition.change_feed().then(|| Feed::sink(job)));
    let (cursor, [kept, removed, restored]) = (Cursor::default(), <[AtomicU64; 3]>::default());
    job.work.crew.each(job.work.crew.size, async |_| {
        let (mut writer, mut feed) = (sink.writer(), Feed::new(feed.as_ref()));
        while let Some(file) = cursor.next_below(files.steps.len()) {
            let mut batches = files.view.read(file, files.view.all_columns());
            while let Some(rows) = batches.try_next().await? {
                job.work.crew.check()?;
                let written = files.written(file, &rows, &taken)?;
                let is_old = files.steps[file].is_some();
                let changes: Vec<_> =
                    (0..rows.len as u32).filter(|&row| written[row as usize] == is_old).collect();
                if is_old { &restored } else { &removed }.fetch_add(changes.len() as u64, Relaxed);
                kept.fetch_add(if is_old { 0 } else { (rows.len - changes.len()) as u64 }, Relaxed);
                writer.push(files.batch(&rows, written.into())?).await?;
                feed.record(if is_old { "insert" } else { "delete" }, &rows.columns, changes.into_iter())
                    .await?;
            }
        }
        writer.flush().await?;
        feed.flush().await
    })?;
    let (add, change_feed) =
        (sink.finish()?, feed.map(|feed| feed.finish()).transpose()?.unwrap_or_default());
    reverted.restored = restored.into_inner();
    if rows_in(&add) != kept.into_inner() + reverted.restored {
        return Err(Error::internal("a revert's files do not hold the rows that it kept and restored"));
    }
    Ok((Staged { add, remove, change_feed, ..Staged::default() }, removed.into_inner()))
}

impl<'a> Files<'a> {
    fn new(lens: &'a Lens<'a>, stored: &View, course: &Course, census: &'a Census, remove: &[usize]) -> Self {
        let returning = census.groups.values().filter(|group| group.is_wanted && !group.is_stored);
        let giving: HashSet<_> = returning.filter_map(|group| group.found_in).collect();
        let entries = course.steps.iter().enumerate().filter(|(at, _)| giving.contains(at));
        let old = entries.flat_map(|(at, step)| {
            step.entry.iter().flat_map(|entry| &entry.removed).map(move |file| (file.clone(), Some(at)))
        });
        let (files, steps) = remove.iter().map(|&file| (stored.files[file].clone(), None)).chain(old).unzip();
        Self { lens, census, view: stored.over(files), steps }
    }

    fn stays(&self, print: &Print) -> bool {
        self.census.groups.get(print).is_none_or(|group| group.is_wanted)
    }

    /// Which of some rows go into the new files.
    fn written(&self, file: usize, rows: &StoredRows, taken: &HashSet<Unit>) -> Result<Vec<bool>> {
        let prints = self.lens.prints(&self.view.files[file], rows)?;
        let Some(step) = self.steps[file] else {
            return Ok(prints.iter().map(|print| self.stays(print)).collect());
        };
        let keys = if taken.is_empty() { Vec::new() } else { self.lens.keys(rows)? };
        let returns = |(row, print)| {
            let group = self.census.groups.get(print);
            group.is_some_and(|group| group.is_wanted && !group.is_stored && group.found_in == Some(step))
                && keys.get(row).is_none_or(|key: &Unit| !taken.contains(key))
        };
        Ok(prints.iter().enumerate().map(returns).collect())
    }

    fn batch(&self, rows: &StoredRows, written: BooleanArray) -> Result<RecordBatch> {
        let layout = &self.lens.job.layout;
        let columns: Vec<_> =
            rows.columns.iter().map(|column| filter(column, &written)).collect::<Result<_, _>>()?;
        match layout
            .fields
            .iter()
            .zip(&columns)
            .find(|(field, values)| !field.nullable && values.null_count() > 0)
        {
            Some((field, _)) => Err(refusals::would_break(&format!("`nullable: false` of `{}`", field.name))),
            None => Ok(RecordBatch::try_new(layout.schema(), columns)?),
        }
    }

    /// Where rows are not replaced by key, another file may have taken an old row's key since. That row stays out.
    async fn taken_keys(&self, stored: &View, reverted: &mut Reverted) -> Result<HashSet<Unit>> {
        let (lens, job) = (self.lens, self.lens.job);
        let has_key = job.plan.checks.iter().any(|check| {
            matches!(check.test, Test::PrimaryKey { .. })
                && check.severity != Severity::Warn
                && check.filter.is_none()
        });
        let (mut returning, mut taken, mut first) = (HashSet::new(), HashSet::new(), BTreeMap::new());
        let columns = [lens.source_columns(), job.key.clone()].concat();
        let can_clash = has_key && matches!(lens.grain, Grain::File | Grain::Partition);
        for file in (0..self.steps.len()).filter(|&file| can_clash && self.steps[file].is_some()) {
            let mut batches = self.view.read(file, columns.clone());
            while let Some(rows) = batches.try_next().await? {
                let keys = lens.keys(&rows)?.into_iter().zip(self.written(file, &rows, &taken)?);
                returning.extend(keys.filter(|(_, returns)| *returns).map(|(key, _)| key));
            }
        }
        for (at, file) in stored.files.iter().enumerate().filter(|_| !returning.is_empty()) {
            let mut batches = stored.read(at, columns.clone());
            while let Some(rows) = batches.try_next().await? {
                job.work.crew.check()?;
                let (units, prints, keys) =
                    (lens.keys(&rows)?, lens.prints(file, &rows)?, Keys::of(&rows.columns, &job.key)?);
                for row in
                    (0..rows.len).filter(|&row| returning.contains(&units[row]) && self.stays(&prints[row]))
                {
                    taken.insert(units[row]);
                    first.insert(keys.get(row).to_vec(), lens.key_label(&rows, row));
                    if first.len() + reverted.left_keys.len() > MOST_LISTED {
                        first.pop_last();
                    }
                }
            }
        }
        reverted.left += taken.len() as u64;
        reverted.left_keys.extend(first.into_values());
        Ok(taken)
    }
}
