//! What all runs share: attempts on one version of the table, until one record lands in one commit.

use std::cell::Cell;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use deltalake::protocol::DeltaOperation;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{ChangeClass, Status};

use super::pipeline::{self, Pipeline};
use super::{Input, Opened, Staged};
use crate::cluster::Driver;
use crate::error::{Error, ErrorKind, Result};
use crate::evolve::is_claim;
use crate::job::Job;
use crate::lake::{Commit, Definition, Effect, Landing, Retries, Storage};
use crate::ledger::{self, Record, State, Told};
use crate::lineage::events::{End, Start, Written};
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::Table;
use crate::quarantine::Position;
use crate::work::{Work, off_runtime};
use crate::{check, privacy, quarantine, upkeep};

/// What a run is for: a load, or one of the repairs.
pub(crate) trait Task: Send + 'static {
    /// Its name in `history`. None for a load, which goes by its write mode.
    fn operation(&self) -> Option<&'static str>;

    /// Whether it reads Arrow batches in place of the table's source.
    fn is_streamed(&self) -> bool {
        false
    }

    /// Whether it sweeps all open rows, and so may run on a quarantine that does not fit its table.
    fn resets_quarantine(&self) -> bool {
        false
    }

    async fn open(&self, table: &Table, storage: &Storage) -> Result<Opened> {
        Opened::open(table, storage).await
    }

    /// The quarantine has caught up by now. This is called anew whenever another writer came first.
    async fn attempt(
        &self,
        run: &Run,
        opened: &Opened,
        work: Arc<Work>,
        outcome: &mut Outcome,
    ) -> Result<Attempt>;
}

pub(crate) enum Attempt {
    Ended,
    /// Another writer came first, so everything is checked again on its version.
    Lost,
}

/// What an attempt asks to land.
pub(crate) struct Proposal<'a> {
    pub staged: Staged,
    pub state: State,
    /// None if the stored one stays.
    pub definition: Option<&'a Definition>,
    /// Its name in the run record, where that is not the task's.
    pub operation: Option<&'static str>,
}

pub(crate) struct Run {
    pub options: Options,
    pub id: String,
    table: Table,
    storage: Storage,
    operation: Option<&'static str>,
    started: DateTime<Utc>,
    /// A stream can be read only once, so there can be no further attempt.
    has_read_stream: Cell<bool>,
    on_cluster: Cell<bool>,
    /// The data files of the commit that landed.
    written: Cell<Written>,
}

pub(crate) async fn carry_out(
    table: &Table,
    storage: Result<Storage>,
    options: &Options,
    task: impl Task,
) -> Outcome {
    let (own_table, own_options) = (table.clone(), options.clone());
    let ran = off_runtime(async move || {
        let run = Run {
            options: own_options,
            id: uuid::Uuid::now_v7().to_string(),
            table: own_table,
            storage: storage?,
            operation: task.operation(),
            started: Utc::now(),
            has_read_stream: Cell::new(false),
            on_cluster: Cell::new(false),
            written: Cell::default(),
        };
        Ok(run.announced(&task).await)
    });
    let mut outcome = ran.await.unwrap_or_else(|error| Outcome::new(table, options).stopped_by(&error));
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}

impl Run {
    pub fn clock(&self) -> DateTime<Utc> {
        self.options.as_of.unwrap_or(self.started).trunc_subsecs(6)
    }

    /// The whole run, between its two lineage events.
    async fn announced(&self, task: &impl Task) -> Outcome {
        let Some(emitter) = self.options.lineage.as_ref().filter(|_| !self.options.dry_run) else {
            return self.until_ended(task).await;
        };
        let start = Start {
            id: self.id.clone(),
            at: self.started,
            operation: self.operation.map(str::to_owned),
            clock: self.options.as_of,
            is_streamed: task.is_streamed(),
            parent: None,
        };
        // The run itself tells of a lake that cannot be read.
        let marked = privacy::with_stored_marks(&self.table, &self.storage).await;
        emitter.started(marked.as_ref().unwrap_or(&self.table), self.options.source.clone(), start);
        let outcome = self.until_ended(task).await;
        emitter.ended(&self.id, End::now(&outcome, self.written.get()));
        outcome
    }

