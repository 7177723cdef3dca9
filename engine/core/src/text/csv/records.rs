//! Splits a buffer of complete records into fields.

use std::ops::Range;
use std::sync::Arc;

use super::Dialect;
use super::mask::{mask_through, positions, with_cpu_features};
use super::scanner::Scanner;
use crate::text::{Cell, Kind, Text};

const NOT_UTF8: u8 = 0xFF;

/// The non-blank records of one part of a file. Offsets are 32 bits, so a part must be under 1 GiB.
#[derive(Debug)]
pub struct Records {
    text: Arc<Text>,
    records: Vec<Record>,
    /// For each record: where a delimiter before its first field would start, then each field's end.
    bounds: Vec<u32>,
    delimiter_length: u32,
    quote: Option<u8>,
    /// The sorted start offsets of the [`Kind::Verbatim`] values.
    verbatim: Vec<usize>,
}

/// One record of [`Records`], which holds its fields.
#[derive(Debug, Clone, Copy)]
pub struct Record {
    /// The number of line breaks between the start of the part and this record.
    pub line: u32,
    pub fields: u32,
    pub error: Option<RecordError>,
    first_bound: u32,
}

/// Why a record is malformed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordError {
    /// Text follows a field's closing quote.
    StrayQuote,
    /// A CR outside quotes, in a file whose lines end in LF.
    LoneCr,
}

/// A quoted field runs to the end of the text, or into a later line's opening quote.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnclosedQuote {
    /// The line on which the record starts, counted like [`Record::line`].
    pub line: u32,
}

impl Records {
    /// Parses `text`. If a quote is never closed, returns the records before that quote together with the error.
    pub fn split(mut text: Text, dialect: &Dialect) -> (Self, Option<UnclosedQuote>) {
        let mut records = Self {
            text: Arc::default(),
            records: Vec::new(),
            bounds: Vec::with_capacity(text.string.len() / 6),
            delimiter_length: dialect.delimiter.len() as u32,
            quote: dialect.quote,
            verbatim: Vec::new(),
        };
        let (irregular, unclosed) = with_cpu_features(
            #[inline(always)]
            || records.find_fields(text.string.as_bytes(), dialect),
        );
        let runaway_quote =
            irregular.into_iter().find_map(|row| records.rewrite(row, &mut text.string, dialect).err());
        records.text = Arc::new(text);
        (records, runaway_quote.or(unclosed))
    }

    #[inline]
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The buffer that the cells borrow from.
    pub fn text(&self) -> &Arc<Text> {
        &self.text
    }

