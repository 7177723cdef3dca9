//! Steps that all text formats share: transcoding, and rejecting content of an unsupported type.

use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;

use crate::bytes::{Window, as_utf8};
use crate::errors::rejection;
use crate::limits;
use crate::reader::{OpenFile, ReadOptions};

/// Transcodes the bytes to UTF-8, and passes them to `read`.
pub(super) fn open_text(
    window: Window,
    read_options: &ReadOptions,
    read: impl FnOnce(Window) -> Result<OpenFile>,
) -> Result<OpenFile> {
    let options = &read_options.projection.options;
    let mut warnings = Vec::new();
    let mut window = as_utf8(window, options.encoding.as_deref(), &mut warnings)?;
    if options.format.is_none() {
        refuse_foreign(window.peek(limits::HEAD)?.0)?;
    }
    let mut open_file = read(window)?;
    open_file.warnings.extend(warnings);
    Ok(open_file)
}

/// Rejects content that is often sent in place of data, such as the error page of a failed download, and names its
/// type.
fn refuse_foreign(head: &[u8]) -> Result<()> {
    const SIGNATURES: [(&[u8], &str); 8] = [
        (b"<!doctype html", "HTML"),
        (b"<html", "HTML"),
        (b"<?xml", "XML"),
        (b"%pdf-", "PDF"),
        (b"sqlite format 3\0", "a SQLite database"),
        (b"obj\x01", "Avro"),
        (b"arrow1\0", "Arrow IPC"),
        (b"\x89png", "an image"),
    ];
    let head = head.trim_ascii_start();
    let starts_with =
        |start: &[u8]| head.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let Some((_, what)) = SIGNATURES.iter().find(|(start, _)| starts_with(start)) else { return Ok(()) };
    let help = "save it as CSV, JSON, Parquet or xlsx, or leave it out with `source.exclude`";
    Err(rejection(Code::UnknownFormat, format!("the file is {what}, which cannot be read"), help))
}
