//! Buffers the accepted rows of a merge in the spill buffer, together with the entries that key resolution needs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Int8Array, Int64Array, NullArray, RecordBatch, UInt64Array,
    make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{Int8Type, Int64Type};
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::keys::{Keys, row_hashes};
use ingestia_common::partitioned_spill::HashPartitioned;
use ingestia_common::spill::{SpillHandle, compact, pick, unnamed};
use ingestia_core::types::DataType;
use ingestia_sources::scan::Chunk;
use ingestia_table::delta::{Bounds, Field};
use ingestia_table::run_log::digests;
use ingestia_table::schema::SOURCE_LINE;
use parking_lot::Mutex;

use super::actions::MergeActions;
use super::decide::RowAction;
use super::replay_guard::keeps_first_row;
use super::state::MergeState;
use crate::context::LoadContext;
use crate::stage::Batches;

/// What an incoming row asks the merge to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Upsert,
    Delete,
    /// A failed row of a snapshot. It changes nothing, but its key is not missing.
    Present,
    /// A row that ranks below a loaded row, and so is superseded.
    Overtaken,
}

impl Intent {
    pub fn all(column: &ArrayRef) -> impl Iterator<Item = Self> {
        const INTENTS: [Intent; 4] = [Intent::Upsert, Intent::Delete, Intent::Present, Intent::Overtaken];
        column.as_primitive::<Int8Type>().values().iter().map(|&code| INTENTS[code as usize])
    }
}

/// The fields that are appended to each row on its way to the merge: its sort position, its input and its intent.
pub fn tag_fields() -> [Field; 3] {
    [
        Field::new("_place", DataType::BigInt),
        Field::new("_input", DataType::BigInt),
        Field::new("_intent", DataType::TinyInt),
    ]
}

pub fn tags(load: &LoadContext, chunk: &Chunk, accepted: &BooleanBuffer) -> [ArrayRef; 3] {
    let intent = |row| match &chunk.deletes {
        _ if !accepted.value(row) => Intent::Present,
        Some(deletes) if deletes.value(row) => Intent::Delete,
        _ => Intent::Upsert,
    };
    [
        Arc::new(positions(load, chunk)),
        Arc::new(Int64Array::from_value(chunk.file as i64, chunk.len())),
        Arc::new(Int8Array::from_iter_values((0..chunk.len()).map(|row| intent(row) as i8))),
    ]
}

/// Computes the sort positions of a chunk's rows. Rows are applied in order of position, and then of row number. Rows
/// that were replayed upstream take the position that a replay into this table would give them.
fn positions(load: &LoadContext, chunk: &Chunk) -> Int64Array {
    const POSITIONS_PER_FILE: i64 = 1 << 40;
    let Some(first) = load.inputs[chunk.file].role.first_part else {
        return Int64Array::from_value(chunk.sequence as i64, chunk.len());
    };
    let start = first as i64 * POSITIONS_PER_FILE;
    if keeps_first_row(&load.table.plan) {
        Int64Array::from_value(start + POSITIONS_PER_FILE - 1 - chunk.file as i64, chunk.len())
    } else {
        chunk.lines.unary(|line| start + line)
    }
}

/// The position of the digest among the columns of [`IncomingRows::entries`].
pub(super) const DIGEST: usize = 7;

/// A buffered record batch with the rows of one or more chunks.
pub(super) struct Piece {
    pub slot: SpillHandle,
    /// The number of the first row. Rows are numbered as they arrive, which is source order only within a chunk.
    pub first: usize,
    /// Each chunk's input index and row count.
    pub inputs: Vec<(usize, usize)>,
    /// The range of each key column.
    pub bounds: Vec<(usize, Bounds)>,
}

#[derive(Default)]
pub(super) struct IncomingRows {
    state: Arc<MergeState>,
    pieces: Mutex<Vec<Piece>>,
    rows: AtomicUsize,
    /// Each row's key, version, number, sort position, input, intent, hash and digest. The hash covers the declared
    /// columns, and the digest looks up tombstones. A column that is not needed is a `NullArray`.
    pub entries: HashPartitioned<8>,
    /// For snapshots: each chunk's input index and greatest version.
    pub peaks: Mutex<Vec<(usize, ArrayRef)>>,
    /// The number and input of each row of a changed file whose key a later file has set.
    contested: Mutex<Vec<(usize, usize)>>,
}

