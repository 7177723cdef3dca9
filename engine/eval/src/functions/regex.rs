//! LIKE and the functions on regular expressions.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use ingestia_common::error::Result;
use ingestia_core::expr::op::Regex;
use ingestia_core::expr::regex::{JavaRegex, RegexMatch, Replacement};

use super::membership::memoized;
use super::nested::{assemble, layout};
use super::text::byte_offset;
use crate::call::{Call, RowResult, Stop, check_growth};
use crate::prepared::{Constants, Kernel, PreparedArgument};

const BACKTRACK_LIMIT: Stop = Stop::Raise("the regular expression backtracks too much on this text");

pub(super) fn kernel(function: Regex, constants: Constants<'_>) -> Kernel {
    let prepared = PreparedArgument::new(constants, 1, move |pattern| {
        let regex = if let Regex::Like { escape } = function {
            JavaRegex::like(pattern, escape)
        } else {
            JavaRegex::new(pattern)
        };
        regex.map_err(|_| Stop::Raise("the pattern is not valid"))
    });
    Box::new(move |call| run(function, &prepared, call))
}

fn run<'a>(function: Regex, prepared: &PreparedArgument<JavaRegex>, call: &mut Call<'a>) -> Result<ArrayRef> {
    let mut cache = prepared.cache();
    match function {
        Regex::Like { .. } | Regex::Matches => match prepared.constant() {
            Some(regex) => memoized(call, |text| regex.is_match(text).map_err(|_| BACKTRACK_LIMIT)),
            None => call
                .map2(|text: &str, pattern| cache.get(pattern)?.is_match(text).map_err(|_| BACKTRACK_LIMIT)),
        },
        Regex::Position => call.map2(|text: &str, pattern| {
            let first = matches(cache.get(pattern)?, text).next().transpose()?;
            Ok(first.map_or(0, |found| text[..found.range.start].chars().count() as i64 + 1))
        }),
        Regex::Extract => call.map3(|text: &'a str, pattern, group| {
            groups(cache.get(pattern)?, text, group).next().unwrap_or(Ok(""))
        }),
        Regex::Replace => {
            let text = call.read(0)?;
            let pattern = call.read(1)?;
            let new = call.read(2)?;
            let start = call.read(3)?;
            call.each(|row| replaced(cache.get(pattern(row))?, text(row), new(row), start(row)))
        }
        Regex::ExtractAll => {
            lists(call, |text, pattern, group| groups(cache.get(pattern)?, text, group).collect())
        }
        Regex::Split => lists(call, |text, pattern: &'a str, limit| match pattern {
            "" => Ok(characters(text, limit)),
            _ => split(cache.get(pattern)?, text, limit),
        }),
    }
}

fn matches<'t>(regex: &JavaRegex, text: &'t str) -> impl Iterator<Item = RowResult<RegexMatch<'t>>> {
    regex.matches(text).map(|found| found.map_err(|_| BACKTRACK_LIMIT))
}

/// Yields one group of each match. As in Java, a missing group is an error only once something matches.
fn groups<'t>(regex: &JavaRegex, text: &'t str, group: i64) -> impl Iterator<Item = RowResult<&'t str>> {
    let group = usize::try_from(group).ok().filter(|group| *group <= regex.groups());
    matches(regex, text)
        .map(move |found| Ok(found?.group(group.ok_or(Stop::Raise("the pattern has no such group"))?)))
}

fn replaced<'t>(regex: &JavaRegex, text: &'t str, new: &str, start: i64) -> RowResult<Cow<'t, str>> {
    let skipped = usize::try_from(start - 1).map_err(|_| Stop::Raise("positions start at 1"))?;
    let (before, rest) = text.split_at(byte_offset(text, skipped));
    let mut found = matches(regex, rest).peekable();
    if (skipped > 0 && rest.is_empty()) || found.peek().is_none() {
        return Ok(text.into());
    }
    let new =
        Replacement::new(new, regex).ok_or(Stop::Raise("the replacement has a stray $ or backslash"))?;
    let mut out = before.to_owned();
    let mut copied = 0;
    for found in found {
        let found = found?;
        out.push_str(&rest[copied..found.range.start]);
        for part in new.parts(&found) {
            check_growth(text.len(), out.len() + part.len())?;
            out.push_str(part);
        }
        copied = found.range.end;
    }
    Ok((out + &rest[copied..]).into())
}

fn most_parts(limit: i64) -> usize {
    if limit > 0 { limit as usize } else { usize::MAX }
}

fn split<'t>(regex: &JavaRegex, text: &'t str, limit: i64) -> RowResult<Vec<&'t str>> {
    let mut parts = Vec::new();
    let mut start = 0;
    // An empty match at the very start makes no part.
    let marks = matches(regex, text).filter(|found| !matches!(found, Ok(found) if found.range.end == 0));
    for found in marks.take(most_parts(limit) - 1) {
        let range = found?.range;
        parts.push(&text[start..range.start]);
        start = range.end;
    }
    parts.push(&text[start..]);
    Ok(parts)
}

fn characters(text: &str, limit: i64) -> Vec<&str> {
    let starts: Vec<_> = text.char_indices().skip(1).map(|(at, _)| at).take(most_parts(limit) - 1).collect();
    let ends = starts.iter().copied().chain([text.len()]);
    [0].iter().chain(&starts).zip(ends).map(|(start, end)| &text[*start..end]).collect()
}

/// Builds a string array for each row from its text, pattern and integer arguments.
fn lists<'a>(
    call: &mut Call<'a>,
    mut parts: impl FnMut(&'a str, &'a str, i64) -> RowResult<Vec<&'a str>>,
) -> Result<ArrayRef> {
    let text = call.read(0)?;
    let pattern = call.read(1)?;
    let number = call.read(2)?;
    let mut all = Vec::new();
    let (offsets, nulls) = layout(call.values(|row| {
        let parts = parts(text(row), pattern(row), number(row))?;
        all.extend_from_slice(&parts);
        Ok(parts.len())
    }))?;
    assemble(call.data_type, vec![Arc::new(StringViewArray::from_iter_values(all))], offsets, nulls)
}
