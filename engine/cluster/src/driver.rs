//! The part of a cluster run that `apply` itself does: it splits the work, and reads the mail that comes back.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use ingestia_common::config::{ExecConfig, Progress};
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Outcome;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::RuleResult;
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
use crate::exchange::{Inbox, Kind};
use crate::job_spec::{InputSpec, JobSpec, LoadSpec, SurveyOptions};
use crate::split;
use crate::steps::Step;
use crate::tasks::{RunResult, StagedFiles};

/// For each round of [`Step::Preflight`], its [`SurveyOptions::hold`]. An idle executor asks for work every 50 ms.
const LOOK_MILLIS: [u64; 3] = [60, 250, 1000];

pub struct Driver<'a> {
    scheduler: Scheduler,
    job: &'a LoadContext,
    config: &'a ExecConfig,
    sent: LoadSpec,
    /// What each share reads.
    task_splits: Vec<ScanSplits>,
    /// Has the token.
    staging: Staging,
}

impl<'a> Driver<'a> {
    /// Fails unless the cluster can run the job. Nothing but the token is written.
    pub async fn start(
        scheduler: Address,
        build: &'static str,
        opened: &TableState,
        job: &'a LoadContext,
        replaced: &[String],
        config: &'a ExecConfig,
    ) -> Result<Self> {
        if config.tasks.is_some_and(|tasks| tasks.get() > split::MOST_SHARES) {
            let fault =
                Diagnostic::error(Code::Usage, format!("a run has at most {} tasks", split::MOST_SHARES));
            return Err(Error::usage(fault.with_help("give a smaller --tasks")));
        }
        let sent = LoadSpec::of(opened, job, replaced, config).await?;
        let scheduler = Scheduler::new(scheduler, config.credentials.as_deref(), build)?;
        let slots = crate::ballista::slots(&scheduler, &config.stop).await?;
        let mut driver =
            Self { scheduler, job, config, sent, task_splits: Vec::new(), staging: Staging::default() };
        match driver.divide(&slots).await {
            Ok(task_splits) => driver.task_splits = task_splits,
            Err(error) => {
                driver.end().await;
                return Err(error);
            }
        }
        Ok(driver)
    }

    /// Takes the token away, after which no task of this attempt begins.
    pub async fn end(&self) {
        self.staging.discard().await;
    }

    /// As [`crate::check::check_stored`].
    pub async fn check_stored(&self) -> Result<(Vec<RuleResult>, Vec<Diagnostic>)> {
        self.submit(vec![ScanSplits::all(0)], SurveyOptions::default(), &[Step::Trial])
            .await?
            .only(Kind::Tried)
    }

    /// As [`run::Pipeline::run`].
    pub async fn run(&self, outcome: &mut Outcome) -> Result<StagedChanges> {
        outcome.cluster_tasks = Some(self.task_splits.len());
        let steps = if self.task_splits.len() == 1 { vec![Step::Load] } else { Step::chain(self.job) };
        let ended: RunResult = self
            .submit(self.task_splits.clone(), SurveyOptions::default(), &steps)
            .await?
            .only(Kind::Ended)?;
        // Only this machine can tell of a change that kept a file's size and time.
        self.job.inputs.iter().try_for_each(|input| input.file.check_unchanged())?;
        ended.tell(outcome)
    }

    async fn divide(&self, slots: &[(String, usize)]) -> Result<Vec<ScanSplits>> {
        let (job, all_slots) =
            (self.job, slots.iter().map(|(_, slots)| slots).sum::<usize>().min(split::MOST_SHARES));
        if let Some(token) = self.sent.token() {
            self.staging.note(&job.table.place, &token);
            job.table.place.store.put(&token, self.sent.id.clone().into()).await?;
        }
        let memory = self.look(slots, all_slots).await?;
        let inputs = || job.inputs.iter().zip(&self.sent.inputs);
        let size = |(input, sent): (&context::Input, &InputSpec)| {
            sent.file.as_ref().map_or(split::UNKNOWN_SIZE, |_| input.file.size)
        };
        let mut files: Vec<_> = inputs().map(|input| (size(input), SplitPoints::default())).collect();
        let (bytes, rewritten) = (files.iter().map(|(size, _)| size).sum::<u64>(), self.rewritten_bytes());
        let shares_for = |bytes| match self.config.tasks {
            _ if !self.can_be_shared() => 1,
            tasks => tasks.map_or_else(|| split::shares(bytes, all_slots, memory), NonZeroUsize::get),
        };
        // Each share that reads writes files of its own, so a small source is left to few.
        let (shares, readers) = (shares_for(bytes + rewritten), shares_for(bytes));

        let (least, step) = split::grain(bytes, readers);
        let may_split = |file: &FileSpec| readers > 1 && file.may_split(&job.table.plan.source);
        let large = (0..files.len())
            .filter(|&at| files[at].0 > least && self.sent.inputs[at].file.as_ref().is_some_and(may_split));
        for (file, survey) in self.survey(&Vec::from_iter(large), all_slots, step).await? {
            files[file].1 = survey;
        }

        let mut divided = split::divide(&files, readers);
        // One task reads its source only once, which is better unless the stored files are most of the work.
        let is_one_stretch = divided.iter().filter(|slices| !slices.is_empty()).count() < 2;
        if shares == 1 || (is_one_stretch && rewritten <= bytes / 2) {
            return Ok(vec![ScanSplits::all(files.len())]);
        }
        divided.resize(shares.max(readers), Vec::new());
        Ok(divided.into_iter().map(|slices| ScanSplits { slices, ..ScanSplits::in_steps(step) }).collect())
    }

