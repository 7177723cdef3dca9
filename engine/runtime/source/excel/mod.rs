//! Reads workbooks: the sheet that has the declared columns is loaded, and converted in parts.

mod book;
mod repeats;
mod sheet;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use ingestia_core::text::fold;
use ingestia_core::types::DataType;
use zip::ZipArchive;

use self::book::{Book, Flavour};
use self::sheet::Sheet;
use super::bytes::Raw;
use super::grid::{Columns, tiles};
use super::header::{Fit, Header, TopRow, fit, undecided};
use super::held::{Family, Form, marks};
use super::limits;
use super::problems::{corrupt, names, rejection, too_large, unreadable};
use super::reader::{Decode, Opened, Reader, Request, Rows, Sent};
use super::shape::Shapes;
use crate::Result;

struct Layout {
    request: Request,
    sheet: Sheet,
    header: Header,
    /// For each input, the type that its cells show, if that is not text.
    shapes: Vec<Option<DataType>>,
}

/// Some rows of the sheet: all that are left to read, or one part.
struct Span {
    layout: Arc<Layout>,
    rows: Range<usize>,
}

pub(super) fn open_zipped(mut archive: ZipArchive<File>, raw: &Raw, request: &Request) -> Result<Opened> {
    raw.advance_to(u64::MAX)?;
    check_expansion(&mut archive, raw.count())?;
    let has = |name| archive.index_for_name(name).is_some();
    let flavour = match (has("content.xml"), has("xl/workbook.bin")) {
        (true, _) => Flavour::Ods,
        (_, true) => Flavour::Xlsb,
        _ => Flavour::Xlsx,
    };
    let mut file = archive.into_inner();
    file.rewind().map_err(unreadable)?;
    open(Book::open(file, flavour)?, request)
}

pub(super) fn open_xls(file: File, raw: &Raw, request: &Request) -> Result<Opened> {
    raw.advance_to(u64::MAX)?;
    open(Book::open(file, Flavour::Xls)?, request)
}

/// The sizes that a zip states are checked first, and then that they are true, since the workbook's
/// reader would unpack whatever is there.
fn check_expansion(archive: &mut ZipArchive<File>, size: u64) -> Result<()> {
    let most =
        size.saturating_mul(limits::WORKBOOK_EXPANSION).clamp(limits::FREE_EXPANSION, limits::WORKBOOK);
    let past_limit = || {
        too_large(
            format!("the workbook unpacks to more than its limit of {} MiB", most >> 20),
            "save the sheet as CSV",
        )
    };
    let mut left = most;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|error| corrupt("a workbook", error))?;
        let stated = entry.size();
        left = left.checked_sub(stated).ok_or_else(past_limit)?;
        let found = io::copy(&mut entry.take(stated + 1), &mut io::sink());
        if found.map_err(|error| corrupt("a workbook", error))? != stated {
            return Err(corrupt("a workbook", "a part of it has another size than it says"));
        }
    }
    if let Ok(content) = archive.by_name("content.xml")
        && repeats::spelled_out(BufReader::new(content)).map_err(|error| corrupt("a workbook", error))? > most
    {
        return Err(past_limit());
    }
    Ok(())
}

fn open(mut book: Book, request: &Request) -> Result<Opened> {
    let options = &request.wanted.options;
    let Some((name, fit)) = choose(&mut book, request)? else { return Ok(Opened::empty()) };
    let sheet = book.sheet(&name, options, usize::MAX)?;
    let mut header = Header::new(request, &top_rows(&sheet, request), fit)?;
    let footer = usize::try_from(options.skip_footer).unwrap_or(usize::MAX);
    let rows = header.rows_above..sheet.len().saturating_sub(footer);
    let (extra, warnings) = (std::mem::take(&mut header.extra), Vec::from_iter(header.warning.take()));
    let mut shapes = Shapes::new(&request.wanted);
    for row in rows.clone() {
        shapes.add(|input| sheet.cell(row, header.fields[input].unwrap_or(usize::MAX)));
    }
    let shapes = shapes.types();
    let form =
        Form::shaped(Family::of_sheet(book.epoch), &request.wanted, &shapes).with_header(&header, request);
    let layout = Arc::new(Layout { request: request.clone(), sheet, header, shapes });
    let sheet = (book.sheet_names(true).len() > 1).then_some(name);
    Ok(Opened { warnings, sheet, form, ..Opened::new(Span { layout, rows }, extra) })
}

