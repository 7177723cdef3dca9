//! Reads a load's selected inputs, rejects a result that would lose rows, and prepares the commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::outcome::{Outcome, Rows};
use ingestia_core::plan::{Severity, TableRef};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::incremental::{is_retry_due, validation_hash};
use ingestia_pipeline::selection::{self, PendingInputs};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{self, ERASED, REBUILD, RunState, Watermark};
use object_store::path::Path;

use super::load::require_migrate;
use super::removals;
use crate::cluster::{Address, BUILD, Driver};
use crate::transaction::{Preparation, PreparedCommit, Run};

/// Below this many rows, reading them again is cheaper than a commit that only advances the watermark.
const MIN_ROWS_TO_COMMIT: u64 = 10_000;

/// An attempt that has inputs to read, or a dictionary change to commit.
pub(super) struct LoadAttempt<'a> {
    pub run: &'a Run,
    pub table_state: &'a TableState,
    /// Whether the rebuild was requested. A downstream table also rebuilds by itself after its upstream table is
    /// repaired.
    pub is_explicit_rebuild: bool,
    /// The cluster's scheduler, or None for a run in this process.
    pub scheduler: Option<Address>,
    /// The tables that foreign keys reference.
    pub parents: BTreeMap<TableRef, Snapshot>,
    pub context: &'a RunContext,
}

