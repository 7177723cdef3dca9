//! Every check of a run under one number: the plan's, then the built-in ones. And their messages.

use std::sync::Arc;

use indexmap::IndexMap;
use ingestia_core::plan::{Check, Limit, Plan, Severity};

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
        Self { entries, masked: plan.masked(), plan }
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
    let (columns, wants) = (check.test.columns(), plan.wants(check));
    Entry { name: check.name.clone(), severity: check.severity, limit: check.max_failures, columns, wants }
}

fn shortened(value: &str) -> String {
    match value.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &value[..end]),
        None => value.to_owned(),
    }
}
