//! An exact set of keys of any size, which spills to sorted runs on disk when it outgrows its memory.
//!
//! Ascending keys form a single run, which is seldom read again. For other keys, a Bloom filter avoids most reads, and
//! merging keeps the number of runs small.

use arrow::buffer::BooleanBuffer;
use datafusion::execution::memory_pool::MemoryReservation;

use super::Keys;
use super::filter::BloomFilter;
use super::index::KeyIndex;
use super::run::{Appender, Block, Run};
use crate::error::Result;

/// This many runs of about one size are merged.
const MERGED_RUNS: usize = 4;

/// Reading a block takes about as long as putting this many keys in the filter.
const KEYS_PER_READ: usize = 64;

/// A growing set of keys with a memory budget.
pub struct KeySet {
    budget: usize,
    reservation: MemoryReservation,
    in_memory: KeyIndex,
    /// The spilled runs, larger ones first.
    runs: Vec<Run>,
    /// The block that was last read from each run.
    blocks: Vec<Block>,
    /// A filter over all the runs. It is built once the reads so far have cost as much as building it.
    filter: Option<BloomFilter>,
    reads: usize,
}

impl KeySet {
    pub fn new(budget: usize, reservation: MemoryReservation) -> Self {
        Self {
            budget,
            reservation,
            in_memory: KeyIndex::default(),
            runs: Vec::new(),
            blocks: Vec::new(),
            filter: None,
            reads: 0,
        }
    }

    /// Pre-sizes a new set for this many keys, as far as its budget allows.
    pub fn expecting(self, keys: usize) -> Self {
        /// About what a short key takes.
        const KEY_BYTES: usize = 64;
        Self { in_memory: KeyIndex::expecting(keys.min(self.budget / KEY_BYTES)), ..self }
    }

    #[inline]
    pub fn contains(&mut self, key: &[u8]) -> Result<bool> {
        Ok(self.in_memory.probe(key).is_some() || (!self.runs.is_empty() && self.is_on_disk(key)?))
    }

    /// See [`KeyIndex::prefetch`].
    #[inline]
    pub fn prefetch(&self, keys: &Keys, row: usize) {
        self.in_memory.prefetch(keys, row);
    }

    #[inline]
    pub fn insert(&mut self, key: &[u8]) -> Result<()> {
        self.in_memory.intern(key);
        self.make_room()
    }

    /// Inserts the keys of some rows.
    pub fn extend(&mut self, keys: &Keys, rows: &BooleanBuffer) -> Result<()> {
        rows.set_indices().try_for_each(|row| {
            self.prefetch(keys, row);
            self.insert(keys.get(row))
        })
    }

    /// Adds a key unless the set has it. Returns whether the key is new.
    #[inline]
    pub fn add_if_new(&mut self, key: &[u8]) -> Result<bool> {
        if !self.runs.is_empty() && self.is_on_disk(key)? {
            return Ok(false);
        }
        let next = self.in_memory.len();
        let is_new = self.in_memory.intern(key) as usize == next;
        self.make_room().map(|()| is_new)
    }

    /// Freezes the set, so that any number of threads can look keys up.
    pub fn finish(mut self) -> Result<FrozenKeySet> {
        if self.runs.is_empty() {
            self.in_memory.prepare_for_lookups();
            return Ok(FrozenKeySet {
                storage: KeyStorage::Memory(self.in_memory),
                _reservation: self.reservation,
            });
        }
        self.spill()?;
        self.merge_from(0)?;
        self.reservation.free();
        Ok(FrozenKeySet { storage: KeyStorage::Disk(self.runs.remove(0)), _reservation: self.reservation })
    }

    #[inline]
    fn make_room(&mut self) -> Result<()> {
        if self.in_memory.memory() > self.reservation.size() { self.grow() } else { Ok(()) }
    }

    /// Reserves memory ahead of need, so that the memory pool is seldom called. Spills once the budget is used up.
    #[cold]
    fn grow(&mut self) -> Result<()> {
        // The last third of the budget is for the Bloom filter.
        let used = self.in_memory.memory();
        let most = self.budget - self.budget / 3;
        self.reservation.resize((used + used / 8).min(most));
        if used > most { self.spill() } else { Ok(()) }
    }

