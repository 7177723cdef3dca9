//! Builds a job's DataFusion plan, runs it, and accounts for every row before anything is committed.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::physical_plan::{ExecutionPlan, displayable};
use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use ingestia_core::outcome::Rows;
use ingestia_core::plan::WriteMode;

use crate::check::{CheckStage, Next, Totals};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ledger::{QuarantineStep, Sweep};
use crate::merge::{self, CarryStage, Effects, MergeStage};
use crate::options::OnProgress;
use crate::outcome::Outcome;
use crate::source::FileRead;
use crate::work::{Stage, StageExec, drive};
use crate::write::{WriteStage, rows_in};

/// So many unchanged and deleted rows are traced for a revert's sake. More are only if a replay may need them.
const FEW_TRACES: u64 = 100_000;

pub(super) struct Pipeline {
    job: Arc<Job>,
    check: Arc<CheckStage>,
    merge: Option<Arc<MergeStage>>,
    carry: Option<Arc<CarryStage>>,
    plan: Arc<dyn ExecutionPlan>,
}

/// What a run has written and not yet committed.
#[derive(Default)]
pub(crate) struct Staged {
    pub files: Vec<FileRead>,
    pub add: Vec<Add>,
    /// Among the stored files.
    pub remove: Vec<usize>,
    pub change_feed: Vec<Add>,
    pub tombstones: Vec<String>,
    /// Whether any of the run's tombstones is more than a repeat.
    pub deletes_anew: bool,
    pub quarantine: QuarantineStep,
    /// For each input, if a merge leaves any.
    pub traces: Vec<Option<String>>,
    /// See [`crate::check::Passed::objection`].
    pub objection: Option<Error>,
}

impl Pipeline {
    pub fn new(job: &Arc<Job>, on_progress: Option<OnProgress>) -> Self {
        let merge = merge::is_needed(job).then(|| Arc::new(MergeStage::new(job.clone())));
        let carries =
            merge.is_none() && job.survivors().is_some_and(|view| job.migrating || view.hides_rows());
        let carry = carries.then(|| Arc::new(CarryStage::new(job.clone())));
        let next = match (&merge, &carry) {
            (Some(_), _) => Next::Merge,
            (_, Some(_)) => Next::Carry,
            _ => Next::Write,
        };
        let check = Arc::new(CheckStage::new(job.clone(), next, on_progress));
        let write = Arc::new(WriteStage::new(job.sink(job.layout.clone())));
        let later: [Option<Arc<dyn Stage>>; 3] =
            [merge.clone().map(|stage| stage as _), carry.clone().map(|stage| stage as _), Some(write)];
        let crew = &job.work.crew;
        let scan = StageExec::node(check.clone(), None, crew);
        let plan =
            later.into_iter().flatten().fold(scan, |input, stage| StageExec::node(stage, Some(input), crew));
        Self { job: job.clone(), check, merge, carry, plan }
    }

    pub fn explain(&self) -> String {
        displayable(self.plan.as_ref()).indent(false).to_string()
    }

    /// Fills in the outcome's counts, also when the run is rejected.
    pub async fn run(&self, sweep: Option<Sweep>, outcome: &mut Outcome) -> Result<Staged> {
        let job = &self.job;
        let written = drive(&self.plan, &job.work.crew);
        let totals = self.check.totals();
        let known = job.increment.as_ref().map_or(0, |increment| increment.known());
        outcome.rows.read = totals.read.values().sum::<u64>() + known;
        outcome.files =
            totals.files(job.inputs.iter().map(|input| (&*input.file.identity, &*input.batch_id)));
        outcome.files.iter_mut().for_each(|extract| extract.rows += known);
        outcome.rules.clone_from(&totals.rules);
        let add = WriteStage::actions(&written?)?;
        let passed = self.check.passed().ok_or_else(|| Error::internal("the checks did not conclude"))?;
        outcome.diagnostics.extend_from_slice(&passed.warnings);

        let mut staged = Staged {
            files: passed.files.clone(),
            objection: passed.objection.clone(),
            tombstones: job.tombstones.files.clone(),
            quarantine: QuarantineStep::of(job, passed, sweep),
            add,
            ..Staged::default()
        };
        let (mut rows, effects) = self.effects(&mut staged, &totals).await?;
        (rows.read, rows.quarantined, rows.skipped) = (outcome.rows.read, totals.quarantined, totals.skipped);
        rows.unchanged += known;
        (rows.removed, staged.remove) = (effects.removed, effects.touched);
        account(&rows, effects.carried, &staged)?;
        outcome.rows = rows;
        Ok(staged)
    }

    /// The fates of the accepted rows, and what has happened to the stored ones.
    async fn effects(&self, staged: &mut Staged, totals: &Totals) -> Result<(Rows, Effects)> {
        let job = &self.job;
        let (mut rows, mut effects) = (Rows::default(), Effects::default());
        rows.inserted = totals.accepted;
        if let Some((stage, merged)) = self.merge.as_ref().and_then(|stage| Some((stage, stage.merged()?))) {
            staged.change_feed.clone_from(&merged.change_feed);
            staged.tombstones.clone_from(&merged.tombstones);
            staged.deletes_anew = merged.deletes_anew;
            let are_few = merged.rows.unchanged + merged.rows.deleted <= FEW_TRACES;
            staged.traces =
                stage.leave_traces(are_few || job.has_held_rows || totals.quarantined > 0).await?;
            (rows, effects) = (merged.rows, merged.effects.clone());
        }
        match &self.carry {
            Some(stage) => (effects, staged.change_feed) = stage.carried()?,
            None if job.replaces_table() || job.plan.replaces_partitions() => {
                effects = overwritten(job, &staged.add).await?;
            }
            None => {}
        }
        Ok((rows, effects))
    }
}

/// An overwrite takes whole files out.
async fn overwritten(job: &Job, add: &[Add]) -> Result<Effects> {
    let mut effects = Effects::default();
    let Some(view) = &job.stored else { return Ok(effects) };
    let helpers = job.layout.helper_names();
    let values = |add: &Add| {
        helpers.iter().map(|name| add.partition_values.get(name).cloned().flatten()).collect::<Vec<_>>()
    };
    let replaced: HashSet<_> = add.iter().map(values).collect();
    for (at, file) in view.files.iter().enumerate() {
        if job.replaces_table() || replaced.contains(&file.partition(&helpers)) {
            effects.touched.push(at);
            effects.removed += view.count(file).await?;
        }
    }
    Ok(effects)
}

/// Every row read has one fate, and the files hold exactly the rows that the fates call for.
fn account(rows: &Rows, carried: u64, staged: &Staged) -> Result<()> {
    let (written, held) = (rows_in(&staged.add), rows_in(&staged.quarantine.add));
    match rows.read == rows.accounted()
        && written == rows.inserted + rows.updated + carried
        && held == rows.quarantined
    {
        true => Ok(()),
        false => Err(Error::internal(format!(
            "the rows do not add up: {rows:?}, {carried} carried, {written} written, {held} held"
        ))),
    }
}

/// What Delta's history calls the run.
pub(super) fn operation(job: &Job, staged: &Staged) -> DeltaOperation {
    let write = |mode| DeltaOperation::Write {
        mode,
        partition_by: Some(job.definition.partition_columns.clone()),
        predicate: None,
    };
    match job.plan.write_mode {
        _ if job.rebuilding => write(SaveMode::Overwrite),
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
