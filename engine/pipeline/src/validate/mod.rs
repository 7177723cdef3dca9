//! Reads the source and validates each row. A row is accepted, quarantined or skipped, or it rejects the run.
//!
//! [`ValidateStage`] passes each chunk through the row rules, the foreign keys and the uniqueness checks, and counts
//! the failures. Once all input is read, it evaluates the aggregate rules and the failure limits, and produces a
//! [`ValidationResult`]. [`validate_stored`] runs the same checks on the stored rows.

mod aggregate_rules;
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
mod verdict;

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
pub use self::stored::{BackfillResult, check_stored, is_trial_due, try_stored};
use self::validated::ValidatedChunk;
use self::validator::{Subject, Validator};
use crate::context::LoadContext;
use crate::stage::{Batches, Stage};
use crate::write::ACCEPTED;
use crate::{merge, quarantine};

/// The first stage of a run. Reading and validation are one stage because a row's source text is kept only until its
/// outcome is known.
pub struct ValidateStage {
    job: Arc<LoadContext>,
    state: ValidationState,
    on_progress: Option<OnProgress>,
    next: Next,
    schema: SchemaRef,
    /// Created by the first worker, so that explaining a plan opens nothing.
    judge: OnceCell<Result<Validator<SourceChunks>>>,
    quarantine: Sink,
    end: OnceBarrier<ValidationResult>,
}

/// The stage that follows validation, which determines the output schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// The writer receives the failed rows too, flagged in a last column, and drops them as it sorts the others.
    Write,
    /// The merge needs the columns of `merge::tag_fields` with each row.
    Merge,
    Carry,
}

/// The result of validation, once all input has passed its checks.
#[derive(Default)]
pub struct ValidationResult {
    pub files: Vec<FileRead>,
    pub quarantine: Vec<Add>,
    pub warnings: Vec<Diagnostic>,
    /// The error that rejects an increment, if it turns out to contain anything new.
    pub objection: Option<Error>,
}

impl ValidateStage {
    pub fn new(
        job: Arc<LoadContext>,
        state: ValidationState,
        next: Next,
        on_progress: Option<OnProgress>,
    ) -> Self {
        let own = job.table.plan.columns.len()
            + if job.table.plan.control_columns { control_fields().len() } else { 0 };
        let mut fields = job.table.layout.fields[..own].to_vec();
        // Rows that are about to be dropped may hold NULL anywhere.
        fields.iter_mut().for_each(|field| field.nullable = true);
        match next {
            Next::Write => fields.push(Field::new(ACCEPTED, DataType::Boolean)),
            Next::Merge => fields.extend(merge::tag_fields()),
            Next::Carry => {}
        }
        Self {
            schema: schema_of(&fields),
            judge: OnceCell::new(),
            quarantine: quarantine::sink(&job.table.quarantine, &job.run.resources, &job.run.staging),
            end: OnceBarrier::new(&job.run.resources.workers),
            on_progress,
            next,
            state,
            job,
        }
    }

    /// Returns the counts so far. A rejected run reports them too.
    pub fn totals(&self) -> Totals {
        self.judge.get().and_then(|judge| judge.as_ref().ok()).map(Validator::totals).unwrap_or_default()
    }

    pub fn passed(&self) -> Option<&ValidationResult> {
        self.end.value()
    }

    async fn judge(&self) -> Result<&Validator<SourceChunks>> {
        let start = async || {
            let reading = SourceChunks::new(&self.job, self.on_progress.clone())?;
            Validator::new(self.job.clone(), self.state.clone(), reading, Subject::Incoming).await
        };
        self.judge.get_or_init(start).await.as_ref().map_err(Clone::clone)
    }

