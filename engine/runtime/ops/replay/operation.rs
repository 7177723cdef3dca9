//! A run that settles quarantined rows: a replay puts them through the pipeline, a discard reads none.

use std::collections::HashMap;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::FileResult;
use ingestia_core::plan::{Plan, Test, WriteMode};
use ingestia_pipeline::context::{Input, Job, Novelty, RunContext};
use ingestia_pipeline::exec::Staged;
use ingestia_pipeline::incremental::{note_release, standing};
use ingestia_pipeline::open_rows::{OpenRows, Shelf, chosen_inputs};
use ingestia_pipeline::quarantine::{DISCARDED, RELEASED};
use ingestia_pipeline::table_state::Opened;
use ingestia_table::delta::Origin;
use ingestia_table::run_log::{Batch, DISCARD, LoadOrder, REPLAY, State};

use super::step::{Again, restage};
use crate::ops::quarantine::{Corrections, HeldFilter, correct};
use crate::transaction::{Prepared, Proposal, Run, Task};

/// To try fewer of an increment's rows again is cheaper than a commit that only notes that they were tried.
const MANY_ROWS: u64 = 1000;

pub(super) enum Way {
    Replay(Option<Corrections>),
    Discard,
}

pub(super) struct Settle {
    pub way: Way,
    pub filter: HeldFilter,
}

impl Task for Settle {
    fn operation(&self) -> Option<&'static str> {
        Some(match self.way {
            Way::Replay(_) => REPLAY,
            Way::Discard => DISCARD,
        })
    }

    async fn prepare(
        &self,
        run: &Run,
        opened: &Opened,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Prepared> {
        let (work, matcher) = (&context.work, self.filter.matcher());
        let mut rows =
            OpenRows::load(Shelf::open(opened, work).await?, |row| matcher.takes(row), work).await?;
        let (mut is_corrected, mut warnings) = (false, Vec::new());
        if let Way::Replay(from) = &self.way {
            if let Some(from) = from {
                (is_corrected, warnings) = correct(&mut rows, from, work)?;
            }
            warnings.extend(super::stored_already::pass_over(&mut rows, opened, work).await?);
        }
        let prepared = match self.way {
            _ if rows.chosen().next().is_none() => Ok(Prepared::Nothing),
            Way::Discard => discard(&rows, opened, context, outcome).await,
            Way::Replay(_) => self.replay(rows, is_corrected, run, opened, context, outcome).await,
        };
        outcome.diagnostics.extend(warnings);
        prepared
    }
}

async fn discard(
    rows: &OpenRows,
    opened: &Opened,
    context: &RunContext,
    outcome: &mut Outcome,
) -> Result<Prepared> {
    let standing = opened.standing_state()?;
    outcome.rows.read = rows.chosen().count() as u64;
    outcome.rows.skipped = outcome.rows.read;
    let quarantine = restage(rows, &Again::none(rows).rows, DISCARDED, &opened.quarantine, context).await?;
    Ok(Proposal::of_repair(opened, Staged::default(), State { quarantine, ..standing }).into())
}

impl Settle {
    async fn replay(
        &self,
        mut rows: OpenRows,
        is_corrected: bool,
        run: &Run,
        opened: &Opened,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Prepared> {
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
            if matches!(self.way, Way::Replay(None)) && self.filter.is_empty() {
                watermark.standing = standing(opened.plan(), &job);
            }
        }
        let again = Again::find(&mut rows, &job, &std::mem::take(&mut staged.quarantine)).await?;
        if !is_corrected && !again.has_news && rows.chosen().all(|at| again.rows[at]) {
            outcome.changes.clear();
            if watermark == standing_state.watermark || outcome.rows.read < MANY_ROWS {
                return Ok(Prepared::Nothing);
            }
            return Ok(Prepared::Note(Box::new(State { watermark, ..standing_state })));
        }
        let state = State {
            batches: replayed(opened, &job, &staged, &outcome.files),
            tombstones: staged.tombstones.clone(),
            declared: opened.evolution.declared.clone(),
            quarantine: restage(&rows, &again.rows, RELEASED, &opened.quarantine, context).await?,
            watermark,
            ..standing_state
        };
        let redefines = opened.new_definition().is_some();
        Ok(Proposal { table: job.table.clone(), staged, state, redefines, operation: None }.into())
    }
}

async fn replay_job(run: &Run, opened: &Opened, mut inputs: Vec<Input>, context: &RunContext) -> Result<Job> {
    opened.evolution.consent(run.options.migrate)?;
    // Only an overwrite gets this far with such a column, since it expects no stored row to stay.
    let mut columns = opened.layout.fields.iter().zip(&opened.evolution.origins);
    if let Some((field, _)) = columns.find(|(field, (_, origin))| !field.nullable && *origin == Origin::Null)
    {
        let message = format!("the stored rows have no value for the new column `{}`", field.name);
        return Err(Error::usage(
            Diagnostic::error(Code::ChangeRefused, message).with_help("run `apply` first"),
        ));
    }
    // Snapshots are recorded as they were played, and their times may have overruled `source.order`.
    let declared = opened.plan().source.order.filter(|_| !opened.plan().delete_missing);
    let order = LoadOrder::new(&opened.ledger.batches, declared);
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
fn replayed(opened: &Opened, job: &Job, staged: &Staged, files: &[FileResult]) -> Vec<Batch> {
    let by_id: HashMap<_, _> = opened.ledger.batches.iter().map(|batch| (batch.own_id(), batch)).collect();
    let with_rows = files.iter().enumerate().filter(|(_, file)| has_released(file));
    let noted = with_rows.filter_map(|(input, file)| {
        let mut batch = Batch::clone(by_id.get(&file.batch_id)?);
        let number = batch.replays.last_key_value().map_or(1, |(last, _)| last + 1);
        let was_corrected = batch.corrected.unwrap_or(true) && !batch.replays.is_empty();
        batch.corrected = Some(was_corrected || job.inputs[input].novelty == Novelty::Corrected);
        batch.replays.insert(number, job.run.id.clone());
        batch.traces.extend(staged.traces_of(input));
        Some(batch)
    });
    noted.collect()
}
