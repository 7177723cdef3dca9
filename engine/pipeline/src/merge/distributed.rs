//! Resolves a merge's keys separately from their rows, in a distributed run.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use ingestia_common::error::Result;
use ingestia_common::partitioned_spill::exactly;
use ingestia_common::spill::{BatchCoalescer, pick};
use ingestia_core::plan::WriteMode;
use ingestia_sources::scan::Chunk;
use ingestia_table::delta::Bounds;
use ingestia_table::run_log::TombstoneFiles;

use super::MergeResult;
use super::incoming::{IncomingRows, entries, tags};
use super::resolve::{self, BucketActions};
use super::search::{self, StoredCandidates};
use super::state::MergeState;
use crate::context::{Input, LoadContext};

/// Whether one key's outcome can depend on other keys. In scd2, a snapshot without a time closes its missing keys at
/// its greatest version.
pub fn needs_all_keys(load: &LoadContext) -> bool {
    let is_untimed = |input: &Input| input.role.is_snapshot && input.role.time.is_none();
    load.table.plan.write_mode == WriteMode::Scd2 && load.inputs.iter().any(is_untimed)
}

/// Resolves the keys of one shuffle partition. It receives all rows of those keys.
pub struct KeyResolver<'a> {
    load: &'a LoadContext,
    state: Arc<MergeState>,
    incoming: IncomingRows,
    coalescer: BatchCoalescer,
    ranges: Vec<Vec<(usize, Bounds)>>,
    /// The stored rows that other tasks sent. None if this task receives all keys, and so searches the stored files
    /// itself.
    candidates: Option<StoredCandidates>,
}

impl<'a> KeyResolver<'a> {
    pub fn new(load: &'a LoadContext, state: Arc<MergeState>, gets_all: bool) -> Self {
        let coalescer = load.run.resources.coalescer();
        let candidates = (!gets_all).then(StoredCandidates::default);
        Self {
            load,
            incoming: IncomingRows::new(state.clone()),
            state,
            coalescer,
            ranges: Vec::new(),
            candidates,
        }
    }

    /// Adds the stored rows that [`super::search_file`] found.
    pub fn add_stored(&self, rows: &RecordBatch) -> Result<()> {
        self.candidates
            .iter()
            .try_for_each(|candidates| candidates.put(&self.load.run.resources.spill_buffer, rows))
    }

    /// Adds a chunk, whose declared columns are followed by its rows' numbers and hashes.
    pub fn add(&mut self, chunk: &Chunk, accepted: &BooleanBuffer) -> Result<()> {
        let load = self.load;
        let declared = self.load.table.plan.columns.len();
        let mut all = chunk.columns.clone();
        all.push(std::sync::Arc::new(chunk.lines.clone()));
        all.extend(tags(load, chunk, accepted));
        // In a snapshot, even a failed row shows that its key is still there.
        if !load.reads_snapshots() {
            all = pick(&all, accepted.set_indices_u32())?;
        }
        let [numbers, hashes, lines, positions, inputs, intents] = exactly(all.split_off(declared))?;
        if numbers.is_empty() {
            return Ok(());
        }
        let lines = load.table.plan.control_columns.then(|| lines.as_primitive());
        let intents = self.incoming.mark_superseded(load, chunk.file, &all, lines, intents)?;
        self.ranges.extend(self.candidates.is_none().then(|| Bounds::of_columns(&all, &load.table.key)));
        let rows = self.coalescer.add(entries(
            load,
            &self.state,
            &all,
            numbers,
            &[positions, inputs, intents],
            hashes,
        )?)?;
        rows.map_or(Ok(()), |rows| self.incoming.entries.put(&load.run.resources.spill_buffer, &rows))
    }

    /// Resolves the keys. Exactly one task of a run sets `keeps_earlier`, and lists the earlier tombstones with its
    /// own.
    pub async fn decide(
        mut self,
        keeps_earlier: bool,
        keep: impl Fn(BucketActions) -> Result<()> + Sync,
    ) -> Result<MergeResult> {
        let load = self.load;
        let incoming = &self.incoming;
        self.coalescer
            .take()?
            .map_or(Ok(()), |rows| incoming.entries.put(&load.run.resources.spill_buffer, &rows))?;
        let ranges: Vec<_> = self.ranges.iter().map(Vec::as_slice).collect();
        let candidates = self.candidates.map_or_else(|| search::search(load, incoming, &ranges, None), Ok)?;
        let resolved = resolve::resolve(load, &self.state, incoming, &candidates, keep).await?;
        let none = TombstoneFiles::default();
        MergeResult::of_keys(load, if keeps_earlier { &self.state.tombstones } else { &none }, &resolved)
            .await
    }
}
