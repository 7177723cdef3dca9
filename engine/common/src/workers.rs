//! The worker pool, and the primitives that synchronise its workers.
//!
//! Each worker has its own thread, because it computes for long stretches and would starve other tasks on a shared one.
//! A worker is never cancelled in the middle of a write. Instead, after a failure every wait returns that failure. A
//! stop becomes a failure when the first worker notices it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::runtime::Handle;
use tokio::sync::{Barrier, OnceCell, watch};

use crate::cancel::Stop;
use crate::error::{Error, Result};
use crate::metrics::{charging_spills_to, current_spill_metrics};

/// As much stack as the main thread has, for recursion over nested types and expressions.
const STACK_BYTES: usize = 16 << 20;

/// Runs tasks on scoped threads, and records the first failure.
pub struct WorkerPool {
    pub size: usize,
    failure: watch::Sender<Option<Error>>,
    stop: Stop,
}

impl WorkerPool {
    pub fn new(size: usize, stop: Stop) -> Self {
        Self { size, failure: watch::Sender::new(None), stop }
    }

    /// Runs `task` for `0..count` on up to `size` threads, and blocks until all have ended. The
    /// results are in order; the error is the first that happened.
    pub fn each<T: Send>(
        &self,
        count: usize,
        task: impl AsyncFn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let runtime = Handle::current();
        let cursor = Cursor::default();
        let done = parking_lot::Mutex::new(Vec::with_capacity(count));
        let work = || {
            while let Some(index) = cursor.next_below(count) {
                match self.check().and_then(|()| catch_panic(|| runtime.block_on(task(index)))) {
                    Ok(result) => done.lock().push((index, result)),
                    Err(error) => return self.fail(error),
                }
            }
        };
        let span = tracing::Span::current();
        let spills = current_spill_metrics();
        let work = || span.in_scope(|| charging_spills_to(spills.clone(), work));
        std::thread::scope(|scope| {
            for _ in 0..self.size.min(count) {
                if let Err(error) =
                    std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)
                {
                    self.fail(Error::no_thread(error));
                }
            }
        });
        self.check()?;
        let mut done = done.into_inner();
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Fails once any worker has failed, or a stop is requested. Long loops call it for each batch.
    pub fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or_else(|| self.stop.check(), Err)
    }

    fn fail(&self, error: Error) {
        self.failure.send_modify(|first| _ = first.get_or_insert(error));
    }

    async fn wait(&self, event: impl Future) -> Result<()> {
        let mut failure = self.failure.subscribe();
        tokio::select! {
            _ = event => {}
            _ = failure.wait_for(Option::is_some) => {}
        }
        self.check()
    }
}

/// Runs a call of the library on a thread that may block, so that it never stalls the caller's runtime.
pub async fn off_runtime<T: Send + 'static>(
    call: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || _ = sender.send(catch_panic(|| runtime.block_on(call()))))
        .map_err(Error::no_thread)?;
    receiver.await.map_err(Error::internal)?
}

/// Turns a panic into an error. A panic in a library would otherwise leave the other workers waiting for ever.
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::internal("a worker stopped unexpectedly")))
}

/// Hands out 0, 1, 2 and so on, each number to one worker.
#[derive(Default)]
pub struct Cursor(AtomicUsize);

impl Cursor {
    pub fn next_below(&self, end: usize) -> Option<usize> {
        Some(self.0.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < end)
    }
}

/// Lets workers through one at a time, in source order.
#[derive(Default)]
pub struct Sequencer(watch::Sender<u64>);

impl Sequencer {
    pub async fn wait(&self, workers: &WorkerPool, sequence_number: u64) -> Result<()> {
        let mut current = self.0.subscribe();
        workers.wait(async { _ = current.wait_for(|&current| current == sequence_number).await }).await
    }

    /// Lets the next worker through. It is not called after a failure, so the first error in source order is the one
    /// reported.
    pub fn pass(&self) {
        self.0.send_modify(|current| *current += 1);
    }
}

/// A barrier at which all workers wait, after which one of them computes a value for all.
pub struct OnceBarrier<T> {
    barrier: Barrier,
    value: OnceCell<Result<T>>,
}

impl<T> OnceBarrier<T> {
    pub fn new(workers: &WorkerPool) -> Self {
        Self { barrier: Barrier::new(workers.size), value: OnceCell::new() }
    }

    pub async fn wait(&self, workers: &WorkerPool, make: impl Future<Output = Result<T>>) -> Result<&T> {
        workers.wait(self.barrier.wait()).await?;
        self.value.get_or_init(|| make).await.as_ref().map_err(Error::clone)
    }

    /// Returns the value, if it has been computed successfully.
    pub fn value(&self) -> Option<&T> {
        self.value.get()?.as_ref().ok()
    }
}

/// Runs `work` on a thread with a large stack, and waits for it. Use it for work that recurses over a user's SQL.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    side_by_side(work, || ())?.0
}

/// Runs `there` on a new thread and `here` on this one, and returns both results.
pub fn side_by_side<A: Send, B>(
    there: impl FnOnce() -> A + Send,
    here: impl FnOnce() -> B,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, there);
        let thread = thread.map_err(Error::no_thread)?;
        let own = here();
        Ok((thread.join().map_err(|_| Error::internal("a thread stopped unexpectedly"))?, own))
    })
}
