//! Checks keys separately from their rows, in a distributed run.
//!
//! Each task first reads its rows for their keys alone. Rows that could conflict are shuffled to one
//! [`KeyPartitionChecker`], which runs the same uniqueness checker as a single process. The resulting [`KeyFailures`]
//! are applied during the second read.

mod key_batch;
mod key_partition;
mod stored;
mod task;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{UInt8Type, UInt32Type};
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::partitioned_spill::{RangePartitioned, exactly, numbers};
use xxhash_rust::xxh3::Xxh3Default;

pub use self::key_batch::KeyColumns;
pub use self::key_partition::KeyPartitionChecker;
pub use self::stored::StoredKeys;
pub use self::task::TaskStats;
use super::registry::CheckRegistry;
use super::validated::{Cause, ValidatedChunk};
use crate::context::LoadContext;

/// The causes of a key failure, indexed by the code that is sent between tasks.
const CAUSES: [Cause; 3] =
    [Cause::Unmet, Cause::Taken { by_stored: false }, Cause::Taken { by_stored: true }];

/// The key failures of one task's rows.
pub struct KeyFailures {
    /// A row's number in the task, the check's index, and an index into [`CAUSES`].
    failures: RangePartitioned<3>,
    /// The `ScanChecksum` of the rows that the failures refer to.
    pub checksum: (u64, u64),
}

impl KeyFailures {
    pub fn new(checksum: (u64, u64)) -> Self {
        Self { failures: RangePartitioned::default(), checksum }
    }

    /// Adds the failures that a [`KeyPartitionChecker`] found.
    pub fn add(&self, load: &LoadContext, failures: RecordBatch) -> Result<()> {
        self.failures.put(&load.run.resources.spill_buffer, exactly(failures.into_parts().1)?)
    }

    /// `first` is the number of the chunk's first row.
    pub(super) fn apply(
        &self,
        load: &LoadContext,
        registry: &CheckRegistry,
        first: u64,
        validated: &mut ValidatedChunk,
    ) -> Result<()> {
        let found = self
            .failures
            .within(&load.run.resources.spill_buffer, first..first + validated.chunk.len() as u64)?;
        let Some([rows, checks, causes]) = found else { return Ok(()) };
        let checks = checks.as_primitive::<UInt32Type>();
        let causes = causes.as_primitive::<UInt8Type>();
        for (at, row) in numbers(&rows).iter().enumerate() {
            let cause = CAUSES[usize::from(causes.value(at))].clone();
            validated.fail(registry, (row - first) as usize, checks.value(at) as usize, cause);
        }
        Ok(())
    }
}

/// The number of rows read, and a hash of their keys and of which rows were accepted.
///
/// Key failures refer to rows by number, so both reads must have the same checksum. It does not depend on how the rows
/// are split into chunks.
#[derive(Default)]
pub(super) struct ScanChecksum {
    rows: u64,
    keys: Xxh3Default,
    dropped: Xxh3Default,
}

impl ScanChecksum {
    /// Adds a chunk, and returns the number of its first row.
    pub fn follow(&mut self, columns: &KeyColumns, validated: &ValidatedChunk) -> Result<u64> {
        let first = self.rows;
        self.rows += validated.chunk.len() as u64;
        if !columns.all.is_empty() {
            self.keys.update(Keys::of(&validated.chunk.columns, &columns.all)?.bytes());
            (!&validated.accepted())
                .set_indices()
                .for_each(|row| self.dropped.update(&(first + row as u64).to_le_bytes()));
        }
        Ok(first)
    }

    pub fn end(&self) -> (u64, u64) {
        (self.rows, self.keys.digest() ^ self.dropped.digest().rotate_left(1))
    }
}
