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
use ingestia_table::run_log::Tombstones;

use super::MergeResult;
use super::incoming::{IncomingRows, entries, tags};
use super::resolve::{self, BucketActions};
use super::search::{self, Found};
use super::state::MergeState;
use crate::context::{Input, LoadContext};

/// Whether one key's outcome can depend on other keys. In scd2, a snapshot without a time closes its missing keys at
/// its greatest version.
pub fn needs_all_keys(job: &LoadContext) -> bool {
    let is_untimed = |input: &Input| input.role.is_snapshot && input.role.time.is_none();
    job.table.plan.write_mode == WriteMode::Scd2 && job.inputs.iter().any(is_untimed)
}

/// Resolves the keys of one shuffle partition. It receives all rows of those keys.
pub struct Decider<'a> {
    job: &'a LoadContext,
    state: Arc<MergeState>,
    incoming: IncomingRows,
    gathered: BatchCoalescer,
    ranges: Vec<Vec<(usize, Bounds)>>,
    /// The stored rows that other tasks sent. None if this task receives all keys, and so searches the stored files
    /// itself.
    found: Option<Found>,
}

impl<'a> Decider<'a> {
    pub fn new(job: &'a LoadContext, state: Arc<MergeState>, gets_all: bool) -> Self {
        let (gathered, found) = (job.run.resources.coalescer(), (!gets_all).then(Found::default));
        Self { job, incoming: IncomingRows::new(state.clone()), state, gathered, ranges: Vec::new(), found }
    }

    /// Adds the stored rows that [`super::search_file`] found.
    pub fn add_stored(&self, rows: &RecordBatch) -> Result<()> {
        self.found.iter().try_for_each(|found| found.put(&self.job.run.resources.spill_buffer, rows))
    }

    /// Adds a chunk, whose declared columns are followed by its rows' numbers and hashes.
    pub fn add(&mut self, chunk: &Chunk, accepted: &BooleanBuffer) -> Result<()> {
        let (job, declared) = (self.job, self.job.table.plan.columns.len());
        let mut all = chunk.columns.clone();
        all.push(std::sync::Arc::new(chunk.lines.clone()));
        all.extend(tags(job, chunk, accepted));
        // In a snapshot, even a failed row shows that its key is still there.
        if !job.reads_snapshots() {
            all = pick(&all, accepted.set_indices_u32())?;
        }
        let [numbers, hashes, lines, places, inputs, intents] = exactly(all.split_off(declared))?;
        if numbers.is_empty() {
            return Ok(());
        }
        let lines = job.table.plan.control_columns.then(|| lines.as_primitive());
        let intents = self.incoming.weigh(job, chunk.file, &all, lines, intents)?;
        self.ranges.extend(self.found.is_none().then(|| Bounds::of_columns(&all, &job.table.key)));
        let rows = self.gathered.add(entries(
            job,
            &self.state,
            &all,
            numbers,
            &[places, inputs, intents],
            hashes,
        )?)?;
        rows.map_or(Ok(()), |rows| self.incoming.entries.put(&job.run.resources.spill_buffer, &rows))
    }

    /// Resolves the keys. Exactly one task of a run sets `keeps_earlier`, and lists the earlier tombstones with its
    /// own.
    pub async fn decide(
        mut self,
        keeps_earlier: bool,
        keep: impl Fn(BucketActions) -> Result<()> + Sync,
    ) -> Result<MergeResult> {
        let (job, incoming) = (self.job, &self.incoming);
        self.gathered
            .take()?
            .map_or(Ok(()), |rows| incoming.entries.put(&job.run.resources.spill_buffer, &rows))?;
        let ranges: Vec<_> = self.ranges.iter().map(Vec::as_slice).collect();
        let found = self.found.map_or_else(|| search::search(job, incoming, &ranges), Ok)?;
        let (played, none) =
            (resolve::resolve(job, &self.state, incoming, &found, keep)?, Tombstones::none());
        MergeResult::of_keys(
            job,
            &self.state,
            if keeps_earlier { &self.state.tombstones } else { &none },
            &played,
        )
        .await
    }
}
