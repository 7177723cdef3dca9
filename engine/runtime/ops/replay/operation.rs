//! The operation that closes quarantined rows. A replay runs them through the pipeline, and a discard does not.

use std::collections::HashMap;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{FileResult, Outcome};
use ingestia_core::plan::{Plan, Test, WriteMode};
use ingestia_pipeline::context::{Input, LoadContext, Novelty, RunContext};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::incremental::{note_release, validation_hash};
use ingestia_pipeline::open_rows::{OpenRowIndex, OpenRows, chosen_inputs};
use ingestia_pipeline::quarantine::{DISCARDED, RELEASED};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::ColumnSource;
use ingestia_table::run_log::{DISCARD, LoadOrder, LoadedFile, REPLAY, RunState};

use super::step::{RepeatFailures, restage};
use crate::ops::quarantine::{Corrections, QuarantineFilter, correct};
use crate::transaction::{Operation, Preparation, PreparedCommit, Run};

/// Below this many rows, retrying an increment's rows is cheaper than a commit that only records the retry.
const MIN_ROWS_TO_COMMIT: u64 = 1000;

/// Whether the rows are loaded, with any corrections, or discarded.
pub(super) enum ReplayMode {
    Replay(Option<Corrections>),
    Discard,
}

/// A replay or a discard of the open rows that match `filter`.
pub(super) struct Replay {
    pub mode: ReplayMode,
    pub filter: QuarantineFilter,
}

impl Operation for Replay {
    fn operation(&self) -> Option<&'static str> {
        Some(match self.mode {
            ReplayMode::Replay(_) => REPLAY,
            ReplayMode::Discard => DISCARD,
        })
    }

    async fn prepare(
        &self,
        run: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let resources = &context.resources;
        let matcher = self.filter.matcher();
        let mut rows = OpenRows::load(
            OpenRowIndex::open(table_state, resources).await?,
            |row| matcher.takes(row),
            resources,
        )
        .await?;
        let mut is_corrected = false;
        let mut warnings = Vec::new();
        if let ReplayMode::Replay(from) = &self.mode {
            if let Some(from) = from {
                (is_corrected, warnings) = correct(&mut rows, from, resources)?;
            }
            warnings
                .extend(super::stored_already::skip_stored_rows(&mut rows, table_state, resources).await?);
        }
        let prepared = match self.mode {
            _ if rows.chosen().next().is_none() => Ok(Preparation::Nothing),
            ReplayMode::Discard => discard(&rows, table_state, context, outcome).await,
            ReplayMode::Replay(_) => {
                self.replay(rows, is_corrected, run, table_state, context, outcome).await
            }
        };
        outcome.diagnostics.extend(warnings);
        prepared
    }
}

async fn discard(
    rows: &OpenRows,
    table_state: &TableState,
    context: &RunContext,
    outcome: &mut Outcome,
) -> Result<Preparation> {
    let validation_hash = table_state.repair_state()?;
    outcome.rows.read = rows.chosen().count() as u64;
    outcome.rows.skipped = outcome.rows.read;
    let quarantine =
        restage(rows, &RepeatFailures::none(rows).rows, DISCARDED, &table_state.quarantine, context).await?;
    Ok(PreparedCommit::for_repair(
        table_state,
        StagedChanges::default(),
        RunState { quarantine, ..validation_hash },
    )
    .into())
}