    /// Goes on until each executor has had a look, but for one that stays busy with another run and looks later.
    /// Gives the least memory that any has for a task.
    async fn look(&self, slots: &[(String, usize)], tasks: usize) -> Result<u64> {
        let (mut unseen, mut least) = (HashSet::<_>::from_iter(slots.iter().map(|(name, _)| name)), u64::MAX);
        for hold in LOOK_MILLIS.map(Duration::from_millis) {
            let surveying = SurveyOptions { hold, ..SurveyOptions::default() };
            for told in self
                .submit(vec![ScanSplits::all(0); tasks], surveying, &[Step::Preflight])
                .await?
                .values(Kind::Executor)
            {
                let (name, memory): (String, u64) = told?;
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
        for (&file, share) in files.iter().zip((0..task_splits.len()).cycle()) {
            task_splits[share].slices.push(Slice { file, ..Slice::default() });
        }
        let surveying = SurveyOptions { bytes_between_marks: step, ..SurveyOptions::default() };
        let mut inbox = self.submit(task_splits, surveying, &[Step::Survey]).await?;
        let surveys = inbox.values::<Vec<_>>(Kind::Surveys).collect::<Result<Vec<_>>>()?;
        Ok(surveys.into_iter().flatten().collect())
    }

    /// Of the stored rows as text, if the run may search them and write them anew.
    fn rewritten_bytes(&self) -> u64 {
        let view = self.job.survivors().filter(|_| merge::is_needed(self.job) || exec::carries(self.job));
        view.map_or(0, |view| view.files.iter().map(|file| file.size() * split::UNPACKED).sum())
    }

    /// Shares read their rows twice. None knows which partitions the others have rows for, or what became of
    /// the rows of a changed file that the others hold.
    fn can_be_shared(&self) -> bool {
        let is_batch = self.job.table.plan.source.table.is_some() && self.job.inputs.len() > 1;
        let is_steady = |input: &InputSpec| input.file.as_ref().map_or(is_batch, FileSpec::is_steady);
        self.sent.inputs.iter().all(is_steady)
            && !self.job.inputs.iter().any(|input| input.role.is_contested)
            && !(exec::carries(self.job) && self.job.table.plan.replaces_partitions())
    }

    async fn submit(
        &self,
        task_splits: Vec<ScanSplits>,
        surveying: SurveyOptions,
        steps: &[Step],
    ) -> Result<Inbox> {
        let (job, table) = (self.job, self.job.table.plan.table.to_string());
        tracing::info!(table, scheduler = %self.scheduler.address, ?steps, tasks = task_splits.len(), "submitting");
        let total_bytes = job.inputs.iter().map(|input| input.file.size).sum::<u64>().max(steps.len() as u64);
        let on_steps = |done: usize| {
            let bytes = total_bytes / steps.len() as u64 * done as u64;
            self.config
                .on_progress
                .iter()
                .for_each(|tell| tell(&Progress::new(table.clone(), 0, bytes, total_bytes)));
        };
        let order = JobSpec { job: &self.sent, task_splits, surveying };
        let mut inbox =
            crate::ballista::submit(&self.scheduler, &order, steps, &self.config.stop, on_steps).await?;
        // From here on, they go if the run does not land.
        for staged in inbox.values::<StagedFiles>(Kind::StagedFiles) {
            for (place, files) in [&job.table.place, &job.table.quarantine].into_iter().zip(staged?) {
                for file in files.into_iter().filter(|_| !self.config.dry_run) {
                    job.run.staging.note(place, &Path::parse(file).map_err(Error::internal)?);
                }
            }
        }
        let violations = job.run.resources.violations.next_pass();
        for (lines, at) in inbox.take(Kind::Violations).zip(0..) {
            violations.append(at, &lines?);
        }
        Ok(inbox)
    }
}
