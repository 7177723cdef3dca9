//! Encodes source values that JSON cannot represent in `_row`, so that a replay can distinguish them from text.
//!
//! A mark is a character that is written as a `\u` escape although it needs none. Any JSON reader sees the same value
//! with or without it.
//!
//! | The source had | `_row` reads as | Marked |
//! |---|---|---|
//! | A byte that is not UTF-8 | `\xE9` | The backslash |
//! | Half of a surrogate pair | `\ud800` | The backslash |
//! | The JSON numbers `NaN` and `Infinity` | Strings | The first character |
//! | Text that looks like a sheet's date or error cell | That text | The first character |
//! | An escaped NULL marker | That text | Every character |
//! | A date cell of a corrected export, in a row of text or JSON | ISO 8601 | The first character |

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use ingestia_core::text::{Cell, Kind, json};
use ingestia_table::run_log::FormatFamily;
use regex::{Captures, Regex};

use super::json_text;

const BACKSLASH: &str = r"\u005c";
/// In decoded text, an invalid byte is represented by a stand-in: this private-use code point plus the byte's value.
const STAND_IN: u32 = 0x10_FF00;

const ERRORS: [&str; 9] =
    ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#DATA!", "#FORMULA"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Matches a JSON string, or a number literal that standard JSON lacks.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#));
// These three also match any other escape, so that its second character never starts a match.
static SURROGATE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\(u[dD][89a-fA-F][0-9a-fA-F]{2})|\\."));
static SHOWN_BYTE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\\\\(x[89A-F][0-9A-F]|u[dD][89a-fA-F][0-9a-fA-F]{2})|\\."));
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\\u005c(?:x(?<byte>[89A-F][0-9A-F])|(?<half>u[dD][89a-fA-F][0-9a-fA-F]{2}))",
        r#"|"\\u00(?<word>4eaN|49nfinity|2dInfinity)"|\\."#
    ))
});
static VERBATIM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\\u00[2-7][0-9a-f])+$"));
static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}(?: [0-9:.]{5,}Z?)?|-?[0-9]{2,}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)$")
});

/// Encodes a cell of delimited text, or a whole line.
pub fn of_text(cell: Cell) -> String {
    match cell.kind {
        Kind::Garbled => with_bad_bytes(&json_text(Some(cell.text))),
        Kind::Verbatim => format!("\"{}\"", cell.text),
        _ => json_text(cell.show()),
    }
}

/// Encodes a value of a JSON record. `cell` is the value before UTF-8 validation.
pub fn of_json(cell: Cell, is_garbled: bool) -> String {
    let marked = match cell.kind {
        Kind::Null | Kind::Text => json_text(cell.show()),
        Kind::Escaped => match json::unescape(cell.text) {
            Some(text) => json_text(Some(text)),
            None => with_halves(&format!("\"{}\"", cell.text)).into_owned(),
        },
        _ if !cell.text.contains(['N', 'I', '\\']) => cell.text.to_owned(),
        _ => TOKEN.replace_all(cell.text, |token: &Captures| of_token(&token[0])).into_owned(),
    };
    if is_garbled { with_bad_bytes(&marked) } else { marked }
}

fn of_token(token: &str) -> String {
    match token {
        _ if !token.starts_with('"') => with_first_marked(token),
        _ if json::unescape(token).is_some() => token.to_owned(),
        _ => with_halves(token).into_owned(),
    }
}

/// Encodes a cell of a sheet.
pub fn of_sheet(cell: Cell) -> String {
    match cell.kind {
        // A JSON number cannot keep the leading zeros of a code.
        Kind::Serial(_) if cell.text.starts_with('0') && !cell.text.contains('.') && cell.text != "0" => {
            json_text(Some(cell.text))
        }
        Kind::Serial(_) | Kind::Boolean => cell.text.to_owned(),
        Kind::Text => text_in(FormatFamily::Sheet, cell.text),
        _ => json_text(cell.show()),
    }
}

/// Encodes binary data. A character that could be mistaken for a stand-in is also encoded as its bytes.
pub fn of_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match bad_byte(c) {
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(stand_in)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    with_bad_bytes(&json_text(Some(text)))
}

/// Encodes text for a row of this format family.
pub fn text_in(family: FormatFamily, text: &str) -> String {
    let is_lookalike = family.epoch().is_some() && (MOMENT.is_match(text) || is_error(text));
    if is_lookalike { with_first_marked(text) } else { json_text(Some(text)) }
}

/// Encodes an ISO 8601 date or time for a row of this format family. None if the text is neither.
pub fn moment_in(family: FormatFamily, text: &str) -> Option<String> {
    let spell = || if family.has_moments() { json_text(Some(text)) } else { with_first_marked(text) };
    MOMENT.is_match(text).then(spell)
}

