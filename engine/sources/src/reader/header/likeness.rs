//! Distinguishes data records from titles, footers and repeated headers, by the contents of their cells.

use ingestia_common::cast::from_cells;
use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::text::{CastError, Cell, Kind, NumberParser, TimeParser, fold};
use ingestia_core::types::DataType;

use super::{Header, TopRow};
use crate::errors::{at_line, rejection};
use crate::reader::ReadOptions;
use crate::reader::projection::Projection;

/// A prefilter for column names. For each lower-case first byte, it has a bitmask of the names' lengths. It saves a
/// full comparison for most records.
#[derive(Debug)]
pub(super) struct Initials(Box<[u64; 256]>);

impl Initials {
    pub fn of<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut lengths = Box::new([0; 256]);
        for name in names.map(str::trim).filter(|name| !name.is_empty()) {
            lengths[usize::from(name.as_bytes()[0].to_ascii_lowercase())] |= 1 << (name.len() % 64);
        }
        Self(lengths)
    }

    #[inline]
    fn may_have(&self, text: &str) -> bool {
        let text = text.trim_ascii().as_bytes();
        let is_listed =
            |first: &u8| self.0[usize::from(first.to_ascii_lowercase())] >> (text.len() % 64) & 1 == 1;
        text.first().is_some_and(is_listed) || text.starts_with("\u{feff}".as_bytes())
    }
}

impl Header {
    /// Counts the cells that hold a value of a non-string column. None if some cell does not fit its column's type.
    pub fn typed_values(&self, projection: &Projection, cells: &[impl AsRef<str>]) -> Option<usize> {
        let mut count = 0;
        for read in &projection.reads {
            let to = read.to.as_ref().filter(|to| **to != DataType::String);
            let text = self.fields[read.input].and_then(|field| cells.get(field)).map(AsRef::as_ref);
            let (Some(to), Some(text)) = (to, text.filter(|text| !text.is_empty())) else { continue };
            // A sheet's numbers and dates do not follow the source's parse options.
            let readings = [Kind::Text, Kind::Number, Kind::Temporal].map(|kind| Cell::new(kind, text));
            let converted = from_cells(&readings, to, &read.parse_options).ok()?;
            if converted.errors.len() == readings.len() {
                return None;
            }
            count += usize::from(converted.array.null_count() < readings.len());
        }
        Some(count)
    }

    /// Checks the rows above the header. Titles are skipped, but a data record there would be lost, so it rejects the
    /// file. A row that may be an invalid record gets a warning.
    pub(super) fn check_above(
        &self,
        projection: &Projection,
        above: &[TopRow],
        line: u64,
    ) -> Result<Option<Diagnostic>> {
        let named = self.names.len() - self.unnamed.len();
        let is_full = |row: &&TopRow| named > 1 && row.filled() == named;
        let is_record = |row: &&TopRow| {
            let is_typed =
                |count| count > 0 && row.filled() >= named.min(2) && row.cells.len() >= self.least_width;
            self.typed_values(projection, &row.cells).is_some_and(|count| is_typed(count) || is_full(row))
        };
        let below_names = |pair: &&[TopRow]| {
            projection.bind(&pair[0].cells).found() >= 2
                && pair[0].cells.len() == pair[1].cells.len()
                && pair[1].filled() > 1
        };
        let record = above.iter().find(is_record).or(above.windows(2).find(below_names).map(|pair| &pair[1]));
        let help = format!(
            "if it is not data, skip it with `source.skip_rows: {}`; if files were joined, load them one by one",
            line - 1
        );
        if let Some(row) = record.filter(|_| !projection.inputs.is_empty()) {
            let message = format!("this reads as a record, but is above the header on line {line}");
            return Err(at_line(rejection(Code::RowAboveHeader, message, help), row.line));
        }
        Ok(above.iter().find(is_full).map(|row| {
            let message =
                format!("this row is above the header on line {line}, and fits no record, so it is not read");
            Diagnostic::warning(Code::RowAboveHeader, message).at_line(row.line).with_help(help)
        }))
    }

    /// Whether a record with this text in one of its first two cells could be a header.
    #[inline]
    pub fn may_be_name(&self, text: &str) -> bool {
        self.initials.as_ref().is_some_and(|initials| initials.may_have(text))
    }

    /// Whether a record repeats this header, as in concatenated files. A different header rejects the file.
    pub fn is_repeated_by(&self, read_options: &ReadOptions, row: &TopRow) -> Result<bool> {
        // A byte order mark hides the quote that follows it.
        let cells = Vec::from_iter(row.cells.iter().map(|cell| fold(fold(cell).trim_matches('"'))));
        let is_own = |(field, name): (usize, &String)| {
            let cell = cells.get(field).map_or("", String::as_str);
            let name = name.strip_suffix(&super::default_name(field)).unwrap_or(name);
            cell == fold(name)
        };
        let is_same = self.names.iter().enumerate().all(is_own)
            && cells.iter().skip(self.names.len()).all(String::is_empty);
        let projection = &read_options.projection;
        let refuse =
            |message, help: String| Err(at_line(rejection(Code::SecondHeader, message, help), row.line));
        if is_same
            && self.names.len() == 1
            && self.typed_values(projection, &cells).is_some()
            && !projection.inputs.is_empty()
        {
            let help = "if it is a value, set `source.header: false` and skip the header with `source.skip_rows`; else remove it";
            return refuse(
                "this may be the header again, or a value that equals the column's name",
                help.to_owned(),
            );
        }
        let binding = projection.bind(&cells);
        let has_all =
            projection.missing(&read_options.folders, |input| binding.columns[input].is_some()).is_empty();
        let has_most = binding.found() * 4 >= self.fields.iter().flatten().count() * 3
            && !cells.iter().any(|cell| is_value(cell));
        if !is_same && binding.found() >= 2 && (has_all || has_most) {
            return refuse(
                "this is a header, and not the one that the file starts with",
                "load each part as a file of its own".to_owned(),
            );
        }
        Ok(is_same)
    }
}

impl TopRow {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// Whether a text parses as a number or a date, even ambiguously.
pub fn is_value(text: &str) -> bool {
    let is_number = match NumberParser::default().float::<f64>(text) {
        Ok(number) => number.is_finite(),
        Err(cast_error) => matches!(cast_error, CastError::AmbiguousComma | CastError::Inexact),
    };
    is_number
        || matches!(
            TimeParser::default().timestamp(text),
            Ok(_) | Err(CastError::AmbiguousDate | CastError::ShortYear | CastError::SubMicrosecond)
        )
}
