//! Submits a plan, waits for the job, and fetches the messages for the driver.
//!
//! Ballista's own client is not used because it hides the job id, without which Ctrl-C could not cancel the job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::config;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::execute_query_result::Result as Submitted;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobMetricsParams, GetJobStatusParams,
    KeyValuePair, PartitionLocation, RemoveSessionParams,
};
use ballista_core::version::insert_version_header;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use tonic::transport::Channel;

use super::node::{self, Codec};
use super::status::{self, RESPONSE_TIMEOUT, Scheduler};
use super::tls::Tls;
use super::{MAX_GRPC_MESSAGE_BYTES, envelope, failure};
use crate::exchange::{AttemptDeduplicator, Inbox, MessageKind};
use crate::job_spec::JobSpec;
use crate::steps::Step;

const SETTINGS: [(&str, &str); 6] = [
    (config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, "1"),
    // Each row is one message, of about a megabyte.
    (config::BALLISTA_SHUFFLE_SORT_BASED_BATCH_SIZE, "4"),
    (config::BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES, "33554432"),
    (config::BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE, "1073741824"),
    (config::BALLISTA_CLIENT_IO_RETRY_WAIT_TIME_MS, "500"),
    (config::BALLISTA_CLIENT_IO_RETRIES_TIMES, "1"),
];

/// Ballista retries a job's tasks, but not a finished job whose executor dies before the result is fetched.
const MAX_SUBMISSIONS: usize = 3;

/// The driver's messages beyond this size, such as a violation log, spill to disk.
const INBOX_MEMORY_BYTES: usize = 8 << 20;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

struct Client<'a> {
    scheduler: &'a Scheduler,
    grpc: SchedulerGrpcClient<Channel>,
}

/// Runs `steps` as one job, and returns the driver's messages. `on_steps` is called periodically with the number of
/// finished steps.
pub async fn submit(
    scheduler: &Scheduler,
    spec: &JobSpec<'_>,
    steps: &[Step],
    stop: &Stop,
    on_steps: impl Fn(usize),
) -> Result<Inbox> {
    let mut plan = Vec::new();
    PhysicalPlanNode::try_from_physical_plan(node::plan(spec, steps)?, &Codec::default())?
        .try_encode(&mut plan)?;
    let connect = async { scheduler.endpoint()?.connect().await };
    let channel = stop.cut_short(connect).await?.map_err(|error| scheduler.connection_error(&error))?;
    let grpc = SchedulerGrpcClient::new(channel).max_decoding_message_size(MAX_GRPC_MESSAGE_BYTES as usize);
    let mut client = Client { scheduler, grpc };
    let mut submissions = 0;
    loop {
        let session_id = uuid::Uuid::new_v4().to_string();
        let job_id = stop.cut_short(client.start(plan.clone(), session_id.clone())).await??;
        let ended = stop.cut_short(client.wait(&job_id, &on_steps)).await.flatten();
        let fetched = match &ended {
            Ok(locations) => stop.cut_short(fetch(locations, &scheduler.tls, stop)).await.flatten(),
            Err(error) => Err(error.clone()),
        };
        client.clean_up(job_id, session_id, ended.is_err()).await;
        submissions += 1;
        match fetched {
            Err(error)
                if ended.is_ok() && error.has_code(Code::ClusterFailed) && submissions < MAX_SUBMISSIONS =>
            {
                tracing::info!(
                    cause = error.first_message(),
                    "the result was lost, so the job is submitted again"
                );
            }
            fetched => return fetched,
        }
    }
}

