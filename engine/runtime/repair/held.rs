//! A revert's quarantine step: the run's open rows go, and the rows that it settled are back as they were.

use std::collections::HashSet;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use deltalake::kernel::Add;
use futures::TryStreamExt;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::WriteMode;

use super::books::Books;
use super::course::{Course, REBUILD};
use super::refusals;
use crate::error::Result;
use crate::job::Job;
use crate::keys::row_hashes;
use crate::lake::{Entry, StoredRows, View};
use crate::layout::{BATCH_ID, INGESTION_ID, SOURCE_LINE};
use crate::ledger::{QuarantineStep, Record, Sweep};
use crate::quarantine;

pub(super) async fn undo(
    job: &Job,
    course: &Course<'_>,
    books: &Books,
    warnings: &mut Vec<Diagnostic>,
) -> Result<QuarantineStep> {
    let (target, mut step) = (course.target(), QuarantineStep::default());
    let Some(view) = quarantine::open(&job.quarantine).await? else { return Ok(step) };
    let mut withdrawn = Vec::from_iter(books.withdrawn.iter().cloned());
    withdrawn.sort();
    step.sweep = match target.told.operation == REBUILD {
        true => Some(Sweep::All),
        false => (!withdrawn.is_empty()).then_some(Sweep::Batches(withdrawn)),
    };
    let own = &target.state.quarantine;
    let is_judged_anew =
        job.plan.write_mode == WriteMode::Overwrite && course.loads_after(course.target).next().is_some();
    if is_judged_anew || (own.sweep.is_none() && own.reopened.is_empty()) {
        return Ok(step);
    }
    match commit_of(&view, target).await? {
        Some(entry) => step.reopened = reopen(job, &view, entry, books).await?,
        // The rows of a replay would be neither in the table nor in quarantine.
        None if !course.is_load(course.target) => return Err(refusals::vacuumed(target)),
        None => {
            let message = "the rows that this run took out of quarantine are vacuumed, and do not come back";
            warnings.push(Diagnostic::warning("quarantine_gone", message));
        }
    }
    Ok(step)
}

/// A run's commit to the quarantine, which is empty if it made none. None if that can be told no more.
async fn commit_of(view: &View, record: &Record) -> Result<Option<Entry>> {
    let (place, application) = (&view.stored.place, format!("ingestia:{}", record.chain));
    for version in (0..=view.stored.version()).rev() {
        let Some(heading) = place.heading(version).await? else { return Ok(None) };
        match heading.markers.iter().find(|(marked, _)| *marked == application) {
            Some((_, sequence)) if *sequence == record.sequence as i64 => return place.entry(version).await,
            Some((_, sequence)) if *sequence < record.sequence as i64 => break,
            _ => {}
        }
    }
    Ok(Some(Entry::default()))
}

/// Stages the rows that the commit took out or gave another status.
async fn reopen(job: &Job, view: &View, entry: Entry, books: &Books) -> Result<Vec<Add>> {
    let sink = quarantine::sink(&job.quarantine, &job.work, &job.staging);
    let (schema, mut writer) = (sink.layout.schema(), sink.writer());
    let names = [BATCH_ID, SOURCE_LINE, INGESTION_ID, "_status"];
    let identity: Vec<_> = names.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?;
    let prints = |rows: &StoredRows| {
        row_hashes(&identity.iter().map(|&at| rows.columns[at].clone()).collect::<Vec<_>>())
    };
    let (before, after, mut carried) = (view.over(entry.removed), view.over(entry.added), HashSet::new());
    for file in (0..after.files.len()).filter(|_| !before.files.is_empty()) {
        let mut batches = after.read(file, identity.clone());
        while let Some(rows) = batches.try_next().await? {
            carried.extend(prints(&rows)?);
        }
    }
    for file in 0..before.files.len() {
        let mut batches = before.read(file, before.all_columns());
        while let Some(rows) = batches.try_next().await? {
            job.work.crew.check()?;
            let returns: BooleanArray = (prints(&rows)?
                .iter()
                .zip(rows.columns[identity[0]].as_string_view()))
            .map(|(print, batch)| Some(!carried.contains(print) && batch.is_some_and(|id| books.is_live(id))))
            .collect();
            writer
                .push(filter_record_batch(&RecordBatch::try_new(schema.clone(), rows.columns)?, &returns)?)
                .await?;
        }
    }
    writer.flush().await?;
    sink.finish()
}
