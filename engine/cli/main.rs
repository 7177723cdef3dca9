//! The `ingestia` binary: reads the arguments, runs one command, and exits with its verdict.

mod args;
mod commands;
mod console;
mod exit;
mod logging;
mod memory;
mod progress;
mod render;
mod signals;
mod units;
mod usage;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use ingestia_core::diagnostic::Code;

use crate::args::Cli;
use crate::console::Console;
use crate::exit::{Exit, Failure};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Expressions and query plans are walked recursively, which needs more than the default stack.
const STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) => return usage::report(&error, &words).into(),
    };
    logging::start(&cli.common);
    let mut console = Console::new(cli.common.format, cli.common.quiet);
    let ended = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let work = thread.spawn_scoped(scope, || run(cli, &mut console)).map_err(no_threads)?;
        work.join().unwrap_or_else(|_| Err(Failure::internal("the command stopped unexpectedly")))
    });
    if let Err(failure) = ended {
        console.fail(failure);
    }
    console.finish().into()
}

fn run(cli: Cli, console: &mut Console) -> Result<(), Failure> {
    signals::listen().map_err(no_threads)?;
    cli.common.memory_limit.map_or(Ok(()), memory::watch).map_err(no_threads)?;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = cli.common.threads {
        builder.worker_threads(threads.get());
    }
    let runtime = builder.thread_stack_size(STACK_BYTES).enable_all().build().map_err(no_threads)?;
    let ended = runtime.block_on(commands::run(cli, console));
    // A query that was cut short may still have work in flight. It gets a moment to remove its spill files.
    runtime.shutdown_timeout(Duration::from_secs(1));
    ended
}

fn no_threads(error: std::io::Error) -> Failure {
    Failure::new(Exit::Environment, Code::Threads, format!("cannot start a thread: {error}"))
        .with_help("try a smaller --threads")
}
