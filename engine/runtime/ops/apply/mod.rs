//! `apply`: loads tables from their sources. A dry run takes the same path.
//!
//! [`apply`] runs a project's tables in dependency order. Each table is one [`Load`] operation in the commit loop,
//! [`run_with_retry`]. `load` lists the source and selects the pending inputs. `attempt` runs them through the pipeline
//! and prepares the commit, once `removals` has enforced `table.max_removed`. After an incremental load, `retry`
//! replays the quarantined rows that may pass now.

mod attempt;
mod load;
mod removals;
mod retry;

use arrow::array::RecordBatchReader;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, Status};
use ingestia_pipeline::session::Session;
use ingestia_project::project::{Project, Table};
use ingestia_sources::split::SourceFile;
use ingestia_sources::stream::stream_file;

use self::load::Load;
use crate::options::Options;
use crate::transaction::run_with_retry;

/// Runs every table of a project in dependency order, and calls `on_outcome` as each one ends. A table that is rejected
/// or fails blocks only the tables that depend on it.
pub async fn apply(
    project: &Project,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let session = options.session();
    let mut outcomes: Vec<Outcome> = Vec::new();
    for table in project.tables() {
        let blocker = project.tables().iter().zip(&outcomes).find(|(earlier, outcome)| {
            !matches!(outcome.status, Status::Applied | Status::Unchanged)
                && table.plan().references().iter().any(|needed| {
                    needed.matches(&earlier.plan().table)
                        || needed.matches(&earlier.plan().table.quarantine())
                })
        });
        let outcome = match blocker {
            _ if options.stop.is_requested() => {
                let interrupted = Error::not_started();
                let mut outcome = blocked(table, options, interrupted.diagnostics());
                outcome.error = Some(interrupted.kind());
                outcome
            }
            Some((_, blocker)) => {
                let message = format!("not run, because {} did not commit", blocker.table);
                blocked(table, options, &[Diagnostic::warning(Code::Blocked, message)])
            }
            None => run(table, session.clone(), None, options).await,
        };
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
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
