//! A run that loads the table's source: its new files, its changed ones, or in a rebuild all.

use std::sync::Arc;

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::Status;

use super::inputs::{self, Listing};
use super::loading::Loading;
use super::{Attempt, Input, Opened, Proposal, Run, Staged, Task, losses, ordering, upstream};
use crate::error::{Error, ErrorKind, Result};
use crate::increment::Increment;
use crate::job::Job;
use crate::lake::Storage;
use crate::layout::BATCH_ID;
use crate::ledger::{NOTE, REBUILD, State};
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::Table;
use crate::source::SourceFile;
use crate::work::Work;
use crate::{cluster, erased};

pub(super) struct Load {
    /// In place of the declared source.
    pub stream: Option<SourceFile>,
    pub rebuilds: bool,
}

impl Task for Load {
    fn operation(&self) -> Option<&'static str> {
        self.rebuilds.then_some(REBUILD)
    }

    fn resets_quarantine(&self) -> bool {
        self.rebuilds
    }

    fn is_streamed(&self) -> bool {
        self.stream.is_some()
    }

    async fn open(&self, table: &Table, storage: &Storage) -> Result<Opened> {
        let storage = &storage.noting_versions();
        if self.rebuilds {
            Opened::to_rebuild(table, storage).await
        } else {
            Opened::open(table, storage).await
        }
    }

    async fn attempt(
        &self,
        run: &Run,
        opened: &Opened,
        work: Arc<Work>,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let scheduler = cluster::chosen(&opened.table, &run.options)?;
        outcome.changes.clone_from(&opened.evolution.changes);
        outcome.diagnostics.extend(opened.ledger.fault.iter().flat_map(Error::warnings).map(|mut cured| {
            cured.help = Some("a rebuild puts that right".to_owned());
            cured
        }));
        opened.evolution.consent(run.options.migrate || self.rebuilds)?;
        let options = Options { as_of: Some(run.clock()), ..run.options.clone() };
        // In this order, a racing load cannot show us new rows without their parents.
        let listing = self.list(opened, &options, outcome).await?;
        let parents = opened.parents().await?;
        let marked = opened.with_marks_of(&listing.inputs).await?;
        let opened = marked.as_ref().unwrap_or(opened);
        outcome.changes.clone_from(&opened.evolution.changes);
        opened.check_exposures()?;
        // This comes before the commit, so that a run which does not land leaves it due.
        if opened.evolution.masks_anew && !run.options.dry_run {
            outcome.diagnostics.extend(opened.scrub_records().await?);
        }
        let (opened, mut pending) = match inputs::select(opened, listing, &parents, &work, &options).await {
            Err(error) if error.has_code("changed_file") => {
                return Err(erased::explain(error, &opened.place).await);
            }
            selected => selected?,
        };
        let opened = &*opened;
        if let Some(reviewed) = &run.options.reviewed {
            reviewed.hold(opened, &pending.inputs, &pending.replaced, &work, &run.options).await?;
        }
        consent(&pending.losses, run, outcome)?;
        outcome.moved.clone_from(&pending.moved);
        if pending.is_idle(opened) {
            outcome.diagnostics.append(&mut pending.warnings);
            outcome.changes.retain(|_| opened.stored.is_some());
            // Under a saved plan the note waits, since the tables that read this one were planned on its present version.
            if !pending.is_worth_noting || run.options.reviewed.is_some() || opened.ledger.head.is_none() {
                return Ok(Attempt::Ended);
            }
            let state =
                State { batches: pending.restated, upstream: pending.upstream, ..opened.standing_state()? };
            return note(run, opened, state, work, outcome).await;
        }
        outcome.run_id = Some(run.id.clone());
        upstream::add_held_keys(&mut pending, opened, &work, run.clock()).await?;
        let inputs = pending.inputs.clone();
        let loaded = Loading { run, opened, is_asked_to_rebuild: self.rebuilds, scheduler, parents, work }
            .load(pending, outcome)
            .await;
        loaded.map_err(|error| ordering::explain(error, opened, &inputs))
    }
}

impl Load {
    async fn list(&self, opened: &Opened, options: &Options, outcome: &mut Outcome) -> Result<Listing> {
        if let Some(stream) = &self.stream {
            return Ok(Listing::new(opened, vec![Input::of_file(stream.clone())]));
        }
        let is_empty = |fault: &Diagnostic| matches!(&*fault.code, "no_files" | "no_source");
        match inputs::list(opened, options).await {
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
    losses::add_to_changes(losses, &mut outcome.changes);
    Err(Error::new(ErrorKind::Usage, losses.to_vec()))
}

/// Records what a run has found, in a commit that changes no row.
pub(super) async fn note(
    run: &Run,
    opened: &Opened,
    state: State,
    work: Arc<Work>,
    outcome: &mut Outcome,
) -> Result<Attempt> {
    let proposal = Proposal { staged: Staged::default(), state, definition: None, operation: Some(NOTE) };
    let (job, mut noted) = (opened.repair_job(run, work), Outcome::new(&opened.table, &run.options));
    let attempt = run.land(opened, &job, proposal, &mut noted).await;
    job.staging.discard().await;
    if noted.status == Status::Applied {
        outcome.version = noted.version;
    }
    attempt
}

/// A bare job, with all that the process needs which reads its rows.
pub(crate) async fn furnished(opened: &Opened, job: Job) -> Result<Job> {
    let increment = match job.inputs.first().and_then(|input| input.file.extraction()) {
        Some(extraction) => Increment::open(opened, extraction, &job.work).await?,
        None => None,
    };
    opened.furnish(Job { increment, ..job }).await
}

/// The job, with the stored rows of these batches on their way out.
pub(crate) fn replacing(mut job: Job, batches: &[String]) -> Job {
    if let Some(column) = job.layout.position(BATCH_ID).filter(|_| !batches.is_empty()) {
        job.stored = job.stored.map(|view| Arc::new(view.hiding(column, batches.iter().cloned().collect())));
    }
    job
}
