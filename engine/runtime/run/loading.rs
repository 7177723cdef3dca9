//! Reads the inputs that a load has chosen, guards against a harmful result, and commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use ingestia_core::outcome::Rows;
use ingestia_core::plan::{Severity, TableRef};

use super::load::{consent, furnished, replacing};
use super::pending::Pending;
use super::{Attempt, Opened, Proposal, Run, Staged, losses, ordering, removals, snapshots};
use crate::cluster::{Address, Driver};
use crate::error::Result;
use crate::increment::{Watermark, standing};
use crate::job::Job;
use crate::lake::Stored;
use crate::ledger::{REBUILD, State};
use crate::outcome::Outcome;
use crate::work::Work;

/// To read fewer again is cheaper than a commit that only moves the watermark.
const MANY_ROWS: u64 = 10_000;

/// An attempt that has inputs to read, or a change to commit.
pub(super) struct Loading<'a> {
    pub run: &'a Run,
    pub opened: &'a Opened,
    /// A reader also rebuilds unasked, when its upstream table was repaired.
    pub is_asked_to_rebuild: bool,
    pub scheduler: Option<Address>,
    pub parents: BTreeMap<TableRef, Stored>,
    pub work: Arc<Work>,
}

impl Loading<'_> {
    /// Stages the inputs, and does so again whenever reading them changes the order of the snapshots.
    pub async fn load(&self, mut pending: Pending, outcome: &mut Outcome) -> Result<Attempt> {
        let unread = outcome.clone();
        loop {
            outcome.diagnostics.extend(pending.warnings.clone());
            let job = self.job(&pending).await?;
            let attempt = async {
                let staged = self.stage(&job, &pending, outcome).await?;
                let knew_times = outcome.cluster_tasks.is_none_or(|tasks| tasks == 1);
                if job.plan.delete_missing
                    && snapshots::reconsider(
                        &mut pending,
                        self.opened,
                        (&staged, &outcome.files),
                        knew_times,
                    )?
                {
                    return Ok(None);
                }
                self.land(&job, std::mem::take(&mut pending), staged, outcome).await.map(Some)
            };
            let attempt = attempt.await;
            job.staging.discard().await;
            if let Some(attempt) = attempt.transpose() {
                return attempt;
            }
            outcome.clone_from(&unread);
        }
    }

    async fn job(&self, pending: &Pending) -> Result<Arc<Job>> {
        let (run, inputs) = (self.run, pending.inputs.clone());
        let job = self
            .opened
            .bare_job(&run.id, run.clock(), inputs, self.parents.clone(), self.work.clone())
            .await?;
        let job =
            replacing(Job { load_order: Arc::new(pending.load_order.clone()), ..job }, &pending.replaced);
        Ok(Arc::new(if self.scheduler.is_some() { job } else { furnished(self.opened, job).await? }))
    }

    async fn stage(&self, job: &Arc<Job>, pending: &Pending, outcome: &mut Outcome) -> Result<Staged> {
        let Self { run, opened, .. } = self;
        let cluster = match self.scheduler.clone() {
            Some(scheduler) => {
                Some(Driver::start(scheduler, opened, job, &pending.replaced, &run.options).await?)
            }
            None => None,
        };
        let staged = run.stage(opened, job, cluster.as_ref(), outcome).await;
        if let Some(cluster) = cluster {
            cluster.end().await;
        }
        staged
    }

    /// Rejects a run whose staged rows show that it would do harm.
    async fn guard(&self, job: &Job, staged: &Staged, outcome: &mut Outcome) -> Result<()> {
        ordering::check_doubts(self.opened, job, staged, &outcome.rows)?;
        removals::check(job, staged, &outcome.rows, self.is_asked_to_rebuild).await?;
        if self.run.options.migrate {
            return Ok(());
        }
        // The executors of a dry run keep no file.
        let kept = Some(staged).filter(|_| self.scheduler.is_none() || !self.run.options.dry_run);
        let lost = losses::after_reading(self.opened, job, kept, &outcome.rows).await?;
        consent(lost.or_else(|| losses::of_history(job, staged)).as_slice(), self.run, outcome)
    }

    async fn land(
        &self,
        job: &Job,
        pending: Pending,
        mut staged: Staged,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let Self { run, opened, .. } = self;
        self.guard(job, &staged, outcome).await?;
        staged.quarantine.sweep = pending.sweep(job);
        let (basis, upstream, mended) =
            (pending.basis.clone(), pending.upstream.clone(), pending.mended.clone());
        let mut watermark =
            opened.ledger.state().filter(|_| !job.rebuilding).and_then(|state| state.watermark.clone());
        if let Some(mut reached) = staged.watermark.take() {
            let rows = outcome.rows;
            outcome.is_retry_due = reached.is_retry_due(opened.plan(), job, !staged.add.is_empty());
            if !job.has_held_rows {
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
                return Ok(Attempt::Ended);
            }
        }
        let Some(batches) = pending.batches(job, &staged, &outcome.files)? else {
            job.work.violations.forget();
            *outcome = Outcome { version: outcome.version, ..Outcome::new(&opened.table, &run.options) };
            return Ok(Attempt::Ended);
        };
        let state = State {
            batches,
            complete: job.rebuilding,
            declared: opened.evolution.declared.clone(),
            basis,
            tombstones: staged.tombstones.clone(),
            quarantine: staged.quarantine.clone(),
            undone: Vec::new(),
            mended,
            watermark,
            upstream,
        };
        let operation = job.rebuilding.then_some(REBUILD);
        run.land(
            opened,
            job,
            Proposal { staged, state, definition: opened.new_definition(), operation },
            outcome,
        )
        .await
    }
}
