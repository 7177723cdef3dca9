//! Keys that are decided apart from their rows, in a run that is spread over several tasks.
//!
//! Each task reads its rows once for their keys alone. Rows that could meet go to one [`KeyPartitionChecker`], which puts
//! them through the same arbiter as a single process would. Its [`KeyFailures`] come back for the second reading.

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

/// Why a row fails a key, by the code in a ruling.
const CAUSES: [Cause; 3] =
    [Cause::Unmet, Cause::Taken { by_stored: false }, Cause::Taken { by_stored: true }];

/// The key failures of one task's rows.
pub struct KeyFailures {
    /// A row's number in the task, the check, and its place among [`CAUSES`].
    failures: RangePartitioned<3>,
    /// The [`ScanChecksum`] of the rows that they are about.
    pub checksum: (u64, u64),
}

impl KeyFailures {
    pub fn new(checksum: (u64, u64)) -> Self {
        Self { failures: RangePartitioned::default(), checksum }
    }

    /// Takes what a [`KeyPartitionChecker`] found.
    pub fn add(&self, job: &LoadContext, failures: RecordBatch) -> Result<()> {
        self.failures.put(&job.run.resources.spill_buffer, exactly(failures.into_parts().1)?)
    }

    /// `first` is the number of the chunk's first row.
    pub(super) fn apply(
        &self,
        job: &LoadContext,
        registry: &CheckRegistry,
        first: u64,
        validated: &mut ValidatedChunk,
    ) -> Result<()> {
        let found = self
            .failures
            .within(&job.run.resources.spill_buffer, first..first + validated.chunk.len() as u64)?;
        let Some([rows, checks, causes]) = found else { return Ok(()) };
        let (checks, causes) = (checks.as_primitive::<UInt32Type>(), causes.as_primitive::<UInt8Type>());
        for (at, row) in numbers(&rows).iter().enumerate() {
            let cause = CAUSES[usize::from(causes.value(at))].clone();
            validated.fail(registry, (row - first) as usize, checks.value(at) as usize, cause);
        }
        Ok(())
    }
}

/// How many rows were read, and a hash of their keys and of which had passed. Rulings go by a row's number, so
/// two readings must have the same. How the rows are cut into chunks does not matter.
#[derive(Default)]
pub(super) struct ScanChecksum {
    rows: u64,
    keys: Xxh3Default,
    dropped: Xxh3Default,
}

impl ScanChecksum {
    /// Gives the number of the chunk's first row.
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
