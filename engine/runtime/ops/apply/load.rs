//! The load operation, which selects the inputs to read: new and changed files, or all files in a rebuild.

use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Outcome;
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::source::{Listing, SuppliedRows, source_of};
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::{erased, selection};
use ingestia_project::project::Table;
use ingestia_sources::split::SourceFile;
use ingestia_table::delta::Storage;
use ingestia_table::run_log::{REBUILD, RunState};

use super::attempt::LoadAttempt;
use crate::transaction::{Operation, Preparation, Run};

/// A load of a table's source, as an [`Operation`].
pub(super) struct Load {
    /// Rows to load instead of the declared source.
    pub stream: Option<SourceFile>,
    pub rebuilds: bool,
}

impl Operation for Load {
    fn operation(&self) -> Option<&'static str> {
        self.rebuilds.then_some(REBUILD)
    }

    fn resets_quarantine(&self) -> bool {
        self.rebuilds
    }

    fn is_streamed(&self) -> bool {
        self.stream.is_some()
    }

    async fn open(&self, table: &Table, storage: &Storage) -> Result<TableState> {
        let storage = &storage.recording_versions();
        if self.rebuilds {
            TableState::to_rebuild(table, storage).await
        } else {
            TableState::open(table, storage).await
        }
    }

    async fn prepare(
        &self,
        run: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let initial_outcome = outcome.clone();
        let (preparation, is_partial_mirror) = self.read(run, table_state, context, outcome, true).await?;
        if !is_partial_mirror || outcome.rows.skipped + outcome.rows.quarantined + outcome.rows.filtered == 0
        {
            return Ok(preparation);
        }
        // A mirror drops the stored row of a key whose new row fails or is filtered, and only a whole read finds
        // keys missing.
        context.staging.discard().await;
        context.resources.violations.forget();
        *outcome = initial_outcome;
        Ok(self.read(run, table_state, context, outcome, false).await?.0)
    }
}

impl Load {
    /// Selects the inputs and stages them. Also returns whether a mirror has read only the changed rows of its source.
    async fn read(
        &self,
        run: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
        may_skip_unchanged: bool,
    ) -> Result<(Preparation, bool)> {
        let resources = &context.resources;
        let scheduler = crate::cluster::scheduler_address(&table_state.table, &run.options)?;
        outcome.changes.clone_from(&table_state.evolution.changes);
        outcome.diagnostics.extend(table_state.run_log.error.iter().flat_map(Error::warnings).map(
            |mut warning| {
                warning.help = Some("a rebuild fixes that".to_owned());
                warning
            },
        ));
        table_state.evolution.consent(run.options.migrate || self.rebuilds)?;
        let config =
            ExecConfig { as_of: Some(run.clock()), may_skip_unchanged, ..run.session.config.clone() };
        // The source is listed before the parent tables are opened, so that a concurrent load cannot expose new rows
        // without their parent rows.
        let listing = self.list(table_state, &config, outcome).await?;
        let parents = table_state.parents().await?;
        let marked = table_state.with_marks_of(&listing.inputs).await?;
        let table_state = marked.as_ref().unwrap_or(table_state);
        outcome.changes.clone_from(&table_state.evolution.changes);
        table_state.check_exposures()?;
        // The run records are scrubbed before the commit, so that the scrub is still due if this run does not commit.
        if table_state.evolution.masks_new_columns && !run.options.dry_run {
            outcome.diagnostics.extend(table_state.scrub_records().await?);
        }
        let (table_state, mut pending) =
            match selection::select(table_state, listing, &parents, resources, &config).await {
                Err(error) if error.has_code(Code::ChangedFile) => {
                    return Err(erased::explain(error, &table_state.store).await);
                }
                selected => selected?,
            };
        let table_state = &*table_state;
        if let Some(reviewed) = &run.options.reviewed {
            reviewed
                .verify_attempt(table_state, &pending.inputs, &pending.replaced, resources, &run.options)
                .await?;
        }
        require_migrate(&pending.losses, run, outcome)?;
        outcome.moved.clone_from(&pending.moved);
        if pending.is_idle(table_state) {
            outcome.diagnostics.append(&mut pending.warnings);
            outcome.changes.retain(|_| table_state.stored.is_some());
            // Under a saved plan the note is postponed, because downstream tables were planned on this table's current
            // version.
            if !pending.needs_note || run.options.reviewed.is_some() || table_state.run_log.head.is_none() {
                return Ok((Preparation::Nothing, false));
            }
            let state = RunState {
                loaded_files: pending.restated,
                upstream: pending.upstream,
                ..table_state.repair_state()?
            };
            return Ok((Preparation::Note(Box::new(state)), false));
        }
        outcome.run_id = Some(context.id.clone());
        selection::add_quarantined_keys(&mut pending, table_state, resources, run.clock()).await?;
        let inputs = pending.inputs.clone();
        let loaded =
            LoadAttempt { run, table_state, is_explicit_rebuild: self.rebuilds, scheduler, parents, context }
                .load(pending, outcome)
                .await;
        let preparation =
            loaded.map_err(|error| selection::reword_order_error(error, table_state, &inputs))?;
        Ok((preparation, inputs.iter().any(|input| input.role.is_partial && input.role.mirror.is_some())))
    }

    async fn list(
        &self,
        table_state: &TableState,
        config: &ExecConfig,
        outcome: &mut Outcome,
    ) -> Result<Listing> {
        let source = match &self.stream {
            Some(stream) => Box::new(SuppliedRows(stream.clone())),
            None => source_of(table_state.plan(), config),
        };
        let is_empty = |diagnostic: &Diagnostic| diagnostic.is_any(&[Code::NoFiles, Code::NoSource]);
        match source.list(table_state, config).await {
            // A dictionary change needs no source file, and the loaded files may have been archived.
            Err(error) if table_state.changes_without_rows() && error.diagnostics().iter().all(is_empty) => {
                outcome.diagnostics.extend(error.warnings());
                Ok(Listing::new(table_state, Vec::new()))
            }
            listed => listed,
        }
    }
}

/// Refuses a run that would lose rows, unless it has `--migrate`.
pub(super) fn require_migrate(losses: &[Diagnostic], run: &Run, outcome: &mut Outcome) -> Result<()> {
    if losses.is_empty() || run.options.migrate {
        return Ok(());
    }
    selection::add_to_changes(losses, &mut outcome.changes);
    Err(Error::new(ErrorKind::Usage, losses.to_vec()))
}
