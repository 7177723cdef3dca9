//! Reads the source's chunks, and reports progress.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ingestia_common::config::{OnProgress, Progress};
use ingestia_common::error::Result;
use ingestia_sources::scan::{Chunk, Scan};
use parking_lot::Mutex;

use super::validator::ChunkSource;
use crate::context::LoadContext;

/// The [`ChunkSource`] of incoming rows.
pub struct SourceChunks {
    pub scan: Scan,
    /// The sequence number of the next chunk. None after a failure.
    next_sequence: Mutex<Option<u64>>,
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
            next_sequence: Mutex::new(Some(0)),
            load: load.clone(),
            on_progress,
            rows: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
            total_bytes: load.inputs.iter().map(|input| input.file.size).sum(),
        })
    }
}

impl ChunkSource for SourceChunks {
    async fn next(&self) -> Option<(u64, Result<Chunk>)> {
        let (sequence, part) = {
            let mut next_sequence = self.next_sequence.lock();
            let sequence = (*next_sequence)?;
            let part = self.scan.next().transpose()?;
            *next_sequence = part.is_ok().then_some(sequence + 1);
            (sequence, part)
        };
        let chunk = part.and_then(|part| {
            let bytes = self.bytes.fetch_add(part.bytes(), Relaxed) + part.bytes();
            let chunk = part.decode()?;
            if self.load.table.plan.snapshot_time.is_some() {
                self.load
                    .snapshot_times
                    .lock()
                    .extend(self.scan.snapshot_time(chunk.file).map(|time| (chunk.file, time)));
            }
            let rows = self.rows.fetch_add(chunk.len() as u64, Relaxed) + chunk.len() as u64;
            if let Some(on_progress) = &self.on_progress {
                on_progress(&Progress::new(
                    self.load.table.plan.table.to_string(),
                    rows,
                    bytes,
                    self.total_bytes,
                ));
            }
            Ok(chunk)
        });
        Some((sequence, chunk))
    }

    fn locate(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>) {
        (self.load.inputs[chunk.file].file.identity.clone(), Some(chunk.lines.value(row) as u64))
    }
}
