//! Runs a Ballista executor, from registering with a scheduler to deregistering.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ingestia_common::cancel::Stop;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use tonic::transport::Channel;

use super::credentials::CredentialsFile;
use super::engine::Engine;
use super::listener::cannot_listen;
use super::node::Codec;
use super::status::{self, Scheduler};
use super::{MAX_GRPC_MESSAGE_BYTES, shuffle};
use crate::address::{Address, SCHEDULER_PORT};
use crate::tasks::ExecutorContext;
use crate::variables::AllowedVariables;

/// How long the executor waits for a scheduler that is still starting.
const SCHEDULER_START_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the executor waits for a named credentials file, which a scheduler on the same machine may be creating.
const CREDENTIALS_TIMEOUT: Duration = Duration::from_secs(3);

/// How long the tasks get to delete their files at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(200);

/// Settings of [`run_executor`]. Start from `ExecutorOptions::default()` and set the fields that you need.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExecutorOptions {
    /// The scheduler's URL. The default is port 50050 on loopback.
    pub scheduler: String,
    /// The address to listen on. The default is loopback.
    pub listen: IpAddr,
    /// The port from which other executors and `apply` fetch data. The default, 0, means any free port.
    pub port: u16,
    /// The host name by which other processes reach this executor. The default is the address from which it reaches the
    /// scheduler.
    pub advertise: Option<String>,
    /// How many tasks run at once, each on one thread. The default is the number of cores.
    pub threads: Option<NonZeroUsize>,
    /// The memory, in bytes, that all tasks together aim to stay within. The default is half of the machine's memory.
    pub memory_limit: Option<u64>,
    /// The file with the cluster's credentials. The default is `ingestia/cluster.pem` in the user's config folder. Only
    /// the default file is created if it is missing.
    pub credentials: Option<PathBuf>,
    /// The environment variables that a job may name, as names or globs. The default is none.
    pub allow_env: Vec<String>,
    /// Cancels the running tasks and then stops the executor.
    pub stop: Stop,
}

impl Default for ExecutorOptions {
    fn default() -> Self {
        Self {
            scheduler: format!("https://{}:{SCHEDULER_PORT}", Ipv4Addr::LOCALHOST),
            listen: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            advertise: None,
            threads: None,
            memory_limit: None,
            credentials: None,
            allow_env: Vec::new(),
            stop: Stop::default(),
        }
    }
}

/// Serves until `options.stop` is requested. The executor works only with processes of the same `build`.
pub async fn run_executor(
    options: &ExecutorOptions,
    build: &'static str,
    mut report: impl FnMut(&str),
) -> Result<()> {
    let address = Address::parse(&options.scheduler)?;
    let stop = &options.stop;
    let allowed = AllowedVariables::new(&options.allow_env)?;
    let threads = options.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let mut executor = ExecutorContext {
        name: String::new(),
        threads,
        memory_limit: options.memory_limit,
        allowed,
        parents: Arc::default(),
    };
    let memory = executor.task_bytes()? * threads;
    await_credentials(options).await?;
    let scheduler = Scheduler::new(address, options.credentials.as_deref(), build)?;
    let Ok(found) = stop.cut_short(wait_for(&scheduler, &mut report)).await else { return Ok(()) };
    found?;
    let host = advertised_host(options, &scheduler).await?;
    let (listener, port) = listen(options)?;
    executor.name = format!("{host}:{port}");
    let name = executor.name.clone();
    let work_dir = private_folder().map_err(Error::scratch)?;
    let endpoint = scheduler.endpoint().map_err(Error::internal)?;
    let mut grpc = SchedulerGrpcClient::new(endpoint.connect_lazy());
    let config = Arc::new(ExecutorProcessConfig {
        task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
        bind_host: bracketed(options.listen),
        external_host: Some(host),
        port,
        // The executor has no second port, but the scheduler still calls the one that it is given.
        grpc_port: port,
        scheduler_host: scheduler.address.host.clone(),
        scheduler_port: scheduler.address.port,
        vcores: threads,
        work_dir: Some(work_dir.path().to_string_lossy().into_owned()),
        job_data_clean_up_interval_seconds: 3600,
        grpc_max_decoding_message_size: MAX_GRPC_MESSAGE_BYTES,
        grpc_max_encoding_message_size: MAX_GRPC_MESSAGE_BYTES,
        // Only the shuffle uses this pool.
        memory_pool_size: Some(memory as u64 / 8),
        override_execution_engine: Some(Arc::new(Engine::new(executor, grpc.clone(), stop))),
        override_config_producer: Some(shuffle::client(&scheduler.tls)),
        override_arrow_flight_service: Some(shuffle::server(listener, scheduler.tls.clone())),
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.clone()))),
        ..ExecutorProcessConfig::default()
    });

    // Ballista gets its own runtime. It polls for work until that runtime ends, and would otherwise register again
    // after deregistering.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads.max(2)).enable_all().build();
    let runtime = runtime.map_err(Error::no_thread)?;
    let id = &config.executor_id;
    let ended = tokio::select! {
        served = runtime.spawn(start_executor_process(config.clone())) => match served {
            Ok(Err(error)) => Err(status::unreachable(&scheduler, &error.to_string())),
            served => served.map(drop).map_err(Error::internal),
        },
        watched = stop.cut_short(watch(&scheduler, id, &name, &mut report)) => watched.unwrap_or(Ok(())),
        never = deregister_after_failed_polls(&config, grpc.clone()) => never,
    };
    runtime.shutdown_background();
    tokio::time::sleep(SHUTDOWN_GRACE).await;
    _ = tokio::time::timeout(10 * SHUTDOWN_GRACE, deregister(id, &mut grpc)).await;
    ended
}

