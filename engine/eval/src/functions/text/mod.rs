//! The functions on text. Positions count characters, from 1.

mod numbers;
mod pieces;
mod url;

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::ArrayRef;
use ingestia_common::error::Result;
use ingestia_core::expr::op::Text;
use ingestia_core::types::DataType;

pub use self::pieces::{byte_offset, joined, span};
use super::membership::memoized;
use crate::call::{Call, RowResult, Stop, check_growth};

pub(super) fn run<'a>(function: Text, call: &mut Call<'a>) -> Result<ArrayRef> {
    match function {
        Text::Upper => call.map(|text: &str| Ok(text.to_uppercase())),
        Text::Lower => call.map(|text: &str| Ok(text.to_lowercase())),
        Text::InitCap => call.map(|text: &str| Ok(capitalised(text))),
        Text::Length => call.map(|text: &str| Ok(text.chars().count() as i64)),
        Text::Trim => call.map2(|text: &'a str, set: &str| Ok(text.trim_matches(|c| set.contains(c)))),
        Text::TrimStart => {
            call.map2(|set: &str, text: &'a str| Ok(text.trim_start_matches(|c| set.contains(c))))
        }
        Text::TrimEnd => call.map2(|set: &str, text: &'a str| Ok(text.trim_end_matches(|c| set.contains(c)))),
        Text::Substring => {
            call.map3(|text: &'a str, start, length| Ok(pieces::substring(text, start, length)))
        }
        Text::PadStart => call.map3(|text: &str, length, pad: &str| pieces::padded(text, length, pad, true)),
        Text::PadEnd => call.map3(|text: &str, length, pad: &str| pieces::padded(text, length, pad, false)),
        Text::Concat => {
            let parts = call.read_all::<&str>()?;
            call.each(|row| joined(parts.iter().map(|part| part(row)), ""))
        }
        Text::ConcatWith => concat_with(call),
        Text::Replace => call.map3(replaced),
        Text::Reverse => call.map(|text: &str| Ok(text.chars().rev().collect::<String>())),
        Text::Repeat => call.map2(|text: &str, times: i64| {
            let times = times.max(0) as usize;
            check_growth(text.len(), text.len().saturating_mul(times)).map(|()| text.repeat(times))
        }),
        Text::Locate => call.map3(|part: &str, text: &str, start| Ok(pieces::locate(part, text, start))),
        Text::StartsWith => call.map2(|text: &str, part: &str| Ok(text.starts_with(part))),
        Text::EndsWith => call.map2(|text: &str, part: &str| Ok(text.ends_with(part))),
        Text::Contains => call.map2(|text: &str, part: &str| Ok(text.contains(part))),
        Text::SplitPart => call.map3(pieces::split_part),
        Text::SubstringIndex => {
            call.map3(|text: &'a str, mark: &str, count| Ok(pieces::substring_index(text, mark, count)))
        }
        Text::Translate => call.map3(|text: &str, old: &str, new: &str| Ok(translated(text, old, new))),
        Text::Ascii => call.map(|text: &str| Ok(text.chars().next().map_or(0, |c| i64::from(u32::from(c))))),
        Text::Char => {
            call.map(|code: i64| Ok(if code < 0 { String::new() } else { char::from(code as u8).into() }))
        }
        Text::Mask => mask(call),
        Text::Levenshtein => call.map2(edit_distance),
        Text::UrlDecode => call.map(url::decoded),
        Text::UrlPart if call.args.len() == 2 => call.map2(url::part),
        Text::UrlPart => call.map3(url::parameter),
        Text::FromNumber => numbers::from_number(call),
        Text::IsFormat(format) => memoized(call, |text| Ok(format.matches(text))),
        Text::FormatNumber => numbers::format_number(call),
        Text::FormatString => numbers::format_string(call),
        Text::ToNumber => numbers::to_number(call),
    }
}

fn capitalised(text: &str) -> String {
    let word = |word: &str| {
        let lower = word.to_lowercase();
        let Some(first) = word.chars().next() else { return lower };
        // If the upper case is several letters, as SS is for ß, only the first stays upper case.
        let mut capital = first.to_uppercase();
        let rest = lower.chars().skip(first.to_lowercase().count());
        let title = capital.next().map(|capital| title_case(first, capital));
        title.into_iter().chain(capital.flat_map(char::to_lowercase)).chain(rest).collect()
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Handles the few letters whose title case differs from their upper case.
fn title_case(letter: char, capital: char) -> char {
    match capital {
        'Ǆ' => 'ǅ',
        'Ǉ' => 'ǈ',
        'Ǌ' => 'ǋ',
        'Ǳ' => 'ǲ',
        // Georgian.
        '\u{1c90}'..='\u{1cbf}' => letter,
        _ => capital,
    }
}

fn replaced<'a>(text: &'a str, old: &str, new: &str) -> RowResult<Cow<'a, str>> {
    let count = if old.is_empty() { 0 } else { text.matches(old).count() };
    check_growth(text.len(), text.len() - count * old.len() + count.saturating_mul(new.len()))?;
    Ok(if count == 0 { text.into() } else { text.replace(old, new).into() })
}

/// The work is the product of the lengths, and cannot be interrupted.
fn edit_distance(a: &str, b: &str) -> RowResult<i64> {
    if a.chars().count().saturating_mul(b.chars().count()) > 100_000_000 {
        return Err(Stop::Raise(
            "the product of the lengths is over 100,000,000; compare a `substring` of each",
        ));
    }
    Ok(strsim::levenshtein(a, b) as i64)
}

fn translated(text: &str, old: &str, new: &str) -> String {
    let substitute =
        |c| old.chars().position(|known| known == c).map_or(Some(c), |index| new.chars().nth(index));
    text.chars().filter_map(substitute).collect()
}

fn concat_with(call: &mut Call<'_>) -> Result<ArrayRef> {
    let separator = call.read::<&str>(0)?;
    let args = &call.args[1..];
    let texts: Vec<_> = args.iter().map(|arg| arg.children().pop().unwrap_or_else(|| arg.clone())).collect();
    let mut parts = Vec::new();
    for (arg, texts) in args.iter().zip(&texts) {
        let elements =
            matches!(arg.data_type, DataType::Array(_)).then(|| arg.reader::<Option<Range<usize>>>());
        parts.push((elements.transpose()?, texts.reader::<Option<&str>>()?));
    }
    call.each(|row| {
        let present = parts.iter().flat_map(|(elements, text)| {
            elements
                .as_ref()
                .map_or(row..row + 1, |elements| elements(row).unwrap_or_default())
                .filter_map(text)
        });
        joined(present, separator(row))
    })
}

fn mask(call: &mut Call<'_>) -> Result<ArrayRef> {
    let text = call.read::<&str>(0)?;
    let masks = (1..=4).map(|index| call.read::<Option<&str>>(index)).collect::<Result<Vec<_>>>()?;
    call.each(|row| {
        let masked = |c: char| {
            let kind =
                [c.is_uppercase(), c.is_lowercase(), c.is_numeric()].iter().position(|is| *is).unwrap_or(3);
            masks[kind](row)
                .map_or(Ok(c), |mask| mask.parse().map_err(|_| Stop::Raise("a mask is one character")))
        };
        text(row).chars().map(masked).collect::<RowResult<String>>()
    })
}
