//! Collects every violation of a command in an unnamed temporary file, until it is known which attempts count.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// Gathers every violation of every severity as JSON Lines. Set it as `Options::violations`.
pub struct ViolationLog {
    store: Mutex<Store>,
    numbers: AtomicU64,
}

struct Store {
    /// The file, or the first error from writing it. That error fails the log but not the run.
    file: io::Result<File>,
    pieces: Vec<Piece>,
}

/// A range of complete lines in the file.
struct Piece {
    attempt: u64,
    /// The table, the pass over its rows, and the chunk in that pass.
    position: (usize, u64, u64),
    start: u64,
    length: u64,
}

impl ViolationLog {
    /// Creates a log that buffers its lines in `folder`, in an unnamed file that is deleted with the log.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let store = Store { file: Ok(tempfile::tempfile_in(folder)?), pieces: Vec::new() };
        Ok(Self { store: Mutex::new(store), numbers: AtomicU64::new(0) })
    }

    /// Writes the violations of the runs that have ended: run by run, each in source order.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let Store { file, pieces } = &mut *self.store.lock();
        let file = file.as_mut().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        pieces.sort_by_key(|piece| (piece.position, piece.start));
        for piece in pieces {
            file.seek(SeekFrom::Start(piece.start))?;
            io::copy(&mut Read::take(&*file, piece.length), out)?;
        }
        Ok(())
    }

    /// Discards the lines of the table at this position in the call.
    #[doc(hidden)]
    pub fn forget_table(&self, table: usize) {
        self.store.lock().pieces.retain(|piece| piece.position.0 != table);
    }

    fn append(&self, attempt: u64, position: (usize, u64, u64), lines: &[u8]) {
        let store = &mut *self.store.lock();
        let Ok(file) = &mut store.file else { return };
        match file.seek(SeekFrom::End(0)).and_then(|start| file.write_all(lines).map(|()| start)) {
            Ok(start) => store.pieces.push(Piece { attempt, position, start, length: lines.len() as u64 }),
            Err(error) => store.file = Err(error),
        }
    }
}

/// One attempt's handle on the [`ViolationLog`]. It does nothing if there is no log.
#[derive(Clone, Default)]
pub struct Violations {
    log: Option<Arc<ViolationLog>>,
    table: usize,
    attempt: u64,
    pass: u64,
}

impl Violations {
    pub fn of(log: Option<Arc<ViolationLog>>, table: usize) -> Self {
        let unnumbered = Self { log, table, ..Self::default() };
        Self { attempt: unnumbered.number(), ..unnumbered }
    }

    /// Returns a handle for a new pass over the rows. Its lines follow those of all earlier passes.
    pub fn next_pass(&self) -> Self {
        Self { pass: self.number(), ..self.clone() }
    }

    pub fn is_enabled(&self) -> bool {
        self.log.is_some()
    }

    /// Appends the lines of a chunk. Chunks may come in any order, and one chunk may take several calls.
    pub fn append(&self, chunk: u64, lines: &[u8]) {
        if let Some(log) = self.log.as_ref().filter(|_| !lines.is_empty()) {
            log.append(self.attempt, (self.table, self.pass, chunk), lines);
        }
    }

    /// Discards the lines that the attempt has written so far.
    pub fn forget(&self) {
        if let Some(log) = &self.log {
            log.store.lock().pieces.retain(|piece| piece.attempt != self.attempt);
        }
    }

    fn number(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.numbers.fetch_add(1, Relaxed))
    }
}
