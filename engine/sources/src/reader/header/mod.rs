//! Finds the header of delimited text or a sheet: the first row that has the declared columns.
//!
//! [`fit`] scores a file's first rows, and [`Header::new`] binds the best one to the projection.

mod guess;
mod likeness;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

pub use self::guess::GuessedHeader;
use self::likeness::Initials;
pub use self::likeness::is_value;
use super::ReadOptions;
use super::projection::{Projection, missing_columns};
use crate::errors::{at_line, check_width, rejection};

/// One of a file's first rows.
#[derive(Debug, Clone)]
pub struct TopRow {
    pub line: u64,
    pub cells: Vec<String>,
}

/// A file's field names, bound to the inputs of the projection.
#[derive(Debug)]
pub struct Header {
    /// One unique name for each field.
    pub names: Vec<String>,
    /// For each input, its field.
    pub fields: Vec<Option<usize>>,
    /// The named fields that match no input.
    pub extra: Vec<String>,
    /// The fields without a name, such as one after a trailing delimiter. They count only if they hold a value.
    pub unnamed: Vec<usize>,
    /// The minimum number of fields in a record: up to the last field that is neither optional nor unnamed.
    pub least_width: usize,
    /// The number of fields up to the last named one. A shorter record at the end of a file may be truncated.
    pub named_width: usize,
    /// How many of the top rows are not data.
    pub rows_above: usize,
    pub warning: Option<Diagnostic>,
    /// Set only when drafting, where no columns are declared.
    pub top: Option<GuessedHeader>,
    /// A prefilter for the names that a later header may start with. None if the file has no header.
    initials: Option<Initials>,
}

/// How well a file's first rows match the declared columns. Greater is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeaderScore {
    pub complete: bool,
    /// The number of inputs found. With no names to match, it is based on the number of rows that have the usual width.
    score: usize,
    row: Reverse<usize>,
}

/// Finds the best candidate for the header, and scores it. None if there are no rows.
pub fn fit(read_options: &ReadOptions, rows: &[TopRow]) -> Option<HeaderScore> {
    let projection = &read_options.projection;
    if projection.options.header == Some(false) || projection.inputs.is_empty() {
        return fit_by_width(read_options, rows);
    }
    let mut best = None;
    for (at, row) in rows.iter().enumerate() {
        let binding = projection.bind(&row.cells);
        let complete = binding.found() > 0
            && projection.missing(&read_options.folders, |input| binding.columns[input].is_some()).is_empty();
        best = best.max(Some(HeaderScore { complete, score: binding.found(), row: Reverse(at) }));
        if complete {
            break;
        }
    }
    best
}

impl HeaderScore {
    /// None if columns bind by position.
    pub fn header_row(self, read_options: &ReadOptions) -> Option<usize> {
        (read_options.projection.options.header != Some(false)).then_some(self.row.0)
    }

    pub fn one_row_down(self) -> Self {
        Self { row: Reverse(self.row.0 + 1), ..self }
    }
}

fn fit_by_width(read_options: &ReadOptions, rows: &[TopRow]) -> Option<HeaderScore> {
    let (width, count) = usual_width(read_options, rows)?;
    if read_options.projection.options.header == Some(false) {
        let complete = width >= read_options.projection.positions.len();
        let score = if width == read_options.projection.positions.len() { count + rows.len() } else { count };
        return Some(HeaderScore { complete, score: if complete { score } else { width }, row: Reverse(0) });
    }
    let row = Reverse(guess::first_row(rows, width));
    Some(HeaderScore { complete: width > 1 && count * 2 >= rows.len(), score: count + width.min(2), row })
}

/// Returns the most common number of fields, and how many rows have it.
fn usual_width(read_options: &ReadOptions, rows: &[TopRow]) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    let declared = read_options.projection.positions.len();
    counts.into_iter().max_by_key(|&(width, count)| (count, width == declared, width))
}

