//! Builds a load's DataFusion plan, runs it, and accounts for every row before anything is committed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::human_readable_size;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use ingestia_common::config::OnProgress;
use ingestia_common::error::{Error, ErrorKind, Result, SerializedError};
use ingestia_core::diagnostic::Code;
use ingestia_core::outcome::{Outcome, Rows};
use ingestia_core::plan::WriteMode;
use ingestia_sources::scan::FileRead;
use ingestia_table::delta::rows_in;
use ingestia_table::run_log::{QuarantineStep, Watermark};
use serde::{Deserialize, Serialize};

use crate::context::{LoadContext, TableContext};
use crate::merge::{
    self, InputObservations, MergeActions, MergeResult, MergeStage, MergeState, RewriteEffects, RewriteStage,
};
use crate::quarantine::step_of;
use crate::stage::{Stage, StageExec, drive};
use crate::validate::{NextStage, TaskStats, Totals, ValidateStage, ValidationResult, ValidationState};
use crate::write::WriteStage;

/// The physical plan of one load: validation, an optional merge or rewrite, and the write.
pub struct Pipeline {
    load: Arc<LoadContext>,
    state: Arc<MergeState>,
    pub validate: Arc<ValidateStage>,
    merge: Option<Arc<MergeStage>>,
    rewrite: Option<Arc<RewriteStage>>,
    plan: Arc<dyn ExecutionPlan>,
}

/// What a run has written and not yet committed.
#[derive(Default, Serialize, Deserialize)]
pub struct StagedChanges {
    pub files: Vec<FileRead>,
    /// The new files, and the stored files that come back with a new deletion vector.
    pub add: Vec<Add>,
    /// The indices of the stored files to remove.
    pub remove: Vec<usize>,
    pub change_feed: Vec<Add>,
    pub tombstones: Vec<String>,
    /// Whether the run adds a tombstone that the table did not have yet.
    pub adds_tombstone: bool,
    pub quarantine: QuarantineStep,
    /// The key log files, by input index.
    pub key_logs: BTreeMap<usize, Vec<String>>,
    /// See [`crate::validate::ValidationResult::deferred_rejection`].
    pub deferred_rejection: Option<SerializedError>,
    pub observed: InputObservations,
    /// The next watermark of a database that is read in increments.
    pub watermark: Option<Watermark>,
}

impl StagedChanges {
    pub fn key_log_files_of(&self, input: usize) -> Vec<String> {
        self.key_logs.get(&input).cloned().unwrap_or_default()
    }
}

/// The output of the stages after validation, for some or all of a run's rows.
#[derive(Default, Serialize, Deserialize)]
pub struct WriteOutput {
    add: Vec<Add>,
    /// The merge's result. Without a merge, it holds the effects of the rewrite stage.
    pub merged: MergeResult,
    /// The key log files, each with its input index.
    key_logs: Vec<(usize, String)>,
}

/// The output of one task of a distributed run.
#[derive(Default, Serialize, Deserialize)]
pub struct TaskOutput {
    pub counted: Option<TaskStats>,
    pub written: WriteOutput,
    /// The rejection that stopped the task from reading its part of the source.
    pub rejection: Option<SerializedError>,
}

/// Whether stored files are rewritten without a merge.
pub fn needs_rewrite(load: &LoadContext) -> bool {
    !merge::is_needed(load)
        && load.surviving_rows().is_some_and(|reader| load.table.migrating || reader.hides_rows())
}

impl Pipeline {
    pub fn new(load: &Arc<LoadContext>, state: ValidationState, on_progress: Option<OnProgress>) -> Self {
        Self::build(load, state, None, on_progress)
    }

    /// Builds the pipeline of one task of a distributed run. `actions` are the merge decisions that other tasks made
    /// for its rows and files.
    pub fn of_task(
        load: &Arc<LoadContext>,
        state: ValidationState,
        actions: Option<Arc<MergeActions>>,
    ) -> Self {
        Self::build(load, state, actions, None)
    }

