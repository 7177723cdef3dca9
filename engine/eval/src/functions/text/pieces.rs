//! Cuts, finds, pads and joins pieces of text.

use std::ops::Range;

use crate::call::{Row, Stop, grown};

/// Where the character after the first `count` starts; the end if there are too few.
pub fn byte_offset(text: &str, count: usize) -> usize {
    match text.as_bytes().get(..count) {
        Some(start) if start.is_ascii() => count,
        Some(_) => text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset),
        None => text.len(),
    }
}

/// What `substring` takes of `size` units. A start before the beginning uses up some of the length.
pub fn span(size: usize, start: i64, length: i64) -> Range<usize> {
    let first = if start < 0 { size as i64 + start } else { (start - 1).max(0) };
    let within = |place: i64| place.clamp(0, size as i64) as usize;
    within(first)..within(first + length).max(within(first))
}

pub fn substring(text: &str, start: i64, length: i64) -> &str {
    let wanted = span(if start < 0 { text.chars().count() } else { text.len() }, start, length);
    let rest = &text[byte_offset(text, wanted.start)..];
    &rest[..byte_offset(rest, wanted.len())]
}

pub fn padded(text: &str, length: i64, pad: &str, at_start: bool) -> Row<String> {
    let length = length.max(0) as usize;
    let missing = if pad.is_empty() { 0 } else { length.saturating_sub(text.chars().count()) };
    grown(text.len(), missing)?;
    let kept = &text[..byte_offset(text, length)];
    let mut out = String::with_capacity(kept.len() + missing);
    out.extend(pad.chars().cycle().take(missing));
    out.insert_str(if at_start { out.len() } else { 0 }, kept);
    Ok(out)
}

pub fn joined<'a>(parts: impl Iterator<Item = &'a str>, separator: &str) -> Row<String> {
    let (mut out, mut longest) = (String::new(), 0);
    for (place, part) in parts.enumerate() {
        out.extend([if place == 0 { "" } else { separator }, part]);
        longest = part.len().max(longest);
        grown(longest, out.len())?;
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

pub fn split_part<'a>(text: &'a str, separator: &str, place: i64) -> Row<&'a str> {
    let skipped =
        (place.unsigned_abs() as usize).checked_sub(1).ok_or(Stop::Raise("positions start at 1, not 0"))?;
    let part = match place {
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

/// `substring_index`, whose marks may overlap.
pub fn up_to<'a>(text: &'a str, mark: &str, count: i64) -> &'a str {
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
