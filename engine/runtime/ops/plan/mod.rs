//! `plan`: previews what a run would do, and checks a run against a saved plan.
//!
//! For each table, a [`PlannedRun`] takes the first steps of a run and stops before it reads a row. `failing_rows`
//! validates the stored rows against the changes, and `flow` and `impact` add the effects on other tables. The result
//! is a [`Preview`]. `save` and `stale` make and verify saved plans, and `base` compares two checkouts.

mod base;
mod failing_rows;
mod flow;
mod impact;
mod planned_run;
mod preview;
mod save;
mod stale;

use std::slice;

use ingestia_common::error::Result;
use ingestia_common::workers::off_runtime;
use ingestia_project::project::{Project, Table};

pub use self::base::{Comparison, compare};
use self::flow::{Effect, Readers, Upstream};
pub use self::impact::{AffectedColumn, AffectedConsumer};
use self::planned_run::{PlannedRun, declared};
pub use self::preview::{InheritedMark, PendingFile, Preview};
use crate::options::Options;
use crate::saved_plan::PlanPreconditions;

/// Returns the steps of a table's next run, its pending files, and each change to the stored table with the stored rows
/// that would fail it. Writes nothing.
///
/// A problem that would stop the run, such as a missing source, is reported as a warning.
///
/// # Errors
///
/// Fails if the options are invalid, if the stored table cannot be opened or read, or if the call is cancelled.
pub async fn plan(table: &Table, options: &Options) -> Result<Preview> {
    let (preview, _) = plan_table(table, options, Upstream::default(), Purpose::Show).await?;
    let readers = Readers::around(slice::from_ref(table));
    let mut preview = readers.add_to(preview, table);
    impact::add([&mut preview], &readers.tables);
    Ok(preview)
}

/// Returns the steps of a table's run, from its dictionary alone. The result is the same on any machine.
///
/// # Errors
///
/// Fails if the run cannot be set up for an empty table. No lake or source is read.
pub fn plan_offline(table: &Table) -> Result<Preview> {
    Ok(Readers::around(slice::from_ref(table)).add_to(declared(table)?, table))
}

/// Returns a [`plan`] for each of the project's tables, in order. Each plan accounts for the runs before it.
pub async fn plan_project(project: &Project, options: &Options) -> Vec<Result<Preview>> {
    let planned = walk(project, options, Purpose::Show).await;
    planned.into_iter().map(|planned| Ok(planned?.0)).collect()
}

/// A [`plan_offline`] for each of the project's tables, in their order.
pub fn plan_project_offline(project: &Project) -> Vec<Result<Preview>> {
    let readers = Readers::around(project.tables());
    project.tables().iter().map(|table| Ok(readers.add_to(declared(table)?, table))).collect()
}

/// Why a plan is made. `Show` and `Save` validate the stored rows. `Save` and `Verify` hash the pending files.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Show,
    Save,
    Verify,
}

/// A table's preview, with its preconditions unless the plan is only shown.
pub type PlanResult = Result<(Preview, Option<PlanPreconditions>)>;

/// Plans each of the project's tables in order, and passes each table's effect on to the later ones.
pub async fn walk(project: &Project, options: &Options, purpose: Purpose) -> Vec<PlanResult> {
    let readers = Readers::around(project.tables());
    let mut planned = Vec::<PlanResult>::new();
    let mut earlier = Upstream::default();
    for table in project.tables() {
        let result = plan_table(table, options, earlier.read_by(table.plan()), purpose).await;
        earlier.note(table, result.as_ref().map_or(Some(Effect::Stops), |(preview, _)| preview.effect));
        planned.push(result.map(|(preview, preconditions)| (readers.add_to(preview, table), preconditions)));
    }
    impact::add(planned.iter_mut().flatten().map(|(preview, _)| preview), &readers.tables);
    planned
}

async fn plan_table(table: &Table, options: &Options, upstream: Upstream, purpose: Purpose) -> PlanResult {
    let table = table.clone();
    let options = options.clone();
    off_runtime(async move || {
        let mut planned_run = PlannedRun::of(&table, &options, &upstream).await?;
        let preconditions = match purpose {
            Purpose::Show => None,
            _ => Some(PlanPreconditions::planned_run(&planned_run, &upstream).await?),
        };
        let fails = purpose != Purpose::Verify
            && failing_rows::check_changes(&mut planned_run, &options, &upstream).await?;
        Ok((planned_run.conclude(&upstream, fails), preconditions))
    })
    .await
}
