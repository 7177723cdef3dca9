//! Hashes and counts a file's bytes as they are read.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use ingestia_common::error::Result;
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

use super::Stream;
use crate::errors::unreadable;

/// A reader that hashes and counts the bytes that pass through it. Clones share one position, so the scan can keep one
/// while a decoder owns another.
#[derive(Clone)]
pub struct HashingReader(Arc<Mutex<HashState>>);

/// The state that the clones of a [`HashingReader`] share.
pub struct HashState {
    input: Stream,
    hasher: Xxh3Default,
    count: u64,
    at_end: bool,
}

impl HashingReader {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(HashState {
            input: Box::new(input),
            hasher: Xxh3Default::new(),
            count: 0,
            at_end: false,
        })))
    }

    pub fn count(&self) -> u64 {
        self.0.lock().count
    }

    /// Reads and hashes up to `offset`. This is for formats that read their data through another file handle.
    pub fn advance_to(&self, offset: u64) -> Result<()> {
        if self.0.lock().at_end {
            return Ok(());
        }
        let rest = self.clone().take(offset.saturating_sub(self.count()));
        io::copy(&mut BufReader::with_capacity(128 << 10, rest), &mut io::sink())
            .map(drop)
            .map_err(unreadable)
    }

    /// Reads any remaining bytes, and returns the hash of the whole stream.
    pub fn finish(&self) -> Result<String> {
        self.advance_to(u64::MAX)?;
        Ok(hex(self.0.lock().hasher.digest128()))
    }
}

impl Read for HashingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.0.lock();
        if state.at_end || buffer.is_empty() {
            return Ok(0);
        }
        // A block this small is still in the CPU cache when it is hashed.
        let most = buffer.len().min(256 << 10);
        let count = state.input.read(&mut buffer[..most])?;
        state.hasher.update(&buffer[..count]);
        state.count += count as u64;
        state.at_end = count == 0;
        Ok(count)
    }
}

/// Formats a content hash for storage.
pub fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}
