//! Runs network I/O for blocking callers. The I/O has its own Tokio runtime, so connections outlive a caller's runtime.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::cancel::Stop;
use crate::error::{Error, Result};

/// How often a waiting consumer checks for a stop.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn runtime() -> Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_multi_thread().worker_threads(cores.min(8)).enable_all().build()
    });
    RUNTIME.as_ref().map(Runtime::handle).map_err(Error::no_thread)
}

/// Runs `work` on the I/O runtime, and blocks until it ends. Any thread may call this, inside a runtime or not.
pub fn block_on<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let (sender, receiver) = sync_channel(1);
    runtime()?.spawn(async move { sender.send(work.await) });
    receiver.recv().map_err(|_| Error::internal("a request stopped unexpectedly"))?
}

/// Returns the message of the innermost error, which unlike the outer errors contains no URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Receives items from a producer thread that runs a few items ahead. A stop abandons the thread.
pub struct Prefetcher<T> {
    /// `None` once the producer has finished.
    items: Option<Receiver<Result<Option<T>>>>,
    stop: Stop,
}

/// The producer's end of a [`Prefetcher`].
pub struct PrefetchSender<T>(SyncSender<Result<Option<T>>>);

impl<T> PrefetchSender<T> {
    /// Sends an item. Fails once the [`Prefetcher`] has been dropped.
    pub fn send(&self, item: T) -> Result<()> {
        self.0.send(Ok(Some(item))).map_err(|_| Error::interrupted())
    }
}

impl<T: Send + 'static> Prefetcher<T> {
    pub fn start(
        stop: &Stop,
        make: impl FnOnce(&PrefetchSender<T>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (sender, items) = sync_channel(4);
        let work = move || {
            let producer = PrefetchSender(sender);
            _ = producer.0.send(make(&producer).map(|()| None));
        };
        std::thread::Builder::new().spawn(work).map_err(Error::no_thread)?;
        Ok(Self { items: Some(items), stop: stop.clone() })
    }

    /// Returns the next item. The producer signals its end explicitly, so a dead thread is never mistaken for a
    /// finished one.
    pub fn recv(&mut self) -> Result<Option<T>> {
        while let Some(items) = &self.items {
            let next = items.recv_timeout(STOP_POLL_INTERVAL);
            self.stop.check()?;
            match next {
                Ok(Ok(None)) => self.items = None,
                Ok(item) => return item,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("a reader stopped unexpectedly"));
                }
            }
        }
        Ok(None)
    }
}
