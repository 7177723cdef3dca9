//! A revert's quarantine step: the run's open rows go, and the rows that it settled are back as they were.

use std::collections::HashSet;

use super::books::Books;
use super::course::{Course, REBUILD, Role, Step};
use super::refusals;
use crate::error::Result;
use crate::job::Job;
use crate::lake::{Entry, View};
use crate::ledger::{QuarantineStep, Record, Sweep};
use crate::outcome::Reverted;
use crate::quarantine::{self, Reopening, Settled};

pub(super) async fn undo(
    job: &Job,
    course: &Course<'_>,
    books: &Books,
    reverted: &mut Reverted,
) -> Result<QuarantineStep> {
    let (target, mut step) = (course.target(), QuarantineStep::default());
    let Some(view) = quarantine::open(&job.quarantine).await? else { return Ok(step) };
    let mut withdrawn = Vec::from_iter(books.withdrawn.iter().cloned());
    withdrawn.sort();
    step.sweep = match target.told.operation == REBUILD {
        true => Some(Sweep::All),
        false => (!withdrawn.is_empty()).then_some(Sweep::Batches(withdrawn)),
    };
    let mut commits = Vec::new();
    for undone in course.steps.iter().filter(|step| has_settled_rows(job, course, step)) {
        let is_target = undone.role == Role::Target;
        // An overwrite judges anew the rows of each file that it reads.
        let later = course.loads_after(undone.run).filter(|_| job.plan.replaces_partitions());
        let reread: HashSet<_> =
            later.flat_map(|load| &load.told.files).map(|read| read.file.as_str()).collect();
        let wanted = |batch: &str, file: &str| {
            !reread.contains(file) && if is_target { books.is_live(batch) } else { books.is_revived(batch) }
        };
        match commit_of(&view, &course.records[undone.run]).await? {
            Some(entry) => commits.push((is_target, Settled::by(entry, &view, &job.work, wanted).await?)),
            None if !is_target => {}
            // The rows that the run settled would be neither in the table nor in quarantine.
            None => return Err(refusals::vacuumed(target)),
        }
    }
    let mut reopening = Reopening::new(&view, commits.iter().map(|(_, commit)| commit), &job.work).await?;
    for (is_target, commit) in commits {
        if !reopening.take_back(commit) && is_target {
            return Err(refusals::settled_since(target));
        }
    }
    reverted.reopened = reopening.opened();
    let sink = quarantine::sink(&job.quarantine, &job.work, &job.staging);
    reopening.stage(&view, &sink).await?;
    Ok(QuarantineStep { reopened: sink.finish()?, ..step })
}

/// Whether the step changed earlier quarantined rows, which no overwrite of the table has judged anew since.
fn has_settled_rows(job: &Job, course: &Course, step: &Step) -> bool {
    let own = &course.records[step.run].state.quarantine;
    (own.sweep.is_some() || !own.reopened.is_empty())
        && !matches!(step.role, Role::Replay { .. })
        && (!job.plan.replaces_table() || course.loads_after(step.run).next().is_none())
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
