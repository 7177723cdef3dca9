//! Injects faults into the storage calls of a writer, and interleaves concurrent writers deterministically.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ingestia_common::cancel::Stop;
use object_store::path::Path;
use object_store::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

/// The kind of a storage call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    Get,
    List,
    Write,
    Delete,
}

/// A fault that starts at one storage call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum InjectedFault {
    /// The call fails, either before or `after` it takes effect.
    Error { after: bool },
    /// The call and all later calls fail, as if the process had died.
    Crash { after: bool },
    /// The call and all later calls fail if they are writes.
    FullDisk,
    /// Cancels the run, as SIGINT does.
    Signal,
}

/// Intercepts and records the storage calls of one writer.
#[derive(Default)]
pub(super) struct FaultInjector {
    /// The fault to inject, with the index of the call at which it starts.
    pub fault: Option<(usize, InjectedFault)>,
    /// The race that this writer takes part in, and the writer's index in it.
    pub race: Option<(Arc<Race>, usize)>,
    pub stop: Stop,
    pub calls: Mutex<Vec<(CallKind, Path)>>,
    /// The indexes of the calls that changed the store.
    pub changes: Mutex<Vec<usize>>,
}

impl FaultInjector {
    pub async fn intercept<T>(
        &self,
        kind: CallKind,
        path: &Path,
        effect: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // Delta's kernel reads ahead, so the number of gets varies. A race that counted gets would not be
        // reproducible.
        let counts = self.race.is_none() || kind != CallKind::Get;
        if let Some((race, writer)) = self.race.as_ref().filter(|_| counts) {
            race.maybe_yield(*writer).await;
        }
        let number = {
            let mut calls = self.calls.lock();
            calls.extend(counts.then(|| (kind, path.clone())));
            calls.len()
        };
        let begun = self.fault.filter(|(at, _)| number > *at);
        let fails_after = match begun.map(|(at, fault)| (fault, counts && number == at + 1)) {
            Some((InjectedFault::Error { after: true } | InjectedFault::Crash { after: true }, true)) => true,
            Some((InjectedFault::Error { .. }, true) | (InjectedFault::Crash { .. }, _)) => {
                return failure(ErrorKind::TimedOut);
            }
            Some((InjectedFault::FullDisk, _)) if kind == CallKind::Write => {
                return failure(ErrorKind::StorageFull);
            }
            Some((InjectedFault::Signal, _)) => {
                self.stop.request();
                false
            }
            _ => false,
        };
        let result = effect.await;
        if result.is_ok() && matches!(kind, CallKind::Write | CallKind::Delete) {
            self.changes.lock().push(number - 1);
        }
        if let Some((race, writer)) = self.race.as_ref().filter(|_| counts && result.is_ok()) {
            race.done.lock().push((*writer, kind, path.clone()));
        }
        if fails_after { failure(ErrorKind::TimedOut) } else { result }
    }

    /// Returns the call at which the fault started, if the writer got that far.
    pub fn faulted_call(&self) -> Option<(CallKind, Path)> {
        self.calls.lock().get(self.fault?.0).cloned()
    }
}

fn failure<T>(kind: ErrorKind) -> Result<T> {
    Err(Error::Generic { store: "simulation", source: std::io::Error::from(kind).into() })
}

/// A scheduler that lets one writer run at a time, and switches writers at storage calls as the seed dictates.
pub(super) struct Race {
    turn: watch::Sender<usize>,
    /// The random number generator, and the writers that are still running.
    state: Mutex<(fastrand::Rng, Vec<usize>)>,
    /// The average number of calls that a writer makes between switches.
    stride: u32,
    /// The calls that took effect, in order, each with its writer.
    pub done: Mutex<Vec<(usize, CallKind, Path)>>,
}

impl Race {
    pub fn new(writers: usize, mut rng: fastrand::Rng) -> Self {
        Self {
            turn: watch::Sender::new(0),
            stride: [1, 3, 8][rng.usize(..3)],
            state: Mutex::new((rng, (0..writers).collect())),
            done: Mutex::default(),
        }
    }

    async fn maybe_yield(&self, writer: usize) {
        self.wait(writer).await;
        if self.state.lock().0.u32(..self.stride) == 0 {
            self.switch_writer();
            self.wait(writer).await;
        }
    }

    pub async fn wait(&self, writer: usize) {
        self.turn.subscribe().wait_for(|&turn| turn == writer).await.map(drop).unwrap();
    }

    pub fn leave(&self, writer: usize) {
        self.state.lock().1.retain(|&other| other != writer);
        self.switch_writer();
    }

    fn switch_writer(&self) {
        let (rng, writers) = &mut *self.state.lock();
        if let Some(&next) = rng.choice(writers.iter()) {
            self.turn.send_replace(next);
        }
    }
}

/// A finished race, with each writer's injector and result. Any writer may have had a fault.
pub(super) struct RaceResult<T> {
    pub race: Arc<Race>,
    pub injectors: Vec<Arc<FaultInjector>>,
    pub results: Vec<T>,
}

impl<T: Send> RaceResult<T> {
    pub fn run(
        writers: usize,
        rng: &mut fastrand::Rng,
        work: impl Fn(usize, &Arc<FaultInjector>) -> T + Sync,
    ) -> Self {
        let race = Arc::new(Race::new(writers, rng.fork()));
        let injector = |writer| FaultInjector {
            fault: random_fault(rng),
            race: Some((race.clone(), writer)),
            ..FaultInjector::default()
        };
        let injectors: Vec<_> = (0..writers).map(injector).map(Arc::new).collect();
        let run = |writer: usize| {
            futures::executor::block_on(race.wait(writer));
            // A writer that panics must give up its turn too, or the others would wait for ever.
            let result = catch_unwind(AssertUnwindSafe(|| work(writer, &injectors[writer])));
            race.leave(writer);
            result.unwrap()
        };
        let results = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..writers).map(|writer| scope.spawn(move || run(writer))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        Self { race, injectors, results }
    }
}

fn random_fault(rng: &mut fastrand::Rng) -> Option<(usize, InjectedFault)> {
    let after = rng.bool();
    let fault = match rng.u8(..16) {
        0..3 => InjectedFault::Crash { after },
        3 => InjectedFault::Error { after },
        4 => InjectedFault::FullDisk,
        5 => InjectedFault::Signal,
        _ => return None,
    };
    Some((rng.usize(..30), fault))
}
