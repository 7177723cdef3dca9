//! Stores a sheet's filled cells as text, each with the kind of its value.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use calamine::{DataRef, DataType, ExcelDateTime};
use chrono::{DateTime, NaiveTime};
use ingestia_common::error::Result;
use ingestia_core::plan::Source;
use ingestia_core::text::{Cell, Epoch, Kind, Text, serial_micros};
use xxhash_rust::xxh3::Xxh3;

use super::markup::{Area, Markup};
use crate::errors::{check_width, too_large};
use crate::limits;
use crate::reader::TopRow;

/// The text for a formula that has no cached result.
const UNCALCULATED: &str = "#FORMULA";

/// A sheet in memory. Empty rows are omitted.
pub struct Sheet {
    text: Arc<Text>,
    /// Sorted by row, then by column.
    cells: Vec<FilledCell>,
    rows: Vec<Range<usize>>,
    /// The column of field 0.
    left: u32,
}

#[derive(Clone)]
struct FilledCell {
    row: u32,
    column: u32,
    kind: Kind,
    is_formula: bool,
    /// Whether this is a copy of a merged cell's value in a later column. A title or a column name counts only once.
    is_spread: bool,
    span: Range<u32>,
}

pub(super) struct SheetBuilder<'a> {
    epoch: Epoch,
    options: &'a Source,
    rows_left: usize,
    text: String,
    cells: Vec<FilledCell>,
    /// Whether some number is beyond the range of integers that a float represents exactly.
    pub has_long_numbers: bool,
}

impl<'a> SheetBuilder<'a> {
    pub fn new(epoch: Epoch, options: &'a Source, rows: usize) -> Self {
        Self {
            epoch,
            options,
            rows_left: rows,
            text: String::new(),
            cells: Vec::new(),
            has_long_numbers: false,
        }
    }

    /// Adds a cell. Returns false once no more cells should be added.
    pub fn add(&mut self, (row, column): (u32, u32), value: &DataRef, has_formula: bool) -> bool {
        let is_empty = matches!(value, DataRef::Empty) && !has_formula;
        if is_empty || value.get_string() == Some("") {
            return true;
        }
        if u64::from(row) >= self.options.skip_rows && self.cells.last().is_none_or(|last| last.row != row) {
            let Some(left) = self.rows_left.checked_sub(1) else { return false };
            self.rows_left = left;
        }
        let start = self.text.len() as u32;
        let kind = self.write(value);
        self.has_long_numbers |=
            matches!(value, DataRef::Float(number) if number.abs() >= (1_u64 << 53) as f64);
        self.cells.push(FilledCell {
            row,
            column,
            kind,
            is_formula: has_formula,
            is_spread: false,
            span: start..self.text.len() as u32,
        });
        self.text.len() as u64 <= limits::WORKBOOK / 2
    }

    fn write(&mut self, value: &DataRef) -> Kind {
        let (kind, text): (_, &dyn std::fmt::Display) = match value {
            DataRef::Int(number) => (Kind::Serial(self.epoch), number),
            // An integer prints the same, and much faster.
            DataRef::Float(number) if number.fract() == 0.0 && (1.0..1e15).contains(&number.abs()) => {
                (Kind::Serial(self.epoch), &(*number as i64))
            }
            DataRef::Float(number) if number.is_finite() => (Kind::Serial(self.epoch), number),
            DataRef::Float(number) => (Kind::Error, number),
            DataRef::String(text) => (Kind::Text, text),
            DataRef::SharedString(text) => (Kind::Text, text),
            DataRef::Bool(flag) => (Kind::Boolean, flag),
            DataRef::DateTime(time) => match moment(time, self.epoch) {
                Some(text) => (Kind::Temporal, &text.clone()),
                None => return self.write(&DataRef::Float(time.as_f64())),
            },
            DataRef::DateTimeIso(text) => (Kind::Temporal, &text.replacen('T', " ", 1)),
            DataRef::DurationIso(text) => {
                (Kind::Temporal, &text.replace("PT", "").replace(['H', 'M'], ":").replace('S', ""))
            }
            DataRef::Error(error) => (Kind::Error, error),
            DataRef::Empty => (Kind::Error, &UNCALCULATED),
        };
        let _ = write!(self.text, "{text}");
        kind
    }

