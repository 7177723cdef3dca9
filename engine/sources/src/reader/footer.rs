//! Checks the non-data records at the end of a file: those that `skip_footer` drops, and the trailer.

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::Code;
use ingestia_core::expr::regex::JavaRegex;
use ingestia_core::plan::{Source, Trailer};
use serde::{Deserialize, Serialize};

use super::header::{Header, TopRow, is_value};
use super::projection::Projection;
use crate::errors::{at_line, rejection};

/// A file's last record as text, and its line.
pub type LastRecord = (String, u64);

/// The row count that a trailer states.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StatedRows {
    count: u64,
    line: u64,
}

/// Returns how many records at the end of a file are not data.
pub fn footer_length(options: &Source) -> usize {
    usize::try_from(options.skip_footer + u64::from(options.trailer.is_some())).unwrap_or(usize::MAX)
}

/// Rejects a file whose footer is missing, since a data row would be dropped in its place.
pub fn check_dropped(mut footer: Vec<TopRow>, header: &Header, projection: &Projection) -> Result<()> {
    footer.pop_if(|_| projection.options.trailer.is_some());
    let is_row = |row: &&TopRow| {
        let has_width = row.cells.len() >= header.least_width
            && row.cells.iter().skip(header.names.len()).all(String::is_empty);
        // A lone row count is a footer, even in a sheet, whose rows all have the same width.
        let is_filled = row.filled() >= header.named_width.min(2);
        has_width
            && is_filled
            && is_value(&row.cells[0])
            && header.typed_values(projection, &row.cells).is_some()
    };
    let Some(row) = footer.iter().find(is_row) else { return Ok(()) };
    let help = "the file may be cut off, so get it again; else lower `source.skip_footer`, or describe its last record in `source.trailer`";
    Err(at_line(
        rejection(Code::MissingFooter, "`skip_footer` would drop this record, which is a valid row", help),
        row.line,
    ))
}

pub fn check_trailer(trailer: &Trailer, last: Option<LastRecord>) -> Result<Option<StatedRows>> {
    let help = "the file may be cut off, so get it again; else fix `source.trailer`, which is for delimited text and sheets";
    let missing = || rejection(Code::MissingTrailer, "the file does not end with its trailer", help);
    let (text, line) = last.ok_or_else(missing)?;
    let regex = JavaRegex::new(&trailer.pattern).map_err(Error::internal)?;
    let found = regex.matches(&text).next().and_then(Result::ok).ok_or_else(|| at_line(missing(), line))?;
    let Some(group) = trailer.rows else { return Ok(None) };
    let count = found.group(group).trim().parse().map_err(|_| {
        let help = "let the group of `source.trailer.rows` match the digits alone";
        at_line(
            rejection(Code::TrailerMismatch, "the trailer's count of rows is not a whole number", help),
            line,
        )
    })?;
    Ok(Some(StatedRows { count, line }))
}

impl StatedRows {
    pub fn check(self, found: u64) -> Result<()> {
        if self.count == found {
            return Ok(());
        }
        let message = format!("the trailer counts {} rows, but the file has {found}", self.count);
        let help = "get the file again; if its count includes the header or the trailer, remove `source.trailer.rows`";
        Err(at_line(rejection(Code::TrailerMismatch, message, help), self.line))
    }
}
