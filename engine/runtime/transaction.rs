//! The optimistic commit loop that every run goes through.
//!
//! An [`Operation`] (a load, a replay, a revert or an erasure) reads one version of a table, stages files, and returns
//! a [`Preparation`]. [`run_with_retry`] then writes the run record and commits. If another writer committed first, the
//! operation starts again on the new version. After every attempt, the staged files that no commit references are
//! deleted.

use std::cell::Cell;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use deltalake::protocol::DeltaOperation;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{ChangeClass, Outcome, Status};
use ingestia_metadata::lineage::{RunEnd, RunStart, WriteStats};
use ingestia_pipeline::context::{Input, LoadContext, RunContext, TableContext};
use ingestia_pipeline::exec::{self, Pipeline, StagedChanges};
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate::{self, ValidationState};
use ingestia_pipeline::{quarantine, stored_keys};
use ingestia_project::project::{self, Table};
use ingestia_table::delta::{
    Commit, CommitResult, RowMetrics, Storage, is_overtaken, lost_race, retry_conflicts,
};
use ingestia_table::run_log::{self, NOTE, RunRecord, RunState, RunSummary, is_unique_constraint};
use tracing::{Instrument, info_span};

use crate::cluster::Driver;
use crate::compaction;
use crate::options::Options;

/// The work that a run does: a load, a repair or an erasure. An operation stages files, and [`Run`] commits them.
pub(crate) trait Operation: Send + 'static {
    /// The name that `history` shows. None for a load, which is named after its write mode.
    fn operation(&self) -> Option<&'static str>;

    /// Whether the operation reads Arrow batches instead of the table's source.
    fn is_streamed(&self) -> bool {
        false
    }

    /// Whether the operation deletes all open quarantined rows, and so may run when the quarantine is out of sync with
    /// its table.
    fn resets_quarantine(&self) -> bool {
        false
    }

    /// Opens the table at the start of each attempt.
    async fn open(&self, table: &Table, storage: &Storage) -> Result<TableState> {
        TableState::open(table, storage).await
    }

    /// Stages the files of one attempt, and commits nothing to the table. The quarantine has already caught up with the
    /// table's last run.
    ///
    /// Counts are written to `outcome` as they become known, because a rejected run reports them too.
    async fn prepare(
        &self,
        run: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation>;
}

/// The result of [`Operation::prepare`], which decides what the commit loop does next.
pub(crate) enum Preparation {
    /// There is nothing to commit.
    Nothing,
    /// Commit the staged changes.
    Commit(Box<PreparedCommit>),
    /// Commit a note: a metadata-only commit that does not count as a run, and only records what the attempt found.
    Note(Box<RunState>),
    /// Another writer committed first, so the attempt must be retried.
    Conflict,
}

/// The contents of one commit: the staged files, and the state for its run record.
pub(crate) struct PreparedCommit {
    pub table: TableContext,
    pub staged: StagedChanges,
    pub state: RunState,
    /// Whether the commit replaces the stored table metadata with that of `table`.
    pub replaces_metadata: bool,
    /// Overrides the operation's name in the run record.
    pub operation: Option<&'static str>,
}

impl PreparedCommit {
    /// Builds a commit that keeps the stored table metadata.
    pub fn for_repair(table_state: &TableState, staged: StagedChanges, state: RunState) -> Self {
        Self { table: table_state.repair_context(), staged, state, replaces_metadata: false, operation: None }
    }
}

impl From<PreparedCommit> for Preparation {
    fn from(commit: PreparedCommit) -> Self {
        Self::Commit(Box::new(commit))
    }
}

/// One operation on one table, with the state that all its attempts share.
pub(crate) struct Run {
    pub options: Options,
    pub session: Session,
    id: String,
    table: Table,
    operation: Option<&'static str>,
    started: DateTime<Utc>,
    /// Whether an input was a stream. A stream can be read only once, so the run cannot be retried.
    has_read_stream: Cell<bool>,
    on_cluster: Cell<bool>,
    /// The number and size of the committed data files, for the lineage event.
    written: Cell<WriteStats>,
}

