//! Streams the records out of JSON documents, which may be far larger than memory.

use std::io::BufRead;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::text::json::{self, Extent, is_space};
use ingestia_core::text::{Text, below, fold};

use super::RawRecords;
use crate::errors::{at_line, names, record_too_long, rejection, unreadable};
use crate::limits;

/// Terminates each copied record. This byte cannot occur in valid JSON.
const SEPARATOR: u8 = 0;

/// A stream of one or more JSON documents. Each is a record or an array of records, or holds such an array at `path`.
pub(super) struct Document<R> {
    input: R,
    line: u64,
    path: Option<String>,
    /// The arrays and objects that are open, outermost first.
    open: Vec<OpenContainer>,
    /// Whether the current document's array of records has been found.
    found: bool,
}

struct OpenContainer {
    /// For an object, the rest of the path. None for the array of records.
    path: Option<String>,
    is_empty: bool,
}

/// The text of some records, and the line on which each starts.
#[derive(Default)]
pub(super) struct RecordBuffer {
    bytes: Vec<u8>,
    lines: Vec<u64>,
}

impl<R: BufRead> Document<R> {
    pub fn new(input: R, path: Option<&str>) -> Self {
        let path = path.map(|path| fold(path.strip_prefix("$.").unwrap_or(path)));
        Self { input, line: 1, path, open: Vec::new(), found: false }
    }

    /// Copies about `size` bytes of records.
    pub fn records(&mut self, size: usize) -> Result<Option<RecordBuffer>> {
        let mut copied = RecordBuffer::default();
        while copied.bytes.len() < size && self.copy_record(&mut copied)? {}
        Ok((!copied.lines.is_empty()).then_some(copied))
    }

    fn copy_record(&mut self, copied: &mut RecordBuffer) -> Result<bool> {
        if !self.find_record()? {
            return Ok(false);
        }
        let line = self.line;
        let start = copied.bytes.len();
        self.value(Some(&mut copied.bytes))?;
        if memchr::memchr(SEPARATOR, &copied.bytes[start..]).is_some() {
            return Err(invalid_json(line));
        }
        copied.bytes.push(SEPARATOR);
        copied.lines.push(line);
        Ok(true)
    }

    /// Moves to the start of the next record.
    fn find_record(&mut self) -> Result<bool> {
        loop {
            let next = self.peek()?;
            let Some(open) = self.open.last_mut() else {
                match (next, self.path.clone()) {
                    (None, _) => return Ok(false),
                    (Some(b'{'), None) => return Ok(true),
                    (Some(b'{'), path) => self.enter(path),
                    (Some(b'['), None) => self.enter(None),
                    (Some(b'['), Some(_)) => return Err(self.no_records()),
                    _ => return Err(invalid_json(self.line)),
                }
                continue;
            };
            let path = open.path.clone();
            let was_empty = std::mem::take(&mut open.is_empty);
            if next == Some(if path.is_some() { b'}' } else { b']' }) {
                self.leave()?;
                continue;
            }
            if !was_empty {
                self.expect(b',')?;
            }
            match path {
                None => return self.peek().map(|_| true),
                Some(path) => self.member(&path)?,
            }
        }
    }

    /// Enters an object member that is on the path, and skips any other.
    fn member(&mut self, path: &str) -> Result<()> {
        let mut key = Vec::new();
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected());
        }
        self.value(Some(&mut key))?;
        let key = String::from_utf8_lossy(&key);
        let key = fold(&json::key(json::value(&key).map_err(|_| invalid_json(self.line))?));
        self.expect(b':')?;
        match (self.peek()?, below(path, &key)) {
            (Some(b'['), _) if key == path => self.enter(None),
            (Some(b'{'), Some(rest)) => self.enter(Some(rest.to_owned())),
            _ => self.value(None)?,
        }
        Ok(())
    }

    fn enter(&mut self, path: Option<String>) {
        self.input.consume(1);
        self.found = (self.found && !self.open.is_empty()) || path.is_none();
        self.open.push(OpenContainer { path, is_empty: true });
    }

    fn leave(&mut self) -> Result<()> {
        self.input.consume(1);
        self.open.pop();
        if self.open.is_empty() && !self.found { Err(self.no_records()) } else { Ok(()) }
    }

    /// Consumes one value, and appends it to `copy` if that is given.
    fn value(&mut self, mut copy: Option<&mut Vec<u8>>) -> Result<()> {
        let mut extent = Extent::default();
        let mut length = 0;
        let first_line = self.line;
        loop {
            let bytes = self.input.fill_buf().map_err(unreadable)?;
            let end = extent.feed(bytes);
            let taken = &bytes[..end.unwrap_or(bytes.len())];
            let count = taken.len();
            length += count;
            if bytes.is_empty() || length == 0 {
                return Err(self.unexpected());
            }
            self.line += memchr::memchr_iter(b'\n', taken).count() as u64;
            match &mut copy {
                Some(_) if length > limits::RECORD => return Err(record_too_long(first_line)),
                Some(copy) => copy.extend_from_slice(taken),
                None => {}
            }
            self.input.consume(count);
            if end.is_some() {
                return Ok(());
            }
        }
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.peek()? != Some(byte) {
            return Err(self.unexpected());
        }
        self.input.consume(1);
        Ok(())
    }

    /// Skips white space, and returns the next byte without consuming it.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.input.fill_buf().map_err(unreadable)?.first().copied() {
                Some(byte) if is_space(byte) => self.line += u64::from(byte == b'\n'),
                next => return Ok(next),
            }
            self.input.consume(1);
        }
    }

    fn unexpected(&mut self) -> Error {
        match self.peek() {
            Ok(Some(_)) => invalid_json(self.line),
            Ok(None) => cut_off(self.line),
            Err(error) => error,
        }
    }

    fn no_records(&self) -> Error {
        let message = format!("the document has no array at {}", names(self.path.as_deref()));
        at_line(rejection(Code::MissingRecords, message, "check `source.records`"), self.line)
    }
}

impl RecordBuffer {
    pub fn into_raw_records(self) -> RawRecords {
        let text = Text::new(self.bytes);
        let ends = memchr::memchr_iter(SEPARATOR, text.as_str().as_bytes());
        let spans = ends.scan(0, |start, end| Some(std::mem::replace(start, end + 1)..end));
        RawRecords { records: spans.zip(self.lines).collect(), text: Arc::new(text), recoverable_until: 0 }
    }
}

pub(super) fn invalid_json(line: u64) -> Error {
    let help = "fix it, or get the file again if it is cut off; JSON has no comments and no trailing commas";
    at_line(rejection(Code::CorruptFile, "the file is not valid JSON here", help), line)
}

fn cut_off(line: u64) -> Error {
    at_line(
        rejection(Code::CorruptFile, "the file ends inside a JSON value", "it is cut off; get it again"),
        line,
    )
}
