//! Regular expressions and LIKE patterns with Java's meaning.

mod class;
mod replacement;
mod translate;

use std::ops::Range;

use fancy_regex::{Regex, RegexBuilder};
pub use replacement::Replacement;

/// The longest pattern, in bytes.
const MAX_LENGTH: usize = 1 << 17;

#[derive(Debug, Clone)]
pub struct JavaRegex {
    plain: Regex,
    /// Java's `$` also matches before a last line break. That takes look-ahead, which is slow, so only
    /// texts that end with one pay for it.
    before_break: Option<Regex>,
    /// Of each group from 1; empty when it has none.
    names: Vec<String>,
}

/// The matcher backtracked past its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GaveUp;

/// One match, with its groups.
pub struct Found<'t> {
    pub range: Range<usize>,
    groups: fancy_regex::Captures<'t, str>,
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_LENGTH {
            return Err("the pattern is longer than 128 KiB".to_owned());
        }
        let (plain, names) = translate::translate(pattern, false)?;
        let (exact, _) = translate::translate(pattern, true)?;
        let before_break = (exact != plain).then(|| build(&exact)).transpose()?;
        Ok(Self { plain: build(&plain)?, before_break, names })
    }

    /// Matches the texts that are `LIKE` the pattern.
    pub fn like(pattern: &str, escape: char) -> Result<Self, String> {
        let mut regex = String::from(r"(?s)\A");
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match c {
                _ if c == escape => match chars.next() {
                    Some(next) if ['%', '_', escape].contains(&next) => class::push_char(next, &mut regex),
                    _ => {
                        return Err(
                            "in a LIKE pattern, only %, _ and the escape itself can be escaped".to_owned()
                        );
                    }
                },
                '%' => regex.push_str(".*"),
                '_' => regex.push('.'),
                _ => class::push_char(c, &mut regex),
            }
        }
        // An unanchored search for a literal is much faster than stepping through `.*`.
        let regex = regex.strip_suffix(".*").map_or_else(|| format!(r"{regex}\z"), str::to_owned);
        Self::new(&regex.replacen(r"\A.*", "", 1))
    }

    /// Not counting the whole match, which is group 0.
    pub fn groups(&self) -> usize {
        self.names.len()
    }

    /// The number of the group that has this number or name.
    pub fn group(&self, name: &str) -> Option<usize> {
        let named = || Some(self.names.iter().position(|own| own == name && !own.is_empty())? + 1);
        name.parse().ok().filter(|&number| number <= self.groups()).or_else(named)
    }

    pub fn is_match(&self, text: &str) -> Result<bool, GaveUp> {
        self.for_text(text).is_match(text).map_err(|_| GaveUp)
    }

    /// Every match in turn. Unlike in Rust, an empty one may follow another at once.
    pub fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Found<'t>, GaveUp>> {
        let regex = self.for_text(text);
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let Ok(groups) = regex.captures_from_pos(text, next.take()?) else { return Some(Err(GaveUp)) };
            let groups = groups?;
            let range = groups.get(0)?.range();
            let step =
                if range.is_empty() { text[range.end..].chars().next().map(char::len_utf8) } else { Some(0) };
            next = step.map(|step| range.end + step);
            Some(Ok(Found { range, groups }))
        })
    }

    fn for_text(&self, text: &str) -> &Regex {
        match &self.before_break {
            Some(exact) if text.ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) => exact,
            _ => &self.plain,
        }
    }
}

impl<'t> Found<'t> {
    /// Empty for a group that took no part.
    pub fn group(&self, number: usize) -> &'t str {
        self.groups.get(number).map_or("", |group| group.as_str())
    }
}

fn build(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).build().map_err(|error| match error {
        // Its position is in the translated pattern, which the user never saw.
        fancy_regex::Error::ParseError(_, fault) => fault.to_string(),
        fancy_regex::Error::CompileError(fault) => {
            fault.to_string().lines().next().unwrap_or_default().to_owned()
        }
        other => other.to_string(),
    })
}
