//! A byte buffer made of blocks of a few fixed sizes.
//!
//! Encoded bytes pass from pages to column chunks to a file. Each block is freed as soon as it is copied on, and the
//! allocator can reuse it for the next, whereas large buffers of ever new sizes would each take fresh memory.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

const MIN_BLOCK_BYTES: usize = 1 << 10;
const MAX_BLOCK_BYTES: usize = 64 << 10;

/// Bytes that are written at the back, and read once from the front.
#[derive(Default)]
pub struct Blocks {
    blocks: VecDeque<Vec<u8>>,
    /// The bytes of the first block that have been read.
    read: usize,
    written: usize,
}

impl Blocks {
    pub fn written(&self) -> usize {
        self.written
    }

    pub fn append(&mut self, other: Self) {
        self.written += other.written;
        self.blocks.extend(other.blocks);
    }

    /// Takes the bytes that were written since the last call.
    pub fn take_all(&mut self) -> Vec<Bytes> {
        self.blocks.drain(..).map(Bytes::from).collect()
    }
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.blocks.back().is_none_or(|last| last.len() == last.capacity()) {
            let size = (self.written / 4).max(bytes.len()).next_power_of_two();
            self.blocks.push_back(Vec::with_capacity(size.clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES)));
        }
        let Some(last) = self.blocks.back_mut() else { return Ok(0) };
        let count = bytes.len().min(last.capacity() - last.len());
        last.extend_from_slice(&bytes[..count]);
        self.written += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(first) = self.blocks.front() else { return Ok(0) };
        let count = (&first[self.read..]).read(buffer)?;
        self.read += count;
        if self.read == first.len() {
            self.blocks.pop_front();
            self.read = 0;
        }
        Ok(count)
    }
}

/// A column chunk, in the form from which the `parquet` crate copies one into a file. It can be read once, whole.
pub struct ChunkBytes(Mutex<Blocks>);

impl From<Blocks> for ChunkBytes {
    fn from(blocks: Blocks) -> Self {
        Self(Mutex::new(blocks))
    }
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.0.lock().written as u64
    }
}

impl ChunkReader for ChunkBytes {
    type T = Blocks;

    fn get_read(&self, start: u64) -> Result<Blocks> {
        if start == 0 { Ok(std::mem::take(&mut self.0.lock())) } else { Err(not_whole()) }
    }

    fn get_bytes(&self, _: u64, _: usize) -> Result<Bytes> {
        Err(not_whole())
    }
}

fn not_whole() -> ParquetError {
    ParquetError::General("an encoded column chunk can only be read whole".to_owned())
}
