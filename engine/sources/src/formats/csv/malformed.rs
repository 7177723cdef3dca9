//! Detects malformed records and repeated headers in delimited text.

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::Code;
use ingestia_core::text::Kind;
use ingestia_core::text::csv::{Record, RecordError, Records};

use super::Layout;
use crate::errors::{at_line, names, rejection};
use crate::reader::{TopRow, is_value};

/// How the last record of a file ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Closed,
    /// There is no line ending, so the record may be truncated.
    Open,
}

/// Returns the records without repeated headers. Fails if a record seems to contain several rows, or is a different
/// header.
pub(super) fn rows_among(records: &Records, first_line: u64, layout: &Layout) -> Result<Vec<Record>> {
    let all = records.records();
    let header = &layout.header;
    let mut rows = Vec::with_capacity(all.len());
    for (at, record) in all.iter().enumerate() {
        let may_span = all.get(at + 1).is_none_or(|next| next.line > record.line + 1);
        if may_span && swallows_records(records, record, layout) {
            let message =
                "the quote in this record takes in the lines below, which read as records of their own";
            let help = r#"set `source.quote: ""` if quotes are plain text in this file, or `source.quote: '"'` if they enclose values"#;
            return Err(at_line(
                rejection(Code::AmbiguousFile, message, help),
                first_line + u64::from(record.line),
            ));
        }
        let may_be_header = (0..2).any(|field| header.may_be_name(records.text_of(record, field)));
        if !may_be_header
            || !header.is_repeated_by(&layout.read_options, &TopRow::of(records, record, first_line))?
        {
            rows.push(*record);
        }
    }
    Ok(rows)
}

/// Whether a record's quotes may be accidental, because each of its lines parses as a full record without them.
fn swallows_records(records: &Records, record: &Record, layout: &Layout) -> bool {
    let Layout { read_options, dialect, header, .. } = layout;
    let raw = records.raw(record);
    let is_undecided = read_options.projection.options.quote.is_none() && header.names.len() > 1;
    if !is_undecided || !raw.contains(['\n', '\r']) {
        return false;
    }
    // A quote in a value was escaped in the file, so its writer meant the enclosing quotes too. One at the end of a cell
    // proves nothing, as it may come from an empty `""` or from inches.
    let escapes_quote = |value: &str| {
        let mut cells = value.lines().flat_map(|line| line.split(&dialect.delimiter));
        value.contains(['\n', '\r']) && cells.any(|cell| cell.trim_end_matches('"').contains('"'))
    };
    if (0..record.fields as usize).any(|field| escapes_quote(records.text_of(record, field))) {
        return false;
    }
    // None if the line is not a record. Otherwise, whether it has a typed value such as a number or a date.
    let as_record = |line: &str| {
        let cells = Vec::from_iter(line.split(&dialect.delimiter).map(|cell| cell.trim_matches('"')));
        let has_width = cells.len() >= header.named_width
            && cells.iter().skip(header.names.len()).all(|cell| cell.is_empty());
        let typed = has_width.then(|| header.typed_values(&read_options.projection, &cells)).flatten()?;
        Some(typed > 0 || is_value(cells[0]))
    };
    let lines = Vec::from_iter(raw.split(['\r', '\n']).filter(|line| !line.trim().is_empty()).map(as_record));
    // Lines of prose often have one comma each, so without typed values more evidence is needed.
    matches!(lines[..], [Some(true), .., Some(true)])
        || (lines.len() > 2 && raw.matches('"').count() == 2 && lines.iter().all(Option::is_some))
}

/// Whether a record's last field exists only because every row ends with a delimiter.
pub(super) fn has_spare_field(record: &Record, records: &Records, layout: &Layout) -> bool {
    let width = layout.header.names.len();
    layout.ends_in_delimiter
        && record.fields as usize == width + 1
        && records.cell(record, width).kind == Kind::Null
}

/// Returns why a record is malformed, or None if it is valid. `ending` is set only for the file's last record.
#[inline]
pub(super) fn malformed_reason(
    record: &Record,
    records: &Records,
    ending: Option<Ending>,
    layout: &Layout,
) -> Option<Arc<str>> {
    let is_plain = record.fields as usize == layout.header.names.len() && !layout.ends_in_delimiter;
    if is_plain && record.error.is_none() {
        None
    } else {
        explain(record, records, ending, layout).map(Arc::from)
    }
}

fn explain(record: &Record, records: &Records, ending: Option<Ending>, layout: &Layout) -> Option<String> {
    let header = &layout.header;
    let count = record.fields as usize;
    let ends_in_delimiter = layout.ends_in_delimiter && records.cell(record, count - 1).kind == Kind::Null;
    let fields = count - usize::from(ends_in_delimiter);
    let width = header.names.len();
    let hint = match record.error {
        Some(RecordError::StrayQuote) => {
            let hint =
                r#"set `source.quote: ""` if quotes are plain text, or `source.escape` if one escapes them"#;
            return Some(format!("has text after a closing quote; {hint}"));
        }
        Some(RecordError::LoneCr) => {
            return Some("has a CR inside its line; remove it, or quote the value".to_owned());
        }
        None if fields > width && width == 1 => {
            "a header of one column does not show the delimiter, so set `source.delimiter`".to_owned()
        }
        None if fields > width => "quote values that hold the delimiter".to_owned(),
        None if fields < header.least_width => {
            let lacking = names(header.names[fields..header.least_width].iter().map(String::as_str));
            let footer = if ending.is_some() { ", and a footer needs `source.skip_footer`" } else { "" };
            format!(
                "a row may lack {lacking} only under `optional: true`{footer}; `apply --rebuild` then reads it again"
            )
        }
        None if fields < header.named_width && ending == Some(Ending::Open) => {
            "it has no line ending, so the file may be cut off".to_owned()
        }
        None => return None,
    };
    Some(format!("has {fields} field{} instead of {width}; {hint}", if fields == 1 { "" } else { "s" }))
}
