//! Sorted keys on disk, in blocks. Only each block's first key stays in memory.

use std::ops::Range;

use super::arena::{Arena, search};
use crate::error::Result;
use crate::spill::{Extent, SpillFile};

/// A block has at least this many keys and bytes, so the first keys are under 2% of the run.
const BLOCK_KEYS: usize = 64;
const BLOCK_BYTES: usize = 4 << 10;
/// Blocks are written this many bytes at a time.
const EXTENT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Run {
    file: SpillFile,
    extents: Vec<Extent>,
    /// The index of each block's extent, and the block's byte range in that extent.
    blocks: Vec<(u32, Range<u32>)>,
    firsts: Arena,
    last: Vec<u8>,
    pub len: usize,
}

/// One block of a run, which a reader caches for its next lookup.
///
/// The bytes are the keys, then their `len + 1` offsets, and then their count.
#[derive(Default)]
pub(super) struct Block {
    number: Option<u32>,
    bytes: Vec<u8>,
    len: u32,
    /// The index of the key that was last visited.
    at: u32,
}

impl Block {
    #[inline]
    fn word(&self, from_end: u32) -> usize {
        let at = self.bytes.len() - 4 * (from_end as usize + 1);
        u32::from_le_bytes([self.bytes[at], self.bytes[at + 1], self.bytes[at + 2], self.bytes[at + 3]])
            as usize
    }

    #[inline]
    fn get(&self, at: u32) -> &[u8] {
        &self.bytes[self.word(self.len + 1 - at)..self.word(self.len - at)]
    }
}

impl Run {
    pub fn ends_before(&self, key: &[u8]) -> bool {
        self.len == 0 || self.last.as_slice() < key
    }

    pub fn may_contain(&self, key: &[u8]) -> bool {
        !self.ends_before(key) && self.firsts.get(0) <= key
    }

    pub fn contains(&self, block: &mut Block, key: &[u8]) -> Result<bool> {
        // Lookups tend to come in key order.
        if let Some(at) = (block.at..block.len.min(block.at + 2)).find(|&at| block.get(at) == key) {
            block.at = at;
            return Ok(true);
        }
        if !self.may_contain(key) {
            return Ok(false);
        }
        let number = search(self.firsts.len, |at| self.firsts.get(at), key).unwrap_or_else(|after| after - 1);
        self.load(number, block)?;
        let found = search(block.len as usize, |at| block.get(at), key);
        block.at = found.unwrap_or_else(|after| after);
        Ok(found.is_ok())
    }

    fn load(&self, number: u32, block: &mut Block) -> Result<()> {
        if block.number.replace(number) != Some(number) {
            let (extent, range) = &self.blocks[number as usize];
            self.extents[*extent as usize]
                .read(range.start as usize..range.end as usize, &mut block.bytes)?;
            (block.len, block.at) = (block.word(0) as u32, 0);
        }
        Ok(())
    }

    /// Visits the keys of all these runs in order, each once.
    pub fn merge(runs: &[Self], mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut heads = Vec::new();
        for run in runs.iter().filter(|run| run.len > 0) {
            let mut block = Block::default();
            run.load(0, &mut block)?;
            heads.push((run, block));
        }
        let mut last = None::<Vec<u8>>;
        while let Some(least) = (0..heads.len()).min_by_key(|&head| heads[head].1.get(heads[head].1.at)) {
            let (run, block) = &mut heads[least];
            if last.as_deref() != Some(block.get(block.at)) {
                block.get(block.at).clone_into(last.get_or_insert_default());
                visit(block.get(block.at))?;
            }
            block.at += 1;
            match block.number.map(|number| number + 1).filter(|&next| (next as usize) < run.blocks.len()) {
                _ if block.at < block.len => {}
                Some(next) => run.load(next, block)?,
                None => drop(heads.swap_remove(least)),
            }
        }
        Ok(())
    }
}

/// Appends keys to a run. Each key must be greater than all earlier keys.
#[derive(Default)]
pub(super) struct Appender {
    run: Run,
    /// The finished blocks that are not written yet, followed by the keys of the open block.
    bytes: Vec<u8>,
    open: usize,
    ends: Vec<u32>,
}

impl Appender {
    pub fn to(run: Run) -> Self {
        Self { run, ..Self::default() }
    }

    pub fn push(&mut self, key: &[u8]) -> Result<()> {
        if self.ends.is_empty() {
            self.run.firsts.push(key);
        }
        self.bytes.extend_from_slice(key);
        self.ends.push((self.bytes.len() - self.open) as u32);
        // A block of long keys is ended early, so that it stays small enough to hold in memory.
        let size = self.bytes.len() - self.open + 4 * self.ends.len();
        if (self.ends.len() >= BLOCK_KEYS && size >= BLOCK_BYTES) || size >= 16 * EXTENT_BYTES {
            self.end_block();
            if self.bytes.len() >= EXTENT_BYTES {
                self.write()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Run> {
        self.end_block();
        self.write()?;
        Ok(self.run)
    }

    fn end_block(&mut self) {
        let start = match self.ends[..] {
            [] => return,
            [_] => 0,
            [.., before, _] => before as usize,
        };
        self.bytes[self.open + start..].clone_into(&mut self.run.last);
        self.run.len += self.ends.len();
        let count = self.ends.len() as u32;
        self.bytes
            .extend([0].into_iter().chain(self.ends.drain(..)).chain([count]).flat_map(u32::to_le_bytes));
        self.run.blocks.push((self.run.extents.len() as u32, self.open as u32..self.bytes.len() as u32));
        self.open = self.bytes.len();
    }

    fn write(&mut self) -> Result<()> {
        if !self.bytes.is_empty() {
            self.run.extents.push(self.run.file.put(&self.bytes)?);
        }
        self.bytes.clear();
        self.open = 0;
        Ok(())
    }
}
