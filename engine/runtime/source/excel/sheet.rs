//! A sheet's filled cells, as text that says what kind of value each was.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use calamine::{Data, ExcelDateTime};
use chrono::{DateTime, NaiveTime};
use ingestia_core::plan::Source;
use ingestia_core::text::{Cell, Epoch, Kind, Text, serial_micros};

use crate::Result;
use crate::source::header::TopRow;
use crate::source::limits;
use crate::source::problems::{check_width, too_large};

/// Rows without a value are left out.
pub(super) struct Sheet {
    text: Arc<Text>,
    /// By row, then column.
    cells: Vec<Filled>,
    rows: Vec<Range<usize>>,
    /// The column of field 0.
    left: u32,
}

struct Filled {
    row: u32,
    column: u32,
    kind: Kind,
    span: Range<u32>,
}

pub(super) struct SheetBuilder<'a> {
    epoch: Epoch,
    options: &'a Source,
    rows_left: usize,
    text: String,
    cells: Vec<Filled>,
}

impl<'a> SheetBuilder<'a> {
    pub fn new(epoch: Epoch, options: &'a Source, rows: usize) -> Self {
        Self { epoch, options, rows_left: rows, text: String::new(), cells: Vec::new() }
    }

    /// Whether more cells are wanted.
    pub fn add(&mut self, (row, column): (u32, u32), value: &Data, has_formula: bool) -> bool {
        let is_empty = matches!(value, Data::Empty) && !has_formula;
        if is_empty
            || matches!(value, Data::String(text) if text.is_empty())
            || u64::from(row) < self.options.skip_rows
        {
            return true;
        }
        if self.cells.last().is_none_or(|last| last.row != row) {
            let Some(left) = self.rows_left.checked_sub(1) else { return false };
            self.rows_left = left;
        }
        let start = self.text.len() as u32;
        let kind = self.write(value);
        self.cells.push(Filled { row, column, kind, span: start..self.text.len() as u32 });
        self.text.len() as u64 <= limits::WORKBOOK / 2
    }

    fn write(&mut self, value: &Data) -> Kind {
        let (kind, text): (_, &dyn std::fmt::Display) = match value {
            Data::Int(number) => (Kind::Serial(self.epoch), number),
            Data::Float(number) if number.is_finite() => (Kind::Serial(self.epoch), number),
            Data::Float(number) => (Kind::Error, number),
            Data::String(text) => (Kind::Text, text),
            Data::Bool(flag) => (Kind::Boolean, flag),
            Data::DateTime(time) => match moment(time, self.epoch) {
                Some(text) => (Kind::Moment, &text.clone()),
                None => return self.write(&Data::Float(time.as_f64())),
            },
            Data::DateTimeIso(text) => (Kind::Moment, &text.replacen('T', " ", 1)),
            Data::DurationIso(text) => {
                (Kind::Moment, &text.replace("PT", "").replace(['H', 'M'], ":").replace('S', ""))
            }
            Data::Error(error) => (Kind::Error, error),
            Data::Empty => (Kind::Error, &"#FORMULA"),
        };
        let _ = write!(self.text, "{text}");
        kind
    }

    pub fn finish(mut self) -> Result<Sheet> {
        if self.text.len() as u64 > limits::WORKBOOK / 2 {
            let message =
                format!("the sheet holds more than the limit of {} MiB of text", limits::WORKBOOK >> 21);
            return Err(too_large(message, "save it as CSV"));
        }
        self.cells.sort_by_key(|cell| (cell.row, cell.column));
        let columns = || self.cells.iter().map(|cell| cell.column);
        // By position, an empty first column must not shift the others.
        let left = columns().min().filter(|_| self.options.header != Some(false)).unwrap_or(0);
        check_width(columns().max().map_or(0, |right| (right - left) as usize + 1))?;
        let is_comment = |cell: &Filled| {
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

/// A cell that is formatted as a date, a time of day or a duration, as it would be shown.
fn moment(time: &ExcelDateTime, epoch: Epoch) -> Option<String> {
    let days = time.as_f64();
    if time.is_duration() || (0.0..1.0).contains(&days) {
        let millis = (days.abs() * 86_400_000.0).round() as u64;
        let (sign, seconds) = (if days < 0.0 { "-" } else { "" }, millis / 1000);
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
        let cells = &self.cells[self.rows[row].clone()];
        let found = cells.binary_search_by_key(&field, |cell| (cell.column - self.left) as usize);
        found.map_or(Cell::NULL, |at| {
            let Filled { kind, span, .. } = &cells[at];
            Cell::new(*kind, &self.text.as_str()[span.start as usize..span.end as usize])
        })
    }

    /// The fields in which a row has a value.
    pub fn filled(&self, row: usize) -> impl Iterator<Item = usize> {
        self.cells[self.rows[row].clone()].iter().map(|cell| (cell.column - self.left) as usize)
    }

    /// The rows that may be the header, all equally wide.
    pub fn top_rows(&self, least_width: usize) -> Vec<TopRow> {
        let rows = 0..self.len().min(limits::HEADER_SEARCH);
        let width = rows.clone().flat_map(|row| self.filled(row)).max().map_or(0, |last| last + 1);
        let cells =
            |row| (0..width.max(least_width)).map(|field| self.cell(row, field).text.to_owned()).collect();
        rows.map(|row| TopRow { line: self.line(row), cells: cells(row) }).collect()
    }
}
