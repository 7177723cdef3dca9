//! Validates the stored rows against types, rules and constraints, with the same checks as incoming rows.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::Int64Type;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use indexmap::IndexSet;
use ingestia_common::cast::{RowError, RowErrorKind};
use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic, Level};
use ingestia_core::outcome::RuleResult;
use ingestia_core::plan::{Plan, Severity, Value, WriteMode};
use ingestia_core::words::counted;
use ingestia_sources::scan::{Chunk, NoOriginal};
use ingestia_table::delta::{SnapshotReader, StoredRows};
use ingestia_table::evolution::BackfillChecks;
use ingestia_table::schema::{IS_CURRENT, SOURCE_FILE, SOURCE_LINE, VALID_TO};
use tokio::sync::Mutex;

use super::conclusion::at;
use super::deferred_constraints::parent_columns;
use super::state::ValidationState;
use super::stats::Totals;
use super::validator::{ChunkSource, Subject, Validator};
use crate::context::{LoadContext, TableContext};

/// The result of validating the stored rows.
#[derive(Default)]
pub struct BackfillResult {
    /// A result for each backfill check, then for each built-in check that failed.
    pub totals: Totals,
    /// The inputs of `totals`: each `_source_file`, and the table's name for rows without one.
    pub files: Vec<String>,
    /// For each backfill check, by name: its greatest number of failures in one of `files`.
    pub most_in_a_file: BTreeMap<String, u64>,
}

impl BackfillResult {
    pub fn rows(&self) -> u64 {
        self.totals.read.values().sum()
    }
}

/// Validates the stored rows in one pass. Each check is counted independently, since no row is dropped. In scd2, keys
/// and aggregate rules see only the current rows, and all other checks see the history too.
pub fn validate_stored(load: &LoadContext, backfill: &BackfillChecks) -> Result<BackfillResult> {
    let Some(reader) = &load.table.stored else { return Ok(BackfillResult::default()) };
    let plan = Arc::new(plan_of(load, backfill));
    let backfill_load = Arc::new(LoadContext {
        table: TableContext { plan, stored: None, ..load.table.clone() },
        inputs: Vec::new(),
        ..load.clone()
    });
    let source = StoredChunks::new(load, reader, backfill);
    let workers = &load.run.resources.workers;
    let rows = reader.files.iter().filter_map(|file| file.records).sum::<u64>() as usize;
    let subject = Subject::Stored { current: load.table.layout.position(IS_CURRENT), rows };
    let validator = workers
        .each(1, async |_| {
            Validator::new(backfill_load.clone(), ValidationState::default(), &source, subject).await
        })?
        .remove(0);
    workers.each(workers.size, async |_| validator.chunks().try_for_each(async |_| Ok(())).await)?;
    validator.evaluate_aggregates()?;
    let totals = validator.totals();
    let most = |at| validator.stats.counts().failures_of(at).map(|(_, failed)| failed).max().unwrap_or(0);
    let most_in_a_file =
        backfill.checks.iter().enumerate().map(|(at, check)| (check.name.clone(), most(at))).collect();
    drop(validator);
    Ok(BackfillResult {
        totals,
        most_in_a_file,
        files: source.queue.into_inner().files.into_iter().collect(),
    })
}

pub fn needs_backfill(load: &LoadContext, backfill: &BackfillChecks) -> bool {
    load.surviving_rows().is_some() && !(backfill.checks.is_empty() && backfill.columns.is_empty())
}

/// Runs a load's backfill checks. Returns the checks that stored rows fail, and a diagnostic for each, which is an
/// error unless the check only warns.
pub fn run_backfill_checks(
    load: &LoadContext,
    backfill: &BackfillChecks,
) -> Result<(Vec<RuleResult>, Vec<Diagnostic>)> {
    if !needs_backfill(load, backfill) {
        return Ok(Default::default());
    }
    let mut failed = validate_stored(load, backfill)?.totals.rules;
    failed.retain(|rule| rule.failed > 0);
    // A stored row can be neither quarantined nor skipped.
    failed
        .iter_mut()
        .filter(|rule| rule.severity != Severity::Warn)
        .for_each(|rule| rule.severity = Severity::Error);
    let diagnostics = failed.iter().filter_map(|rule| {
        let first = rule.samples.first()?;
        let message =
            format!("{} would fail `{}`: {}", counted(rule.failed, "stored row"), rule.name, first.message);
        let help = "correct those rows under the old dictionary first, or take the change back";
        let mut diagnostic = at(Diagnostic::error(Code::StoredRows, message), &first.file, first.line);
        match rule.severity {
            Severity::Warn => diagnostic.level = Level::Warning,
            _ => diagnostic = diagnostic.with_help(help),
        }
        Some(diagnostic)
    });
    let diagnostics = diagnostics.collect();
    Ok((failed, diagnostics))
}

