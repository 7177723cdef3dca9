//! A table's recent runs, and how each rule has fared in them.

use serde::Serialize;

use super::{CatalogRun, CatalogTable};
use crate::outcome::Status;
use crate::report::verdict::Tone;
use crate::report::words::{counted, number, share};

/// A few words, and their colour.
#[derive(Serialize)]
pub(super) struct Mark {
    pub tone: Tone,
    pub text: String,
}

fn mark(tone: Tone, text: impl Into<String>) -> Mark {
    Mark { tone, text: text.into() }
}

pub(super) fn runs(table: &CatalogTable) -> &[CatalogRun] {
    table.runs.as_deref().unwrap_or_default()
}

/// How the latest run went. One that read nothing, such as a new description's, says nothing of the rows.
pub(super) fn health(table: &CatalogTable) -> Mark {
    let telling = runs(table).iter().rfind(|run| run.rows.read > 0 || run.status != Status::Applied);
    match (telling.or(runs(table).last()), &table.runs) {
        (Some(run), _) => verdict(run),
        (None, Some(_)) => mark(Tone::Quiet, "Not loaded yet"),
        (None, None) => mark(Tone::Quiet, "Runs not read"),
    }
}

fn verdict(run: &CatalogRun) -> Mark {
    let failed = run.failed.values().filter(|failed| **failed > 0).count() as u64;
    match (run.status, run.rows.quarantined + run.rows.skipped) {
        (Status::Applied, _) if run.undone => mark(Tone::Quiet, "Reverted"),
        (Status::Applied, 0) if run.rows.read == 0 => mark(Tone::Good, "Applied"),
        (Status::Applied, 0) if failed == 0 => mark(Tone::Good, "Every rule passed"),
        (Status::Applied, 0) => mark(Tone::Warn, format!("{} failed", counted(failed, "rule"))),
        (Status::Applied, aside) => mark(Tone::Warn, format!("{} set aside", counted(aside, "row"))),
        _ => mark(Tone::Bad, "Rejected"),
    }
}

pub(super) fn when(run: &CatalogRun) -> String {
    run.started.format("%Y-%m-%d %H:%M UTC").to_string()
}

#[derive(Serialize)]
pub(super) struct RunView<'a> {
    started: String,
    operation: &'a str,
    verdict: Mark,
    version: Option<u64>,
    /// Read, written, and set aside.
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
pub(super) struct Record {
    latest: Option<Mark>,
    /// Oldest first.
    history: Vec<Mark>,
}

/// How a rule fared in the runs that read rows. `of_rows`: it counts rows, rather than files or runs.
pub(super) fn record(table: &CatalogTable, rule: &str, of_rows: bool, is_built_in: bool) -> Record {
    let result = |run: &CatalogRun| {
        // A built-in check is in a run's record only if it failed.
        let failed = run.failed.get(rule).copied().or(is_built_in.then_some(0))?;
        let tone = if run.status == Status::Applied { Tone::Warn } else { Tone::Bad };
        Some(match failed {
            0 if run.rows.read == 0 => return None,
            0 => mark(Tone::Good, "Passed"),
            _ if !of_rows || run.rows.read == 0 => mark(tone, "Failed"),
            _ => mark(tone, format!("{} ({})", counted(failed, "row"), share(failed, run.rows.read))),
        })
    };
    let dated = |run| result(run).map(|result| mark(result.tone, format!("{}: {}", when(run), result.text)));
    Record {
        latest: runs(table).iter().rev().find_map(result),
        history: runs(table).iter().filter_map(dated).collect(),
    }
}
