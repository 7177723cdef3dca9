//! One table's run, from its dictionary to its commit. A dry run takes the same path.

mod attempt;
mod extract;
mod input;
mod inputs;
mod load;
mod loaded;
mod loading;
mod losses;
mod marks;
mod moves;
mod opened;
mod ordering;
mod path_index;
mod pending;
mod pipeline;
pub(crate) mod preview;
mod rebuild;
mod relocation;
mod removals;
mod replay;
mod retry;
mod snapshots;
mod upstream;

use arrow::array::RecordBatchReader;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::Status;

pub(crate) use self::attempt::{Attempt, Proposal, Run, Task, carry_out};
pub(crate) use self::extract::is_extract;
pub(crate) use self::input::{Input, Novelty};
pub(crate) use self::inputs::list;
use self::load::Load;
pub(crate) use self::load::{furnished, replacing};
pub(crate) use self::opened::Opened;
pub(crate) use self::pipeline::{Done, Pipeline, Staged, carries};
pub(crate) use self::replay::{Release, release};
pub(crate) use self::upstream::{QUERY, after_erasure, tables_of};
use crate::error::{Error, Result};
use crate::lake::Storage;
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::{Project, Table};
use crate::source::SourceFile;

/// Runs every table of a project in the order of their references, and calls `on_outcome` as each
/// ends. A table that does not land blocks only those that depend on it.
pub async fn apply(
    project: &Project,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let storage = Storage::new(options.dry_run);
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
            _ if options.stop.is_requested() => not_started(table, options),
            Some((_, blocker)) => blocked(table, options, &blocker.table),
            None => run(table, storage.clone(), None, options).await,
        };
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

/// Loads one table from its declared source, or from [`Options::source`].
///
/// The work runs on threads of its own, so dropping the future does not stop it.
pub async fn ingest(table: &Table, options: &Options) -> Outcome {
    run(table, Storage::new(options.dry_run), None, options).await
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
    let stream = SourceFile::stream(name.to_owned(), Box::new(batches));
    run(table, Storage::new(options.dry_run), Some(stream), options).await
}

pub(crate) async fn run(
    table: &Table,
    storage: Result<Storage>,
    stream: Option<SourceFile>,
    options: &Options,
) -> Outcome {
    let loaded = carry_out(table, storage.clone(), options, Load { stream, rebuilds: options.rebuild }).await;
    retry::held_rows(table, storage, options, loaded).await
}

fn blocked(table: &Table, options: &Options, blocker: &str) -> Outcome {
    let mut diagnostic = Diagnostic::warning("blocked", format!("not run, because {blocker} did not land"));
    diagnostic.table = Some(table.name());
    Outcome { status: Status::Blocked, diagnostics: vec![diagnostic], ..Outcome::new(table, options) }
}

fn not_started(table: &Table, options: &Options) -> Outcome {
    let mut outcome = Outcome::new(table, options).stopped_by(&Error::not_started());
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    Outcome { status: Status::Blocked, ..outcome }
}
