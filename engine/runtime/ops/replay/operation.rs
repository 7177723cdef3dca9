//! A run that settles quarantined rows: a replay puts them through the pipeline, a discard reads none.

use std::collections::HashMap;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::FileResult;
use ingestia_core::plan::{Plan, Test, WriteMode};
use ingestia_pipeline::context::{Input, LoadContext, Novelty, RunContext};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::incremental::{note_release, standing};
use ingestia_pipeline::open_rows::{OpenRowIndex, OpenRows, chosen_inputs};
use ingestia_pipeline::quarantine::{DISCARDED, RELEASED};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::ColumnSource;
use ingestia_table::run_log::{DISCARD, LoadOrder, LoadedFile, REPLAY, RunState};

use super::step::{FailedAgain, restage};
use crate::ops::quarantine::{Corrections, QuarantineFilter, correct};
use crate::transaction::{Operation, Preparation, PreparedCommit, Run};

/// To try fewer of an increment's rows again is cheaper than a commit that only notes that they were tried.
const MANY_ROWS: u64 = 1000;

pub(super) enum ReplayMode {
    Replay(Option<Corrections>),
    Discard,
}

pub(super) struct Replay {
    pub way: ReplayMode,
    pub filter: QuarantineFilter,
}

impl Operation for Replay {
    fn operation(&self) -> Option<&'static str> {
        Some(match self.way {
            ReplayMode::Replay(_) => REPLAY,
            ReplayMode::Discard => DISCARD,
        })
    }

    async fn prepare(
        &self,
        run: &Run,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let (resources, matcher) = (&context.resources, self.filter.matcher());
        let mut rows =
            OpenRows::load(OpenRowIndex::open(opened, resources).await?, |row| matcher.takes(row), resources)
                .await?;
        let (mut is_corrected, mut warnings) = (false, Vec::new());
        if let ReplayMode::Replay(from) = &self.way {
            if let Some(from) = from {
                (is_corrected, warnings) = correct(&mut rows, from, resources)?;
            }
            warnings.extend(super::stored_already::pass_over(&mut rows, opened, resources).await?);
        }
        let prepared = match self.way {
            _ if rows.chosen().next().is_none() => Ok(Preparation::Nothing),
            ReplayMode::Discard => discard(&rows, opened, context, outcome).await,
            ReplayMode::Replay(_) => self.replay(rows, is_corrected, run, opened, context, outcome).await,
        };
        outcome.diagnostics.extend(warnings);
        prepared
    }
}

async fn discard(
    rows: &OpenRows,
    opened: &TableState,
    context: &RunContext,
    outcome: &mut Outcome,
) -> Result<Preparation> {
    let standing = opened.standing_state()?;
    outcome.rows.read = rows.chosen().count() as u64;
    outcome.rows.skipped = outcome.rows.read;
    let quarantine =
        restage(rows, &FailedAgain::none(rows).rows, DISCARDED, &opened.quarantine, context).await?;
    Ok(PreparedCommit::of_repair(opened, StagedChanges::default(), RunState { quarantine, ..standing })
        .into())
}

impl Replay {
    async fn replay(
        &self,
        mut rows: OpenRows,
        is_corrected: bool,
        run: &Run,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let mut inputs = chosen_inputs(&rows);
        inputs.iter_mut().filter(|_| is_corrected).for_each(|input| input.novelty = Novelty::Corrected);
        outcome.changes.clone_from(&opened.evolution.changes);
        let job = Arc::new(replay_job(run, opened, inputs, context).await?);
        let standing_state = opened.standing_state()?;
        let mut staged = run.stage(opened, &job, None, outcome).await?;
        let mut watermark = standing_state.watermark.clone();
        if let Some(watermark) = &mut watermark {
            let released = job.inputs.iter().zip(&outcome.files).filter(|(_, file)| has_released(file));
            outcome.is_fill_due = note_release(watermark, released.map(|(input, _)| &input.file));
            if matches!(self.way, ReplayMode::Replay(None)) && self.filter.is_empty() {
                watermark.standing = standing(opened.plan(), &job);
            }
        }
        let again = FailedAgain::find(&mut rows, &job, &std::mem::take(&mut staged.quarantine)).await?;
        if !is_corrected && !again.has_news && rows.chosen().all(|at| again.rows[at]) {
            outcome.changes.clear();
            if watermark == standing_state.watermark || outcome.rows.read < MANY_ROWS {
                return Ok(Preparation::Nothing);
            }
            return Ok(Preparation::Note(Box::new(RunState { watermark, ..standing_state })));
        }
        let state = RunState {
            batches: replayed(opened, &job, &staged, &outcome.files),
            tombstones: staged.tombstones.clone(),
            declared: opened.evolution.declared.clone(),
            quarantine: restage(&rows, &again.rows, RELEASED, &opened.quarantine, context).await?,
            watermark,
            ..standing_state
        };
        let redefines = opened.new_definition().is_some();
        Ok(PreparedCommit { table: job.table.clone(), staged, state, redefines, operation: None }.into())
    }
}

