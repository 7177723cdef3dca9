//! Renders the results of the `quarantine` subcommands.

use ingestia::{Outcome, QuarantineCount, QuarantineListing, QuarantinedRow, Status, Table};

use super::text::{BOLD, CYAN, DIM, GREEN, YELLOW, clipped, counted, inert, number, paint};
use super::{headline, listed};

const VALUE_CHARS: usize = 40;
/// How many of a row's values are shown without `--verbose`.
const VALUES: usize = 12;

pub fn listing(listing: &QuarantineListing, verbose: bool) -> String {
    let QuarantineListing { table, open, filtered_out, .. } = listing;
    let others = Vec::from_iter(
        (*filtered_out > 0).then(|| format!("{} left out by the filter", number(*filtered_out))),
    );
    if *open == 0 {
        return headline(GREEN, "✓", table, "no open rows", &others);
    }
    let mut text = headline(YELLOW, "!", table, &counted(*open, "open row"), &others);
    let width = number(*open).len();
    for (title, counts) in
        [("By rule", &listing.by_rule), ("By file", &listing.by_file), ("By run", &listing.by_run)]
    {
        let line =
            |count: &QuarantineCount| format!("{:>width$}  {}", number(count.rows), inert(&count.name));
        text += &format!("  {}\n{}", paint(BOLD, title), listed(counts.iter().map(line), verbose));
    }
    if !listing.first_rows.is_empty() {
        text += &format!("  {}\n", paint(BOLD, "Rows"));
        text.extend(listing.first_rows.iter().map(|quarantined| row(quarantined, verbose)));
        let hidden = open - listing.first_rows.len() as u64;
        if hidden > 0 {
            let more =
                format!("… and {} more; --limit shows more, and `quarantine export` all", number(hidden));
            text += &format!("    {}\n", paint(DIM, more));
        }
    }
    text + "\n"
}

/// Renders one quarantined row. Values are quoted to make spaces, empty strings and the text `NULL` visible.
fn row(row: &QuarantinedRow, verbose: bool) -> String {
    let (max_values, chars) = if verbose { (usize::MAX, usize::MAX) } else { (VALUES, VALUE_CHARS) };
    let pair = |(name, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{} = \"{}\"", inert(name), inert(&clipped(value, chars))),
        None => format!("{} = {}", inert(name), paint(DIM, "NULL")),
    };
    let mut values: Vec<_> = row.values.iter().take(max_values).map(pair).collect();
    values.extend((row.values.len() > max_values).then(|| paint(DIM, "…")));
    let place = paint(CYAN, format!("{}:{}", inert(&row.file), row.line));
    let violation = |(name, message): (&String, &String)| {
        format!("      {} {}  {}\n", paint(YELLOW, "✗"), paint(BOLD, inert(name)), inert(message))
    };
    let violations: String = row.violations.iter().zip(&row.messages).map(violation).collect();
    format!("    {place}  {}\n{violations}", values.join(", "))
}

pub fn exported(table: &Table, rows: u64, file: &str) -> String {
    let file = inert(file);
    let status_text = format!("{} exported", counted(rows, "row"));
    let head = headline(GREEN, "✓", &table.name(), &status_text, &[file.to_string()]);
    let next = format!("Correct it, then run `quarantine replay` with `--from {file}`.");
    if rows == 0 { head } else { format!("{head}    {}\n", paint(DIM, next)) }
}

/// The line under a replay's summary.
pub fn replayed(outcome: &Outcome) -> String {
    let read = outcome.rows.read;
    let open = outcome.rows.quarantined;
    let [released, stay] =
        if outcome.dry_run { ["would be released", "would stay open"] } else { ["released", "still open"] };
    let line = match outcome.status {
        Status::Unchanged if read == 0 => paint(DIM, "no open rows to replay"),
        Status::Applied | Status::Unchanged if open == 0 => format!("{} {released}", counted(read, "row")),
        Status::Applied | Status::Unchanged => {
            format!("{} {released}, {} {stay}", counted(read - open, "row"), number(open))
        }
        _ => return String::new(),
    };
    format!("    {line}\n\n")
}

pub fn discarded(outcome: &Outcome) -> String {
    let rows = counted(outcome.rows.skipped, "row");
    match (outcome.status, outcome.dry_run) {
        (Status::Applied, true) => headline(
            GREEN,
            "✓",
            &outcome.table,
            &format!("{rows} would be discarded"),
            &["nothing was written".to_owned()],
        ),
        (Status::Applied, false) => {
            let version = Vec::from_iter(outcome.version.map(|version| format!("version {version}")));
            headline(GREEN, "✓", &outcome.table, &format!("{rows} discarded"), &version)
        }
        _ => headline(DIM, "=", &outcome.table, "no open rows to discard", &[]),
    }
}
