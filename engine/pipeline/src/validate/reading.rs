//! Reads the source's chunks, and reports progress.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ingestia_common::config::{OnProgress, Progress};
use ingestia_common::error::Result;
use ingestia_common::workers::Sequencer;
use ingestia_sources::scan::{Chunk, Chunks, Scan};
use parking_lot::Mutex;

use super::validator::ChunkSource;
use crate::context::LoadContext;

/// The [`ChunkSource`] of incoming rows.
pub struct SourceChunks {
    pub scan: Scan,
    /// The number of the next part. None after a failure.
    next_part: Mutex<Option<u64>>,
    /// Lets the parts number their chunks in turn, since only decoding shows how many a part has.
    sequencer: Sequencer,
    next_sequence: AtomicU64,
    /// The remaining chunks of the part whose turn it is.
    rest: Mutex<Option<Chunks>>,
    load: Arc<LoadContext>,
    on_progress: Option<OnProgress>,
    rows: AtomicU64,
    bytes: AtomicU64,
    total_bytes: u64,
}

impl SourceChunks {
    pub fn new(load: &Arc<LoadContext>, on_progress: Option<OnProgress>) -> Result<Self> {
        Ok(Self {
            scan: load.scan()?,
            next_part: Mutex::new(Some(0)),
            sequencer: Sequencer::default(),
            next_sequence: AtomicU64::new(0),
            rest: Mutex::default(),
            load: load.clone(),
            on_progress,
            rows: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
            total_bytes: load.inputs.iter().map(|input| input.file.size).sum(),
        })
    }

    /// Takes the next part, and returns its number and its chunks.
    fn decode_part(&self) -> Option<(u64, Result<Chunks>)> {
        let (number, part) = {
            let mut next_part = self.next_part.lock();
            let number = (*next_part)?;
            let part = self.scan.next().transpose()?;
            *next_part = part.is_ok().then_some(number + 1);
            (number, part)
        };
        self.bytes.fetch_add(part.as_ref().map_or(0, |part| part.bytes()), Relaxed);
        Some((number, part.and_then(|part| part.decode())))
    }

    fn note(&self, chunk: &Chunk) {
        let plan = &self.load.table.plan;
        if plan.snapshot_time.is_some() {
            let time = self.scan.snapshot_time(chunk.file);
            self.load.snapshot_times.lock().extend(time.map(|time| (chunk.file, time)));
        }
        let rows = self.rows.fetch_add(chunk.len() as u64, Relaxed) + chunk.len() as u64;
        if let Some(on_progress) = &self.on_progress {
            on_progress(&Progress::new(
                plan.table.to_string(),
                rows,
                self.bytes.load(Relaxed),
                self.total_bytes,
            ));
        }
    }
}

impl ChunkSource for SourceChunks {
    async fn next(&self) -> Option<(u64, Result<Chunk>)> {
        let rest = self.rest.lock().take();
        let (turn, mut chunks) = match rest {
            Some(chunks) => (None, Ok(chunks)),
            None => self.decode_part().map(|(number, chunks)| (Some(number), chunks))?,
        };
        let mut chunk = chunks.as_mut().map_or_else(|error| Some(Err(error.clone())), Iterator::next)?;
        if let Some(number) = turn {
            chunk = self.sequencer.wait(&self.load.run.resources.workers, number).await.and(chunk);
        }
        let sequence = self.next_sequence.fetch_add(1, Relaxed);
        match chunks.ok().filter(|chunks| !chunks.is_empty()) {
            None => self.sequencer.pass(),
            rest => *self.rest.lock() = rest,
        }
        Some((sequence, chunk.inspect(|chunk| self.note(chunk)).map(|chunk| Chunk { sequence, ..chunk })))
    }

    fn locate(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>) {
        (self.load.inputs[chunk.file].file.identity.clone(), Some(chunk.lines.value(row) as u64))
    }
}
