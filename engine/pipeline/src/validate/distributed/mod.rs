//! Keys that are decided apart from their rows, in a run that is spread over several tasks.
//!
//! Each task reads its rows once for their keys alone. Rows that could meet go to one [`Bench`], which puts
//! them through the same arbiter as a single process would. Its [`KeyRulings`] come back for the second reading.

mod key_batch;
mod key_partition;
mod stored;
mod task;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{UInt8Type, UInt32Type};
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::partitioned_spill::{ByPosition, exactly, numbers};
use xxhash_rust::xxh3::Xxh3Default;

pub use self::key_batch::KeyColumns;
pub use self::key_partition::Bench;
pub use self::stored::StoredClaims;
pub use self::task::Counted;
use super::registry::Roster;
use super::validated::{Cause, Judged};
use crate::context::Job;

/// Why a row fails a key, by the code in a ruling.
const CAUSES: [Cause; 3] =
    [Cause::Unmet, Cause::Taken { by_stored: false }, Cause::Taken { by_stored: true }];

/// The key failures of one task's rows.
pub struct KeyRulings {
    /// A row's number in the task, the check, and its place among [`CAUSES`].
    failures: ByPosition<3>,
    /// The [`Trail`] of the rows that they are about.
    pub trail: (u64, u64),
}

impl KeyRulings {
    pub fn new(trail: (u64, u64)) -> Self {
        Self { failures: ByPosition::default(), trail }
    }

    /// Takes what a [`Bench`] found.
    pub fn add(&self, job: &Job, failures: RecordBatch) -> Result<()> {
        self.failures.put(&job.run.work.spool, exactly(failures.into_parts().1)?)
    }

    /// `first` is the number of the chunk's first row.
    pub(super) fn apply(&self, job: &Job, roster: &Roster, first: u64, judged: &mut Judged) -> Result<()> {
        let found = self.failures.within(&job.run.work.spool, first..first + judged.chunk.len() as u64)?;
        let Some([rows, checks, causes]) = found else { return Ok(()) };
        let (checks, causes) = (checks.as_primitive::<UInt32Type>(), causes.as_primitive::<UInt8Type>());
        for (at, row) in numbers(&rows).iter().enumerate() {
            let cause = CAUSES[usize::from(causes.value(at))].clone();
            judged.fail(roster, (row - first) as usize, checks.value(at) as usize, cause);
        }
        Ok(())
    }
}

/// How many rows were read, and a hash of their keys and of which had passed. Rulings go by a row's number, so
/// two readings must have the same. How the rows are cut into chunks does not matter.
#[derive(Default)]
pub(super) struct Trail {
    rows: u64,
    keys: Xxh3Default,
    dropped: Xxh3Default,
}

impl Trail {
    /// Gives the number of the chunk's first row.
    pub fn follow(&mut self, columns: &KeyColumns, judged: &Judged) -> Result<u64> {
        let first = self.rows;
        self.rows += judged.chunk.len() as u64;
        if !columns.all.is_empty() {
            self.keys.update(Keys::of(&judged.chunk.columns, &columns.all)?.bytes());
            (!&judged.accepted())
                .set_indices()
                .for_each(|row| self.dropped.update(&(first + row as u64).to_le_bytes()));
        }
        Ok(first)
    }

    pub fn end(&self) -> (u64, u64) {
        (self.rows, self.keys.digest() ^ self.dropped.digest().rotate_left(1))
    }
}
