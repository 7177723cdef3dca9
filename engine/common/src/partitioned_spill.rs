//! Spilled rows that are partitioned by hash or by range, so that one partition can be read alone.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{Decimal128Type, UInt64Type};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::keys::BloomFilter;
use crate::resources::ExecResources;
use crate::spill::{BatchCoalescer, SpillBuffer, SpillHandle, pick, unnamed};
use crate::workers::Cursor;

/// The positions that differ only in this many low bits share a partition.
const POSITION_BITS: u32 = 16;

#[derive(Default)]
struct SpillPartitions(Mutex<HashMap<u64, Vec<Arc<SpillHandle>>>>);

impl SpillPartitions {
    /// Spills rows, each to the partition that `partitions` yields for it. Rows keep their order.
    fn put(
        &self,
        spill_buffer: &SpillBuffer,
        columns: &[ArrayRef],
        partitions: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let mut rows = HashMap::<u64, Vec<u32>, foldhash::fast::RandomState>::default();
        partitions.zip(0..).for_each(|(partition, row)| rows.entry(partition).or_default().push(row));
        for (partition, rows) in rows {
            let handle = spill_buffer.put(&unnamed(pick(columns, rows.into_iter())?)?)?;
            self.0.lock().entry(partition).or_default().push(Arc::new(handle));
        }
        Ok(())
    }
}

/// Reads and concatenates spilled batches. Returns `None` if there are none.
fn concat_spilled<const N: usize>(
    spill_buffer: &SpillBuffer,
    handles: &[Arc<SpillHandle>],
) -> Result<Option<[ArrayRef; N]>> {
    let batches = handles.iter().map(|handle| spill_buffer.get(handle)).collect::<Result<Vec<_>>>()?;
    let Some(first) = batches.first() else { return Ok(None) };
    exactly(concat_batches(first.schema_ref(), &batches)?.columns().to_vec()).map(Some)
}

pub fn exactly<const N: usize>(columns: Vec<ArrayRef>) -> Result<[ArrayRef; N]> {
    columns.try_into().map_err(|_| Error::internal("a spill partition has the wrong number of columns"))
}

/// Spilled rows of `N` columns, of which the first is a key. They are in one bucket until `spread` is called.
#[derive(Default)]
pub struct HashPartitioned<const N: usize>(SpillPartitions);

impl<const N: usize> HashPartitioned<N> {
    pub fn put(&self, spill_buffer: &SpillBuffer, rows: &RecordBatch) -> Result<()> {
        let handle = spill_buffer.put(rows)?;
        self.0.0.lock().entry(0).or_default().push(Arc::new(handle));
        Ok(())
    }

    pub fn handles(&self) -> Vec<Arc<SpillHandle>> {
        self.0.0.lock().values().flatten().cloned().collect()
    }

    pub fn bytes(&self) -> usize {
        self.handles().iter().map(|handle| handle.bytes).sum()
    }

    /// Builds a Bloom filter of one column so far, which must hold keys or 128-bit hashes.
    pub fn filter(&self, resources: &ExecResources, column: usize, max_bytes: usize) -> Result<BloomFilter> {
        /// At this size, the false positive rate is below one in a thousand.
        const BYTES_PER_KEY: usize = 4;
        let handles = self.handles();
        let keys: usize = handles.iter().map(|handle| handle.rows).sum();
        let filter = BloomFilter::new((keys * BYTES_PER_KEY).min(max_bytes));
        resources.workers.each(handles.len(), async |at| {
            let rows = resources.spill_buffer.get(&handles[at])?;
            match rows.column(column).as_primitive_opt::<Decimal128Type>() {
                Some(hashes) => hashes.values().iter().for_each(|hash| filter.add(&hash.to_le_bytes())),
                None => {
                    rows.column(column).as_binary::<i32>().iter().flatten().for_each(|key| filter.add(key))
                }
            }
            Ok(())
        })?;
        Ok(filter)
    }

    /// Repartitions the rows into `buckets` buckets by the hash of their key.
    pub fn spread(&self, resources: &ExecResources, buckets: usize) -> Result<()> {
        if buckets == 1 {
            return Ok(());
        }
        let handles: Vec<_> = self.remove(0).into_iter().map(Some).map(Mutex::new).collect();
        let put = |batch: RecordBatch| {
            let keys = batch.column(0).as_binary::<i32>();
            let bucket = |row| xxh3_64(keys.value(row)) % buckets as u64;
            self.0.put(&resources.spill_buffer, batch.columns(), (0..batch.num_rows()).map(bucket))
        };
        let cursor = Cursor::default();
        let spread = resources.workers.each(resources.workers.size, async |_| {
            let mut coalescer = BatchCoalescer::up_to(usize::MAX, resources.bucket_bytes());
            while let Some(handle) = cursor.next_below(handles.len()).and_then(|at| handles[at].lock().take())
            {
                coalescer.add(resources.spill_buffer.get(&handle)?)?.map_or(Ok(()), put)?;
            }
            coalescer.take()?.map_or(Ok(()), put)
        });
        spread.map(drop)
    }

    pub fn take(&self, spill_buffer: &SpillBuffer, bucket: usize) -> Result<Option<[ArrayRef; N]>> {
        concat_spilled(spill_buffer, &self.remove(bucket))
    }

    pub fn remove(&self, bucket: usize) -> Vec<Arc<SpillHandle>> {
        self.0.0.lock().remove(&(bucket as u64)).unwrap_or_default()
    }
}

/// Spilled rows of `N` columns, of which the first is a position. They are looked up by range.
#[derive(Default)]
pub struct RangePartitioned<const N: usize>(SpillPartitions);

impl<const N: usize> RangePartitioned<N> {
    pub fn put(&self, spill_buffer: &SpillBuffer, columns: [ArrayRef; N]) -> Result<()> {
        let partitions = numbers(&columns[0]).iter().map(|position| position >> POSITION_BITS);
        self.0.put(spill_buffer, &columns, partitions)
    }

    /// Returns ascending ranges that cover all the rows. Each range is small enough to read at once.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut partitions: Vec<_> = self.0.0.lock().keys().copied().collect();
        partitions.sort_unstable();
        partitions
            .into_iter()
            .map(|partition| partition << POSITION_BITS..(partition + 1) << POSITION_BITS)
            .collect()
    }

    /// Returns the rows in `range`, sorted by position, or `None` if there are none.
    pub fn within(&self, spill_buffer: &SpillBuffer, range: Range<u64>) -> Result<Option<[ArrayRef; N]>> {
        let handles: Vec<_> = {
            let all = self.0.0.lock();
            let partitions = range.start >> POSITION_BITS..range.end.div_ceil(1 << POSITION_BITS);
            partitions.filter_map(|partition| all.get(&partition)).flatten().cloned().collect()
        };
        let Some(columns) = concat_spilled::<N>(spill_buffer, &handles)? else { return Ok(None) };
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
