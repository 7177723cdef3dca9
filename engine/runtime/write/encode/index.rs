//! Finds a number's place in a dictionary.
//!
//! Dates, counts and codes mostly lie close together. Then a plain array finds them, which is a
//! fraction of a hash table's size, and so stays in the cache among hundreds of open columns.

use foldhash::fast::RandomState;
use hashbrown::HashMap;

/// The array may be this long, and this many times as long as the dictionary.
const MOST_SLOTS: u64 = 1 << 16;
const SLOTS_PER_ENTRY: u64 = 128;

#[derive(Default)]
pub(super) struct Index {
    ids: HashMap<u64, u16, RandomState>,
    /// The least number, and how far above it the greatest is.
    low: u64,
    span: u64,
    /// One more than each number's id, by its last bits. Empty unless it is longer than `span`.
    slots: Vec<u16>,
}

impl Index {
    #[inline]
    pub fn get(&self, number: u64) -> Option<u16> {
        match self.slots.get(number as usize & self.slots.len().wrapping_sub(1)) {
            Some(slot) => slot.checked_sub(1).filter(|_| number.wrapping_sub(self.low) <= self.span),
            None => self.ids.get(&number).copied(),
        }
    }

    /// The number is new, and `id` is below `u16::MAX`.
    #[inline(never)]
    pub fn insert(&mut self, number: u64, id: u16) -> u16 {
        let (low, high) =
            if self.ids.is_empty() { (number, number) } else { (self.low, self.low + self.span) };
        (self.low, self.span) = (low.min(number), high.max(number) - low.min(number));
        self.ids.insert(number, id);
        if self.span < self.slots.len() as u64 {
            self.fill(number, id);
        } else if self.span < MOST_SLOTS.min(SLOTS_PER_ENTRY * self.ids.len() as u64) {
            self.slots = vec![0; (self.span as usize + 1).next_power_of_two()];
            let ids = std::mem::take(&mut self.ids);
            ids.iter().for_each(|(&number, &id)| self.fill(number, id));
            self.ids = ids;
        } else {
            self.slots = Vec::new();
        }
        id
    }

    fn fill(&mut self, number: u64, id: u16) {
        let at = number as usize & (self.slots.len() - 1);
        self.slots[at] = id + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_map_does_however_the_numbers_spread() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut index, mut model) = (Index::default(), HashMap::new());
            let start = random.choice([0, 1000, u64::MAX - 300]).unwrap();
            for step in 1..2000_u64 {
                let number = start.wrapping_add(random.u64(0..step << (seed % 12)) << (seed % 3));
                assert_eq!(index.get(number), model.get(&number).copied(), "seed {seed}");
                let next = model.len() as u16;
                model.entry(number).or_insert_with(|| index.insert(number, next));
            }
            assert!(seed % 12 != 0 || start > 1000 || !index.slots.is_empty(), "seed {seed}");
        }
    }
}
