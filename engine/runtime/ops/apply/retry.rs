//! No increment reads a held row as new again, so a replay follows one whose dictionary or parents have changed.

use ingestia_common::error::Result;
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Status;
use ingestia_pipeline::session::Session;
use ingestia_project::project::Table;

use super::load::Load;
use crate::ops::replay;
use crate::options::Options;
use crate::transaction::run_with_retry;

/// The load's outcome, with the rows that the replay has released.
pub(super) async fn held_rows(
    table: &Table,
    session: Result<Session>,
    options: &Options,
    mut loaded: Outcome,
) -> Outcome {
    // A saved plan holds for one version of each table, and the executors of a dry run keep no file.
    let is_possible = options.reviewed.is_none() && !(options.dry_run && loaded.cluster_tasks.is_some());
    if !loaded.is_retry_due || loaded.error.is_some() || !is_possible {
        return loaded;
    }
    let replayed = replay::replay_open_rows(table, session.clone(), options).await;
    let filled = match replayed.is_fill_due && replayed.status == Status::Applied {
        true => Some(run_with_retry(table, session, options, Load { stream: None, rebuilds: false }).await),
        false => None,
    };
    let last = filled.as_ref().unwrap_or(&replayed);
    loaded.version = last.version.max(replayed.version).max(loaded.version);
    if replayed.status == Status::Applied {
        let (rows, released) = (&mut loaded.rows, replayed.rows);
        rows.read += released.read - released.quarantined;
        rows.inserted += released.inserted;
        rows.updated += released.updated;
        rows.unchanged += released.unchanged;
        rows.superseded += released.superseded;
        rows.deleted += released.deleted;
        rows.skipped += released.skipped;
        rows.removed += released.removed;
        loaded.status = Status::Applied;
        loaded.run_id = loaded.run_id.or(replayed.run_id.clone());
    }
    if let Some(fault) = last.diagnostics.iter().find(|fault| fault.is_error()) {
        let message = format!("the rows in quarantine could not be tried again: {}", fault.message);
        let mut warning =
            Diagnostic::warning(Code::PutOff, message).with_help("`quarantine replay` tells more");
        warning.table = Some(table.name());
        loaded.diagnostics.push(warning);
    }
    loaded
}
