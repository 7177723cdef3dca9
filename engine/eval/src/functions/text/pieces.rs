//! Cuts, finds, pads and joins pieces of text.

use std::ops::Range;

use crate::call::{RowResult, Stop, check_growth};

/// Returns the byte offset after the first `count` characters, or the length if there are fewer.
pub fn byte_offset(text: &str, count: usize) -> usize {
    match text.as_bytes().get(..count) {
        Some(start) if start.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset),
        None => text.len(),
    }
}

/// Returns the range that `substring` takes from `size` characters or bytes. A start before the beginning uses up part
/// of the length.
pub fn span(size: usize, start: i64, length: i64) -> Range<usize> {
    let first = if start < 0 { size as i64 + start } else { (start - 1).max(0) };
    let within = |index: i64| index.clamp(0, size as i64) as usize;
    within(first)..within(first + length).max(within(first))
}

pub fn substring(text: &str, start: i64, length: i64) -> &str {
    let range = span(if start < 0 { text.chars().count() } else { text.len() }, start, length);
    let rest = &text[byte_offset(text, range.start)..];
    &rest[..byte_offset(rest, range.len())]
}

pub fn padded(text: &str, length: i64, pad: &str, at_start: bool) -> RowResult<String> {
    let length = length.max(0) as usize;
    let missing = if pad.is_empty() { 0 } else { length.saturating_sub(text.chars().count()) };
    check_growth(text.len(), missing)?;
    let kept = &text[..byte_offset(text, length)];
    let mut out = String::with_capacity(kept.len() + missing);
    out.extend(pad.chars().cycle().take(missing));
    out.insert_str(if at_start { out.len() } else { 0 }, kept);
    Ok(out)
}

pub fn joined<'a>(parts: impl Iterator<Item = &'a str>, separator: &str) -> RowResult<String> {
    let mut out = String::new();
    let mut longest = 0;
    for (index, part) in parts.enumerate() {
        out.extend([if index == 0 { "" } else { separator }, part]);
        longest = part.len().max(longest);
        check_growth(longest, out.len())?;
    }
    Ok(out)
}

pub fn locate(part: &str, text: &str, start: i64) -> i64 {
    if start < 1 || part.is_empty() {
        return (start >= 1).into();
    }
    let rest = &text[byte_offset(text, start as usize - 1)..];
    rest.find(part).map_or(0, |offset| start + rest[..offset].chars().count() as i64)
}

pub fn split_part<'a>(text: &'a str, separator: &str, index: i64) -> RowResult<&'a str> {
    let skipped =
        (index.unsigned_abs() as usize).checked_sub(1).ok_or(Stop::Raise("positions start at 1, not 0"))?;
    let part = match index {
        _ if separator.is_empty() => (skipped == 0).then_some(text),
        1.. => text.split(separator).nth(skipped),
        _ => text
            .split(separator)
            .count()
            .checked_sub(skipped + 1)
            .and_then(|first| text.split(separator).nth(first)),
    };
    Ok(part.unwrap_or(""))
}

/// `substring_index`. Occurrences of the delimiter may overlap.
pub fn substring_index<'a>(text: &'a str, mark: &str, count: i64) -> &'a str {
    if mark.is_empty() || count == 0 {
        return "";
    }
    let mut marks = (0..text.len()).filter(|at| text.as_bytes()[*at..].starts_with(mark.as_bytes()));
    let skipped = count.unsigned_abs() as usize - 1;
    if count > 0 {
        marks.nth(skipped).map_or(text, |at| &text[..at])
    } else {
        marks.nth_back(skipped).map_or(text, |at| &text[at + mark.len()..])
    }
}