/// Deregisters the executor, so that the scheduler reassigns all of its tasks. The executor registers again if it still
/// polls for work.
async fn deregister(id: &str, scheduler: &mut SchedulerGrpcClient<Channel>) -> bool {
    let leave = ExecutorStoppedParams { executor_id: id.to_owned(), reason: "it has left".to_owned() };
    scheduler.executor_stopped(leave).await.is_ok()
}

/// Deregisters the executor after each failed poll for work. Such a failure loses the task results in the request and
/// the new tasks in the response, and the scheduler would wait for them forever.
async fn deregister_after_failed_polls(
    config: &ExecutorProcessConfig,
    mut scheduler: SchedulerGrpcClient<Channel>,
) -> Result<()> {
    /// Ballista polls again 50 ms after a failure.
    const POLL_INTERVAL: Duration = Duration::from_millis(10);
    let mut was_healthy = false;
    let mut is_due = false;
    loop {
        let is_healthy = config.health.is_ready();
        is_due |= std::mem::replace(&mut was_healthy, is_healthy) && !is_healthy;
        is_due = is_due && !(is_healthy && deregister(&config.executor_id, &mut scheduler).await);
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Creates the default credentials file, or waits for the named one. A named file is never created here: its name may
/// be mistyped, and new credentials would match no cluster.
async fn await_credentials(options: &ExecutorOptions) -> Result<()> {
    let (Some(named), started) = (&options.credentials, Instant::now()) else {
        return CredentialsFile::at(None)?.create_if_missing();
    };
    while !named.exists() && started.elapsed() < CREDENTIALS_TIMEOUT {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// Reports when the executor joins or loses the scheduler. Returns only if the scheduler restarts with another build or
/// other credentials, and so would never accept this executor again.
async fn watch(scheduler: &Scheduler, id: &str, name: &str, report: &mut impl FnMut(&str)) -> Result<()> {
    let mut was_member = false;
    loop {
        let is_member = match status::status(scheduler).await {
            Err(error)
                if error.has_code(Code::OtherVersion) || error.has_code(Code::OtherClusterCredentials) =>
            {
                return Err(error);
            }
            status => status.is_ok_and(|status| status.executors.iter().any(|member| member.id == id)),
        };
        match (std::mem::replace(&mut was_member, is_member), is_member) {
            (false, true) => report(&format!("the executor {name} has joined {scheduler}")),
            (true, false) => report(&format!("waiting for the scheduler at {scheduler}")),
            _ => {}
        }
        tokio::time::sleep(Duration::from_millis(if is_member { 2000 } else { 100 })).await;
    }
}

async fn wait_for(scheduler: &Scheduler, report: &mut impl FnMut(&str)) -> Result<()> {
    let started = Instant::now();
    let mut has_reported = false;
    loop {
        match status::status(scheduler).await {
            Err(error)
                if error.has_code(Code::ClusterUnreachable)
                    && started.elapsed() < SCHEDULER_START_TIMEOUT => {}
            found => return found.map(drop),
        }
        if !std::mem::replace(&mut has_reported, true) {
            report(&format!("waiting for the scheduler at {scheduler}"));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn advertised_host(options: &ExecutorOptions, scheduler: &Scheduler) -> Result<String> {
    match &options.advertise {
        Some(host) if let Ok(address) = host.parse() => Ok(bracketed(address)),
        Some(host) => url::Host::parse(host).map(|host| host.to_string()).map_err(|_| {
            let diagnostic = Diagnostic::error(Code::Usage, "--advertise takes a host's name or address");
            Error::usage(diagnostic.with_help("leave out any scheme, and give the port with --port"))
        }),
        None if !options.listen.is_unspecified() => Ok(bracketed(options.listen)),
        None => {
            let connection = tokio::net::TcpStream::connect(scheduler.address.authority()).await;
            let own = connection.and_then(|connection| connection.local_addr());
            own.map(|own| bracketed(own.ip()))
                .map_err(|error| status::unreachable(scheduler, &error.to_string()))
        }
    }
}

fn bracketed(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

/// Binds the port up front, because Ballista must know the port number before it starts.
fn listen(options: &ExecutorOptions) -> Result<(TcpListener, u16)> {
    let address = SocketAddr::new(options.listen, options.port);
    let opened = TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        listener.local_addr().map(|own| (listener, own.port()))
    });
    opened.map_err(|error| cannot_listen(address, &error, "--listen or --port"))
}

/// Creates a folder that only this user can read, because shuffle files contain key values.
fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("ingestia-executor-").tempdir()
}
