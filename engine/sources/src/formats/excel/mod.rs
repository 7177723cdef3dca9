//! Reads workbooks.
//!
//! `choice` picks the sheet that has the declared columns. [`Book`] loads that sheet into memory, and its rows are then
//! cast in parts.

mod book;
mod choice;
mod container;
mod markup;
mod repeats;
mod sheet;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_core::plan::Format;
use ingestia_table::run_log::FormatFamily;

pub use self::book::Book;
pub use self::choice::select;
pub use self::container::{open_xls, open_zipped};
use self::sheet::Sheet;
use super::csv::DelimitedText;
use super::{FileBytes, FileFormat, MAGIC_BYTES};
use crate::errors::corrupt;
use crate::reader::{
    self, Columns, Decode, Header, LastRecord, OpenFile, ReadOptions, Reader, Rows, SourceRecords, TopRow,
    fit, text_format_info, tiles,
};

/// The workbook formats. A zip-based workbook is recognised during decompression, and goes straight to [`open`].
pub struct Excel;

impl FileFormat for Excel {
    fn declared_as(&self) -> Option<Format> {
        Some(Format::Excel)
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["xlsx", "xlsm", "xlsb", "xls", "ods"]
    }

    /// Matches the old binary `.xls` format.
    fn has_magic(&self, head: &[u8]) -> bool {
        head.starts_with(&[0xD0, 0xCF, 0x11, 0xE0])
    }

    fn family(&self) -> FormatFamily {
        FormatFamily::Sheet
    }

    fn open(&self, mut file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile> {
        let stored = file.stored;
        if self.has_magic(file.window.peek(MAGIC_BYTES)?.0) {
            open(open_xls(file.into_file()?, stored)?, read_options)
        } else if file.name.to_ascii_lowercase().ends_with(".xls") {
            // Many programs call their tab-separated text `.xls`.
            DelimitedText::COMMAS.open(file, read_options)
        } else {
            Err(corrupt("a workbook", "it does not start as one"))
        }
    }
}

struct Layout {
    read_options: ReadOptions,
    sheet: Sheet,
    header: Header,
}

/// A range of the sheet's rows: either all that are left to read, or one part.
struct Span {
    layout: Arc<Layout>,
    rows: Range<usize>,
}

pub fn open(mut book: Book, read_options: &ReadOptions) -> Result<OpenFile> {
    let Some((name, others)) = choice::choose(&mut book, read_options)? else { return Ok(OpenFile::empty()) };
    let mut sheet = book.sheet(&name, &read_options.projection.options)?;
    let mut top = top_rows(&sheet, read_options);
    let Some(mut found) = fit(read_options, &top) else { return Ok(OpenFile::empty()) };
    // In a multi-row header, the last row has the column names.
    while let Some(row) = found.header_row(read_options).filter(|&row| sheet.merges_into_next_row(row))
        && let Some(next) = top.get(row + 1..row + 2)
        && fit(read_options, next).is_some_and(|next| next.complete)
    {
        top[row].cells.fill(String::new());
        found = found.one_row_down();
    }
    let mut header = Header::new(read_options, &top, found)?;
    let width = header.names.len();
    sheet.retain_rows(header.rows_above, |sheet, row| {
        let may_be_header = (0..2).any(|field| header.may_be_name(sheet.cell(row, field).text));
        Ok(!may_be_header || !header.is_repeated_by(read_options, &sheet.top_row(row, width))?)
    })?;
    let end = sheet
        .len()
        .saturating_sub(reader::footer_length(&read_options.projection.options))
        .max(header.rows_above);
    reader::check_dropped(
        (end..sheet.len()).map(|row| sheet.top_row(row, width)).collect(),
        &header,
        &read_options.projection,
    )?;
    let extra = std::mem::take(&mut header.extra);
    let warnings = Vec::from_iter(header.warning.take());
    let format_info = text_format_info(FormatFamily::of_sheet(book.epoch), &header, read_options);
    let top = header.top.take();
    let rows = header.rows_above..end;
    let sheets = (book.sheet_names(true).len() > 1).then_some((name, others));
    let layout = Arc::new(Layout { read_options: read_options.clone(), sheet, header });
    Ok(OpenFile { warnings, sheets, top, format_info, ..OpenFile::new(Span { layout, rows }, extra) })
}

/// Returns the candidates for the header. A sheet does not store empty cells, so when columns bind by position, rows
/// are padded to the declared width.
fn top_rows(sheet: &Sheet, read_options: &ReadOptions) -> Vec<TopRow> {
    let by_position = read_options.projection.options.header == Some(false);
    sheet.top_rows(if by_position { read_options.projection.positions.len() } else { 0 })
}

impl Reader for Span {
    fn next(&mut self) -> Result<Option<Decode>> {
        let Layout { read_options, header, .. } = &*self.layout;
        let count = (read_options.part_size / (16 * header.names.len().max(1))).max(1).min(self.rows.len());
        let part = Span { layout: self.layout.clone(), rows: self.rows.start..self.rows.start + count };
        self.rows.start += count;
        Ok((count > 0).then(|| Box::new(move || part.decode()) as Decode))
    }

    /// Returns the last row, with its cells joined by commas.
    fn last_record(&mut self) -> Result<Option<LastRecord>> {
        let Layout { sheet, header, .. } = &*self.layout;
        let last = (header.rows_above..sheet.len()).last().map(|row| sheet.top_row(row, 0));
        Ok(last.map(|TopRow { line, cells }| (cells.join(",").trim_end_matches(',').to_owned(), line)))
    }
}

impl Span {
    fn decode(self) -> Result<Rows> {
        let Layout { read_options, sheet, header } = &*self.layout;
        let first = self.rows.start;
        let cell = |row, input: usize| sheet.cell(first + row, header.fields[input].unwrap_or(usize::MAX));
        let mut columns =
            Columns::new(&read_options.projection, sheet.text(), self.rows.len(), true, |input| {
                header.fields[input].is_some()
            });
        for tile in tiles(self.rows.len()) {
            columns.extend(tile.len(), |input, cells| {
                cells.iter_mut().zip(tile.clone()).for_each(|(slot, row)| *slot = cell(row, input));
            });
        }
        let values = columns.finish(|row, input| cell(row, input).show().map(String::from))?;
        let is_unnamed =
            |field: &usize| *field >= header.names.len() || header.unnamed.binary_search(field).is_ok();
        let filled = self.rows.clone().flat_map(|row| sheet.filled(row)).filter(is_unnamed);
        Ok(Rows {
            lines: self.rows.clone().map(|row| sheet.line(row) as i64).collect(),
            extra: BTreeSet::from_iter(filled).into_iter().map(|field| header.name(field)).collect(),
            values,
            malformed: Vec::new(),
            seen: None,
            source_records: Arc::new(self),
        })
    }
}

impl SourceRecords for Span {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        let Layout { sheet, header, .. } = &*self.layout;
        let row = self.rows.start + row;
        let named = (0..header.names.len()).filter(|field| header.unnamed.binary_search(field).is_err());
        let fields: BTreeSet<_> = named.chain(sheet.filled(row)).collect();
        let member = |field| (header.name(field), reader::of_sheet(sheet.cell(row, field)));
        fields.into_iter().map(member).collect()
    }
}
