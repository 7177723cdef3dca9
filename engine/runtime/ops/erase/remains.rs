//! Reports where a table may still hold the person, although every matching row is gone.

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{OnChangedFile, Plan, WriteMode};
use ingestia_core::words::listed;
use ingestia_pipeline::table_state::TableState;

use super::removal::RemovalState;

/// Whether a changed source adds rows to the table, and replaces none.
pub(super) fn only_appends(plan: &Plan) -> bool {
    plan.write_mode == WriteMode::Append && plan.source.on_changed_file != OnChangedFile::Replace
}

/// Whether a table that reads the lake has sensitive columns, and keeps rows that its source no longer gives.
pub(super) fn keeps_sensitive_history(plan: &Plan) -> bool {
    let keeps_rows = match plan.write_mode {
        WriteMode::Scd2 => true,
        WriteMode::Merge => plan.keeps_missing,
        _ => only_appends(plan) && plan.source.query.is_some(),
    };
    keeps_rows && plan.masked().contains(&true)
}

pub(super) fn warnings(table_state: &TableState, removed: &RemovalState) -> Vec<Diagnostic> {
    let plan = table_state.plan();
    let name = &plan.table;
    let key = listed(&Vec::from_iter(plan.key().iter().map(|&column| &plan.columns[column].name)));
    let key = if plan.key().is_empty() { "their id".to_owned() } else { key };
    let may_remain = |what: &str| {
        Diagnostic::warning(Code::MayRemain, format!("{name} {what}"))
            .with_help(format!("to be sure that the person is gone, erase by {key} too"))
    };
    let mut warnings = Vec::new();
    if removed.journal.keys_return {
        warnings
            .push(may_remain("has keys that also have rows upstream which did not match, and those stay"));
    }
    if removed.quarantined.has_unknown_rows {
        warnings.push(may_remain("has closed quarantine rows that have lost the matched values"));
    }
    if removed.journal.is_unlinked && table_state.stored.is_some() && keeps_sensitive_history(plan) {
        let message = format!(
            "{name} keeps earlier sensitive values, and the upstream files that would show which are the person's are gone"
        );
        warnings.push(Diagnostic::warning(Code::UnlinkedHistory, message).with_help(format!(
            "look for the person with `query`, and erase those rows with `--table {name}`; then run this with \
             `--keep-unlinked`"
        )));
    }
    warnings
}
