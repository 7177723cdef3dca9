//! Translates a Java regular expression into an equivalent one for fancy-regex.
//!
//! Flags are not passed on. The translator applies each flag itself, so that it has Java's semantics.

use super::class::{Escape, push_char};

pub(super) type Result<T> = std::result::Result<T, String>;

/// Returns the translated pattern and the name of each group. Unless `exact` is set, the translation is valid only for
/// texts that do not end with a line break.
pub(super) fn translate(pattern: &str, exact: bool) -> Result<(String, Vec<String>)> {
    let mut translator = Translator {
        rest: pattern,
        out: String::new(),
        flags: String::new(),
        outer: Vec::new(),
        names: Vec::new(),
    };
    let mut repeatable = false;
    while let Some(c) = translator.significant() {
        repeatable = match c {
            '*' | '+' | '?' | '{' => translator.quantifier(c, repeatable).map(|()| false)?,
            _ => translator.atom(c, exact)?,
        };
    }
    if translator.outer.is_empty() {
        Ok((translator.out, translator.names))
    } else {
        Err("a `(` is never closed".into())
    }
}

pub(super) struct Translator<'a> {
    pub rest: &'a str,
    pub out: String,
    /// The letters of the flags that are on.
    flags: String,
    /// The flags outside each open group.
    outer: Vec<String>,
    names: Vec<String>,
}

impl<'a> Translator<'a> {
    pub fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn until(&mut self, end: char) -> Result<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("a `{end}` is missing"))?;
        Ok(taken)
    }

    /// Consumes a `\Q…\E` section, after its `\Q`, and returns its text.
    pub fn quotation(&mut self) -> &'a str {
        let quoted;
        (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
        quoted
    }

    pub fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// Consumes the next character, skipping whitespace and comments under `(?x)`.
    pub fn significant(&mut self) -> Option<char> {
        loop {
            match self.next()? {
                '#' if self.has('x') => self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest),
                c if self.has('x') && c.is_ascii_whitespace() => {}
                c => return Some(c),
            }
        }
    }

    fn quantifier(&mut self, first: char, repeatable: bool) -> Result<()> {
        if !repeatable {
            return Err(format!("`{first}` has nothing to repeat; escape it with a backslash"));
        }
        self.out.push(first);
        if first == '{' {
            let bounds = self.until('}')?;
            let (min, max) = bounds.split_once(',').unwrap_or((bounds, ""));
            let count = |digits: &str| digits.parse::<u32>().ok().filter(|_| !digits.starts_with('+'));
            if count(min).is_none() || !(max.is_empty() || count(max) >= count(min)) {
                return Err("`{` must start a count such as {2,4}; escape it with a backslash".into());
            }
            self.out.extend([bounds, "}"]);
        }
        let mode = ["?", "+"].into_iter().find(|mode| self.eat(mode));
        self.out.extend(mode);
        Ok(())
    }

    /// Translates one atom. Returns whether a quantifier may follow.
    fn atom(&mut self, c: char, exact: bool) -> Result<bool> {
        let breaks = if self.has('d') { r"\n" } else { r"\n\r\x{85}\x{2028}\x{2029}" };
        match c {
            '(' => return self.open().map(|()| false),
            ')' => {
                self.flags = self.outer.pop().ok_or("a `)` closes nothing")?;
                self.out.push(c);
            }
            '|' => self.out.push(c),
            '[' => self.class()?,
            '.' if self.has('s') => self.out += "(?s:.)",
            '.' => self.out += &format!("[^{breaks}]"),
            '^' if self.has('m') => {
                self.out += &format!(r"(?:(?<![^{breaks}]){}(?!\z))", self.outside_crlf())
            }
            '$' if self.has('m') => self.out += &format!("(?:(?![^{breaks}]){})", self.outside_crlf()),
            '^' => self.out += r"\A",
            '$' => self.end(exact),
            '\\' => self.outside_escape(exact)?,
            _ => self.literal(c),
        }
        Ok(c != '|')
    }

    fn outside_crlf(&self) -> &'static str {
        if self.has('d') { "" } else { r"(?!(?<=\r)\n)" }
    }

    fn end(&mut self, exact: bool) {
        self.out += match (exact, self.has('d')) {
            (false, _) => r"\z",
            (true, true) => r"(?:(?=\n?\z))",
            (true, false) => r"(?:(?=(?:\r\n|[\n\r\x{85}\x{2028}\x{2029}])?\z)(?!(?<=\r)\n))",
        };
    }

    fn literal(&mut self, c: char) {
        if self.has('i') && c.is_alphabetic() {
            self.cased_class(|translator| {
                translator.out.push('[');
                translator.range(c, c);
                translator.out.push(']');
            });
        } else {
            push_char(c, &mut self.out);
        }
    }

    fn outside_escape(&mut self, exact: bool) -> Result<()> {
        match self.escape()? {
            Escape::Char(c) => self.literal(c),
            Escape::Set(set) => self.out += &set,
            Escape::Letter('Q') => self.quotation().chars().for_each(|c| self.literal(c)),
            Escape::Letter('Z') => self.end(exact),
            Escape::Letter(anchor @ ('A' | 'z' | 'b' | 'B')) => self.out.extend(['\\', anchor]),
            Escape::Letter('R') => self.out += r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])",
            Escape::Letter('k') if self.eat("<") => {
                let name = self.until('>')?;
                let group = self.names.iter().position(|known| known == name && !name.is_empty());
                self.back_reference(group.ok_or("`\\k` names no group")? + 1);
            }
            Escape::Letter(digit @ '1'..='9') => {
                let mut group = digit as usize - '0' as usize;
                let longer =
                    |group: usize, rest: &str| Some(group * 10 + rest.chars().next()?.to_digit(10)? as usize);
                while let Some(more) = longer(group, self.rest).filter(|more| *more <= self.names.len()) {
                    group = more;
                    self.next();
                }
                self.back_reference(group);
            }
            Escape::Letter(other) => return Err(format!("`\\{other}` is not available")),
        }
        Ok(())
    }

    fn back_reference(&mut self, group: usize) {
        self.out += &format!(r"(?{}:\{group})", if self.has('i') { "i" } else { "" });
    }

    fn open(&mut self) -> Result<()> {
        let outside = self.flags.clone();
        if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind)) {
            self.out.extend(["(", kind]);
        } else if self.eat("?<") {
            let name = self.until('>')?;
            let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric());
            if !plain || self.names.iter().any(|known| known == name) {
                return Err("a group needs a name of its own, of letters and digits only".into());
            }
            self.names.push(name.to_owned());
            self.out.push('(');
        } else if !self.eat("?") {
            self.names.push(String::new());
            self.out.push('(');
        } else if self.set_flags()? == ':' {
            self.out += "(?:";
        } else {
            return Ok(());
        }
        self.outer.push(outside);
        Ok(())
    }

    /// Parses inline flags. Returns the `:` or `)` that ends them.
    fn set_flags(&mut self) -> Result<char> {
        let mut on = true;
        loop {
            match self.next() {
                Some(end @ (':' | ')')) => return Ok(end),
                Some('-') => on = false,
                Some(flag) if "imsxudU".contains(flag) => {
                    self.flags.retain(|known| known != flag);
                    self.flags.extend(on.then_some(flag));
                }
                _ => return Err("Java has no such `(?` group; a named one is (?<name>…)".into()),
            }
        }
    }
}
