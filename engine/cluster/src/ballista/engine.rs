//! Gives each of an executor's tasks its means, and ends it when its job is over.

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
use super::status::PATIENCE;
use crate::tasks::ExecutorContext;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) struct Engine {
    means: Arc<ExecutorContext>,
    scheduler: SchedulerGrpcClient<Channel>,
    stop: Stop,
}

impl Engine {
    pub fn new(means: ExecutorContext, scheduler: SchedulerGrpcClient<Channel>, stop: &Stop) -> Self {
        Self { means: Arc::new(means), scheduler, stop: stop.clone() }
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
        let equipped = plan.transform(|node| {
            let Some(mut step) = node.downcast_ref::<StepExec>().cloned() else {
                return Ok(Transformed::no(node));
            };
            step.means = Some((self.means.clone(), stop.clone()));
            Ok(Transformed::yes(Arc::new(step)))
        })?;
        // It names the task's shuffle file. Ballista's own numbers begin anew when a step does, while old
        // tasks still write; and a reader takes any file of its own with the number for the one that it wants.
        let (task, job_id) = (uuid::Uuid::new_v4().as_u64_pair().1 as usize, job.as_str().to_owned());
        let inner = DefaultExecutionEngine::new().create_query_stage_exec(
            job,
            stage,
            task,
            partitions,
            equipped.data,
            work_dir,
            config,
        )?;
        Ok(Arc::new(Watched {
            inner,
            job_id,
            scheduler: self.scheduler.clone(),
            stop,
            of_executor: self.stop.clone(),
        }))
    }
}

/// Ballista cancels no task of an executor that asks for its work.
#[derive(Debug)]
struct Watched {
    inner: Arc<dyn QueryStageExecutor>,
    job_id: String,
    scheduler: SchedulerGrpcClient<Channel>,
    stop: Stop,
    of_executor: Stop,
}

impl Watched {
    async fn until_job_is_over(&self) {
        let mut last_answer = Instant::now();
        while last_answer.elapsed() < PATIENCE {
            tokio::time::sleep(BETWEEN_LOOKS).await;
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
impl QueryStageExecutor for Watched {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<Vec<ShuffleWritePartition>> {
        let mut resources = self.inner.execute_query_stage(task, context);
        let is_leaving = tokio::select! {
            ended = &mut resources => return ended,
            over = self.of_executor.cut_short(self.until_job_is_over()) => over.is_err(),
        };
        self.stop.request();
        // Its failures would count against the job, which only has to learn that the executor has left.
        if is_leaving { std::future::pending().await } else { resources.await }
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
