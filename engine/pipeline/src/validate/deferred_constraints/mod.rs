//! Constraints that cannot be checked as the rows stream by, because a later row can change the answer: a foreign key
//! to the table itself, and unique keys among stored rows that the run may replace.
//!
//! [`DeferredConstraints`] buffers the chunks, in memory or in the spill buffer, and maps their keys to integers. Once
//! all input is read, the solver finds the failing rows, and the chunks are returned with their failures.

mod bits;
mod numberer;
mod numbering;
mod problem;
mod solve;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};
use ingestia_common::error::{Error, Result};
use ingestia_common::spill::{BufferReservation, SpillHandle, footprint, unnamed};
use ingestia_common::workers::OnceBarrier;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Check, Plan, Severity, Test};
use ingestia_sources::scan::OriginalRows;
use parking_lot::Mutex;

use self::numbering::{NumberedChunk, Numbering};
use self::solve::Failures;
use super::registry::CheckRegistry;
use super::rules::Rules;
use super::unique_constraints::UniqueConstraint;
use super::validated::ValidatedChunk;
use super::validator::Subject;
use crate::context::LoadContext;
use crate::merge::MergeState;

/// Each row has two numbers, which must fit in 32 bits.
const MOST_ROWS: usize = 2_000_000_000;

pub(super) fn is_needed(load: &LoadContext) -> bool {
    let plan = &load.table.plan;
    let contested = |constraint: &UniqueConstraint| {
        if plan.write_mode.upserts() {
            !constraint.per_file
        } else {
            load.table.plan.replaces_partitions() && constraint.meets_stored(load)
        }
    };
    plan.checks.iter().any(|check| parent_columns(plan, check).is_some())
        || UniqueConstraint::all(plan).iter().any(contested)
}

/// Returns the columns that a check references, if it is a foreign key to the table itself.
pub(super) fn parent_columns(plan: &Plan, check: &Check) -> Option<Vec<usize>> {
    let position =
        |name: &String| plan.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
    match &check.test {
        Test::ForeignKey { table, referenced, .. } if *table == plan.table => {
            referenced.iter().map(position).collect()
        }
        _ => None,
    }
}

pub(super) struct DeferredConstraints {
    load: Arc<LoadContext>,
    numbering: Numbering,
    /// The end of each chunk's row numbers. Rows are numbered in source order.
    ends: Mutex<Vec<u32>>,
    buffered: Mutex<Vec<(BufferedChunk, NumberedChunk)>>,
    resolved: OnceBarrier<ResolvedChunks>,
}

/// A buffered chunk. When it is spilled, its columns are followed by its lines, and by each row's JSON if any row may
/// be quarantined.
struct BufferedChunk {
    validated: ValidatedChunk,
    storage: ChunkStorage,
}

enum ChunkStorage {
    Memory { _reservation: BufferReservation },
    Spilled { slot: SpillHandle, columns: usize },
}

/// The chunks still to return, each with the number of its first row.
pub(super) struct ResolvedChunks {
    chunks: Mutex<std::vec::IntoIter<(BufferedChunk, u32)>>,
    failures: Vec<Failures>,
}

impl DeferredConstraints {
    pub fn new(load: Arc<LoadContext>, state: Arc<MergeState>, subject: Subject) -> Self {
        Self {
            numbering: Numbering::new(load.clone(), state, subject),
            ends: Mutex::default(),
            buffered: Mutex::default(),
            resolved: OnceBarrier::new(&load.run.resources.workers),
            load,
        }
    }

    /// Assigns a chunk's row numbers. Call this for each chunk in source order, before it is buffered.
    pub fn count(&self, validated: &ValidatedChunk) -> Result<()> {
        let mut ends = self.ends.lock();
        let end = ends.last().map_or(0, |&end| end as usize) + validated.chunk.len();
        if end > MOST_ROWS {
            let message = "one run takes at most 2 billion rows with `unique` in a merge or over partitions, or \
                           with a foreign key to the table itself";
            return Err(Error::usage(
                Diagnostic::error(Code::LimitExceeded, message).with_help("load fewer files at a time"),
            ));
        }
        ends.push(end as u32);
        Ok(())
    }