/// The declared sheet, or else the one visible sheet that has the columns. None if all are empty.
fn choose(book: &mut Book, request: &Request) -> Result<Option<(String, Fit)>> {
    let options = &request.wanted.options;
    let mut candidates = book.sheet_names(options.sheet.is_some());
    if let Some(declared) = &options.sheet {
        let Some(name) = candidates.iter().find(|name| fold(name) == fold(declared)) else {
            let help =
                format!("set `source.sheet` to one of {}", names(candidates.iter().map(String::as_str)));
            return Err(rejection("missing_sheet", format!("the workbook has no sheet `{declared}`"), help));
        };
        candidates = vec![name.clone()];
    }
    let mut fits = Vec::new();
    for name in candidates {
        let top = top_rows(&book.sheet(&name, options, limits::HEADER_SEARCH)?, request);
        fits.extend(fit(request, &top).map(|fit| (name, fit)));
    }
    let complete: Vec<_> =
        fits.iter().filter(|(_, fit)| fit.complete).map(|(name, _)| name.as_str()).collect();
    if complete.len() > 1 && !request.wanted.inputs.is_empty() {
        return Err(undecided("sheet", &names(complete), "sheet"));
    }
    Ok(fits.into_iter().rev().max_by_key(|(_, fit)| *fit))
}

/// A sheet does not store empty cells, so by position it has every declared column.
fn top_rows(sheet: &Sheet, request: &Request) -> Vec<TopRow> {
    let by_position = request.wanted.options.header == Some(false);
    sheet.top_rows(if by_position { request.wanted.positions.len() } else { 0 })
}

impl Reader for Span {
    fn next(&mut self) -> Result<Option<Decode>> {
        let Layout { request, header, .. } = &*self.layout;
        let count = (request.part_size / (16 * header.names.len().max(1))).max(1).min(self.rows.len());
        let part = Span { layout: self.layout.clone(), rows: self.rows.start..self.rows.start + count };
        self.rows.start += count;
        Ok((count > 0).then(|| Box::new(move || part.decode()) as Decode))
    }
}

impl Span {
    fn decode(self) -> Result<Rows> {
        let (Layout { request, sheet, header, shapes }, first) = (&*self.layout, self.rows.start);
        let cell = |row, input: usize| sheet.cell(first + row, header.fields[input].unwrap_or(usize::MAX));
        let mut columns = Columns::new(&request.wanted, sheet.text(), self.rows.len(), |input| {
            header.fields[input].is_some()
        });
        for tile in tiles(self.rows.len()) {
            columns.extend(tile.len(), |input, cells| {
                cells.iter_mut().zip(tile.clone()).for_each(|(place, row)| *place = cell(row, input));
            });
        }
        let values = columns.finish(shapes, |row, input| cell(row, input).show().map(String::from))?;
        let is_unnamed =
            |field: &usize| *field >= header.names.len() || header.unnamed.binary_search(field).is_ok();
        let filled = self.rows.clone().flat_map(|row| sheet.filled(row)).filter(is_unnamed);
        Ok(Rows {
            lines: self.rows.clone().map(|row| sheet.line(row) as i64).collect(),
            extra: BTreeSet::from_iter(filled).into_iter().map(|field| header.name(field)).collect(),
            values,
            malformed: Vec::new(),
            seen: None,
            second_header: None,
            sent: Arc::new(self),
        })
    }
}

impl Sent for Span {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        let (Layout { sheet, header, .. }, row) = (&*self.layout, self.rows.start + row);
        let named = (0..header.names.len()).filter(|field| header.unnamed.binary_search(field).is_err());
        let fields: BTreeSet<_> = named.chain(sheet.filled(row)).collect();
        let member = |field| (header.name(field), marks::of_sheet(sheet.cell(row, field)));
        fields.into_iter().map(member).collect()
    }
}
