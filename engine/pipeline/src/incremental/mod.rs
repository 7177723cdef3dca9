//! Incremental reads of a database: from its watermark on, and each row only once.
//!
//! Every run reads the rows at the watermark, and the rows without a version. Filtering them out by version could lose
//! rows, so [`Increment`] recognises the ones that it has seen by their key and version.

mod known;
mod watermark;
mod withheld;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use ingestia_common::error::{Error, Result};
use ingestia_common::keys::Keys;
use ingestia_common::resources::ExecResources;
use ingestia_common::spill::compact;
use ingestia_core::plan::{Check, Severity, Test};
use ingestia_sources::database::{DatabaseState, Extraction, IncrementStart};
use ingestia_sources::scan::Chunk;
use ingestia_table::run_log::{Digest, Watermark};
use parking_lot::Mutex;

use self::known::StoredVersions;
use self::watermark::stored_watermark;
pub use self::watermark::{is_retry_due, note_release, start_of, validation_hash, withholding};
use self::withheld::WithheldRows;
use crate::context::{InputRole, LoadContext};
use crate::key_log;
use crate::table_state::TableState;

/// The state of one attempt's incremental read.
pub struct Increment {
    extraction: Arc<Extraction>,
    start: IncrementStart,
    version: usize,
    withheld: WithheldRows,
    loaded: tokio::sync::Mutex<StoredVersions>,
    /// The greatest version of each chunk.
    peaks: Mutex<Vec<ArrayRef>>,
    known: AtomicU64,
    /// In a merge: the key hashes of the rows that were filtered out as known.
    known_keys: Mutex<HashSet<u64>>,
    /// The overlap of each chunk, as a mask over its remaining rows. See [`Self::take_overlap`].
    overlaps: Mutex<HashMap<u64, BooleanBuffer>>,
    skipped: Mutex<Vec<Digest>>,
}

impl Increment {
    /// Returns None unless the table keeps a watermark.
    pub async fn open(
        table_state: &TableState,
        extraction: &Arc<Extraction>,
        resources: &ExecResources,
    ) -> Result<Option<Arc<Self>>> {
        let Some((start, version)) =
            start_of(table_state, &extraction.identity())?.zip(table_state.plan().watermark_column())
        else {
            return Ok(None);
        };
        let files = stored_watermark(table_state).map_or(&[][..], |watermark| &watermark.held);
        Ok(Some(Arc::new(Self {
            extraction: extraction.clone(),
            withheld: WithheldRows::load(&table_state.store, files, resources.key_set(resources.keys() / 4))
                .await?,
            loaded: StoredVersions::new(resources.key_set(resources.keys() / 4)).into(),
            peaks: Mutex::default(),
            known: AtomicU64::new(0),
            known_keys: Mutex::default(),
            overlaps: Mutex::default(),
            skipped: Mutex::default(),
            start,
            version,
        })))
    }

    /// Returns the rows of a chunk that an earlier run has processed. `severities` has each row's strictest failure so
    /// far.
    pub async fn known_rows(
        &self,
        load: &LoadContext,
        chunk: &Chunk,
        severities: &[Option<Severity>],
    ) -> Result<BooleanBuffer> {
        let versions = &chunk.columns[self.version];
        let compare = make_comparator(versions, versions, SortOptions::default())?;
        let past = self.start.not_in_future(versions, self.database_state()?)?;
        let peak = past.set_indices().max_by(|&a, &b| compare(a, b));
        self.peaks.lock().extend(peak.map(|row| compact(&versions.slice(row, 1))));

        let with_severity = |test: fn(Option<Severity>) -> bool| {
            BooleanBuffer::collect_bool(severities.len(), |row| test(severities[row]))
        };
        let accepted = with_severity(|severity| severity <= Some(Severity::Warn));
        let earlier = self.start.below_previous_max(versions)?;
        let [reverted, quarantined] = self.withheld.among(load, self.version, chunk)?;
        let dropped = &(&reverted | &quarantined)
            | &(&earlier & &with_severity(|severity| severity == Some(Severity::Skip)));
        let known = if load.table.plan.write_mode.upserts() {
            // A merge recognises its own rows, so it also picks up a change that kept the version.
            let is_weighed =
                |check: &Check| check.max_failures.is_some() || matches!(check.test, Test::Whole { .. });
            let counted = if load.table.plan.checks.iter().any(is_weighed) {
                earlier
            } else {
                &earlier & &with_severity(|severity| severity.is_some())
            };
            let asked = &(&!&accepted | &quarantined) | &counted;
            let loaded = self.loaded.lock().await.among(load, self.version, chunk, &asked).await?;
            let is_merged_again = &(&loaded & &accepted) & &!&reverted;
            let known = &(&loaded | &dropped) & &!&is_merged_again;
            let overlap = &counted & &is_merged_again;
            self.overlaps
                .lock()
                .insert(chunk.sequence, (!&known).set_indices().map(|row| overlap.value(row)).collect());
            if known.count_set_bits() > 0 {
                let keys = Keys::of(&chunk.columns, &load.table.key)?;
                self.known_keys
                    .lock()
                    .extend(known.set_indices().map(|row| InputRole::hash_key(keys.get(row))));
            }
            known
        } else {
            let all = BooleanBuffer::new_set(chunk.len());
            &self.loaded.lock().await.among(load, self.version, chunk, &all).await? | &dropped
        };
        self.known.fetch_add(known.count_set_bits() as u64, Relaxed);
        Ok(known)
    }

    /// Returns the stored rows that a merge receives again only because of the overlap. They would skew aggregate rules
    /// and `max_failures`.
    pub fn take_overlap(&self, chunk: &Chunk) -> Option<BooleanBuffer> {
        self.overlaps.lock().remove(&chunk.sequence)
    }

    fn database_state(&self) -> Result<&DatabaseState> {
        self.extraction.database_state.get().ok_or_else(|| Error::internal("the database was never opened"))
    }

    /// Whether a row of this key was filtered out, so that the merge has not seen all of the database's rows for the
    /// key.
    pub fn has_passed_over(&self, key: &[u8]) -> bool {
        self.known_keys.lock().contains(&InputRole::hash_key(key))
    }

    /// Records the rows that are quarantined or skipped. `severities` has each row's strictest failure.
    pub fn note_failed(
        &self,
        load: &LoadContext,
        chunk: &Chunk,
        severities: &[Option<Severity>],
    ) -> Result<()> {
        let row_digests = |severity| {
            let rows = (0..severities.len()).filter(|&row| severities[row] == Some(severity));
            rows.map(withheld::hasher(load, self.version, chunk)).collect::<Result<Vec<_>>>()
        };
        self.withheld.add_quarantined(&row_digests(Severity::Quarantine)?);
        let skipped = row_digests(Severity::Skip)?;
        self.skipped.lock().extend(skipped);
        Ok(())
    }

    /// Writes the skipped rows' digests to the key log, so that a revert keeps those rows out. Returns the file's path.
    pub async fn log_skipped(&self, load: &LoadContext) -> Result<Option<String>> {
        let row_digests = std::mem::take(&mut *self.skipped.lock());
        key_log::write_dropped(load, &row_digests).await
    }

    /// The number of rows that were filtered out as known.
    pub fn known(&self) -> u64 {
        self.known.load(Relaxed)
    }

    /// Returns the watermark for the run record. Call this once all rows are read.
    pub async fn conclude(&self, load: &LoadContext) -> Result<Watermark> {
        let next = self.start.next(&self.peaks.lock(), self.database_state()?)?;
        Ok(Watermark { held: self.withheld.write(load).await?, ..next })
    }
}
