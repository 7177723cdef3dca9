//! Ballista's executor, which gives our steps their threads and memory.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use ingestia_core::diagnostic::Diagnostic;

use super::node::{Codec, StepExec};
use super::scheduler::cannot_listen;
use super::{MESSAGE_BYTES, status};
use crate::cluster::Address;
use crate::cluster::address::SCHEDULER_PORT;
use crate::cluster::tasks::Means;
use crate::error::{Error, Result};
use crate::stop::Stop;

/// How long it waits for a scheduler that is starting.
const WAITING: Duration = Duration::from_secs(30);

/// Settings of [`run_executor`]. Start from `ExecutorOptions::default()` and set the fields that you need.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExecutorOptions {
    /// The scheduler's URL. The default is port 50050 on loopback.
    pub scheduler: String,
    /// The address to listen on. The default is loopback.
    pub listen: IpAddr,
    /// The port from which other executors and `apply` fetch. The default, 0, means any free one.
    pub port: u16,
    /// The port on which the scheduler hands it tasks. The default, 0, means any free one.
    pub control_port: u16,
    /// The host by which the others reach it. The default is the address from which it reaches the scheduler.
    pub advertise: Option<String>,
    /// How many tasks it runs at once, each on one thread. The default is the number of cores.
    pub threads: Option<NonZeroUsize>,
    /// The bytes that all its tasks together aim to stay within. The default is half of the machine's.
    pub memory_limit: Option<u64>,
    /// Ends its tasks, and then the executor.
    pub stop: Stop,
}

impl Default for ExecutorOptions {
    fn default() -> Self {
        Self {
            scheduler: format!("http://{}:{SCHEDULER_PORT}", Ipv4Addr::LOCALHOST),
            listen: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            control_port: 0,
            advertise: None,
            threads: None,
            memory_limit: None,
            stop: Stop::default(),
        }
    }
}

/// Serves as one of a cluster's executors until it is stopped, the process gets SIGINT or SIGTERM, or the
/// scheduler is gone. A process can do so only once. `tell` gets a line when it waits, and when it has joined.
///
/// Its ports have no password and no TLS: whoever reaches them can act with this process's rights.
pub async fn run_executor(options: &ExecutorOptions, mut tell: impl FnMut(&str)) -> Result<()> {
    let (scheduler, stop) = (Address::parse(&options.scheduler)?, &options.stop);
    let threads = options.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let mut means =
        Means { name: String::new(), threads, memory_limit: options.memory_limit, parents: Arc::default() };
    let memory = means.task_bytes()? * threads;
    let Ok(found) = stop.cut_short(wait_for(&scheduler, &mut tell)).await else { return Ok(()) };
    found?;
    let (host, [port, grpc_port]) = (own_host(options, &scheduler).await?, free_ports(options)?);
    means.name = format!("{host}:{port}");
    let joined = format!("the executor {} has joined {scheduler}", means.name);
    let (work_dir, own_scheduler) = (private_folder().map_err(Error::scratch)?, scheduler.clone());
    let config = Arc::new(ExecutorProcessConfig {
        bind_host: bracketed(options.listen),
        external_host: Some(host),
        port,
        grpc_port,
        scheduler_host: scheduler.host.clone(),
        scheduler_port: scheduler.port,
        vcores: threads,
        work_dir: Some(work_dir.path().to_string_lossy().into_owned()),
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        executor_heartbeat_interval_seconds: 1,
        // Only the shuffle draws on it.
        memory_pool_size: Some(memory as u64 / 8),
        override_execution_engine: Some(Arc::new(Engine { means: Arc::new(means), stop: stop.clone() })),
        override_physical_codec: Some(Arc::new(Codec::default())),
        // Whatever the scheduler calls itself, this is how it is reached from here.
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(status::endpoint(&own_scheduler)?))),
        ..ExecutorProcessConfig::default()
    });
    let watch = async {
        let has_joined =
            |status: status::Status| status.executors.iter().any(|member| member.id == config.executor_id);
        while !stop.is_requested() && !status::status(&scheduler).await.is_ok_and(has_joined) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        tell(&joined);
        _ = stop.cut_short(std::future::pending::<()>()).await;
        // After a signal, Ballista takes its leave of the scheduler by itself.
        tokio::time::sleep(Duration::from_secs(3)).await;
    };
    let served = tokio::select! {
        served = start_executor_process(config.clone()) => served,
        () = watch => Ok(()),
    };
    let (message, help) = match served {
        _ if stop.is_requested() => return Ok(()),
        Ok(()) => (
            format!("the scheduler at {scheduler} is gone, or has dropped this executor"),
            "start the executor again",
        ),
        Err(error) => (
            format!("cannot join the scheduler at {scheduler}: {:.300}", error.to_string()),
            "the scheduler must reach this executor: check --listen, --advertise and --control-port",
        ),
    };
    Err(Error::environment(Diagnostic::error("cluster_lost", message).with_help(help)))
}

