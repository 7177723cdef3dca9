//! Decides what becomes of each storage call of one writer: whether it fails, and who runs next.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ingestia_common::cancel::Stop;
use object_store::path::Path;
use object_store::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Get,
    List,
    Write,
    Delete,
}

/// What happens at one call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum InjectedFault {
    /// It fails, before or `after` it takes effect.
    Error {
        after: bool,
    },
    /// So do all later calls, as if the process had died.
    Crash {
        after: bool,
    },
    /// From here on nothing more can be written, but all else works.
    FullDisk,
    Signal,
}

#[derive(Default)]
pub(super) struct FaultInjector {
    /// With the number of its call, from 0.
    pub trouble: Option<(usize, InjectedFault)>,
    /// The race that this writer is in, and its number there.
    pub race: Option<(Arc<Race>, usize)>,
    pub stop: Stop,
    pub calls: Mutex<Vec<(Kind, Path)>>,
    /// The numbers of the calls that changed the store.
    pub changes: Mutex<Vec<usize>>,
}

impl FaultInjector {
    pub async fn pass<T>(
        &self,
        kind: Kind,
        path: &Path,
        effect: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // Delta's kernel reads ahead, so the number of gets varies. A race that counted them would not repeat.
        let counts = self.race.is_none() || kind != Kind::Get;
        if let Some((race, writer)) = self.race.as_ref().filter(|_| counts) {
            race.give_way(*writer).await;
        }
        let number = {
            let mut calls = self.calls.lock();
            calls.extend(counts.then(|| (kind, path.clone())));
            calls.len()
        };
        let begun = self.trouble.filter(|(at, _)| number > *at);
        let fails_after = match begun.map(|(at, trouble)| (trouble, counts && number == at + 1)) {
            Some((InjectedFault::Error { after: true } | InjectedFault::Crash { after: true }, true)) => true,
            Some((InjectedFault::Error { .. }, true) | (InjectedFault::Crash { .. }, _)) => {
                return failure(ErrorKind::TimedOut);
            }
            Some((InjectedFault::FullDisk, _)) if kind == Kind::Write => {
                return failure(ErrorKind::StorageFull);
            }
            Some((InjectedFault::Signal, _)) => {
                self.stop.request();
                false
            }
            _ => false,
        };
        let result = effect.await;
        if result.is_ok() && matches!(kind, Kind::Write | Kind::Delete) {
            self.changes.lock().push(number - 1);
        }
        if let Some((race, writer)) = self.race.as_ref().filter(|_| counts && result.is_ok()) {
            race.done.lock().push((*writer, kind, path.clone()));
        }
        if fails_after { failure(ErrorKind::TimedOut) } else { result }
    }

    /// The call at which the trouble began, if it came to that.
    pub fn troubled_call(&self) -> Option<(Kind, Path)> {
        self.calls.lock().get(self.trouble?.0).cloned()
    }
}

fn failure<T>(kind: ErrorKind) -> Result<T> {
    Err(Error::Generic { store: "trial", source: std::io::Error::from(kind).into() })
}

/// Lets one writer run at a time, and changes over at storage calls as a seed dictates.
pub(super) struct Race {
    turn: watch::Sender<usize>,
    /// The dice, and the writers that have not ended.
    field: Mutex<(fastrand::Rng, Vec<usize>)>,
    /// A writer makes about this many calls in one turn.
    stride: u32,
    /// The calls that took effect, in order, each with its writer.
    pub done: Mutex<Vec<(usize, Kind, Path)>>,
}

impl Race {
    pub fn new(writers: usize, mut dice: fastrand::Rng) -> Self {
        Self {
            turn: watch::Sender::new(0),
            stride: [1, 3, 8][dice.usize(..3)],
            field: Mutex::new((dice, (0..writers).collect())),
            done: Mutex::default(),
        }
    }

    async fn give_way(&self, writer: usize) {
        self.wait(writer).await;
        if self.field.lock().0.u32(..self.stride) == 0 {
            self.draw();
            self.wait(writer).await;
        }
    }

    pub async fn wait(&self, writer: usize) {
        self.turn.subscribe().wait_for(|&turn| turn == writer).await.map(drop).unwrap();
    }

    pub fn leave(&self, writer: usize) {
        self.field.lock().1.retain(|&other| other != writer);
        self.draw();
    }

    fn draw(&self) {
        let (dice, writers) = &mut *self.field.lock();
        if let Some(&next) = dice.choice(writers.iter()) {
            self.turn.send_replace(next);
        }
    }
}

/// A race that has been run, in which any writer may have met trouble.
pub(super) struct Heat<T> {
    pub race: Arc<Race>,
    pub taps: Vec<Arc<FaultInjector>>,
    pub ends: Vec<T>,
}

impl<T: Send> Heat<T> {
    pub fn run(
        writers: usize,
        dice: &mut fastrand::Rng,
        work: impl Fn(usize, &Arc<FaultInjector>) -> T + Sync,
    ) -> Self {
        let race = Arc::new(Race::new(writers, dice.fork()));
        let injector = |writer| FaultInjector {
            trouble: draw_trouble(dice),
            race: Some((race.clone(), writer)),
            ..FaultInjector::default()
        };
        let taps: Vec<_> = (0..writers).map(injector).map(Arc::new).collect();
        let run = |writer: usize| {
            futures::executor::block_on(race.wait(writer));
            // A writer that panics must give up its turn too, or the others would wait for ever.
            let ended = catch_unwind(AssertUnwindSafe(|| work(writer, &taps[writer])));
            race.leave(writer);
            ended.unwrap()
        };
        let ends = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..writers).map(|writer| scope.spawn(move || run(writer))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        Self { race, taps, ends }
    }
}

fn draw_trouble(dice: &mut fastrand::Rng) -> Option<(usize, InjectedFault)> {
    let after = dice.bool();
    let trouble = match dice.u8(..16) {
        0..3 => InjectedFault::Crash { after },
        3 => InjectedFault::Error { after },
        4 => InjectedFault::FullDisk,
        5 => InjectedFault::Signal,
        _ => return None,
    };
    Some((dice.usize(..30), trouble))
}
