//! `apply`: loads tables from their sources. A dry run takes the same path.
//!
//! [`apply`] runs a project's tables as `schedule` allows. Each table is one [`Load`] operation in the commit loop,
//! [`run_with_retry`]. `load` lists the source and selects the pending inputs. `attempt` runs them through the pipeline
//! and prepares the commit, once `removals` has enforced `table.max_removed`. After an incremental load, `retry`
//! replays the quarantined rows that may pass now.

mod attempt;
mod load;
mod removals;
mod retry;
mod schedule;

use arrow::array::RecordBatchReader;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, Status};
use ingestia_pipeline::session::Session;
use ingestia_project::project::{Project, Table};
use ingestia_sources::split::SourceFile;
use ingestia_sources::stream::stream_file;

use self::load::Load;
use self::schedule::Schedule;
use crate::options::Options;
use crate::transaction::run_with_retry;

/// Runs every table of a project after the tables that it depends on, and up to [`Options::jobs`] at once. A table that
/// is rejected or fails blocks only the tables that depend on it.
///
/// `on_outcome` is called for each table in the project's order, once it and all the tables before it have ended.
pub async fn apply(
    project: &Project,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let session = options.session();
    let tables = project.tables();
    let mut schedule = Schedule::new(tables, options);
    let mut running = FuturesUnordered::new();
    let mut ended: Vec<Option<Outcome>> = vec![None; tables.len()];
    let mut reported = 0;
    loop {
        for (at, share) in schedule.start() {
            let table = &tables[at];
            let has_failed =
                |outcome: &&Outcome| !matches!(outcome.status, Status::Applied | Status::Unchanged);
            let blocker = schedule.inputs_of(at).filter_map(|input| ended[input].as_ref()).find(has_failed);
            let not_run = not_run(table, blocker, options);
            let session = session.clone().map(|session| session.of_table(at, share));
            running.push(async move {
                (
                    at,
                    if let Some(outcome) = not_run {
                        outcome
                    } else {
                        run(table, session, None, options).await
                    },
                )
            });
        }
        let Some((at, outcome)) = running.next().await else { return ended.into_iter().flatten().collect() };
        let lacks_memory = |diagnostic: &Diagnostic| diagnostic.is_any(&[Code::OutOfMemory]);
        if !schedule.end(at, outcome.error.is_some() && outcome.diagnostics.iter().any(lacks_memory)) {
            options.violations.iter().for_each(|log| log.forget_table(at));
            continue;
        }
        ended[at] = Some(outcome);
        while let Some(Some(outcome)) = ended.get(reported) {
            on_outcome(outcome);
            reported += 1;
        }
    }
}

/// Returns the outcome of a table that must not run, because the call was stopped or an input did not commit.
fn not_run(table: &Table, blocker: Option<&Outcome>, options: &Options) -> Option<Outcome> {
    if options.stop.is_requested() {
        let interrupted = Error::not_started();
        let mut outcome = blocked(table, options, interrupted.diagnostics());
        outcome.error = Some(interrupted.kind());
        return Some(outcome);
    }
    let message = format!("not run, because {} did not commit", blocker?.table);
    Some(blocked(table, options, &[Diagnostic::warning(Code::Blocked, message)]))
}

/// Loads one table from its declared source, or from [`Options::source`].
///
/// The work runs on dedicated threads, so dropping the future does not cancel it.
pub async fn ingest(table: &Table, options: &Options) -> Outcome {
    run(table, options.session(), None, options).await
}

/// Loads one table from Arrow batches, which are bound, converted and checked as a file's rows are.
/// `name` becomes their `_source_file`.
///
/// The batches can be read only once, so the run fails if another writer commits meanwhile.
pub async fn ingest_batches(
    table: &Table,
    name: &str,
    batches: impl RecordBatchReader + Send + 'static,
    options: &Options,
) -> Outcome {
    let stream = stream_file(name.to_owned(), Box::new(batches));
    run(table, options.session(), Some(stream), options).await
}

/// Loads one table, from `stream` if there is one, then replays its quarantine if a retry is due.
pub(crate) async fn run(
    table: &Table,
    session: Result<Session>,
    stream: Option<SourceFile>,
    options: &Options,
) -> Outcome {
    let loaded =
        run_with_retry(table, session.clone(), options, Load { stream, rebuilds: options.rebuild }).await;
    retry::replay_if_due(table, session, options, loaded).await
}

/// The outcome of a table that was not run.
fn blocked(table: &Table, options: &Options, why: &[Diagnostic]) -> Outcome {
    let mut outcome = Outcome::new(table.name(), options.dry_run);
    outcome.status = Status::Blocked;
    outcome.diagnostics = why.to_vec();
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}