async fn wait_for(scheduler: &Address, tell: &mut impl FnMut(&str)) -> Result<()> {
    let (started, mut told) = (Instant::now(), false);
    loop {
        match status::status(scheduler).await {
            Err(error) if error.has_code(status::UNREACHABLE) && started.elapsed() < WAITING => {}
            found => return found.map(drop),
        }
        if !std::mem::replace(&mut told, true) {
            tell(&format!("waiting for the scheduler at {scheduler}"));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn own_host(options: &ExecutorOptions, scheduler: &Address) -> Result<String> {
    match &options.advertise {
        Some(host) if let Ok(address) = host.parse() => Ok(bracketed(address)),
        Some(host) => url::Host::parse(host).map(|host| host.to_string()).map_err(|_| {
            let fault = Diagnostic::error("usage", "--advertise takes a host's name or address");
            Error::usage(
                fault.with_help("leave out any scheme, and give ports with --port and --control-port"),
            )
        }),
        None if !options.listen.is_unspecified() => Ok(bracketed(options.listen)),
        None => {
            let line = tokio::net::TcpStream::connect(format!("{}:{}", scheduler.host, scheduler.port)).await;
            let own = line.and_then(|line| line.local_addr());
            own.map(|own| bracketed(own.ip()))
                .map_err(|error| status::unreachable(scheduler, &error.to_string()))
        }
    }
}

fn bracketed(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

/// Ballista must know its ports before it opens them.
fn free_ports(options: &ExecutorOptions) -> Result<[u16; 2]> {
    let open = |port, flag| {
        let address = SocketAddr::new(options.listen, port);
        let opened =
            TcpListener::bind(address).and_then(|listener| Ok((listener.local_addr()?.port(), listener)));
        opened.map_err(|error| cannot_listen(address, &error, flag))
    };
    let (data, control) =
        (open(options.port, "--listen or --port")?, open(options.control_port, "--control-port")?);
    Ok([data.0, control.0])
}

/// For the shuffle's files, which hold keys.
fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("ingestia-executor-").tempdir()
}

struct Engine {
    means: Arc<Means>,
    stop: Stop,
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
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
        let inner = DefaultExecutionEngine::new().create_query_stage_exec(
            job,
            stage,
            task,
            partitions,
            equipped.data,
            work_dir,
            config,
        )?;
        Ok(Arc::new(Stoppable { inner, stop, of_executor: self.stop.clone() }))
    }
}

/// Ballista cancels a task by dropping its future, which the task's own threads would not notice.
#[derive(Debug)]
struct Stoppable {
    inner: Arc<dyn QueryStageExecutor>,
    stop: Stop,
    of_executor: Stop,
}

#[async_trait::async_trait]
impl QueryStageExecutor for Stoppable {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> PlanResult<Vec<ShuffleWritePartition>> {
        struct Guard<'a>(&'a Stop);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.request();
            }
        }
        let _guard = Guard(&self.stop);
        let ended = self.of_executor.cut_short(self.inner.execute_query_stage(task, context)).await;
        ended.unwrap_or_else(|_| Err(std::io::Error::other("its executor was stopped").into()))
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }
}

impl fmt::Display for Stoppable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