    fn is_on_disk(&mut self, key: &[u8]) -> Result<bool> {
        if self.filter.as_ref().is_some_and(|filter| !filter.may_contain(key)) {
            return Ok(false);
        }
        for (run, block) in self.runs.iter().zip(&mut self.blocks).filter(|(run, _)| run.may_contain(key)) {
            if run.contains(block, key)? {
                return Ok(true);
            }
            self.reads += 1;
        }
        if self.filter.is_none() && self.reads * KEYS_PER_READ > self.runs.iter().map(|run| run.len).sum() {
            let filter = BloomFilter::new(self.budget / 3);
            for run in self.runs.chunks(1) {
                Run::merge(run, |key| {
                    filter.add(key);
                    Ok(())
                })?;
            }
            self.filter = Some(filter);
        }
        Ok(false)
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let mut appender = None;
        std::mem::take(&mut self.in_memory).for_each_in_order(|key| {
            self.filter.iter().for_each(|filter| filter.add(key));
            let begin = || Appender::to(self.runs.pop_if(|run| run.ends_before(key)).unwrap_or_default());
            appender.get_or_insert_with(begin).push(key)
        })?;
        self.runs.extend(appender.map(Appender::finish).transpose()?);
        while let Some(from) = self.runs.len().checked_sub(MERGED_RUNS)
            && self.runs[from].len < self.runs[from + 1..].iter().map(|run| run.len).sum()
        {
            self.merge_from(from)?;
        }
        self.blocks = self.runs.iter().map(|_| Block::default()).collect();
        Ok(())
    }

    fn merge_from(&mut self, from: usize) -> Result<()> {
        if self.runs.len() - from > 1 {
            let mut merged = Appender::default();
            Run::merge(&self.runs.split_off(from), |key| merged.push(key))?;
            self.runs.push(merged.finish()?);
        }
        Ok(())
    }
}

/// A read-only set of keys, in memory or on disk.
pub struct FrozenKeySet {
    storage: KeyStorage,
    _reservation: MemoryReservation,
}

enum KeyStorage {
    Memory(KeyIndex),
    Disk(Run),
}

/// One thread's cursor into a [`FrozenKeySet`]. Each lookup first tries near the last key that was found.
pub struct Finder<'a> {
    known: &'a FrozenKeySet,
    last: u32,
    block: Block,
}

impl FrozenKeySet {
    pub fn finder(&self) -> Finder<'_> {
        Finder { known: self, last: 0, block: Block::default() }
    }
}

impl Finder<'_> {
    #[inline]
    pub fn finds(&mut self, key: &[u8]) -> Result<bool> {
        match &self.known.storage {
            KeyStorage::Memory(index) => {
                Ok(index.find_near(key, self.last).inspect(|&id| self.last = id).is_some())
            }
            KeyStorage::Disk(run) => run.contains(&mut self.block, key),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn it_holds_what_a_set_in_memory_does_at_any_budget() {
        for seed in 0..24 {
            let mut random = fastrand::Rng::with_seed(seed);
            let budget = [600, 20_000, 200_000, usize::MAX][seed as usize % 4];
            let mut set = KeySet::new(budget, crate::resources::MemoryBudget::new(None).reserve("test"));
            let mut model = HashSet::new();
            let disorder = [0, 5, 1000][seed as usize % 3];
            let longest = random.choice([1, 3, 150]).unwrap();
            let key = |number: u32| [&number.to_be_bytes()[..], &vec![0; number as usize % longest]].concat();
            for step in 0..6000 {
                let key =
                    key(if random.u32(0..1000) < disorder { random.u32(0..=step * 2) } else { step * 2 });
                assert_eq!(set.contains(&key).unwrap(), model.contains(&key), "seed {seed}");
                match step % 2 {
                    0 => assert_eq!(set.add_if_new(&key).unwrap(), model.insert(key), "seed {seed}"),
                    _ => set.insert(&key).map(|()| _ = model.insert(key)).unwrap(),
                }
                assert!(set.in_memory.memory() <= budget && set.runs.len() < 20, "seed {seed}");
            }
            assert!(
                disorder > 0 || (set.runs.len() <= 1 && set.reads == 0),
                "ascending keys need no reading"
            );
            assert!(disorder < 1000 || set.runs.is_empty() || set.filter.is_some(), "seed {seed}");
            let known = set.finish().unwrap();
            let mut finder = known.finder();
            for number in (0..12_100).chain((0..2000).map(|_| random.u32(0..12_100))) {
                assert_eq!(finder.finds(&key(number)).unwrap(), model.contains(&key(number)), "seed {seed}");
            }
        }
    }
}