    /// Writes a chunk's quarantined rows, and returns the rows for the next stage.
    async fn dispatch(
        &self,
        judge: &Validator<SourceChunks>,
        validated: ValidatedChunk,
        held: &mut Writer<'_>,
    ) -> Result<Option<RecordBatch>> {
        if judge.tally.is_rejected() {
            return Ok(None);
        }
        let (job, chunk) = (&self.job, &validated.chunk);
        let rows = validated
            .failures_by_row()
            .filter(|(row, _)| validated.fates[*row] == Some(Severity::Quarantine));
        self.state
            .merge
            .increment
            .iter()
            .try_for_each(|increment| increment.note_failed(job, chunk, &validated.fates))?;
        let rows = rows.map(|(row, failures)| {
            let violations = failures.iter().map(|failure| judge.registry.violation(failure)).collect();
            quarantine::InvalidRow { row: chunk.original.json(row), line: chunk.lines.value(row), violations }
        });
        held.push(quarantine::batch(job, chunk.file, rows)?).await?;

        let mut columns = chunk.columns.clone();
        if job.table.plan.control_columns {
            columns.extend(job.control_columns(chunk.file, chunk.lines.clone()));
        }
        let accepted = validated.accepted();
        match self.next {
            Next::Write => columns.push(Arc::new(BooleanArray::new(accepted.clone(), None))),
            Next::Merge => columns.extend(merge::tags(job, chunk, &accepted)),
            Next::Carry => {}
        }
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        // In a snapshot, even a failed row shows that its key is still there. In a distributed merge, a failed row
        // keeps the row numbers aligned.
        let is_counted = job.share.is_some() && self.next == Next::Merge;
        match job.reads_snapshots() || is_counted || self.next == Next::Write {
            true => Ok(Some(batch)),
            false => Ok(Some(filter_record_batch(&batch, &BooleanArray::new(accepted, None))?)),
        }
    }

    async fn end(&self, judge: &Validator<SourceChunks>) -> Result<ValidationResult> {
        let passed = match &self.job.share {
            Some(_) => self.end_share(judge)?,
            None => self.conclude(judge)?,
        };
        Ok(ValidationResult { quarantine: self.quarantine.finish()?, ..passed })
    }

    /// Decides whether the run is accepted, once all its rows are counted.
    fn conclude(&self, judge: &Validator<SourceChunks>) -> Result<ValidationResult> {
        let files = judge.supply.scan.finish()?;
        // Aggregate rules do not apply to a run that only changes the table metadata, withdraws loaded files, or finds
        // no row in a database.
        let is_increment = self.state.merge.increment.is_some();
        let is_idle = is_increment && judge.totals().read.values().all(|&rows| rows == 0);
        if !is_idle && self.job.inputs.iter().any(|input| !input.withdrawn) {
            judge.weigh()?;
        }
        let (warnings, objection) = match verdict::conclude(judge, &files) {
            // Only the merge can determine whether all these rows were merely read again.
            Err(error) if is_increment && !judge.tally.is_rejected() => (Vec::new(), Some(error)),
            verdict => (verdict?, None),
        };
        Ok(ValidationResult { files, warnings, objection, quarantine: Vec::new() })
    }
}

impl Stage for ValidateStage {
    fn name(&self) -> &'static str {
        "CheckedScanExec"
    }

    fn describe(&self) -> String {
        let plan = &self.job.table.plan;
        let columns: Vec<_> =
            plan.columns.iter().map(|column| format!("{} {}", column.name, column.data_type)).collect();
        let checks: Vec<_> =
            plan.checks.iter().map(|check| format!("{} {}", check.name, check.severity)).collect();
        let keys = if deferred_constraints::is_needed(&self.job) { "after all input" } else { "streamed" };
        format!("columns=[{}], checks=[{}], keys={keys}", columns.join(", "), checks.join(", "))
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn run<'a>(&'a self, _: Batches<'a>) -> Batches<'a> {
        let batches = async_stream::try_stream! {
            let judge = self.judge().await?;
            let mut held = self.quarantine.writer();
            for await validated in judge.chunks() {
                if let Some(batch) = self.dispatch(judge, validated?, &mut held).await? {
                    yield batch;
                }
            }
            held.flush().await?;
            self.end.wait(&self.job.run.resources.workers, self.end(judge)).await?;
        };
        batches.boxed()
    }
}
