//! Guesses the header of a file with no declared columns, for drafting a dictionary.

use super::TopRow;
use super::likeness::is_value;

/// Returns the row at which the first table starts. It is as wide as most rows below it, and is not a title.
pub(super) fn first_row(rows: &[TopRow], usual_width: usize) -> usize {
    let reach =
        |row: &TopRow| row.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1);
    let starts_table = |&at: &usize| {
        let row = &rows[at];
        let rest = &rows[at..];
        // A trailing delimiter may add a field to the rows, and pandas leaves its first column unnamed.
        let is_wide = row.cells.len() + 1 >= usual_width && reach(row) >= median(rest.iter().map(reach));
        let is_full = row.filled() * 3 > reach(row) * 2 || (reach(row) == 2 && row.filled() == 1);
        let is_title = row.filled() == 1
            && rest.iter().filter(|row| row.filled() > 1).count() * 4 > rest.len()
            && reach(row) == 1;
        is_wide && (is_full || has_value(row)) && !is_title
    };
    let first = (0..rows.len()).find(starts_table).unwrap_or(0);
    first + rows.get(first..).and_then(after_preamble).unwrap_or(0)
}

fn has_value(row: &TopRow) -> bool {
    row.cells.iter().any(|cell| is_value(cell))
}

/// Finds a header below a preamble. Lines such as `Printed,2024-01-31` look like records. The header is recognised by a
/// column that has text down to the header, and numbers or dates below it.
fn after_preamble(rows: &[TopRow]) -> Option<usize> {
    let header =
        rows.iter().position(|row| !has_value(row)).filter(|&at| at > 0 && rows.len() > 2 * at + 1)?;
    let (above, below) = rows.split_at(header + 1);
    let turns = |column: usize| {
        let is_typed = |row: &TopRow| row.cells.get(column).is_some_and(|cell| is_value(cell));
        !above.iter().any(is_typed) && below.iter().all(is_typed)
    };
    (0..rows[header].cells.len()).any(turns).then_some(header)
}

fn median(values: impl Iterator<Item = usize>) -> usize {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values[(values.len() - 1) / 2]
}

/// The row that was guessed to be the header.
#[derive(Debug)]
pub struct GuessedHeader {
    pub line: u64,
    pub above: Vec<TopRow>,
    /// Whether the row has numbers or dates.
    pub has_values: bool,
    /// Whether those values show that the row is data. Years and dates count as column names, unless the rows below
    /// have them in the same column.
    pub is_record: bool,
}

#[derive(PartialEq)]
enum Period {
    Year,
    Day,
}

impl GuessedHeader {
    pub(super) fn of(rows: &[TopRow], at: usize) -> Self {
        let TopRow { line, cells } = &rows[at];
        let below = &rows[at + 1..];
        let values = Vec::from_iter(cells.iter().enumerate().filter(|(_, cell)| is_value(cell)));
        let is_name = |&(column, cell): &(usize, &String)| {
            let mut others = below
                .iter()
                .filter_map(|row| row.cells.get(column))
                .filter(|other| is_value(other))
                .peekable();
            let is_like_others = others.peek().is_some() && others.all(|other| period(other) == period(cell));
            period(cell).is_some() && !is_like_others
        };
        // pandas numbers unnamed columns 0, 1, 2 and so on.
        let are_numbered =
            values.len() >= 2 && values.iter().zip(0..).all(|((_, name), at)| **name == at.to_string());
        let is_record = !are_numbered && !values.iter().all(is_name);
        Self { line: *line, above: rows[..at].to_vec(), has_values: !values.is_empty(), is_record }
    }
}

fn period(value: &str) -> Option<Period> {
    match value.trim().parse::<f64>() {
        Ok(year) => (year.fract() == 0.0 && (1800.0..2200.0).contains(&year)).then_some(Period::Year),
        Err(_) => (value.len() <= 10 && !value.contains(',')).then_some(Period::Day),
    }
}
