//! One table's run, from its dictionary to its commit. A dry run takes the same path.

mod inputs;
mod layers;
mod opened;
mod pipeline;
pub(crate) mod preview;

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use chrono::{DateTime, SubsecRound, Utc};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Rows, Status};

pub(crate) use self::inputs::Input;
pub(crate) use self::opened::Opened;
use self::pipeline::Pipeline;
use crate::error::{Error, ErrorKind, Result};
use crate::job::Job;
use crate::lake::{Commit, Landing, Place, Retries, Storage};
use crate::ledger::{self, State, Told};
use crate::options::Options;
use crate::outcome::Outcome;
use crate::project::{Project, Table};
use crate::source::SourceFile;
use crate::work::{Work, off_runtime};
use crate::{check, quarantine, upkeep};

/// Runs every table of a project in the order of their references, and calls `on_outcome` as each
/// ends. A table that does not land blocks only those that depend on it.
pub async fn apply(
    project: &Project,
    options: &Options,
    mut on_outcome: impl FnMut(&Outcome),
) -> Vec<Outcome> {
    let storage = Storage::new(options.dry_run);
    let mut outcomes: Vec<Outcome> = Vec::new();
    for table in project.tables() {
        let blocker = project.tables().iter().zip(&outcomes).find(|(earlier, outcome)| {
            !matches!(outcome.status, Status::Applied | Status::Unchanged)
                && table.plan().references().iter().any(|needed| {
                    needed.matches(&earlier.plan().table)
                        || needed.matches(&earlier.plan().table.quarantine())
                })
        });
        let outcome = match blocker {
            Some((_, blocker)) => blocked(table, options, &blocker.table),
            None => run(table, storage.clone(), None, options).await,
        };
        on_outcome(&outcome);
        outcomes.push(outcome);
    }
    outcomes
}

/// Loads one table from its declared source, or from [`Options::source`].
///
/// The work runs on threads of its own, so dropping the future does not stop it.
pub async fn ingest(table: &Table, options: &Options) -> Outcome {
    run(table, Storage::new(options.dry_run), None, options).await
}

/// Loads one table from Arrow batches, which are bound, converted and checked as a file's rows are.
/// `name` becomes their `_source_file`.
///
/// The batches can be read only once, so the run fails if another writer commits meanwhile.
pub async fn ingest_batches(
    table: &Table,
    name: &str,
    batches: impl RecordBatchReader + Send + 'static,
    options: &Options,
) -> Outcome {
    let stream = SourceFile::stream(name.to_owned(), Box::new(batches));
    run(table, Storage::new(options.dry_run), Some(stream), options).await
}

async fn run(
    table: &Table,
    storage: Result<Storage>,
    stream: Option<SourceFile>,
    options: &Options,
) -> Outcome {
    let (own_table, own_options) = (table.clone(), options.clone());
    let ran =
        off_runtime(async move || Ok(Run::new(own_table, storage?, stream, own_options).carry_out().await))
            .await;
    let mut outcome = ran.unwrap_or_else(|error| Outcome::new(table, options).stopped_by(&error));
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}

fn blocked(table: &Table, options: &Options, blocker: &str) -> Outcome {
    let mut diagnostic = Diagnostic::warning("blocked", format!("not run, because {blocker} did not land"));
    diagnostic.table = Some(table.name());
    Outcome { status: Status::Blocked, diagnostics: vec![diagnostic], ..Outcome::new(table, options) }
}

struct Run {
    table: Table,
    storage: Storage,
    stream: Option<SourceFile>,
    options: Options,
    id: String,
    started: DateTime<Utc>,
}

enum Attempt {
    Ended,
    /// Another writer came first, so everything is checked again on its version.
    Lost(Place),
}

impl Run {
    fn new(table: Table, storage: Storage, stream: Option<SourceFile>, options: Options) -> Self {
        Self { table, storage, stream, options, id: uuid::Uuid::now_v7().to_string(), started: Utc::now() }
    }

    fn clock(&self) -> DateTime<Utc> {
        self.options.as_of.unwrap_or(self.started).trunc_subsecs(6)
    }

    async fn carry_out(&self) -> Outcome {
        let mut retries = Retries::default();
        loop {
            let mut outcome = Outcome::new(&self.table, &self.options);
            let again = match self.attempt(&mut outcome).await {
                Ok(Attempt::Ended) => return outcome,
                Ok(Attempt::Lost(place)) => retries.wait(&place).await,
                Err(error) => Err(error),
            };
            if let Err(error) = again {
                return self.stop(outcome.stopped_by(&error)).await;
            }
        }
    }

    async fn attempt(&self, outcome: &mut Outcome) -> Result<Attempt> {
        let work = Arc::new(Work::new(&self.options));
        let opened = Opened::open(&self.table, &self.storage).await?;
        (outcome.version, outcome.changes) = (opened.version(), opened.evolution.changes.clone());
        outcome.diagnostics.extend(opened.catch_up(&work).await?);
        opened.evolution.consent(self.options.migrate)?;

        let parents = opened.parents().await?;
        let listed = self.list(&opened, outcome).await?;
        let pending = inputs::select(&opened, listed, &parents, &work)?;
        outcome.diagnostics.extend(pending.warnings.clone());
        if pending.inputs.is_empty() && !opened.changes_without_rows() {
            outcome.changes.retain(|_| opened.stored.is_some());
            return Ok(Attempt::Ended);
        }

        outcome.run_id = Some(self.id.clone());
        let job = Arc::new(opened.job(&self.id, self.clock(), pending.inputs.clone(), parents, work).await?);
        let attempt = self.load(&opened, &job, pending, outcome).await;
        job.staging.discard().await;
        attempt
    }

