//! A table's recent runs, and each rule's results in them.

use serde::Serialize;

use super::{CatalogRun, CatalogTable};
use crate::outcome::Status;
use crate::report::conclusion::Tone;
use crate::words::{counted, number, share};

/// A short status text and its colour.
#[derive(Serialize)]
pub(super) struct Badge {
    pub tone: Tone,
    pub text: String,
}

fn badge(tone: Tone, text: impl Into<String>) -> Badge {
    Badge { tone, text: text.into() }
}

pub(super) fn runs(table: &CatalogTable) -> &[CatalogRun] {
    table.runs.as_deref().unwrap_or_default()
}

/// Returns the status of the latest informative run. A run that read no rows, such as a change of description, says
/// nothing about the data.
pub(super) fn health(table: &CatalogTable) -> Badge {
    let informative = runs(table).iter().rfind(|run| run.rows.read > 0 || run.status != Status::Applied);
    match (informative.or(runs(table).last()), &table.runs) {
        (Some(run), _) => verdict(run),
        (None, Some(_)) => badge(Tone::Quiet, "Not loaded yet"),
        (None, None) => badge(Tone::Quiet, "Runs not read"),
    }
}

fn verdict(run: &CatalogRun) -> Badge {
    let failed = run.failed.values().filter(|failed| **failed > 0).count() as u64;
    match (run.status, run.rows.quarantined + run.rows.skipped) {
        (Status::Applied, _) if run.undone => badge(Tone::Quiet, "Reverted"),
        (Status::Applied, 0) if run.rows.read == 0 => badge(Tone::Good, "Applied"),
        (Status::Applied, 0) if failed == 0 => badge(Tone::Good, "Every rule passed"),
        (Status::Applied, 0) => badge(Tone::Warn, format!("{} failed", counted(failed, "rule"))),
        (Status::Applied, aside) => badge(Tone::Warn, format!("{} set aside", counted(aside, "row"))),
        _ => badge(Tone::Bad, "Rejected"),
    }
}

pub(super) fn when(run: &CatalogRun) -> String {
    run.started.format("%Y-%m-%d %H:%M UTC").to_string()
}

#[derive(Serialize)]
pub(super) struct RunView<'a> {
    started: String,
    operation: &'a str,
    verdict: Badge,
    version: Option<u64>,
    /// The counts of rows read, written, and quarantined or skipped.
    rows: [String; 3],
}

/// Newest first.
pub(super) fn run_views(table: &CatalogTable) -> Vec<RunView<'_>> {
    let view = |run| RunView {
        started: when(run),
        operation: &run.operation,
        verdict: verdict(run),
        version: run.version,
        rows: [run.rows.read, run.rows.inserted + run.rows.updated, run.rows.quarantined + run.rows.skipped]
            .map(number),
    };
    runs(table).iter().rev().map(view).collect()
}

#[derive(Serialize)]
pub(super) struct RuleHistory {
    latest: Option<Badge>,
    /// Oldest first.
    history: Vec<Badge>,
}

/// Returns a rule's results in the runs that read rows. `counts_rows` is false for a rule that counts files or runs.
pub(super) fn record(table: &CatalogTable, rule: &str, counts_rows: bool, is_built_in: bool) -> RuleHistory {
    let result = |run: &CatalogRun| {
        // A built-in check is in a run's record only if it failed.
        let failed = run.failed.get(rule).copied().or(is_built_in.then_some(0))?;
        let tone = if run.status == Status::Applied { Tone::Warn } else { Tone::Bad };
        Some(match failed {
            0 if run.rows.read == 0 => return None,
            0 => badge(Tone::Good, "Passed"),
            _ if !counts_rows || run.rows.read == 0 => badge(tone, "Failed"),
            _ => badge(tone, format!("{} ({})", counted(failed, "row"), share(failed, run.rows.read))),
        })
    };
    let dated = |run| result(run).map(|result| badge(result.tone, format!("{}: {}", when(run), result.text)));
    RuleHistory {
        latest: runs(table).iter().rev().find_map(result),
        history: runs(table).iter().filter_map(dated).collect(),
    }
}
