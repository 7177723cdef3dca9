//! Formats numbers and values for people, and escapes data so that it cannot control a terminal or a viewer.

use std::borrow::Cow;

use crate::outcome::Sample;
use crate::plan::Column;
use crate::types::DataType;

/// Escapes control characters, as `\n` or `\u{1b}`.
pub fn inert(text: &str) -> Cow<'_, str> {
    replace_controls(text, |c| c.escape_default().to_string())
}

/// Escapes the control characters that JSON allows unescaped in a string. The JSON must be on one line.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    replace_controls(json, |c| format!("\\u{:04x}", u32::from(c)))
}

fn replace_controls(text: &str, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if needs_escape(c) { safe.push_str(&spell(c)) } else { safe.push(c) }
    }
    safe.into()
}

/// Matches control characters, line and paragraph separators, bidirectional controls, and characters that XML forbids.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Truncates text to `max_chars` characters, adding an ellipsis if it was longer.
pub fn clipped(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Splits a message into spans, each with a flag for whether it was in backticks. If the backticks are unbalanced, the
/// message is one plain span.
pub fn spans(message: &str) -> impl Iterator<Item = (&str, bool)> {
    let is_paired = message.matches('`').count().is_multiple_of(2);
    message.split(move |c| c == '`' && is_paired).zip([false, true].into_iter().cycle())
}

/// 1234567 as "1,234,567".
pub fn number(n: u64) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", number(n / 1000), n % 1000) }
}

/// "1 row", "2 rows".
pub fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// A percentage that shows neither 0 nor 100 unless it is exactly that.
pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == whole => "100%".to_owned(),
        percent if part > 0 && percent < 0.1 => "<0.1%".to_owned(),
        percent if percent > 99.9 && part < whole => ">99.9%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}

/// `file:line`.
pub fn place(file: &str, line: Option<u64>) -> String {
    line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"))
}

/// `amount = "-3.00", note = NULL`. Values are quoted, so that spaces, the empty string and the word NULL can
/// be seen.
pub fn values(sample: &Sample) -> String {
    clipped_values(sample, usize::MAX)
}

/// Like [`values`], with each value truncated to `max_chars` characters.
pub fn clipped_values(sample: &Sample, max_chars: usize) -> String {
    let pair = |(name, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{name} = \"{}\"", clipped(value, max_chars)),
        None => format!("{name} = NULL"),
    };
    sample.values.iter().map(pair).collect::<Vec<_>>().join(", ")
}

/// Describes the values that a column's type accepts, for a reader who does not know the type's name.
pub fn wanted_of(column: &Column) -> String {
    let kind = match &column.data_type {
        DataType::String => "text".to_owned(),
        DataType::Boolean => "true or false".to_owned(),
        DataType::TinyInt => "a whole number from -128 to 127".to_owned(),
        DataType::SmallInt => "a whole number from -32768 to 32767".to_owned(),
        DataType::Int => "a whole number within ±2.1 billion".to_owned(),
        DataType::BigInt => "a whole number".to_owned(),
        DataType::Float | DataType::Double => "a number".to_owned(),
        DataType::Decimal { precision, scale } => {
            let before = counted(precision.saturating_sub(*scale).into(), "digit");
            format!("a number with at most {before} before the point and {scale} after it")
        }
        DataType::Date => "a date".to_owned(),
        DataType::Timestamp | DataType::TimestampNtz => "a date and time".to_owned(),
        other => format!("of the type {other}"),
    };
    let pattern = column.format.as_ref().map(|pattern| format!(", written as {pattern}"));
    format!("{} must be {kind}{}", column.name, pattern.unwrap_or_default())
}
