//! A revert's quarantine step: the run's open rows go, and the rows that it settled are back as they were.

use std::collections::HashSet;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::WriteMode;

use super::books::Books;
use super::course::{Course, REBUILD, Role, Step};
use super::refusals;
use crate::error::Result;
use crate::job::Job;
use crate::keys::row_hashes;
use crate::lake::{Entry, StoredRows, View};
use crate::layout::{BATCH_ID, INGESTION_ID, SOURCE_LINE};
use crate::ledger::{QuarantineStep, Record, Sweep};
use crate::quarantine;
use crate::write::{Sink, Writer};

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
    let sink = quarantine::sink(&job.quarantine, &job.work, &job.staging);
    let mut reopening = Reopening { sink: &sink, writer: sink.writer(), done: HashSet::new() };
    for undone in course.steps.iter().filter(|step| has_settled_rows(job, course, step)) {
        let is_target = undone.role == Role::Target;
        match commit_of(&view, &course.records[undone.run]).await? {
            Some(entry) if is_target => reopening.reopen(&view, entry, |batch| books.is_live(batch)).await?,
            Some(entry) => reopening.reopen(&view, entry, |batch| books.is_revived(batch)).await?,
            None if !is_target => {}
            // The rows of a replay would be neither in the table nor in quarantine.
            None if !course.is_load(course.target) => return Err(refusals::vacuumed(target)),
            None => {
                let message =
                    "the rows that this run took out of quarantine are vacuumed, and do not come back";
                warnings.push(Diagnostic::warning("quarantine_gone", message));
            }
        }
    }
    reopening.writer.flush().await?;
    Ok(QuarantineStep { reopened: sink.finish()?, ..step })
}

/// Whether the step changed earlier quarantined rows, which no overwrite has judged anew since.
fn has_settled_rows(job: &Job, course: &Course, step: &Step) -> bool {
    let own = &course.records[step.run].state.quarantine;
    (own.sweep.is_some() || !own.reopened.is_empty())
        && !matches!(step.role, Role::Replay { .. })
        && (job.plan.write_mode != WriteMode::Overwrite || course.loads_after(step.run).next().is_none())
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

struct Reopening<'a> {
    sink: &'a Sink,
    writer: Writer<'a>,
    /// The rows that are staged, since two commits may have taken out the same.
    done: HashSet<u128>,
}

impl Reopening<'_> {
    /// Stages the rows of the wanted batches that a commit took out or gave another status.
    async fn reopen(&mut self, view: &View, entry: Entry, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let schema = self.sink.layout.schema();
        let names = [BATCH_ID, SOURCE_LINE, INGESTION_ID, "_status"];
        let identity: Vec<_> = names.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?;
        let prints = |rows: &StoredRows| {
            row_hashes(&identity.iter().map(|&at| rows.columns[at].clone()).collect::<Vec<_>>())
        };
        let (before, after) = (view.over(entry.removed), view.over(entry.added));
        let mut passed_over = self.done.clone();
        for file in (0..after.files.len()).filter(|_| !before.files.is_empty()) {
            let mut batches = after.read(file, identity.clone());
            while let Some(rows) = batches.try_next().await? {
                passed_over.extend(prints(&rows)?);
            }
        }
        for file in 0..before.files.len() {
            let mut batches = before.read(file, before.all_columns());
            while let Some(rows) = batches.try_next().await? {
                self.sink.work.crew.check()?;
                let mut returns = Vec::new();
                for (print, batch) in
                    prints(&rows)?.into_iter().zip(rows.columns[identity[0]].as_string_view())
                {
                    let is_back = !passed_over.contains(&print) && batch.is_some_and(&wanted);
                    self.done.extend(is_back.then_some(print));
                    returns.push(is_back);
                }
                let rows = RecordBatch::try_new(schema.clone(), rows.columns)?;
                self.writer.push(filter_record_batch(&rows, &returns.into())?).await?;
            }
        }
        Ok(())
    }
}
