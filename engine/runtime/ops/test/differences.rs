//! Compares the outcome and the rows of a test's run with the expected ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use futures::TryStreamExt;
use indexmap::IndexMap;
use ingestia_common::cast;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::check::cases::{Cell, Expectation, Failures, Rows};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, RuleResult, Sample, Unit};
use ingestia_core::plan::Severity;
use ingestia_core::redact::MASK;
use ingestia_core::report::describe::values;
use ingestia_core::suggest::{code, list};
use ingestia_core::words::counted;
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::Field;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// A missing row, an unexpected row, or a similar pair of the two.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RowDifference {
    /// The compared columns of the expected row. None is NULL; sensitive values are masked.
    pub expected: Option<IndexMap<String, Option<String>>>,
    /// The same columns of the actual row.
    pub found: Option<IndexMap<String, Option<String>>>,
    /// In a pair, the columns in which the two differ.
    pub columns: Vec<String>,
}

/// A row, with each value as canonical text.
type Row = Vec<Option<String>>;

/// Describes each difference in the run's status, violations and counts.
pub(super) fn of_outcome(expected: &Expectation, outcome: &Outcome) -> Vec<String> {
    let mut failures = Vec::new();
    match (expected.rejected, outcome.error) {
        (true, None) => failures.push("expected the run to be rejected, but it committed".to_owned()),
        (false, Some(_)) => {
            failures.push(format!("the run was rejected: {}", failure_reason(outcome).unwrap_or_default()))
        }
        _ => {}
    }
    if let Some(named) = &expected.violations {
        let result = |name: &str| outcome.rules.iter().find(|rule| rule.name == name);
        failures.extend(named.iter().filter_map(|(name, wanted)| of_rule(name, wanted, result(name))));
        let others = outcome.rules.iter().filter(|rule| !named.contains_key(&rule.name));
        failures.extend(others.filter_map(|rule| of_rule(&rule.name, &Failures::default(), Some(rule))));
    }
    let counts = serde_json::json!(outcome.rows);
    for (name, wanted) in expected.counts.iter().filter(|_| expected.rejected || outcome.error.is_none()) {
        if counts[name] != *wanted {
            failures.push(format!("expected {} {name}, but found {}", counted(*wanted, "row"), counts[name]));
        }
    }
    failures
}

/// Returns the reason why a run was rejected or dropped a row, if it did either.
pub(super) fn failure_reason(outcome: &Outcome) -> Option<String> {
    let of_row = || {
        let rule = outcome.rules.iter().find(|rule| rule.failed > 0 && rule.severity != Severity::Warn)?;
        let first = rule.samples.first()?;
        let row = first.line.map(|row| format!(" on row {row}")).unwrap_or_default();
        Some(format!("{} failed{row}: {}", code(&rule.name), reason(rule, first)))
    };
    let diagnostic = outcome.diagnostics.iter().find(|diagnostic| diagnostic.is_error());
    diagnostic
        .filter(|diagnostic| !diagnostic.is(Code::RuleFailed))
        .map(|diagnostic| diagnostic.message.clone())
        .or_else(of_row)
}

fn of_rule(name: &str, wanted: &Failures, found: Option<&RuleResult>) -> Option<String> {
    let (count, samples) = found.map_or((0, [].as_slice()), |rule| (rule.failed, &rule.samples));
    let rows: Vec<_> = samples.iter().filter_map(|sample| sample.line).collect();
    if count == wanted.count && wanted.rows.as_ref().is_none_or(|wanted| wanted.starts_with(&rows)) {
        return None;
    }
    let on = |count: u64, rows: Option<&Vec<u64>>| match rows.filter(|rows| rows.len() as u64 == count) {
        _ if found.is_some_and(|rule| rule.unit != Unit::Row) => String::new(),
        Some(rows) => format!(
            " on row{} {}",
            if count == 1 { "" } else { "s" },
            list(rows.iter().map(u64::to_string), "and")
        ),
        None => format!(" on {}", counted(count, "row")),
    };
    let expectation = if wanted.count == 0 {
        "hold".to_owned()
    } else {
        format!("fail{}", on(wanted.count, wanted.rows.as_ref()))
    };
    let is_unexpected =
        |sample: &&Sample| sample.line.is_none_or(|row| !wanted.rows.iter().flatten().any(|own| *own == row));
    let why = found
        .zip(samples.iter().find(is_unexpected))
        .map(|(rule, sample)| format!(": {}", reason(rule, sample)));
    let actual = if count == 0 { "held".to_owned() } else { format!("failed{}", on(count, Some(&rows))) };
    Some(format!("expected {} to {expectation}, but it {actual}{}", code(name), why.unwrap_or_default()))
}

/// Returns a sample's message, followed for a row-level rule by the values that the rule read.
fn reason(rule: &RuleResult, sample: &Sample) -> String {
    if rule.unit == Unit::Row && !sample.values.is_empty() && !rule.name.starts_with("type:") {
        format!("{} ({})", sample.message, values(sample))
    } else {
        sample.message.clone()
    }
}

