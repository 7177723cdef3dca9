//! Java's syntax for replacement strings.

use super::{JavaRegex, RegexMatch};

/// A parsed replacement string: literal text and group references such as `$1`.
#[derive(Debug, Clone, PartialEq)]
pub struct Replacement {
    /// Each group reference, with the literal text before it.
    groups: Vec<(String, usize)>,
    tail: String,
}

impl Replacement {
    /// None if a `$` names no group of `regex`, or a backslash escapes nothing.
    pub fn new(text: &str, regex: &JavaRegex) -> Option<Self> {
        let mut groups = Vec::new();
        let mut literal = String::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => literal.push(chars.next()?),
                '$' => {
                    let (group, rest) = group(chars.as_str(), regex)?;
                    groups.push((std::mem::take(&mut literal), group));
                    chars = rest.chars();
                }
                _ => literal.push(c),
            }
        }
        Some(Self { groups, tail: literal })
    }

    pub fn parts<'a>(&'a self, found: &'a RegexMatch<'_>) -> impl Iterator<Item = &'a str> {
        self.groups
            .iter()
            .flat_map(|(before, group)| [before, found.group(*group)])
            .chain([self.tail.as_str()])
    }
}

/// Parses the group reference after a `$`. A number takes as many digits as still name an existing group.
fn group<'a>(text: &'a str, regex: &JavaRegex) -> Option<(usize, &'a str)> {
    if let Some(named) = text.strip_prefix('{') {
        let (name, rest) = named.split_once('}')?;
        return Some((regex.names.iter().position(|known| known == name && !name.is_empty())? + 1, rest));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).take(6).count();
    let number = |width: usize| text[..width].parse().ok().filter(|number| *number <= regex.groups());
    (1..=digits).rev().find_map(|width| Some((number(width)?, &text[width..])))
}