/// Runs `operation` on a table and commits the result, retrying on conflicts.
///
/// Errors are reported in the returned [`Outcome`]. An `Err` in `session` fails the run like any other error.
pub(crate) async fn run_with_retry(
    table: &Table,
    session: Result<Session>,
    options: &Options,
    operation: impl Operation,
) -> Outcome {
    let own_table = table.clone();
    let own_options = options.clone();
    let result = off_runtime(async move || {
        let run = Run {
            options: own_options,
            session: session?,
            id: uuid::Uuid::now_v7().to_string(),
            table: own_table,
            operation: operation.operation(),
            started: Utc::now(),
            has_read_stream: Cell::new(false),
            on_cluster: Cell::new(false),
            written: Cell::default(),
        };
        let span = info_span!("run", table = run.table.name(), id = run.id, operation = run.operation);
        Ok(run.execute_with_lineage(&operation).instrument(span).await)
    });
    let mut outcome = result.await.unwrap_or_else(|error| {
        Outcome::new(table.name(), options.dry_run).stopped_by(error.kind(), error.diagnostics())
    });
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}

impl Run {
    /// Returns the run clock: `--as-of` or else the start time, truncated to microseconds.
    pub fn clock(&self) -> DateTime<Utc> {
        self.options.as_of.unwrap_or(self.started).trunc_subsecs(6)
    }

    pub fn empty_outcome(&self) -> Outcome {
        Outcome::new(self.table.name(), self.options.dry_run)
    }

    /// Executes the run between its OpenLineage start and end events. A dry run emits none.
    async fn execute_with_lineage(&self, operation: &impl Operation) -> Outcome {
        let emitter = self.options.lineage.as_ref().filter(|_| !self.options.dry_run);
        let Some(emitter) = emitter.filter(|emitter| emitter.has_receiver()) else {
            return self.execute(operation).await;
        };
        let start = RunStart {
            id: self.id.clone(),
            at: self.started,
            operation: self.operation.map(str::to_owned),
            clock: self.options.as_of,
            is_streamed: operation.is_streamed(),
            parent: None,
        };
        // An error is ignored here, because the run itself reports an unreadable lake.
        let marked = project::with_stored_marks(&self.table, &self.session.storage).await;
        emitter.started(marked.as_ref().unwrap_or(&self.table), self.options.source.clone(), start);
        let outcome = self.execute(operation).await;
        emitter.ended(&self.id, RunEnd::now(&outcome, self.written.get()));
        outcome
    }

    /// Repeats the attempt until it ends without a conflict, or until the retries run out.
    async fn execute(&self, operation: &impl Operation) -> Outcome {
        let mut outcome = self.empty_outcome();
        let attempts = async {
            retry_conflicts(&self.table.location()?, async || {
                outcome = self.empty_outcome();
                self.attempt(operation, &mut outcome).await
            })
            .await
        };
        match attempts.await {
            Ok(()) => outcome,
            Err(error) => self.record_rejection(outcome.stopped_by(error.kind(), error.diagnostics())).await,
        }
    }

    /// Opens the table, prepares and commits once. Returns None if another writer committed first.
    async fn attempt(&self, operation: &impl Operation, outcome: &mut Outcome) -> Result<Option<()>> {
        let context = RunContext::new(self.id.clone(), self.clock(), self.session.resources()?);
        let table_state =
            operation.open(&self.table, &self.session.storage).instrument(info_span!("open")).await?;
        outcome.version = table_state.version();
        match table_state.catch_up(&context.resources).await {
            Err(error)
                if operation.resets_quarantine()
                    && error.diagnostics().iter().all(quarantine::is_out_of_step) =>
            {
                let warnings = error.warnings().into_iter();
                outcome
                    .diagnostics
                    .extend(warnings.map(|diagnostic| diagnostic.with_help("this run fixes that")));
            }
            caught_up => outcome.diagnostics.extend(caught_up?),
        }
        let result = match operation
            .prepare(self, &table_state, &context, outcome)
            .instrument(info_span!("prepare"))
            .await
        {
            Ok(prepared) => self.commit_prepared(prepared, &table_state, &context, outcome).await,
            Err(error) => Err(error),
        };
        context.staging.discard().await;
        let result = match result {
            Err(error)
                if !self.has_read_stream.get()
                    && is_overtaken(&table_state.store, table_state.version(), &error).await =>
            {
                None
            }
            result => result?,
        };
        if result.is_none() {
            context.resources.violations.forget();
        }
        Ok(result)
    }