impl Header {
    /// Builds the header from the row that `fit` found, or reports the columns that it lacks.
    pub fn new(read_options: &ReadOptions, rows: &[TopRow], fit: HeaderScore) -> Result<Self> {
        if read_options.projection.options.header == Some(false) {
            // Most rows may lack their optional fields, so the most common width can be too small.
            let widths = rows
                .iter()
                .map(|row| row.cells.len())
                .filter(|&width| width <= read_options.projection.positions.len());
            let usual = usual_width(read_options, rows).map_or(0, |(width, _)| width);
            return Self::by_position(read_options, widths.fold(usual, usize::max));
        }
        let projection = &read_options.projection;
        let at = fit.row.0;
        let TopRow { line, cells } = &rows[at];
        let binding = projection.bind(cells);
        check_width(cells.len())
            .and_then(|()| binding.check_duplicates(cells))
            .map_err(|error| at_line(error, *line))?;
        let (unnamed, unused): (Vec<_>, Vec<_>) =
            binding.unused(cells.len()).into_iter().partition(|&field| cells[field].trim().is_empty());
        let missing = projection.missing(&read_options.folders, |input| binding.columns[input].is_some());
        if !missing.is_empty() {
            // The row may be data, with a sensitive value where that column's name should be.
            let mut inputs = projection.inputs.iter().zip(&binding.columns);
            let may_quote = !inputs.any(|(input, column)| input.sensitive && column.is_none());
            let unused: Vec<_> =
                unused.iter().filter(|_| may_quote).map(|&field| cells[field].as_str()).collect();
            return Err(at_line(missing_header_columns(&missing, &unused, binding.found() > 0), *line));
        }
        let named_width = cells.iter().rposition(|name| !name.trim().is_empty()).map_or(1, |last| last + 1);
        let header = Self {
            extra: unused.iter().map(|&field| cells[field].clone()).collect(),
            least_width: least_width(projection, &binding.columns, named_width),
            named_width,
            warning: None,
            rows_above: at + 1,
            top: projection.inputs.is_empty().then(|| GuessedHeader::of(rows, at)),
            fields: binding.columns,
            names: distinct(cells),
            unnamed,
            initials: Some(Initials::of(cells.iter().map(String::as_str).chain(projection.names()))),
        };
        Ok(Self { warning: header.check_above(projection, &rows[..at], *line)?, ..header })
    }

    pub fn by_position(read_options: &ReadOptions, width: usize) -> Result<Self> {
        check_width(width)?;
        let projection = &read_options.projection;
        let in_folders = projection.in_folders(&read_options.folders);
        let positions = projection.positions.iter().filter(|&&input| in_folders[input].is_none());
        let mut names: Vec<_> = (0..width).map(default_name).collect();
        let mut binding = projection.bind(&names);
        for (field, &input) in (0..width).zip(positions) {
            let field = *binding.columns[input].get_or_insert(field);
            names[field].clone_from(&projection.inputs[input].name);
        }
        let missing = projection.missing(&read_options.folders, |input| binding.columns[input].is_some());
        if !missing.is_empty() {
            let hint = format!(
                "its records have {width} fields, which bind by position; check `source.delimiter`, or leave the file out with `source.exclude`"
            );
            return Err(missing_columns(&missing, &[], Some(&hint)));
        }
        Ok(Self {
            unnamed: binding.unused(width),
            least_width: least_width(projection, &binding.columns, width),
            named_width: width,
            initials: None,
            fields: binding.columns,
            extra: Vec::new(),
            rows_above: 0,
            top: None,
            warning: None,
            names,
        })
    }

    /// Returns the name of a field, even one beyond the header's end.
    pub fn name(&self, field: usize) -> String {
        self.names.get(field).cloned().unwrap_or_else(|| default_name(field))
    }
}

fn missing_header_columns(missing: &[&str], unused: &[&str], is_header: bool) -> Error {
    if unused.iter().any(|name| name.contains('\0') || name.contains("\\x")) {
        let hint = "its header is not UTF-8; set `source.encoding`, such as windows-1252 or utf-16le";
        return missing_columns(missing, &[], Some(hint));
    }
    if is_header {
        return missing_columns(missing, unused, None);
    }
    // A row with none of the declared names may be data, which messages must not quote.
    let hint = "no row near its top has any declared name; check the names, `source.delimiter`, `source.encoding` \
                and `source.skip_rows`, or set `source.header: false`, or leave the file out with `source.exclude`";
    missing_columns(missing, &[], Some(hint))
}

/// Computes `Header::least_width`. `fields` holds the field of each input.
fn least_width(projection: &Projection, fields: &[Option<usize>], width: usize) -> usize {
    let mut is_optional = vec![None; width];
    for (input, field) in projection.inputs.iter().zip(fields) {
        if let Some(is_optional) = field.and_then(|field| is_optional.get_mut(field)) {
            *is_optional = Some(input.optional && *is_optional != Some(false));
        }
    }
    is_optional.iter().rposition(|is_optional| *is_optional != Some(true)).map_or(1, |last| last + 1)
}

/// Returns Spark's default name for an unnamed field.
fn default_name(field: usize) -> String {
    format!("_c{field}")
}

fn distinct(cells: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(field, cell): (usize, &String)| match cell.as_str() {
        name if name.trim().is_empty() => default_name(field),
        name if taken.insert(name.to_owned()) => name.to_owned(),
        name => format!("{name}{}", default_name(field)),
    };
    cells.iter().enumerate().map(name).collect()
}

/// Builds the error for a file that can be read in several ways that fit equally well.
pub fn ambiguous_file(what: &str, choices: &str, option: &str) -> Error {
    rejection(
        Code::AmbiguousFile,
        format!("more than one {what} fits: {choices}"),
        format!("set `source.{option}`"),
    )
}