impl IncomingRows {
    pub fn new(state: Arc<MergeState>) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn rows(&self) -> usize {
        self.rows.load(Relaxed)
    }

    /// Whether other tasks decide the rows' outcomes, so that this task only buffers the rows.
    fn is_decided(load: &LoadContext) -> bool {
        load.assignment.is_some()
    }

    /// Takes the buffered pieces, in order of row number. Call this once all rows are received.
    pub fn take_pieces(&self) -> Vec<Piece> {
        let mut pieces = std::mem::take(&mut *self.pieces.lock());
        pieces.sort_by_key(|piece| piece.first);
        pieces
    }

    /// Returns the first changed file that has overruled a later file. Call this once all outcomes are known.
    pub fn undoing(&self, actions: &MergeActions) -> Option<usize> {
        let has_effect = |row: usize| {
            matches!(actions.outcome(row), RowAction::Inserted | RowAction::Updated | RowAction::Deleted)
        };
        self.contested.lock().iter().filter(|(row, _)| has_effect(*row)).map(|(_, input)| *input).min()
    }

    /// Buffers one worker's chunks.
    pub async fn receive(&self, load: &LoadContext, mut chunks: Batches<'_>) -> Result<()> {
        let mut coalescer = load.run.resources.coalescer();
        while let Some(chunk) = chunks.try_next().await? {
            if chunk.num_rows() > 0 {
                coalescer
                    .add(self.prepare_chunk(load, &chunk)?)?
                    .map_or(Ok(()), |rows| self.buffer_rows(load, &rows))?;
            }
        }
        coalescer.take()?.map_or(Ok(()), |rows| self.buffer_rows(load, &rows))
    }

    /// Does the work that needs all rows to be from one input, before chunks are coalesced.
    fn prepare_chunk(&self, load: &LoadContext, chunk: &RecordBatch) -> Result<RecordBatch> {
        let (columns, [positions, inputs, intents]) = tagged(chunk)?;
        let lines = load.table.layout.position(SOURCE_LINE).map(|at| columns[at].as_primitive());
        let intents = if Self::is_decided(load) {
            intents.clone()
        } else {
            self.mark_superseded(load, int64_values(inputs)[0] as usize, columns, lines, intents.clone())?
        };
        unnamed(columns.iter().chain([positions, inputs, &intents]).cloned())
    }

    /// Marks the superseded rows of one input, and records a snapshot's greatest version.
    pub fn mark_superseded(
        &self,
        load: &LoadContext,
        input: usize,
        columns: &[ArrayRef],
        lines: Option<&Int64Array>,
        mut intents: ArrayRef,
    ) -> Result<ArrayRef> {
        let overruled = overruled(load, &self.state, input, columns, lines)?;
        if !overruled.is_empty() {
            let mut codes = intents.as_primitive::<Int8Type>().values().to_vec();
            for row in
                overruled.into_iter().filter(|&row| codes[row] != Intent::Present as i8).collect::<Vec<_>>()
            {
                codes[row] = Intent::Overtaken as i8;
            }
            intents = Arc::new(Int8Array::from(codes));
        }
        if let Some(at) = load.table.plan.version_column().filter(|_| load.inputs[input].role.is_snapshot) {
            let compare = make_comparator(&columns[at], &columns[at], SortOptions::default())?;
            let accepted = Intent::all(&intents).enumerate().filter(|(_, intent)| *intent != Intent::Present);
            if let Some(peak) = accepted.map(|(row, _)| row).max_by(|&a, &b| compare(a, b)) {
                let peak = compact(&pick(&columns[at..=at], [peak as u32].into_iter())?[0]);
                self.peaks.lock().push((input, peak));
            }
        }
        Ok(intents)
    }

    fn buffer_rows(&self, load: &LoadContext, rows: &RecordBatch) -> Result<()> {
        let (columns, tags) = tagged(rows)?;
        let len = rows.num_rows();
        let spill_buffer = &load.run.resources.spill_buffer;
        let first = self.rows.fetch_add(len, Relaxed);
        if !Self::is_decided(load) {
            let numbers = Arc::new(UInt64Array::from_iter_values(first as u64..(first + len) as u64));
            self.entries.put(
                spill_buffer,
                &entries(load, &self.state, columns, numbers, tags, hashes(load, columns)?)?,
            )?;
        }
        let inputs = int64_values(&tags[1]).chunk_by(|a, b| a == b).map(|run| (run[0] as usize, run.len()));
        let inputs: Vec<_> = inputs.collect();
        self.note_contested(load, columns, &inputs, first)?;
        let piece = Piece {
            slot: spill_buffer.put(&unnamed(columns.iter().cloned())?)?,
            first,
            inputs,
            bounds: Bounds::of_columns(columns, &load.table.key),
        };
        self.pieces.lock().push(piece);
        Ok(())
    }

