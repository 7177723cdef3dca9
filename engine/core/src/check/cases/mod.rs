//! Checks a dictionary's `tests`.
//!
//! Each test becomes a [`Case`]: the rows to load, the plan to load them with, and an [`Expectation`].

mod expected;
mod given;

pub use self::expected::{Cell, Expectation, Failures, Rows};
use self::given::SourceColumns;
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{self, Dictionary, text};
use crate::document::{Cursor, Place};
use crate::expr::value::parse_timestamp;
use crate::plan::{
    Column, FileOrder, Format, Limit, OnChangedFile, OnDuplicateFile, OverwriteScope, Plan, Severity, Source,
    SourceName, TableRef, Test, Value, WriteMode,
};
use crate::suggest::{code, hint};
use crate::text::fold;

/// One test. Its rows are JSON Lines, which can represent the values of any source with one row per line.
#[derive(Debug, Clone)]
pub struct Case {
    pub name: String,
    pub description: Option<String>,
    pub place: Place,
    /// The run clock, in microseconds since the Unix epoch.
    pub as_of: Option<i64>,
    pub file: String,
    pub references: Vec<(TableRef, String)>,
    pub loaded: Option<String>,
    pub given: String,
    pub expected: Expectation,
}

pub(super) fn check(
    written: &Dictionary,
    plan: &Plan,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Case> {
    let each = written.tests.iter().flatten();
    each.map(|(name, written)| case(name, written, plan, at.get(name), diagnostics)).collect()
}

/// Removes the snippet from each diagnostic inside a table's `tests`, since a row there may contain a sensitive value.
pub(super) fn strip_snippets(table: &str, dictionaries: Cursor, diagnostics: &mut [Diagnostic]) {
    let sections = dictionaries.get(table);
    let start = sections.get("tests").name();
    let after = sections.entries().skip_while(|(key, _)| *key != "tests").nth(1);
    let end = after.map_or(u64::MAX, |(_, at)| at.name().line().max(start.line() + 1));
    let is_within = |diagnostic: &&mut Diagnostic| {
        diagnostic.file.as_deref() == Some(start.file())
            && diagnostic.line.is_some_and(|line| (start.line()..end).contains(&line))
    };
    for diagnostic in diagnostics.iter_mut().filter(|_| sections.get("tests").is_given()).filter(is_within) {
        (diagnostic.snippet, diagnostic.length) = (None, None);
    }
}

fn case(
    name: &str,
    written: &dictionary::Case,
    plan: &Plan,
    at: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Case {
    let as_of = written.as_of.as_ref().and_then(|text| {
        let diagnostic =
            at.get("as_of").error(Code::InvalidValue, format!("`as_of` cannot be {}", code(text)));
        let help = "expected a time such as `2024-03-09T14:30:00Z`, or a date such as `2024-03-09`";
        let time = parse_timestamp(text, true).filter(|_| text.len() >= "2024-03-09".len());
        diagnostics.extend(time.is_none().then(|| diagnostic.with_help(help)));
        time
    });
    let references = references(plan, at.get("references"), diagnostics);
    let given: Vec<_> = references.iter().map(|(table, _)| table).collect();
    let status = written.expect.as_ref().and_then(|expect| expect.status);
    let expected = expected::check(plan, &given, status, at, diagnostics);
    let is_structure =
        |name: &String| plan.check_named(name).is_some_and(|at| plan.checks[at].test == Test::Structure);
    let allows_unknown = expected.violations.iter().flatten().any(|(name, _)| is_structure(name));
    let sources = SourceColumns::of(plan);
    Case {
        name: name.to_owned(),
        description: text(&written.description),
        place: at.name(),
        as_of,
        file: text(&written.file).unwrap_or_else(|| "given".to_owned()),
        loaded: (written.loaded.as_ref().filter(|rows| !rows.is_empty()))
            .map(|_| sources.lines(at.get("loaded"), false, diagnostics)),
        given: sources.lines(at.get("given"), allows_unknown, diagnostics),
        references,
        expected,
    }
}

fn references(plan: &Plan, at: Cursor, diagnostics: &mut Vec<Diagnostic>) -> Vec<(TableRef, String)> {
    let mut found: Vec<(TableRef, String)> = Vec::new();
    let parents: Vec<_> =
        plan.references().into_iter().filter(|table| !parent_plan(plan, table).columns.is_empty()).collect();
    for (name, rows) in at.entries() {
        let named: Vec<_> = parents.iter().filter(|table| table.is_called(name)).collect();
        let (problem, help) = match named[..] {
            [&table] if found.iter().all(|(known, _)| known != table) => {
                found.push((
                    table.clone(),
                    SourceColumns::of(&parent_plan(plan, table)).lines(rows, false, diagnostics),
                ));
                continue;
            }
            [_] => ("is given twice", "keep one".to_owned()),
            [] => (
                "is not another table that a foreign key references",
                hint(name, parents.iter().map(|table| &*table.name)),
            ),
            _ => ("can mean several tables", "write `schema.name` or `catalog.schema.name`".to_owned()),
        };
        diagnostics
            .push(rows.name().error(Code::UnknownTable, format!("{} {problem}", code(name))).with_help(help));
    }
    found
}

/// Builds the plan of a stub parent table. It has only the columns that `plan`'s foreign keys reference, with the types
/// of the referencing columns.
pub fn parent_plan(plan: &Plan, parent: &TableRef) -> Plan {
    let mut columns = Vec::<Column>::new();
    let masked = plan.masked();
    for check in &plan.checks {
        let Test::ForeignKey { columns: own, table, referenced } = &check.test else { continue };
        for (&child, name) in own.iter().zip(referenced).filter(|_| table == parent) {
            if columns.iter().all(|known| fold(&known.name) != fold(name)) {
                columns.push(Column {
                    name: name.clone(),
                    nullable: true,
                    source: SourceName { name: name.clone(), aliases: Vec::new(), optional: false },
                    value: Value::Read,
                    format: None,
                    partition: None,
                    z_order: false,
                    version: false,
                    sensitive: masked[child],
                    renamed_from: None,
                    ..plan.columns[child].clone()
                });
            }
        }
    }
    Plan {
        table: parent.clone(),
        inherited: Default::default(),
        write_mode: WriteMode::Append,
        overwrite_scope: OverwriteScope::Table,
        filter: None,
        delete_when: None,
        delete_missing: false,
        snapshot_time: None,
        max_removed: None,
        control_columns: false,
        on_invalid_row: Severity::Error,
        properties: Default::default(),
        source: Source { format: Some(Format::Jsonl), ..Source::default() },
        columns,
        checks: Vec::new(),
        ..plan.clone()
    }
}

impl Case {
    /// Returns the plan for the earlier run, which loads the `loaded` rows.
    pub fn plan_of_loaded(&self, plan: &Plan) -> Plan {
        self.plan(plan, |_| false, false)
    }

    /// Returns the plan for the `given` rows. A few rows are not a full load, so aggregate rules and limits apply only
    /// where the test asks for them.
    pub fn plan_of_given(&self, plan: &Plan) -> Plan {
        let is_named =
            |name: &str| self.expected.violations.as_ref().is_some_and(|named| named.contains_key(name));
        self.plan(plan, is_named, self.expected.has_status)
    }

    fn plan(&self, plan: &Plan, is_named: impl Fn(&str) -> bool, has_limits: bool) -> Plan {
        let (Source { null_values, decimal, thousands, timezone, .. }, mut plan) =
            (plan.source.clone(), plan.clone());
        plan.source = Source {
            format: Some(Format::Jsonl),
            on_changed_file: OnChangedFile::Append,
            on_duplicate_file: OnDuplicateFile::Load,
            order: Some(FileOrder::Arrival),
            null_values,
            decimal,
            thousands,
            timezone,
            ..Source::default()
        };
        plan.checks.retain(|check| match &check.test {
            Test::Whole { .. } => is_named(&check.name),
            Test::ForeignKey { table, .. } => {
                *table == plan.table || self.references.iter().any(|(given, _)| given == table)
            }
            _ => true,
        });
        plan.checks.iter_mut().filter(|_| !has_limits).for_each(|check| check.max_failures = None);
        if !has_limits {
            plan.max_removed = Some(Limit::Share(Limit::WHOLE));
        }
        plan.forgo_secrets();
        plan
    }
}
