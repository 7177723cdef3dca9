//! The bytes of a key index.
//!
//! An entry is 44 bits of a key's hash above 20 bits that number the block of rows which has the key. The entries are
//! sorted and cut into pages. The file starts with the first entry of each page, and continues with the pages. Each of
//! these sections is little-endian words that end in a checksum, so a lookup can verify just what it reads.

use std::ops::Range;

use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) const BLOCK_ROWS: usize = 4096;
const BLOCK_MASK: u64 = (1 << 20) - 1;
const PAGE_ENTRIES: usize = 128;
const WORD: usize = size_of::<u64>();

/// The sorted entries of a file.
pub(super) struct Entries(Vec<u64>);

impl Entries {
    /// `hashes` has one hash for each physical row.
    pub fn new(mut hashes: Vec<u64>) -> Self {
        hashes
            .iter_mut()
            .enumerate()
            .for_each(|(row, hash)| *hash = *hash & !BLOCK_MASK | (row / BLOCK_ROWS) as u64);
        hashes.sort_unstable();
        Self(hashes)
    }

    /// Returns the blocks that have one of `hashes`.
    pub fn look_up(&self, hashes: &[u64]) -> Vec<usize> {
        let found = hashes.iter().flat_map(|&hash| &self.0[positions(&self.0, hash)]);
        found.map(|entry| (entry & BLOCK_MASK) as usize).collect()
    }
}

/// The positions of the entries with this hash.
fn positions(entries: &[u64], hash: u64) -> Range<usize> {
    entries.partition_point(|&entry| entry < hash & !BLOCK_MASK)
        ..entries.partition_point(|&entry| entry <= hash | BLOCK_MASK)
}

/// Where the sections of one index are.
pub(super) struct Layout {
    pub entries: usize,
    /// Seeds the checksums, so that no other index passes for this one.
    seed: u64,
}

impl Layout {
    pub fn new(entries: usize, seed: u64) -> Self {
        Self { entries, seed }
    }

    pub fn encode(&self, Entries(entries): &Entries) -> Vec<u8> {
        let firsts = Vec::from_iter(entries.iter().copied().step_by(PAGE_ENTRIES));
        let mut bytes = Vec::with_capacity((entries.len() + 2 * firsts.len() + 1) * WORD);
        for section in [&firsts[..]].into_iter().chain(entries.chunks(PAGE_ENTRIES)) {
            let start = bytes.len();
            bytes.extend(section.iter().flat_map(|word| word.to_le_bytes()));
            bytes.extend(self.checksum(&bytes[start..], start as u64));
        }
        bytes
    }

    /// Returns the blocks that have one of `hashes`. Returns None if the index cannot be read, or is damaged.
    pub async fn look_up(&self, store: &dyn ObjectStore, path: &Path, hashes: &[u64]) -> Option<Vec<usize>> {
        let mut firsts = Vec::new();
        self.decode(&store.get_range(path, self.head()).await.ok()?, self.head(), &mut firsts)?;
        let pages_of = |&hash: &u64| {
            let starting = positions(&firsts, hash);
            starting.start.saturating_sub(1)..starting.end
        };
        let mut pages = Vec::from_iter(hashes.iter().flat_map(pages_of));
        pages.sort_unstable();
        pages.dedup();
        let ranges = Vec::from_iter(pages.into_iter().map(|page| self.page(page)));
        let mut entries = Vec::with_capacity(ranges.len() * PAGE_ENTRIES);
        for (bytes, range) in store.get_ranges(path, &ranges).await.ok()?.iter().zip(ranges) {
            self.decode(bytes, range, &mut entries)?;
        }
        Some(Entries(entries).look_up(hashes))
    }

    fn head(&self) -> Range<u64> {
        0..((self.entries.div_ceil(PAGE_ENTRIES) + 1) * WORD) as u64
    }

    fn page(&self, page: usize) -> Range<u64> {
        let start = self.head().end + (page * (PAGE_ENTRIES + 1) * WORD) as u64;
        start..start + ((PAGE_ENTRIES.min(self.entries - page * PAGE_ENTRIES) + 1) * WORD) as u64
    }

    fn checksum(&self, words: &[u8], offset: u64) -> [u8; WORD] {
        xxh3_64_with_seed(words, self.seed ^ offset).to_le_bytes()
    }

    /// Verifies the section that was read from `range`, and appends its words to `words`.
    fn decode(&self, bytes: &[u8], range: Range<u64>, words: &mut Vec<u64>) -> Option<()> {
        let (own, checksum) = bytes.split_last_chunk()?;
        let is_sound =
            bytes.len() as u64 == range.end - range.start && *checksum == self.checksum(own, range.start);
        is_sound.then(|| words.extend(own.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use futures::executor::block_on;
    use object_store::memory::InMemory;

    use super::*;

    #[test]
    fn a_lookup_finds_every_block_with_the_key_or_notices_the_damage() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let distinct = 1 << random.u32(0..16);
            let hash = |number: u64| xxh3_64_with_seed(&number.to_le_bytes(), 0);
            let stored = Vec::from_iter((0..random.usize(1..20_000)).map(|_| hash(random.u64(..distinct))));
            let wanted = Vec::from_iter((0..random.usize(1..9)).map(|_| hash(random.u64(..2 * distinct))));
            let rows = (0..stored.len()).filter(|&row| wanted.contains(&stored[row]));
            let model = BTreeSet::from_iter(rows.map(|row| row / BLOCK_ROWS));
            let layout = Layout::new(stored.len(), seed);
            let mut bytes = layout.encode(&Entries::new(stored));
            let (store, path) = (InMemory::new(), Path::from("index"));
            let look_up = |bytes: &[u8]| {
                block_on(store.put(&path, bytes.to_vec().into())).unwrap();
                block_on(layout.look_up(&store, &path, &wanted)).map(BTreeSet::from_iter)
            };
            assert_eq!(look_up(&bytes), Some(model.clone()), "seed {seed}");
            assert_eq!(look_up(&bytes[1..]), None, "seed {seed}");
            (0..20).for_each(|_| *random.choice(&mut bytes).unwrap() ^= 1 << random.u8(..8));
            assert!(look_up(&bytes).is_none_or(|found| found == model), "seed {seed}");
        }
    }
}
