//! Plans for review: what a run would do, and holding a run to a plan that was saved.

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

/// The steps of a table's next run, its pending files, and each change to the stored table with the
/// stored rows that would fail it. Writes nothing.
///
/// What would stop that run, such as a source that is not there yet, is told as a warning.
pub async fn plan(table: &Table, options: &Options) -> Result<Preview> {
    let (preview, _) = look_at(table, options, Upstream::default(), Purpose::Show).await?;
    let readers = Readers::around(slice::from_ref(table));
    let mut preview = readers.add_to(preview, table);
    impact::add([&mut preview], &readers.tables);
    Ok(preview)
}

/// The steps of a table's run, from its dictionary alone. The result is the same on any machine.
pub fn plan_offline(table: &Table) -> Result<Preview> {
    Ok(Readers::around(slice::from_ref(table)).add_to(declared(table)?, table))
}

/// A [`plan`] for each of the project's tables, in their order. Each reckons with the runs before it.
pub async fn plan_project(project: &Project, options: &Options) -> Vec<Result<Preview>> {
    let planned = walk(project, options, Purpose::Show).await;
    planned.into_iter().map(|planned| Ok(planned?.0)).collect()
}

/// A [`plan_offline`] for each of the project's tables, in their order.
pub fn plan_project_offline(project: &Project) -> Vec<Result<Preview>> {
    let readers = Readers::around(project.tables());
    project.tables().iter().map(|table| Ok(readers.add_to(declared(table)?, table))).collect()
}

/// Showing a plan tries the stored rows, and saving or verifying one hashes the pending files.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Show,
    Save,
    Verify,
}

pub type Planned = Result<(Preview, Option<PlanPreconditions>)>;

pub async fn walk(project: &Project, options: &Options, purpose: Purpose) -> Vec<Planned> {
    let readers = Readers::around(project.tables());
    let (mut planned, mut earlier) = (Vec::<Planned>::new(), Upstream::default());
    for table in project.tables() {
        let looked = look_at(table, options, earlier.read_by(table.plan()), purpose).await;
        earlier.note(table, looked.as_ref().map_or(Some(Effect::Stops), |(preview, _)| preview.effect));
        planned.push(looked.map(|(preview, preconditions)| (readers.add_to(preview, table), preconditions)));
    }
    impact::add(planned.iter_mut().flatten().map(|(preview, _)| preview), &readers.tables);
    planned
}

async fn look_at(table: &Table, options: &Options, upstream: Upstream, purpose: Purpose) -> Planned {
    let (table, options) = (table.clone(), options.clone());
    off_runtime(async move || {
        let mut planned_run = PlannedRun::of(&table, &options, &upstream).await?;
        let preconditions = match purpose {
            Purpose::Show => None,
            _ => Some(PlanPreconditions::planned_run(&planned_run, &upstream).await?),
        };
        let fails = purpose != Purpose::Verify
            && failing_rows::try_changes(&mut planned_run, &options, &upstream).await?;
        Ok((planned_run.conclude(&upstream, fails), preconditions))
    })
    .await
}