impl Replay {
    async fn replay(
        &self,
        mut rows: OpenRows,
        is_corrected: bool,
        run: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let mut inputs = chosen_inputs(&rows);
        inputs.iter_mut().filter(|_| is_corrected).for_each(|input| input.novelty = Novelty::Corrected);
        outcome.changes.clone_from(&table_state.evolution.changes);
        let load = Arc::new(replay_context(run, table_state, inputs, context).await?);
        let standing_state = table_state.repair_state()?;
        let mut staged = run.stage(table_state, &load, None, outcome).await?;
        let mut watermark = standing_state.watermark.clone();
        if let Some(watermark) = &mut watermark {
            let released = load.inputs.iter().zip(&outcome.files).filter(|(_, file)| has_released(file));
            outcome.is_fill_due = note_release(watermark, released.map(|(input, _)| &input.file));
            if matches!(self.mode, ReplayMode::Replay(None)) && self.filter.is_empty() {
                watermark.validation_hash = validation_hash(table_state.plan(), &load);
            }
        }
        let again = RepeatFailures::find(&mut rows, &load, &std::mem::take(&mut staged.quarantine)).await?;
        if !is_corrected && !again.has_changed && rows.chosen().all(|at| again.rows[at]) {
            outcome.changes.clear();
            if watermark == standing_state.watermark || outcome.rows.read < MIN_ROWS_TO_COMMIT {
                return Ok(Preparation::Nothing);
            }
            return Ok(Preparation::Note(Box::new(RunState { watermark, ..standing_state })));
        }
        let state = RunState {
            loaded_files: replayed(table_state, &load, &staged, &outcome.files),
            tombstones: staged.tombstones.clone(),
            declared: table_state.evolution.declared.clone(),
            quarantine: restage(&rows, &again.rows, RELEASED, &table_state.quarantine, context).await?,
            watermark,
            ..standing_state
        };
        let replaces_metadata = table_state.new_metadata().is_some();
        Ok(PreparedCommit { table: load.table.clone(), staged, state, replaces_metadata, operation: None }
            .into())
    }
}

async fn replay_context(
    run: &Run,
    table_state: &TableState,
    mut inputs: Vec<Input>,
    context: &RunContext,
) -> Result<LoadContext> {
    table_state.evolution.consent(run.options.migrate)?;
    // Only an overwrite gets this far with a new non-nullable column, since it expects to replace every stored row.
    let mut columns = table_state.layout.fields.iter().zip(&table_state.evolution.column_sources);
    if let Some((field, _)) =
        columns.find(|(field, (_, origin))| !field.nullable && *origin == ColumnSource::Null)
    {
        let message = format!("the stored rows have no value for the new column `{}`", field.name);
        return Err(Error::usage(
            Diagnostic::error(Code::ChangeRefused, message).with_help("run `apply` first"),
        ));
    }
    // Snapshots are recorded in the order in which they were applied, and their times may have overruled
    // `source.order`.
    let declared = table_state.plan().source.order.filter(|_| !table_state.plan().delete_missing);
    let order = LoadOrder::new(&table_state.run_log.loaded_files, declared);
    inputs.iter_mut().for_each(|input| input.rank = Some(order.of_batch(&input.batch_id).unwrap_or(0)));
    let mut load =
        table_state.load_context(context.clone(), inputs, &[], order, table_state.parents().await?).await?;
    load.table.plan = Arc::new(replay_plan(&load.table.plan));
    Ok(load)
}

/// Adapts the plan to a replay. The rows are a small part of their files, so nothing may treat them as complete files.
fn replay_plan(plan: &Plan) -> Plan {
    let mut plan = Plan { delete_missing: false, snapshot_time: None, ..plan.clone() };
    if plan.write_mode == WriteMode::Overwrite {
        plan.write_mode = WriteMode::Append;
    }
    // The next increment fills in any columns that the database has gained since.
    if plan.watermark_column().is_some() && plan.write_mode.upserts() {
        plan.columns.iter_mut().for_each(|column| column.source.optional = true);
    }
    plan.checks.retain(|check| !matches!(check.test, Test::Whole { .. }));
    plan.checks.iter_mut().for_each(|check| check.max_failures = None);
    plan
}

fn has_released(file: &FileResult) -> bool {
    file.accepted() > 0
}

/// Returns the loaded files that had rows released. Each records this replay, for downstream tables.
fn replayed(
    table_state: &TableState,
    load: &LoadContext,
    staged: &StagedChanges,
    files: &[FileResult],
) -> Vec<LoadedFile> {
    let by_id: HashMap<_, _> =
        table_state.run_log.loaded_files.iter().map(|batch| (batch.own_id(), batch)).collect();
    let with_rows = files.iter().enumerate().filter(|(_, file)| has_released(file));
    let noted = with_rows.filter_map(|(input, file)| {
        let mut batch = LoadedFile::clone(by_id.get(&file.batch_id)?);
        let number = batch.replays.last_key_value().map_or(1, |(last, _)| last + 1);
        let was_corrected = batch.corrected.unwrap_or(true) && !batch.replays.is_empty();
        batch.corrected = Some(was_corrected || load.inputs[input].novelty == Novelty::Corrected);
        batch.replays.insert(number, load.run.id.clone());
        batch.key_logs.extend(staged.key_log_files_of(input));
        Some(batch)
    });
    noted.collect()
}