/// Restores the kind that a cell of `_row` had in its file.
pub fn restore(family: FormatFamily, cell: Cell<'_>) -> Cell<'_> {
    let kind = match (cell.kind, family.epoch()) {
        (Kind::Number, Some(epoch)) => Kind::Serial(epoch),
        (Kind::Text, Some(_)) if is_error(cell.text) => Kind::Error,
        (Kind::Text, _) if family.has_moments() && MOMENT.is_match(cell.text) => Kind::Temporal,
        // The escape of a digit ends in that digit.
        (Kind::Escaped, _) if !family.has_moments() && is_marked_moment(cell.text) => {
            return Cell::new(Kind::Temporal, &cell.text[5..]);
        }
        (Kind::Escaped, _) if family == FormatFamily::Text && VERBATIM.is_match(cell.text) => Kind::Verbatim,
        (kind, _) => kind,
    };
    Cell::new(kind, cell.text)
}

/// Whether the text is one of a sheet's error values.
pub fn is_error(text: &str) -> bool {
    ERRORS.contains(&text)
}

fn is_marked_moment(escaped: &str) -> bool {
    escaped.strip_prefix(r"\u003").is_some_and(|text| MOMENT.is_match(text))
}

pub fn has_bad_bytes(json: &str) -> bool {
    json.contains(BACKSLASH) && MARK.captures_iter(json).any(|mark| mark.name("byte").is_some())
}

/// Marks every literal `\xE9` or `\ud800` in the JSON's strings, so that it is read as an invalid byte or a lone
/// surrogate.
pub fn with_shown_bytes(json: &str) -> String {
    mark_backslashes(&SHOWN_BYTE, json).into_owned()
}

/// Removes the marks, and returns the JSON that the source had or would have had. Invalid bytes stay invalid unless
/// `encoding` decodes them.
pub fn unmark(json: &str, encoding: Option<&'static Encoding>) -> Vec<u8> {
    unmark_with(json, |byte, bytes| {
        let one = [byte];
        let text = encoding.and_then(|known| known.decode_without_bom_handling_and_without_replacement(&one));
        bytes.extend(text.as_deref().map_or(&one[..], str::as_bytes));
    })
}

/// Like `unmark`, but with a stand-in for each invalid byte.
pub fn with_stand_ins(json: &str) -> String {
    let bytes =
        unmark_with(json, |byte, bytes| bytes.extend(stand_in(byte).encode_utf8(&mut [0; 4]).bytes()));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Converts text to bytes, replacing each stand-in with its byte.
pub(super) fn without_stand_ins(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match bad_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// Decodes a JSON string that contains marked invalid bytes.
pub fn bytes_of(json: &str) -> Vec<u8> {
    let marked = with_stand_ins(json);
    without_stand_ins(&json::value(&marked).ok().and_then(Cell::show).unwrap_or_default())
}

fn unmark_with(json: &str, put_byte: impl Fn(u8, &mut Vec<u8>)) -> Vec<u8> {
    if !json.contains(r"\u00") {
        return json.into();
    }
    let mut bytes = Vec::with_capacity(json.len());
    let mut done = 0;
    for mark in MARK.captures_iter(json) {
        let whole = mark.get_match();
        bytes.extend(json[done..whole.start()].bytes());
        done = whole.end();
        let code = |digits: &str| u8::from_str_radix(&digits[..2], 16).unwrap_or_default();
        match (mark.name("byte"), mark.name("half"), mark.name("word")) {
            (Some(byte), ..) => put_byte(code(byte.as_str()), &mut bytes),
            (_, Some(half), _) => bytes.extend([b'\\'].into_iter().chain(half.as_str().bytes())),
            (.., Some(word)) => {
                bytes.extend([code(word.as_str())].into_iter().chain(word.as_str()[2..].bytes()))
            }
            _ => bytes.extend(whole.as_str().bytes()),
        }
    }
    bytes.extend(json[done..].bytes());
    bytes
}

/// Quotes `text` and marks its first character. That character must be ASCII, and the text must need no escapes.
fn with_first_marked(text: &str) -> String {
    format!("\"\\u{:04x}{}\"", text.as_bytes()[0], &text[1..])
}

fn with_halves(json: &str) -> Cow<'_, str> {
    mark_backslashes(&SURROGATE, json)
}

fn mark_backslashes<'a>(before: &Regex, json: &'a str) -> Cow<'a, str> {
    before.replace_all(json, |escape: &Captures| match escape.get(1) {
        Some(rest) => format!("{BACKSLASH}{}", rest.as_str()),
        None => escape[0].to_owned(),
    })
}

fn with_bad_bytes(json: &str) -> String {
    let mut marked = String::with_capacity(json.len() + 16);
    for c in json.chars() {
        match bad_byte(c) {
            Some(byte) => _ = write!(marked, "{BACKSLASH}x{byte:02X}"),
            None => marked.push(c),
        }
    }
    marked
}

fn stand_in(byte: u8) -> char {
    char::from_u32(STAND_IN + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn bad_byte(stand_in: char) -> Option<u8> {
    u8::try_from(u32::from(stand_in).checked_sub(STAND_IN)?).ok().filter(|byte| !byte.is_ascii())
}
