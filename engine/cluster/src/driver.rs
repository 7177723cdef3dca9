//! The driver, which runs inside `apply`: it splits a load into tasks, submits the jobs and reads their results.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use ingestia_common::config::{ExecConfig, Progress};
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, RuleResult};
use ingestia_pipeline::context::{self, LoadContext};
use ingestia_pipeline::exec::{self, StagedChanges};
use ingestia_pipeline::merge;
use ingestia_pipeline::table_state::TableState;
use ingestia_sources::files::FileSpec;
use ingestia_sources::scan::{ScanSplits, Slice, SplitPoints};
use ingestia_table::delta::Staging;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::address::Address;
use crate::ballista::Scheduler;
use crate::exchange::{Inbox, MessageKind};
use crate::job_spec::{InputSpec, JobSpec, LoadSpec, SurveyOptions};
use crate::split;
use crate::steps::Step;
use crate::tasks::{RunResult, StagedFiles};

/// The [`SurveyOptions::min_duration`] of each round of [`Step::Preflight`]. An idle executor polls for work every 50
/// ms.
const PREFLIGHT_MILLIS: [u64; 3] = [60, 250, 1000];

/// Runs one attempt at a load on a cluster. The caller commits the staged changes.
pub struct Driver<'a> {
    scheduler: Scheduler,
    load: &'a LoadContext,
    config: &'a ExecConfig,
    spec: LoadSpec,
    /// The part of the source that each task reads.
    task_splits: Vec<ScanSplits>,
    /// Tracks the token file, so that [`Self::end`] can delete it.
    staging: Staging,
}

impl<'a> Driver<'a> {
    /// Checks that the cluster can run the load, and plans the tasks. Only the token file is written.
    pub async fn start(
        scheduler: Address,
        build: &'static str,
        table_state: &TableState,
        load: &'a LoadContext,
        replaced: &[String],
        config: &'a ExecConfig,
    ) -> Result<Self> {
        if config.tasks.is_some_and(|tasks| tasks.get() > split::MAX_TASKS) {
            let diagnostic =
                Diagnostic::error(Code::Usage, format!("a run has at most {} tasks", split::MAX_TASKS));
            return Err(Error::usage(diagnostic.with_help("give a smaller --tasks")));
        }
        let spec = LoadSpec::of(table_state, load, replaced, config).await?;
        let scheduler = Scheduler::new(scheduler, config.credentials.as_deref(), build)?;
        let slots = crate::ballista::slots(&scheduler, &config.stop).await?;
        let mut driver =
            Self { scheduler, load, config, spec, task_splits: Vec::new(), staging: Staging::default() };
        match driver.plan_tasks(&slots).await {
            Ok(task_splits) => driver.task_splits = task_splits,
            Err(error) => {
                driver.end().await;
                return Err(error);
            }
        }
        Ok(driver)
    }

    /// Deletes the token file. After that, no task of this attempt can start.
    pub async fn end(&self) {
        self.staging.discard().await;
    }

    /// Runs `validate::run_backfill_checks` on an executor.
    pub async fn run_backfill_checks(&self) -> Result<(Vec<RuleResult>, Vec<Diagnostic>)> {
        self.submit(vec![ScanSplits::all(0)], SurveyOptions::default(), &[Step::CheckStored])
            .await?
            .only(MessageKind::StoredCheckResult)
    }

    /// Runs the load on the cluster, as [`exec::Pipeline::run`] does locally.
    pub async fn run(&self, outcome: &mut Outcome) -> Result<StagedChanges> {
        outcome.cluster_tasks = Some(self.task_splits.len());
        let steps = if self.task_splits.len() == 1 { vec![Step::Load] } else { Step::chain(self.load) };
        let result: RunResult = self
            .submit(self.task_splits.clone(), SurveyOptions::default(), &steps)
            .await?
            .only(MessageKind::RunResult)?;
        // Only the driver's machine can detect a change that kept a file's size and modification time.
        self.load.inputs.iter().try_for_each(|input| input.file.check_unchanged())?;
        result.apply_to(outcome)
    }

    async fn plan_tasks(&self, slots: &[(String, usize)]) -> Result<Vec<ScanSplits>> {
        let load = self.load;
        let all_slots = slots.iter().map(|(_, slots)| slots).sum::<usize>().min(split::MAX_TASKS);
        if let Some(token) = self.spec.token() {
            self.staging.register(&load.table.store, &token);
            load.table.store.object_store.put(&token, self.spec.id.clone().into()).await?;
        }
        let memory = self.preflight(slots, all_slots).await?;
        let inputs = || load.inputs.iter().zip(&self.spec.inputs);
        let size = |(input, input_spec): (&context::Input, &InputSpec)| {
            input_spec.file.as_ref().map_or(split::UNKNOWN_SIZE, |_| input.file.size)
        };
        let mut files: Vec<_> = inputs().map(|input| (size(input), SplitPoints::default())).collect();
        let bytes = files.iter().map(|(size, _)| size).sum::<u64>();
        let rewritten = self.rewritten_bytes();
        let tasks_for = |bytes| match self.config.tasks {
            _ if !self.can_be_split() => 1,
            tasks => tasks.map_or_else(|| split::task_count(bytes, all_slots, memory), NonZeroUsize::get),
        };
        // Each task that reads the source writes its own files, so a small source gets few readers.
        let task_count = tasks_for(bytes + rewritten);
        let readers = tasks_for(bytes);

        let (least, step) = split::split_granularity(bytes, readers);
        let may_split = |file: &FileSpec| readers > 1 && file.may_split(&load.table.plan.source);
        let large = (0..files.len())
            .filter(|&at| files[at].0 > least && self.spec.inputs[at].file.as_ref().is_some_and(may_split));
        for (file, survey) in self.survey(&Vec::from_iter(large), all_slots, step).await? {
            files[file].1 = survey;
        }

        let mut divided = split::divide(&files, readers);
        // A single task reads the source only once, which is better unless the stored files are most of the work.
        let has_one_reader = divided.iter().filter(|slices| !slices.is_empty()).count() < 2;
        if task_count == 1 || (has_one_reader && rewritten <= bytes / 2) {
            return Ok(vec![ScanSplits::all(files.len())]);
        }
        divided.resize(task_count.max(readers), Vec::new());
        Ok(divided.into_iter().map(|slices| ScanSplits { slices, ..ScanSplits::in_steps(step) }).collect())
    }

