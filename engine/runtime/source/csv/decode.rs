//! Turns one piece of delimited text into typed rows.

use std::sync::Arc;

use ingestia_core::text::csv::{Dialect, Record, Records};
use ingestia_core::text::{Kind, Text};
use ingestia_core::types::DataType;

use super::Layout;
use crate::convert::Reasons;
use crate::source::bytes::{Piece, Window};
use crate::source::grid::{Columns, tiles};
use crate::source::header::Header;
use crate::source::held::marks;
use crate::source::limits;
use crate::source::problems::{at_line, check_width, rejection};
use crate::source::reader::{Rows, Sent};
use crate::{Error, Result};

struct Split {
    records: Records,
    layout: Arc<Layout>,
}

pub(super) fn rows(piece: Piece, layout: Arc<Layout>) -> Result<Rows> {
    let first_line = piece.line;
    let records = split(piece, &layout.dialect)?;
    let header = &layout.header;
    let mut malformed = Reasons::new();
    let mut sound = records.records().to_vec();
    for (row, record) in sound.iter_mut().enumerate() {
        if let Some(reason) = flaw(record, header) {
            check_width(record.fields as usize)
                .map_err(|error| at_line(error, first_line + u64::from(record.line)))?;
            malformed.push((row as u32, reason));
            record.fields = 0;
        }
    }

    let field = |input: usize| header.fields[input].unwrap_or(usize::MAX);
    let mut columns = Columns::new(&layout.request.wanted, records.text(), sound.len(), |input| {
        header.fields[input].is_some()
    });
    for tile in tiles(sound.len()) {
        columns.extend(tile.len(), |input, cells| records.column(&sound[tile.clone()], field(input), cells));
    }
    let values =
        columns.finish(&[], |row, input| records.cell(&sound[row], field(input)).show().map(String::from))?;

    let is_filled =
        |field: &&usize| sound.iter().any(|record| !records.cell(record, **field).text.is_empty());
    Ok(Rows {
        lines: sound.iter().map(|record| (first_line + u64::from(record.line)) as i64).collect(),
        extra: header.unnamed.iter().filter(is_filled).map(|&field| header.name(field)).collect(),
        values,
        malformed,
        seen: None,
        second_header: second_header(&records, &layout).map(|record| first_line + u64::from(record.line)),
        sent: Arc::new(Split { records, layout }),
    })
}

/// An unclosed quote would make the rest of the file one record, and the footer would take it away.
pub(super) fn check_footer(window: &mut Window, dialect: &Dialect) -> Result<()> {
    let line = window.line();
    split(Piece { bytes: window.peek(limits::RECORD)?.0.to_vec(), line }, dialect).map(drop)
}

fn split(piece: Piece, dialect: &Dialect) -> Result<Records> {
    match Records::split(Text::new(piece.bytes), dialect) {
        (_, Some(unclosed)) => Err(unclosed_quote(piece.line + u64::from(unclosed.line))),
        (records, None) => Ok(records),
    }
}

/// Files that were joined bring their headers along. In a column with a type, such a row is invalid anyway.
fn second_header<'a>(records: &'a Records, layout: &Layout) -> Option<&'a Record> {
    let (reads, names) = (&layout.request.wanted.reads, &layout.header.names);
    if reads.iter().any(|read| read.to.as_ref().is_some_and(|to| *to != DataType::String)) {
        return None;
    }
    let named =
        || names.iter().enumerate().filter(|(field, _)| layout.header.unnamed.binary_search(field).is_err());
    records.records().iter().find(|record| {
        named().all(|(field, name)| records.cell(record, field).text.trim_start_matches('\u{feff}') == name)
    })
}

#[inline]
fn flaw(record: &Record, header: &Header) -> Option<Arc<str>> {
    let (fields, width) = (record.fields as usize, header.names.len());
    if record.stray_quote {
        return Some(
            "has text after a closing quote; double the quotes inside a field, or set `source.escape`".into(),
        );
    }
    if (header.least_width..=width).contains(&fields) {
        return None;
    }
    let cure = match width {
        _ if fields < width => "a footer needs `source.skip_footer`",
        1 => "a header of one column does not show the delimiter, so set `source.delimiter`",
        _ => "quote values that hold the delimiter",
    };
    Some(
        format!("has {fields} field{} instead of {width}; {cure}", if fields == 1 { "" } else { "s" }).into(),
    )
}

pub(super) fn unclosed_quote(line: u64) -> Error {
    let help = "the file may be cut off; else close the quote, or set `source.escape`, `source.quote` or, \
                for a title, `source.skip_rows`";
    at_line(rejection("unclosed_quote", "a quote in the record that starts here is not closed", help), line)
}

impl Sent for Split {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        let (record, header) = (&self.records.records()[row], &self.layout.header);
        let cells = (0..record.fields as usize).map(|field| (field, self.records.cell(record, field)));
        cells
            .filter(|(field, cell)| cell.kind != Kind::Null || header.unnamed.binary_search(field).is_err())
            .map(|(field, cell)| (header.name(field), marks::of_text(cell)))
            .collect()
    }
}
