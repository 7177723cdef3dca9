//! Checks a test's `expect` section, and resolves its names against the plan.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::given::json;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::Ending;
use crate::document::{Cursor, Place, ScalarKind};
use crate::plan::{FILTER_CHECK, Plan, Severity, TableRef, Test, WriteMode};
use crate::suggest::{closest, code, hint};
use crate::text::fold;

/// A run's results sample at most this many rows for each rule.
const MAX_SAMPLE_ROWS: usize = 10;
const VALIDITY: [&str; 3] = ["_valid_from", "_valid_to", "_is_current"];

/// The expected result of a test.
#[derive(Debug, Clone)]
pub struct Expectation {
    pub rejected: bool,
    /// Whether the test gives `status` explicitly.
    pub has_status: bool,
    /// Every check that is expected to fail.
    pub violations: Option<IndexMap<String, Failures>>,
    /// Row counts, keyed by the field names of a run's `rows`.
    pub counts: Vec<(String, u64)>,
    pub rows: Option<Rows>,
}

/// The expected failures of one check.
#[derive(Debug, Clone, Default)]
pub struct Failures {
    pub count: u64,
    /// The given rows that fail, from 1 and in order, if the test names them.
    pub rows: Option<Vec<u64>>,
}

/// The expected rows of the table, stored by column.
#[derive(Debug, Clone)]
pub struct Rows {
    pub count: usize,
    /// Each compared column, under its name in the table, with a cell for each row. None is NULL.
    pub columns: IndexMap<String, Vec<Option<Cell>>>,
}

/// An expected value that is not NULL, and where it is written.
#[derive(Debug, Clone)]
pub struct Cell {
    /// As written, or JSON for a list or mapping.
    pub text: String,
    pub place: Place,
}

/// `case` points at the whole test. `references` lists the parent tables that the test provides rows for.
pub(super) fn check(
    plan: &Plan,
    references: &[&TableRef],
    status: Option<Ending>,
    case: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Expectation {
    let at = case.get("expect");
    let given = case.get("given").items().map_or(0, Iterator::count);
    let mut each = ViolationChecker { plan, references, given, diagnostics };
    let violations = at.get("violations").is_given().then(|| {
        let entries = at.get("violations").entries();
        IndexMap::from_iter(entries.map(|(name, at)| (name.to_owned(), each.check(name, at))))
    });
    let is_fatal = |(name, failures): (&String, &Failures)| {
        let severity = plan.check_named(name).map_or(plan.on_invalid_row, |at| plan.checks[at].severity);
        failures.count > 0 && severity == Severity::Error
    };
    let expected = Expectation {
        rejected: status
            .map_or_else(|| violations.iter().flatten().any(is_fatal), |status| status == Ending::Rejected),
        has_status: status.is_some(),
        counts: at
            .get("counts")
            .entries()
            .filter_map(|(name, at)| Some((name.to_owned(), number(at)?)))
            .collect(),
        rows: at.get("rows").is_given().then(|| rows(plan, at.get("rows"), diagnostics)),
        violations,
    };
    if status.is_none()
        && expected.violations.is_none()
        && expected.rows.is_none()
        && expected.counts.is_empty()
    {
        let diagnostic = at.name().error(Code::InvalidTest, "this test expects nothing");
        diagnostics.push(diagnostic.with_help("give `rows`, `violations`, `counts` or `status`"));
    }
    expected
}

/// The schema guarantees an integer in range, but it may be written `2.0`.
fn number(at: Cursor) -> Option<u64> {
    at.scalar()?.1.parse::<f64>().ok().map(|number| number as u64)
}

struct ViolationChecker<'a> {
    plan: &'a Plan,
    references: &'a [&'a TableRef],
    given: usize,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl ViolationChecker<'_> {
    fn check(&mut self, name: &str, at: Cursor) -> Failures {
        let plan = self.plan;
        let rows = at.items().map(|items| Vec::from_iter(items.filter_map(number).collect::<BTreeSet<_>>()));
        let failures =
            Failures { count: rows.as_ref().map_or(number(at).unwrap_or(0), |rows| rows.len() as u64), rows };
        let is_given = |row: &u64| (1..=self.given as u64).contains(row);
        let (problem, help) = match plan.check_named(name).map(|at| &plan.checks[at].test) {
            None if !built_in(plan).any(|known| known == name) => {
                self.diagnostics.push(unknown_rule(plan, name, at));
                return failures;
            }
            Some(Test::ForeignKey { table, .. })
                if *table != plan.table && !self.references.contains(&table) =>
            {
                (
                    format!("needs the rows of {table}"),
                    format!("give them under `references`, as `{}: [...]`", table.name),
                )
            }
            Some(Test::Whole { .. } | Test::Structure) if failures.rows.is_some() || failures.count > 1 => (
                "applies to all the rows together".to_owned(),
                "expect `1` if it fails, and `0` if it holds".to_owned(),
            ),
            _ if !failures.rows.iter().flatten().all(is_given) => (
                "lists a row that is not given".to_owned(),
                format!("the given rows count from 1 to {}", self.given),
            ),
            _ if failures.rows.as_ref().is_some_and(|rows| rows.len() > MAX_SAMPLE_ROWS) => (
                format!("lists more than {MAX_SAMPLE_ROWS} rows"),
                "give their count, or split the test".to_owned(),
            ),
            _ => return failures,
        };
        self.diagnostics
            .push(at.name().error(Code::InvalidTest, format!("{} {problem}", code(name))).with_help(help));
        failures
    }
}