impl Client<'_> {
    fn lost(&self, status: &tonic::Status) -> Error {
        match status.code() {
            tonic::Code::FailedPrecondition | tonic::Code::Internal | tonic::Code::OutOfRange => {
                failure::failed(status.message())
            }
            _ => status::unreachable(self.scheduler, "the connection was lost; the table is unchanged"),
        }
    }

    async fn start(&mut self, plan: Vec<u8>, session_id: String) -> Result<String> {
        let settings =
            SETTINGS.map(|(key, value)| KeyValuePair { key: key.to_owned(), value: Some(value.to_owned()) });
        let query = Some(Query::PhysicalPlan(plan));
        let operation_id = session_id.clone();
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query,
            settings: settings.to_vec(),
            session_id,
            operation_id,
        });
        insert_version_header(request.metadata_mut());
        match self.grpc.execute_query(request).await.map_err(|status| self.lost(&status))?.into_inner().result
        {
            Some(Submitted::Success(job)) => Ok(job.job_id),
            refusal => Err(failure::failed(&format!("{refusal:?}"))),
        }
    }

    /// Polls until the job ends, and returns the locations of its result partitions.
    async fn wait(&mut self, job_id: &str, on_steps: impl Fn(usize)) -> Result<Vec<PartitionLocation>> {
        let started = Instant::now();
        let mut last_known = started;
        let mut last_report = started;
        loop {
            let answer = self.grpc.get_job_status(GetJobStatusParams { job_id: job_id.to_owned() }).await;
            match answer.map_err(|status| self.lost(&status))?.into_inner().status.and_then(|job| job.status)
            {
                Some(Status::Successful(job)) => return Ok(job.partition_location),
                Some(Status::Failed(job)) => return Err(failure::unwrap(&job.error)),
                Some(Status::Queued(_) | Status::Running(_)) => last_known = Instant::now(),
                None if last_known.elapsed() < RESPONSE_TIMEOUT => {}
                None => {
                    return Err(failure::failed("the scheduler does not know the job, as after a restart"));
                }
            }
            if last_report.elapsed() > PROGRESS_INTERVAL {
                last_report = Instant::now();
                if let Ok(done) =
                    self.grpc.get_job_metrics(GetJobMetricsParams { job_id: job_id.to_owned() }).await
                {
                    on_steps(done.into_inner().stages.len());
                }
            }
            let pause = (started.elapsed() / 100).clamp(Duration::from_millis(5), Duration::from_millis(500));
            tokio::time::sleep(pause).await;
        }
    }

    /// Cancels the job and deletes its data, on a best-effort basis. The scheduler also does so itself some minutes
    /// later.
    async fn clean_up(&mut self, job_id: String, session_id: String, may_be_running: bool) {
        let calls = async {
            if may_be_running {
                self.grpc.cancel_job(CancelJobParams { job_id: job_id.clone() }).await?;
            }
            self.grpc.clean_job_data(CleanJobDataParams { job_id, ..Default::default() }).await?;
            self.grpc.remove_session(RemoveSessionParams { session_id }).await
        };
        _ = tokio::time::timeout(Duration::from_secs(2), calls).await;
    }
}

async fn fetch(locations: &[PartitionLocation], tls: &Tls, stop: &Stop) -> Result<Inbox> {
    let mut inbox = Inbox::new(INBOX_MEMORY_BYTES, stop);
    let mut deduplicator = AttemptDeduplicator::default();
    let endpoints = Arc::new(BallistaConfigGrpcEndpoint::new(tls.endpoint_override(|endpoint| endpoint)));
    for location in locations {
        let (Some(executor), Some(partition)) = (&location.executor_meta, &location.partition_id) else {
            return Err(Error::internal("a result partition has no location"));
        };
        let host = &executor.host;
        let port = executor.port as u16;
        let lost = |cause: &dyn std::fmt::Display| {
            tracing::info!(%cause, "cannot fetch a result");
            failure::executor_unreachable(&format!("{host}:{port}"), "`apply`")
        };
        let open = async {
            let endpoints = Some(endpoints.clone());
            let mut client = BallistaClient::try_new(
                host,
                port,
                MAX_GRPC_MESSAGE_BYTES as usize,
                false,
                endpoints,
                1,
                0,
                0,
                0,
            )
            .await?;
            client
                .fetch_partition(
                    &executor.id,
                    &partition.clone().into(),
                    location.file_id,
                    location.layout(),
                    false,
                )
                .await
        };
        let opened = tokio::time::timeout(RESPONSE_TIMEOUT, open).await.map_err(|error| lost(&error))?;
        let mut stream = opened.map_err(|error| lost(&error))?;
        while let Some(rows) = tokio::time::timeout(RESPONSE_TIMEOUT, stream.try_next())
            .await
            .map_err(|error| lost(&error))?
            .map_err(|error| lost(&error))?
        {
            envelope::decode(&rows)
                .filter(|message| message.kind != MessageKind::Receipt as u8 && deduplicator.admits(message))
                .try_for_each(|message| inbox.add(message))?;
        }
    }
    Ok(inbox)
}
