//! A run that loads the table's source: its new files, its changed ones, or in a rebuild all.

use std::sync::Arc;

use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::Rows;
use ingestia_core::plan::Severity;

use super::inputs::{self, Pending};
use super::{Attempt, Input, Opened, Proposal, Run, Task};
use crate::cluster::{self, Address, Driver};
use crate::error::{Error, ErrorKind, Result};
use crate::increment::Increment;
use crate::job::Job;
use crate::lake::Storage;
use crate::layout::BATCH_ID;
use crate::ledger::State;
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::Table;
use crate::source::SourceFile;
use crate::work::Work;

/// To read fewer again is cheaper than a commit that only moves the watermark.
const MANY_ROWS: u64 = 1000;

pub(super) struct Load {
    /// In place of the declared source.
    pub stream: Option<SourceFile>,
    pub rebuilds: bool,
}

impl Task for Load {
    fn operation(&self) -> Option<&'static str> {
        self.rebuilds.then_some("rebuild")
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
        // In this order, a racing load cannot show us new rows without their parents.
        let listed = self.list(run, opened, outcome).await?;
        let parents = opened.parents().await?;
        let pending = inputs::select(opened, listed, &parents, &work)?;
        if let Some(reviewed) = &run.options.reviewed {
            reviewed.hold(opened, &pending.inputs, &pending.replaced, &work, &run.options).await?;
        }
        if !pending.losses.is_empty() && !run.options.migrate {
            return Err(Error::new(ErrorKind::Usage, pending.losses));
        }
        outcome.diagnostics.extend(pending.warnings.clone());
        if pending.is_empty() && !opened.changes_without_rows() {
            outcome.changes.retain(|_| opened.stored.is_some());
            return Ok(Attempt::Ended);
        }

        outcome.run_id = Some(run.id.clone());
        let job = opened.bare_job(&run.id, run.clock(), pending.inputs.clone(), parents, work).await?;
        let job = replacing(job, &pending.replaced);
        let job = Arc::new(if scheduler.is_some() { job } else { furnished(opened, job).await? });
        let attempt = load(run, opened, &job, scheduler, pending, outcome).await;
        job.staging.discard().await;
        attempt
    }
}

impl Load {
    async fn list(&self, run: &Run, opened: &Opened, outcome: &mut Outcome) -> Result<Vec<Input>> {
        if let Some(stream) = &self.stream {
            return Ok(vec![Input::of_file(stream.clone())]);
        }
        let options = Options { as_of: Some(run.clock()), ..run.options.clone() };
        let is_empty = |fault: &Diagnostic| matches!(&*fault.code, "no_files" | "no_source");
        match inputs::list(opened, &options).await {
            // A change to the table needs no file, and the loaded ones may have been archived.
            Err(error) if opened.changes_without_rows() && error.diagnostics().iter().all(is_empty) => {
                outcome.diagnostics.extend(error.warnings());
                Ok(Vec::new())
            }
            listed => listed,
        }
    }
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

async fn load(
    run: &Run,
    opened: &Opened,
    job: &Arc<Job>,
    scheduler: Option<Address>,
    pending: Pending,
    outcome: &mut Outcome,
) -> Result<Attempt> {
    let cluster = match scheduler {
        Some(scheduler) => {
            Some(Driver::start(scheduler, opened, job, &pending.replaced, &run.options).await?)
        }
        None => None,
    };
    let staged = run.stage(opened, job, cluster.as_ref(), outcome).await;
    if let Some(cluster) = cluster {
        cluster.end().await;
    }
    let mut staged = staged?;
    staged.quarantine.sweep = pending.sweep(job);
    let basis = pending.basis.clone();
    let mut watermark =
        opened.ledger.state().filter(|_| !job.rebuilding).and_then(|state| state.watermark.clone());
    if let Some(reached) = staged.watermark.take() {
        let before = watermark.replace(reached);
        let rows = outcome.rows;
        let is_known = before.is_some() && rows.read == rows.unchanged;
        let is_idle = staged.add.is_empty()
            && staged.remove.is_empty()
            && !staged.deletes_anew
            && rows.quarantined == 0
            && (before == watermark || is_known);
        if is_idle {
            outcome.rules.retain(|rule| rule.severity == Severity::Skip && rule.failed > 0);
        } else if let Some(objection) = staged.objection {
            outcome.rows = Rows::default();
            outcome.rows.read = rows.read;
            return Err(objection.into());
        }
        let is_worthless = is_idle && (before == watermark || rows.read < MANY_ROWS);
        if is_worthless && opened.stored.is_some() && !opened.changes_without_rows() {
            outcome.run_id = None;
            return Ok(Attempt::Ended);
        }
    }
    let Some(batches) = pending.batches(opened, job, &staged, &outcome.files)? else {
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
        watermark,
    };
    run.land(opened, job, Proposal { staged, state, definition: opened.new_definition() }, outcome).await
}
