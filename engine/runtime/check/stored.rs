//! Tries new types and constraints on the stored rows, through the same checks as incoming ones.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use ingestia_core::diagnostic::{Diagnostic, Level};
use ingestia_core::outcome::RuleResult;
use ingestia_core::plan::{Check, Plan, Severity, Test, Value, WriteMode};
use tokio::sync::Mutex;

use super::judge::{Judge, Supply};
use super::rules::rows_that_are;
use super::verdict::at;
use crate::error::Result;
use crate::evolve::Trial;
use crate::job::Job;
use crate::lake::{StoredRows, View};
use crate::layout::{IS_CURRENT, SOURCE_FILE, SOURCE_LINE, VALID_TO};
use crate::source::{Chunk, FaultKind, Original};
use crate::words::counted;

/// The checks that stored rows fail, and a diagnostic for each: an error unless the check only warns.
pub(crate) fn check_stored(job: &Job, trial: &Trial) -> Result<(Vec<RuleResult>, Vec<Diagnostic>)> {
    let Some(view) = job.survivors() else { return Ok(Default::default()) };
    let (of_rows, of_keys): (Vec<_>, Vec<_>) = trial
        .checks
        .iter()
        .cloned()
        .partition(|check| matches!(check.test, Test::Constraint { .. } | Test::Rule { .. }));
    // Keys mean an scd2 table's current rows, while types and CHECKs bind its history too.
    let mut failed = run(job, view, of_rows, &trial.columns, None)?;
    if failed.iter().all(|rule| rule.severity == Severity::Warn) {
        failed.extend(run(job, view, of_keys, &[], job.layout.position(IS_CURRENT))?);
    }
    let diagnostics = failed.iter().filter_map(|rule| {
        let first = rule.samples.first()?;
        let message =
            format!("{} would fail `{}`: {}", counted(rule.failed, "stored row"), rule.name, first.message);
        let help = "correct those rows under the old dictionary first, or take the change back";
        let mut diagnostic = at(Diagnostic::error("stored_rows", message), &first.file, first.line);
        match rule.severity {
            Severity::Warn => diagnostic.level = Level::Warning,
            _ => diagnostic = diagnostic.with_help(help),
        }
        Some(diagnostic)
    });
    let diagnostics = diagnostics.collect();
    Ok((failed, diagnostics))
}

fn run(
    job: &Job,
    view: &View,
    mut checks: Vec<Check>,
    columns: &[usize],
    current: Option<usize>,
) -> Result<Vec<RuleResult>> {
    if checks.is_empty() && columns.is_empty() {
        return Ok(Vec::new());
    }
    let (file, line) = (job.layout.position(SOURCE_FILE), job.layout.position(SOURCE_LINE));
    let mut wanted: Vec<_> =
        columns.iter().copied().chain([current, file, line].into_iter().flatten()).collect();
    for check in &mut checks {
        wanted.extend(check.filter.iter().flat_map(|filter| filter.inputs()));
        wanted.extend(inputs(&job.plan, check));
        // A stored row can be neither held nor skipped.
        check.severity = if check.severity == Severity::Warn { Severity::Warn } else { Severity::Error };
    }
    // An scd2 table's ends are versions too, and take their type.
    let version = job.plan.version_column().filter(|version| columns.contains(version));
    wanted.extend(version.and(job.layout.position(VALID_TO)));
    wanted.sort_unstable();
    wanted.dedup();
    let mut plan = Plan {
        write_mode: WriteMode::Append,
        on_invalid_row: Severity::Error,
        checks,
        ..Plan::clone(&job.plan)
    };
    for (at, column) in plan.columns.iter_mut().enumerate() {
        (column.nullable, column.value) = (column.nullable || !columns.contains(&at), Value::Read);
    }
    let declared = plan.columns.len();
    let trial = Arc::new(Job { plan: Arc::new(plan), stored: None, inputs: Vec::new(), ..job.clone() });
    let rows = stream::iter(0..view.files.len()).flat_map(move |file| view.try_out(file, wanted.clone()));
    let rows = rows.map_ok(move |mut rows| {
        for fault in &mut rows.faults {
            if let (FaultKind::Type(column), Some(version)) = (&mut fault.kind, version)
                && *column >= declared
            {
                *column = version;
            }
        }
        rows
    });
    let supply = StoredChunks {
        rows: Mutex::new((0, rows.boxed())),
        table: job.plan.table.to_string(),
        current,
        file,
        line,
    };
    let crew = &job.work.crew;
    let judge = crew.each(1, async |_| Judge::new(trial.clone(), &supply).await)?.remove(0);
    crew.each(crew.size, async |_| judge.chunks().try_for_each(async |_| Ok(())).await)?;
    Ok(judge.totals().rules.into_iter().filter(|rule| rule.failed > 0).collect())
}

fn inputs(plan: &Plan, check: &Check) -> Vec<usize> {
    match &check.test {
        Test::Rule { expr, .. } | Test::Constraint { expr } => expr.inputs(),
        Test::PrimaryKey { columns } | Test::Unique { columns } => columns.clone(),
        Test::ForeignKey { columns, .. } => {
            [columns.clone(), super::late::parent_columns(plan, check).unwrap_or_default()].concat()
        }
        Test::Structure => Vec::new(),
    }
}

struct StoredChunks<'a> {
    rows: Mutex<(u64, BoxStream<'a, Result<StoredRows>>)>,
    table: String,
    /// The columns that tell whether a row is current, and where it came from.
    current: Option<usize>,
    file: Option<usize>,
    line: Option<usize>,
}

impl Supply for &StoredChunks<'_> {
    async fn next(&self) -> Option<(u64, Result<Chunk>)> {
        let (sequence, rows) = {
            let (handed_out, rows) = &mut *self.rows.lock().await;
            let rows = rows.next().await?;
            (std::mem::replace(handed_out, *handed_out + 1), rows)
        };
        let chunk = rows.and_then(|StoredRows { mut columns, mut len, faults, .. }| {
            if let Some(current) = self.current {
                let current: BooleanBuffer = rows_that_are(true, &columns[current]);
                len = current.count_set_bits();
                let current = BooleanArray::new(current, None);
                columns = columns
                    .iter()
                    .map(|column| arrow::compute::filter(column, &current))
                    .collect::<Result<_, _>>()?;
            }
            let lines = Int64Array::from_value(0, len);
            Ok(Chunk {
                sequence,
                file: 0,
                columns,
                lines,
                deletes: None,
                faults,
                original: Arc::new(NeverHeld),
            })
        });
        Some((sequence, chunk))
    }

    fn place(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>) {
        let known =
            |column: Option<usize>| column.map(|at| &chunk.columns[at]).filter(|values| values.is_valid(row));
        let file = known(self.file).map_or(self.table.as_str(), |files| files.as_string_view().value(row));
        (file.to_owned(), known(self.line).map(|lines| lines.as_primitive::<Int64Type>().value(row) as u64))
    }
}

/// No check of a trial has the severity QUARANTINE.
struct NeverHeld;

impl Original for NeverHeld {
    fn json(&self, _: usize) -> String {
        String::new()
    }
}
