//! Checks the keys of one shuffle partition.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt8Array, UInt32Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::UInt32Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::partitioned_spill::numbers;
use ingestia_common::spill::unnamed;
use ingestia_sources::scan::Chunk;
use parking_lot::Mutex;

use super::key_batch::KeyColumns;
use crate::context::{LoadContext, RunFlags};
use crate::validate::registry::CheckRegistry;
use crate::validate::rules::Rules;
use crate::validate::state::ValidationState;
use crate::validate::unique_constraints::{SeenKeys, UniqueConstraint};
use crate::validate::uniqueness::UniquenessChecker;
use crate::validate::validated::{Cause, ValidatedChunk};
use crate::validate::validator::Subject;

/// Checks the key constraints on the key batches of one shuffle partition.
pub struct KeyPartitionChecker {
    load: Arc<LoadContext>,
    columns: KeyColumns,
    /// None if this task receives all rows, and so reads the stored keys itself.
    seen_keys: Option<Vec<SeenKeys>>,
}

impl KeyPartitionChecker {
    /// The load must have no task assignment, so that the uniqueness checker treats these rows as the whole input.
    pub fn new(load: Arc<LoadContext>) -> Self {
        let columns = KeyColumns::of(&load);
        let seen_keys = || {
            UniqueConstraint::all(&load.table.plan)
                .into_iter()
                .map(|constraint| SeenKeys::unread(constraint, &load))
                .collect()
        };
        Self { seen_keys: (!columns.shared.is_empty()).then(seen_keys), columns, load }
    }

    /// Adds the keys that [`super::StoredKeys`] read.
    pub fn add_stored(&mut self, rows: &RecordBatch) -> Result<()> {
        let Some(seen_keys) = &mut self.seen_keys else { return Ok(()) };
        let keys = rows.column(0).as_binary::<i32>();
        let constraints = rows.column(1).as_primitive::<UInt32Type>();
        (0..rows.num_rows())
            .try_for_each(|row| seen_keys[constraints.value(row) as usize].note_stored(keys.value(row)))
    }

    /// Checks `rows`, which are key batches in source order.
    ///
    /// `decided` receives each chunk, whose last two columns are positions and hashes; its accepted rows; and its
    /// failures, for [`super::KeyFailures::add`].
    pub async fn decide(
        self,
        state: &ValidationState,
        rows: impl Iterator<Item = Result<RecordBatch>> + Send,
        mut decided: impl FnMut(&Chunk, &BooleanBuffer, RecordBatch) -> Result<()>,
    ) -> Result<RunFlags> {
        let Self { load, columns, seen_keys } = self;
        let rules = Rules::new(load.table.plan.clone(), &load.run.environment)?;
        let registry = CheckRegistry::new(load.table.plan.clone());
        let uniqueness = match seen_keys {
            Some(seen_keys) => UniquenessChecker::streamed(seen_keys, load.clone(), Subject::Incoming),
            None => UniquenessChecker::new(load.clone(), state, Subject::Incoming),
        };
        let queue = Mutex::new((rows, VecDeque::new(), 0));
        let next = || {
            let (rows, ready, sequence) = &mut *queue.lock();
            let validated = loop {
                match ready.pop_front().ok_or_else(|| rows.next()) {
                    Ok(validated) => break Some(Ok(validated)),
                    Err(Some(Ok(rows))) => ready.extend(columns.chunks(&load, &rows, *sequence)),
                    Err(Some(Err(error))) => break Some(Err(error)),
                    Err(None) => break None,
                }
            };
            std::future::ready(
                validated.map(|validated| (std::mem::replace(sequence, *sequence + 1), validated)),
            )
        };
        let mut chunks = uniqueness.chunks(&rules, &registry, next);
        let mut flags = RunFlags::default();
        while let Some(validated) = chunks.try_next().await? {
            let severities =
                validated.failures.iter().map(|failure| validated.severities[failure.row as usize]);
            flags = severities.map(RunFlags::of_severity).fold(flags, RunFlags::union);
            decided(
                &validated.chunk,
                &validated.accepted(),
                key_failures(&validated, load.table.plan.columns.len())?,
            )?;
        }
        Ok(flags)
    }
}

fn key_failures(validated: &ValidatedChunk, positions: usize) -> Result<RecordBatch> {
    let positions = numbers(&validated.chunk.columns[positions]);
    let failures = || validated.failures.iter();
    let code =
        |cause: &Cause| if let Cause::Taken { by_stored } = cause { 1 + u8::from(*by_stored) } else { 0 };
    let columns: [ArrayRef; 3] = [
        Arc::new(UInt64Array::from_iter_values(failures().map(|failure| positions[failure.row as usize]))),
        Arc::new(UInt32Array::from_iter_values(failures().map(|failure| failure.check as u32))),
        Arc::new(UInt8Array::from_iter_values(failures().map(|failure| code(&failure.cause)))),
    ];
    unnamed(columns)
}
