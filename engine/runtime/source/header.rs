//! Finds the header of delimited text or a sheet: the first row that has the declared columns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use ingestia_core::diagnostic::Diagnostic;

use super::problems::{at_line, check_width, rejection};
use super::reader::Request;
use super::wanted::missing_columns;
use crate::{Error, Result};

/// One of a file's first rows.
pub(super) struct TopRow {
    pub line: u64,
    pub cells: Vec<String>,
}

/// Which field holds what.
#[derive(Debug)]
pub(super) struct Header {
    /// One for each field, none twice.
    pub names: Vec<String>,
    /// For each input, its field.
    pub fields: Vec<Option<usize>>,
    /// The named fields that no input takes.
    pub extra: Vec<String>,
    /// The fields without a name, as a last delimiter makes one. They count only if they hold a value.
    pub unnamed: Vec<usize>,
    /// The fields that a record must have.
    pub least_width: usize,
    /// How many of the top rows are not data.
    pub rows_above: usize,
    pub warning: Option<Diagnostic>,
}

/// How well some top rows fit the declared columns. More is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fit {
    pub complete: bool,
    /// The inputs found. Without names to go by: the rows that have the usual width.
    score: usize,
    row: Reverse<usize>,
}

/// None if there are no rows.
pub(super) fn fit(request: &Request, rows: &[TopRow]) -> Option<Fit> {
    let wanted = &request.wanted;
    if wanted.options.header == Some(false) || wanted.inputs.is_empty() {
        return fit_by_width(request, rows);
    }
    let mut best = None;
    for (at, row) in rows.iter().enumerate() {
        let binding = wanted.bind(&row.cells);
        let complete = binding.found() > 0
            && wanted.missing(&request.folders, |input| binding.columns[input].is_some()).is_empty();
        best = best.max(Some(Fit { complete, score: binding.found(), row: Reverse(at) }));
        if complete {
            break;
        }
    }
    best
}

fn fit_by_width(request: &Request, rows: &[TopRow]) -> Option<Fit> {
    let (width, count) = usual_width(request, rows)?;
    if request.wanted.options.header == Some(false) {
        let complete = width >= request.wanted.positions.len();
        let score = if width == request.wanted.positions.len() { count + rows.len() } else { count };
        return Some(Fit { complete, score: if complete { score } else { width }, row: Reverse(0) });
    }
    // With nothing declared, the header is taken to be the first full row of the usual width.
    let filled = |row: &TopRow| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let fullest = rows.iter().map(filled).max()?;
    // pandas and R leave the first column, of row labels, without a name.
    let names_the_rest = |row: &TopRow| width > 1 && row.cells[1..].iter().all(|cell| !cell.is_empty());
    let is_header =
        |row: &TopRow| row.cells.len() == width && (filled(row) * 3 > fullest * 2 || names_the_rest(row));
    let row = Reverse(rows.iter().position(is_header).unwrap_or(0));
    Some(Fit { complete: width > 1 && count * 2 >= rows.len(), score: count + width.min(2), row })
}

/// The commonest number of fields, and how many rows have it.
fn usual_width(request: &Request, rows: &[TopRow]) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_insert(0) += 1);
    let declared = request.wanted.positions.len();
    counts.into_iter().max_by_key(|&(width, count)| (count, width == declared, width))
}