    /// `first` is the number of the first row.
    fn note_contested(
        &self,
        load: &LoadContext,
        columns: &[ArrayRef],
        inputs: &[(usize, usize)],
        first: usize,
    ) -> Result<()> {
        let mut start = 0;
        for &(input, rows) in inputs {
            if let Some(replay_guard) =
                self.state.replay_guard.as_ref().filter(|_| load.inputs[input].role.is_contested)
            {
                let own: Vec<_> = columns.iter().map(|column| column.slice(start, rows)).collect();
                let contested = replay_guard.overtaken(load, input, &own, None)?;
                self.contested.lock().extend(contested.into_iter().map(|row| (first + start + row, input)));
            }
            start += rows;
        }
        Ok(())
    }
}

/// Returns the rows of an input that lose to data which is already loaded, whatever their version.
pub fn overruled(
    load: &LoadContext,
    state: &MergeState,
    input: usize,
    columns: &[ArrayRef],
    lines: Option<&Int64Array>,
) -> Result<Vec<usize>> {
    let role = &load.inputs[input].role;
    match &state.replay_guard {
        _ if role.is_old => Ok((0..columns[0].len()).collect()),
        Some(replay_guard) if !role.is_contested => replay_guard.overtaken(load, input, columns, lines),
        _ => Ok(Vec::new()),
    }
}

/// Builds the columns of [`IncomingRows::entries`].
pub(super) fn entries(
    load: &LoadContext,
    state: &MergeState,
    columns: &[ArrayRef],
    numbers: ArrayRef,
    [positions, inputs, intents]: &[ArrayRef; 3],
    hashes: ArrayRef,
) -> Result<RecordBatch> {
    let len = numbers.len();
    unnamed([
        Keys::of(columns, &load.table.key)?.into_array(),
        load.table.plan.version_column().map_or_else(|| to_decimal128(None, len), |at| columns[at].clone()),
        numbers,
        positions.clone(),
        inputs.clone(),
        intents.clone(),
        hashes,
        to_decimal128(tombstone_digests(load, state, columns, intents)?, len),
    ])
}

/// Hashes each row's declared columns, if there are stored rows or other inputs to compare the row with.
pub fn hashes(load: &LoadContext, columns: &[ArrayRef]) -> Result<ArrayRef> {
    let hashes = (load.surviving_rows().is_some() || load.has_doubtful_order)
        .then(|| row_hashes(&load.compared(columns)))
        .transpose()?;
    Ok(to_decimal128(hashes, columns[0].len()))
}

fn to_decimal128(values: Option<Vec<u128>>, len: usize) -> ArrayRef {
    match values {
        Some(values) => {
            Arc::new(Decimal128Array::from_iter_values(values.into_iter().map(u128::cast_signed)))
        }
        None => Arc::new(NullArray::new(len)),
    }
}

fn tagged(rows: &RecordBatch) -> Result<(&[ArrayRef], &[ArrayRef; 3])> {
    rows.columns()
        .split_last_chunk()
        .ok_or_else(|| Error::internal("rows came to a merge without their tags"))
}

pub(super) fn int64_values(column: &ArrayRef) -> &[i64] {
    column.as_primitive::<Int64Type>().values()
}

/// Computes the key digests, which are needed to look up tombstones or to write one.
fn tombstone_digests(
    load: &LoadContext,
    state: &MergeState,
    columns: &[ArrayRef],
    intents: &ArrayRef,
) -> Result<Option<Vec<u128>>> {
    let reads_tombstones = !state.tombstones.is_empty();
    let mut digest = digests(columns, &load.table.key);
    let writes_tombstones =
        load.table.plan.version_column().is_some() && load.table.plan.delete_when.is_some();
    let of_row = |(row, intent)| {
        if reads_tombstones || intent == Intent::Delete {
            digest(row).map(u128::from_le_bytes)
        } else {
            Ok(0)
        }
    };
    (reads_tombstones || writes_tombstones)
        .then(|| Intent::all(intents).enumerate().map(of_row).collect())
        .transpose()
}
