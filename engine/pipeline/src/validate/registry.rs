//! Numbers the checks of a run, and formats their messages and samples.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use ingestia_common::cast::RowErrorKind;
use ingestia_core::outcome::{RuleResult, Unit};
use ingestia_core::plan::{Check, FILTER_CHECK, Limit, Plan, Severity, Test};
use ingestia_core::redact::{self, MASK};
use ingestia_core::report::describe::wanted_of;
use ingestia_core::words::clipped;
use ingestia_sources::scan::Chunk;
use serde_json::Value as Json;

use super::validated::{Cause, Failure};

/// Longer values are truncated in messages and samples. The quarantine's `_row` has them in full.
pub(super) const SHOWN_CHARACTERS: usize = 200;
/// The limit for the other values of a sample's row.
const ROW_CHARACTERS: usize = 80;
const SHOWN_COLUMNS: usize = 24;

/// Values by column. None is NULL.
pub(super) type Cells = IndexMap<String, Option<String>>;

/// Every check of a run by index: first the plan's checks, then the built-in ones.
pub struct CheckRegistry {
    plan: Arc<Plan>,
    pub entries: Vec<Entry>,
    /// The columns that are sensitive, or are computed from one that is.
    masked: Vec<bool>,
    /// Whether a source record may hold a sensitive value, in a column of the table or not.
    has_sensitive: bool,
}

/// One check in a [`CheckRegistry`].
pub struct Entry {
    pub name: String,
    pub severity: Severity,
    pub limit: Option<Limit>,
    /// The columns that the check reads.
    columns: Vec<usize>,
    /// The check's requirement, as stated in the message of a failed row.
    wants: String,
}