    async fn until_ended(&self, task: &impl Task) -> Outcome {
        let mut retries = Retries::default();
        loop {
            let mut outcome = Outcome::new(&self.table, &self.options);
            match self.attempt(task, &mut retries, &mut outcome).await {
                Ok(Attempt::Ended) => return outcome,
                Ok(Attempt::Lost) => {}
                Err(error) => return self.stop(outcome.stopped_by(&error)).await,
            }
        }
    }

    async fn attempt(
        &self,
        task: &impl Task,
        retries: &mut Retries,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let work = Arc::new(Work::new(&self.options)?);
        let opened = task.open(&self.table, &self.storage).await?;
        outcome.version = opened.version();
        match opened.catch_up(&work).await {
            Err(error)
                if task.resets_quarantine() && error.diagnostics().iter().all(quarantine::is_out_of_step) =>
            {
                let cured = error.warnings().into_iter();
                outcome.diagnostics.extend(cured.map(|fault| fault.with_help("this run puts that right")));
            }
            caught_up => outcome.diagnostics.extend(caught_up?),
        }
        let attempt = match task.attempt(self, &opened, work.clone(), outcome).await {
            Err(error)
                if !self.has_read_stream.get()
                    && Retries::is_overtaken(&opened.place, opened.version(), &error).await =>
            {
                Attempt::Lost
            }
            attempt => attempt?,
        };
        if let Attempt::Lost = attempt {
            work.violations.forget();
            retries.wait(&opened.place).await?;
        }
        Ok(attempt)
    }

    /// Tries the dictionary's changes on the stored rows, and puts the job's inputs through the pipeline.
    pub(super) async fn stage(
        &self,
        opened: &Opened,
        job: &Arc<Job>,
        cluster: Option<&Driver<'_>>,
        outcome: &mut Outcome,
    ) -> Result<Staged> {
        let (failed, diagnostics) = match cluster {
            Some(cluster) if check::is_trial_due(job, &opened.evolution.trial) => {
                cluster.check_stored().await?
            }
            _ => check::check_stored(job, &opened.evolution.trial)?,
        };
        if diagnostics.iter().any(Diagnostic::is_error) {
            outcome.rules = failed;
            return Err(Error::new(ErrorKind::Rejected, diagnostics));
        }
        outcome.diagnostics.extend(diagnostics);
        job.work.violations.forget();
        self.on_cluster.set(cluster.is_some());
        self.has_read_stream.set(!job.inputs.iter().all(Input::can_repeat));
        match cluster {
            Some(cluster) => cluster.run(outcome).await,
            None => Pipeline::new(job, self.options.on_progress.clone()).run(outcome).await,
        }
    }

    /// Writes the record, and makes the commit by which it counts.
    pub async fn land(
        &self,
        opened: &Opened,
        job: &Job,
        proposal: Proposal<'_>,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let Proposal { staged, mut state, definition, operation } = proposal;
        if job.definition.append_only() && !staged.remove.is_empty() {
            let message = "the table has `delta.appendOnly`, and this run would change or remove stored rows";
            let help = "set `delta.appendOnly: \"false\"` under `table_properties` and apply that, or send only new rows";
            return Err(Error::rejected(Diagnostic::error("append_only", message).with_help(help)));
        }
        let version = opened.version().map_or(0, |version| version + 1);
        let mut told = Told { status: Status::Applied, version: Some(version), ..self.told(outcome) };
        told.operation = operation.map_or(told.operation, str::to_owned);
        state.quarantine.base = Some(Position::current(&job.quarantine, opened.ledger.head.as_ref()).await?);
        let (record, marker) = opened.ledger.append(&job.place, &job.staging, told, state).await?;
        let stored = job.stored.as_deref();
        let written =
            Written { files: staged.add.len(), bytes: staged.add.iter().map(|file| file.size).sum() };
        let commit = Commit {
            place: &job.place,
            base: stored.map(|view| &view.stored),
            definition: definition.map(|definition| (job.plan.table.name.as_str(), definition)),
            operation: match self.operation {
                Some(ledger::ERASE) => DeltaOperation::Delete { predicate: None },
                _ => pipeline::operation(job, &staged),
            },
            remove: stored
                .iter()
                .flat_map(|view| staged.remove.iter().map(|&file| &view.files[file]))
                .collect(),
            add: staged.add,
            changes: staged.change_feed,
            marker: Some(marker),
            effect: Some(Effect {
                rows: outcome.rows,
                has_read_table: job.plan.checks.iter().any(is_claim) || !job.key.is_empty(),
            }),
        };
        // Ctrl-C also ends the writer of a pipe, whose cut-off output must not land.
        job.work.crew.check()?;
        match commit.land(&job.staging).await? {
            Landing::Lost if self.has_read_stream.get() => return Err(Retries::lost(&job.place)),
            Landing::Lost => return Ok(Attempt::Lost),
            Landing::Version(_) => self.written.set(written),
        }
        (outcome.status, outcome.version) = (Status::Applied, Some(version));
        outcome.run_id = Some(self.id.clone());
        self.follow_up(job, &record, version, outcome).await;
        Ok(Attempt::Ended)
    }