    fn apply(&mut self, markup: &Markup) -> Result<()> {
        let may_change = |cell: &&mut FilledCell| {
            matches!(cell.kind, Kind::Serial(_) | Kind::Temporal)
                && (cell.is_formula || !markup.digits.is_empty())
        };
        for cell in self.cells.iter_mut().filter(may_change) {
            let is_zero =
                matches!(&self.text[cell.span.start as usize..cell.span.end as usize], "0" | "00:00:00");
            let text = match markup.digits.get(&(cell.row, cell.column)) {
                _ if markup.is_uncalculated && cell.is_formula && is_zero => {
                    cell.kind = Kind::Error;
                    UNCALCULATED
                }
                Some(digits) if cell.kind != Kind::Temporal => digits,
                _ => continue,
            };
            cell.span = self.text.len() as u32..(self.text.len() + text.len()) as u32;
            self.text.push_str(text);
        }
        self.cells.sort_by_key(|cell| (cell.row, cell.column));
        self.spread(&markup.merged)?;
        let is_within = |area: &Area, cell: &FilledCell| {
            area.rows.contains(&cell.row) && area.columns.contains(&cell.column)
        };
        // Skip rows only now, since a merged range may start in a skipped row.
        self.cells.retain(|cell| {
            u64::from(cell.row) >= self.options.skip_rows
                && !markup.totals.iter().any(|area| is_within(area, cell))
        });
        Ok(())
    }

    /// Copies the value of each merged range to all of its cells, in the rows that have some value of their own.
    fn spread(&mut self, merged: &[Area]) -> Result<()> {
        if merged.is_empty() {
            return Ok(());
        }
        let mut rows = Vec::from_iter(self.cells.iter().map(|cell| cell.row));
        rows.dedup();
        let right = self.cells.iter().map(|cell| cell.column).max().unwrap_or(0);
        let mut copies = Vec::new();
        for area in merged {
            let first = (*area.rows.start(), *area.columns.start());
            let Ok(at) = self.cells.binary_search_by_key(&first, |cell| (cell.row, cell.column)) else {
                continue;
            };
            for &row in rows[rows.partition_point(|row| *row < first.0)..]
                .iter()
                .take_while(|row| area.rows.contains(row))
            {
                let copy = |column| FilledCell {
                    row,
                    column,
                    is_spread: column > first.1,
                    ..self.cells[at].clone()
                };
                copies.extend((first.1..=right.min(*area.columns.end())).map(copy));
                check_size(copies.len() * size_of::<FilledCell>())?;
            }
        }
        if !copies.is_empty() {
            self.cells.splice(..0, copies);
            self.cells.sort_by_key(|cell| (cell.row, cell.column));
            self.cells.dedup_by_key(|cell| (cell.row, cell.column));
        }
        Ok(())
    }

