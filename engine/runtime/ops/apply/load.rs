//! A run that loads the table's source: its new files, its changed ones, or in a rebuild all.

use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::source::{Listing, SuppliedRows, source_of};
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::{erased, selection};
use ingestia_project::project::Table;
use ingestia_sources::split::SourceFile;
use ingestia_table::delta::Storage;
use ingestia_table::run_log::{REBUILD, RunState};

use super::loading::LoadAttempt;
use crate::transaction::{Operation, Preparation, Run};

pub(super) struct Load {
    /// In place of the declared source.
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
        let storage = &storage.noting_versions();
        if self.rebuilds {
            TableState::to_rebuild(table, storage).await
        } else {
            TableState::open(table, storage).await
        }
    }

    async fn prepare(
        &self,
        run: &Run,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let resources = &context.resources;
        let scheduler = crate::cluster::chosen(&opened.table, &run.options)?;
        outcome.changes.clone_from(&opened.evolution.changes);
        outcome.diagnostics.extend(opened.run_log.fault.iter().flat_map(Error::warnings).map(|mut cured| {
            cured.help = Some("a rebuild puts that right".to_owned());
            cured
        }));
        opened.evolution.consent(run.options.migrate || self.rebuilds)?;
        let config = ExecConfig { as_of: Some(run.clock()), ..run.session.config.clone() };
        // In this order, a racing load cannot show us new rows without their parents.
        let listing = self.list(opened, &config, outcome).await?;
        let parents = opened.parents().await?;
        let marked = opened.with_marks_of(&listing.inputs).await?;
        let opened = marked.as_ref().unwrap_or(opened);
        outcome.changes.clone_from(&opened.evolution.changes);
        opened.check_exposures()?;
        // This comes before the commit, so that a run which does not land leaves it due.
        if opened.evolution.masks_anew && !run.options.dry_run {
            outcome.diagnostics.extend(opened.scrub_records().await?);
        }
        let (opened, mut pending) =
            match selection::select(opened, listing, &parents, resources, &config).await {
                Err(error) if error.has_code(Code::ChangedFile) => {
                    return Err(erased::explain(error, &opened.place).await);
                }
                selected => selected?,
            };
        let opened = &*opened;
        if let Some(reviewed) = &run.options.reviewed {
            reviewed.hold(opened, &pending.inputs, &pending.replaced, resources, &run.options).await?;
        }
        consent(&pending.losses, run, outcome)?;
        outcome.moved.clone_from(&pending.moved);
        if pending.is_idle(opened) {
            outcome.diagnostics.append(&mut pending.warnings);
            outcome.changes.retain(|_| opened.stored.is_some());
            // Under a saved plan the note waits, since the tables that read this one were planned on its present version.
            if !pending.is_worth_noting || run.options.reviewed.is_some() || opened.run_log.head.is_none() {
                return Ok(Preparation::Nothing);
            }
            let state = RunState {
                batches: pending.restated,
                upstream: pending.upstream,
                ..opened.standing_state()?
            };
            return Ok(Preparation::Note(Box::new(state)));
        }
        outcome.run_id = Some(context.id.clone());
        selection::add_held_keys(&mut pending, opened, resources, run.clock()).await?;
        let inputs = pending.inputs.clone();
        let loaded =
            LoadAttempt { run, opened, is_asked_to_rebuild: self.rebuilds, scheduler, parents, context }
                .load(pending, outcome)
                .await;
        loaded.map_err(|error| selection::explain(error, opened, &inputs))
    }
}

impl Load {
    async fn list(&self, opened: &TableState, config: &ExecConfig, outcome: &mut Outcome) -> Result<Listing> {
        let source = match &self.stream {
            Some(stream) => Box::new(SuppliedRows(stream.clone())),
            None => source_of(opened.plan(), config),
        };
        let is_empty = |fault: &Diagnostic| fault.is_any(&[Code::NoFiles, Code::NoSource]);
        match source.list(opened, config).await {
            // A change to the table needs no file, and the loaded ones may have been archived.
            Err(error) if opened.changes_without_rows() && error.diagnostics().iter().all(is_empty) => {
                outcome.diagnostics.extend(error.warnings());
                Ok(Listing::new(opened, Vec::new()))
            }
            listed => listed,
        }
    }
}

/// Refuses a run that would lose rows, unless it has `--migrate`.
pub(super) fn consent(losses: &[Diagnostic], run: &Run, outcome: &mut Outcome) -> Result<()> {
    if losses.is_empty() || run.options.migrate {
        return Ok(());
    }
    selection::add_to_changes(losses, &mut outcome.changes);
    Err(Error::new(ErrorKind::Usage, losses.to_vec()))
}