/// Builds the plan of an append that reads each column as it is, and has only the backfill checks.
fn plan_of(load: &LoadContext, backfill: &BackfillChecks) -> Plan {
    let mut plan = Plan {
        write_mode: WriteMode::Append,
        on_invalid_row: Severity::Error,
        checks: backfill.checks.clone(),
        ..Plan::clone(&load.table.plan)
    };
    for ((at, column), is_masked) in plan.columns.iter_mut().enumerate().zip(load.table.plan.masked()) {
        column.nullable |= !backfill.columns.contains(&at);
        (column.value, column.sensitive) = (Value::Read, is_masked);
    }
    plan
}

struct StoredChunks<'a> {
    queue: Mutex<Queue<'a>>,
    table: String,
    /// The indices of `_source_file` and `_source_line`.
    file: Option<usize>,
    line: Option<usize>,
}

struct Queue<'a> {
    rows: BoxStream<'a, Result<StoredRows>>,
    ready: VecDeque<Chunk>,
    next_sequence: u64,
    files: IndexSet<String>,
}

impl<'a> StoredChunks<'a> {
    fn new(load: &LoadContext, reader: &'a SnapshotReader, backfill: &BackfillChecks) -> Self {
        let position = |name| load.table.layout.position(name);
        // An scd2 table's `_valid_to` values are versions too, and have the version column's type.
        let version = load.table.plan.version_column().filter(|version| backfill.columns.contains(version));
        let added = [IS_CURRENT, SOURCE_FILE, SOURCE_LINE].map(position).into_iter();
        let mut projection: Vec<_> = added.chain([version.and(position(VALID_TO))]).flatten().collect();
        projection.extend(&backfill.columns);
        for check in &backfill.checks {
            projection.extend(
                check
                    .columns()
                    .into_iter()
                    .chain(parent_columns(&load.table.plan, check).into_iter().flatten()),
            );
        }
        projection.sort_unstable();
        projection.dedup();
        let declared = load.table.plan.columns.len();
        let rows = stream::iter(0..reader.files.len())
            .flat_map(move |file| reader.read_with_errors(file, projection.clone()));
        let rows = rows.map_ok(move |mut rows| {
            for error in &mut rows.errors {
                if let (RowErrorKind::Type(column), Some(version)) = (&mut error.kind, version)
                    && *column >= declared
                {
                    *column = version;
                }
            }
            rows
        });
        let queue =
            Queue { rows: rows.boxed(), ready: VecDeque::new(), next_sequence: 0, files: IndexSet::new() };
        Self {
            queue: Mutex::new(queue),
            table: load.table.plan.table.to_string(),
            file: position(SOURCE_FILE),
            line: position(SOURCE_LINE),
        }
    }

    fn file_of<'b>(&'b self, columns: &'b [ArrayRef], row: usize) -> &'b str {
        let files = self.file.map(|at| columns[at].as_string_view()).filter(|files| files.is_valid(row));
        files.map_or(&self.table, |files| files.value(row))
    }

    /// Splits stored rows into one chunk for each source file, so that they are counted by file as incoming rows are.
    fn split(&self, rows: &StoredRows, queue: &mut Queue) -> Result<()> {
        let mut by_file = BTreeMap::<usize, Vec<u32>>::new();
        let all = Vec::from_iter(0..rows.len as u32);
        let name = |row: &u32| self.file_of(&rows.columns, *row as usize);
        for alike in all.chunk_by(|a, b| name(a) == name(b)) {
            let name = name(&alike[0]);
            let files = &mut queue.files;
            let file = files.get_index_of(name).unwrap_or_else(|| files.insert_full(name.to_owned()).0);
            by_file.entry(file).or_default().extend(alike);
        }
        for (file, picked) in by_file {
            let moved = |error: &RowError| {
                Some(RowError { row: picked.binary_search(&error.row).ok()? as u32, ..error.clone() })
            };
            let row_errors = rows.errors.iter().filter_map(moved).collect();
            let len = picked.len();
            let columns = if len == rows.len {
                rows.columns.clone()
            } else {
                take_arrays(&rows.columns, &UInt32Array::from(picked), None)?
            };
            let lines = Int64Array::from_value(0, len);
            let original = Arc::new(NoOriginal);
            queue.ready.push_back(Chunk {
                sequence: 0,
                file,
                columns,
                lines,
                deletes: None,
                filtered: 0,
                row_errors,
                original,
            });
        }
        Ok(())
    }
}

impl ChunkSource for &StoredChunks<'_> {
    async fn next(&self) -> Option<(u64, Result<Chunk>)> {
        let queue = &mut *self.queue.lock().await;
        let chunk = loop {
            if let Some(chunk) = queue.ready.pop_front() {
                break Ok(chunk);
            }
            if let Err(error) = queue.rows.next().await?.and_then(|rows| self.split(&rows, queue)) {
                break Err(error);
            }
        };
        let sequence = queue.next_sequence;
        queue.next_sequence += 1;
        Some((sequence, chunk.map(|chunk| Chunk { sequence, ..chunk })))
    }

    fn locate(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>) {
        let lines = self.line.map(|at| chunk.columns[at].as_primitive::<Int64Type>());
        let line = lines.filter(|lines| lines.is_valid(row)).map(|lines| lines.value(row) as u64);
        (self.file_of(&chunk.columns, row).to_owned(), line)
    }
}
