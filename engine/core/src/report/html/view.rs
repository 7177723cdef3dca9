//! Builds the template context of a report and its tables. Text is worded and truncated here, and the templates escape
//! it.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::rule;
use crate::diagnostic::Diagnostic;
use crate::outcome::{FileResult, RuleResult, Status};
use crate::report::conclusion::Tone;
use crate::report::detail::Detail;
use crate::report::model::{Report, Subject, TableReport, errors_first};
use crate::words::{clipped, counted, inert, number, place, share, spans};

const MAX_TEXT_CHARS: usize = 400;
const MAX_MESSAGE_CHARS: usize = 1500;
/// The minimum width of a segment of the bar, in per cent, so that one row in a million is visible.
const MIN_SEGMENT_WIDTH: f64 = 0.8;

pub(super) fn report(report: &Report, detail: Detail) -> Value {
    let tables = detail.tables(report);
    let has_failures = report.tables.iter().any(|table| !table.failed_rules().is_empty());
    json!({
        "kind": match report.subject {
            Subject::Check => "Check of stored rows",
            Subject::Load if report.is_dry_run() => "Dry run",
            Subject::Load => "Load report",
        },
        "version": env!("CARGO_PKG_VERSION"),
        "single": report.tables.len() == 1,
        "verdict": report.verdict(),
        "problems": problems(&errors_first(&report.diagnostics), detail),
        "tables": Vec::from_iter(tables.iter().map(|one| table(one, report.subject, detail))),
        "more": more(report.tables.len(), tables.len(), "table"),
        "rest": Vec::from_iter(report.rest().into_iter().filter(|_| has_failures).map(prose)),
    })
}

fn table(table: &TableReport, subject: Subject, detail: Detail) -> Value {
    let failed = table.failed_rules();
    let (explained, named) = failed.split_at(failed.len().min(detail.explained));
    let passed: Vec<_> = table.outcome.rules.iter().filter(|rule| rule.failed == 0).collect();
    let lines = |rules: &[&RuleResult], room: usize| {
        let shown = rules.iter().take(room).enumerate();
        let shown: Vec<_> = shown.map(|(at, one)| rule::line(table, one, at < detail.explained)).collect();
        json!({"all": number(rules.len() as u64), "more": more(rules.len(), shown.len(), "rule"), "shown": shown})
    };
    let changes = table
        .outcome
        .changes
        .iter()
        .filter(|_| table.outcome.status == Status::Applied && table.outcome.version != Some(0));
    let changes: Vec<_> = changes.map(|change| prose(&change.description)).collect();
    json!({
        "name": text(&table.outcome.table),
        "description": table.description.as_deref().map(text),
        "verdict": table.verdict(subject),
        "eventful": table.verdict(subject).tone != Tone::Quiet || !table.outcome.diagnostics.is_empty(),
        "facts": facts(table),
        "read": number(table.outcome.rows.read),
        "fates": row_outcomes(table, subject),
        "removed": (table.outcome.rows.removed > 0).then(|| number(table.outcome.rows.removed)),
        "problems": problems(&table.problems(), detail),
        "explained": Vec::from_iter(explained.iter().map(|one| rule::card(table, one, subject, detail))),
        "named": lines(named, detail.rules),
        "passed": lines(&passed, detail.rules.saturating_sub(named.len())),
        "complete": table.is_complete(),
        "files": files(table, detail),
        "changes": {
            "shown": changes[..changes.len().min(detail.listed)],
            "more": more(changes.len(), detail.listed, "change"),
        },
    })
}

fn facts(table: &TableReport) -> Vec<[String; 2]> {
    let facts = [
        ("Started", Some(time(table.started))),
        ("Operation", table.operation.as_deref().map(text)),
        (
            "Version",
            table.outcome.version.filter(|_| !table.outcome.dry_run).map(|version| version.to_string()),
        ),
        ("Run", table.outcome.run_id.as_deref().filter(|_| !table.outcome.dry_run).map(text)),
    ];
    facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])).collect()
}

fn row_outcomes(table: &TableReport, subject: Subject) -> Vec<Value> {
    let row_outcomes = table.row_outcomes(subject);
    let read = table.outcome.rows.read;
    let width = |rows: u64| (100.0 * rows as f64 / read.max(1) as f64).max(MIN_SEGMENT_WIDTH);
    let whole = row_outcomes.iter().map(|outcome| width(outcome.rows)).sum::<f64>();
    let mut end = 0.0;
    let parts = row_outcomes.iter().map(|outcome| {
        let start = end;
        let own = 100.0 * width(outcome.rows) / whole;
        end += own;
        json!({
            "name": outcome.name,
            "hue": outcome.hue,
            "rows": number(outcome.rows),
            "share": share(outcome.rows, read),
            "x": format!("{start:.2}%"),
            "width": format!("{own:.2}%"),
        })
    });
    parts.collect()
}

fn files(table: &TableReport, detail: Detail) -> Value {
    let file = |file: &FileResult| {
        let rules = file.rules.iter().map(|(name, &failed)| [text(name), number(failed)]);
        json!({
            "name": text(&file.file),
            "rows": number(file.rows),
            "failed": number(file.failed),
            "share": (file.failed > 0).then(|| share(file.failed, file.rows)),
            "quarantined": number(file.quarantined),
            "skipped": number(file.skipped),
            "rules": Vec::from_iter(rules),
        })
    };
    let is_applied = table.outcome.status == Status::Applied;
    json!({
        "all": number(table.outcome.files.len() as u64),
        "counted": table.has_file_counts(),
        "quarantined": is_applied && table.outcome.rows.quarantined > 0 && table.has_file_counts(),
        "skipped": is_applied && table.outcome.rows.skipped > 0 && table.has_file_counts(),
        "open": table.outcome.files.len() <= 20,
        "shown": Vec::from_iter(table.worst_files().into_iter().take(detail.listed).map(file)),
        "more": more(table.outcome.files.len(), detail.listed, "file"),
    })
}

fn problems(diagnostics: &[&Diagnostic], detail: Detail) -> Value {
    let problem = |diagnostic: &&Diagnostic| {
        json!({
            "tone": if diagnostic.is_error() { "bad" } else { "warn" },
            "level": if diagnostic.is_error() { "Error" } else { "Warning" },
            "place": diagnostic.file.as_ref().map(|file| text(&place(file, diagnostic.line))),
            "message": prose(&diagnostic.message),
            "snippet": diagnostic.snippet.as_deref().map(|line| text(line.trim())),
            "help": diagnostic.help.as_deref().map(prose),
        })
    };
    json!({
        "shown": Vec::from_iter(diagnostics.iter().take(detail.listed).map(problem)),
        "more": more(diagnostics.len(), detail.listed, "message"),
    })
}

/// "3 more files", if some of `all` are not shown.
fn more(all: usize, shown: usize, noun: &str) -> Option<String> {
    (all > shown).then(|| counted((all - shown) as u64, &format!("more {noun}")))
}

pub(super) fn text(raw: &str) -> String {
    inert(&clipped(raw, MAX_TEXT_CHARS)).into_owned()
}

/// Splits a message into spans, each with a flag for whether it is code.
pub(super) fn prose(raw: &str) -> Vec<(String, bool)> {
    spans(&inert(&clipped(raw, MAX_MESSAGE_CHARS)))
        .map(|(part, is_code)| (part.to_owned(), is_code))
        .collect()
}

pub(super) fn time(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}
