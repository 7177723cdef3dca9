//! Runs one task on an executor.
//!
//! [`ExecutorContext::run`] opens the table from the job spec, builds a `Task` and dispatches on the step. `survey` has
//! the preparatory steps, `keys` the steps that resolve keys, and `rows` the steps that run the pipeline.

mod keys;
mod rows;
mod survey;

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use ingestia_common::cancel::Stop;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::MemoryBudget;
use ingestia_common::violations::ViolationLog;
use ingestia_pipeline::context::{LoadContext, RunFlags, TaskAssignment};
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate::{self, ParentKeys, ValidationState};
use ingestia_sources::scan::ScanSplits;
use parking_lot::Mutex;

pub use self::rows::RunResult;
use crate::exchange::{Inbox, MessageKind, MessageSender};
use crate::job_spec::OwnedJobSpec;
use crate::steps::Step;
use crate::variables::AllowedVariables;

/// How long a run's parent keys stay cached after its last task. This is longer than the gap between two steps.
const PARENT_KEYS_TTL: Duration = Duration::from_secs(60);

/// The paths of the files that a task has staged: in the table's folder, and in the quarantine's.
pub(super) type StagedFiles = [Vec<String>; 2];

/// The settings and caches that all tasks of one executor share.
pub(super) struct ExecutorContext {
    /// The executor's host and port, for diagnostics.
    pub name: String,
    pub threads: usize,
    pub memory_limit: Option<u64>,
    pub allowed: AllowedVariables,
    /// The cached parent keys, by the id of the run attempt.
    pub parents: Arc<Mutex<HashMap<String, ParentKeys>>>,
}

/// The state of one task of one step.
struct Task {
    index: usize,
    spec: OwnedJobSpec,
    table_state: TableState,
    /// The context of the whole run, without a task assignment.
    load: LoadContext,
    state: ValidationState,
    inbox: Inbox,
    sender: Arc<MessageSender>,
    config: ExecConfig,
}

impl ExecutorContext {
    fn config(&self, stop: &Stop) -> ExecConfig {
        let threads = Some(std::num::NonZeroUsize::MIN);
        ExecConfig { threads, memory_limit: self.memory_limit, stop: stop.clone(), ..ExecConfig::default() }
    }

    /// Returns the memory limit of each task. Fails if the limit is too small.
    pub fn task_bytes(&self) -> Result<usize> {
        Ok(MemoryBudget::per_thread(self.memory_limit, self.threads)?.limit)
    }

    /// Runs one task, and blocks the thread while doing so. If the task fails, its staged files are deleted.
    pub async fn run(
        &self,
        step: Step,
        index: usize,
        spec: OwnedJobSpec,
        inbox: Inbox,
        sender: Arc<MessageSender>,
        stop: &Stop,
    ) -> Result<()> {
        let log = || ViolationLog::new(&std::env::temp_dir()).map(Arc::new).map_err(Error::scratch);
        let violations = spec.load.logs_violations.then(log).transpose()?;
        let config = ExecConfig { violations, dry_run: spec.load.dry_run, ..self.config(stop) };
        let session = Session::of_task(config, self.threads)?;
        let (table_state, load) = spec.load.open(&session, &self.allowed).await?;
        tracing::info!(table = %load.table.plan.table, ?step, share = index, "task begins");
        let reads_rows = !matches!(step, Step::Preflight | Step::Survey | Step::CheckStored | Step::Search);
        let state = if reads_rows {
            ValidationState::load(&table_state, &load).await?
        } else {
            ValidationState::default()
        };
        let earlier = self.parents.lock().get(&spec.load.id).cloned();
        let parent_keys = self.parents.lock().entry(spec.load.id.clone()).or_default().clone();
        let state = ValidationState { parent_keys, ..state };
        let config = session.config;
        let mut task = Task { index, spec, table_state, load, state, inbox, sender, config };
        let result =
            task.run(step, &self.name, earlier.is_none()).await.and_then(|()| task.report_to_driver());
        if result.is_err() {
            task.load.run.staging.discard().await;
        }
        tracing::info!(table = %task.load.table.plan.table, ?step, share = index, done = result.is_ok(), "task ends");
        self.evict_later(task.state.parent_keys);
        result
    }

    fn evict_later(&self, keys: ParentKeys) {
        let parents = self.parents.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PARENT_KEYS_TTL).await;
            drop(keys);
            parents.lock().retain(|_, keys| keys.is_shared());
        });
    }
}

impl Task {
    async fn run(&mut self, step: Step, executor: &str, is_first: bool) -> Result<()> {
        match step {
            Step::Preflight => self.preflight(executor, is_first).await,
            Step::Survey => self.survey(),
            Step::CheckStored => {
                let result = validate::run_backfill_checks(&self.load, &self.table_state.evolution.backfill)?;
                self.sender.report(Step::Driver, MessageKind::StoredCheckResult, &result)
            }
            Step::Load => self.load().await,
            Step::Keys => self.read_keys().await,
            Step::Search => self.search().await,
            Step::Decide => self.decide().await,
            Step::Rewrite => self.rewrite().await,
            Step::Write => self.write().await,
            Step::Conclude => self.conclude().await,
            Step::Driver => Err(Error::internal("an executor was given the driver's step")),
        }
    }

    /// Reports the task's violations and staged files to the driver.
    fn report_to_driver(&self) -> Result<()> {
        let load = &self.load;
        if let Some(log) = &self.config.violations {
            let mut messages = self.sender.writer(Step::Driver, MessageKind::Violations);
            log.write_to(&mut messages).and_then(|()| messages.flush()).map_err(Error::scratch)?;
        }
        let staged: StagedFiles =
            [&load.table.store, &load.table.quarantine].map(|store| load.run.staging.files_in(store));
        self.config.stop.check()?;
        self.sender.report(Step::Driver, MessageKind::StagedFiles, &staged)
    }

    /// Returns an assignment that has only this task's source splits.
    fn own_assignment(&self) -> TaskAssignment {
        TaskAssignment { splits: self.spec.task_splits[self.index].clone(), ..empty_assignment() }
    }

    fn context_for(&self, assignment: TaskAssignment) -> Arc<LoadContext> {
        Arc::new(LoadContext { assignment: Some(Arc::new(assignment)), ..self.load.clone() })
    }

    fn own_files(&self) -> Vec<usize> {
        let files = 0..self.load.surviving_rows().map_or(0, |reader| reader.files.len());
        files.filter(|&file| self.owner_of(file) == self.index).collect()
    }

    /// Returns the task that owns a stored file. Adjacent files are often changed together, so they go to different
    /// tasks.
    fn owner_of(&self, stored_file: usize) -> usize {
        stored_file % self.sender.task_count
    }

    fn flags(&mut self) -> Result<RunFlags> {
        self.inbox
            .values(MessageKind::RunFlags)
            .try_fold(RunFlags::default(), |all, flags| Ok(all.union(flags?)))
    }

    /// Broadcasts flags to the tasks of each of `steps` that is part of this run, unless no flag is set.
    fn broadcast_flags(&self, flags: RunFlags, steps: &[Step]) -> Result<()> {
        let chain = Step::chain(&self.load);
        let mut steps = steps.iter().filter(|step| flags != RunFlags::default() && chain.contains(step));
        steps.try_for_each(|&step| self.sender.broadcast(step, MessageKind::RunFlags, &flags))
    }
}

fn empty_assignment() -> TaskAssignment {
    TaskAssignment { splits: ScanSplits::all(0), files: Vec::new(), flags: RunFlags::default() }
}
