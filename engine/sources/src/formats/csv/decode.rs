//! Turns one piece of delimited text into typed rows.

use std::sync::Arc;

use ingestia_common::cast::Reasons;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::text::csv::{Dialect, Record, Records};
use ingestia_core::text::{Kind, Text};

use super::Layout;
use super::malformed::{self, Ending};
use crate::bytes::{Piece, Window};
use crate::errors::{at_line, check_width, rejection};
use crate::limits;
use crate::reader::{self, Columns, Rows, SourceRecords, TopRow, tiles};

/// The parsed records of one piece, kept so that rows can be quarantined as they were written.
struct CsvRecords {
    records: Records,
    /// The data records, without repeated headers.
    rows: Vec<Record>,
    layout: Arc<Layout>,
}

/// Decodes a piece. `is_last` means that it is the last of its file.
pub(super) fn rows(piece: Piece, is_last: bool, layout: Arc<Layout>) -> Result<Rows> {
    let first_line = piece.line;
    let is_open = !piece.bytes.ends_with(b"\n") && !piece.bytes.ends_with(b"\r");
    let records = split(piece, &layout.dialect)?;
    let header = &layout.header;
    let rows = malformed::rows_among(&records, first_line, &layout)?;
    let mut malformed = Reasons::new();
    let mut valid = rows.clone();
    for (row, record) in valid.iter_mut().enumerate() {
        let ending =
            (is_last && row + 1 == rows.len()).then_some(if is_open { Ending::Open } else { Ending::Closed });
        if let Some(reason) = malformed::malformed_reason(record, &records, ending, &layout) {
            check_width(record.fields as usize)
                .map_err(|error| at_line(error, first_line + u64::from(record.line)))?;
            malformed.push((row as u32, reason));
            record.fields = 0;
        }
    }

    let field = |input: usize| header.fields[input].unwrap_or(usize::MAX);
    let mut columns =
        Columns::new(&layout.read_options.projection, records.text(), valid.len(), false, |input| {
            header.fields[input].is_some()
        });
    for tile in tiles(valid.len()) {
        columns.extend(tile.len(), |input, cells| records.column(&valid[tile.clone()], field(input), cells));
    }
    let values =
        columns.finish(|row, input| records.cell(&valid[row], field(input)).show().map(String::from))?;

    let is_filled =
        |field: &&usize| valid.iter().any(|record| !records.cell(record, **field).text.is_empty());
    Ok(Rows {
        lines: valid.iter().map(|record| (first_line + u64::from(record.line)) as i64).collect(),
        extra: header.unnamed.iter().filter(is_filled).map(|&field| header.name(field)).collect(),
        values,
        malformed,
        seen: None,
        source_records: Arc::new(CsvRecords { records, rows, layout }),
    })
}

/// Checks the footer records. An unclosed quote would make the rest of the file one record, which would be dropped as
/// the footer.
pub(super) fn check_footer(window: &mut Window, layout: &Layout) -> Result<()> {
    let line = window.line();
    let records = split(Piece { bytes: window.peek(limits::RECORD)?.0.to_vec(), line }, &layout.dialect)?;
    let footer = records.records().iter().map(|record| TopRow::of(&records, record, line));
    reader::check_dropped(footer.collect(), &layout.header, &layout.read_options.projection)
}

fn split(piece: Piece, dialect: &Dialect) -> Result<Records> {
    match Records::split(Text::new(piece.bytes), dialect) {
        (_, Some(unclosed)) => Err(unclosed_quote(piece.line + u64::from(unclosed.line))),
        (records, None) => Ok(records),
    }
}

pub(super) fn unclosed_quote(line: u64) -> Error {
    let help = "the file may be cut off; else close the quote, or set `source.escape`, `source.quote` or, \
                for a title, `source.skip_rows`";
    at_line(
        rejection(Code::UnclosedQuote, "a quote in the record that starts here is not closed", help),
        line,
    )
}

impl SourceRecords for CsvRecords {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        let record = &self.rows[row];
        let header = &self.layout.header;
        let width = record.fields as usize
            - usize::from(malformed::has_spare_field(record, &self.records, &self.layout));
        let cells = (0..width).map(|field| (field, self.records.cell(record, field)));
        cells
            .filter(|(field, cell)| cell.kind != Kind::Null || header.unnamed.binary_search(field).is_err())
            .map(|(field, cell)| (header.name(field), reader::of_text(cell)))
            .collect()
    }
}