    /// Commits the prepared changes, if there are any. Returns None if another writer committed first.
    async fn commit_prepared(
        &self,
        prepared: Preparation,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Option<()>> {
        match prepared {
            Preparation::Nothing => Ok(Some(())),
            Preparation::Conflict => Ok(None),
            Preparation::Commit(prepared) => self.commit(*prepared, table_state, context, outcome).await,
            Preparation::Note(state) => {
                // A commit keeps all staged files, and a note references none of them, so they are deleted first.
                context.staging.discard().await;
                let note = PreparedCommit {
                    operation: Some(NOTE),
                    ..PreparedCommit::for_repair(table_state, StagedChanges::default(), *state)
                };
                let mut note_outcome = self.empty_outcome();
                let result = self.commit(note, table_state, context, &mut note_outcome).await?;
                outcome.version = note_outcome.version.or(outcome.version);
                Ok(result)
            }
        }
    }

    /// Validates the stored rows against the dictionary's changes, then runs the load's inputs through the pipeline. On
    /// a cluster, the executors do both.
    ///
    /// # Errors
    ///
    /// Returns [`ErrorKind::Rejected`] if stored or incoming rows reject the run. Also fails if the source, the lake or
    /// the cluster fails.
    pub async fn stage(
        &self,
        table_state: &TableState,
        load: &Arc<LoadContext>,
        cluster: Option<&Driver<'_>>,
        outcome: &mut Outcome,
    ) -> Result<StagedChanges> {
        let state = match cluster {
            Some(_) => ValidationState::default(),
            None => ValidationState::load(table_state, load).await?,
        };
        let (failed, diagnostics) = match cluster {
            Some(cluster) if validate::needs_backfill(load, &table_state.evolution.backfill) => {
                cluster.run_backfill_checks().await?
            }
            _ => validate::run_backfill_checks(load, &table_state.evolution.backfill)?,
        };
        if diagnostics.iter().any(Diagnostic::is_error) {
            outcome.rules = failed;
            return Err(Error::new(ErrorKind::Rejected, diagnostics));
        }
        outcome.diagnostics.extend(diagnostics);
        load.run.resources.violations.forget();
        self.on_cluster.set(cluster.is_some());
        self.has_read_stream.set(!load.inputs.iter().all(Input::can_repeat));
        match cluster {
            Some(cluster) => cluster.run(outcome).await,
            None => {
                let pipeline = Pipeline::new(load, state, self.options.on_progress.clone());
                let staged = pipeline.run(outcome).await;
                outcome.analysis = self.options.analyze.then(|| pipeline.analyze());
                staged
            }
        }
    }

    /// Writes the run record, then makes the Delta commit that puts the record into effect. Returns None if another
    /// writer committed first.
    async fn commit(
        &self,
        prepared: PreparedCommit,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Option<()>> {
        let PreparedCommit { table, staged, mut state, replaces_metadata, operation } = prepared;
        if table.metadata.append_only() && !staged.remove.is_empty() {
            let message = "the table has `delta.appendOnly`, and this run would change or remove stored rows";
            let help = "set `delta.appendOnly: \"false\"` under `table_properties` and apply that, or send only new rows";
            return Err(Error::rejected(Diagnostic::error(Code::AppendOnly, message).with_help(help)));
        }
        let version = table_state.version().map_or(0, |version| version + 1);
        let mut summary =
            RunSummary { status: Status::Applied, version: Some(version), ..self.summary(outcome) };
        summary.operation = operation.map_or(summary.operation, str::to_owned);
        state.quarantine.base =
            Some(quarantine::current_position(&table.quarantine, table_state.run_log.head.as_ref()).await?);
        let (record, marker) =
            table_state.run_log.append(&table.store, &context.staging, summary, state).await?;
        let stored = table.stored.as_deref();
        let new = Vec::from_iter(staged.add.iter().filter(|file| file.deletion_vector.is_none()).cloned());
        let written = WriteStats { files: new.len(), bytes: new.iter().map(|file| file.size).sum() };
        // A table whose files are rewritten gets its key indexes only once a run needs them.
        let to_index = if staged.remove.is_empty() && !self.on_cluster.get() && !self.options.dry_run {
            new
        } else {
            Vec::new()
        };
        let commit = Commit {
            store: &table.store,
            base: stored.map(|reader| &reader.snapshot),
            metadata: replaces_metadata.then_some((table.plan.table.name.as_str(), &table.metadata)),
            operation: match self.operation {
                Some(run_log::ERASE) => DeltaOperation::Delete { predicate: None },
                _ => exec::operation(&table, &staged),
            },
            remove: stored
                .iter()
                .flat_map(|reader| staged.remove.iter().map(|&file| &reader.files[file]))
                .collect(),
            add: staged.add,
            changes: staged.change_feed,
            txn: Some(marker),
            row_metrics: Some(RowMetrics {
                rows: outcome.rows,
                has_read_table: table.plan.checks.iter().any(is_unique_constraint) || !table.key.is_empty(),
            }),
        };
        // Ctrl-C also stops the process that writes to a source pipe. Its truncated output must not be committed.
        context.resources.workers.check()?;
        match commit.commit(&context.staging).instrument(info_span!("commit", version)).await? {
            CommitResult::Conflict if self.has_read_stream.get() => {
                return Err(lost_race(&table.store.folder));
            }
            CommitResult::Conflict => return Ok(None),
            CommitResult::Committed(_) => self.written.set(written),
        }
        (outcome.status, outcome.version) = (Status::Applied, Some(version));
        outcome.run_id = Some(self.id.clone());
        self.after_commit(&table, &context.resources, &record, version, outcome)
            .instrument(info_span!("after_commit"))
            .await;
        if let Err(error) = stored_keys::index_new_files(&table, &to_index, &context.resources).await {
            tracing::debug!(%error, "the new files are left without a key index");
        }
        Ok(Some(()))
    }

    /// Commits the quarantined rows and runs auto-compaction. The run has already committed, so a failure here is only
    /// a warning, and the next run completes the work.
    async fn after_commit(
        &self,
        table: &TableContext,
        resources: &Arc<ExecResources>,
        record: &RunRecord,
        version: u64,
        outcome: &mut Outcome,
    ) {
        // In a dry run the executors keep no files, so there is nothing to work on.
        if self.on_cluster.get() && self.options.dry_run {
            return;
        }
        match quarantine::catch_up(&table.store, version, &table.plan.table.name, record, resources).await {
            Ok(warning) => outcome.diagnostics.extend(warning),
            Err(error) => outcome
                .diagnostics
                .push(deferred_warning("its quarantined rows are not committed yet", &error)),
        }
        if table.metadata.auto_compact() && self.on_cluster.get() {
            let warning = Diagnostic::warning(
                Code::NotOnCluster,
                "`delta.autoOptimize.autoCompact` does not run on a cluster",
            );
            outcome
                .diagnostics
                .push(warning.with_help("run `ingestia optimize`, which works on this machine"));
        } else if table.metadata.auto_compact() {
            match compaction::auto_compact(&self.table, &self.session).await {
                Ok(compacted) => outcome.version = compacted.or(outcome.version),
                Err(error) => outcome
                    .diagnostics
                    .push(deferred_warning("its small files are not compacted yet", &error)),
            }
        }
    }

    /// Records the run for `history`, if it was rejected.
    async fn record_rejection(&self, mut outcome: Outcome) -> Outcome {
        if outcome.status == Status::Rejected {
            outcome.run_id = Some(self.id.clone());
            let summary = self.summary(&outcome);
            let recorded = async {
                run_log::record_rejection(
                    &self.session.storage.table_store(&self.table.location()?)?,
                    &summary,
                )
                .await
            };
            if let Err(error) = recorded.await {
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
        // A rebuild of a table that does not exist yet is recorded as a first load.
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

/// Builds the warning for post-commit work that failed and is left to the next run.
fn deferred_warning(what: &str, cause: &Error) -> Diagnostic {
    Diagnostic::warning(Code::Deferred, format!("the run committed, but {what}: {}", cause.first_message()))
        .with_help("the next run completes this")
}
