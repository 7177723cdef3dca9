//! A hash table from a key's hash to its id, in which a lookup touches one cache line.
//!
//! In a large set, nearly all of a lookup's time is the wait for memory. `hashbrown` waits twice, for its control bytes
//! and then for the entry, and cannot be asked to fetch either ahead of time.

/// The upper half of a slot is a hash, and the lower half an id.
const EMPTY: u64 = u64::MAX;

/// An open-addressing table with linear probing, which is at most three quarters full.
pub(super) struct Slots {
    slots: Vec<u64>,
    len: usize,
}

impl Slots {
    pub fn with_capacity(keys: usize) -> Self {
        Self { slots: vec![EMPTY; keys + keys / 2 + 8], len: 0 }
    }

    /// The slots are in order of hash, so that a growing table is read and written sequentially.
    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u128::from(hash) * self.slots.len() as u128) >> 32) as usize
    }

    /// Returns the id with this hash that `is_match` accepts, or else the free slot at which the search ended.
    #[inline(always)]
    pub fn find(&self, hash: u32, is_match: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let mut at = self.home(hash);
        loop {
            match self.slots[at] {
                EMPTY => return Err(at),
                slot if (slot >> 32) as u32 == hash && is_match(slot as u32) => return Ok(slot as u32),
                _ => at = if at + 1 == self.slots.len() { 0 } else { at + 1 },
            }
        }
    }

    /// Fills the free slot that [`Self::find`] has just returned.
    #[inline(always)]
    pub fn fill(&mut self, at: usize, hash: u32, id: u32) {
        self.slots[at] = u64::from(hash) << 32 | u64::from(id);
        self.len += 1;
        if self.len > self.slots.len() / 4 * 3 {
            self.grow();
        }
    }

    /// Inserts the id of a key that is known to be new.
    #[inline(always)]
    pub fn insert(&mut self, hash: u32, id: u32) {
        if let Err(at) = self.find(hash, |_| false) {
            self.fill(at, hash, id);
        }
    }

    #[cold]
    fn grow(&mut self) {
        let old = std::mem::replace(self, Self::with_capacity(self.len * 2));
        for slot in old.slots.into_iter().filter(|&slot| slot != EMPTY) {
            self.insert((slot >> 32) as u32, slot as u32);
        }
    }

    /// Starts to load a hash's slot into the CPU cache.
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        let slot = &self.slots[self.home(hash)];
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch has no effect but on the cache.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(slot).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        std::hint::black_box(*slot);
    }
}
