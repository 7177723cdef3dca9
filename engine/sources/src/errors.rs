//! Error constructors that several readers share. The scan adds the file's name.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

use crate::limits;

pub(super) fn rejection(code: Code, message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::rejected(Diagnostic::error(code, message).with_help(help))
}

pub(super) fn corrupt(format: &str, cause: impl Display) -> Error {
    rejection(
        Code::CorruptFile,
        format!("the file cannot be read as {format}: {cause}"),
        "it may be cut off or damaged; get it again, or leave it out with `source.exclude`",
    )
}

pub(super) fn too_large(message: impl Into<String>, help: &str) -> Error {
    rejection(Code::LimitExceeded, message, help)
}

pub(super) fn record_too_long(line: u64) -> Error {
    let message = format!("a record is longer than the limit of {} MiB", limits::RECORD >> 20);
    at_line(too_large(message, "look for an unclosed quote, or set `source.format`"), line)
}

pub(super) fn check_width(columns: usize) -> Result<()> {
    if columns <= limits::COLUMNS {
        return Ok(());
    }
    let message = format!("the file has {columns} columns, and the limit is {}", limits::COLUMNS);
    Err(too_large(message, "check its line endings and `source.delimiter`"))
}

/// Classifies an I/O error. An OS error is an environment error, and a decoder's error means that the file is corrupt.
pub(super) fn unreadable(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if error.raw_os_error().is_none() => corrupt("a compressed file", error),
        Err(error) => Error::environment(
            Diagnostic::error(Code::UnreadableFile, format!("it cannot be read: {error}"))
                .with_help("check that it exists and that you may read it"),
        ),
    }
}

/// Runs a third-party decoder, and reports its error or panic as a corrupt file. Decoders may panic on damaged input.
pub(super) fn decoding<T, E: Display>(format: &str, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(decoded) => decoded.map_err(|error| corrupt(format, error)),
        Err(_) => Err(corrupt(format, "its decoder gave up")),
    }
}

pub(super) fn at_line(error: Error, line: u64) -> Error {
    amend(error, |diagnostic| diagnostic.at_line(line))
}

pub(super) fn in_file(error: Error, file: &str) -> Error {
    amend(error, |diagnostic| if diagnostic.file.is_none() { diagnostic.in_file(file) } else { diagnostic })
}

fn amend(error: Error, change: impl Fn(Diagnostic) -> Diagnostic) -> Error {
    Error::new(error.kind(), error.diagnostics().iter().cloned().map(change).collect())
}

/// Formats the first few names for a message, with invisible characters escaped.
pub(super) fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 12;
    // Unescaped, a no-break space would look like the plain space that the dictionary has in its place.
    let is_unseen = |c: char| {
        c.is_control() || (c.is_whitespace() && c != ' ') || matches!(c, '\u{200b}'..='\u{200f}' | '\u{ad}')
    };
    let printable = |c: char| match c {
        _ if !is_unseen(c) => c.to_string(),
        _ if c.is_ascii() => c.escape_default().to_string(),
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    let mut names = names.into_iter();
    let shown =
        names.by_ref().take(SHOWN).map(|name| name.chars().take(80).map(printable).collect::<String>());
    let shown = shown.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