async fn replay_job(
    run: &Run,
    opened: &TableState,
    mut inputs: Vec<Input>,
    context: &RunContext,
) -> Result<LoadContext> {
    opened.evolution.consent(run.options.migrate)?;
    // Only an overwrite gets this far with such a column, since it expects no stored row to stay.
    let mut columns = opened.layout.fields.iter().zip(&opened.evolution.origins);
    if let Some((field, _)) =
        columns.find(|(field, (_, origin))| !field.nullable && *origin == ColumnSource::Null)
    {
        let message = format!("the stored rows have no value for the new column `{}`", field.name);
        return Err(Error::usage(
            Diagnostic::error(Code::ChangeRefused, message).with_help("run `apply` first"),
        ));
    }
    // Snapshots are recorded as they were played, and their times may have overruled `source.order`.
    let declared = opened.plan().source.order.filter(|_| !opened.plan().delete_missing);
    let order = LoadOrder::new(&opened.run_log.batches, declared);
    inputs.iter_mut().for_each(|input| input.rank = Some(order.of_batch(&input.batch_id).unwrap_or(0)));
    let mut job = opened.job(context.clone(), inputs, &[], order, opened.parents().await?).await?;
    job.table.plan = Arc::new(plan_of(&job.table.plan));
    Ok(job)
}

/// The rows are a small part of their files, so nothing may judge them as a whole delivery.
fn plan_of(plan: &Plan) -> Plan {
    let mut plan = Plan { delete_missing: false, snapshot_time: None, ..plan.clone() };
    if plan.write_mode == WriteMode::Overwrite {
        plan.write_mode = WriteMode::Append;
    }
    // The next increment fills in what the database has gained since.
    if plan.watermark_column().is_some() && plan.write_mode.upserts() {
        plan.columns.iter_mut().for_each(|column| column.source.optional = true);
    }
    plan.checks.retain(|check| !matches!(check.test, Test::Whole { .. }));
    plan.checks.iter_mut().for_each(|check| check.max_failures = None);
    plan
}

fn has_released(file: &FileResult) -> bool {
    file.rows > file.quarantined + file.skipped
}

/// The batches that got rows, each with a note of this replay for the tables that read this one.
fn replayed(
    opened: &TableState,
    job: &LoadContext,
    staged: &StagedChanges,
    files: &[FileResult],
) -> Vec<LoadedFile> {
    let by_id: HashMap<_, _> = opened.run_log.batches.iter().map(|batch| (batch.own_id(), batch)).collect();
    let with_rows = files.iter().enumerate().filter(|(_, file)| has_released(file));
    let noted = with_rows.filter_map(|(input, file)| {
        let mut batch = LoadedFile::clone(by_id.get(&file.batch_id)?);
        let number = batch.replays.last_key_value().map_or(1, |(last, _)| last + 1);
        let was_corrected = batch.corrected.unwrap_or(true) && !batch.replays.is_empty();
        batch.corrected = Some(was_corrected || job.inputs[input].novelty == Novelty::Corrected);
        batch.replays.insert(number, job.run.id.clone());
        batch.traces.extend(staged.traces_of(input));
        Some(batch)
    });
    noted.collect()
}