    fn build(
        load: &Arc<LoadContext>,
        state: ValidationState,
        actions: Option<Arc<MergeActions>>,
        on_progress: Option<OnProgress>,
    ) -> Self {
        let merge_state = state.merge.clone();
        let merge = merge::is_needed(load)
            .then(|| Arc::new(MergeStage::new(load.clone(), merge_state.clone(), actions)));
        let rewrite = needs_rewrite(load).then(|| Arc::new(RewriteStage::new(load.clone())));
        let next = match (&merge, &rewrite) {
            (Some(_), _) => NextStage::Merge,
            (_, Some(_)) => NextStage::Rewrite,
            _ => NextStage::Write,
        };
        let validate = Arc::new(ValidateStage::new(load.clone(), state, next, on_progress));
        let write = Arc::new(WriteStage::new(load.sink(load.table.layout.clone())));
        let later: [Option<Arc<dyn Stage>>; 3] =
            [merge.clone().map(|stage| stage as _), rewrite.clone().map(|stage| stage as _), Some(write)];
        let workers = &load.run.resources.workers;
        let scan = StageExec::node(validate.clone(), None, workers);
        let plan = later
            .into_iter()
            .flatten()
            .fold(scan, |input, stage| StageExec::node(stage, Some(input), workers));
        Self { load: load.clone(), state: merge_state, validate, merge, rewrite, plan }
    }

    pub fn explain(&self) -> String {
        displayable(self.plan.as_ref()).indent(false).to_string()
    }

    /// Formats the executed plan with the rows, time and spills of each node, and the peak of reserved memory.
    pub fn analyze(&self) -> String {
        let plan = DisplayableExecutionPlan::with_metrics(self.plan.as_ref()).indent(false);
        format!(
            "{plan}peak_reserved_memory={}\n",
            human_readable_size(self.load.run.resources.memory.take_peak())
        )
    }

    /// Runs the load. The counts in `outcome` are filled in even if the run is rejected.
    pub async fn run(&self, outcome: &mut Outcome) -> Result<StagedChanges> {
        let driven = drive(&self.plan, &self.load.run.resources);
        let totals = self.record_totals(outcome);
        let written = self.written(&driven?).await?;
        let passed = self.validate.passed().ok_or_else(|| Error::internal("the checks did not conclude"))?;
        self.finalize(&totals, passed, written, outcome).await
    }

    /// Runs this task's assignment. [`Self::combine_tasks`] decides whether the run is accepted.
    pub async fn run_task(&self) -> Result<TaskOutput> {
        let mut done = TaskOutput::default();
        match drive(&self.plan, &self.load.run.resources) {
            Ok(driven) => done.written = self.written(&driven).await?,
            Err(error) if error.has_code(Code::TaskAborted) => {}
            Err(error) if error.kind() == ErrorKind::Rejected => done.rejection = Some(error.into()),
            Err(error) => return Err(error),
        }
        Ok(TaskOutput { counted: Some(self.validate.task_stats().await?), ..done })
    }

    /// The distributed counterpart of [`Self::run`]: combines the outputs of all tasks. The tasks that read the source
    /// must come in source order.
    pub async fn combine_tasks(
        &self,
        tasks: impl Iterator<Item = Result<TaskOutput>>,
        outcome: &mut Outcome,
    ) -> Result<StagedChanges> {
        let mut written = WriteOutput::default();
        let mut quarantine = Vec::new();
        let mut rejection = None;
        for (done, sequence) in tasks.zip(0..) {
            let done = done?;
            if let Some(counted) = done.counted {
                quarantine.extend(self.validate.absorb(sequence, counted).await?);
            }
            written.add.extend(done.written.add);
            written.merged.absorb(done.written.merged);
            written.key_logs.extend(done.written.key_logs);
            // A single process would have stopped reading here.
            rejection = done.rejection;
            if rejection.is_some() {
                break;
            }
        }
        let passed = match rejection {
            Some(rejection) => Err(rejection.into()),
            None => self.validate.combine_tasks(quarantine).await,
        };
        self.finalize(&self.record_totals(outcome), &passed?, written, outcome).await
    }

    /// The number of rows that an increment filtered out because an earlier run had processed them.
    fn already_loaded_rows(&self) -> u64 {
        self.state.increment.as_ref().map_or(0, |increment| increment.known())
    }

    fn record_totals(&self, outcome: &mut Outcome) -> Totals {
        let totals = self.validate.totals();
        let inputs = self.load.inputs.iter();
        outcome.rows.read = totals.read.values().sum::<u64>() + totals.filtered + self.already_loaded_rows();
        outcome.files = totals.files(inputs.map(|input| (&*input.file.identity, &*input.batch_id)));
        outcome.files.iter_mut().for_each(|extract| extract.rows += self.already_loaded_rows());
        outcome.rules.clone_from(&totals.rules);
        totals
    }

    async fn written(&self, driven: &[RecordBatch]) -> Result<WriteOutput> {
        let mut written = WriteOutput { add: WriteStage::actions(driven)?, ..WriteOutput::default() };
        if let Some((stage, merged)) = self.merge.as_ref().and_then(|stage| Some((stage, stage.merged()?))) {
            written.key_logs = stage.write_key_log().await?;
            written.merged = merged.clone();
        }
        if let Some(stage) = &self.rewrite {
            (written.merged.effects, written.merged.change_feed) = stage.finish().await?;
        }
        Ok(written)
    }

