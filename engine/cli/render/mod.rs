//! Formats results as text, with a module for each kind of result.
//!
//! These functions return strings, and the `Console` prints them. Every untrusted string is escaped by `text::inert`.

mod change;
mod comment;
mod diagnostic;
pub mod discover;
pub mod erase;
mod history;
pub mod json;
pub mod lineage;
pub mod maintenance;
pub mod plan;
pub mod publish;
pub mod quarantine;
pub mod repair;
pub mod rows;
pub mod run;
pub mod test;
pub mod text;

use anstyle::Style;
use ingestia::Change;

pub use self::comment::Comment;
pub use self::diagnostic::diagnostic;
pub use self::history::history;
use self::text::{BOLD, DIM, GREEN, RED, counted, inert, paint};

/// How many files a list shows without `--verbose`.
const LISTED_FILES: usize = 10;

/// The last line of `validate`.
pub fn valid(dictionaries: usize, warnings: usize) -> String {
    let subject = match dictionaries {
        1 => "1 dictionary is".to_owned(),
        n => format!("{} dictionaries are", text::number(n as u64)),
    };
    let warned = match warnings {
        0 => String::new(),
        n => format!(", with {}", counted(n as u64, "warning")),
    };
    format!("{} {subject} valid{warned}\n", paint(GREEN, "✓"))
}

/// The last line of `docs`.
pub fn catalog(tables: usize, index: &std::path::Path) -> String {
    let tables = counted(tables as u64, "table");
    let index = index.display().to_string();
    format!("{} Wrote the catalog of {tables}. Open {}\n", paint(GREEN, "✓"), paint(BOLD, inert(&index)))
}

/// Renders the headline of a table on which the command failed.
pub fn stopped(table: &str, status: &str) -> String {
    headline(RED, "✗", table, status, &[])
}

/// Renders the first line of a table's output: symbol, name, status and details.
fn headline(style: Style, mark: &str, table: &str, status_text: &str, details: &[String]) -> String {
    let line = format!("{} {}  {}", paint(style, mark), paint(BOLD, inert(table)), paint(style, status_text));
    match details {
        [] => format!("{line}\n"),
        _ => format!("{line}  {}\n", paint(DIM, details.join(" · "))),
    }
}

/// The changes that a run has made to its table, each with its class.
fn changes(changes: &[Change]) -> String {
    changes.iter().map(change::applied).collect()
}

/// Renders the first `LISTED_FILES` lines and a count of the rest, or all lines if `verbose`.
fn listed(lines: impl ExactSizeIterator<Item = String>, verbose: bool) -> String {
    let hidden = if verbose { 0 } else { lines.len().saturating_sub(LISTED_FILES) };
    let shown = lines.len() - hidden;
    let mut text: String = lines.take(shown).map(|line| format!("    {line}\n")).collect();
    if hidden > 0 {
        let more = format!("… and {} more; -v lists all", text::number(hidden as u64));
        text += &format!("    {}\n", paint(DIM, more));
    }
    text
}

/// Joins the non-zero counts in the order given, as in "2 applied, 1 rejected".
fn join_counts<'a>(counts: impl IntoIterator<Item = (usize, Style, &'a str)>) -> String {
    let parts = counts.into_iter().filter(|(count, ..)| *count > 0);
    let parts: Vec<_> = parts.map(|(count, style, label)| paint(style, format!("{count} {label}"))).collect();
    parts.join(", ")
}
