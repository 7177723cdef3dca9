//! The results of a dictionary's tests, for a terminal and as JUnit.

use std::time::Duration;

use anstream::adapter::strip_str;
use ingestia::{Diagnostic, RowDifference, TestResult};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::text::{BOLD, DIM, GREEN, RED, clipped, counted, inert, paint};

const MAX_CELL_CHARS: usize = 80;

/// Renders one table's test results. Passed tests are listed only if `lists_all`.
pub fn summary(table: &str, results: &[TestResult], lists_all: bool) -> String {
    let name = paint(BOLD, inert(table));
    let failed = results.iter().filter(|result| !result.passed).count();
    let tests = counted(results.len() as u64, "test");
    let mut text = match failed {
        _ if results.is_empty() => {
            return format!("{} {name}  {}\n", paint(DIM, "·"), paint(DIM, "no tests"));
        }
        0 => format!("{} {name}  {tests} passed\n", paint(GREEN, "✓")),
        _ => format!("{} {name}  {}\n", paint(RED, "✗"), paint(RED, format!("{failed} of {tests} failed"))),
    };
    for result in results {
        let name = inert(&result.name);
        if !result.passed {
            let place = paint(DIM, format!("{}:{}", inert(&result.file), result.line));
            text += &format!("    {} {}  {place}\n", paint(RED, "✗"), paint(BOLD, name));
            text.extend(details(result).iter().map(|line| format!("      {line}\n")));
        } else if lists_all {
            text += &format!("    {} {name}\n", paint(GREEN, "✓"));
        }
    }
    text
}

pub fn total(results: &[TestResult], elapsed: Duration) -> String {
    let passed = results.iter().filter(|result| result.passed).count();
    let counts = match results.len() - passed {
        _ if results.is_empty() => {
            return "\nNo test ran. A dictionary declares them under `tests`.\n".to_owned();
        }
        0 => format!("{} passed", counted(passed as u64, "test")),
        failed => format!("{} failed and {passed} passed", counted(failed as u64, "test")),
    };
    format!("\n{counts} in {:.1} s\n", elapsed.as_secs_f64())
}

fn details(result: &TestResult) -> Vec<String> {
    let description = result.description.iter().map(|text| paint(DIM, inert(text.trim_end())));
    let failures = result.failures.iter().map(|failure| inert(failure).into_owned());
    description.chain(failures).chain(diff(&result.differences)).collect()
}

/// Renders expected rows after `-` and actual rows after `+`, in aligned columns.
fn diff(differences: &[RowDifference]) -> Vec<String> {
    let mut rows = Vec::new();
    for RowDifference { expected, found, columns, .. } in differences {
        rows.extend(expected.iter().map(|row| ("- expected", RED, row, columns, false)));
        rows.extend(found.iter().map(|row| ("+ found   ", GREEN, row, columns, !columns.is_empty())));
    }
    let Some((_, _, first, ..)) = rows.first() else { return Vec::new() };
    let width = |name: &String| {
        let cells = rows.iter().map(|(_, _, row, ..)| cell(&row[name]).chars().count());
        cells.chain([name.chars().count()]).max().unwrap_or(0)
    };
    let widths: Vec<_> = first.keys().map(width).collect();
    let header = first.keys().zip(&widths).map(|(name, width)| format!("  {:width$}", inert(name)));
    let mut lines = vec![paint(DIM, format!("{:12}{}", "", String::from_iter(header).trim_end()))];
    for (sign, style, row, differing, is_noted) in rows {
        let mut line = format!("  {}", paint(style, sign));
        for ((name, value), width) in row.iter().zip(&widths) {
            let text = cell(value);
            let is_marked = differing.is_empty() || differing.contains(name);
            let padding = " ".repeat(width - text.chars().count());
            line += &format!("  {}{padding}", if is_marked { paint(style, text) } else { text });
        }
        if is_noted {
            line += &paint(DIM, format!("  ← {}", inert(&differing.join(", "))));
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// Renders one value. Text is quoted if it is empty, is `NULL`, or has leading or trailing whitespace.
fn cell(value: &Option<String>) -> String {
    let Some(text) = value else { return "NULL".to_owned() };
    let shown = inert(&clipped(text, MAX_CELL_CHARS)).into_owned();
    if text.is_empty() || text == "NULL" || text.trim() != text { format!("\"{shown}\"") } else { shown }
}

/// A JUnit report with a suite for each table and a case for each test.
pub struct Junit(Report);

impl Junit {
    pub fn new() -> Self {
        Self(Report::new("ingestia test"))
    }

    pub fn add(&mut self, table: &str, results: &[TestResult]) {
        let case = |result: &TestResult| {
            let mut status = TestCaseStatus::success();
            if let Some(first) = result.failures.first() {
                status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                let details = strip_str(&details(result).join("\n")).to_string();
                status.set_message(&*inert(first)).set_description(details);
            }
            let mut case = TestCase::new(&*inert(&result.name), status);
            case.extra.insert("file".into(), (&*inert(&result.file)).into());
            case.extra.insert("line".into(), result.line.to_string().into());
            case
        };
        self.add_suite(table, results.iter().map(case).collect());
    }

    /// Records errors that prevented the tests from running.
    pub fn add_error(&mut self, suite: &str, diagnostics: &[Diagnostic]) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        let lines: Vec<_> =
            diagnostics.iter().map(|diagnostic| inert(&diagnostic.to_string()).into_owned()).collect();
        status.set_message("the tests could not run").set_description(lines.join("\n"));
        self.add_suite(suite, vec![TestCase::new("tests", status)]);
    }

    fn add_suite(&mut self, name: &str, mut cases: Vec<TestCase>) {
        let name = inert(name);
        cases.iter_mut().for_each(|case| _ = case.set_classname(&*name));
        let mut suite = TestSuite::new(&*name);
        suite.add_test_cases(cases);
        self.0.add_test_suite(suite);
    }

    pub fn text(&self) -> String {
        self.0.to_string().expect("writing to a string cannot fail")
    }
}
