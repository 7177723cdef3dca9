//! A Bloom filter, which shows in little memory that a key is definitely not in a set.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::RandomState;

/// A concurrent Bloom filter. All the bits of a key are in one word, so a lookup costs one memory access.
pub struct BloomFilter {
    words: Vec<AtomicU64>,
    hasher: RandomState,
}

impl BloomFilter {
    pub fn new(bytes: usize) -> Self {
        Self { words: (0..=bytes / 8).map(|_| AtomicU64::new(0)).collect(), hasher: RandomState::default() }
    }

    #[inline]
    pub fn add(&self, key: &[u8]) {
        let (word, bits) = self.locate(key);
        word.fetch_or(bits, Relaxed);
    }

    #[inline]
    pub fn may_contain(&self, key: &[u8]) -> bool {
        let (word, bits) = self.locate(key);
        word.load(Relaxed) & bits == bits
    }

    #[inline]
    fn locate(&self, key: &[u8]) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one(key);
        let word = (u128::from(hash) * self.words.len() as u128) >> 64;
        (&self.words[word as usize], (0..4).fold(0, |bits, turn| bits | 1 << (hash >> (6 * turn) & 63)))
    }
}