impl LoadAttempt<'_> {
    /// Stages the inputs and prepares the commit. If the times read from snapshot files change their order, the inputs
    /// are staged again.
    ///
    /// # Errors
    ///
    /// Fails if staging fails, if the run exceeds `table.max_removed`, or if it would lose rows without `--migrate`.
    pub async fn load(&self, mut pending: PendingInputs, outcome: &mut Outcome) -> Result<Preparation> {
        let initial_outcome = outcome.clone();
        let erasures = self.erasures_of_new_table().await?;
        loop {
            outcome.diagnostics.extend(pending.warnings.clone());
            let inputs = pending.inputs.clone();
            let load_order = pending.load_order.clone();
            let load = self.table_state.load_context(
                self.context.clone(),
                inputs,
                &pending.replaced,
                load_order,
                self.parents.clone(),
            );
            let load = Arc::new(load.await?);
            let staged = self.stage(&load, &pending, outcome).await?;
            let knew_times = outcome.cluster_tasks.is_none_or(|tasks| tasks == 1);
            let is_reordered = load.table.plan.delete_missing
                && selection::reorder_snapshots(
                    &mut pending,
                    self.table_state,
                    (&staged, &outcome.files),
                    knew_times,
                )?;
            if erasures != self.erasures_of_new_table().await? {
                return Ok(Preparation::Conflict);
            }
            if !is_reordered {
                return self.prepare(&load, pending, staged, outcome).await;
            }
            self.context.staging.discard().await;
            outcome.clone_from(&initial_outcome);
        }
    }

    /// Lists the files of erased values, if the table does not exist yet. An erasure has no commit there with which to
    /// make a load conflict, unless it finds that load's staged files.
    async fn erasures_of_new_table(&self) -> Result<Vec<Path>> {
        match self.table_state.stored {
            Some(_) => Ok(Vec::new()),
            None => run_log::list_folder(&self.table_state.store, ERASED).await,
        }
    }

    async fn stage(
        &self,
        load: &Arc<LoadContext>,
        pending: &PendingInputs,
        outcome: &mut Outcome,
    ) -> Result<StagedChanges> {
        let Self { run, table_state, .. } = self;
        let cluster = match self.scheduler.clone() {
            Some(scheduler) => Some(
                Driver::start(scheduler, BUILD, table_state, load, &pending.replaced, &run.session.config)
                    .await?,
            ),
            None => None,
        };
        let staged = run.stage(table_state, load, cluster.as_ref(), outcome).await;
        if let Some(cluster) = cluster {
            cluster.end().await;
        }
        staged
    }

    /// Fails if the staged changes show that the run would remove or lose rows that it must not.
    async fn check_row_loss(
        &self,
        load: &LoadContext,
        staged: &StagedChanges,
        outcome: &mut Outcome,
    ) -> Result<()> {
        selection::check_order(self.table_state, load, staged, &outcome.rows)?;
        removals::check(load, staged, &outcome.rows, self.is_explicit_rebuild).await?;
        if self.run.options.migrate {
            return Ok(());
        }
        // In a dry run the executors keep no files, so the staged files cannot be read.
        let readable = Some(staged).filter(|_| self.scheduler.is_none() || !self.run.options.dry_run);
        let lost = selection::loss_after_reading(self.table_state, load, readable, &outcome.rows).await?;
        require_migrate(lost.or_else(|| selection::history_loss(load, staged)).as_slice(), self.run, outcome)
    }

    /// Builds the commit and its run state. An increment that found nothing new may need no commit.
    async fn prepare(
        &self,
        load: &LoadContext,
        pending: PendingInputs,
        mut staged: StagedChanges,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let Self { run, table_state, .. } = self;
        self.check_row_loss(load, &staged, outcome).await?;
        staged.quarantine.sweep = pending.sweep(load);
        let input_hash = pending.input_hash.clone();
        let upstream = pending.upstream.clone();
        let suspect_runs = pending.suspect_runs.clone();
        let stored_state = table_state.run_log.state().filter(|_| !load.table.rebuilding);
        let mut watermark = stored_state.and_then(|state| state.watermark.clone());
        if let Some(mut next) = staged.watermark.take() {
            outcome.is_retry_due = is_retry_due(&next, table_state.plan(), load, !staged.add.is_empty());
            if !load.has_open_rows {
                next.validation_hash = validation_hash(table_state.plan(), load);
            }
            if !self.increment_needs_commit(watermark.as_ref(), &next, &mut staged, outcome)? {
                outcome.run_id = None;
                return Ok(Preparation::Nothing);
            }
            watermark = Some(next);
        }
        let Some(loaded_files) = pending.into_loaded_files(load, &staged, &outcome.files)? else {
            load.run.resources.violations.forget();
            *outcome = run.empty_outcome();
            outcome.version = table_state.version();
            return Ok(Preparation::Nothing);
        };
        let state = RunState {
            loaded_files,
            complete: load.table.rebuilding,
            earlier: None,
            declared: table_state.evolution.declared.clone(),
            input_hash,
            tombstones: staged.tombstones.clone(),
            quarantine: staged.quarantine.clone(),
            undone: Vec::new(),
            suspect_runs,
            watermark,
            upstream,
        };
        let operation = load.table.rebuilding.then_some(REBUILD);
        let replaces_metadata = table_state.new_metadata().is_some();
        Ok(PreparedCommit { table: load.table.clone(), staged, state, replaces_metadata, operation }.into())
    }

    /// Whether an increment is worth a commit. An *idle* one has only read its overlap again: it changes no row, and
    /// the rules that judge a whole run, such as a least row count, do not apply to it.
    fn increment_needs_commit(
        &self,
        before: Option<&Watermark>,
        next: &Watermark,
        staged: &mut StagedChanges,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        let rows = outcome.rows;
        let is_idle = staged.add.is_empty()
            && staged.remove.is_empty()
            && !staged.adds_tombstone
            && rows.quarantined == 0
            && before.is_some_and(|before| {
                before.has_same_position(next) || rows.read == rows.unchanged + rows.filtered
            });
        if !is_idle {
            let Some(rejection) = staged.deferred_rejection.take() else { return Ok(true) };
            outcome.rows = Rows::default();
            outcome.rows.read = rows.read;
            return Err(rejection.into());
        }
        outcome.rules.retain(|rule| rule.severity == Severity::Skip && rule.failed > 0);
        let saves_reading =
            rows.read >= MIN_ROWS_TO_COMMIT && !before.is_some_and(|before| before.has_same_start(next));
        Ok(saves_reading || self.table_state.stored.is_none() || self.table_state.changes_without_rows())
    }
}
