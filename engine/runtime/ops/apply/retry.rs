//! Replays quarantined rows after an incremental load.
//!
//! No later increment reads a quarantined row as new. So a replay follows the load when the dictionary or a parent
//! table has changed.

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, Status};
use ingestia_pipeline::session::Session;
use ingestia_project::project::Table;

use super::load::Load;
use crate::ops::replay;
use crate::options::Options;
use crate::transaction::run_with_retry;

/// Replays the open rows if a retry is due, and adds the released rows to the load's outcome.
pub(super) async fn replay_if_due(
    table: &Table,
    session: Result<Session>,
    options: &Options,
    mut loaded: Outcome,
) -> Outcome {
    // A saved plan is valid for only one version of each table, and in a dry run the executors keep no files.
    let is_possible = options.reviewed.is_none() && !(options.dry_run && loaded.cluster_tasks.is_some());
    if !loaded.is_retry_due || loaded.error.is_some() || !is_possible {
        return loaded;
    }
    let replayed = replay::replay_open_rows(table, session.clone(), options).await;
    let filled = if replayed.is_fill_due && replayed.status == Status::Applied {
        Some(run_with_retry(table, session, options, Load { stream: None, rebuilds: false }).await)
    } else {
        None
    };
    let last = filled.as_ref().unwrap_or(&replayed);
    loaded.version = last.version.max(replayed.version).max(loaded.version);
    if replayed.status == Status::Applied {
        let rows = &mut loaded.rows;
        let released = replayed.rows;
        rows.read += released.read - released.quarantined;
        rows.inserted += released.inserted;
        rows.updated += released.updated;
        rows.unchanged += released.unchanged;
        rows.superseded += released.superseded;
        rows.deleted += released.deleted;
        rows.skipped += released.skipped;
        rows.filtered += released.filtered;
        rows.removed += released.removed;
        loaded.status = Status::Applied;
        loaded.run_id = loaded.run_id.or(replayed.run_id.clone());
    }
    if let Some(diagnostic) = last.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        let message = format!("the rows in quarantine could not be replayed: {}", diagnostic.message);
        let mut warning =
            Diagnostic::warning(Code::Deferred, message).with_help("`quarantine replay` shows the details");
        warning.table = Some(table.name());
        loaded.diagnostics.push(warning);
    }
    loaded
}
