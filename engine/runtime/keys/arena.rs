//! Many keys in one allocation.

use std::cmp::Ordering;

/// Keys end to end. Their ends are listed only once their lengths differ.
#[derive(Default)]
pub(super) struct Arena {
    bytes: Vec<u8>,
    pub len: usize,
    width: usize,
    /// Empty, or `len + 1` offsets.
    offsets: Vec<usize>,
}

impl Arena {
    #[inline]
    pub fn get(&self, id: u32) -> &[u8] {
        let id = id as usize;
        match self.offsets.is_empty() {
            true => &self.bytes[id * self.width..][..self.width],
            false => &self.bytes[self.offsets[id]..self.offsets[id + 1]],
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
        self.bytes.extend_from_slice(key);
        if !self.offsets.is_empty() {
            self.offsets.push(self.bytes.len());
        }
        self.len += 1;
        (self.len - 1) as u32
    }

    #[inline]
    pub fn ends_before(&self, key: &[u8]) -> bool {
        self.len == 0 || self.get(self.len as u32 - 1) < key
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.offsets.as_slice())
    }
}

/// Where a key is among `len` sorted ones, or else where it would go.
pub(super) fn search<'a>(len: usize, get: impl Fn(u32) -> &'a [u8], key: &[u8]) -> Result<u32, u32> {
    let (mut low, mut high) = (0, len as u32);
    while low < high {
        let middle = low + (high - low) / 2;
        match get(middle).cmp(key) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Ok(middle),
        }
    }
    Err(low)
}
