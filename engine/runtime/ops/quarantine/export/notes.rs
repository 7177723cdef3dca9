//! Collects the errors and warnings for a corrected export. No message quotes a cell, which may be sensitive.

use std::collections::HashSet;

use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::suggest::{closest, code};
use ingestia_core::words::counted;

use super::index::Index;

/// The maximum number of errors that are reported for one export.
const MAX_ERRORS: usize = 20;

/// The problems found so far in a corrected export.
#[derive(Default)]
pub(super) struct Notes {
    pub errors: Vec<Diagnostic>,
    /// The folded headers that the export did not have.
    pub unknown: HashSet<String>,
    /// Rows that are no longer open.
    pub stale: Occurrences,
    /// Cells that a spreadsheet may have changed. In `kept` the original value stays, and in `taken` the change counts
    /// as an edit.
    pub kept: Occurrences,
    pub taken: Occurrences,
}

/// How often something happened, and the line and column where it first did.
#[derive(Default)]
pub(super) struct Occurrences(u64, Option<(u64, String)>);

impl Occurrences {
    pub fn add(&mut self, line: u64, column: &str) {
        self.0 += 1;
        self.1.get_or_insert_with(|| (line, code(column)));
    }

    fn warning(self, code: Code, help: &str, message: impl Fn(u64, &str) -> String) -> Option<Diagnostic> {
        let (line, column) = self.1?;
        Some(Diagnostic::warning(code, message(self.0, &column)).at_line(line).with_help(help))
    }
}

impl Notes {
    pub fn refuse(&mut self, line: u64, message: &str, help: &str) {
        let is_repeat = self.errors.iter().filter(|diagnostic| diagnostic.message == message).count() >= 3;
        if self.errors.len() < MAX_ERRORS && !is_repeat {
            self.errors.push(Diagnostic::error(Code::BadExport, message).at_line(line).with_help(help));
        }
    }

    pub fn warnings(self, index: &Index) -> Vec<Diagnostic> {
        let mut unknown = Vec::from_iter(self.unknown);
        unknown.sort();
        let unknown = unknown.into_iter().map(|column| {
            let help = match closest(&column, index.columns.values().map(String::as_str)) {
                Some(meant) => format!("did you mean {}?", code(meant)),
                None => "only the exported columns are read".to_owned(),
            };
            Diagnostic::warning(Code::UnknownColumn, format!("the column {} is passed over", code(&column)))
                .with_help(help)
        });
        let stale = self.stale.warning(
            Code::StaleRows,
            "they were replayed, discarded or replaced since the export",
            |count, _| {
                format!(
                    "passed over {} that the quarantine no longer holds, the first of them here",
                    counted(count, "row")
                )
            },
        );
        let kept = self.kept.warning(Code::MangledCells, "if the change is meant, start the cell with an apostrophe", |count, column| {
            format!("kept the original value of {} that a spreadsheet seems to have changed, the first in {column}", counted(count, "cell"))
        });
        let taken = self.taken.warning(Code::DoubtfulCells, "the rows had failed on those values; `revert` undoes a replay", |count, column| {
            format!("took {} as corrected that a spreadsheet may have changed by itself, the first in {column}", counted(count, "cell"))
        });
        unknown.chain(stale).chain(kept).chain(taken).collect()
    }
}