impl Header {
    /// Takes the row that `fit` found, or says what it lacks.
    pub fn new(request: &Request, rows: &[TopRow], fit: Fit) -> Result<Self> {
        if request.wanted.options.header == Some(false) {
            return Self::by_position(request, usual_width(request, rows).map_or(0, |(width, _)| width));
        }
        let (wanted, at) = (&request.wanted, fit.row.0);
        let TopRow { line, cells } = &rows[at];
        let binding = wanted.bind(cells);
        check_width(cells.len())
            .and_then(|()| binding.check_twins(cells))
            .map_err(|error| at_line(error, *line))?;
        let (unnamed, unused): (Vec<_>, Vec<_>) =
            binding.unused(cells.len()).into_iter().partition(|&field| cells[field].trim().is_empty());
        let missing = wanted.missing(&request.folders, |input| binding.columns[input].is_some());
        if !missing.is_empty() {
            // The row may be data, with a sensitive value in place of that column's name.
            let mut inputs = wanted.inputs.iter().zip(&binding.columns);
            let may_tell = !inputs.any(|(input, column)| input.sensitive && column.is_none());
            let unused: Vec<_> =
                unused.iter().filter(|_| may_tell).map(|&field| cells[field].as_str()).collect();
            return Err(at_line(lacks(&missing, &unused, binding.found() > 0), *line));
        }
        let names = distinct(cells);
        Ok(Self {
            extra: unused.iter().map(|&field| cells[field].clone()).collect(),
            least_width: cells.iter().rposition(|name| !name.trim().is_empty()).map_or(1, |last| last + 1),
            warning: data_above(&rows[..at], &rows[at]),
            rows_above: at + 1,
            fields: binding.columns,
            names,
            unnamed,
        })
    }

    pub fn by_position(request: &Request, width: usize) -> Result<Self> {
        check_width(width)?;
        let wanted = &request.wanted;
        let in_folders = wanted.in_folders(&request.folders);
        let positions = wanted.positions.iter().filter(|&&input| in_folders[input].is_none());
        let mut names: Vec<_> = (0..width).map(spare_name).collect();
        let mut binding = wanted.bind(&names);
        for (field, &input) in (0..width).zip(positions) {
            let field = *binding.columns[input].get_or_insert(field);
            names[field].clone_from(&wanted.inputs[input].name);
        }
        let missing = wanted.missing(&request.folders, |input| binding.columns[input].is_some());
        if !missing.is_empty() {
            let hint =
                format!("its records have {width} fields, which bind by position; check `source.delimiter`");
            return Err(missing_columns(&missing, &[], Some(&hint)));
        }
        Ok(Self {
            unnamed: binding.unused(width),
            fields: binding.columns,
            extra: Vec::new(),
            least_width: width,
            rows_above: 0,
            warning: None,
            names,
        })
    }

    /// The name of any field, also one past the header's end.
    pub fn name(&self, field: usize) -> String {
        self.names.get(field).cloned().unwrap_or_else(|| spare_name(field))
    }
}

fn lacks(missing: &[&str], unused: &[&str], is_header: bool) -> Error {
    if unused.iter().any(|name| name.contains('\0') || name.contains("\\x")) {
        let hint = "its header is not UTF-8; set `source.encoding`, such as windows-1252 or utf-16le";
        return missing_columns(missing, &[], Some(hint));
    }
    if is_header {
        return missing_columns(missing, unused, None);
    }
    // A row that has none of the names may be data, which no message quotes.
    let hint = "no row near its top has any declared name; check the names, `source.delimiter`, `source.encoding` \
                and `source.skip_rows`, or set `source.header: false`, or leave the file out with `source.exclude`";
    missing_columns(missing, &[], Some(hint))
}

/// Titles are passed over in silence, but not a row that looks like a record.
fn data_above(above: &[TopRow], header: &TopRow) -> Option<Diagnostic> {
    let filled = |row: &TopRow| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let row = above.iter().find(|row| filled(header) > 1 && filled(row) == filled(header))?;
    let message = format!("this row is above the header on line {}, so it is not read", header.line);
    let warning = Diagnostic::warning("row_above_header", message).at_line(row.line);
    Some(warning.with_help("if it is not data, pass over it with `source.skip_rows`"))
}

/// Spark's name for a field without one.
fn spare_name(field: usize) -> String {
    format!("_c{field}")
}

fn distinct(cells: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(field, cell): (usize, &String)| match cell.as_str() {
        name if name.trim().is_empty() => spare_name(field),
        name if taken.insert(name.to_owned()) => name.to_owned(),
        name => format!("{name}{}", spare_name(field)),
    };
    cells.iter().enumerate().map(name).collect()
}

/// Several ways of reading a file fit equally well.
pub(super) fn undecided(what: &str, choices: &str, option: &str) -> Error {
    rejection(
        "ambiguous_file",
        format!("more than one {what} fits: {choices}"),
        format!("set `source.{option}`"),
    )
}
