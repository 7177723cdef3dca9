//! `quarantine replay` and `quarantine discard`, which close open quarantined rows.
//!
//! Both are a [`Replay`] operation in the commit loop, and `step` stages their changes to the quarantine. [`Reset`] is
//! the discard for a quarantine that is out of sync with its table.

mod operation;
mod reset;
mod step;
mod stored_already;

use ingestia_common::error::Result;
use ingestia_core::outcome::Outcome;
use ingestia_pipeline::quarantine::is_out_of_step;
use ingestia_pipeline::session::Session;
use ingestia_project::project::{Project, Table};

use self::operation::{Replay, ReplayMode};
use self::reset::Reset;
use crate::ops::quarantine::{Corrections, QuarantineFilter};
use crate::options::Options;
use crate::transaction::run_with_retry;

/// Loads a table's open rows under the current dictionary, as one run. With `from`, it loads only the rows in that
/// export, with their corrections. Rows that fail again stay open.
pub async fn replay_quarantine(
    table: &Table,
    filter: &QuarantineFilter,
    from: Option<&Corrections>,
    options: &Options,
) -> Outcome {
    run_replay(table, options.session(), filter, ReplayMode::Replay(from.cloned()), options).await
}

/// Replays every table of a project in dependency order, so that rows find the parent rows that were just released.
/// Calls `on_outcome` as each table ends.
pub async fn replay_quarantines(
    project: &Project,
    filter: &QuarantineFilter,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let session = options.session();
    let mut outcomes = Vec::new();
    for table in project.tables() {
        let outcome = run_replay(table, session.clone(), filter, ReplayMode::Replay(None), options).await;
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

pub(crate) async fn replay_open_rows(table: &Table, session: Result<Session>, options: &Options) -> Outcome {
    run_replay(table, session, &QuarantineFilter::default(), ReplayMode::Replay(None), options).await
}

/// Closes a table's open rows without loading them, as one run in which they count as skipped. With an empty filter, it
/// also resets a quarantine that is out of sync with its table.
pub async fn discard_quarantine(table: &Table, filter: &QuarantineFilter, options: &Options) -> Outcome {
    let outcome = run_replay(table, options.session(), filter, ReplayMode::Discard, options).await;
    if filter.is_empty() && outcome.diagnostics.iter().any(is_out_of_step) {
        return run_with_retry(table, options.session(), options, Reset).await;
    }
    outcome
}

async fn run_replay(
    table: &Table,
    session: Result<Session>,
    filter: &QuarantineFilter,
    mode: ReplayMode,
    options: &Options,
) -> Outcome {
    run_with_retry(table, session, options, Replay { mode, filter: filter.clone() }).await
}