    pub fn finish(mut self, markup: &Markup) -> Result<Sheet> {
        check_size(self.text.len())?;
        self.apply(markup)?;
        let columns = || self.cells.iter().map(|cell| cell.column);
        // When columns bind by position, an empty first column must not shift the others.
        let left = columns().min().filter(|_| self.options.header != Some(false)).unwrap_or(0);
        check_width(columns().max().map_or(0, |right| (right - left) as usize + 1))?;
        let is_comment = |cell: &FilledCell| {
            let text = &self.text[cell.span.start as usize..cell.span.end as usize];
            cell.kind == Kind::Text
                && self.options.comment.as_ref().is_some_and(|mark| text.starts_with(mark))
        };
        let rows = self.cells.chunk_by(|a, b| a.row == b.row).scan(0, |start, row| {
            *start += row.len();
            Some(*start - row.len()..*start)
        });
        let rows = rows
            .filter(|row| !(self.cells[row.start].column == left && is_comment(&self.cells[row.start])))
            .collect();
        Ok(Sheet { text: Arc::new(Text::new(self.text.into_bytes())), cells: self.cells, rows, left })
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes as u64 <= limits::WORKBOOK / 2 {
        return Ok(());
    }
    Err(too_large(
        format!("the sheet holds more than the limit of {} MiB of text", limits::WORKBOOK >> 21),
        "save it as CSV",
    ))
}

/// Formats a date, time-of-day or duration cell as the spreadsheet would show it.
fn moment(time: &ExcelDateTime, epoch: Epoch) -> Option<String> {
    let days = time.as_f64();
    if time.is_duration() || (0.0..1.0).contains(&days) {
        let millis = (days.abs() * 86_400_000.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        let seconds = millis / 1000;
        let fraction =
            if millis.is_multiple_of(1000) { String::new() } else { format!(".{:03}", millis % 1000) };
        return Some(format!(
            "{sign}{:02}:{:02}:{:02}{fraction}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ));
    }
    let local = DateTime::from_timestamp_micros(serial_micros(days, epoch).ok()?)?.naive_utc();
    Some(if local.time() == NaiveTime::MIN { local.date().to_string() } else { local.to_string() })
}

impl Sheet {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn text(&self) -> &Arc<Text> {
        &self.text
    }

    /// The row's number as the spreadsheet shows it.
    pub fn line(&self, row: usize) -> u64 {
        u64::from(self.cells[self.rows[row].start].row) + 1
    }

    pub fn cell(&self, row: usize, field: usize) -> Cell<'_> {
        self.find(row, field).map_or(Cell::NULL, |cell| Cell::new(cell.kind, self.text_of(cell)))
    }

    fn find(&self, row: usize, field: usize) -> Option<&FilledCell> {
        let cells = &self.cells[self.rows[row].clone()];
        cells
            .binary_search_by_key(&field, |cell| (cell.column - self.left) as usize)
            .ok()
            .map(|at| &cells[at])
    }

    fn text_of(&self, cell: &FilledCell) -> &str {
        &self.text.as_str()[cell.span.start as usize..cell.span.end as usize]
    }

    /// Filters the rows from `first` on with the predicate `passes`.
    pub fn retain_rows(&mut self, first: usize, passes: impl Fn(&Self, usize) -> Result<bool>) -> Result<()> {
        let keep =
            (0..self.len()).map(|row| Ok(row < first || passes(self, row)?)).collect::<Result<Vec<_>>>()?;
        let mut keep = keep.into_iter();
        self.rows.retain(|_| keep.next() == Some(true));
        Ok(())
    }

    /// Hashes only this sheet's cells, so that a change to another sheet does not change the hash.
    pub fn hash(&self) -> u128 {
        let mut hasher = Xxh3::new();
        for cell in &self.cells {
            let is_text = u32::from(cell.kind == Kind::Text);
            [cell.row, cell.column, cell.span.len() as u32, is_text]
                .iter()
                .for_each(|word| hasher.update(&word.to_le_bytes()));
            hasher.update(self.text_of(cell).as_bytes());
        }
        hasher.digest128()
    }

    /// Returns one row as text, padded to `least_width` cells.
    pub fn top_row(&self, row: usize, least_width: usize) -> TopRow {
        let width = self.filled(row).last().map_or(0, |last| last + 1).max(least_width);
        let text = |field| {
            self.find(row, field).filter(|cell| !cell.is_spread).map_or("", |cell| self.text_of(cell))
        };
        TopRow { line: self.line(row), cells: (0..width).map(|field| text(field).to_owned()).collect() }
    }

    /// Whether a merged range reaches down from this row into the next.
    pub fn merges_into_next_row(&self, row: usize) -> bool {
        let span = |row, field| self.find(row, field).map(|cell| &cell.span);
        row + 1 < self.len() && self.filled(row).any(|field| span(row, field) == span(row + 1, field))
    }

    /// The fields in which a row has a value.
    pub fn filled(&self, row: usize) -> impl Iterator<Item = usize> {
        self.cells[self.rows[row].clone()].iter().map(|cell| (cell.column - self.left) as usize)
    }

    /// Returns the candidates for the header, padded to the same width.
    pub fn top_rows(&self, least_width: usize) -> Vec<TopRow> {
        let rows = 0..self.len().min(limits::HEADER_SEARCH);
        let width = rows.clone().flat_map(|row| self.filled(row)).max().map_or(0, |last| last + 1);
        rows.map(|row| self.top_row(row, width.max(least_width))).collect()
    }
}
