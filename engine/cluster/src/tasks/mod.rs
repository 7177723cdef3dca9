//! What an executor does for one task.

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
use crate::exchange::{Inbox, Kind, MessageSender};
use crate::job_spec::ReceivedJob;
use crate::steps::Step;
use crate::variables::AllowedVariables;

/// How long a run's parent keys outlast its last task, which is more than lies between two of its steps.
const PARENTS_KEPT: Duration = Duration::from_secs(60);

/// The paths that a task has begun in the table's folder, and in its quarantine's.
pub(super) type StagedFiles = [Vec<String>; 2];

/// What the tasks of one executor have in common.
pub(super) struct ExecutorContext {
    /// Its host and port, for messages.
    pub name: String,
    pub threads: usize,
    pub memory_limit: Option<u64>,
    pub allowed: AllowedVariables,
    /// By attempt.
    pub parents: Arc<Mutex<HashMap<String, ParentKeys>>>,
}

/// One step for one share.
struct Task {
    share: usize,
    order: ReceivedJob,
    opened: TableState,
    /// All of the run, as if it had no shares.
    job: LoadContext,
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

    /// The memory of each task. It fails if that is too little.
    pub fn task_bytes(&self) -> Result<usize> {
        Ok(MemoryBudget::per_thread(self.memory_limit, self.threads)?.limit)
    }

    /// It blocks its thread. The task's files stay only if it ends well.
    pub async fn run(
        &self,
        step: Step,
        share: usize,
        order: ReceivedJob,
        inbox: Inbox,
        sender: Arc<MessageSender>,
        stop: &Stop,
    ) -> Result<()> {
        let log = || ViolationLog::new(&std::env::temp_dir()).map(Arc::new).map_err(Error::scratch);
        let violations = order.job.logs_violations.then(log).transpose()?;
        let config = ExecConfig { violations, dry_run: order.job.dry_run, ..self.config(stop) };
        let session = Session::of_task(config, self.threads)?;
        let (opened, job) = order.job.open(&session, &self.allowed).await?;
        tracing::info!(table = %job.table.plan.table, ?step, share, "task begins");
        let reads_rows = !matches!(step, Step::Preflight | Step::Survey | Step::Trial | Step::Search);
        let state =
            if reads_rows { ValidationState::load(&opened, &job).await? } else { ValidationState::default() };
        let earlier = self.parents.lock().get(&order.job.id).cloned();
        let parent_keys = self.parents.lock().entry(order.job.id.clone()).or_default().clone();
        let (state, config) = (ValidationState { parent_keys, ..state }, session.config);
        let mut task = Task { share, order, opened, job, state, inbox, sender, config };
        let ended = task.run(step, &self.name, earlier.is_none()).await.and_then(|()| task.hand_in());
        if ended.is_err() {
            task.job.run.staging.discard().await;
        }
        tracing::info!(table = %task.job.table.plan.table, ?step, share, done = ended.is_ok(), "task ends");
        self.forget_later(task.state.parent_keys);
        ended
    }

    fn forget_later(&self, keys: ParentKeys) {
        let parents = self.parents.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PARENTS_KEPT).await;
            drop(keys);
            parents.lock().retain(|_, keys| keys.is_shared());
        });
    }
}

impl Task {
    async fn run(&mut self, step: Step, executor: &str, is_first: bool) -> Result<()> {
        match step {
            Step::Preflight => self.look(executor, is_first).await,
            Step::Survey => self.survey(),
            Step::Trial => {
                let tried = validate::check_stored(&self.job, &self.opened.evolution.trial)?;
                self.sender.report(Step::Driver, Kind::Tried, &tried)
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

    /// Tells the driver of the task's files and violations.
    fn hand_in(&self) -> Result<()> {
        let job = &self.job;
        if let Some(log) = &self.config.violations {
            let mut messages = self.sender.writer(Step::Driver, Kind::Violations);
            log.write_to(&mut messages).and_then(|()| messages.flush()).map_err(Error::scratch)?;
        }
        let staged: StagedFiles =
            [&job.table.place, &job.table.quarantine].map(|place| job.run.staging.files_in(place));
        self.config.stop.check()?;
        self.sender.report(Step::Driver, Kind::StagedFiles, &staged)
    }

    /// Its part of the source, and nothing else yet.
    fn own_share(&self) -> TaskAssignment {
        TaskAssignment { splits: self.order.task_splits[self.share].clone(), ..no_share() }
    }

    fn shared(&self, share: TaskAssignment) -> Arc<LoadContext> {
        Arc::new(LoadContext { share: Some(Arc::new(share)), ..self.job.clone() })
    }

    fn own_files(&self) -> Vec<usize> {
        let files = 0..self.job.survivors().map_or(0, |view| view.files.len());
        files.filter(|&file| self.owner_of(file) == self.share).collect()
    }

    /// Neighbours are often touched together, so they go to different tasks.
    fn owner_of(&self, stored_file: usize) -> usize {
        stored_file % self.sender.shares
    }

    fn flags(&mut self) -> Result<RunFlags> {
        self.inbox.values(Kind::News).try_fold(RunFlags::default(), |all, flags| Ok(all.and(flags?)))
    }

    /// To the tasks of those of these steps that the run has.
    fn spread(&self, flags: RunFlags, steps: &[Step]) -> Result<()> {
        let chain = Step::chain(&self.job);
        let mut steps = steps.iter().filter(|step| flags != RunFlags::default() && chain.contains(step));
        steps.try_for_each(|&step| self.sender.tell_all(step, Kind::News, &flags))
    }
}

fn no_share() -> TaskAssignment {
    TaskAssignment { splits: ScanSplits::all(0), files: Vec::new(), flags: RunFlags::default() }
}
