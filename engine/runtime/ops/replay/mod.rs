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

use self::operation::{Settle, Way};
use self::reset::Reset;
use crate::ops::quarantine::{Corrections, HeldFilter};
use crate::options::Options;
use crate::transaction::carry_out;

/// Loads a table's open rows under today's dictionary, as one run. With `from`, only the rows of that
/// export, as it corrects them. Rows that fail again stay open.
pub async fn replay_quarantine(
    table: &Table,
    filter: &HeldFilter,
    from: Option<&Corrections>,
    options: &Options,
) -> Outcome {
    settle(table, options.session(), filter, Way::Replay(from.cloned()), options).await
}

/// Replays every table of a project in the order of their references, so that rows find the parents
/// that were just released. Calls `on_outcome` as each ends.
pub async fn replay_quarantines(
    project: &Project,
    filter: &HeldFilter,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let (session, mut outcomes) = (options.session(), Vec::new());
    for table in project.tables() {
        let outcome = settle(table, session.clone(), filter, Way::Replay(None), options).await;
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

pub(crate) async fn replay_open_rows(table: &Table, session: Result<Session>, options: &Options) -> Outcome {
    settle(table, session, &HeldFilter::default(), Way::Replay(None), options).await
}

/// Closes a table's open rows without loading them, as one run in which they count as skipped.
/// With no filter, it also settles a quarantine that no longer fits its table.
pub async fn discard_quarantine(table: &Table, filter: &HeldFilter, options: &Options) -> Outcome {
    let outcome = settle(table, options.session(), filter, Way::Discard, options).await;
    if filter.is_empty() && outcome.diagnostics.iter().any(is_out_of_step) {
        return carry_out(table, options.session(), options, Reset).await;
    }
    outcome
}

async fn settle(
    table: &Table,
    session: Result<Session>,
    filter: &HeldFilter,
    way: Way,
    options: &Options,
) -> Outcome {
    carry_out(table, session, options, Settle { way, filter: filter.clone() }).await
}
