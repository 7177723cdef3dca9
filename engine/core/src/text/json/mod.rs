//! A validating, zero-copy JSON parser.
//!
//! [`value`], [`members`] and [`items`] return [`Cell`]s that borrow from the input, so numbers stay exact and strings
//! are not copied. [`Extent`] finds where a value ends in a stream.

mod escape;
mod extent;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use self::escape::unescape;
pub use self::extent::Extent;
use super::{Cell, Kind};

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 128;

/// The byte offset at which parsing failed, and whether the cause was nesting beyond [`MAX_DEPTH`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JsonError {
    pub at: usize,
    pub too_deep: bool,
}

/// Parses `text` as exactly one value.
pub fn value(text: &str) -> Result<Cell<'_>, JsonError> {
    let mut cursor = Cursor { text, at: 0 };
    let value = cursor.value(0)?;
    cursor.end().map(|()| value)
}

/// Parses `text` as exactly one object, and visits its keys and values.
#[inline]
pub fn members<'a>(text: &'a str, visit: impl FnMut(Cell<'a>, Cell<'a>)) -> Result<(), JsonError> {
    let mut cursor = Cursor { text, at: 0 };
    cursor.members(1, visit)?;
    cursor.end()
}

/// Parses `text` as exactly one array, and visits its items.
pub fn items<'a>(text: &'a str, visit: impl FnMut(Cell<'a>)) -> Result<(), JsonError> {
    let mut cursor = Cursor { text, at: 0 };
    cursor.items(1, visit)?;
    cursor.end()
}

/// Returns a key's unescaped text.
pub fn key(cell: Cell<'_>) -> Cow<'_, str> {
    cell.show().unwrap_or_default()
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<Cell<'a>, JsonError> {
        match self.peek() {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            _ => self.other(depth),
        }
    }

    fn other(&mut self, depth: usize) -> Result<Cell<'a>, JsonError> {
        let start = self.at;
        let kind = match self.byte() {
            b'{' | b'[' if depth >= MAX_DEPTH => return Err(JsonError { at: start, too_deep: true }),
            b'{' => self.members(depth + 1, |_, _| {}).map(|()| Kind::Json)?,
            b'[' => self.items(depth + 1, |_| {}).map(|()| Kind::Json)?,
            b'n' => return self.word("null").map(|()| Cell::NULL),
            b't' => self.word("true").map(|()| Kind::Boolean)?,
            b'f' => self.word("false").map(|()| Kind::Boolean)?,
            // Python writes these for floats.
            b'N' => self.word("NaN").map(|()| Kind::Number)?,
            _ => self.word("Infinity").map(|()| Kind::Number)?,
        };
        Ok(Cell::new(kind, &self.text[start..self.at]))
    }

    #[inline(always)]
    fn members(&mut self, depth: usize, mut visit: impl FnMut(Cell<'a>, Cell<'a>)) -> Result<(), JsonError> {
        self.expect(b'{')?;
        let mut more = self.peek() != b'}';
        while more {
            if self.peek() != b'"' {
                return Err(self.error());
            }
            let key = self.string()?;
            self.expect(b':')?;
            visit(key, self.value(depth)?);
            more = self.expect(b',').is_ok();
        }
        self.expect(b'}')
    }

    fn items(&mut self, depth: usize, mut visit: impl FnMut(Cell<'a>)) -> Result<(), JsonError> {
        self.expect(b'[')?;
        let mut more = self.peek() != b']';
        while more {
            visit(self.value(depth)?);
            more = self.expect(b',').is_ok();
        }
        self.expect(b']')
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cell<'a>, JsonError> {
        let start = self.at + 1;
        let mut kind = Kind::Text;
        self.at = start;
        loop {
            self.at += escape::plain_length(&self.text.as_bytes()[self.at..]);
            if self.byte() == b'"' {
                self.at += 1;
                return Ok(Cell::new(kind, &self.text[start..self.at - 1]));
            }
            self.at += escape::read(&self.text.as_bytes()[self.at..]).ok_or(self.error())?.1;
            kind = Kind::Escaped;
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Cell<'a>, JsonError> {
        let start = self.at;
        self.at += usize::from(self.byte() == b'-');
        match self.byte() {
            b'0' => self.at += 1,
            b'I' => self.word("Infinity")?,
            _ => self.digits()?,
        }
        if self.byte() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(Cell::new(Kind::Number, &self.text[start..self.at]))
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), JsonError> {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(self.error()) }
    }

    fn word(&mut self, word: &str) -> Result<(), JsonError> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(self.error());
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), JsonError> {
        if self.byte() != byte && self.peek() != byte {
            return Err(self.error());
        }
        self.at += 1;
        Ok(())
    }

    fn end(&mut self) -> Result<(), JsonError> {
        self.peek();
        if self.at == self.text.len() { Ok(()) } else { Err(self.error()) }
    }

    /// Skips whitespace and returns the next byte.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        while is_space(self.byte()) {
            self.at += 1;
        }
        self.byte()
    }

    /// Returns the current byte. At the end of the input that is zero, which no grammar rule accepts.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn error(&self) -> JsonError {
        JsonError { at: self.at, too_deep: false }
    }
}

#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}
