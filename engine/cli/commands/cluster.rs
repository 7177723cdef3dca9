//! `ingestia cluster`: the processes that `apply --cluster` runs on.

use std::io::Write;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use ingestia::{ExecutorOptions, SchedulerOptions};

use crate::args::Common;
use crate::exit::Failure;
use crate::render::text::inert;
use crate::{signals, units};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Take runs from `apply --cluster`, and hand their tasks to executors
    Scheduler {
        /// The address and port to listen on; port 0 takes any free one
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050", value_parser = parse_socket)]
        listen: SocketAddr,
        /// How long an executor may be silent before its tasks go to others
        #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = units::parse_span)]
        executor_timeout: Duration,
        /// The file with the cluster's credentials, made if it is missing [default: ingestia/cluster.pem in the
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
        /// The port from which other executors and `apply` fetch [default: any free one]
        #[arg(long)]
        port: Option<u16>,
        /// The name or address by which the others reach it [default: --listen's; for 0.0.0.0, the one that
        /// reaches the scheduler]
        #[arg(long, value_name = "HOST")]
        advertise: Option<String>,
        /// A copy of the scheduler's credentials [default: ingestia/cluster.pem in the user's config folder]
        #[arg(long, value_name = "FILE")]
        credentials: Option<PathBuf>,
        /// Let jobs read this environment variable, or those of a glob; may be repeated [default: none]
        #[arg(long, value_name = "NAME")]
        allow_env: Vec<String>,
    },
}

pub async fn run(args: Args, common: &Common) -> Result<(), Failure> {
    if common.lake.is_some() || common.profile.is_some() {
        let failure = Failure::usage("a cluster's processes have no lake and no profile of their own");
        return Err(failure.with_help("give --lake or --profile to `apply`, which tells the executors"));
    }
    allow_many_files();
    match args.role {
        Role::Scheduler { listen, executor_timeout, credentials } => {
            let mut options = SchedulerOptions::default();
            options.credentials = credentials;
            (options.listen, options.executor_timeout, options.stop) =
                (listen, executor_timeout, signals::stop());
            Ok(ingestia::run_scheduler(&options, |line| tell(line, common)).await?)
        }
        Role::Executor { scheduler, listen, port, advertise, credentials, allow_env } => {
            let mut options = ExecutorOptions::default();
            (options.scheduler, options.listen, options.advertise) = (scheduler, listen, advertise);
            (options.credentials, options.allow_env) = (credentials, allow_env);
            options.port = port.unwrap_or(0);
            (options.threads, options.memory_limit, options.stop) =
                (common.threads, common.memory_limit, signals::stop());
            Ok(ingestia::run_executor(&options, |line| tell(line, common)).await?)
        }
    }
}

fn tell(line: &str, common: &Common) {
    if !common.quiet {
        // With standard error closed there is nobody left to tell.
        _ = writeln!(std::io::stderr(), "{}", inert(line));
    }
}

/// Each task's shuffle keeps a file open for each other task, and so does each handshake that stalls. The
/// usual soft limit is 1,024.
fn allow_many_files() {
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

/// An address alone gets the usual port.
fn parse_socket(text: &str) -> Result<SocketAddr, String> {
    let alone =
        text.parse().ok().map(|address| SocketAddr::new(address, SchedulerOptions::default().listen.port()));
    alone
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or_else(|| "expected an address and a port, such as 0.0.0.0:50050".to_owned())
}
