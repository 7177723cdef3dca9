//! The execution engine of an executor. It gives each task the executor's context, and cancels the task when its job
//! ends.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{GetJobStatusParams, ShuffleWritePartition};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use ingestia_common::cancel::Stop;
use tonic::transport::Channel;

use super::node::StepExec;
use super::status::RESPONSE_TIMEOUT;
use crate::tasks::ExecutorContext;

const JOB_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Wraps Ballista's default engine.
pub(super) struct Engine {
    executor: Arc<ExecutorContext>,
    scheduler: SchedulerGrpcClient<Channel>,
    stop: Stop,
}

impl Engine {
    pub fn new(executor: ExecutorContext, scheduler: SchedulerGrpcClient<Channel>, stop: &Stop) -> Self {
        Self { executor: Arc::new(executor), scheduler, stop: stop.clone() }
    }
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        _: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> PlanResult<Arc<dyn QueryStageExecutor>> {
        let stop = Stop::default();
        let with_context = plan.transform(|node| {
            let Some(mut step) = node.downcast_ref::<StepExec>().cloned() else {
                return Ok(Transformed::no(node));
            };
            step.executor = Some((self.executor.clone(), stop.clone()));
            Ok(Transformed::yes(Arc::new(step)))
        })?;
        // The task id names the task's shuffle file, so it must be unique. Ballista's own ids restart when a step is
        // rerun, while old tasks are still writing. A reader also takes any local file with the right id for the one
        // that it wants.
        let task = uuid::Uuid::new_v4().as_u64_pair().1 as usize;
        let job_id = job.as_str().to_owned();
        let inner = DefaultExecutionEngine::new().create_query_stage_exec(
            job,
            stage,
            task,
            partitions,
            with_context.data,
            work_dir,
            config,
        )?;
        Ok(Arc::new(CancellableStage {
            inner,
            job_id,
            scheduler: self.scheduler.clone(),
            stop,
            executor_stop: self.stop.clone(),
        }))
    }
}

/// A stage that stops when its job has ended. Ballista itself cancels no tasks on an executor that polls for work.
#[derive(Debug)]
struct CancellableStage {
    inner: Arc<dyn QueryStageExecutor>,
    job_id: String,
    scheduler: SchedulerGrpcClient<Channel>,
    stop: Stop,
    executor_stop: Stop,
}

impl CancellableStage {
    async fn until_job_is_over(&self) {
        let mut last_answer = Instant::now();
        while last_answer.elapsed() < RESPONSE_TIMEOUT {
            tokio::time::sleep(JOB_POLL_INTERVAL).await;
            let request = GetJobStatusParams { job_id: self.job_id.clone() };
            let Ok(answer) = self.scheduler.clone().get_job_status(request).await else { continue };
            match answer.into_inner().status.and_then(|job| job.status) {
                Some(Status::Running(_)) => last_answer = Instant::now(),
                _ => return,
            }
        }
    }
}

#[async_trait::async_trait]
impl QueryStageExecutor for CancellableStage {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<Vec<ShuffleWritePartition>> {
        let mut execution = self.inner.execute_query_stage(task, context);
        let is_leaving = tokio::select! {
            ended = &mut execution => return ended,
            over = self.executor_stop.cut_short(self.until_job_is_over()) => over.is_err(),
        };
        self.stop.request();
        // The executor is shutting down. Task failures would count against the job, which only needs to learn that the
        // executor has left.
        if is_leaving { std::future::pending().await } else { execution.await }
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }
}

impl fmt::Display for CancellableStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
