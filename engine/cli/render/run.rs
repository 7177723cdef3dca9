//! The summary of a run: the row outcomes, and which rule failed on which line.

use std::cmp::Reverse;
use std::time::Duration;

use anstyle::Style;
use ingestia::{Outcome, Rows, RuleResult, Sample, Severity, Status, Unit};

use super::text::{
    BOLD, CYAN, DIM, GREEN, RED, YELLOW, clipped_values, counted, inert, number, paint, place, share,
};
use super::{changes, headline, join_counts};

const BAR_WIDTH: f64 = 30.0;
/// How many failed rows a rule shows without `--verbose`.
const SAMPLES: usize = 3;
const VALUE_CHARS: usize = 60;

const STATUSES: [Status; 5] =
    [Status::Applied, Status::Unchanged, Status::Rejected, Status::Blocked, Status::Failed];

pub fn summary(outcome: &Outcome, verbose: bool) -> String {
    let (style, mark, word) = status_style(outcome.status);
    let status_text = if outcome.dry_run { format!("would be {word}") } else { word.to_owned() };
    let status_text =
        if outcome.dry_run && outcome.status == Status::Failed { "would fail" } else { &status_text };
    let tasks =
        outcome.cluster_tasks.map(|tasks| format!("{} on the cluster", counted(tasks as u64, "task")));
    let details: Vec<_> = details(outcome).into_iter().chain(tasks).collect();
    let head = headline(style, mark, &outcome.table, status_text, &details);
    let row_outcomes =
        if outcome.status == Status::Applied { row_outcomes(&outcome.rows) } else { String::new() };
    let changes = if outcome.status == Status::Applied && !creates(outcome) {
        changes(&outcome.changes)
    } else {
        String::new()
    };
    let body = [changes, row_outcomes, rules(outcome, outcome.status == Status::Applied, verbose)];
    let body: Vec<_> = body.into_iter().filter(|part| !part.is_empty()).collect();
    if body.is_empty() { head } else { format!("{head}{}\n", body.join("\n")) }
}

/// The summary of `check`.
pub fn checked(outcome: &Outcome, verbose: bool) -> String {
    let (style, mark, word) = check_status_style(outcome.status);
    let details = match outcome.version {
        _ if !matches!(outcome.status, Status::Unchanged | Status::Rejected) => Vec::new(),
        Some(version) => vec![
            format!("version {version}"),
            counted(outcome.rows.read, "stored row"),
            counted(outcome.rules.len() as u64, "rule"),
        ],
        None => vec!["there is no table yet".to_owned()],
    };
    let head = headline(style, mark, &outcome.table, word, &details);
    let body = rules(outcome, true, verbose);
    if body.is_empty() { head } else { format!("{head}{body}\n") }
}

/// The last line of `apply`.
pub fn total(outcomes: &[Outcome], dry_run: bool, elapsed: Duration) -> String {
    let ending = if dry_run { " Nothing was written." } else { "" };
    format!(
        "{}{ending}\n",
        total_of(if dry_run { "Dry run:" } else { "Tables:" }, status_style, outcomes, elapsed)
    )
}

/// The last line of `check`.
pub fn total_checked(outcomes: &[Outcome], elapsed: Duration) -> String {
    format!("{}\n", total_of("Tables:", check_status_style, outcomes, elapsed))
}

fn total_of(
    title: &str,
    status_style: fn(Status) -> StatusStyle,
    outcomes: &[Outcome],
    elapsed: Duration,
) -> String {
    let counts = STATUSES.map(|status| {
        let (style, _, word) = status_style(status);
        (outcomes.iter().filter(|outcome| outcome.status == status).count(), style, word)
    });
    format!("{} {} in {:.1} s.", paint(BOLD, title), join_counts(counts), elapsed.as_secs_f64())
}

/// The colour, symbol and label of a status.
type StatusStyle = (Style, &'static str, &'static str);

fn check_status_style(status: Status) -> StatusStyle {
    match status {
        Status::Unchanged => (GREEN, "✓", "passed"),
        Status::Rejected => (RED, "✗", "failed"),
        Status::Failed => (RED, "✗", "not checked"),
        other => status_style(other),
    }
}

pub(super) fn status_style(status: Status) -> StatusStyle {
    match status {
        Status::Applied => (GREEN, "✓", "applied"),
        Status::Unchanged => (DIM, "=", "unchanged"),
        Status::Rejected => (RED, "✗", "rejected"),
        Status::Blocked => (YELLOW, "-", "blocked"),
        _ => (RED, "✗", "failed"),
    }
}

/// Returns the count, style and label of each row outcome that occurred.
pub(super) fn counts(rows: &Rows) -> impl Iterator<Item = (u64, Style, &'static str)> {
    let all = [
        (rows.inserted, GREEN, "inserted"),
        (rows.updated, CYAN, "updated"),
        (rows.unchanged, DIM, "unchanged"),
        (rows.superseded, DIM, "superseded"),
        (rows.deleted, CYAN, "deleted"),
        (rows.quarantined, YELLOW, "quarantined"),
        (rows.skipped, YELLOW, "skipped"),
        (rows.filtered, DIM, "filtered"),
    ];
    all.into_iter().filter(|(count, ..)| *count > 0)
}

