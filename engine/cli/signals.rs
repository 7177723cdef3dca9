//! Ctrl-C and SIGTERM. The first asks the command to stop, and a second ends the process at once.

use std::io::{self, Write};
use std::process;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ingestia::Stop;

use crate::exit::Exit;

/// Signals within this window count as one. `timeout` and other wrappers forward a signal that the whole process group
/// has already received.
const DEBOUNCE: Duration = Duration::from_millis(250);

static STOP: LazyLock<Stop> = LazyLock::new(Stop::default);

/// Returns the cancellation token that a signal triggers.
pub fn stop() -> Stop {
    STOP.clone()
}

/// Listens for signals on a dedicated thread, so that a busy or blocked command cannot delay them.
pub fn listen() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = runtime.block_on(async { Signals::register() })?;
    let watch = async move {
        signals.next().await;
        STOP.request();
        let first = Instant::now();
        while first.elapsed() < DEBOUNCE {
            signals.next().await;
        }
        // Standard error may be a full pipe, so write from another thread and wait only briefly.
        _ = std::thread::Builder::new().spawn(|| writeln!(io::stderr(), "{FORCED_EXIT_MESSAGE}"));
        tokio::time::sleep(Duration::from_millis(20)).await;
        process::exit(Exit::Environment.code().into())
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(watch)).map(drop)
}

const FORCED_EXIT_MESSAGE: &str =
    "error[interrupted]: ended at once by a second signal; `history` shows what was committed";

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn register() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        const SIGXFSZ: i32 = 25;
        // With a handler installed, SIGXFSZ no longer kills the process: a write past `ulimit -f` fails as on a full
        // disk.
        drop(signal(SignalKind::from_raw(SIGXFSZ))?);
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn register() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
