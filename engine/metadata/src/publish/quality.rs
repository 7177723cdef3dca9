//! A table's tests, and their results in a recorded run. Only counts are published, never row values.

use ingestia_core::lineage::{Flow, Rule};
use ingestia_core::outcome::{RuleResult, Status, Unit};
use ingestia_core::plan::Plan;
use ingestia_core::words::{counted, listed};

use crate::history::Run;

/// The kind, and the name, of the test that stands for all the built-in checks.
const VALID_ROWS: &str = "valid_rows";

/// The declared rules and constraints, and one test for the built-in checks.
pub(super) fn tests(flow: &Flow) -> Vec<Rule> {
    let mut rules = flow.rules();
    let mut name = VALID_ROWS.to_owned();
    while rules.iter().any(|rule| rule.name == name) {
        name.push('_');
    }
    rules.push(Rule {
        name,
        kind: VALID_ROWS,
        is_constraint: false,
        columns: Vec::new(),
        column: None,
        severity: flow.plan.on_invalid_row,
        wants: "each record must be whole, fit its columns' types, and have its required values".to_owned(),
        logic: None,
        filter: None,
        description: None,
    });
    rules
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TestStatus {
    Passed,
    Failed,
    /// The run was rejected before its rows could be validated.
    Aborted,
}

/// The result of one test in one run.
pub(super) struct TestOutcome {
    pub status: TestStatus,
    pub failures: u64,
    /// How many rows were read, if each failure is one of them.
    pub rows: Option<u64>,
    pub summary: String,
}

/// Returns `None` if the run checked no row against the test, or predates the test.
pub(super) fn test_outcome(plan: &Plan, test: &Rule, run: &Run) -> Option<TestOutcome> {
    let any_failed = run.summary.rules.iter().any(|rule| rule.failed > 0);
    if run.summary.status == Status::Rejected && !any_failed {
        return (test.kind == VALID_ROWS).then(|| aborted(run));
    }
    if !any_failed && (run.summary.rows.read == 0 || run.summary.reverted.is_some()) {
        return None;
    }
    match test.kind {
        VALID_ROWS => built_in(plan, run),
        _ => run.summary.rules.iter().find(|rule| rule.name == test.name).map(|rule| of_rule(rule, run)),
    }
}

fn of_rule(rule: &RuleResult, run: &Run) -> TestOutcome {
    // A new constraint is also checked on stored rows, so its failures can outnumber the rows read.
    let rows =
        Some(run.summary.rows.read).filter(|&read| rule.unit == Unit::Row && read >= rule.failed.max(1));
    let summary = match (rule.unit, rows) {
        (_, Some(read)) => format!("{} of {} failed", rule.failed, counted(read, "row")),
        _ if rule.failed == 0 => "the run passed".to_owned(),
        (Unit::Row, _) => format!("{} failed", counted(rule.failed, "row")),
        (Unit::File, _) => format!("{} failed", counted(rule.failed, "file")),
        _ => "the run failed".to_owned(),
    };
    from_counts(rule.failed, rows, summary)
}

fn built_in(plan: &Plan, run: &Run) -> Option<TestOutcome> {
    let is_built_in = |name: &str| {
        plan.check_named(name).is_none()
            && (ingestia_core::plan::ROW_CHECKS.contains(&name)
                || ["type:", "not_null:"].iter().any(|start| name.starts_with(start)))
    };
    let failed: Vec<_> =
        run.summary.rules.iter().filter(|rule| rule.failed > 0 && is_built_in(&rule.name)).collect();
    let failures = failed.iter().map(|rule| rule.failed).sum();
    let read = run.summary.rows.read;
    if failed.is_empty() {
        return (read > 0)
            .then(|| from_counts(0, Some(read), format!("0 of {} failed", counted(read, "row"))));
    }
    let names: Vec<_> = failed.iter().map(|rule| &rule.name).collect();
    let summary = format!("{} in {}: {}", counted(failures, "failure"), counted(read, "row"), listed(&names));
    // One row can fail several built-in checks, so the row count applies only if a single check failed.
    Some(from_counts(failures, (failed.len() == 1 && failures <= read).then_some(read), summary))
}

fn from_counts(failures: u64, rows: Option<u64>, summary: String) -> TestOutcome {
    TestOutcome {
        status: if failures == 0 { TestStatus::Passed } else { TestStatus::Failed },
        failures,
        rows,
        summary,
    }
}

/// Returns the result of an aborted run. Only the error code is published, because the message can quote data.
fn aborted(run: &Run) -> TestOutcome {
    let code =
        run.summary.diagnostics.iter().find(|error| error.is_error()).map_or("rejected", |error| &error.code);
    let summary = format!("the run was rejected: {code}");
    TestOutcome { status: TestStatus::Aborted, failures: 0, rows: None, summary }
}