    async fn finalize(
        &self,
        totals: &Totals,
        passed: &ValidationResult,
        written: WriteOutput,
        outcome: &mut Outcome,
    ) -> Result<StagedChanges> {
        let (load, WriteOutput { add, mut merged, key_logs, .. }) = (&self.load, written);
        outcome.diagnostics.extend_from_slice(&passed.warnings);
        if self.merge.is_none() {
            (merged.rows.inserted, merged.tombstones) =
                (totals.accepted, self.state.tombstones.paths.clone());
        }
        if self.rewrite.is_none() && (load.replaces_table() || load.table.plan.replaces_partitions()) {
            merged.effects = overwritten(load, &add).await?;
        }
        let mut staged = StagedChanges {
            files: passed.files.clone(),
            add: [add, merged.effects.marked].concat(),
            remove: merged.effects.touched,
            change_feed: merged.change_feed,
            tombstones: merged.tombstones,
            adds_tombstone: merged.adds_tombstone,
            observed: merged.observed,
            quarantine: step_of(load, &passed.files, passed.quarantine.clone()),
            deferred_rejection: passed.deferred_rejection.clone().map(SerializedError::from),
            ..StagedChanges::default()
        };
        key_logs.into_iter().for_each(|(input, file)| staged.key_logs.entry(input).or_default().push(file));
        let mut rows = merged.rows;
        (rows.read, rows.quarantined, rows.skipped) = (outcome.rows.read, totals.quarantined, totals.skipped);
        (rows.unchanged, rows.removed) =
            (rows.unchanged + self.already_loaded_rows(), merged.effects.removed);
        rows.filtered = totals.filtered;
        check_row_counts(&rows, merged.effects.carried, &staged)?;
        outcome.rows = rows;
        if let Some(increment) = &self.state.increment {
            staged.watermark = Some(increment.conclude(load).await?);
            staged.key_logs.entry(0).or_default().extend(increment.log_skipped(load).await?);
        }
        Ok(staged)
    }
}

/// Finds the stored files that an overwrite removes, and counts their rows.
async fn overwritten(load: &LoadContext, add: &[Add]) -> Result<RewriteEffects> {
    let mut effects = RewriteEffects::default();
    let Some(reader) = &load.table.stored else { return Ok(effects) };
    let partition_fields = load.table.layout.partition_names();
    let values = |add: &Add| {
        partition_fields
            .iter()
            .map(|name| add.partition_values.get(name).cloned().flatten())
            .collect::<Vec<_>>()
    };
    let replaced: HashSet<_> = add.iter().map(values).collect();
    for (at, file) in reader.files.iter().enumerate() {
        if load.replaces_table() || replaced.contains(&file.partition(&partition_fields)) {
            effects.touched.push(at);
            effects.removed += reader.count(file).await?;
        }
    }
    Ok(effects)
}

/// Checks that every row read has exactly one outcome, and that the staged files hold the rows that the outcomes
/// require.
fn check_row_counts(rows: &Rows, copied: u64, staged: &StagedChanges) -> Result<()> {
    let written = rows_in(&staged.add);
    let quarantined = rows_in(&staged.quarantine.add);
    if rows.read == rows.accounted()
        && written == rows.inserted + rows.updated + copied
        && quarantined == rows.quarantined
    {
        Ok(())
    } else {
        Err(Error::internal(format!(
            "the rows do not add up: {rows:?}, {copied} copied, {written} written, {quarantined} quarantined"
        )))
    }
}

/// Returns the operation under which the run appears in the Delta log.
pub fn operation(table: &TableContext, staged: &StagedChanges) -> DeltaOperation {
    let write = |mode| DeltaOperation::Write {
        mode,
        partition_by: Some(table.metadata.partition_columns.clone()),
        predicate: None,
    };
    match table.plan.write_mode {
        _ if table.rebuilding => write(SaveMode::Overwrite),
        WriteMode::Append if staged.remove.is_empty() => write(SaveMode::Append),
        WriteMode::Append | WriteMode::Overwrite => write(SaveMode::Overwrite),
        WriteMode::Merge | WriteMode::Scd2 => DeltaOperation::Merge {
            predicate: None,
            merge_predicate: None,
            matched_predicates: Vec::new(),
            not_matched_predicates: Vec::new(),
            not_matched_by_source_predicates: Vec::new(),
        },
    }
}