    /// The run has landed. Whatever fails from here on, the next run makes up for.
    async fn follow_up(&self, job: &Job, record: &Record, version: u64, outcome: &mut Outcome) {
        // The executors of a dry run keep no file.
        if self.on_cluster.get() && self.options.dry_run {
            return;
        }
        match quarantine::catch_up(&job.place, version, &job.plan.table.name, record, &job.work).await {
            Ok(warning) => outcome.diagnostics.extend(warning),
            Err(error) => {
                outcome.diagnostics.push(put_off("its quarantined rows are not committed yet", &error))
            }
        }
        if job.definition.auto_compact() && self.on_cluster.get() {
            let warning = Diagnostic::warning(
                "not_on_cluster",
                "`delta.autoOptimize.autoCompact` does not run on a cluster",
            );
            outcome
                .diagnostics
                .push(warning.with_help("run `ingestia optimize`, which works on this machine"));
        } else if job.definition.auto_compact() {
            match upkeep::auto_compact(&self.table, &self.storage, &self.options).await {
                Ok(compacted) => outcome.version = compacted.or(outcome.version),
                Err(error) => {
                    outcome.diagnostics.push(put_off("its small files are not compacted yet", &error))
                }
            }
        }
    }

    /// Keeps a rejected run for `history`.
    async fn stop(&self, mut outcome: Outcome) -> Outcome {
        if outcome.status == Status::Rejected {
            outcome.run_id = Some(self.id.clone());
            let told = self.told(&outcome);
            let noted =
                async { ledger::note_rejection(&self.storage.place(&self.table.location()?)?, &told).await };
            if let Err(error) = noted.await {
                outcome.diagnostics.push(Diagnostic::warning(
                    "not_recorded",
                    format!("`history` will not show this run: {error}"),
                ));
            }
        }
        outcome
    }

    fn told(&self, outcome: &Outcome) -> Told {
        let plan = self.table.plan();
        let migrates = outcome.changes.iter().any(|change| change.class == ChangeClass::Rewrite);
        // Without a table to rebuild, a rebuild is a first load.
        let operation =
            self.operation.filter(|_| outcome.version.is_some()).or(migrates.then_some("migrate"));
        Told {
            run_id: self.id.clone(),
            started: self.started,
            clock: self.clock(),
            operation: operation.map_or_else(|| plan.write_mode.to_string(), str::to_owned),
            fingerprint: plan.fingerprint(),
            status: outcome.status,
            version: None,
            rows: outcome.rows,
            rules: outcome.rules.clone(),
            files: outcome.files.clone(),
            changes: outcome.changes.clone(),
            diagnostics: outcome.diagnostics.clone(),
            reverted: outcome.reverted.clone(),
        }
    }
}

fn put_off(what: &str, cause: &Error) -> Diagnostic {
    Diagnostic::warning("put_off", format!("the run landed, but {what}: {}", cause.cause()))
        .with_help("the next run sees to it")
}
