//! Builds a job's DataFusion plan, runs it, and accounts for every row before anything is committed.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::physical_plan::{ExecutionPlan, displayable};
use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{FileResult, Rows};
use ingestia_core::plan::WriteMode;

use crate::check::{CheckStage, Totals};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ledger::{QuarantineStep, Sweep};
use crate::merge::{self, CarryStage, MergeStage};
use crate::options::OnProgress;
use crate::outcome::Outcome;
use crate::source::FileRead;
use crate::work::{Stage, StageExec, drive};
use crate::write::{WriteStage, rows_in};

pub(super) struct Pipeline {
    job: Arc<Job>,
    check: Arc<CheckStage>,
    merge: Option<Arc<MergeStage>>,
    carry: Option<Arc<CarryStage>>,
    plan: Arc<dyn ExecutionPlan>,
}

/// What a run has written and not yet committed.
pub(super) struct Staged {
    pub files: Vec<FileRead>,
    pub add: Vec<Add>,
    /// Among the stored files.
    pub remove: Vec<usize>,
    pub change_feed: Vec<Add>,
    pub tombstones: Vec<String>,
    pub quarantine: QuarantineStep,
}

impl Pipeline {
    pub fn new(job: &Arc<Job>, on_progress: Option<OnProgress>) -> Self {
        let merge = merge::is_needed(job).then(|| Arc::new(MergeStage::new(job.clone())));
        let carries = merge.is_none() && job.migrating && job.survivors().is_some();
        let carry = carries.then(|| Arc::new(CarryStage::new(job.clone())));
        let check = Arc::new(CheckStage::new(job.clone(), merge.is_some(), on_progress));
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
    pub async fn run(&self, outcome: &mut Outcome) -> Result<Staged> {
        let job = &self.job;
        let written = drive(&self.plan, &job.work.crew);
        let totals = self.check.totals();
        outcome.rows.read = totals.read.values().sum();
        outcome.files = files(job, &totals);
        outcome.rules.clone_from(&totals.rules);
        let add = WriteStage::actions(&written?)?;
        let passed = self.check.passed().ok_or_else(|| Error::internal("the checks did not conclude"))?;
        outcome.diagnostics.extend_from_slice(&passed.warnings);

        let mut staged = Staged {
            files: passed.files.clone(),
            remove: Vec::new(),
            change_feed: Vec::new(),
            tombstones: job.tombstones.files.clone(),
            quarantine: QuarantineStep::of(job, passed, sweep(job)),
            add,
        };
        let (mut rows, carried) = match self.merge.as_ref().and_then(|stage| stage.merged()) {
            Some(merged) => {
                staged.remove.clone_from(&merged.effects.touched);
                staged.change_feed.clone_from(&merged.change_feed);
                staged.tombstones.clone_from(&merged.tombstones);
                let mut rows = merged.rows;
                rows.removed = merged.effects.removed;
                (rows, merged.effects.carried)
            }
            None => self.replace(&mut staged, totals.accepted).await?,
        };
        (rows.read, rows.quarantined, rows.skipped) = (outcome.rows.read, totals.quarantined, totals.skipped);
        account(&rows, carried, &staged)?;
        if job.definition.append_only() && !staged.remove.is_empty() {
            let message = "the table has `delta.appendOnly`, and this run would change or remove stored rows";
            let help = "set `delta.appendOnly: \"false\"` under `table_properties`, or send only new rows";
            return Err(Error::rejected(Diagnostic::error("append_only", message).with_help(help)));
        }
        outcome.rows = rows;
        Ok(staged)
    }

    /// Without a merge, every accepted row is inserted, and whole files go. Gives the counts, and
    /// how many stored rows were written again.
    async fn replace(&self, staged: &mut Staged, accepted: u64) -> Result<(Rows, u64)> {
        let job = &self.job;
        let (mut rows, carried) = (Rows::default(), self.carry.as_ref().map_or(0, |stage| stage.carried()));
        rows.inserted = accepted;
        let Some(view) = &job.stored else { return Ok((rows, carried)) };
        let helpers = job.layout.helper_names();
        let values = |add: &Add| {
            helpers.iter().map(|name| add.partition_values.get(name).cloned().flatten()).collect::<Vec<_>>()
        };
        let replaced: HashSet<_> =
            staged.add.iter().filter(|_| job.plan.replaces_partitions()).map(values).collect();
        for (at, file) in view.files.iter().enumerate() {
            if job.plan.replaces_table() || job.migrating || replaced.contains(&file.partition(&helpers)) {
                staged.remove.push(at);
                rows.removed += view.count(file).await?;
            }
        }
        rows.removed = rows.removed.saturating_sub(carried);
        if rows.removed > 0 && job.plan.write_mode != WriteMode::Overwrite {
            return Err(Error::internal(format!("a migration would lose {} rows", rows.removed)));
        }
        Ok((rows, carried))
    }
}

fn files(job: &Job, totals: &Totals) -> Vec<FileResult> {
    let file = |(at, input): (usize, &super::Input)| {
        let mut file = FileResult::default();
        (file.file, file.batch_id) = (input.file.identity.clone(), input.batch_id.clone());
        file.rows = totals.read.get(&at).copied().unwrap_or_default();
        file
    };
    job.inputs.iter().enumerate().map(file).collect()
}

/// An overwrite judges its source anew, so the open rows that it quarantined before would be repeats.
fn sweep(job: &Job) -> Option<Sweep> {
    let files = || Sweep::Files(job.inputs.iter().map(|input| input.file.identity.clone()).collect());
    let is_reload = job.plan.write_mode == WriteMode::Overwrite && job.stored.is_some();
    is_reload.then(|| if job.plan.replaces_table() { Sweep::All } else { files() })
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
pub(super) fn operation(job: &Job) -> DeltaOperation {
    let write = |mode| DeltaOperation::Write {
        mode,
        partition_by: Some(job.definition.partition_columns.clone()),
        predicate: None,
    };
    match job.plan.write_mode {
        WriteMode::Append if !job.migrating => write(SaveMode::Append),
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
