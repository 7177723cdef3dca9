//! Network work for callers that block. It has a runtime of its own, so connections outlive any caller's.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::cancel::Stop;
use crate::error::{Error, Result};

/// How long a stop can go unnoticed while nothing arrives.
const PATIENCE: Duration = Duration::from_millis(50);

pub fn runtime() -> Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_multi_thread().worker_threads(cores.min(8)).enable_all().build()
    });
    RUNTIME.as_ref().map(Runtime::handle).map_err(Error::no_thread)
}

/// Any thread may call this, inside a runtime or not.
pub fn block_on<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let (sender, receiver) = sync_channel(1);
    runtime()?.spawn(async move { sender.send(work.await) });
    receiver.recv().map_err(|_| Error::internal("a request stopped unexpectedly"))?
}

/// The innermost reason for an error, which unlike the outer ones holds no URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// What a thread of its own makes, a few items ahead of their use. At a stop it is left behind.
pub struct Prefetcher<T> {
    /// None once the end has come.
    items: Option<Receiver<Result<Option<T>>>>,
    stop: Stop,
}

pub struct PrefetchSender<T>(SyncSender<Result<Option<T>>>);

impl<T> PrefetchSender<T> {
    /// Fails once nobody listens any more.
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
            let outlet = PrefetchSender(sender);
            _ = outlet.0.send(make(&outlet).map(|()| None));
        };
        std::thread::Builder::new().spawn(work).map_err(Error::no_thread)?;
        Ok(Self { items: Some(items), stop: stop.clone() })
    }

    /// The end is told outright, so that a thread that dies never passes for one that has finished.
    pub fn next(&mut self) -> Result<Option<T>> {
        while let Some(items) = &self.items {
            let next = items.recv_timeout(PATIENCE);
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
