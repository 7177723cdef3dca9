//! The one loop that commits a run.
//!
//! An [`Operation`] (a load, a replay, a revert or an erasure) reads one version of a table, stages files, and returns
//! what it has [`Preparation`]. [`run_with_retry`] writes the run record, commits, and starts the operation again on the
//! new version if another writer came first. Staged files that no commit names are deleted after every attempt.

use std::cell::Cell;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use deltalake::protocol::DeltaOperation;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::outcome::Outcome;
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{ChangeClass, Status};
use ingestia_metadata::lineage::{End, Start, Written};
use ingestia_pipeline::context::{Input, LoadContext, RunContext, TableContext};
use ingestia_pipeline::exec::{self, Pipeline, StagedChanges};
use ingestia_pipeline::quarantine;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate::{self, ValidationState};
use ingestia_project::project::{self, Table};
use ingestia_table::delta::{
    Commit, CommitResult, RowMetrics, Storage, is_overtaken, lost_race, retry_conflicts,
};
use ingestia_table::run_log::{self, NOTE, RunRecord, RunState, RunSummary, is_claim};
use tracing::{Instrument, info_span};

use crate::cluster::Driver;
use crate::compaction;
use crate::options::Options;

/// What a run is for: a load, or one of the repairs.
pub(crate) trait Operation: Send + 'static {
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

    async fn open(&self, table: &Table, storage: &Storage) -> Result<TableState> {
        TableState::open(table, storage).await
    }

    /// Stages one attempt, and commits nothing to the table. The quarantine has caught up by now.
    ///
    /// Counts go into `outcome` as they become known, because a run that is rejected reports them too.
    async fn prepare(
        &self,
        run: &Run,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation>;
}

/// What an attempt asks of the commit loop.
pub(crate) enum Preparation {
    Nothing,
    Commit(Box<PreparedCommit>),
    /// A commit that changes no row and is no run: it only records what the attempt has found out.
    Note(Box<RunState>),
    /// Another writer came first, so the attempt has to be made again.
    Conflict,
}

/// All that one commit holds.
pub(crate) struct PreparedCommit {
    pub table: TableContext,
    pub staged: StagedChanges,
    pub state: RunState,
    /// Whether the stored definition gives way to that of `table`.
    pub redefines: bool,
    /// Its name in the run record, where that is not the operation's.
    pub operation: Option<&'static str>,
}

impl PreparedCommit {
    /// A commit that keeps the table's definition.
    pub fn of_repair(opened: &TableState, staged: StagedChanges, state: RunState) -> Self {
        Self { table: opened.standing_context(), staged, state, redefines: false, operation: None }
    }
}

impl From<PreparedCommit> for Preparation {
    fn from(commit: PreparedCommit) -> Self {
        Self::Commit(Box::new(commit))
    }
}

/// One operation on one table, through all its attempts.
pub(crate) struct Run {
    pub options: Options,
    pub session: Session,
    id: String,
    table: Table,
    operation: Option<&'static str>,
    started: DateTime<Utc>,
    /// A stream can be read only once, so there can be no further attempt.
    has_read_stream: Cell<bool>,
    on_cluster: Cell<bool>,
    /// The data files of the commit.
    written: Cell<Written>,
}

/// A session that could not be made fails the run like any other error.
pub(crate) async fn run_with_retry(
    table: &Table,
    session: Result<Session>,
    options: &Options,
    task: impl Operation,
) -> Outcome {
    let (own_table, own_options) = (table.clone(), options.clone());
    let ran = off_runtime(async move || {
        let run = Run {
            options: own_options,
            session: session?,
            id: uuid::Uuid::now_v7().to_string(),
            table: own_table,
            operation: task.operation(),
            started: Utc::now(),
            has_read_stream: Cell::new(false),
            on_cluster: Cell::new(false),
            written: Cell::default(),
        };
        let span = info_span!("run", table = run.table.name(), id = run.id, operation = run.operation);
        Ok(run.announced(&task).instrument(span).await)
    });
    let mut outcome =
        ran.await.unwrap_or_else(|error| Outcome::new(table.name(), options.dry_run).stopped_by(&error));
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}

impl Run {
    pub fn clock(&self) -> DateTime<Utc> {
        self.options.as_of.unwrap_or(self.started).trunc_subsecs(6)
    }

    pub fn blank_outcome(&self) -> Outcome {
        Outcome::new(self.table.name(), self.options.dry_run)
    }

