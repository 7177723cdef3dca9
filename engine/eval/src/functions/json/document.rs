//! A parser for JSON as Spark accepts it. Unlike serde_json, it allows single quotes, raw control characters, repeated
//! keys, and anything after the first value.

use std::borrow::Cow;
use std::fmt::{self, Write};

use ingestia_core::expr::value::double_text;

use crate::call::{RowResult, Stop};

const MAX_NESTING: usize = 128;

#[derive(PartialEq)]
pub(super) enum Json<'a> {
    /// `true`, `false`, `null` or a number.
    Word(&'a str),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// Parses a document. Malformed JSON makes the row NULL.
    pub fn parse(text: &'a str) -> RowResult<Self> {
        let mut reader = Reader { rest: text };
        match reader.value(0)? {
            Self::Word(_) if reader.rest.starts_with(|c: char| !c.is_whitespace()) => Err(Stop::Null),
            value => Ok(value),
        }
    }
}

/// A recursive-descent parser over the remaining input.
pub struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> RowResult<Json<'a>> {
        if depth > MAX_NESTING {
            Err(Stop::Raise("the JSON nests more than 128 levels deep"))
        } else if self.eat('[') {
            self.list(']', |reader| reader.value(depth + 1)).map(Json::Array)
        } else if self.eat('{') {
            let member = |reader: &mut Self| {
                let name = reader.text().filter(|_| reader.eat(':')).ok_or(Stop::Null)?;
                Ok((name, reader.value(depth + 1)?))
            };
            self.list('}', member).map(Json::Object)
        } else if self.rest.starts_with(['"', '\'']) {
            self.text().map(Json::Text).ok_or(Stop::Null)
        } else {
            self.word().map(Json::Word).ok_or(Stop::Null)
        }
    }

    fn list<T>(&mut self, close: char, mut item: impl FnMut(&mut Self) -> RowResult<T>) -> RowResult<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(',') {
                return Err(Stop::Null);
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn word(&mut self) -> Option<&'a str> {
        let length = self
            .rest
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        let word;
        (word, self.rest) = self.rest.split_at(length);
        serde_json::from_str::<serde::de::IgnoredAny>(word).ok().map(|_| word)
    }

    fn text(&mut self) -> Option<Cow<'a, str>> {
        let quote = ['"', '\''].into_iter().find(|quote| self.eat(*quote))?;
        let mut text = Cow::Borrowed("");
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\'])?);
            text += plain;
            self.rest = &rest[1..];
            if rest.starts_with(quote) {
                return Some(text);
            }
            self.escape(text.to_mut())?;
        }
    }

    fn escape(&mut self, out: &mut String) -> Option<()> {
        if let Some(index) =
            self.rest.bytes().next().and_then(|byte| br#""'\/bfnrt"#.iter().position(|known| *known == byte))
        {
            out.push(b"\"'\\/\x08\x0c\n\r\t"[index].into());
            self.rest = &self.rest[1..];
            return Some(());
        }
        let mut units = vec![self.unit("u")?];
        units.extend(std::iter::from_fn(|| self.unit("\\u")));
        out.extend(char::decode_utf16(units).map(|c| c.unwrap_or('?')));
        Some(())
    }

    fn unit(&mut self, prefix: &str) -> Option<u16> {
        let (digits, rest) = self.rest.strip_prefix(prefix)?.split_at_checked(4)?;
        u16::from_str_radix(digits, 16).ok().inspect(|_| self.rest = rest)
    }
}

/// Writes compact JSON. A number with a fraction or an exponent is written as its double.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Word("-0") => f.write_str("0"),
            Self::Word(word) => match word.contains(['.', 'e', 'E']).then(|| word.parse().ok()).flatten() {
                Some(double) => f.write_str(&double_text(double)),
                None => f.write_str(word),
            },
            Self::Text(text) => quoted(text, f),
            Self::Array(items) => {
                f.write_char('[')?;
                items.iter().enumerate().try_for_each(|(index, item)| write!(f, "{}{item}", comma(index)))?;
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (index, (name, value)) in members.iter().enumerate() {
                    f.write_str(comma(index))?;
                    quoted(name, f)?;
                    write!(f, ":{value}")?;
                }
                f.write_char('}')
            }
        }
    }
}

fn quoted(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_char('"')?;
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default()),
            '\x08' => f.write_str("\\b"),
            '\x0c' => f.write_str("\\f"),
            ..' ' => write!(f, "\\u{:04X}", u32::from(c)),
            _ => f.write_char(c),
        }?;
    }
    f.write_char('"')
}
