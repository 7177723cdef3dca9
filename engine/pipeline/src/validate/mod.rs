//! Reads the source and validates each row. A row is accepted, quarantined or skipped, or it rejects the run.
//!
//! [`ValidateStage`] passes each chunk through the row rules, the foreign keys and the uniqueness checks, and counts
//! the failures. Once all input is read, it evaluates the aggregate rules and the failure limits, and produces a
//! [`ValidationResult`]. [`validate_stored`] runs the same checks on the stored rows.

mod aggregate_rules;
mod conclusion;
mod deferred_constraints;
mod distributed;
mod reading;
mod references;
mod registry;
mod rules;
mod state;
mod stats;
mod stored;
mod unique_constraints;
mod uniqueness;
mod validated;
mod validator;

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use deltalake::kernel::Add;
use futures::StreamExt;
use ingestia_common::config::OnProgress;
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::OnceBarrier;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::Severity;
use ingestia_core::types::DataType;
use ingestia_sources::scan::FileRead;
use ingestia_table::delta::{Field, schema_of};
use ingestia_table::schema::control_fields;
use ingestia_table::writer::{Sink, Writer};
use tokio::sync::OnceCell;

pub use self::distributed::{KeyColumns, KeyFailures, KeyPartitionChecker, StoredKeys, TaskStats};
use self::reading::SourceChunks;
pub use self::references::ParentKeys;
pub use self::state::ValidationState;
pub use self::stats::Totals;
pub use self::stored::{BackfillResult, needs_backfill, run_backfill_checks, validate_stored};
use self::validated::ValidatedChunk;
use self::validator::{Subject, Validator};
use crate::context::LoadContext;
use crate::stage::{Batches, Stage};
use crate::write::ACCEPTED;
use crate::{merge, quarantine};

/// The first stage of a run. Reading and validation are one stage because a row's source text is kept only until its
/// outcome is known.
pub struct ValidateStage {
    load: Arc<LoadContext>,
    state: ValidationState,
    on_progress: Option<OnProgress>,
    next: NextStage,
    schema: SchemaRef,
    /// Created by the first worker, so that explaining a plan opens nothing.
    validator: OnceCell<Result<Validator<SourceChunks>>>,
    quarantine: Sink,
    end: OnceBarrier<ValidationResult>,
}

/// The stage that follows validation, which determines the output schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NextStage {
    /// The writer receives the failed rows too, flagged in a last column, and drops them as it sorts the others.
    Write,
    /// The merge needs the columns of `merge::tag_fields` with each row.
    Merge,
    Rewrite,
}

/// The result of validation, once all input has passed its checks.
#[derive(Default)]
pub struct ValidationResult {
    pub files: Vec<FileRead>,
    pub quarantine: Vec<Add>,
    pub warnings: Vec<Diagnostic>,
    /// The error that rejects an increment, if it turns out to contain anything new.
    pub deferred_rejection: Option<Error>,
}

impl ValidateStage {
    pub fn new(
        load: Arc<LoadContext>,
        state: ValidationState,
        next: NextStage,
        on_progress: Option<OnProgress>,
    ) -> Self {
        let own = load.table.plan.columns.len()
            + if load.table.plan.control_columns { control_fields().len() } else { 0 };
        let mut fields = load.table.layout.fields[..own].to_vec();
        // Rows that are about to be dropped may hold NULL anywhere.
        fields.iter_mut().for_each(|field| field.nullable = true);
        match next {
            NextStage::Write => fields.push(Field::new(ACCEPTED, DataType::Boolean)),
            NextStage::Merge => fields.extend(merge::tag_fields()),
            NextStage::Rewrite => {}
        }
        Self {
            schema: schema_of(&fields),
            validator: OnceCell::new(),
            quarantine: quarantine::sink(&load.table.quarantine, &load.run.resources, &load.run.staging),
            end: OnceBarrier::new(&load.run.resources.workers),
            on_progress,
            next,
            state,
            load,
        }
    }

    /// Returns the counts so far. A rejected run reports them too.
    pub fn totals(&self) -> Totals {
        self.validator
            .get()
            .and_then(|validator| validator.as_ref().ok())
            .map(Validator::totals)
            .unwrap_or_default()
    }

    pub fn passed(&self) -> Option<&ValidationResult> {
        self.end.value()
    }

    async fn validator(&self) -> Result<&Validator<SourceChunks>> {
        let start = async || {
            let reading = SourceChunks::new(&self.load, self.on_progress.clone())?;
            Validator::new(self.load.clone(), self.state.clone(), reading, Subject::Incoming).await
        };
        self.validator.get_or_init(start).await.as_ref().map_err(Clone::clone)
    }