    pub fn buffer(&self, mut validated: ValidatedChunk) -> Result<()> {
        let plan = &self.load.table.plan;
        let spill_buffer = &self.load.run.resources.spill_buffer;
        let end = self.ends.lock()[validated.chunk.sequence as usize];
        let numbered = self.numbering.number(&validated, end - validated.chunk.len() as u32)?;
        // Reserve twice the size of the columns, to cover the source bytes that the chunk keeps alive.
        let storage = match spill_buffer.try_reserve(2 * footprint(&validated.chunk.columns)) {
            Some(_reservation) => ChunkStorage::Memory { _reservation },
            None => {
                let chunk = &mut validated.chunk;
                let mut columns = std::mem::take(&mut chunk.columns);
                let own = columns.len();
                columns.push(Arc::new(chunk.lines.clone()));
                let original =
                    std::mem::replace(&mut chunk.original, Arc::new(JsonRows(StringViewArray::new_null(0))));
                let mut severities =
                    plan.checks.iter().map(|check| check.severity).chain([plan.on_invalid_row]);
                // The sample of a malformed row shows the source record.
                let has_invalid = validated.valid.count_set_bits() < chunk.len();
                if has_invalid || severities.any(|severity| severity == Severity::Quarantine) {
                    columns.push(Arc::new(StringViewArray::from_iter_values(
                        (0..chunk.len()).map(|row| original.json(row)),
                    )));
                }
                chunk.lines = Int64Array::new_null(0);
                ChunkStorage::Spilled { slot: spill_buffer.put(&unnamed(columns)?)?, columns: own }
            }
        };
        self.buffered.lock().push((BufferedChunk { validated, storage }, numbered));
        Ok(())
    }

    /// Waits until all input is buffered, and solves the constraints.
    pub async fn resolve(&self, rules: &Rules) -> Result<&ResolvedChunks> {
        let solve = async {
            let mut buffered = std::mem::take(&mut *self.buffered.lock());
            buffered.sort_by_key(|(buffered, _)| buffered.validated.chunk.sequence);
            let (buffered, numbered): (Vec<_>, Vec<_>) = buffered.into_iter().unzip();
            let failures = solve::solve(&self.numbering.problem(&numbered, rules)?)?;
            let chunks = buffered.into_iter().zip(numbered.iter().map(|chunk| chunk.first));
            Ok(ResolvedChunks { chunks: Mutex::new(chunks.collect::<Vec<_>>().into_iter()), failures })
        };
        self.resolved.wait(&self.load.run.resources.workers, solve).await
    }
}

impl ResolvedChunks {
    pub fn next(&self, load: &LoadContext, registry: &CheckRegistry) -> Result<Option<ValidatedChunk>> {
        let Some((BufferedChunk { mut validated, storage }, first)) = self.chunks.lock().next() else {
            return Ok(None);
        };
        if let ChunkStorage::Spilled { slot, columns } = storage {
            let mut all: Vec<ArrayRef> = load.run.resources.spill_buffer.get(&slot)?.columns().to_vec();
            let more = all.split_off(columns);
            validated.chunk.lines = more[0].as_primitive().clone();
            if let Some(json) = more.get(1) {
                validated.chunk.original = Arc::new(JsonRows(json.as_string_view().clone()));
            }
            validated.chunk.columns = all;
        }
        for failures in &self.failures {
            for row in 0..validated.chunk.len() {
                if let Some(cause) = failures.cause(first + row as u32) {
                    validated.fail(registry, row, failures.check, cause);
                }
            }
        }
        Ok(Some(validated))
    }
}

struct JsonRows(StringViewArray);

impl OriginalRows for JsonRows {
    fn json(&self, row: usize) -> String {
        self.0.value(row).to_owned()
    }
}