    async fn list(&self, opened: &Opened, outcome: &mut Outcome) -> Result<Vec<Input>> {
        if let Some(stream) = &self.stream {
            return Ok(vec![Input::of_file(stream.clone())]);
        }
        let options = Options { as_of: Some(self.clock()), ..self.options.clone() };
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

    async fn load(
        &self,
        opened: &Opened,
        job: &Arc<Job>,
        pending: inputs::Pending,
        outcome: &mut Outcome,
    ) -> Result<Attempt> {
        let (failed, diagnostics) = check::check_stored(job, &opened.evolution.trial)?;
        if diagnostics.iter().any(Diagnostic::is_error) {
            outcome.rules = failed;
            return Err(Error::new(ErrorKind::Rejected, diagnostics));
        }
        outcome.diagnostics.extend(diagnostics);

        let staged = Pipeline::new(job, self.options.on_progress.clone()).run(outcome).await?;
        let basis = pending.basis.clone();
        let Some(batches) = pending.batches(opened, &staged.files, &outcome.files)? else {
            *outcome = Outcome { version: outcome.version, ..Outcome::new(&self.table, &self.options) };
            return Ok(Attempt::Ended);
        };

        let version = opened.version().map_or(0, |version| version + 1);
        let told = Told { status: Status::Applied, version: Some(version), ..self.told(outcome) };
        let declared = opened.evolution.declared.clone();
        let state = State {
            batches,
            complete: false,
            declared,
            basis,
            tombstones: staged.tombstones,
            quarantine: staged.quarantine,
        };
        let (record, marker) = opened.ledger.append(&job.place, &job.staging, told, state).await?;
        let commit = Commit {
            place: &job.place,
            base: job.stored.as_ref().map(|view| &view.stored),
            definition: opened.new_definition().map(|definition| (job.plan.table.name.as_str(), definition)),
            operation: pipeline::operation(job),
            add: staged.add,
            remove: job
                .stored
                .iter()
                .flat_map(|view| staged.remove.iter().map(|&file| &view.files[file]))
                .collect(),
            changes: staged.change_feed,
            marker: Some(marker),
        };
        if let Landing::Lost = commit.land(&job.staging).await? {
            let can_repeat = job.inputs.iter().all(Input::can_repeat);
            return if can_repeat {
                Ok(Attempt::Lost(job.place.clone()))
            } else {
                Err(Retries::lost(&job.place))
            };
        }
        (outcome.status, outcome.version) = (Status::Applied, Some(version));

        // The run has landed. Whatever fails from here on, the next run makes up for.
        match quarantine::catch_up(&job.quarantine, &job.plan.table.name, &record, &job.work).await {
            Ok(warning) => outcome.diagnostics.extend(warning),
            Err(error) => {
                outcome.diagnostics.push(put_off("its quarantined rows are not committed yet", &error))
            }
        }
        if job.definition.auto_compact() {
            match upkeep::auto_compact(&self.table, &self.storage, &self.options).await {
                Ok(compacted) => outcome.version = compacted.or(outcome.version),
                Err(error) => {
                    outcome.diagnostics.push(put_off("its small files are not compacted yet", &error))
                }
            }
        }
        Ok(Attempt::Ended)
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
        let migrates = outcome.changes.iter().any(|change| change.class == crate::ChangeClass::Rewrite);
        Told {
            run_id: self.id.clone(),
            started: self.started,
            clock: self.clock(),
            operation: if migrates { "migrate".to_owned() } else { plan.write_mode.to_string() },
            fingerprint: plan.fingerprint(),
            status: outcome.status,
            version: None,
            rows: outcome.rows,
            rules: outcome.rules.clone(),
            files: outcome.files.clone(),
            changes: outcome.changes.clone(),
            diagnostics: outcome.diagnostics.clone(),
        }
    }
}

fn put_off(what: &str, cause: &Error) -> Diagnostic {
    let cause = cause.diagnostics().first().map_or("", |first| &first.message);
    Diagnostic::warning("put_off", format!("the run landed, but {what}: {cause}"))
        .with_help("the next run sees to it")
}

impl Outcome {
    fn new(table: &Table, options: &Options) -> Self {
        Self {
            table: table.name(),
            status: Status::Unchanged,
            run_id: None,
            version: None,
            dry_run: options.dry_run,
            rows: Rows::default(),
            rules: Vec::new(),
            files: Vec::new(),
            changes: Vec::new(),
            diagnostics: Vec::new(),
            error: None,
        }
    }

    fn stopped_by(mut self, error: &Error) -> Self {
        self.status = if error.kind() == ErrorKind::Rejected { Status::Rejected } else { Status::Failed };
        self.error = Some(error.kind());
        self.diagnostics.extend_from_slice(error.diagnostics());
        let read = std::mem::take(&mut self.rows).read;
        self.rows.read = read;
        self
    }
}
