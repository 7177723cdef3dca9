//! A lookahead buffer over a byte stream.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek, Write};
use std::path::Path;

use ingestia_common::error::{Error, Result};
use ingestia_core::text::csv::Cut;
use serde::{Deserialize, Serialize};

use super::Stream;
use crate::errors::{record_too_long, unreadable};
use crate::limits;

/// Buffers a stream, so that a reader can peek ahead before it consumes whole records. It tracks the line number and
/// the file offset.
pub struct Window {
    input: Stream,
    buffer: Vec<u8>,
    at_end: bool,
    /// An estimate of the remaining bytes, so that a small file gets a small buffer.
    expected: usize,
    /// The line on which the buffer starts.
    line: u64,
    /// The file offset at which the buffer starts. None if the bytes are decompressed or transcoded.
    offset: Option<u64>,
}

/// The start of a record, where reading can resume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordBoundary {
    pub offset: u64,
    pub line: u64,
}

impl RecordBoundary {
    pub const START: Self = Self { offset: 0, line: 1 };
}

/// A block of whole records, and the line on which it starts.
pub struct Piece {
    pub bytes: Vec<u8>,
    pub line: u64,
}

impl Window {
    pub fn new(input: Stream, expected: u64) -> Self {
        let expected = expected.try_into().unwrap_or(usize::MAX);
        Self { input, buffer: Vec::new(), at_end: false, expected, line: 1, offset: None }
    }

    /// Creates a window over a file's stored bytes. `input` must be positioned at `from`.
    pub fn of_file(input: Stream, size: u64, from: RecordBoundary) -> Self {
        Self {
            line: from.line,
            offset: Some(from.offset),
            ..Self::new(input, size.saturating_sub(from.offset))
        }
    }

    /// Returns the current position. None if the file is compressed or transcoded.
    pub fn position(&self) -> Option<RecordBoundary> {
        self.offset.map(|offset| RecordBoundary { offset, line: self.line })
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// Returns the next `size` bytes without consuming them. The flag is set if the stream has fewer left.
    pub fn peek(&mut self, size: usize) -> Result<(&[u8], bool)> {
        let missing = size.saturating_sub(self.buffer.len());
        if missing > 0 && !self.at_end {
            self.buffer.reserve_exact(missing.min(self.expected.saturating_add(1)));
            let count =
                (&mut self.input).take(missing as u64).read_to_end(&mut self.buffer).map_err(unreadable)?;
            self.at_end = count < missing;
            self.expected = self.expected.checked_sub(count).unwrap_or(usize::MAX);
        }
        Ok((&self.buffer[..size.min(self.buffer.len())], self.buffer.len() < size))
    }

    /// Peeks at `size` bytes, and doubles that until `find` returns a value or the stream ends. The second argument of
    /// `find` is true if it sees the whole rest of the stream.
    pub fn search<T>(
        &mut self,
        mut size: usize,
        find: impl Fn(&[u8], bool) -> Option<T>,
    ) -> Result<Option<T>> {
        loop {
            let (bytes, is_all) = self.peek(size)?;
            let found = find(bytes, is_all);
            if found.is_some() || is_all {
                return Ok(found);
            }
            if size >= limits::RECORD {
                return Err(record_too_long(self.line));
            }
            size = limits::RECORD.min(size * 2);
        }
    }

    /// Consumes about `size` bytes, up to the boundary that `find` returns.
    pub fn piece(&mut self, size: usize, find: impl Fn(&[u8], bool) -> Option<Cut>) -> Result<Option<Piece>> {
        let Some(cut) = self.search(size, find)?.filter(|cut| cut.bytes > 0) else { return Ok(None) };
        let rest = self.buffer.split_off(cut.bytes);
        let piece = Piece { bytes: std::mem::replace(&mut self.buffer, rest), line: self.line };
        self.pass(cut);
        Ok(Some(piece))
    }

    /// Discards bytes that have been peeked at.
    pub fn skip(&mut self, cut: Cut) {
        self.buffer.drain(..cut.bytes);
        self.pass(cut);
    }

    fn pass(&mut self, cut: Cut) {
        self.line += cut.lines;
        self.offset = self.offset.map(|offset| offset + cut.bytes as u64);
    }

    /// Returns the unconsumed bytes as a stream.
    pub fn into_stream(self) -> Stream {
        Box::new(Cursor::new(self.buffer).chain(self.input))
    }

    /// Returns a file for a format that needs random access. Without a `path` to open, the unconsumed bytes are copied
    /// to an anonymous temporary file.
    pub fn into_file(self, path: Option<&Path>) -> Result<File> {
        path.map_or_else(|| self.into_temporary_file(), |path| File::open(path).map_err(unreadable))
    }

    fn into_temporary_file(self) -> Result<File> {
        let mut file = tempfile::tempfile().map_err(Error::scratch)?;
        let mut input = BufReader::with_capacity(128 << 10, self.into_stream());
        // `io::copy` is avoided, because its errors do not distinguish a damaged source from a full disk.
        while let bytes @ [_, ..] = input.fill_buf().map_err(unreadable)? {
            let count = bytes.len();
            file.write_all(bytes).map_err(Error::scratch)?;
            input.consume(count);
        }
        file.rewind().map_err(Error::scratch)?;
        Ok(file)
    }

    /// Puts a decoder between the stream and the buffer.
    pub fn through(self, decoder: impl FnOnce(Stream) -> Result<Stream>) -> Result<Self> {
        let expected = self.expected.saturating_add(self.buffer.len()).saturating_mul(4);
        Ok(Self::new(decoder(self.into_stream())?, expected as u64))
    }
}
