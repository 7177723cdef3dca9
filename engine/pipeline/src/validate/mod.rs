//! Reads the source and gives each row its fate: accepted, quarantined, skipped, or the run rejected.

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

/// The first stage of a run. Reading and checking are one stage because a row's text is kept only
/// until its fate is known.
pub struct ValidateStage {
    job: Arc<LoadContext>,
    state: ValidationState,
    on_progress: Option<OnProgress>,
    next: Next,
    schema: SchemaRef,
    /// Made by the first worker, so that explaining a plan opens nothing.
    judge: OnceCell<Result<Validator<SourceChunks>>>,
    quarantine: Sink,
    end: OnceBarrier<ValidationResult>,
}

/// The stage that takes the rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// It gets the failed rows too, marked in a last column, and drops them as it sorts the others.
    Write,
    /// It needs to know more about each row.
    Merge,
    Carry,
}

/// What is known once all input has passed its checks.
#[derive(Default)]
pub struct ValidationResult {
    pub files: Vec<FileRead>,
    pub quarantine: Vec<Add>,
    pub warnings: Vec<Diagnostic>,
    /// Why an increment may not land, should it turn out to hold anything new.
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

    /// The counts so far, which a rejected run reports too.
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

    /// Sends a chunk's held rows to quarantine, and gives those that go on.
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
        // In a snapshot, even a failed row shows that its key is still there. In a share, it keeps the count.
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

    /// The verdict, once all of the run's rows are counted.
    fn conclude(&self, judge: &Validator<SourceChunks>) -> Result<ValidationResult> {
        let files = judge.supply.scan.finish()?;
        // A run that only changes the table's definition, takes batches back, or finds no row in a
        // database is no delivery to judge.
        let is_increment = self.state.merge.increment.is_some();
        let is_idle = is_increment && judge.totals().read.values().all(|&rows| rows == 0);
        if !is_idle && self.job.inputs.iter().any(|input| !input.withdrawn) {
            judge.weigh()?;
        }
        let (warnings, objection) = match verdict::conclude(judge, &files) {
            // Only the merge can tell whether all these rows were merely read again.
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
