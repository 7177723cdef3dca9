//! Gets the cells of a workbook's sheets, in any of its file formats.

use std::fs::File;
use std::io::BufReader;

use calamine::{Data, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};
use ingestia_core::plan::Source;
use ingestia_core::text::Epoch;

use super::sheet::{Sheet, SheetBuilder};
use crate::Result;
use crate::source::problems::decoding;

#[derive(Debug, Clone, Copy)]
pub(super) enum Flavour {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

pub(super) struct Book {
    sheets: Sheets<BufReader<File>>,
    pub epoch: Epoch,
}

impl Book {
    pub fn open(file: File, flavour: Flavour) -> Result<Self> {
        let file = BufReader::new(file);
        let sheets = decoding::<_, calamine::Error>("a workbook", || {
            Ok(match flavour {
                Flavour::Xlsx => Sheets::Xlsx(Xlsx::new(file)?),
                Flavour::Xlsb => Sheets::Xlsb(Xlsb::new(file)?),
                Flavour::Xls => Sheets::Xls(Xls::new(file)?),
                Flavour::Ods => Sheets::Ods(Ods::new(file)?),
            })
        })?;
        let from_1904 = match &sheets {
            Sheets::Xlsx(book) => book.has_1904_epoch(),
            Sheets::Xlsb(book) => book.has_1904_epoch(),
            Sheets::Xls(book) => book.has_1904_epoch(),
            Sheets::Ods(_) => false,
        };
        Ok(Self { sheets, epoch: if from_1904 { Epoch::From1904 } else { Epoch::From1900 } })
    }

    pub fn sheet_names(&self, with_hidden: bool) -> Vec<String> {
        (self.sheets.sheets_metadata().iter())
            .filter(|sheet| {
                sheet.typ == SheetType::WorkSheet && (with_hidden || sheet.visible == SheetVisible::Visible)
            })
            .map(|sheet| sheet.name.clone())
            .collect()
    }

    /// The first `rows` rows that are not empty, below those that the options skip.
    pub fn sheet(&mut self, name: &str, options: &Source, rows: usize) -> Result<Sheet> {
        let mut sheet = SheetBuilder::new(self.epoch, options, rows);
        decoding::<_, calamine::Error>("a workbook", || {
            // Cell by cell where the library can, since its ranges hold every cell up to the farthest.
            match &mut self.sheets {
                Sheets::Xlsx(book) => {
                    let mut cells = book.worksheet_cells_reader(name)?;
                    while let Some(cell) = cells.next_cell_with_formula_metadata()?
                        && sheet.add(cell.pos, &cell.value.into(), cell.formula.is_some())
                    {
                    }
                }
                Sheets::Xlsb(book) => {
                    let mut cells = book.worksheet_cells_reader(name)?;
                    while let Some(cell) = cells.next_cell()?
                        && sheet.add(cell.get_position(), &Data::from(cell.get_value().clone()), false)
                    {
                    }
                }
                book => {
                    let range = book.worksheet_range(name)?;
                    let (top, left) = range.start().unwrap_or_default();
                    let place = |row: usize, column: usize| (top + row as u32, left + column as u32);
                    range
                        .used_cells()
                        .all(|(row, column, value)| sheet.add(place(row, column), value, false));
                }
            }
            Ok(())
        })?;
        sheet.finish()
    }
}
