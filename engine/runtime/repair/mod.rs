//! `revert`: undoes one run in a new commit, and leaves what later runs have changed.
//!
//! A run's commit tells which files it swapped, and their difference which rows it took out and put in.
//! `course` chooses the runs to undo, `census` finds their rows, `decide` plays them backwards, and
//! `rewrite` streams the files. `books` and `held` do the same for the ledger and the quarantine.

mod books;
mod census;
mod course;
mod decide;
mod held;
mod holds;
mod lens;
mod marks;
mod refusals;
mod rewrite;

use std::sync::Arc;

use ingestia_core::diagnostic::Diagnostic;

use self::books::Books;
use self::census::Census;
use self::course::Course;
use self::holds::Holds;
use self::lens::Lens;
use crate::error::Result;
use crate::job::Job;
use crate::lake::{Storage, View};
use crate::ledger::{self, State};
use crate::options::Options;
use crate::outcome::{Outcome, Reverted};
use crate::project::Table;
use crate::run::{Attempt, Opened, Proposal, Run, Task, carry_out};
use crate::work::Work;

/// Undoes the inserts, updates and deletes of the run with this id, or this unique start of one.
///
/// Keys that later runs changed stay as they are, and are listed in [`Outcome::reverted`]. The run's
/// files are not loaded again until they change. A run that is reverted already leaves the table unchanged.
pub async fn revert(table: &Table, run_id: &str, options: &Options) -> Outcome {
    carry_out(table, Storage::new(options.dry_run), options, Revert(run_id.trim().to_lowercase())).await
}

struct Revert(String);

impl Task for Revert {
    fn operation(&self) -> Option<&'static str> {
        Some(course::REVERT)
    }

    async fn attempt(
        &self,
        run: &Run,
        opened: &Opened,
        work: Arc<Work>,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let state = opened.standing_state()?;
        let view = refusals::table_in_shape(opened, &state)?;
        let records = ledger::chain(&view.stored, |_| false).await?;
        let target = refusals::find_run(opened, &records, &self.0).await?;
        let Some(course) = Course::chart(opened, &records, target).await? else {
            let message = format!("run {} is reverted already", records[target].told.run_id);
            outcome.diagnostics.push(Diagnostic::warning("reverted_already", message));
            return Ok(Attempt::Ended);
        };
        let job = opened.repair_job(run, work);
        let attempt = async {
            let proposal = propose(opened, &job, view, &course, state, outcome).await?;
            run.land(opened, &job, proposal, outcome).await
        };
        let attempt = attempt.await;
        job.staging.discard().await;
        attempt
    }
}

async fn propose(
    opened: &Opened,
    job: &Job,
    view: &View,
    course: &Course<'_>,
    state: State,
    outcome: &mut Outcome,
) -> Result<Proposal<'static>> {
    let books = Books::undo(course, &opened.ledger);
    let holds = Holds::undo(job, course, &books).await?;
    let lens = Lens::new(job, course.records, &opened.ledger)?;
    let mut census = Census::take(&lens, view, course, &holds)?;
    let left = decide::play_back(&mut census, &lens, course, &books);
    let mut reverted = Reverted { run_id: course.target().told.run_id.clone(), ..Reverted::default() };
    left.list(&lens, view, course, &mut reverted).await?;

    let (staged, removed) = rewrite::rewrite(&lens, view, course, &census, &mut reverted).await?;
    if reverted.restored > 0 {
        refusals::check_constraints(opened, job, view, &staged, &state)?;
    }
    let watermark = match state.watermark.clone() {
        Some(watermark) => {
            let marks = [marks::written(&lens, view, course)?, holds.marks.clone()].concat();
            Some(watermark.withholding(job, marks).await?)
        }
        None => None,
    };
    let state = State {
        watermark,
        quarantine: held::undo(job, course, &books, &mut reverted).await?,
        tombstones: holds.store(job).await?,
        undone: course.undone(),
        complete: course.is_wholesale(),
        batches: books.restated(),
        ..state
    };
    outcome.diagnostics.extend(course.doubts(&books).filter(|_| !job.plan.delete_missing));
    (outcome.rows.removed, outcome.reverted) = (removed, Some(reverted));
    Ok(Proposal { staged, state, definition: None, operation: None })
}
