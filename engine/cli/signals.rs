//! Ctrl-C and SIGTERM. The first asks the command to stop, and a second ends the process at once.

use std::io::{self, Write};
use std::process;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ingestia::Stop;

use crate::exit::Exit;

/// `timeout` and other wrappers pass on a signal that the whole process group got. That is one signal.
const ECHO: Duration = Duration::from_millis(250);

static STOP: LazyLock<Stop> = LazyLock::new(Stop::default);

/// What a signal to this process sets off.
pub fn stop() -> Stop {
    STOP.clone()
}

/// Listens on a thread of its own, which no busy or blocked command can hold up.
pub fn listen() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = runtime.block_on(async { Signals::register() })?;
    let watch = async move {
        signals.next().await;
        STOP.request();
        let first = Instant::now();
        while first.elapsed() < ECHO {
            signals.next().await;
        }
        // Standard error may be a full pipe, so the words get only a moment.
        _ = std::thread::Builder::new().spawn(|| writeln!(io::stderr(), "{AT_ONCE}"));
        tokio::time::sleep(Duration::from_millis(20)).await;
        process::exit(Exit::Environment.code().into())
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(watch)).map(drop)
}

const AT_ONCE: &str = "error[interrupted]: ended at once by a second signal; `history` tells what landed";

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn register() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        const SIGXFSZ: i32 = 25;
        // Once caught, it no longer kills: a write past `ulimit -f` fails as on a full disk.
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