impl CheckRegistry {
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
        entries.push(built_in(FILTER_CHECK.to_owned(), Vec::new(), "the condition".to_owned()));
        for (at, column) in plan.columns.iter().enumerate() {
            let name = &column.name;
            entries.push(built_in(format!("type:{name}"), vec![at], name.clone()));
            entries.push(built_in(format!("not_null:{name}"), vec![at], format!("{name} must have a value")));
        }
        Self { entries, masked: plan.masked(), has_sensitive: plan.has_sensitive(), plan }
    }

    pub fn of_error(&self, kind: RowErrorKind) -> usize {
        self.plan.checks.len()
            + match kind {
                RowErrorKind::Malformed => 0,
                RowErrorKind::DeleteWhen => 1,
                RowErrorKind::Filter => 2,
                RowErrorKind::Type(column) => 3 + 2 * column,
            }
    }

    pub fn of_null(&self, column: usize) -> usize {
        self.of_error(RowErrorKind::Type(column)) + 1
    }

    pub fn is_declared(&self, check: usize) -> bool {
        check < self.plan.checks.len()
    }

    /// Returns the name of the failed check, and the failure's message.
    pub fn violation(&self, failure: &Failure) -> (&str, String) {
        let Entry { name, wants, columns, .. } = &self.entries[failure.check];
        let message = match &failure.cause {
            Cause::Unmet => wants.clone(),
            Cause::Raised(reason) => format!("{name} could not be worked out: {reason}"),
            Cause::Taken { by_stored: true } => format!("{wants}, and a stored row has the same"),
            Cause::Taken { by_stored: false } => format!("{wants}, and an earlier row has the same"),
            Cause::Unreadable { reason, value: Some(value) }
                if columns.iter().all(|&column| !self.masked[column]) && !self.may_hold_secret(value) =>
            {
                format!("{wants}: {:?} {reason}", clipped(value, SHOWN_CHARACTERS))
            }
            Cause::Unreadable { reason, .. } if failure.check == self.of_error(RowErrorKind::Malformed) => {
                format!("{wants} {reason}")
            }
            Cause::Unreadable { reason, .. } => format!("{wants}: the value {reason}"),
        };
        (name, message)
    }

    /// Returns a check's result with no failures.
    pub fn result(&self, check: usize) -> RuleResult {
        let entry = &self.entries[check];
        let mut result = RuleResult::new(entry.name.clone(), entry.severity, 0, Vec::new());
        (result.unit, result.max_failures) = (self.unit(check), entry.limit.map(|limit| limit.to_string()));
        let column = entry.columns.first().map(|&column| (column, &self.plan.columns[column]));
        (result.wants, result.description) = match (self.plan.checks.get(check), column) {
            (Some(declared), _) => {
                result.condition = declared.filter.as_ref().map(ToString::to_string);
                (entry.wants.clone(), declared.description.clone())
            }
            (None, Some((at, column))) if check == self.of_null(at) => {
                (entry.wants.clone(), column.description.clone())
            }
            (None, Some((_, column))) => (wanted_of(column), column.description.clone()),
            (None, None) if check == self.of_error(RowErrorKind::Malformed) => {
                ("each record must be whole, with one field for each column".to_owned(), None)
            }
            (None, None) => (format!("{} must be worked out without an error", entry.name), None),
        };
        result
    }

    pub fn unit(&self, check: usize) -> Unit {
        match self.plan.checks.get(check).map(|check| &check.test) {
            Some(Test::Structure) => Unit::File,
            Some(Test::Whole { .. }) => Unit::Run,
            _ => Unit::Row,
        }
    }

    /// Returns the columns that a check reads and whose values may be shown.
    pub fn open_columns(&self, check: usize) -> Vec<usize> {
        self.entries[check].columns.iter().copied().filter(|&column| !self.masked[column]).collect()
    }

    /// Returns the values that a failed check read.
    pub fn values(&self, chunk: &Chunk, failure: &Failure) -> Cells {
        let mut columns = self.entries[failure.check].columns.clone();
        if columns.len() > SHOWN_COLUMNS {
            // Only `not_null` is likely to read so many columns.
            columns.sort_by_key(|&column| chunk.columns[column].is_valid(failure.row as usize));
            columns.truncate(SHOWN_COLUMNS);
        }
        self.cells(chunk, failure, &columns)
    }

    /// Returns the failed row's values in `columns`.
    pub fn cells(&self, chunk: &Chunk, failure: &Failure, columns: &[usize]) -> Cells {
        columns.iter().map(|&column| self.cell(chunk, failure, column, SHOWN_CHARACTERS)).collect()
    }

    /// Returns the failed row for a sample. `all` are the row's failures, which hold the values that could not be cast.
    pub fn row(&self, chunk: &Chunk, failure: &Failure, all: &[Failure]) -> Cells {
        if failure.check == self.of_error(RowErrorKind::Malformed) {
            return self.record(chunk, failure.row as usize);
        }
        // Validation of stored rows reads only some columns.
        let is_read = |&column: &usize| {
            chunk.columns[column].len() == chunk.len() && !chunk.columns[column].data_type().is_null()
        };
        let first = self.entries[failure.check].columns.iter().chain(self.plan.key()).copied();
        let projection: IndexSet<_> = first.chain(0..self.plan.columns.len()).filter(is_read).collect();
        let mut columns: Vec<_> = projection.into_iter().take(SHOWN_COLUMNS).collect();
        columns.sort_unstable();
        let cell = |column| {
            let cast_error =
                all.iter().find(|other| other.check == self.of_error(RowErrorKind::Type(column)));
            self.cell(chunk, cast_error.unwrap_or(failure), column, ROW_CHARACTERS)
        };
        columns.into_iter().map(cell).collect()
    }

    /// A malformed record's fields may have shifted, so with a sensitive column none of them is shown.
    fn record(&self, chunk: &Chunk, row: usize) -> Cells {
        if self.has_sensitive {
            return Cells::new();
        }
        let fields: IndexMap<String, Json> =
            serde_json::from_str(&chunk.original.json(row)).unwrap_or_default();
        let shown = |(name, value): (String, Json)| {
            let text = match value {
                Json::Null => None,
                Json::String(text) => Some(text),
                other => Some(other.to_string()),
            };
            let cut = |text: String| clipped(&text, SHOWN_CHARACTERS).into_owned();
            (cut(name), text.map(cut))
        };
        fields.into_iter().take(SHOWN_COLUMNS).map(shown).collect()
    }

    fn cell(&self, chunk: &Chunk, failure: &Failure, column: usize, most: usize) -> (String, Option<String>) {
        let value = match &failure.cause {
            Cause::Unreadable { value, .. } if self.entries[failure.check].columns == [column] => {
                value.clone()
            }
            _ => ingestia_common::cast::text(&chunk.columns[column], failure.row as usize),
        };
        let shown = |value: String| {
            if self.masked[column] || self.may_hold_secret(&value) {
                MASK.to_owned()
            } else {
                clipped(&value, most).into_owned()
            }
        };
        (self.plan.columns[column].name.clone(), value.map(shown))
    }

    fn may_hold_secret(&self, value: &str) -> bool {
        self.has_sensitive && redact::spans_records(value)
    }
}

fn declared(plan: &Plan, check: &Check) -> Entry {
    let columns = check.test.columns();
    let wants = plan.wants(check);
    Entry { name: check.name.clone(), severity: check.severity, limit: check.max_failures, columns, wants }
}
