//! Replay and discard, as runs.

mod operation;
mod reset;
mod step;
mod stored_already;

use ingestia_common::error::Result;
use ingestia_common::outcome::Outcome;
use ingestia_pipeline::quarantine::is_out_of_step;
use ingestia_pipeline::session::Session;
use ingestia_project::project::{Project, Table};

use self::operation::{Replay, ReplayMode};
use self::reset::Reset;
use crate::ops::quarantine::{Corrections, QuarantineFilter};
use crate::options::Options;
use crate::transaction::run_with_retry;

/// Loads a table's open rows under today's dictionary, as one run. With `from`, only the rows of that
/// export, as it corrects them. Rows that fail again stay open.
pub async fn replay_quarantine(
    table: &Table,
    filter: &QuarantineFilter,
    from: Option<&Corrections>,
    options: &Options,
) -> Outcome {
    settle(table, options.session(), filter, ReplayMode::Replay(from.cloned()), options).await
}

/// Replays every table of a project in the order of their references, so that rows find the parents
/// that were just released. Calls `on_outcome` as each ends.
pub async fn replay_quarantines(
    project: &Project,
    filter: &QuarantineFilter,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let (session, mut outcomes) = (options.session(), Vec::new());
    for table in project.tables() {
        let outcome = settle(table, session.clone(), filter, ReplayMode::Replay(None), options).await;
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

pub(crate) async fn replay_open_rows(table: &Table, session: Result<Session>, options: &Options) -> Outcome {
    settle(table, session, &QuarantineFilter::default(), ReplayMode::Replay(None), options).await
}

/// Closes a table's open rows without loading them, as one run in which they count as skipped.
/// With no filter, it also settles a quarantine that no longer fits its table.
pub async fn discard_quarantine(table: &Table, filter: &QuarantineFilter, options: &Options) -> Outcome {
    let outcome = settle(table, options.session(), filter, ReplayMode::Discard, options).await;
    if filter.is_empty() && outcome.diagnostics.iter().any(is_out_of_step) {
        return run_with_retry(table, options.session(), options, Reset).await;
    }
    outcome
}

async fn settle(
    table: &Table,
    session: Result<Session>,
    filter: &QuarantineFilter,
    way: ReplayMode,
    options: &Options,
) -> Outcome {
    run_with_retry(table, session, options, Replay { way, filter: filter.clone() }).await
}
