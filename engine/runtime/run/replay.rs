//! A run that settles quarantined rows: a replay puts them through the pipeline, a discard reads none.

use std::collections::HashMap;
use std::sync::Arc;

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::FileResult;
use ingestia_core::plan::{Plan, Test, WriteMode};

use super::load::note;
use super::{Attempt, Input, Novelty, Opened, Proposal, Run, Staged, Task, carry_out};
use crate::error::{Error, Result};
use crate::increment::standing;
use crate::job::Job;
use crate::lake::{Origin, Storage};
use crate::ledger::{Batch, LoadOrder, QuarantineStep, State};
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::Table;
use crate::work::Work;

/// To try fewer of an increment's rows again is cheaper than a commit that only notes that they were tried.
const MANY_ROWS: u64 = 1000;

/// The quarantine's side of a replay or a discard.
pub(crate) trait Release: Send + Sync + 'static {
    /// Its name in `history`.
    fn operation(&self) -> &'static str;

    /// Whether it tries all the open rows, as they were held.
    fn tries_all(&self) -> bool;

    /// The rows to load, as one input for each batch, in load order. None if there is nothing to do.
    /// It is called anew on each attempt.
    async fn inputs(&self, opened: &Opened, work: &Arc<Work>) -> Result<Option<Vec<Input>>>;

    /// Completes the step, which holds the rows that failed again. None if nothing is to land.
    async fn step(
        &self,
        job: &Job,
        step: QuarantineStep,
        outcome: &mut Outcome,
    ) -> Result<Option<QuarantineStep>>;
}

pub(crate) async fn release(
    table: &Table,
    storage: Result<Storage>,
    options: &Options,
    release: impl Release,
) -> Outcome {
    carry_out(table, storage, options, Settle(release)).await
}

struct Settle<R>(R);

impl<R: Release> Task for Settle<R> {
    fn operation(&self) -> Option<&'static str> {
        Some(self.0.operation())
    }

    async fn attempt(
        &self,
        run: &Run,
        opened: &Opened,
        work: Arc<Work>,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let Some(inputs) = self.0.inputs(opened, &work).await? else { return Ok(Attempt::Ended) };
        let job = match inputs.is_empty() {
            true => opened.repair_job(run, work),
            false => {
                outcome.changes.clone_from(&opened.evolution.changes);
                replay_job(run, opened, inputs, work).await?
            }
        };
        let job = Arc::new(job);
        let attempt = self.settle(run, opened, &job, outcome).await;
        job.staging.discard().await;
        attempt
    }
}

impl<R: Release> Settle<R> {
    async fn settle(
        &self,
        run: &Run,
        opened: &Opened,
        job: &Arc<Job>,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let (mut staged, mut state, mut definition) = (Staged::default(), opened.standing_state()?, None);
        if !job.inputs.is_empty() {
            staged = run.stage(opened, job, None, outcome).await?;
            state.batches = replayed(opened, job, &staged, &outcome.files);
            state.tombstones.clone_from(&staged.tombstones);
            (state.declared, definition) = (opened.evolution.declared.clone(), opened.new_definition());
        }
        if let Some(watermark) = &mut state.watermark {
            let released = job.inputs.iter().zip(&outcome.files).filter(|(_, file)| has_released(file));
            outcome.is_fill_due = watermark.note_release(released.map(|(input, _)| &input.file));
            if self.0.tries_all() {
                watermark.standing = standing(opened.plan(), job);
            }
        }
        let Some(quarantine) = self.0.step(job, std::mem::take(&mut staged.quarantine), outcome).await?
        else {
            outcome.changes.clear();
            let standing = opened.standing_state()?;
            if state.watermark == standing.watermark || outcome.rows.read < MANY_ROWS {
                return Ok(Attempt::Ended);
            }
            return note(
                run,
                opened,
                State { watermark: state.watermark, ..standing },
                job.work.clone(),
                outcome,
            )
            .await;
        };
        run.land(
            opened,
            job,
            Proposal { staged, state: State { quarantine, ..state }, definition, operation: None },
            outcome,
        )
        .await
    }
}

async fn replay_job(run: &Run, opened: &Opened, mut inputs: Vec<Input>, work: Arc<Work>) -> Result<Job> {
    opened.evolution.consent(run.options.migrate)?;
    // Only an overwrite gets this far with such a column, since it expects no stored row to stay.
    let mut columns = opened.layout.fields.iter().zip(&opened.evolution.origins);
    if let Some((field, _)) = columns.find(|(field, (_, origin))| !field.nullable && *origin == Origin::Null)
    {
        let message = format!("the stored rows have no value for the new column `{}`", field.name);
        return Err(Error::usage(
            Diagnostic::error("change_refused", message).with_help("run `apply` first"),
        ));
    }
    // Snapshots are recorded as they were played, and their times may have overruled `source.order`.
    let declared = opened.plan().source.order.filter(|_| !opened.plan().delete_missing);
    let order = LoadOrder::new(&opened.ledger.batches, declared);
    inputs.iter_mut().for_each(|input| input.rank = Some(order.of_batch(&input.batch_id).unwrap_or(0)));
    let job = opened.bare_job(&run.id, run.clock(), inputs, opened.parents().await?, work).await?;
    let job = opened.furnish(Job { load_order: Arc::new(order), ..job }).await?;
    Ok(Job { plan: Arc::new(plan_of(&job.plan)), ..job })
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
        batch.replays.insert(number, job.run_id.clone());
        batch.traces.extend(staged.traces_of(input));
        Some(batch)
    });
    noted.collect()
}
