//! Reads the cells of a workbook's sheets, in any of the workbook formats.

use std::convert::Infallible;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::sync::mpsc::sync_channel;

use calamine::{
    Data, DataRef, Dimensions, Error as Failure, Ods, OdsError, Reader, SheetType, SheetVisible, Sheets, Xls,
    XlsError, Xlsb, Xlsx, XlsxError,
};
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::side_by_side;
use ingestia_core::diagnostic::Code;
use ingestia_core::plan::Source;
use ingestia_core::text::Epoch;
use zip::ZipArchive;

use super::markup::{Area, Markup, Position};
use super::sheet::{Sheet, SheetBuilder};
use crate::errors::{corrupt, decoding, rejection, unreadable};
use crate::limits;

#[derive(Debug, Clone, Copy)]
pub(super) enum Flavour {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

/// An open workbook.
pub struct Book {
    sheets: Sheets<BufReader<File>>,
    /// A second handle to the file, for reading its XML directly.
    file: File,
    /// False if no sheet has merged cells.
    may_merge: bool,
    pub epoch: Epoch,
}

impl Book {
    pub(super) fn open(file: File, flavour: Flavour) -> Result<Self> {
        let reader = BufReader::new(file.try_clone().map_err(unreadable)?);
        let sheets = decoding::<_, Infallible>("a workbook", || {
            Ok(match flavour {
                Flavour::Xlsx => Xlsx::new(reader).map(Sheets::Xlsx).map_err(Failure::from),
                Flavour::Xlsb => Xlsb::new(reader).map(Sheets::Xlsb).map_err(Failure::from),
                Flavour::Xls => Xls::new(reader).map(Sheets::Xls).map_err(Failure::from),
                Flavour::Ods => Ods::new(reader).map(Sheets::Ods).map_err(Failure::from),
            })
        })?;
        let sheets = sheets.map_err(|error| explain(&error, &file))?;
        let from_1904 = match &sheets {
            Sheets::Xlsx(book) => book.has_1904_epoch(),
            Sheets::Xlsb(book) => book.has_1904_epoch(),
            Sheets::Xls(book) => book.has_1904_epoch(),
            Sheets::Ods(_) => false,
        };
        Ok(Self {
            sheets,
            file,
            may_merge: true,
            epoch: if from_1904 { Epoch::From1904 } else { Epoch::From1900 },
        })
    }

    pub(super) fn with_merges(self, may_merge: bool) -> Self {
        Self { may_merge, ..self }
    }

    pub fn sheet_names(&self, with_hidden: bool) -> Vec<String> {
        (self.sheets.sheets_metadata().iter())
            .filter(|sheet| {
                sheet.typ == SheetType::WorkSheet && (with_hidden || sheet.visible == SheetVisible::Visible)
            })
            .map(|sheet| sheet.name.clone())
            .collect()
    }

    /// Reads enough rows to find the header, without applying the sheet's markup.
    pub(super) fn top(&mut self, name: &str, options: &Source) -> Result<Sheet> {
        self.cells(name, options, limits::HEADER_SEARCH)?.finish(&Markup::default())
    }

    pub fn sheet(&mut self, name: &str, options: &Source) -> Result<Sheet> {
        let cells = self.cells(name, options, usize::MAX)?;
        let archive = || Ok::<_, Box<dyn std::error::Error>>(ZipArchive::new(self.file.try_clone()?)?);
        let merged = |ranges: Vec<Dimensions>| {
            let area = |Dimensions { start, end }| Area { rows: start.0..=end.0, columns: start.1..=end.1 };
            Markup { merged: ranges.into_iter().map(area).collect(), ..Markup::default() }
        };
        let markup = decoding("a workbook", || match &mut self.sheets {
            Sheets::Xlsx(_) => Markup::of_xlsx(&mut archive()?, name, cells.has_long_numbers, self.may_merge),
            Sheets::Ods(_) => Markup::of_ods(&mut archive()?, name),
            Sheets::Xls(book) => Ok(merged(book.merge_cells_by_sheet_name(name)?)),
            Sheets::Xlsb(book) => Ok(merged(book.merge_cells_by_sheet_name(name)?)),
        })?;
        cells.finish(&markup)
    }

    /// Reads the first `rows` non-empty rows below those that the options skip.
    fn cells<'a>(&mut self, name: &str, options: &'a Source, rows: usize) -> Result<SheetBuilder<'a>> {
        let mut sheet = SheetBuilder::new(self.epoch, options, rows);
        // Stream the cells where calamine can, since its ranges allocate every cell up to the farthest one.
        match &mut self.sheets {
            Sheets::Xlsx(book) => {
                let mut cells = decoding("a workbook", || book.worksheet_cells_reader(name))?;
                add_all(&mut sheet, || {
                    let cell = cells.next_cell_with_formula_metadata()?;
                    Ok(cell.map(|cell| (cell.pos, cell.value, cell.formula.is_some())))
                })?;
            }
            Sheets::Xlsb(book) => {
                let mut cells = decoding("a workbook", || book.worksheet_cells_reader(name))?;
                add_all(&mut sheet, || {
                    Ok(cells.next_cell()?.map(|cell| (cell.get_position(), cell.get_value().clone(), false)))
                })?;
            }
            book => {
                let range = decoding("a workbook", || book.worksheet_range(name))?;
                let (top, left) = range.start().unwrap_or_default();
                let position = |row: usize, column: usize| (top + row as u32, left + column as u32);
                range
                    .used_cells()
                    .all(|(row, column, value)| sheet.add(position(row, column), &borrowed(value), false));
            }
        }
        Ok(sheet)
    }
}

/// A cell's position and value, and whether it has a formula.
type ParsedCell<'a> = (Position, DataRef<'a>, bool);

/// Adds cells until the sheet has enough. They are parsed on this thread, and turned into text on another.
fn add_all<'a>(
    sheet: &mut SheetBuilder,
    mut next: impl FnMut() -> Result<Option<ParsedCell<'a>>, Failure>,
) -> Result<()> {
    const BATCH_CELLS: usize = 2048;
    let (sender, receiver) = sync_channel::<Vec<ParsedCell>>(4);
    let add = move || {
        receiver
            .into_iter()
            .flatten()
            .all(|(position, value, has_formula)| sheet.add(position, &value, has_formula))
    };
    let parse = move || loop {
        let mut cells = Vec::with_capacity(BATCH_CELLS);
        while cells.len() < BATCH_CELLS
            && let Some(cell) = next()?
        {
            cells.push(cell);
        }
        let is_last = cells.len() < BATCH_CELLS;
        if sender.send(cells).is_err() || is_last {
            return Ok::<_, Failure>(());
        }
    };
    let (wants_more, parsed) = side_by_side(add, || decoding("a workbook", parse))?;
    if wants_more { parsed } else { Ok(()) }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(flag) => DataRef::Bool(*flag),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

/// Maps an error from opening a workbook. An encrypted xlsx is wrapped in the xls container, so it is first mistaken
/// for an xls.
fn explain(error: &Failure, mut file: &File) -> Error {
    let is_locked = matches!(error, Failure::Xls(XlsError::Password) | Failure::Ods(OdsError::Password))
        || (matches!(error, Failure::Xls(_))
            && file.rewind().is_ok()
            && matches!(Xlsx::new(file), Err(XlsxError::Password)));
    if is_locked {
        return rejection(Code::EncryptedFile, "the workbook has a password", "save a copy without one");
    }
    corrupt("a workbook", error)
}
