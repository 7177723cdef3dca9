//! Maps a fixed-width value to its dictionary id.
//!
//! Dates, counts and codes usually lie in a narrow range, and then a direct-mapped array is used. It is a fraction of a
//! hash table's size, and so stays in the CPU cache even with hundreds of open columns.

use foldhash::fast::RandomState;
use hashbrown::HashMap;

/// The limits on the array's length: in total, and for each dictionary entry.
const MAX_SLOTS: u64 = 1 << 16;
const SLOTS_PER_ENTRY: u64 = 128;

#[derive(Default)]
pub(super) struct Index {
    /// Empty while the slots are in use.
    ids: HashMap<u64, u16, RandomState>,
    len: u64,
    /// The minimum value. `span` is the distance from it to the maximum.
    low: u64,
    span: u64,
    /// Each value's id plus one, indexed by the value's low bits. The array is empty or longer than `span`.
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

    /// Inserts a value. The value must be new, and `id` must be below `u16::MAX`.
    #[inline(never)]
    pub fn insert(&mut self, number: u64, id: u16) -> u16 {
        let (low, high) = if self.len == 0 { (number, number) } else { (self.low, self.low + self.span) };
        let (low, span) = (low.min(number), high.max(number) - low.min(number));
        self.len += 1;
        if span >= self.slots.len() as u64 {
            let is_dense = span < MAX_SLOTS.min(SLOTS_PER_ENTRY * self.len);
            self.rebuild(if is_dense { (span as usize + 1).next_power_of_two() } else { 0 });
        }
        (self.low, self.span) = (low, span);
        self.fill(number, id);
        id
    }

    pub fn bytes(&self) -> usize {
        self.ids.allocation_size() + size_of_val(self.slots.as_slice())
    }

    /// Moves the entries to an array of `slots` elements, or to the hash table if `slots` is zero.
    fn rebuild(&mut self, slots: usize) {
        if slots == 0 && self.slots.is_empty() {
            return;
        }
        let old = std::mem::replace(&mut self.slots, vec![0; slots]);
        let low = self.low;
        let in_slots = (low..=low + self.span)
            .take(old.len())
            .filter_map(|number| Some((number, old[number as usize & (old.len() - 1)].checked_sub(1)?)));
        in_slots.chain(std::mem::take(&mut self.ids)).for_each(|(number, id)| self.fill(number, id));
    }

    fn fill(&mut self, number: u64, id: u16) {
        let at = number as usize & self.slots.len().wrapping_sub(1);
        match self.slots.get_mut(at) {
            Some(slot) => *slot = id + 1,
            None => _ = self.ids.insert(number, id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_map_does_however_the_numbers_spread() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut index = Index::default();
            let mut model = HashMap::new();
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
