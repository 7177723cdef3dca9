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
    handed_out: Mutex<Option<u64>>,
    job: Arc<LoadContext>,
    on_progress: Option<OnProgress>,
    rows: AtomicU64,
    bytes: AtomicU64,
    total_bytes: u64,
}

impl SourceChunks {
    pub fn new(job: &Arc<LoadContext>, on_progress: Option<OnProgress>) -> Result<Self> {
        Ok(Self {
            scan: job.scan()?,
            handed_out: Mutex::new(Some(0)),
            job: job.clone(),
            on_progress,
            rows: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
            total_bytes: job.inputs.iter().map(|input| input.file.size).sum(),
        })
    }
}

impl ChunkSource for SourceChunks {
    async fn next(&self) -> Option<(u64, Result<Chunk>)> {
        let (turn, part) = {
            let mut handed_out = self.handed_out.lock();
            let (turn, part) = ((*handed_out)?, self.scan.next().transpose()?);
            *handed_out = part.is_ok().then_some(turn + 1);
            (turn, part)
        };
        let chunk = part.and_then(|part| {
            let bytes = self.bytes.fetch_add(part.bytes(), Relaxed) + part.bytes();
            let chunk = part.decode()?;
            if self.job.table.plan.snapshot_time.is_some() {
                self.job
                    .snapshot_times
                    .lock()
                    .extend(self.scan.snapshot_time(chunk.file).map(|time| (chunk.file, time)));
            }
            let rows = self.rows.fetch_add(chunk.len() as u64, Relaxed) + chunk.len() as u64;
            if let Some(on_progress) = &self.on_progress {
                on_progress(&Progress::new(
                    self.job.table.plan.table.to_string(),
                    rows,
                    bytes,
                    self.total_bytes,
                ));
            }
            Ok(chunk)
        });
        Some((turn, chunk))
    }

    fn place(&self, chunk: &Chunk, row: usize) -> (String, Option<u64>) {
        (self.job.inputs[chunk.file].file.identity.clone(), Some(chunk.lines.value(row) as u64))
    }
}