    /// Runs preflight rounds until every executor has had a task. An executor that stays busy with another run is
    /// checked later. Returns the smallest memory limit that any executor has for a task.
    async fn preflight(&self, slots: &[(String, usize)], tasks: usize) -> Result<u64> {
        let mut unseen = HashSet::<_>::from_iter(slots.iter().map(|(name, _)| name));
        let mut least = u64::MAX;
        for min_duration in PREFLIGHT_MILLIS.map(Duration::from_millis) {
            let survey_options = SurveyOptions { min_duration, ..SurveyOptions::default() };
            for info in self
                .submit(vec![ScanSplits::all(0); tasks], survey_options, &[Step::Preflight])
                .await?
                .values(MessageKind::ExecutorInfo)
            {
                let (name, memory): (String, u64) = info?;
                unseen.remove(&name);
                least = least.min(memory);
            }
            if unseen.is_empty() {
                break;
            }
        }
        Ok(least)
    }

    async fn survey(&self, files: &[usize], slots: usize, step: u64) -> Result<Vec<(usize, SplitPoints)>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut task_splits = vec![ScanSplits::in_steps(step); files.len().min(slots)];
        for (&file, task_index) in files.iter().zip((0..task_splits.len()).cycle()) {
            task_splits[task_index].slices.push(Slice { file, ..Slice::default() });
        }
        let survey_options = SurveyOptions { split_interval_bytes: step, ..SurveyOptions::default() };
        let mut inbox = self.submit(task_splits, survey_options, &[Step::Survey]).await?;
        let surveys = inbox.values::<Vec<_>>(MessageKind::SplitPoints).collect::<Result<Vec<_>>>()?;
        Ok(surveys.into_iter().flatten().collect())
    }

    /// Estimates the size, as text, of the stored rows that the run may search and rewrite.
    fn rewritten_bytes(&self) -> u64 {
        let reader = self
            .load
            .surviving_rows()
            .filter(|_| merge::is_needed(self.load) || exec::needs_rewrite(self.load));
        reader.map_or(0, |reader| reader.files.iter().map(|file| file.size() * split::TEXT_EXPANSION).sum())
    }

    /// Returns whether the load can run as several tasks. Such tasks read their rows twice, so the source must be
    /// repeatable. Also, a task does not know which partitions the other tasks write, or the outcome of their rows of a
    /// changed file.
    fn can_be_split(&self) -> bool {
        let is_batch = self.load.table.plan.source.table.is_some() && self.load.inputs.len() > 1;
        let is_steady = |input: &InputSpec| input.file.as_ref().map_or(is_batch, FileSpec::is_steady);
        self.spec.inputs.iter().all(is_steady)
            && !self.load.inputs.iter().any(|input| input.role.is_contested)
            && !(exec::needs_rewrite(self.load) && self.load.table.plan.replaces_partitions())
    }

    async fn submit(
        &self,
        task_splits: Vec<ScanSplits>,
        survey_options: SurveyOptions,
        steps: &[Step],
    ) -> Result<Inbox> {
        let load = self.load;
        let table = self.load.table.plan.table.to_string();
        tracing::info!(table, scheduler = %self.scheduler.address, ?steps, tasks = task_splits.len(), "submitting");
        let total_bytes =
            load.inputs.iter().map(|input| input.file.size).sum::<u64>().max(steps.len() as u64);
        let on_steps = |done: usize| {
            let bytes = total_bytes / steps.len() as u64 * done as u64;
            self.config
                .on_progress
                .iter()
                .for_each(|report| report(&Progress::new(table.clone(), 0, bytes, total_bytes)));
        };
        let job_spec = JobSpec { load: &self.spec, task_splits, survey_options };
        let mut inbox =
            crate::ballista::submit(&self.scheduler, &job_spec, steps, &self.config.stop, on_steps).await?;
        // Register the staged files, so that they are deleted if the run does not commit.
        for staged in inbox.values::<StagedFiles>(MessageKind::StagedFiles) {
            for (store, files) in [&load.table.store, &load.table.quarantine].into_iter().zip(staged?) {
                for file in files.into_iter().filter(|_| !self.config.dry_run) {
                    load.run.staging.register(store, &Path::parse(file).map_err(Error::internal)?);
                }
            }
        }
        let violations = load.run.resources.violations.next_pass();
        for (lines, at) in inbox.take(MessageKind::Violations).zip(0..) {
            violations.append(at, &lines?);
        }
        Ok(inbox)
    }
}