/// Compares the expected rows with the stored rows, as multisets.
pub(super) async fn of_rows(expected: &Rows, table_state: &TableState) -> Result<Vec<RowDifference>> {
    let layout = &table_state.layout;
    let masked = table_state.plan().masked();
    let mut columns: Vec<_> = expected.columns.keys().filter_map(|name| layout.position(name)).collect();
    if expected.count == 0 {
        columns.extend(0..masked.len());
    }
    let is_masked = |column: usize| masked.get(column) == Some(&true);
    let typed = columns.iter().zip(expected.columns.values());
    let typed =
        typed.map(|(&column, cells)| typed_cells(cells, &layout.fields[column], masked.contains(&true)));
    let mut missing = Vec::from_iter(rows_of(&typed.collect::<Result<Vec<_>>>()?, expected.count));
    let mut extra = Vec::new();
    for row in stored_rows(table_state, &columns).await? {
        match missing.iter().position(|wanted| *wanted == row) {
            Some(at) => drop(missing.remove(at)),
            None => extra.push(row),
        }
    }
    let name = |at: usize| layout.fields[columns[at]].name.clone();
    let shown = |row: Row| {
        let cell = |(at, value): (usize, Option<String>)| {
            (name(at), value.map(|value| if is_masked(columns[at]) { MASK.to_owned() } else { value }))
        };
        row.into_iter().enumerate().map(cell).collect()
    };
    let difference = |(expected, found): (Option<Row>, Option<Row>)| RowDifference {
        columns: expected.iter().zip(&found).flat_map(|(a, b)| differing(a, b)).map(name).collect(),
        expected: expected.map(shown),
        found: found.map(shown),
    };
    Ok(paired(missing, extra).into_iter().map(difference).collect())
}

fn typed_cells(cells: &[Option<Cell>], field: &Field, has_secrets: bool) -> Result<ArrayRef> {
    let texts = StringViewArray::from_iter(cells.iter().map(|cell| cell.as_ref().map(|cell| &cell.text)));
    let (values, cast_errors) = cast::array(&(Arc::new(texts) as ArrayRef), &field.data_type)?;
    let refuse = |(row, reason): &(u32, Arc<str>)| {
        // Drops the advice after the `;`, which would suggest a source option.
        let reason = reason.split(';').next().unwrap_or_default();
        let message = format!("the expected value of {} {reason}", code(&field.name));
        let diagnostic = cells[*row as usize].as_ref()?.place.error(Code::InvalidTest, message);
        let mut diagnostic: Diagnostic = diagnostic.with_help(format!(
            "write it as a plain {}: numbers as 1234.5, dates as 2024-01-31, and times in UTC",
            field.data_type
        ));
        diagnostic.snippet.take_if(|_| has_secrets);
        Some(diagnostic)
    };
    let errors: Vec<_> = cast_errors.iter().filter_map(refuse).collect();
    if errors.is_empty() { Ok(values) } else { Err(Error::new(ErrorKind::Usage, errors)) }
}

fn rows_of(columns: &[ArrayRef], count: usize) -> impl Iterator<Item = Row> {
    let cell = |column: &ArrayRef, row| {
        cast::text(column, row)
            .map(|text| if column.data_type().is_nested() { sort_json_keys(&text) } else { text })
    };
    (0..count).map(move |row| columns.iter().map(|column| cell(column, row)).collect())
}

/// Sorts the keys of a JSON value, since a map's entries have no order. Numbers keep their digits.
fn sort_json_keys(json: &str) -> String {
    if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let each = members
            .into_iter()
            .map(|(key, value)| format!("{}:{}", Value::from(key), sort_json_keys(value.get())));
        return format!("{{{}}}", Vec::from_iter(each).join(","));
    }
    match serde_json::from_str::<Vec<&RawValue>>(json) {
        Ok(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| sort_json_keys(item.get()))).join(","))
        }
        Err(_) => json.to_owned(),
    }
}

/// Reads the table's rows and sorts them, since the order of its files is arbitrary.
async fn stored_rows(table_state: &TableState, columns: &[usize]) -> Result<Vec<Row>> {
    let (Some(reader), mut rows) = (&table_state.stored, Vec::new()) else { return Ok(Vec::new()) };
    for file in 0..reader.files.len() {
        let mut batches = reader.read(file, columns.to_vec());
        while let Some(batch) = batches.try_next().await? {
            rows.extend(rows_of(
                &Vec::from_iter(columns.iter().map(|&at| batch.columns[at].clone())),
                batch.len,
            ));
        }
    }
    rows.sort();
    Ok(rows)
}

fn differing(one: &Row, other: &Row) -> impl Iterator<Item = usize> {
    (0..one.len()).filter(|&at| one[at] != other[at])
}

/// Pairs each missing row with the most similar extra row, closest pairs first.
fn paired(missing: Vec<Row>, extra: Vec<Row>) -> Vec<(Option<Row>, Option<Row>)> {
    let mut near = Vec::new();
    for (wanted, row) in missing.iter().enumerate() {
        let each =
            extra.iter().enumerate().map(|(found, other)| (differing(row, other).count(), wanted, found));
        // Rows with nothing in common are not paired, unless they are the only two.
        near.extend(
            each.filter(|(distance, ..)| *distance < row.len() || (missing.len(), extra.len()) == (1, 1)),
        );
    }
    near.sort_unstable();
    let mut pairs: Vec<_> = missing.into_iter().map(|row| (Some(row), None)).collect();
    let mut extra: Vec<_> = extra.into_iter().map(Some).collect();
    for (_, wanted, found) in near {
        if pairs[wanted].1.is_none() {
            pairs[wanted].1 = extra[found].take();
        }
    }
    pairs.into_iter().chain(extra.into_iter().flatten().map(|row| (None, Some(row)))).collect()
}
