//! Formats numbers and values for people, and escapes data so that it cannot control a terminal or a viewer.

use std::borrow::Cow;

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

/// Formats names in backticks, separated by commas. A long list is truncated.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        all => format!("{} and {} more", shown.join(", "), all - SHOWN),
    }
}
