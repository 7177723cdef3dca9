//! Every check of a run under one number: the plan's, then the built-in ones. And their messages.

use std::sync::Arc;

use indexmap::IndexMap;
use ingestia_core::plan::{Check, Limit, Plan, Severity, Test, Value};

use super::judged::{Cause, Failure};
use crate::source::{Chunk, FaultKind};

const MASK: &str = "***";

/// Longer values are cut in messages and samples. Quarantine's `_row` has them whole.
const SHOWN_CHARACTERS: usize = 200;

pub(super) struct Roster {
    plan: Arc<Plan>,
    pub entries: Vec<Entry>,
    /// The columns that are sensitive, or are computed from one that is.
    masked: Vec<bool>,
}

pub(super) struct Entry {
    pub name: String,
    pub severity: Severity,
    pub limit: Option<Limit>,
    /// The columns that it looks at.
    columns: Vec<usize>,
    /// What a row that fails it is told.
    wants: String,
}

impl Roster {
    pub fn new(plan: Arc<Plan>) -> Self {
        let built_in = |name: String, columns: Vec<usize>, wants: String| Entry {
            name,
            severity: plan.on_invalid_row,
            limit: None,
            columns,
            wants,
        };
        let mut entries: Vec<_> = plan.checks.iter().map(|check| declared(&plan, check)).collect();
        entries.push(built_in("malformed".to_owned(), Vec::new(), "the record".to_owned()));
        entries.push(built_in("delete_when".to_owned(), Vec::new(), "delete_when".to_owned()));
        for (at, column) in plan.columns.iter().enumerate() {
            let name = &column.name;
            entries.push(built_in(format!("type:{name}"), vec![at], name.clone()));
            entries.push(built_in(format!("not_null:{name}"), vec![at], format!("{name} must have a value")));
        }
        Self { entries, masked: masked(&plan), plan }
    }

    pub fn of_fault(&self, kind: FaultKind) -> usize {
        self.plan.checks.len()
            + match kind {
                FaultKind::Malformed => 0,
                FaultKind::DeleteWhen => 1,
                FaultKind::Type(column) => 2 + 2 * column,
            }
    }

    pub fn of_null(&self, column: usize) -> usize {
        self.of_fault(FaultKind::Type(column)) + 1
    }

    pub fn is_declared(&self, check: usize) -> bool {
        check < self.plan.checks.len()
    }

    /// The name of the failed check, and why it failed.
    pub fn violation(&self, failure: &Failure) -> (&str, String) {
        let Entry { name, wants, columns, .. } = &self.entries[failure.check];
        let message = match &failure.cause {
            Cause::Unmet => wants.clone(),
            Cause::Raised(reason) => format!("{name} could not be worked out: {reason}"),
            Cause::Taken { by_stored: true } => format!("{wants}, and a stored row has the same"),
            Cause::Taken { by_stored: false } => format!("{wants}, and an earlier row has the same"),
            Cause::Unreadable { reason, value: Some(value) }
                if columns.iter().all(|&column| !self.masked[column]) =>
            {
                format!("{wants}: {:?} {reason}", shortened(value))
            }
            Cause::Unreadable { reason, .. } if columns.is_empty() => format!("{wants} {reason}"),
            Cause::Unreadable { reason, .. } => format!("{wants}: the value {reason}"),
        };
        (name, message)
    }

    /// The values that a failed check looked at.
    pub fn values(&self, chunk: &Chunk, failure: &Failure) -> IndexMap<String, Option<String>> {
        let shown = |&column: &usize| {
            let value = match &failure.cause {
                Cause::Unreadable { value, .. } => value.clone(),
                _ => crate::convert::text(&chunk.columns[column], failure.row as usize),
            };
            let value =
                value.map(|value| if self.masked[column] { MASK.to_owned() } else { shortened(&value) });
            (self.plan.columns[column].name.clone(), value)
        };
        self.entries[failure.check].columns.iter().map(shown).collect()
    }
}

fn declared(plan: &Plan, check: &Check) -> Entry {
    let names = |columns: &[usize]| {
        let names: Vec<_> = columns.iter().map(|&column| plan.columns[column].name.as_str()).collect();
        if names.len() == 1 { names[0].to_owned() } else { format!("({})", names.join(", ")) }
    };
    let (columns, wants) = match &check.test {
        Test::Rule { expr, wants } => (expr.inputs(), wants.clone()),
        Test::Constraint { expr } => (expr.inputs(), format!("{expr} must be true")),
        Test::PrimaryKey { columns } => {
            (columns.clone(), format!("the key {} must be unique", names(columns)))
        }
        Test::Unique { columns } => (columns.clone(), format!("{} must be unique", names(columns))),
        Test::ForeignKey { columns, table, referenced } => (
            columns.clone(),
            format!("{} must be found in {table} ({})", names(columns), referenced.join(", ")),
        ),
        Test::Structure => (Vec::new(), "the source must have no undeclared column".to_owned()),
    };
    Entry { name: check.name.clone(), severity: check.severity, limit: check.max_failures, columns, wants }
}

fn masked(plan: &Plan) -> Vec<bool> {
    let mut masked: Vec<_> = plan.columns.iter().map(|column| column.sensitive).collect();
    let sources = |column: usize| {
        let column = &plan.columns[column];
        let read = match &column.value {
            Value::Read => &column.source.aliases,
            Value::Computed(formula) => &formula.source_columns,
        };
        read.iter().chain([&column.source.name]).map(|name| name.trim().to_lowercase())
    };
    let secret: Vec<_> = (0..masked.len()).filter(|&column| masked[column]).flat_map(sources).collect();
    let derives = |masked: &[bool], column: usize| match &plan.columns[column].value {
        Value::Read => false,
        Value::Computed(formula) => {
            formula.columns.iter().any(|&input| masked[input])
                || sources(column).any(|name| secret.contains(&name))
        }
    };
    while let Some(column) = (0..masked.len()).find(|&column| !masked[column] && derives(&masked, column)) {
        masked[column] = true;
    }
    masked
}

fn shortened(value: &str) -> String {
    match value.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &value[..end]),
        None => value.to_owned(),
    }
}
