//! The queue of one receiver. It delivers events in order, skips a receiver that is down, and counts lost events.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::words::counted;
use parking_lot::Mutex;

use super::Console;
use super::config::Transport;
use super::transport::{Failure, Sink};

/// How long events are dropped after a receiver is found to be down. It may be back for the last event of a long load.
const COOLDOWN: Duration = Duration::from_secs(30);

pub(super) struct Outlet {
    queue: Sender<Arc<str>>,
    stats: Arc<DeliveryStats>,
}

/// The delivery statistics of one receiver.
pub(super) struct DeliveryStats {
    receiver: String,
    counts: Mutex<Counts>,
}

/// Event counts, shared between the emitter and a delivery thread.
#[derive(Default)]
pub struct Counts {
    queued: u64,
    delivered: u64,
    /// Why the first lost event was lost.
    first_error: Option<String>,
    is_closed: bool,
}

impl Outlet {
    /// Starts the delivery thread, which holds `alive` until it has handled the last event.
    pub fn open(transport: Transport, console: Console, alive: Sender<()>) -> std::io::Result<Self> {
        let (queue, events) = mpsc::channel();
        let stats = Arc::new(DeliveryStats { receiver: transport.to_string(), counts: Mutex::default() });
        let own = Arc::clone(&stats);
        std::thread::Builder::new().spawn(move || {
            deliver(&events, Sink::open(transport, console), &own);
            drop(alive);
        })?;
        Ok(Self { queue, stats })
    }

    pub fn stats(&self) -> Arc<DeliveryStats> {
        Arc::clone(&self.stats)
    }

    pub fn send(&self, event: Arc<str>) {
        self.stats.counts.lock().queued += 1;
        _ = self.queue.send(event);
    }
}

fn deliver(events: &Receiver<Arc<str>>, mut sink: Result<Sink, String>, stats: &DeliveryStats) {
    let mut down_since = None::<Instant>;
    let mut was_busy = false;
    for event in events {
        if stats.counts.lock().is_closed || down_since.is_some_and(|since| since.elapsed() < COOLDOWN) {
            continue;
        }
        let sent = sink.as_mut().map_err(|why| Failure::Down(why.clone())).and_then(|to| to.send(&event));
        let is_busy = matches!(sent, Err(Failure::Busy(_)));
        let is_down = matches!(sent, Err(Failure::Down(_))) || (is_busy && was_busy);
        down_since = is_down.then(Instant::now);
        was_busy = is_busy;
        let mut counts = stats.counts.lock();
        match sent {
            Ok(()) => counts.delivered += 1,
            Err(Failure::Down(why) | Failure::Busy(why) | Failure::Refused(why)) => {
                _ = counts.first_error.get_or_insert(why)
            }
        }
    }
}

impl DeliveryStats {
    /// Stops delivery, and returns a warning if any event was not delivered.
    pub fn close(&self, waited: Duration) -> Option<Diagnostic> {
        let mut counts = self.counts.lock();
        let was_closed = std::mem::replace(&mut counts.is_closed, true);
        let lost = Some(counts.queued - counts.delivered).filter(|lost| *lost > 0 && !was_closed)?;
        let (why, help) = match &counts.first_error {
            Some(first_error) => (first_error.clone(), "check the receiver and its address"),
            None => (
                format!("they were still waiting {} s after the last run", waited.as_secs_f32()),
                "raise the transport's `timeout`",
            ),
        };
        let all = counted(counts.queued, "lineage event");
        let message = format!("{lost} of {all} did not reach {}: {why}", self.receiver);
        Some(
            Diagnostic::warning(Code::LineageNotSent, message)
                .with_help(format!("no table is affected; {help}")),
        )
    }
}