/// The built-in checks that a given row can fail.
fn built_in(plan: &Plan) -> impl Iterator<Item = String> {
    let types = plan.columns.iter().map(|column| format!("type:{}", column.name));
    let nulls = plan
        .columns
        .iter()
        .filter(|column| !column.nullable)
        .map(|column| format!("not_null:{}", column.name));
    types
        .chain(nulls)
        .chain(plan.filter.iter().map(|_| FILTER_CHECK.to_owned()))
        .chain(plan.delete_when.iter().map(|_| "delete_when".to_owned()))
}

fn unknown_rule(plan: &Plan, name: &str, at: Cursor) -> Diagnostic {
    let declared = plan.checks.iter().map(|check| &*check.name);
    let built_in = Vec::from_iter(built_in(plan));
    let help = match closest(name, declared.clone().chain(built_in.iter().map(String::as_str))) {
        Some(meant) => format!("did you mean {}?", code(meant)),
        None => hint("", declared.chain(["type:<column>", "not_null:<column>"])),
    };
    at.name()
        .error(Code::UnknownRule, format!("no active rule or constraint is called {}", code(name)))
        .with_help(help)
}

fn rows(plan: &Plan, at: Cursor, diagnostics: &mut Vec<Diagnostic>) -> Rows {
    let validity = VALIDITY.into_iter().filter(|_| plan.write_mode == WriteMode::Scd2);
    let known: IndexSet<_> = plan.columns.iter().map(|column| column.name.as_str()).chain(validity).collect();
    let rows = Vec::from_iter(at.items().into_iter().flatten());
    let mut columns = IndexMap::<String, Vec<_>>::new();
    for (row, (name, value)) in
        rows.iter().enumerate().flat_map(|(at, row)| row.entries().map(move |cell| (at, cell)))
    {
        let Some(column) = known.iter().find(|known| fold(known) == fold(name)) else {
            let help = match plan.columns.iter().find(|column| fold(&column.source.name) == fold(name)) {
                Some(column) => {
                    format!("that is its name in the source; in the table it is {}", code(&column.name))
                }
                None => hint(name, known.iter().copied()),
            };
            diagnostics.push(
                value
                    .name()
                    .error(Code::UnknownColumn, format!("unknown column {}", code(name)))
                    .with_help(help),
            );
            continue;
        };
        let text = match value.scalar() {
            Some((kind, text)) => (kind != ScalarKind::Null).then(|| text.to_owned()),
            None => Some(json(value)),
        };
        let cells = columns.entry((*column).to_owned()).or_insert_with(|| vec![None; rows.len()]);
        cells[row] = text.map(|text| Cell { text, place: value.place() });
    }
    if !rows.is_empty() && rows.iter().all(|row| row.entries().next().is_none()) {
        let diagnostic = at.name().error(Code::InvalidTest, "these rows name no column to compare");
        diagnostics.push(diagnostic.with_help("name some, or expect a number of rows with `counts`"));
    }
    columns.sort_by_key(|name, _| known.get_index_of(name.as_str()));
    Rows { count: rows.len(), columns }
}