    /// The whole run, between its two lineage events.
    async fn announced(&self, task: &impl Operation) -> Outcome {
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
        let marked = project::with_stored_marks(&self.table, &self.session.storage).await;
        emitter.started(marked.as_ref().unwrap_or(&self.table), self.options.source.clone(), start);
        let outcome = self.until_ended(task).await;
        emitter.ended(&self.id, End::now(&outcome, self.written.get()));
        outcome
    }

    async fn until_ended(&self, task: &impl Operation) -> Outcome {
        let mut outcome = self.blank_outcome();
        let attempts = async {
            retry_conflicts(&self.table.location()?, async || {
                outcome = self.blank_outcome();
                self.attempt(task, &mut outcome).await
            })
            .await
        };
        match attempts.await {
            Ok(()) => outcome,
            Err(error) => self.stop(outcome.stopped_by(&error)).await,
        }
    }

    /// None if another writer came first.
    async fn attempt(&self, task: &impl Operation, outcome: &mut Outcome) -> Result<Option<()>> {
        let context = RunContext::new(self.id.clone(), self.clock(), self.session.resources()?);
        let opened = task.open(&self.table, &self.session.storage).instrument(info_span!("open")).await?;
        outcome.version = opened.version();
        match opened.catch_up(&context.resources).await {
            Err(error)
                if task.resets_quarantine() && error.diagnostics().iter().all(quarantine::is_out_of_step) =>
            {
                let cured = error.warnings().into_iter();
                outcome.diagnostics.extend(cured.map(|fault| fault.with_help("this run puts that right")));
            }
            caught_up => outcome.diagnostics.extend(caught_up?),
        }
        let ended =
            match task.prepare(self, &opened, &context, outcome).instrument(info_span!("prepare")).await {
                Ok(prepared) => self.conclude(prepared, &opened, &context, outcome).await,
                Err(error) => Err(error),
            };
        context.staging.discard().await;
        let ended = match ended {
            Err(error)
                if !self.has_read_stream.get()
                    && is_overtaken(&opened.place, opened.version(), &error).await =>
            {
                None
            }
            ended => ended?,
        };
        if ended.is_none() {
            context.resources.violations.forget();
        }
        Ok(ended)
    }

