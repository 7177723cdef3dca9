//! Finds the ends of fields and records, 64 bytes at a time.

use super::Dialect;
use super::mask::{equal, prefix_xor};

/// The scan result for 64 bytes. Each mask has one bit per byte.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Block {
    pub start: usize,
    /// Delimiters outside quotes.
    pub delimiters: u64,
    /// Each CR and LF outside quotes, so that CRLF also ends an empty record.
    pub record_ends: u64,
    /// One bit for each line break, quoted or not.
    pub breaks: u64,
    /// Bytes that send their record to the slow path, because a value is not simply the text between its quotes.
    pub irregular: u64,
}

/// The scanner's state, which depends on the previous byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    RecordEnd,
    Delimiter,
    Plain,
    Quoted,
    ClosingQuote,
    Comment,
}

/// An iterator over the [`Block`]s of a buffer.
pub(super) struct Scanner<'a> {
    data: &'a [u8],
    dialect: &'a Dialect,
    at: usize,
    after: State,
    after_cr: bool,
    /// Bytes still to skip: the rest of a multi-byte delimiter, or an escaped character.
    skip: usize,
}

impl<'a> Scanner<'a> {
    /// `data` starts at the start of a record.
    pub fn new(data: &'a [u8], dialect: &'a Dialect) -> Self {
        Self { data, dialect, at: 0, after: State::RecordEnd, after_cr: false, skip: 0 }
    }

    pub fn in_quotes(&self) -> bool {
        self.after == State::Quoted
    }

    /// The fast path, which assumes that every quote opens or closes a field. Returns `None` if that is not so, or if
    /// the block needs the byte-wise state machine for another reason.
    #[inline(always)]
    fn by_masks(&mut self, bytes: &[u8; 64], line_ends: u64) -> Option<Block> {
        let &[delimiter] = self.dialect.delimiter.as_bytes() else { return None };
        let comment = self.dialect.comment.as_ref().and_then(|comment| comment.bytes().next());
        let holds = |byte: Option<u8>| byte.is_some_and(|byte| equal(bytes, byte) != 0);
        if self.skip > 0 || self.after == State::Comment || holds(comment) || holds(self.dialect.escape) {
            return None;
        }
        let quotes = self.dialect.quote.map_or(0, |quote| equal(bytes, quote));
        let inside = prefix_xor(quotes) ^ if self.in_quotes() { u64::MAX } else { 0 };
        let delimiters = equal(bytes, delimiter) & !inside;
        let record_ends = line_ends & !inside;
        let ends = delimiters | record_ends;
        let closing = quotes & !inside;
        let starts = ends << 1 | u64::from(matches!(self.after, State::RecordEnd | State::Delimiter));
        let after_closing = closing << 1 | u64::from(self.after == State::ClosingQuote);
        if quotes & inside & !(starts | after_closing) != 0 {
            return None;
        }
        let last = |mask: u64| (mask >> 63) as usize;
        self.after = [State::Plain, State::Quoted, State::ClosingQuote, State::Delimiter, State::RecordEnd]
            [last(inside) + 2 * last(closing) + 3 * last(delimiters) + 4 * last(record_ends)];
        Some(Block { delimiters, record_ends, irregular: after_closing & !ends, ..Block::default() })
    }

    /// Returns the number of CRs at the start of `text`, if they are inside a line and outside quotes.
    fn lone_crs(&self, text: &[u8]) -> Option<usize> {
        if text[0] != b'\r'
            || self.dialect.cr_ends_lines
            || matches!(self.after, State::Quoted | State::RecordEnd)
        {
            return None;
        }
        text.iter().position(|&byte| byte != b'\r').filter(|&after| text[after] != b'\n')
    }

    #[inline(never)]
    fn by_bytes(&mut self) -> Block {
        let mut block = Block::default();
        let delimiter = self.dialect.delimiter.as_bytes();
        for at in self.at..self.data.len().min(self.at + 64) {
            let rest = &self.data[at..];
            let bit = 1 << (at - self.at);
            if self.skip > 0 {
                self.skip -= 1;
                continue;
            }
            let is_quote = Some(rest[0]) == self.dialect.quote;
            self.after = match self.after {
                State::Quoted if is_quote => State::ClosingQuote,
                after if let Some(count) = self.lone_crs(rest) => {
                    block.irregular |= bit;
                    self.skip = count - 1;
                    if after == State::Comment { after } else { State::Plain }
                }
                after if after != State::Quoted && matches!(rest[0], b'\r' | b'\n') => {
                    block.record_ends |= bit;
                    State::RecordEnd
                }
                State::Comment => State::Comment,
                State::RecordEnd if self.dialect.starts_comment(rest) => State::Comment,
                after if self.dialect.starts_escape(rest) => {
                    block.irregular |= bit;
                    self.skip = if rest[1..].starts_with(b"\r\n") { 2 } else { 1 };
                    if after == State::Quoted { State::Quoted } else { State::Plain }
                }
                State::Quoted => State::Quoted,
                _ if delimiter.first() == rest.first() && rest.starts_with(delimiter) => {
                    block.delimiters |= bit;
                    self.skip = delimiter.len() - 1;
                    State::Delimiter
                }
                State::ClosingQuote => {
                    block.irregular |= bit;
                    if is_quote { State::Quoted } else { State::Plain }
                }
                State::RecordEnd | State::Delimiter if is_quote => State::Quoted,
                _ => State::Plain,
            };
        }
        block
    }
}

impl Iterator for Scanner<'_> {
    type Item = Block;

    #[inline(always)]
    fn next(&mut self) -> Option<Block> {
        let rest = self.data.get(self.at..).filter(|rest| !rest.is_empty())?;
        let mut padded;
        let bytes = match rest.first_chunk() {
            Some(bytes) => bytes,
            None => {
                padded = [0; 64];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let cr = equal(bytes, b'\r');
        let lf = equal(bytes, b'\n');
        let before_lf = lf >> 1 | u64::from(rest.get(64) == Some(&b'\n')) << 63;
        let ending_cr = if self.dialect.cr_ends_lines { cr } else { cr & before_lf };
        let block = if rest.len() >= 64 && cr == ending_cr { self.by_masks(bytes, cr | lf) } else { None };
        let block = block.unwrap_or_else(|| self.by_bytes());
        let breaks = ending_cr | (lf & !(cr << 1 | u64::from(self.after_cr)));
        let start = self.at;
        self.after_cr = cr >> 63 == 1;
        self.at += 64;
        Some(Block { start, breaks, ..block })
    }
}
