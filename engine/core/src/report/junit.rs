//! JUnit XML: a suite for each table, and a case for each rule.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::conclusion::{own_message, wants};
use super::model::{Report, Subject, TableReport};
use crate::diagnostic::Diagnostic;
use crate::outcome::{RuleResult, Status};
use crate::plan::Severity;
use crate::report::describe::values;
use crate::words::{inert, number, place};

impl Report {
    pub fn junit(&self) -> String {
        let mut report = quick_junit::Report::new("ingestia");
        if self.diagnostics.iter().any(Diagnostic::is_error) {
            let mut suite = TestSuite::new("ingestia");
            let status = stopped(NonSuccessKind::Error, &Vec::from_iter(&self.diagnostics));
            suite.add_test_case(case("ingestia", "(start)", status));
            report.add_test_suite(suite);
        }
        report.add_test_suites(self.tables.iter().map(|table| suite(table, self.subject)));
        report.to_string().expect("writing to a string cannot fail")
    }
}

fn suite(table: &TableReport, subject: Subject) -> TestSuite {
    let mut suite = TestSuite::new(inert(&table.outcome.table));
    suite.set_timestamp(table.started);
    let verdict = table.verdict(subject);
    let run = table.outcome.run_id.as_deref().map(|id| ("run_id", id));
    let read = table.outcome.rows.read.to_string();
    suite.add_properties([("verdict", &*verdict.title), ("rows_read", &*read)].into_iter().chain(run));
    suite.add_test_cases(table.outcome.rules.iter().map(|rule| rule_case(table, rule)));

    // Errors that belong to no rule go in a test case for the run itself.
    let problems = table.problems();
    let has_error = problems.iter().any(|diagnostic| diagnostic.is_error());
    let own = match table.outcome.status {
        Status::Blocked => Some(skipped(problems.first().map_or(&verdict.text, |why| &why.message))),
        Status::Failed => Some(stopped(NonSuccessKind::Error, &problems)),
        _ if has_error => Some(stopped(NonSuccessKind::Failure, &problems)),
        _ => table.outcome.rules.is_empty().then(TestCaseStatus::success),
    };
    suite.add_test_cases(own.map(|status| case(&table.outcome.table, "(run)", status)));
    if !has_error && !problems.is_empty() {
        suite.set_system_err(lines(problems.iter().map(ToString::to_string)));
    }
    suite
}

/// Builds a rule's test case. A rule of severity `WARN` passes, with its failures in the case's output.
fn rule_case(table: &TableReport, rule: &RuleResult) -> TestCase {
    let case = |status| case(&table.outcome.table, &rule.name, status);
    if rule.failed == 0 {
        let unknown = || skipped("the run stopped before all its rows were checked");
        return case(if table.is_complete() { TestCaseStatus::success() } else { unknown() });
    }
    let message = format!("{} failed: {}", table.failures_in_words(rule), wants(rule));
    let samples = rule.samples.iter().map(|sample| {
        let parts =
            [&place(&sample.file, sample.line), &values(sample), own_message(rule, sample).unwrap_or("")];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ")
    });
    let hidden = rule.failed.saturating_sub(rule.samples.len() as u64);
    let more = (hidden > 0).then(|| format!("… and {} more; --report FILE.jsonl lists all", number(hidden)));
    let text =
        lines([message.clone()].into_iter().chain(rule.description.clone()).chain(samples).chain(more));
    if rule.severity == Severity::Warn {
        let mut case = case(TestCaseStatus::success());
        case.set_system_out(text);
        return case;
    }
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_type(rule.severity.to_string()).set_message(inert(&message)).set_description(text);
    case(status)
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(inert(name), status);
    case.set_classname(inert(class));
    case
}

fn stopped(kind: NonSuccessKind, diagnostics: &[&Diagnostic]) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    if let Some(first) = diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        status.set_type(&first.code).set_message(inert(&first.message));
    }
    status.set_description(lines(diagnostics.iter().map(ToString::to_string)));
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(inert(why));
    status
}

/// Joins lines with their control characters escaped, as XML cannot hold most of them.
fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| inert(&line).into_owned()).collect::<Vec<_>>().join("\n")
}
