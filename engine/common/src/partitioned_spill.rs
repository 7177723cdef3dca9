//! Rows in the spool, sorted onto shelves so that a part of them can be taken alone.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::UInt64Type;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::keys::BloomFilter;
use crate::resources::ExecResources;
use crate::spill::{BatchCoalescer, SpillBuffer, SpillHandle, pick, unnamed};
use crate::workers::Cursor;

/// Consecutive positions share a shelf.
const POSITION_BITS: u32 = 16;

#[derive(Default)]
struct SpillPartitions(Mutex<HashMap<u64, Vec<Arc<SpillHandle>>>>);

impl SpillPartitions {
    /// `shelves` has one for each row. Rows keep their order.
    fn put(
        &self,
        spill_buffer: &SpillBuffer,
        columns: &[ArrayRef],
        shelves: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let mut rows = HashMap::<u64, Vec<u32>, foldhash::fast::RandomState>::default();
        shelves.zip(0..).for_each(|(row_index, row)| rows.entry(row_index).or_default().push(row));
        for (row_index, rows) in rows {
            let slot = spill_buffer.put(&unnamed(pick(columns, rows.into_iter())?)?)?;
            self.0.lock().entry(row_index).or_default().push(Arc::new(slot));
        }
        Ok(())
    }
}

/// None if there is no row.
fn joined<const N: usize>(
    spill_buffer: &SpillBuffer,
    slots: &[Arc<SpillHandle>],
) -> Result<Option<[ArrayRef; N]>> {
    let batches = slots.iter().map(|slot| spill_buffer.get(slot)).collect::<Result<Vec<_>>>()?;
    let Some(first) = batches.first() else { return Ok(None) };
    exactly(concat_batches(first.schema_ref(), &batches)?.columns().to_vec()).map(Some)
}

pub fn exactly<const N: usize>(columns: Vec<ArrayRef>) -> Result<[ArrayRef; N]> {
    columns.try_into().map_err(|_| Error::internal("a shelf holds other columns"))
}

/// Rows whose first column is a key. They are in one bucket until they are spread over more.
#[derive(Default)]
pub struct HashPartitioned<const N: usize>(SpillPartitions);

impl<const N: usize> HashPartitioned<N> {
    pub fn put(&self, spill_buffer: &SpillBuffer, rows: &RecordBatch) -> Result<()> {
        let slot = spill_buffer.put(rows)?;
        self.0.0.lock().entry(0).or_default().push(Arc::new(slot));
        Ok(())
    }

    pub fn slots(&self) -> Vec<Arc<SpillHandle>> {
        self.0.0.lock().values().flatten().cloned().collect()
    }

    pub fn bytes(&self) -> usize {
        self.slots().iter().map(|slot| slot.bytes).sum()
    }

    /// A filter of the keys so far.
    pub fn filter(&self, work: &ExecResources, most_bytes: usize) -> Result<BloomFilter> {
        /// With this many, fewer than one key in a thousand passes by chance.
        const BYTES_PER_KEY: usize = 4;
        let slots = self.slots();
        let keys: usize = slots.iter().map(|slot| slot.rows).sum();
        let filter = BloomFilter::new((keys * BYTES_PER_KEY).min(most_bytes));
        work.workers.each(slots.len(), async |at| {
            let rows = work.spill_buffer.get(&slots[at])?;
            rows.column(0).as_binary::<i32>().iter().flatten().for_each(|key| filter.add(key));
            Ok(())
        })?;
        Ok(filter)
    }

    /// Puts each key in one of these many buckets.
    pub fn spread(&self, work: &ExecResources, buckets: usize) -> Result<()> {
        if buckets == 1 {
            return Ok(());
        }
        let slots: Vec<_> = self.remove(0).into_iter().map(Some).map(Mutex::new).collect();
        let put = |batch: RecordBatch| {
            let keys = batch.column(0).as_binary::<i32>();
            let bucket = |row| xxh3_64(keys.value(row)) % buckets as u64;
            self.0.put(&work.spill_buffer, batch.columns(), (0..batch.num_rows()).map(bucket))
        };
        let cursor = Cursor::default();
        let spread = work.workers.each(work.workers.size, async |_| {
            let mut gathered = BatchCoalescer::up_to(usize::MAX, work.bucket_bytes());
            while let Some(slot) = cursor.next_below(slots.len()).and_then(|at| slots[at].lock().take()) {
                gathered.add(work.spill_buffer.get(&slot)?)?.map_or(Ok(()), put)?;
            }
            gathered.take()?.map_or(Ok(()), put)
        });
        spread.map(drop)
    }

    pub fn take(&self, spill_buffer: &SpillBuffer, bucket: usize) -> Result<Option<[ArrayRef; N]>> {
        joined(spill_buffer, &self.remove(bucket))
    }

    pub fn remove(&self, bucket: usize) -> Vec<Arc<SpillHandle>> {
        self.0.0.lock().remove(&(bucket as u64)).unwrap_or_default()
    }
}

/// Rows whose first column is a position, to be looked up by range.
#[derive(Default)]
pub struct RangePartitioned<const N: usize>(SpillPartitions);

impl<const N: usize> RangePartitioned<N> {
    pub fn put(&self, spill_buffer: &SpillBuffer, columns: [ArrayRef; N]) -> Result<()> {
        let shelves = numbers(&columns[0]).iter().map(|position| position >> POSITION_BITS);
        self.0.put(spill_buffer, &columns, shelves)
    }

    /// In order: ranges that hold all the rows, each of which is small enough to take at once.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut shelves: Vec<_> = self.0.0.lock().keys().copied().collect();
        shelves.sort_unstable();
        shelves
            .into_iter()
            .map(|row_index| row_index << POSITION_BITS..(row_index + 1) << POSITION_BITS)
            .collect()
    }

    /// In order of position. None if there is no row.
    pub fn within(&self, spill_buffer: &SpillBuffer, range: Range<u64>) -> Result<Option<[ArrayRef; N]>> {
        let slots: Vec<_> = {
            let (all, shelves) =
                (self.0.0.lock(), range.start >> POSITION_BITS..range.end.div_ceil(1 << POSITION_BITS));
            shelves.filter_map(|row_index| all.get(&row_index)).flatten().cloned().collect()
        };
        let Some(columns) = joined::<N>(spill_buffer, &slots)? else { return Ok(None) };
        let mut rows: Vec<_> =
            numbers(&columns[0]).iter().zip(0..).filter(|(at, _)| range.contains(at)).collect();
        rows.sort_unstable();
        let picked = pick(&columns, rows.iter().map(|(_, row)| *row))?;
        Ok(Some(exactly(picked)?).filter(|_| !rows.is_empty()))
    }
}

pub fn numbers(column: &ArrayRef) -> &[u64] {
    column.as_primitive::<UInt64Type>().values()
}