    /// Writes a chunk's quarantined rows, and returns the rows for the next stage.
    async fn dispatch(
        &self,
        validator: &Validator<SourceChunks>,
        validated: ValidatedChunk,
        quarantine_writer: &mut Writer<'_>,
    ) -> Result<Option<RecordBatch>> {
        if validator.stats.is_rejected() {
            return Ok(None);
        }
        let load = &self.load;
        let chunk = &validated.chunk;
        let rows = validated
            .failures_by_row()
            .filter(|(row, _)| validated.severities[*row] == Some(Severity::Quarantine));
        self.state
            .merge
            .increment
            .iter()
            .try_for_each(|increment| increment.note_failed(load, chunk, &validated.severities))?;
        let rows = rows.map(|(row, failures)| {
            let violations = failures.iter().map(|failure| validator.registry.violation(failure)).collect();
            quarantine::InvalidRow { row: chunk.original.json(row), line: chunk.lines.value(row), violations }
        });
        quarantine_writer.push(quarantine::batch(load, chunk.file, rows)?).await?;

        let mut columns = chunk.columns.clone();
        if load.table.plan.control_columns {
            columns.extend(load.control_columns(chunk.file, chunk.lines.clone()));
        }
        let accepted = validated.accepted();
        match self.next {
            NextStage::Write => columns.push(Arc::new(BooleanArray::new(accepted.clone(), None))),
            NextStage::Merge => columns.extend(merge::tags(load, chunk, &accepted)),
            NextStage::Rewrite => {}
        }
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        // In a snapshot, even a failed row shows that its key is still there. In a distributed merge, a failed row
        // keeps the row numbers aligned.
        let is_counted = load.assignment.is_some() && self.next == NextStage::Merge;
        if load.reads_snapshots() || is_counted || self.next == NextStage::Write {
            Ok(Some(batch))
        } else {
            Ok(Some(filter_record_batch(&batch, &BooleanArray::new(accepted, None))?))
        }
    }

    async fn end(&self, validator: &Validator<SourceChunks>) -> Result<ValidationResult> {
        let passed = match &self.load.assignment {
            Some(_) => self.end_task(validator)?,
            None => self.conclude(validator)?,
        };
        Ok(ValidationResult { quarantine: self.quarantine.finish()?, ..passed })
    }

    /// Decides whether the run is accepted, once all its rows are counted.
    fn conclude(&self, validator: &Validator<SourceChunks>) -> Result<ValidationResult> {
        let files = validator.source.scan.finish()?;
        // Aggregate rules do not apply to a run that only changes the table metadata, withdraws loaded files, or finds
        // no row in a database.
        let is_increment = self.state.merge.increment.is_some();
        let is_idle = is_increment && validator.totals().read.values().all(|&rows| rows == 0);
        if !is_idle && self.load.inputs.iter().any(|input| !input.withdrawn) {
            validator.evaluate_aggregates()?;
        }
        let (warnings, deferred_rejection) = match conclusion::conclude(validator, &files) {
            // Only the merge can determine whether all these rows were merely read again.
            Err(error) if is_increment && !validator.stats.is_rejected() => (Vec::new(), Some(error)),
            verdict => (verdict?, None),
        };
        Ok(ValidationResult { files, warnings, deferred_rejection, quarantine: Vec::new() })
    }
}

impl Stage for ValidateStage {
    fn name(&self) -> &'static str {
        "CheckedScanExec"
    }

    fn describe(&self) -> String {
        let plan = &self.load.table.plan;
        let columns: Vec<_> =
            plan.columns.iter().map(|column| format!("{} {}", column.name, column.data_type)).collect();
        let checks: Vec<_> =
            plan.checks.iter().map(|check| format!("{} {}", check.name, check.severity)).collect();
        let keys = if deferred_constraints::is_needed(&self.load) { "after all input" } else { "streamed" };
        format!("columns=[{}], checks=[{}], keys={keys}", columns.join(", "), checks.join(", "))
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn run<'a>(&'a self, _: Batches<'a>) -> Batches<'a> {
        let batches = async_stream::try_stream! {
            let validator = self.validator().await?;
            let mut quarantine_writer = self.quarantine.writer();
            for await validated in validator.chunks() {
                if let Some(batch) = self.dispatch(validator, validated?, &mut quarantine_writer).await? {
                    yield batch;
                }
            }
            quarantine_writer.flush().await?;
            self.end.wait(&self.load.run.resources.workers, self.end(validator)).await?;
        };
        batches.boxed()
    }
}
