//! JSON is checked and taken apart in place, so that numbers stay exact and strings are not copied.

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

/// Why a text is not JSON, and at which byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Broken {
    pub at: usize,
    pub too_deep: bool,
}

/// The one value that the text holds.
pub fn value(text: &str) -> Result<Cell<'_>, Broken> {
    let mut cursor = Cursor { text, at: 0 };
    let value = cursor.value(0)?;
    cursor.end().map(|()| value)
}

/// Visits the keys and values of the one object that the text holds.
#[inline]
pub fn members<'a>(text: &'a str, visit: impl FnMut(Cell<'a>, Cell<'a>)) -> Result<(), Broken> {
    let mut cursor = Cursor { text, at: 0 };
    cursor.members(1, visit)?;
    cursor.end()
}

/// Visits the items of the one array that the text holds.
pub fn items<'a>(text: &'a str, visit: impl FnMut(Cell<'a>)) -> Result<(), Broken> {
    let mut cursor = Cursor { text, at: 0 };
    cursor.items(1, visit)?;
    cursor.end()
}

/// A key's text.
pub fn key(cell: Cell<'_>) -> Cow<'_, str> {
    cell.show().unwrap_or_default()
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<Cell<'a>, Broken> {
        match self.peek() {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            _ => self.other(depth),
        }
    }

    fn other(&mut self, depth: usize) -> Result<Cell<'a>, Broken> {
        let start = self.at;
        let kind = match self.byte() {
            b'{' | b'[' if depth >= MAX_DEPTH => return Err(Broken { at: start, too_deep: true }),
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
    fn members(&mut self, depth: usize, mut visit: impl FnMut(Cell<'a>, Cell<'a>)) -> Result<(), Broken> {
        self.expect(b'{')?;
        let mut more = self.peek() != b'}';
        while more {
            if self.peek() != b'"' {
                return Err(self.broken());
            }
            let key = self.string()?;
            self.expect(b':')?;
            visit(key, self.value(depth)?);
            more = self.expect(b',').is_ok();
        }
        self.expect(b'}')
    }

    fn items(&mut self, depth: usize, mut visit: impl FnMut(Cell<'a>)) -> Result<(), Broken> {
        self.expect(b'[')?;
        let mut more = self.peek() != b']';
        while more {
            visit(self.value(depth)?);
            more = self.expect(b',').is_ok();
        }
        self.expect(b']')
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cell<'a>, Broken> {
        let (start, mut kind) = (self.at + 1, Kind::Text);
        self.at = start;
        loop {
            self.at += escape::plain_length(&self.text.as_bytes()[self.at..]);
            if self.byte() == b'"' {
                self.at += 1;
                return Ok(Cell::new(kind, &self.text[start..self.at - 1]));
            }
            self.at += escape::read(&self.text.as_bytes()[self.at..]).ok_or(self.broken())?.1;
            kind = Kind::Escaped;
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Cell<'a>, Broken> {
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
    fn digits(&mut self) -> Result<(), Broken> {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(self.broken()) }
    }

    fn word(&mut self, word: &str) -> Result<(), Broken> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(self.broken());
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), Broken> {
        if self.byte() != byte && self.peek() != byte {
            return Err(self.broken());
        }
        self.at += 1;
        Ok(())
    }

    fn end(&mut self) -> Result<(), Broken> {
        self.peek();
        if self.at == self.text.len() { Ok(()) } else { Err(self.broken()) }
    }

    /// The next byte after any white space.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        while is_space(self.byte()) {
            self.at += 1;
        }
        self.byte()
    }

    /// Zero at the end, which no rule accepts.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn broken(&self) -> Broken {
        Broken { at: self.at, too_deep: false }
    }
}

#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}
