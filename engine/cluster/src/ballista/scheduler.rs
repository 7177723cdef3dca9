//! Runs a Ballista scheduler, which accepts only executors and drivers that have its credentials and its build.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use super::MAX_GRPC_MESSAGE_BYTES;
use super::credentials::CredentialsFile;
use super::listener::{TlsListener, cannot_listen};
use super::node::Codec;
use super::status::{self, ExecutorInfo, Status};
use crate::address::SCHEDULER_PORT;

/// The smallest executor timeout, in seconds. A busy executor sends a heartbeat every five seconds.
const MIN_TIMEOUT_SECONDS: u64 = 8;

/// Settings of [`run_scheduler`]. Start from `SchedulerOptions::default()` and set the fields that you need.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SchedulerOptions {
    /// The address to listen on. The default is port 50050 on loopback. Port 0 means any free port.
    pub listen: SocketAddr,
    /// How long an executor may be silent before its tasks are reassigned. The default is 30 seconds.
    pub executor_timeout: Duration,
    /// The file with the cluster's credentials, which is created if it is missing. The default is
    /// `ingestia/cluster.pem` in the user's config folder.
    pub credentials: Option<PathBuf>,
    /// Stops the scheduler, and with it all running jobs.
    pub stop: Stop,
}

impl Default for SchedulerOptions {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, SCHEDULER_PORT).into();
        Self { listen, executor_timeout: Duration::from_secs(30), credentials: None, stop: Stop::default() }
    }
}

/// Serves until `options.stop` is requested. The scheduler works only with processes of the same `build`.
pub async fn run_scheduler(
    options: &SchedulerOptions,
    build: &'static str,
    mut report: impl FnMut(&str),
) -> Result<()> {
    let timeout = options.executor_timeout.as_secs().min(u32::MAX.into());
    if timeout < MIN_TIMEOUT_SECONDS {
        let diagnostic = Diagnostic::error(Code::Usage, "so short a timeout would drop healthy executors");
        return Err(Error::usage(
            diagnostic.with_help(format!("give --executor-timeout {MIN_TIMEOUT_SECONDS}s or more")),
        ));
    }
    let credentials = CredentialsFile::at(options.credentials.as_deref())?;
    credentials.create_if_missing()?;
    let tls = credentials.read()?;
    let listen_error = |error| cannot_listen(options.listen, &error, "--listen");
    let listener = TcpListener::bind(options.listen).await.map_err(listen_error)?;
    let address = listener.local_addr().map_err(listen_error)?;
    let config = SchedulerConfig {
        // With push scheduling, Ballista leaks the slots of cancelled tasks, and eventually has none left.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        // One lost executor can fail each step of a run in turn.
        stage_max_failures: 16,
        executor_timeout_seconds: timeout,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: 2 * timeout,
        finished_job_state_clean_up_interval_seconds: 300,
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_create_grpc_client_endpoint: Some(
            tls.endpoint_override(|endpoint| endpoint.connect_timeout(status::RESPONSE_TIMEOUT)),
        ),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(Error::internal)?;
    let state = cluster.cluster_state();
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await;
    let grpc = SchedulerGrpcServer::new(scheduler.map_err(Error::internal)?)
        .max_decoding_message_size(MAX_GRPC_MESSAGE_BYTES as usize);
    let own_state = state.clone();
    let status = async move || {
        axum::Json(Status { ingestia: build.to_owned(), executors: members(&*own_state).await })
    };
    let routes =
        Routes::new(InterceptedService::new(grpc, move |request| require_same_build(build, request)))
            .into_axum_router();
    let routes = routes.route(status::PATH, axum::routing::get(status));
    let listener = TlsListener::new(listener, &tls);
    report(&format!("Ingestia {build} schedules at https://{address}"));
    let serve = async {
        tokio::select! {
            served = axum::serve(listener, routes) => served.map_err(listen_error),
            () = watch(&*state, &mut report) => Ok(()),
        }
    };
    options.stop.cut_short(serve).await.unwrap_or(Ok(()))
}

fn require_same_build(build: &str, request: tonic::Request<()>) -> Result<tonic::Request<()>, tonic::Status> {
    let agent = request.metadata().get("user-agent").and_then(|agent| agent.to_str().ok());
    if agent.is_some_and(|agent| agent.starts_with(&status::agent(build))) {
        Ok(request)
    } else {
        Err(tonic::Status::failed_precondition(format!("this scheduler takes only Ingestia {build}")))
    }
}

async fn members(state: &dyn ClusterState) -> Vec<ExecutorInfo> {
    let executors = state.registered_executor_metadata().await.into_iter().map(|executor| ExecutorInfo {
        address: format!("{}:{}", executor.host, executor.port),
        threads: executor.specification.vcores as usize,
        id: executor.id,
    });
    executors.collect()
}

async fn watch(state: &dyn ClusterState, report: &mut impl FnMut(&str)) {
    let mut known = Vec::new();
    loop {
        let now = members(state).await;
        for ExecutorInfo { address, threads, .. } in now.iter().filter(|member| !known.contains(*member)) {
            report(&format!(
                "the executor {address} has joined, with {}",
                ingestia_core::words::counted(*threads as u64, "thread")
            ));
        }
        for ExecutorInfo { address, .. } in known.iter().filter(|member| !now.contains(member)) {
            report(&format!("the executor {address} has left"));
        }
        known = now;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
