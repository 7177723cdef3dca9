//! An exact in-memory set of keys.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::Keys;
use super::arena::{Arena, order, search};
use super::slots::Slots;

/// How many rows ahead of its lookup a key's slot is fetched.
const PREFETCH_ROWS: usize = 24;

/// A set of keys that assigns ids in insertion order.
///
/// While keys arrive in ascending order, as they often do in exports, the index is only a sorted list. The hash table
/// is built when that order breaks, or when binary searches cost more than building it.
#[derive(Default)]
pub struct KeyIndex {
    keys: Arena,
    table: Option<Slots>,
    searches: usize,
    /// The initial capacity of the hash table.
    expected: usize,
    hasher: RandomState,
}

impl KeyIndex {
    pub fn expecting(expected: usize) -> Self {
        Self { expected, ..Self::default() }
    }

    #[inline(always)]
    fn is(&self, id: u32, key: &[u8]) -> bool {
        order(self.keys.get(id), key).is_eq()
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u32 {
        let hash = self.hasher.hash_one(key);
        (hash ^ hash >> 32) as u32
    }

    pub fn len(&self) -> usize {
        self.keys.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the peak bytes that the index needs while it grows, is hashed or is sorted.
    #[inline]
    pub fn memory(&self) -> usize {
        2 * self.keys.bytes() + 36 * self.keys.len
    }

    pub fn for_each_in_order<E>(mut self, mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let keys = &self.keys;
        let ids = 0..self.keys.len as u32;
        if self.table.take().is_none() {
            return ids.into_iter().try_for_each(|id| visit(keys.get(id)));
        }
        // The eight bytes after the common prefix decide most comparisons.
        let shared = ids.clone().fold(usize::MAX, |shared, id| {
            keys.get(0).iter().zip(keys.get(id)).take(shared).take_while(|(a, b)| a == b).count()
        });
        let start =
            |id| u64::from_be_bytes(std::array::from_fn(|at| *keys.get(id).get(shared + at).unwrap_or(&0)));
        let mut sorted: Vec<_> = ids.map(|id| (start(id), id)).collect();
        sorted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| keys.get(a.1).cmp(keys.get(b.1))));
        sorted.into_iter().try_for_each(|(_, id)| visit(keys.get(id)))
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<u32> {
        match &self.table {
            Some(table) => table.find(self.hash(key), |id| self.is(id, key)).ok(),
            None if self.keys.ends_before(key) => None,
            None => search(self.keys.len, |id| self.keys.get(id), key).ok(),
        }
    }

    /// Speeds up lookups that go through `keys` in order, if it is called before that of each `row`.
    #[inline(always)]
    pub fn prefetch(&self, keys: &Keys, row: usize) {
        if let Some(table) = self.table.as_ref().filter(|_| row + PREFETCH_ROWS < keys.len()) {
            table.prefetch(self.hash(keys.get(row + PREFETCH_ROWS)));
        }
    }

    /// As `find`, but first tries the ids `last` and `last + 1`, because lookups tend to come in key order.
    #[inline]
    pub fn find_near(&self, key: &[u8], last: u32) -> Option<u32> {
        (last..last + 2)
            .find(|&id| (id as usize) < self.keys.len && self.is(id, key))
            .or_else(|| self.find(key))
    }

    /// As `find`, for a set that is still growing.
    #[inline]
    pub fn probe(&mut self, key: &[u8]) -> Option<u32> {
        if self.table.is_none() {
            if self.keys.ends_before(key) {
                return None;
            }
            self.searches += 1;
            if self.searches > self.keys.len / 16 {
                self.prepare_for_lookups();
            }
        }
        self.find(key)
    }

    /// Returns the key's id, after adding the key if it is new. A new key's id is the previous `len()`.
    #[inline]
    pub fn intern(&mut self, key: &[u8]) -> u32 {
        let Some(table) = &self.table else { return self.probe(key).unwrap_or_else(|| self.add(key)) };
        let hash = self.hash(key);
        table.find(hash, |id| self.is(id, key)).unwrap_or_else(|free| {
            let id = self.keys.push(key);
            self.table.iter_mut().for_each(|table| table.fill(free, hash, id));
            id
        })
    }

    /// Adds a key that is known to be new.
    #[inline]
    pub fn add(&mut self, key: &[u8]) -> u32 {
        if self.table.is_none() && !self.keys.ends_before(key) {
            self.prepare_for_lookups();
        }
        let id = self.keys.push(key);
        if let Some(hash) = self.table.is_some().then(|| self.hash(key))
            && let Some(table) = &mut self.table
        {
            table.insert(hash, id);
        }
        id
    }

    pub fn prepare_for_lookups(&mut self) {
        if self.table.is_some() {
            return;
        }
        // Keys that ascend are distinct.
        let mut table = Slots::with_capacity(self.keys.len.max(self.expected));
        let hashes = Vec::from_iter((0..self.keys.len as u32).map(|id| self.hash(self.keys.get(id))));
        for (id, &hash) in hashes.iter().enumerate() {
            hashes.get(id + PREFETCH_ROWS).into_iter().for_each(|&ahead| table.prefetch(ahead));
            table.insert(hash, id as u32);
        }
        self.table = Some(table);
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;

    use super::*;

    #[test]
    fn it_numbers_keys_as_an_ordered_set_does() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut index = KeyIndex::default();
            let mut model = IndexSet::new();
            let disorder = random.u32(0..3) * random.u32(0..40);
            let ragged = random.bool();
            for step in 0..1000_u32 {
                let number = if random.u32(0..1000) < disorder { random.u32(0..=step * 2) } else { step * 2 };
                let mut key = number.to_be_bytes().to_vec();
                key.resize(if ragged && number > 500 { 4 + number as usize % 3 } else { 4 }, 0);
                assert_eq!(index.find(&key), model.get_index_of(&key).map(|id| id as u32), "seed {seed}");
                assert_eq!(index.intern(&key) as usize, model.insert_full(key).0, "seed {seed}");
            }
            assert_eq!(index.len(), model.len());
        }
    }
}
