//! Reads the inputs that a load has chosen, guards against a harmful result, and prepares the commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_common::outcome::Outcome;
use ingestia_core::outcome::Rows;
use ingestia_core::plan::{Severity, TableRef};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::incremental::{is_retry_due, standing};
use ingestia_pipeline::selection::{self, PendingInputs};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{REBUILD, RunState, Watermark};

use super::load::consent;
use super::removals;
use crate::cluster::{Address, BUILD, Driver};
use crate::transaction::{Preparation, PreparedCommit, Run};

/// To read fewer again is cheaper than a commit that only moves the watermark.
const MANY_ROWS: u64 = 10_000;

/// An attempt that has inputs to read, or a change to commit.
pub(super) struct LoadAttempt<'a> {
    pub run: &'a Run,
    pub opened: &'a TableState,
    /// A reader also rebuilds unasked, when its upstream table was repaired.
    pub is_asked_to_rebuild: bool,
    pub scheduler: Option<Address>,
    pub parents: BTreeMap<TableRef, Snapshot>,
    pub context: &'a RunContext,
}

impl LoadAttempt<'_> {
    /// Stages the inputs, and does so again whenever reading them changes the order of the snapshots.
    pub async fn load(&self, mut pending: PendingInputs, outcome: &mut Outcome) -> Result<Preparation> {
        let unread = outcome.clone();
        loop {
            outcome.diagnostics.extend(pending.warnings.clone());
            let (inputs, load_order) = (pending.inputs.clone(), pending.load_order.clone());
            let job = self.opened.job(
                self.context.clone(),
                inputs,
                &pending.replaced,
                load_order,
                self.parents.clone(),
            );
            let job = Arc::new(job.await?);
            let staged = self.stage(&job, &pending, outcome).await?;
            let knew_times = outcome.cluster_tasks.is_none_or(|tasks| tasks == 1);
            let is_reordered = job.table.plan.delete_missing
                && ingestia_pipeline::selection::reconsider(
                    &mut pending,
                    self.opened,
                    (&staged, &outcome.files),
                    knew_times,
                )?;
            if !is_reordered {
                return self.prepare(&job, pending, staged, outcome).await;
            }
            self.context.staging.discard().await;
            outcome.clone_from(&unread);
        }
    }

    async fn stage(
        &self,
        job: &Arc<LoadContext>,
        pending: &PendingInputs,
        outcome: &mut Outcome,
    ) -> Result<StagedChanges> {
        let Self { run, opened, .. } = self;
        let cluster = match self.scheduler.clone() {
            Some(scheduler) => Some(
                Driver::start(scheduler, BUILD, opened, job, &pending.replaced, &run.session.config).await?,
            ),
            None => None,
        };
        let staged = run.stage(opened, job, cluster.as_ref(), outcome).await;
        if let Some(cluster) = cluster {
            cluster.end().await;
        }
        staged
    }

    /// Rejects a run whose staged rows show that it would do harm.
    async fn guard(&self, job: &LoadContext, staged: &StagedChanges, outcome: &mut Outcome) -> Result<()> {
        selection::check_doubts(self.opened, job, staged, &outcome.rows)?;
        removals::check(job, staged, &outcome.rows, self.is_asked_to_rebuild).await?;
        if self.run.options.migrate {
            return Ok(());
        }
        // The executors of a dry run keep no file.
        let kept = Some(staged).filter(|_| self.scheduler.is_none() || !self.run.options.dry_run);
        let lost = selection::after_reading(self.opened, job, kept, &outcome.rows).await?;
        consent(lost.or_else(|| selection::of_history(job, staged)).as_slice(), self.run, outcome)
    }

    async fn prepare(
        &self,
        job: &LoadContext,
        pending: PendingInputs,
        mut staged: StagedChanges,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let Self { run, opened, .. } = self;
        self.guard(job, &staged, outcome).await?;
        staged.quarantine.sweep = pending.sweep(job);
        let (basis, upstream, mended) =
            (pending.basis.clone(), pending.upstream.clone(), pending.mended.clone());
        let mut watermark = opened
            .run_log
            .state()
            .filter(|_| !job.table.rebuilding)
            .and_then(|state| state.watermark.clone());
        if let Some(mut reached) = staged.watermark.take() {
            let rows = outcome.rows;
            outcome.is_retry_due = is_retry_due(&reached, opened.plan(), job, !staged.add.is_empty());
            if !job.has_open_rows {
                reached.standing = standing(opened.plan(), job);
            }
            let compared = |is_alike: fn(&Watermark, &Watermark) -> bool| {
                watermark.as_ref().is_some_and(|before| is_alike(before, &reached))
            };
            let (has_read_nothing_new, stays) =
                (compared(Watermark::has_read_as), compared(Watermark::starts_as));
            let is_known = watermark.replace(reached).is_some() && rows.read == rows.unchanged;
            let is_idle = staged.add.is_empty()
                && staged.remove.is_empty()
                && !staged.deletes_anew
                && rows.quarantined == 0
                && (has_read_nothing_new || is_known);
            if is_idle {
                outcome.rules.retain(|rule| rule.severity == Severity::Skip && rule.failed > 0);
            } else if let Some(objection) = staged.objection {
                outcome.rows = Rows::default();
                outcome.rows.read = rows.read;
                return Err(objection.into());
            }
            let is_worthless = is_idle && (stays || rows.read < MANY_ROWS);
            if is_worthless && opened.stored.is_some() && !opened.changes_without_rows() {
                outcome.run_id = None;
                return Ok(Preparation::Nothing);
            }
        }
        let Some(batches) = pending.batches(job, &staged, &outcome.files)? else {
            job.run.resources.violations.forget();
            *outcome = run.blank_outcome();
            outcome.version = opened.version();
            return Ok(Preparation::Nothing);
        };
        let state = RunState {
            batches,
            complete: job.table.rebuilding,
            declared: opened.evolution.declared.clone(),
            basis,
            tombstones: staged.tombstones.clone(),
            quarantine: staged.quarantine.clone(),
            undone: Vec::new(),
            mended,
            watermark,
            upstream,
        };
        let operation = job.table.rebuilding.then_some(REBUILD);
        let redefines = opened.new_definition().is_some();
        Ok(PreparedCommit { table: job.table.clone(), staged, state, redefines, operation }.into())
    }
}
