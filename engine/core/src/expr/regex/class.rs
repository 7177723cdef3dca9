//! Translates character classes and escapes, which in Java are ASCII unless a flag says otherwise.

use super::translate::{Result, Translator};

/// A parsed escape sequence.
pub(super) enum Escape {
    Char(char),
    /// A whole class, in brackets.
    Set(String),
    /// A letter or digit whose meaning depends on its context.
    Letter(char),
}

/// Java's names, each with its members in ASCII and under `(?U)`.
const PROPERTIES: [(&str, &str, &str); 16] = [
    ("Lower", "a-z", r"\p{Lowercase}"),
    ("Upper", "A-Z", r"\p{Uppercase}"),
    ("Alpha", "a-zA-Z", r"\p{Alphabetic}"),
    ("Digit", "0-9", r"\d"),
    ("Alnum", "a-zA-Z0-9", r"\p{Alphabetic}\d"),
    ("Punct", r"\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e", r"\p{P}"),
    ("Graph", r"\x21-\x7e", r"[^\s\p{Cc}\p{Cn}]"),
    ("Print", r"\x20-\x7e", r"[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]"),
    ("Blank", r"\x20\t", r"\p{Zs}\t"),
    ("Cntrl", r"\x00-\x1f\x7f", r"\p{Cc}"),
    ("XDigit", "0-9a-fA-F", r"\d\p{Hex_Digit}"),
    ("Space", r"\x20\t-\r", r"\s"),
    ("ASCII", r"\x00-\x7f", r"\x00-\x7f"),
    ("InBasicLatin", r"\x00-\x7f", r"\x00-\x7f"),
    ("InCombiningDiacriticalMarks", r"\x{300}-\x{36f}", r"\x{300}-\x{36f}"),
    ("Word", "a-zA-Z0-9_", r"\w"),
];

/// Appends a character, escaped so that it is a literal in any context.
pub(super) fn push_char(c: char, out: &mut String) {
    if c.is_alphanumeric() { out.push(c) } else { out.push_str(&format!(r"\x{{{:x}}}", u32::from(c))) }
}

