//! The `ingestia` binary.
//!
//! `args` parses the command line, and a module of `commands` calls the `ingestia` library. `render` formats the
//! result, and the `Console` prints it and tracks the exit status.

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

use crate::commands::Cli;
use crate::console::Console;
use crate::exit::{Exit, Failure};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Expressions and query plans are walked recursively, which needs more than the default stack.
const STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    memory::tune();
    let args: Vec<OsString> = std::env::args_os().collect();
    let cli = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => return usage::report(&error, &args).into(),
    };
    logging::start(&cli.common);
    let mut console = Console::new(cli.common.format, cli.common.quiet);
    let result = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let work = thread.spawn_scoped(scope, || run(cli, &mut console)).map_err(thread_failure)?;
        work.join().unwrap_or_else(|_| Err(Failure::internal("the command stopped unexpectedly")))
    });
    if let Err(failure) = result {
        console.fail(failure);
    }
    console.finish().into()
}

fn run(cli: Cli, console: &mut Console) -> Result<(), Failure> {
    signals::listen().map_err(thread_failure)?;
    cli.common.memory_limit.map_or(Ok(()), memory::watch).map_err(thread_failure)?;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = cli.common.threads {
        builder.worker_threads(threads.get());
    }
    let runtime = builder.thread_stack_size(STACK_BYTES).enable_all().build().map_err(thread_failure)?;
    let result = runtime.block_on(commands::run(cli, console));
    if runtime.metrics().num_alive_tasks() > 0 {
        // A cancelled query may still have tasks in flight. Give them a moment to remove their spill files.
        runtime.shutdown_timeout(Duration::from_secs(1));
    } else {
        // A thread that ends walks through all the memory that it has freed, which the process's exit makes needless.
        std::mem::forget(runtime);
    }
    result
}

fn thread_failure(error: std::io::Error) -> Failure {
    Failure::new(Exit::Environment, Code::Threads, format!("cannot start a thread: {error}"))
        .with_help("try a smaller --threads")
}
