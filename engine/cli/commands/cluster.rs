//! `ingestia cluster`: runs the scheduler or an executor for `apply --cluster`.

use std::io::Write;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use ingestia::{ExecutorOptions, SchedulerOptions};

use crate::args::Common;
use crate::exit::Failure;
use crate::render::text::inert;
use crate::{signals, units};

/// The arguments of `ingestia cluster`.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Accept runs from `apply --cluster`, and assign their tasks to executors
    Scheduler {
        /// The address and port to listen on; port 0 takes any free one
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050", value_parser = parse_socket)]
        listen: SocketAddr,
        /// How long an executor may be silent before its tasks are reassigned
        #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = units::parse_span)]
        executor_timeout: Duration,
        /// The file with the cluster's credentials, created if it is missing [default: ingestia/cluster.pem in the
        /// user's config folder]
        #[arg(long, value_name = "FILE")]
        credentials: Option<PathBuf>,
    },
    /// Run a scheduler's tasks, as many at once as --threads
    Executor {
        /// The scheduler's URL
        #[arg(long, value_name = "URL", default_value = "https://127.0.0.1:50050")]
        scheduler: String,
        /// The address to listen on
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
        listen: IpAddr,
        /// The port from which other executors and `apply` fetch data [default: any free one]
        #[arg(long)]
        port: Option<u16>,
        /// The name or address by which other processes reach this executor [default: --listen's; for 0.0.0.0, the one
        /// that reaches the scheduler]
        #[arg(long, value_name = "HOST")]
        advertise: Option<String>,
        /// A copy of the scheduler's credentials [default: ingestia/cluster.pem in the user's config folder]
        #[arg(long, value_name = "FILE")]
        credentials: Option<PathBuf>,
        /// Let jobs read this environment variable, or those that match a glob; may be repeated [default: none]
        #[arg(long, value_name = "NAME")]
        allow_env: Vec<String>,
    },
}

pub async fn run(args: Args, common: &Common) -> Result<(), Failure> {
    if common.lake.is_some() || common.profile.is_some() {
        let failure = Failure::usage("a cluster's processes have no lake and no profile of their own");
        return Err(failure.with_help("give --lake or --profile to `apply`, which tells the executors"));
    }
    raise_open_file_limit();
    match args.role {
        Role::Scheduler { listen, executor_timeout, credentials } => {
            let mut options = SchedulerOptions::default();
            options.credentials = credentials;
            options.listen = listen;
            options.executor_timeout = executor_timeout;
            options.stop = signals::stop();
            Ok(ingestia::run_scheduler(&options, |line| log_line(line, common)).await?)
        }
        Role::Executor { scheduler, listen, port, advertise, credentials, allow_env } => {
            let mut options = ExecutorOptions::default();
            options.scheduler = scheduler;
            options.listen = listen;
            options.advertise = advertise;
            options.credentials = credentials;
            options.allow_env = allow_env;
            options.port = port.unwrap_or(0);
            options.threads = common.threads;
            options.memory_limit = common.memory_limit;
            options.stop = signals::stop();
            Ok(ingestia::run_executor(&options, |line| log_line(line, common)).await?)
        }
    }
}

fn log_line(line: &str, common: &Common) {
    if !common.quiet {
        // A failed write to standard error cannot be reported anywhere.
        _ = writeln!(std::io::stderr(), "{}", inert(line));
    }
}

/// Raises the soft limit on open files, usually 1,024, to the hard limit. Each task's shuffle keeps one file open for
/// each other task, and each stalled handshake also holds a descriptor.
fn raise_open_file_limit() {
    #[cfg(target_os = "linux")]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls get a pointer to a value that outlives them.
        unsafe {
            if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
                limit.rlim_cur = limit.rlim_max;
                libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            }
        }
    }
}

/// Parses `HOST:PORT`. A bare IP address gets the scheduler's default port.
fn parse_socket(text: &str) -> Result<SocketAddr, String> {
    let alone =
        text.parse().ok().map(|address| SocketAddr::new(address, SchedulerOptions::default().listen.port()));
    alone
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or_else(|| "expected an address and a port, such as 0.0.0.0:50050".to_owned())
}
