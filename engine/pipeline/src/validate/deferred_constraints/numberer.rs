//! Maps equal keys to one number, a bucket at a time: the least position at which an incoming row has the key.
//!
//! So consecutive rows mostly get consecutive numbers, and spilled lists are read sequentially.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::concat;
use arrow::datatypes::UInt32Type;
use ingestia_common::error::Result;
use ingestia_common::keys::{BloomFilter, KeyIndex, Keys, ranks};
use ingestia_common::partitioned_spill::{HashPartitioned, RangePartitioned, numbers};
use ingestia_common::resources::ExecResources;
use ingestia_common::spill::{BatchCoalescer, SpillHandle, pick, unnamed};

/// Positions below this belong to incoming rows.
pub(super) const STORED: u64 = 1 << 32;

/// Collects the entries to number. Each entry has a key, a position and a version.
#[derive(Default)]
pub(super) struct Numberer(HashPartitioned<3>);

/// A numbered entry, whose key some incoming row has.
pub struct Entry {
    pub position: u64,
    pub number: u32,
    /// The rank of the entry's version among the versions of its key.
    pub rank: u32,
}

pub(super) struct Entries(RangePartitioned<3>);

impl Numberer {
    pub fn add(
        &self,
        resources: &ExecResources,
        keys: Keys,
        versions: Option<&ArrayRef>,
        rows: impl Iterator<Item = usize>,
        position: impl Fn(u64) -> u64,
    ) -> Result<()> {
        let rows: Vec<_> = rows.map(|row| row as u32).collect();
        if rows.is_empty() {
            return Ok(());
        }
        let versions = versions.cloned().unwrap_or_else(|| Arc::new(NullArray::new(keys.len())));
        let mut columns = pick(&[keys.into_array(), versions], rows.iter().copied())?;
        columns
            .insert(1, Arc::new(UInt64Array::from_iter_values(rows.iter().map(|&row| position(row.into())))));
        self.0.put(&resources.spill_buffer, &unnamed(columns)?)
    }

    pub fn filter(&self, resources: &ExecResources, most_bytes: usize) -> Result<BloomFilter> {
        self.0.filter(resources, 0, most_bytes)
    }

    pub fn finish(&self, resources: &ExecResources) -> Result<Entries> {
        let entries = Entries(RangePartitioned::default());
        let buckets = resources.buckets_for(self.0.bytes());
        self.0.spread(resources, buckets)?;
        resources.workers.each(buckets, async |bucket| entries.add(resources, &self.0.remove(bucket)))?;
        Ok(entries)
    }
}

impl Entries {
    /// Numbers one bucket. It is read one spilled batch at a time, since a single key may make it arbitrarily large.
    fn add(&self, resources: &ExecResources, bucket: &[Arc<SpillHandle>]) -> Result<()> {
        let mut index = KeyIndex::default();
        let mut least = Vec::<u64>::new();
        let mut versions = Vec::new();
        for slot in bucket {
            let rows = resources.spill_buffer.get(slot)?;
            for (key, &position) in
                rows.column(0).as_binary::<i32>().iter().flatten().zip(numbers(rows.column(1)))
            {
                match least.get_mut(index.intern(key) as usize) {
                    Some(least) => *least = position.min(*least),
                    None => least.push(position),
                }
            }
            versions.extend(Some(rows.column(2).clone()).filter(|column| !column.data_type().is_null()));
        }
        let versions: Vec<&dyn Array> = versions.iter().map(AsRef::as_ref).collect();
        let mut ranks =
            if versions.is_empty() { Vec::new() } else { ranks(&concat(&versions)?)? }.into_iter();
        let put = |rows: RecordBatch| {
            self.0.put(&resources.spill_buffer, [0, 1, 2].map(|at| rows.column(at).clone()))
        };
        let mut coalescer = BatchCoalescer::up_to(1 << 20, resources.keys() / resources.workers.size / 4);
        for slot in bucket {
            let rows = resources.spill_buffer.get(slot)?;
            let mut positions = Vec::new();
            let mut given = Vec::new();
            let mut ranked = Vec::new();
            for (key, &position) in
                rows.column(0).as_binary::<i32>().iter().flatten().zip(numbers(rows.column(1)))
            {
                let rank = ranks.next().unwrap_or(0);
                if let Ok(number) = u32::try_from(least[index.intern(key) as usize]) {
                    positions.push(position);
                    given.push(number);
                    ranked.push(rank);
                }
            }
            let columns: [ArrayRef; 3] = [
                Arc::new(UInt64Array::from(positions)),
                Arc::new(UInt32Array::from(given)),
                Arc::new(UInt32Array::from(ranked)),
            ];
            coalescer.add(unnamed(columns)?)?.map_or(Ok(()), put)?;
        }
        coalescer.take()?.map_or(Ok(()), put)
    }

    /// Returns the position ranges in order. Those of incoming rows come first.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.0.ranges()
    }

    /// Returns the entries in `range`, in order of position.
    pub fn within(&self, resources: &ExecResources, range: Range<u64>) -> Result<Vec<Entry>> {
        let Some([positions, given, ranks]) = self.0.within(&resources.spill_buffer, range)? else {
            return Ok(Vec::new());
        };
        let [given, ranks] = [&given, &ranks].map(|column| column.as_primitive::<UInt32Type>().values());
        let entry = |(at, &position): (usize, &u64)| Entry { position, number: given[at], rank: ranks[at] };
        Ok(numbers(&positions).iter().enumerate().map(entry).collect())
    }
}
