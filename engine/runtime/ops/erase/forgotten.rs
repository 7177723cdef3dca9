//! Handles the rows that a table has *forgotten*: a run changed or removed them, and their files are gone.
//!
//! Such rows may have been the person's, and a downstream table may still hold what it computed from them.

use std::collections::HashMap;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{OnChangedFile, Plan, WriteMode};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log::{self, ERASE};

/// Whether the table may have had rows that no file in its folder has any more, apart from erased ones.
pub(super) async fn has_forgotten(table_state: &TableState) -> Result<bool> {
    let Some(reader) = &table_state.stored else { return Ok(false) };
    let runs = run_log::readable_chain(&reader.snapshot, |_| false).await?;
    let runs = HashMap::<_, _>::from_iter(runs.iter().map(|run| (run.summary.version, &run.summary)));
    for version in 1..=reader.snapshot.version() {
        let loses_rows = match runs.get(&Some(version)) {
            Some(run) => run.operation != ERASE && run.rows.updated + run.rows.deleted + run.rows.removed > 0,
            None => !table_state.store.commit_info(version).await?.is_some_and(|info| info.is_maintenance()),
        };
        if loses_rows && table_state.store.entry(version).await?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a changed source adds rows to the table, and replaces none.
pub(super) fn only_appends(plan: &Plan) -> bool {
    plan.write_mode == WriteMode::Append && plan.source.on_changed_file != OnChangedFile::Replace
}

/// Whether a table that reads the lake keeps rows that its source no longer gives.
pub(super) fn keeps_history(plan: &Plan) -> bool {
    match plan.write_mode {
        WriteMode::Scd2 => true,
        WriteMode::Merge => plan.keeps_missing,
        _ => only_appends(plan) && plan.source.query.is_some(),
    }
}

/// Returns the warning for a table whose history may hold values of rows that an upstream table has forgotten.
pub(super) fn unlinked_warning(plan: &Plan) -> Option<Diagnostic> {
    let name = &plan.table;
    let message = format!(
        "{name} keeps earlier texts or sensitive values, and the upstream files that would show which are the \
         person's are gone"
    );
    let help =
        format!("look for the person there with `query`, and erase each such value with `--table {name}`");
    keeps_history(plan).then(|| Diagnostic::warning(Code::UnlinkedHistory, message).with_help(help))
}
