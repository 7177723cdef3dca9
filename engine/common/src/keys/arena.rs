//! Stores many keys in one allocation.

use std::cmp::Ordering;
use std::ops::Range;

/// In this range of sizes, the buffer grows eightfold.
const FAST_GROWTH_RANGE: Range<usize> = 1 << 20..64 << 20;

/// Concatenated keys. Offsets are stored only once the keys differ in length.
#[derive(Default)]
pub(super) struct Arena {
    bytes: Vec<u8>,
    pub len: usize,
    width: usize,
    /// Empty, or `len + 1` offsets.
    offsets: Vec<usize>,
}

impl Arena {
    #[inline(always)]
    pub fn get(&self, id: u32) -> &[u8] {
        let id = id as usize;
        if self.offsets.is_empty() {
            &self.bytes[id * self.width..][..self.width]
        } else {
            &self.bytes[self.offsets[id]..self.offsets[id + 1]]
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8]) -> u32 {
        if self.len == 0 {
            self.width = key.len();
        }
        if self.offsets.is_empty() && key.len() != self.width {
            self.offsets = (0..=self.len).map(|id| id * self.width).collect();
        }
        // Each reallocation touches new memory, whereas unused capacity costs nothing.
        if self.bytes.len() + key.len() > self.bytes.capacity()
            && FAST_GROWTH_RANGE.contains(&self.bytes.len())
        {
            self.bytes.reserve(7 * self.bytes.len());
        }
        self.bytes.extend_from_slice(key);
        if !self.offsets.is_empty() {
            self.offsets.push(self.bytes.len());
        }
        self.len += 1;
        (self.len - 1) as u32
    }

    #[inline]
    pub fn ends_before(&self, key: &[u8]) -> bool {
        self.len == 0 || order(self.get(self.len as u32 - 1), key).is_lt()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.offsets.as_slice())
    }
}

/// Equivalent to `cmp`. Most keys are one or two numbers, for which calling `memcmp` costs more than the comparison.
#[inline(always)]
pub(super) fn order(a: &[u8], b: &[u8]) -> Ordering {
    let words =
        |key: &[u8]| Some((u64::from_be_bytes(*key.first_chunk()?), u64::from_be_bytes(*key.last_chunk()?)));
    match (words(a), words(b)) {
        (Some(x), Some(y)) if a.len() == b.len() && a.len() <= 16 => x.cmp(&y),
        (Some(x), Some(y)) if x.0 != y.0 => x.0.cmp(&y.0),
        _ => a.cmp(b),
    }
}

/// Binary search among `len` sorted keys. Returns the key's index, or else its insertion point.
pub(super) fn search<'a>(len: usize, get: impl Fn(u32) -> &'a [u8], key: &[u8]) -> Result<u32, u32> {
    let mut low = 0;
    let mut high = len as u32;
    while low < high {
        let middle = low + (high - low) / 2;
        match order(get(middle), key) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Ok(middle),
        }
    }
    Err(low)
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_are_ordered_as_their_bytes_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let a: Vec<_> = (0..random.usize(1..20)).map(|_| random.u8(..)).collect();
            let mut b = a.clone();
            (0..2).for_each(|_| b[random.usize(..a.len())] = random.u8(..));
            b.truncate(a.len() - random.usize(..4) / 3);
            assert_eq!(super::order(&a, &b), a.cmp(&b));
        }
    }
}
