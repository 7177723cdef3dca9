//! Reading a database in increments: from its watermark on, and each row only once.
//!
//! Rows at the watermark, and those without a version, are read by every run. So that none is lost,
//! they are not filtered out by their version but recognised: by their key and version.

mod held;
mod known;
mod start;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use ingestia_core::plan::{Severity, WriteMode};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use self::held::Held;
pub(crate) use self::held::mark;
use self::known::Loaded;
pub(crate) use self::start::Start;
use crate::error::Result;
use crate::job::Job;
use crate::ledger::Digest;
use crate::merge::traces;
use crate::run::Opened;
use crate::source::{Chunk, Extraction};
use crate::work::{Work, compact};

/// What a run record keeps of a database source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watermark {
    /// A hash of what was read, and by which column. With another, all rows are read again.
    pub basis: String,
    /// The greatest version read that was not in the future, as text. None while no row has had one.
    pub value: Option<String>,
    /// The files that list the rows which went to quarantine or were reverted.
    pub held: Vec<String>,
}

impl Watermark {
    /// The same, but the rows with these [`mark`]s are passed over when they are read again.
    pub async fn withholding(self, job: &Job, marks: Vec<Digest>) -> Result<Self> {
        Ok(Self { held: held::store(job, self.held, marks.into_flattened()).await?, ..self })
    }
}

/// One attempt's increment.
pub(crate) struct Increment {
    extraction: Arc<Extraction>,
    start: Start,
    version: usize,
    held: Held,
    loaded: tokio::sync::Mutex<Loaded>,
    /// The greatest version of each chunk.
    peaks: Mutex<Vec<ArrayRef>>,
    known: AtomicU64,
    skipped: Mutex<Vec<Digest>>,
}

impl Increment {
    /// None unless the table keeps a watermark.
    pub async fn open(
        opened: &Opened,
        extraction: &Arc<Extraction>,
        work: &Work,
    ) -> Result<Option<Arc<Self>>> {
        let Some((start, version)) =
            Start::of(opened, &extraction.identity())?.zip(opened.plan().watermark_column())
        else {
            return Ok(None);
        };
        let files = start::stored(opened).map_or(&[][..], |watermark| &watermark.held);
        Ok(Some(Arc::new(Self {
            extraction: extraction.clone(),
            held: Held::load(&opened.place, files, work.keys() / 4).await?,
            loaded: Loaded::new(work.keys() / 4).into(),
            peaks: Mutex::default(),
            known: AtomicU64::new(0),
            skipped: Mutex::default(),
            start,
            version,
        })))
    }

    /// The rows of a chunk that an earlier run has dealt with. `accepted` are those that would be written.
    pub async fn sift(&self, job: &Job, chunk: &Chunk, accepted: &BooleanBuffer) -> Result<BooleanBuffer> {
        let versions = &chunk.columns[self.version];
        let compare = make_comparator(versions, versions, SortOptions::default())?;
        let past = self.start.past(versions, self.extraction.clock.get())?;
        let peak = past.set_indices().max_by(|&a, &b| compare(a, b));
        self.peaks.lock().extend(peak.map(|row| compact(&versions.slice(row, 1))));

        // A merge knows its own rows again, and so also takes a change that kept the version.
        let merges = job.plan.write_mode != WriteMode::Append && !job.plan.computes_from_clock();
        let doubtful = if merges { !accepted } else { BooleanBuffer::new_set(chunk.len()) };
        let loaded = self.loaded.lock().await.among(job, self.version, chunk, &doubtful).await?;
        let known = &loaded | &self.held.among(job, self.version, chunk)?;
        self.known.fetch_add(known.count_set_bits() as u64, Relaxed);
        Ok(known)
    }

    /// Notes the rows that go to quarantine or are skipped. `fates` has each row's strictest failure.
    pub fn note_failed(&self, job: &Job, chunk: &Chunk, fates: &[Option<Severity>]) -> Result<()> {
        let marks = |severity| {
            let rows = (0..fates.len()).filter(|&row| fates[row] == Some(severity));
            rows.map(held::hasher(job, self.version, chunk)).collect::<Result<Vec<_>>>()
        };
        self.held.add(&marks(Severity::Quarantine)?);
        let skipped = marks(Severity::Skip)?;
        self.skipped.lock().extend(skipped);
        Ok(())
    }

    /// Stores the skipped rows' marks, by which a revert keeps them out. Gives their trace file.
    pub async fn trace_skipped(&self, job: &Job) -> Result<Option<String>> {
        let marks = std::mem::take(&mut *self.skipped.lock());
        traces::leave_dropped(job, &marks).await
    }

    /// How many rows were passed over as known.
    pub fn known(&self) -> u64 {
        self.known.load(Relaxed)
    }

    /// What the run's record keeps, once all rows are read.
    pub async fn conclude(&self, job: &Job) -> Result<Watermark> {
        let value = self.start.next(&self.peaks.lock())?;
        Ok(Watermark { basis: self.start.basis.clone(), value, held: self.held.store(job).await? })
    }
}
