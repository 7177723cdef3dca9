//! An exact set of keys that numbers them in order of arrival.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// While keys arrive in ascending order, as exports often do, it is just a sorted list. The hash
/// table is built when that order breaks, or when searching gets dearer than building it.
#[derive(Default)]
pub(crate) struct KeyIndex {
    keys: Arena,
    table: Option<HashTable<u32>>,
    searches: usize,
    hasher: RandomState,
}

impl KeyIndex {
    pub fn len(&self) -> usize {
        self.keys.len
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<u32> {
        match &self.table {
            Some(table) => table.find(self.hasher.hash_one(key), |&id| self.keys.get(id) == key).copied(),
            None if self.keys.ends_before(key) => None,
            None => self.keys.search(key),
        }
    }

    /// As `find`, but first tries the key numbered `last` and the one after it: rows tend to come in
    /// the order of the keys that they look for.
    #[inline]
    pub fn find_near(&self, key: &[u8], last: u32) -> Option<u32> {
        (last..last + 2)
            .find(|&id| (id as usize) < self.keys.len && self.keys.get(id) == key)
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

    /// The key's number, which is `len()` if it is new.
    #[inline]
    pub fn intern(&mut self, key: &[u8]) -> u32 {
        self.probe(key).unwrap_or_else(|| self.add(key))
    }

    /// Adds a key that is known to be new.
    #[inline]
    pub fn add(&mut self, key: &[u8]) -> u32 {
        if self.table.is_none() && !self.keys.ends_before(key) {
            self.prepare_for_lookups();
        }
        let id = self.keys.push(key);
        if let Some(table) = &mut self.table {
            table.insert_unique(self.hasher.hash_one(key), id, |&id| self.hasher.hash_one(self.keys.get(id)));
        }
        id
    }

    pub fn prepare_for_lookups(&mut self) {
        if self.table.is_some() {
            return;
        }
        let hash = |&id: &u32| self.hasher.hash_one(self.keys.get(id));
        let mut table = HashTable::with_capacity(self.keys.len);
        for id in 0..self.keys.len as u32 {
            table.entry(hash(&id), |&known| self.keys.get(known) == self.keys.get(id), hash).or_insert(id);
        }
        self.table = Some(table);
    }
}

/// Keys that are only looked up. They are all collected first, so that the table is built once.
#[derive(Default)]
pub(crate) struct KeyList(Arena);

impl KeyList {
    pub fn push(&mut self, key: &[u8]) {
        self.0.push(key);
    }

    pub fn index(self) -> KeyIndex {
        let mut index = KeyIndex { keys: self.0, ..KeyIndex::default() };
        index.prepare_for_lookups();
        index
    }
}

/// Keys end to end. Their ends are listed only once their lengths differ.
#[derive(Default)]
struct Arena {
    bytes: Vec<u8>,
    len: usize,
    width: usize,
    /// Empty, or `len + 1` offsets.
    offsets: Vec<usize>,
}

impl Arena {
    #[inline]
    fn get(&self, id: u32) -> &[u8] {
        let id = id as usize;
        match self.offsets.is_empty() {
            true => &self.bytes[id * self.width..][..self.width],
            false => &self.bytes[self.offsets[id]..self.offsets[id + 1]],
        }
    }

    #[inline]
    fn push(&mut self, key: &[u8]) -> u32 {
        if self.len == 0 {
            self.width = key.len();
        }
        if self.offsets.is_empty() && key.len() != self.width {
            self.offsets = (0..=self.len).map(|id| id * self.width).collect();
        }
        self.bytes.extend_from_slice(key);
        if !self.offsets.is_empty() {
            self.offsets.push(self.bytes.len());
        }
        self.len += 1;
        (self.len - 1) as u32
    }

    #[inline]
    fn ends_before(&self, key: &[u8]) -> bool {
        self.len == 0 || self.get(self.len as u32 - 1) < key
    }

    fn search(&self, key: &[u8]) -> Option<u32> {
        let (mut low, mut high) = (0, self.len as u32);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.get(middle).cmp(key) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => return Some(middle),
            }
        }
        None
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
            let (mut index, mut model) = (KeyIndex::default(), IndexSet::new());
            let (disorder, ragged) = (random.u32(0..3) * random.u32(0..40), random.bool());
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
