//! Regular expressions and LIKE patterns with Java's semantics.
//!
//! [`JavaRegex`] translates a pattern to fancy-regex syntax and compiles it. [`Replacement`] is the replacement string
//! of `regexp_replace`.

mod class;
mod replacement;
mod translate;

use std::ops::Range;

use fancy_regex::{Regex, RegexBuilder};
pub use replacement::Replacement;

/// The longest pattern, in bytes.
const MAX_LENGTH: usize = 1 << 17;

/// A compiled regular expression that matches as `java.util.regex` does.
#[derive(Debug, Clone)]
pub struct JavaRegex {
    plain: Regex,
    /// Java's `$` also matches before a final line break. That needs look-ahead, which is slow, so this variant is used
    /// only for texts that end with a line break.
    before_break: Option<Regex>,
    /// The name of each group, starting with group 1. An unnamed group has an empty name.
    names: Vec<String>,
}

/// The matcher backtracked past its limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BacktrackLimitExceeded;

/// One match, with its groups.
pub struct RegexMatch<'t> {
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

    /// Compiles a SQL `LIKE` pattern.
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

    /// The number of capture groups, not counting group 0, which is the whole match.
    pub fn groups(&self) -> usize {
        self.names.len()
    }

    /// Resolves a group's number or name to its number.
    pub fn group(&self, name: &str) -> Option<usize> {
        let named = || Some(self.names.iter().position(|own| own == name && !own.is_empty())? + 1);
        name.parse().ok().filter(|&number| number <= self.groups()).or_else(named)
    }

    pub fn is_match(&self, text: &str) -> Result<bool, BacktrackLimitExceeded> {
        self.for_text(text).is_match(text).map_err(|_| BacktrackLimitExceeded)
    }

    /// Iterates over all matches. Unlike in Rust's regex crates, an empty match may directly follow another match.
    pub fn matches<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = Result<RegexMatch<'t>, BacktrackLimitExceeded>> {
        let regex = self.for_text(text);
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let Ok(groups) = regex.captures_from_pos(text, next.take()?) else {
                return Some(Err(BacktrackLimitExceeded));
            };
            let groups = groups?;
            let range = groups.get(0)?.range();
            let step =
                if range.is_empty() { text[range.end..].chars().next().map(char::len_utf8) } else { Some(0) };
            next = step.map(|step| range.end + step);
            Some(Ok(RegexMatch { range, groups }))
        })
    }

    fn for_text(&self, text: &str) -> &Regex {
        match &self.before_break {
            Some(exact) if text.ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) => exact,
            _ => &self.plain,
        }
    }
}

impl<'t> RegexMatch<'t> {
    /// Returns a group's text, which is empty if the group did not participate in the match.
    pub fn group(&self, number: usize) -> &'t str {
        self.groups.get(number).map_or("", |group| group.as_str())
    }
}

fn build(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).build().map_err(|error| match error {
        // The error's position refers to the translated pattern, which the user never saw.
        fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
        fancy_regex::Error::CompileError(cause) => {
            cause.to_string().lines().next().unwrap_or_default().to_owned()
        }
        other => other.to_string(),
    })
}