fn creates(outcome: &Outcome) -> bool {
    outcome.status == Status::Applied && outcome.version == Some(0)
}

fn details(outcome: &Outcome) -> Vec<String> {
    let mut details = Vec::new();
    if outcome.status == Status::Rejected {
        details
            .extend((outcome.rows.read > 0).then(|| format!("{} read", counted(outcome.rows.read, "row"))));
        details.push("the table is unchanged".to_owned());
    } else if creates(outcome) {
        details.push("new table".to_owned());
    } else {
        details.extend(outcome.version.filter(|_| !outcome.dry_run).map(|v| format!("version {v}")));
    }
    match outcome.files.as_slice() {
        [] => {}
        [only] => details.push(inert(&only.file).into_owned()),
        files => details.push(counted(files.len() as u64, "file")),
    }
    match outcome.moved.as_slice() {
        [] => {}
        [only] => details.push(format!("{} moved to {}", inert(&only.from), inert(&only.to))),
        files => details.push(format!("{} moved", counted(files.len() as u64, "loaded file"))),
    }
    details
}

fn row_outcomes(rows: &Rows) -> String {
    if rows.read == 0 && rows.removed == 0 {
        return String::new();
    }
    let width = number(rows.read.max(rows.removed)).len();
    let label = |count, name| format!("    {name:<11}  {:>width$}", number(count));
    let mut text = format!("{}\n", label(rows.read, "read"));
    for (count, style, name) in counts(rows) {
        let bar = "█".repeat((BAR_WIDTH * count as f64 / rows.read.max(count) as f64).round() as usize);
        let bar = paint(style, if bar.is_empty() { "▏" } else { &bar });
        text += &format!("{}  {:>6}  {bar}\n", label(count, name), share(count, rows.read));
    }
    if rows.removed > 0 {
        text += &format!("{}  {}\n", label(rows.removed, "removed"), paint(DIM, "stored rows taken out"));
    }
    text
}

/// Renders the failed rules, most severe first. The other rules count as passed only if they were checked on
/// `all_rows`.
fn rules(outcome: &Outcome, all_rows: bool, verbose: bool) -> String {
    let mut failed: Vec<_> = outcome.rules.iter().filter(|rule| rule.failed > 0).collect();
    failed.sort_by_key(|rule| Reverse(rule.severity));
    let mut text: String = failed.iter().map(|rule| failures(rule, verbose)).collect();
    let passed = (outcome.rules.len() - failed.len()) as u64;
    if passed > 0 && all_rows && !failed.is_empty() {
        text += &format!("    {} {} passed\n", paint(GREEN, "✓"), counted(passed, "other rule"));
    }
    text
}

fn failures(rule: &RuleResult, verbose: bool) -> String {
    let (style, mark) = match rule.severity {
        Severity::Error => (RED, "✗"),
        Severity::Quarantine | Severity::Skip => (YELLOW, "✗"),
        Severity::Warn => (YELLOW, "!"),
    };
    let mark = paint(style, mark);
    let name = paint(BOLD, inert(&rule.name));
    let count = match rule.unit {
        Unit::Run => "all rows together".to_owned(),
        Unit::File => counted(rule.failed, "file"),
        _ => counted(rule.failed, "row"),
    };
    let mut text = format!("    {mark} {name}  {}  {count}\n", paint(style, rule.severity));
    let shown = &rule.samples[..if verbose { rule.samples.len() } else { rule.samples.len().min(SAMPLES) }];
    let width = shown.iter().map(|sample| origin(sample).chars().count()).max().unwrap_or(0);
    // Consecutive samples with the same message are grouped under one copy of it.
    for alike in shown.chunk_by(|a, b| a.message == b.message) {
        text += &format!("      {}\n", inert(&alike[0].message));
        for sample in alike.iter().filter(|_| rule.unit != Unit::Run) {
            let place = paint(CYAN, format!("{:<width$}", origin(sample)));
            text += format!("        {place}  {}", inert(&clipped_values(sample, VALUE_CHARS))).trim_end();
            text.push('\n');
        }
    }
    let hidden = rule.failed.saturating_sub(shown.len() as u64);
    if hidden > 0 && !shown.is_empty() {
        text += &format!("        {}\n", paint(DIM, format!("… and {} more", number(hidden))));
    }
    text
}

fn origin(sample: &Sample) -> String {
    inert(&place(&sample.file, sample.line)).into_owned()
}

/// Renders the executed plan. It is escaped, because it contains names from the dictionary.
pub fn analysis(plan: &str) -> String {
    plan.lines().map(|line| format!("  {}\n", inert(line))).collect()
}