    async fn conclude(
        &self,
        prepared: Preparation,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Option<()>> {
        match prepared {
            Preparation::Nothing => Ok(Some(())),
            Preparation::Conflict => Ok(None),
            Preparation::Commit(proposal) => self.commit(*proposal, opened, context, outcome).await,
            Preparation::Note(state) => {
                // A commit keeps all staged files, and this one names none of the attempt's.
                context.staging.discard().await;
                let note = PreparedCommit {
                    operation: Some(NOTE),
                    ..PreparedCommit::of_repair(opened, StagedChanges::default(), *state)
                };
                let mut noted = self.blank_outcome();
                let ended = self.commit(note, opened, context, &mut noted).await?;
                outcome.version = noted.version.or(outcome.version);
                Ok(ended)
            }
        }
    }

    /// Tries the dictionary's changes on the stored rows, and puts the job's inputs through the pipeline.
    /// On a cluster, the executors do both.
    pub async fn stage(
        &self,
        opened: &TableState,
        job: &Arc<LoadContext>,
        cluster: Option<&Driver<'_>>,
        outcome: &mut Outcome,
    ) -> Result<StagedChanges> {
        let state = match cluster {
            Some(_) => ValidationState::default(),
            None => ValidationState::load(opened, job).await?,
        };
        let (failed, diagnostics) = match cluster {
            Some(cluster) if validate::is_trial_due(job, &opened.evolution.trial) => {
                cluster.check_stored().await?
            }
            _ => validate::check_stored(job, &opened.evolution.trial)?,
        };
        if diagnostics.iter().any(Diagnostic::is_error) {
            outcome.rules = failed;
            return Err(Error::new(ErrorKind::Rejected, diagnostics));
        }
        outcome.diagnostics.extend(diagnostics);
        job.run.resources.violations.forget();
        self.on_cluster.set(cluster.is_some());
        self.has_read_stream.set(!job.inputs.iter().all(Input::can_repeat));
        match cluster {
            Some(cluster) => cluster.run(outcome).await,
            None => {
                let pipeline = Pipeline::new(job, state, self.options.on_progress.clone());
                let staged = pipeline.run(outcome).await;
                outcome.analysis = self.options.analyze.then(|| pipeline.analyze());
                staged
            }
        }
    }

    /// Writes the record, and makes the commit by which it counts. None if another writer came first.
    async fn commit(
        &self,
        proposal: PreparedCommit,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Option<()>> {
        let PreparedCommit { table, staged, mut state, redefines, operation } = proposal;
        if table.definition.append_only() && !staged.remove.is_empty() {
            let message = "the table has `delta.appendOnly`, and this run would change or remove stored rows";
            let help = "set `delta.appendOnly: \"false\"` under `table_properties` and apply that, or send only new rows";
            return Err(Error::rejected(Diagnostic::error(Code::AppendOnly, message).with_help(help)));
        }
        let version = opened.version().map_or(0, |version| version + 1);
        let mut summary =
            RunSummary { status: Status::Applied, version: Some(version), ..self.summary(outcome) };
        summary.operation = operation.map_or(summary.operation, str::to_owned);
        state.quarantine.base =
            Some(quarantine::current_position(&table.quarantine, opened.run_log.head.as_ref()).await?);
        let (record, marker) = opened.run_log.append(&table.place, &context.staging, summary, state).await?;
        let stored = table.stored.as_deref();
        let written =
            Written { files: staged.add.len(), bytes: staged.add.iter().map(|file| file.size).sum() };
        let commit = Commit {
            place: &table.place,
            base: stored.map(|view| &view.stored),
            definition: redefines.then_some((table.plan.table.name.as_str(), &table.definition)),
            operation: match self.operation {
                Some(run_log::ERASE) => DeltaOperation::Delete { predicate: None },
                _ => exec::operation(&table, &staged),
            },
            remove: stored
                .iter()
                .flat_map(|view| staged.remove.iter().map(|&file| &view.files[file]))
                .collect(),
            add: staged.add,
            changes: staged.change_feed,
            marker: Some(marker),
            effect: Some(RowMetrics {
                rows: outcome.rows,
                has_read_table: table.plan.checks.iter().any(is_claim) || !table.key.is_empty(),
            }),
        };
        // Ctrl-C also ends the writer of a pipe, whose cut-off output must not be committed.
        context.resources.workers.check()?;
        match commit.commit(&context.staging).instrument(info_span!("commit", version)).await? {
            CommitResult::Conflict if self.has_read_stream.get() => {
                return Err(lost_race(&table.place.folder));
            }
            CommitResult::Conflict => return Ok(None),
            CommitResult::Committed(_) => self.written.set(written),
        }
        (outcome.status, outcome.version) = (Status::Applied, Some(version));
        outcome.run_id = Some(self.id.clone());
        self.follow_up(&table, &context.resources, &record, version, outcome)
            .instrument(info_span!("after_commit"))
            .await;
        Ok(Some(()))
    }

    /// The run has committed. Whatever fails from here on, the next run makes up for.
    async fn follow_up(
        &self,
        table: &TableContext,
        resources: &Arc<ExecResources>,
        record: &RunRecord,
        version: u64,
        outcome: &mut Outcome,
    ) {
        // The executors of a dry run keep no file.
        if self.on_cluster.get() && self.options.dry_run {
            return;
        }
        match quarantine::catch_up(&table.place, version, &table.plan.table.name, record, resources).await {
            Ok(warning) => outcome.diagnostics.extend(warning),
            Err(error) => {
                outcome.diagnostics.push(put_off("its quarantined rows are not committed yet", &error))
            }
        }
        if table.definition.auto_compact() && self.on_cluster.get() {
            let warning = Diagnostic::warning(
                Code::NotOnCluster,
                "`delta.autoOptimize.autoCompact` does not run on a cluster",
            );
            outcome
                .diagnostics
                .push(warning.with_help("run `ingestia optimize`, which works on this machine"));
        } else if table.definition.auto_compact() {
            match compaction::auto_compact(&self.table, &self.session).await {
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
            let summary = self.summary(&outcome);
            let noted = async {
                run_log::note_rejection(&self.session.storage.place(&self.table.location()?)?, &summary).await
            };
            if let Err(error) = noted.await {
                outcome.diagnostics.push(Diagnostic::warning(
                    Code::NotRecorded,
                    format!("`history` will not show this run: {error}"),
                ));
            }
        }
        outcome
    }

    fn summary(&self, outcome: &Outcome) -> RunSummary {
        let plan = self.table.plan();
        let migrates = outcome.changes.iter().any(|change| change.class == ChangeClass::Rewrite);
        // Without a table to rebuild, a rebuild is a first load.
        let operation =
            self.operation.filter(|_| outcome.version.is_some()).or(migrates.then_some("migrate"));
        RunSummary {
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
    Diagnostic::warning(Code::PutOff, format!("the run landed, but {what}: {}", cause.first_message()))
        .with_help("the next run sees to it")
}
