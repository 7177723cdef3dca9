//! Ballista's executor, from joining a scheduler to leaving it.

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
use super::{MESSAGE_BYTES, shuffle};
use crate::address::{Address, SCHEDULER_PORT};
use crate::tasks::ExecutorContext;
use crate::variables::AllowedVariables;

/// How long it waits for a scheduler that is starting.
const WAITING: Duration = Duration::from_secs(30);

/// How long it waits for a named file of credentials, which a scheduler that starts beside it may be making.
const MAKING: Duration = Duration::from_secs(3);

/// How long its tasks get to remove their files.
const LEAVING: Duration = Duration::from_millis(200);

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
    /// The host by which the others reach it. The default is the address from which it reaches the scheduler.
    pub advertise: Option<String>,
    /// How many tasks it runs at once, each on one thread. The default is the number of cores.
    pub threads: Option<NonZeroUsize>,
    /// The bytes that all its tasks together aim to stay within. The default is half of the machine's.
    pub memory_limit: Option<u64>,
    /// The file with the cluster's credentials. The default is `ingestia/cluster.pem` in the user's config
    /// folder, and only that one is made if it is missing.
    pub credentials: Option<PathBuf>,
    /// The environment variables that a job may name, as names or globs. The default is none.
    pub allow_env: Vec<String>,
    /// Ends its tasks, and then the executor.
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

/// Serves until it is stopped. It works only with processes of the same `build`.
pub async fn run_executor(
    options: &ExecutorOptions,
    build: &'static str,
    mut tell: impl FnMut(&str),
) -> Result<()> {
    let (address, stop) = (Address::parse(&options.scheduler)?, &options.stop);
    let allowed = AllowedVariables::new(&options.allow_env)?;
    let threads = options.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let mut means = ExecutorContext {
        name: String::new(),
        threads,
        memory_limit: options.memory_limit,
        allowed,
        parents: Arc::default(),
    };
    let memory = means.task_bytes()? * threads;
    await_credentials(options).await?;
    let scheduler = Scheduler::new(address, options.credentials.as_deref(), build)?;
    let Ok(found) = stop.cut_short(wait_for(&scheduler, &mut tell)).await else { return Ok(()) };
    found?;
    let (host, (listener, port)) = (own_host(options, &scheduler).await?, listen(options)?);
    means.name = format!("{host}:{port}");
    let (name, work_dir) = (means.name.clone(), private_folder().map_err(Error::scratch)?);
    let endpoint = scheduler.endpoint().map_err(Error::internal)?;
    let mut grpc = SchedulerGrpcClient::new(endpoint.connect_lazy());
    let config = Arc::new(ExecutorProcessConfig {
        task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
        bind_host: bracketed(options.listen),
        external_host: Some(host),
        port,
        // It has no second port, but a scheduler still calls the one that it is given.
        grpc_port: port,
        scheduler_host: scheduler.address.host.clone(),
        scheduler_port: scheduler.address.port,
        vcores: threads,
        work_dir: Some(work_dir.path().to_string_lossy().into_owned()),
        job_data_clean_up_interval_seconds: 3600,
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        // Only the shuffle draws on it.
        memory_pool_size: Some(memory as u64 / 8),
        override_execution_engine: Some(Arc::new(Engine::new(means, grpc.clone(), stop))),
        override_config_producer: Some(shuffle::client(&scheduler.tls)),
        override_arrow_flight_service: Some(shuffle::server(listener, scheduler.tls.clone())),
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.clone()))),
        ..ExecutorProcessConfig::default()
    });

    // Ballista asks for work until its runtime ends, and would so join again after taking its leave.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads.max(2)).enable_all().build();
    let (runtime, id) = (runtime.map_err(Error::no_thread)?, &config.executor_id);
    let ended = tokio::select! {
        served = runtime.spawn(start_executor_process(config.clone())) => match served {
            Ok(Err(error)) => Err(status::unreachable(&scheduler, &error.to_string())),
            served => served.map(drop).map_err(Error::internal),
        },
        watched = stop.cut_short(watch(&scheduler, id, &name, &mut tell)) => watched.unwrap_or(Ok(())),
        never = disown_after_failures(&config, grpc.clone()) => never,
    };
    runtime.shutdown_background();
    tokio::time::sleep(LEAVING).await;
    _ = tokio::time::timeout(10 * LEAVING, take_leave(id, &mut grpc)).await;
    ended
}