    pub fn cell(&self, record: &Record, field: usize) -> Cell<'_> {
        let mut cell = [Cell::NULL];
        self.column(std::slice::from_ref(record), field, &mut cell);
        cell[0]
    }

    /// Fills `cells` with one field of each of `records`. An unquoted empty field is NULL, and so is a missing one.
    pub fn column<'a>(&'a self, records: &[Record], field: usize, cells: &mut [Cell<'a>]) {
        let text = self.text.as_str();
        let quote = self.quote.unwrap_or(NOT_UTF8);
        for (cell, record) in cells.iter_mut().zip(records) {
            let raw = if field < record.fields as usize { &text[self.span(record, field)] } else { "" };
            *cell = match raw.as_bytes().first() {
                None => Cell::NULL,
                Some(&first) if first == quote => {
                    Cell::new(Kind::Text, raw.get(1..raw.len() - 1).unwrap_or(raw))
                }
                Some(_) => Cell::new(Kind::Text, raw),
            };
        }
        for cell in cells.iter_mut().take_while(|_| !self.verbatim.is_empty()) {
            let start = cell.text.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
            if self.verbatim.binary_search(&start).is_ok() {
                cell.kind = Kind::Verbatim;
            }
        }
        self.text.check(cells);
    }

    /// Returns a field's raw text without its quotes, or an empty string if the record has no such field.
    #[inline]
    pub fn text_of(&self, record: &Record, field: usize) -> &str {
        let raw =
            if field < record.fields as usize { &self.text.as_str()[self.span(record, field)] } else { "" };
        let is_quoted = raw.as_bytes().first().is_some_and(|first| Some(*first) == self.quote);
        if is_quoted { raw.get(1..raw.len() - 1).unwrap_or(raw) } else { raw }
    }

    /// Returns a record with its delimiters and quotes. If the record needed unescaping, each value is quoted.
    pub fn raw(&self, record: &Record) -> &str {
        &self.text.as_str()[self.span(record, 0).start..self.span(record, record.fields as usize - 1).end]
    }

    /// Returns each of a record's fields as display text.
    pub fn texts(&self, record: &Record) -> impl Iterator<Item = String> {
        (0..record.fields as usize)
            .map(|field| self.cell(record, field).show().unwrap_or_default().into_owned())
    }

    #[inline(always)]
    fn span(&self, record: &Record, field: usize) -> Range<usize> {
        let at = record.first_bound as usize + field;
        let bounds = &self.bounds[at..at + 2];
        bounds[0].wrapping_add(self.delimiter_length) as usize..bounds[1] as usize
    }

    /// Records the bounds of every field. Returns the indices of the records that need unescaping.
    #[inline(always)]
    fn find_fields(&mut self, data: &[u8], dialect: &Dialect) -> (Vec<usize>, Option<UnclosedQuote>) {
        let mut scanner = Scanner::new(data, dialect);
        let mut irregular_rows = Vec::new();
        let mut open = self.begin(0, 0);
        let mut lines = 0;
        let mut irregular = false;
        for mut block in scanner.by_ref() {
            for position in positions(block.record_ends) {
                let done = mask_through(position);
                let end = block.start + position;
                self.add_bounds(block.start, block.delimiters & done);
                if self.close(open, end, data, dialect) && (irregular || block.irregular & done != 0) {
                    irregular_rows.push(self.records.len() - 1);
                }
                open = self.begin(end + 1, lines + (block.breaks & done).count_ones());
                block.delimiters &= !done;
                block.irregular &= !done;
                irregular = false;
            }
            self.add_bounds(block.start, block.delimiters);
            irregular |= block.irregular != 0;
            lines += block.breaks.count_ones();
        }
        if scanner.in_quotes() {
            return (irregular_rows, Some(UnclosedQuote { line: open.line }));
        }
        if self.close(open, data.len(), data, dialect) && irregular {
            irregular_rows.push(self.records.len() - 1);
        }
        (irregular_rows, None)
    }

    #[inline(always)]
    fn add_bounds(&mut self, start: usize, mut bits: u64) {
        // A range has an exact length, so the vector reserves space only once.
        self.bounds.extend((0..bits.count_ones()).map(|_| {
            let bound = start as u32 + bits.trailing_zeros();
            bits &= bits - 1;
            bound
        }));
    }

    #[inline(always)]
    fn begin(&mut self, start: usize, line: u32) -> Record {
        let first_bound = self.bounds.len() as u32;
        self.bounds.push((start as u32).wrapping_sub(self.delimiter_length));
        Record { line, fields: 0, error: None, first_bound }
    }

    /// Finishes a record. Returns false if the record is blank and was dropped.
    #[inline(always)]
    fn close(&mut self, record: Record, end: usize, data: &[u8], dialect: &Dialect) -> bool {
        let fields = self.bounds.len() as u32 - record.first_bound;
        self.bounds.push(end as u32);
        let blank = dialect.is_blank(&data[self.span(&record, 0).start..end]);
        if blank {
            self.bounds.truncate(record.first_bound as usize);
        } else {
            self.records.push(Record { fields, ..record });
        }
        !blank
    }

    /// Appends an unescaped copy of a record to the buffer, with each value between two quotes. `cell` then needs no
    /// special case, and every value is a slice of the same buffer.
    fn rewrite(&mut self, row: usize, text: &mut String, dialect: &Dialect) -> Result<(), UnclosedQuote> {
        let old = self.records[row];
        let mut new = Record { fields: old.fields, ..self.begin(text.len(), old.line) };
        let mut value = String::new();
        for field in 0..old.fields as usize {
            let raw = &text[self.span(&old, field)];
            value.clear();
            if let Err(error) = unquote(raw, dialect, &mut value) {
                if error == RecordError::StrayQuote && raw.contains(['\r', '\n']) {
                    self.records.truncate(row);
                    return Err(UnclosedQuote { line: old.line });
                }
                new.error = Some(error);
                raw.clone_into(&mut value);
            }
            let quote = dialect.quote.filter(|_| !raw.is_empty()).map(char::from);
            if dialect.null_markers.contains(&value) && !raw.trim_matches(quote.as_slice()).eq(&value) {
                self.verbatim.push(text.len() + usize::from(quote.is_some()));
                value = Cell::verbatim(&value);
            }
            text.extend(quote);
            text.push_str(&value);
            text.extend(quote);
            self.bounds.push(text.len() as u32);
            text.push_str(&dialect.delimiter);
        }
        self.records[row] = new;
        Ok(())
    }
}

/// Appends a field's unescaped value to `value`. Spaces may follow the closing quote.
fn unquote(raw: &str, dialect: &Dialect, value: &mut String) -> Result<(), RecordError> {
    let quote = dialect.quote.map(char::from).filter(|quote| raw.starts_with(*quote));
    let mut rest = &raw[usize::from(quote.is_some())..];
    let stop = quote.unwrap_or('\r');
    while let Some(at) =
        rest.bytes().position(|byte| char::from(byte) == stop || Some(byte) == dialect.escape)
    {
        value.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut chars = rest.chars();
        let first = chars.next();
        let after = chars.as_str();
        let second = chars.next();
        if dialect.starts_escape(rest.as_bytes()) || (first == quote && second == quote) {
            value.extend(second);
            rest = chars.as_str();
        } else if first == quote {
            return if after.bytes().all(|byte| byte == b' ') {
                Ok(())
            } else {
                Err(RecordError::StrayQuote)
            };
        } else if first == Some(stop) {
            return Err(RecordError::LoneCr);
        } else {
            value.extend(first);
            rest = after;
        }
    }
    value.push_str(rest);
    Ok(())
}
