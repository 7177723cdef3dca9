//! The accepted rows of a merge: their values in the spool, and their keys and versions in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int8Type, Int64Type};
use ingestia_core::types::DataType;

use crate::error::Result;
use crate::job::Job;
use crate::keys::{KeyIndex, Keys, row_hashes};
use crate::lake::{Bounds, Field};
use crate::layout::SOURCE_LINE;
use crate::ledger::{Digest, digests};
use crate::source::Chunk;
use crate::work::{Slot, compact};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Upsert,
    Delete,
    /// A failed row of a snapshot. It changes nothing, but its key is not missing.
    Present,
    /// A row that was held back while a later one was loaded. It is superseded.
    Overtaken,
}

const INTENTS: [Intent; 3] = [Intent::Upsert, Intent::Delete, Intent::Present];

/// The columns that follow a row's own on its way to a merge.
pub(crate) fn tag_fields() -> [Field; 3] {
    [
        Field::new("_chunk", DataType::BigInt),
        Field::new("_input", DataType::BigInt),
        Field::new("_intent", DataType::TinyInt),
    ]
}

pub(crate) fn tags(chunk: &Chunk, accepted: &BooleanBuffer) -> [ArrayRef; 3] {
    let intent = |row| match &chunk.deletes {
        _ if !accepted.value(row) => Intent::Present,
        Some(deletes) if deletes.value(row) => Intent::Delete,
        _ => Intent::Upsert,
    };
    [
        Arc::new(Int64Array::from_value(chunk.sequence as i64, chunk.len())),
        Arc::new(Int64Array::from_value(chunk.file as i64, chunk.len())),
        Arc::new(Int8Array::from_iter_values((0..chunk.len()).map(|row| intent(row) as i8))),
    ]
}

/// One chunk's rows.
pub(super) struct Piece {
    sequence: i64,
    input: u32,
    slot: Slot,
    keys: Keys,
    bounds: Vec<(usize, Bounds)>,
    intents: Vec<Intent>,
    versions: Option<ArrayRef>,
    hashes: Vec<u128>,
    digests: Vec<Digest>,
}

impl Piece {
    pub fn spool(job: &Job, batch: &RecordBatch) -> Result<Option<Self>> {
        let Some((columns, [chunk, input, intents])) =
            batch.columns().split_last_chunk().filter(|_| batch.num_rows() > 0)
        else {
            return Ok(None);
        };
        let input = input.as_primitive::<Int64Type>().value(0) as usize;
        let mut intents: Vec<_> =
            intents.as_primitive::<Int8Type>().values().iter().map(|&code| INTENTS[code as usize]).collect();
        if let Some(later) = &job.later {
            let lines = job.layout.position(SOURCE_LINE).map(|at| columns[at].as_primitive());
            later
                .overtaken(job, input, columns, lines)?
                .into_iter()
                .for_each(|row| intents[row] = Intent::Overtaken);
        }
        let versions = job.plan.version_column().map(|at| compact(&columns[at]));
        let mut digest = digests(columns, &job.key);
        // A key's hash is needed to look for its tombstones, or to leave one.
        let digests = match (job.tombstones.is_empty(), versions.is_some() && job.plan.delete_when.is_some())
        {
            (true, false) => Ok(Vec::new()),
            (none_stored, _) => (intents.iter().enumerate())
                .map(
                    |(row, intent)| {
                        if none_stored && *intent != Intent::Delete { Ok([0; 16]) } else { digest(row) }
                    },
                )
                .collect(),
        };
        Ok(Some(Self {
            sequence: chunk.as_primitive::<Int64Type>().value(0),
            input: input as u32,
            slot: job.work.spool.put(&batch.project(&Vec::from_iter(0..columns.len()))?)?,
            keys: Keys::of(columns, &job.key)?,
            bounds: job.key.iter().map(|&at| (at, Bounds::of_array(&columns[at]))).collect(),
            hashes: if job.survivors().is_some() {
                row_hashes(&columns[..job.plan.columns.len()])?
            } else {
                Vec::new()
            },
            digests: digests?,
            intents,
            versions,
        }))
    }
}

/// All the rows, numbered in source order.
#[derive(Default)]
pub(super) struct Incoming {
    /// Each piece, and the number of its first row.
    pub slots: Vec<(Slot, usize)>,
    /// The range of each piece's keys.
    pub bounds: Vec<Vec<(usize, Bounds)>>,
    pub versions: Vec<ArrayRef>,
    pub rows: Vec<Row>,
    /// Of the declared columns. Empty when there is no stored row to compare with.
    pub hashes: Vec<u128>,
    /// Empty when the table has no use for tombstones.
    pub digests: Vec<Digest>,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub key: u32,
    pub input: u32,
    pub intent: Intent,
}

impl Incoming {
    pub fn gather(mut pieces: Vec<Piece>) -> Result<(Self, KeyIndex)> {
        pieces.sort_by_key(|piece| piece.sequence);
        let (mut all, mut keys) = (Self::default(), KeyIndex::default());
        for piece in pieces {
            all.slots.push((piece.slot, all.rows.len()));
            let row =
                |(row, intent)| Row { key: keys.intern(piece.keys.get(row)), input: piece.input, intent };
            all.rows.extend(piece.intents.into_iter().enumerate().map(row));
            all.bounds.push(piece.bounds);
            all.versions.extend(piece.versions);
            all.hashes.extend(piece.hashes);
            all.digests.extend(piece.digests);
        }
        keys.prepare_for_lookups();
        Ok((all, keys))
    }

    pub fn pieces(&self) -> usize {
        self.slots.len()
    }
}
