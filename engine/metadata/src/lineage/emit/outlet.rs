//! One receiver's queue: it keeps the events in order, gives up on a dead receiver, and counts what is lost.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::report::words::counted;
use parking_lot::Mutex;

use super::Console;
use super::config::Transport;
use super::transport::{Failure, Receiving};

/// How long a receiver that is down is left alone. A long load may find it back for its last event.
const REST: Duration = Duration::from_secs(30);

pub(super) struct Outlet {
    queue: Sender<Arc<str>>,
    run_log: Arc<Ledger>,
}

/// What became of one receiver's events.
pub(super) struct Ledger {
    receiver: String,
    counts: Mutex<Counts>,
}

#[derive(Default)]
pub struct Counts {
    queued: u64,
    delivered: u64,
    /// Why the first was lost.
    fault: Option<String>,
    is_closed: bool,
}

impl Outlet {
    /// `alive` is held until the last event is dealt with.
    pub fn open(transport: Transport, console: Console, alive: Sender<()>) -> std::io::Result<Self> {
        let (queue, events) = mpsc::channel();
        let run_log = Arc::new(Ledger { receiver: transport.to_string(), counts: Mutex::default() });
        let own = Arc::clone(&run_log);
        std::thread::Builder::new().spawn(move || {
            deliver(&events, Receiving::open(transport, console), &own);
            drop(alive);
        })?;
        Ok(Self { queue, run_log })
    }

    pub fn run_log(&self) -> Arc<Ledger> {
        Arc::clone(&self.run_log)
    }

    pub fn send(&self, event: Arc<str>) {
        self.run_log.counts.lock().queued += 1;
        _ = self.queue.send(event);
    }
}

fn deliver(events: &Receiver<Arc<str>>, mut receiving: Result<Receiving, String>, run_log: &Ledger) {
    let (mut down_since, mut was_busy) = (None::<Instant>, false);
    for event in events {
        if run_log.counts.lock().is_closed || down_since.is_some_and(|since| since.elapsed() < REST) {
            continue;
        }
        let sent =
            receiving.as_mut().map_err(|why| Failure::Down(why.clone())).and_then(|to| to.send(&event));
        let is_busy = matches!(sent, Err(Failure::Busy(_)));
        let is_down = matches!(sent, Err(Failure::Down(_))) || (is_busy && was_busy);
        (down_since, was_busy) = (is_down.then(Instant::now), is_busy);
        let mut counts = run_log.counts.lock();
        match sent {
            Ok(()) => counts.delivered += 1,
            Err(Failure::Down(why) | Failure::Busy(why) | Failure::Refused(why)) => {
                _ = counts.fault.get_or_insert(why)
            }
        }
    }
}

impl Ledger {
    /// Stops the sending, and tells of the events that did not arrive.
    pub fn close(&self, waited: Duration) -> Option<Diagnostic> {
        let mut counts = self.counts.lock();
        let was_closed = std::mem::replace(&mut counts.is_closed, true);
        let lost = Some(counts.queued - counts.delivered).filter(|lost| *lost > 0 && !was_closed)?;
        let (why, cure) = match &counts.fault {
            Some(fault) => (fault.clone(), "check the receiver and its address"),
            None => (
                format!("they were still waiting {} s after the last run", waited.as_secs_f32()),
                "raise the transport's `timeout`",
            ),
        };
        let all = counted(counts.queued, "lineage event");
        let message = format!("{lost} of {all} did not reach {}: {why}", self.receiver);
        Some(
            Diagnostic::warning(Code::LineageNotSent, message)
                .with_help(format!("no table is affected; {cure}")),
        )
    }
}
