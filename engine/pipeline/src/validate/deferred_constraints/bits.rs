//! A growable bit set.

#[derive(Clone, Default)]
pub(super) struct Bits(Vec<u64>);

impl Bits {
    /// A flag that was never set is false.
    #[inline]
    pub fn get(&self, at: u32) -> bool {
        self.0.get(at as usize / 64).is_some_and(|word| word >> (at % 64) & 1 == 1)
    }

    /// Sets a flag, and returns its previous value.
    #[inline]
    pub fn set(&mut self, at: u32, flag: bool) -> bool {
        let was = self.get(at);
        if was != flag {
            self.0.resize(self.0.len().max(at as usize / 64 + 1), 0);
            self.0[at as usize / 64] ^= 1 << (at % 64);
        }
        was
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own |= other);
    }
}