/// The scheduler then gives all of its tasks to others. It joins again if it still asks for work.
async fn take_leave(id: &str, scheduler: &mut SchedulerGrpcClient<Channel>) -> bool {
    let leave = ExecutorStoppedParams { executor_id: id.to_owned(), reason: "it has left".to_owned() };
    scheduler.executor_stopped(leave).await.is_ok()
}

/// A failed request for work loses the results that went with it, and the tasks that came back. The scheduler
/// would wait for those for ever.
async fn disown_after_failures(
    config: &ExecutorProcessConfig,
    mut scheduler: SchedulerGrpcClient<Channel>,
) -> Result<()> {
    /// Ballista asks again 50 ms after a failure.
    const GLANCE: Duration = Duration::from_millis(10);
    let (mut was_well, mut is_due) = (false, false);
    loop {
        let is_well = config.health.is_ready();
        is_due |= std::mem::replace(&mut was_well, is_well) && !is_well;
        is_due = is_due && !(is_well && take_leave(&config.executor_id, &mut scheduler).await);
        tokio::time::sleep(GLANCE).await;
    }
}

/// A named file is never made here. Its name may be mistyped, and new credentials would be those of no cluster.
async fn await_credentials(options: &ExecutorOptions) -> Result<()> {
    let (Some(named), started) = (&options.credentials, Instant::now()) else {
        return CredentialsFile::at(None)?.make_if_missing();
    };
    while !named.exists() && started.elapsed() < MAKING {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// Ends only if the scheduler comes back with another build or other credentials, and so would refuse it for ever.
async fn watch(scheduler: &Scheduler, id: &str, name: &str, tell: &mut impl FnMut(&str)) -> Result<()> {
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
            (false, true) => tell(&format!("the executor {name} has joined {scheduler}")),
            (true, false) => tell(&format!("waiting for the scheduler at {scheduler}")),
            _ => {}
        }
        tokio::time::sleep(Duration::from_millis(if is_member { 2000 } else { 100 })).await;
    }
}

async fn wait_for(scheduler: &Scheduler, tell: &mut impl FnMut(&str)) -> Result<()> {
    let (started, mut told) = (Instant::now(), false);
    loop {
        match status::status(scheduler).await {
            Err(error) if error.has_code(Code::ClusterUnreachable) && started.elapsed() < WAITING => {}
            found => return found.map(drop),
        }
        if !std::mem::replace(&mut told, true) {
            tell(&format!("waiting for the scheduler at {scheduler}"));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn own_host(options: &ExecutorOptions, scheduler: &Scheduler) -> Result<String> {
    match &options.advertise {
        Some(host) if let Ok(address) = host.parse() => Ok(bracketed(address)),
        Some(host) => url::Host::parse(host).map(|host| host.to_string()).map_err(|_| {
            let fault = Diagnostic::error(Code::Usage, "--advertise takes a host's name or address");
            Error::usage(fault.with_help("leave out any scheme, and give the port with --port"))
        }),
        None if !options.listen.is_unspecified() => Ok(bracketed(options.listen)),
        None => {
            let line = tokio::net::TcpStream::connect(scheduler.address.authority()).await;
            let own = line.and_then(|line| line.local_addr());
            own.map(|own| bracketed(own.ip()))
                .map_err(|error| status::unreachable(scheduler, &error.to_string()))
        }
    }
}

fn bracketed(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}

/// Ballista must know the port's number before it starts.
fn listen(options: &ExecutorOptions) -> Result<(TcpListener, u16)> {
    let address = SocketAddr::new(options.listen, options.port);
    let opened = TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        listener.local_addr().map(|own| (listener, own.port()))
    });
    opened.map_err(|error| cannot_listen(address, &error, "--listen or --port"))
}

/// For the shuffle's files, which hold keys.
fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("ingestia-executor-").tempdir()
}