impl Translator<'_> {
    /// Reads a class, after its `[`.
    pub fn class(&mut self) -> Result<()> {
        self.cased_class(|translator| {
            let mut depth = 0;
            let mut next = Some('[');
            while let Some(c) = next {
                match c {
                    '[' => {
                        depth += 1;
                        let opening = if translator.eat("^") { "[^" } else { "[" };
                        translator.out += opening;
                        if translator.eat("]") {
                            translator.member(']')?;
                        }
                    }
                    ']' => {
                        translator.out.push(c);
                        depth -= 1;
                        if depth == 0 {
                            return Ok(());
                        }
                    }
                    '&' if translator.eat("&") => translator.out += "&&",
                    _ => translator.member(c)?,
                }
                next = translator.significant();
            }
            Err("a `[` is never closed".into())
        })
    }

    /// Only under `(?iu)` does Java ignore the case of letters outside ASCII.
    pub fn cased_class<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let unicode = self.has('i') && (self.has('u') || self.has('U'));
        self.out += if unicode { "(?i:" } else { "" };
        let written = write(self);
        self.out += if unicode { ")" } else { "" };
        written
    }

    fn member(&mut self, c: char) -> Result<()> {
        match if c == '\\' { self.escape()? } else { Escape::Char(c) } {
            Escape::Char(first) => {
                let is_range = !self.rest.starts_with("-]") && !self.rest.starts_with("-[") && self.eat("-");
                let last =
                    if is_range { self.range_end().filter(|last| *last >= first) } else { Some(first) };
                self.range(first, last.ok_or("a range such as a-z is broken; escape a plain `-`")?);
            }
            Escape::Set(set) => self.out += &set,
            Escape::Letter('Q') => self.quotation().chars().for_each(|c| self.range(c, c)),
            Escape::Letter(other) => return Err(format!("`\\{other}` cannot stand inside `[ ]`")),
        }
        Ok(())
    }

    fn range_end(&mut self) -> Option<char> {
        match self.next()? {
            '\\' if let Ok(Escape::Char(last)) = self.escape() => Some(last),
            '\\' => None,
            last => Some(last),
        }
    }

    pub fn range(&mut self, first: char, last: char) {
        push_char(first, &mut self.out);
        // Written as a range, a colon cannot make `[:alpha:]` the POSIX class that Java lacks.
        if last != first || first == ':' {
            self.out.push('-');
            push_char(last, &mut self.out);
        }
        if self.has('i') {
            let letters = ('A'..='Z').chain('a'..='z').filter(|letter| (first..=last).contains(letter));
            self.out.extend(letters.map(|letter| char::from(letter as u8 ^ 0x20)));
        }
    }

    pub fn escape(&mut self) -> Result<Escape> {
        let c = self.next().ok_or("the pattern ends with a backslash")?;
        let members = match c.to_ascii_lowercase() {
            'd' => self.property("Digit")?,
            's' => self.property("Space")?,
            'w' => self.property("Word")?,
            'h' => r"\x20\t\x{a0}\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}".to_owned(),
            'v' => r"\n-\r\x{85}\x{2028}\x{2029}".to_owned(),
            'p' => {
                let name = if self.eat("{") {
                    self.until('}')?.to_owned()
                } else {
                    self.next().into_iter().collect()
                };
                self.property(&name)?
            }
            _ => {
                return self
                    .character(c)
                    .ok_or_else(|| format!("`\\{c}` is not followed by a character's code"));
            }
        };
        Ok(Escape::Set(format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" })))
    }

    fn property(&self, name: &str) -> Result<String> {
        let name = if self.has('i') && matches!(name, "Lower" | "Upper") { "Alpha" } else { name };
        if let Some((_, ascii, unicode)) = PROPERTIES.iter().find(|(known, ..)| *known == name) {
            return Ok((*if self.has('U') { unicode } else { ascii }).to_owned());
        }
        let unicode = name.strip_prefix("Is").or((name.len() <= 2 || name.contains('=')).then_some(name));
        match unicode.filter(|name| name.chars().all(|c| c.is_ascii_alphabetic() || "_=".contains(c))) {
            Some("Digit") => Ok(r"\d".to_owned()),
            Some(name) => Ok(format!(r"\p{{{name}}}")),
            None => {
                Err("that `\\p` class is not available; use one like \\p{L}, \\p{Alpha} or \\p{IsLatin}"
                    .into())
            }
        }
    }

    fn character(&mut self, c: char) -> Option<Escape> {
        let code = match c {
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            'a' => 7,
            'e' => 27,
            'c' => u32::from(self.next()?) ^ 64,
            '0' => (1..=3).rev().find_map(|width| self.code(width, 8, 0o377))?,
            'x' if self.eat("{") => u32::from_str_radix(self.until('}').ok()?, 16).ok()?,
            'x' => self.code(2, 16, 0xff)?,
            'u' => match self.code(4, 16, 0xffff)? {
                high @ 0xd800..=0xdbff if self.eat(r"\u") => {
                    0x10000 + ((high - 0xd800) << 10) + self.code(4, 16, 0xdfff)?.checked_sub(0xdc00)?
                }
                code => code,
            },
            _ if c.is_ascii_alphanumeric() => return Some(Escape::Letter(c)),
            _ => c.into(),
        };
        char::from_u32(code).map(Escape::Char)
    }

    fn code(&mut self, width: usize, radix: u32, most: u32) -> Option<u32> {
        let (digits, rest) = self.rest.split_at_checked(width)?;
        let code = digits.chars().try_fold(0, |code, c| Some(code * radix + c.to_digit(radix)?))?;
        (code <= most).then(|| self.rest = rest).map(|()| code)
    }
}
