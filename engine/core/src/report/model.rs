//! The content of a report, as plain data.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::json;

use crate::diagnostic::{Code, Diagnostic};
use crate::outcome::{FileResult, Outcome, RuleResult};

/// The errors that can end a run after its rules were checked on all its rows.
const AFTER_ALL_ROWS: [Code; 6] = [
    Code::RuleFailed,
    Code::StoredRows,
    Code::TooManyFailures,
    Code::EmptySource,
    Code::UnreadableKey,
    Code::AppendOnly,
];

/// What a report is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Runs that load rows, or would.
    Load,
    /// Checks of the stored rows.
    Check,
}

/// The result of one command, from which every report format is rendered.
#[derive(Debug, Clone)]
pub struct Report {
    pub subject: Subject,
    /// The diagnostics that belong to no table, such as errors in a dictionary.
    pub diagnostics: Vec<Diagnostic>,
    pub tables: Vec<TableReport>,
    /// For each file that the report names, its URI from the repository's root.
    pub uris: BTreeMap<String, String>,
}

/// One table's part of a report.
#[derive(Debug, Clone)]
pub struct TableReport {
    pub outcome: Outcome,
    pub description: Option<String>,
    /// The operation, as `history` names it.
    pub operation: Option<String>,
    pub started: DateTime<Utc>,
    /// The runs before this one, oldest first.
    pub past: Vec<PastRun>,
    /// Where the table is declared, and where each rule is, by name.
    pub home: DictionaryPosition,
    pub spots: BTreeMap<String, DictionaryPosition>,
    /// The source name of each renamed column.
    pub source_names: BTreeMap<String, String>,
}

/// A position in a dictionary file.
#[derive(Debug, Clone, Default)]
pub struct DictionaryPosition {
    pub file: String,
    pub line: u64,
    pub column: u64,
}

/// The counts of an earlier run, for trends.
#[derive(Debug, Clone)]
pub struct PastRun {
    pub started: DateTime<Utc>,
    pub read: u64,
    pub failed: BTreeMap<String, u64>,
}

impl PastRun {
    /// Returns `None` for a run that says nothing about its rules, because it read no rows or stopped early.
    pub fn new(
        started: DateTime<Utc>,
        read: u64,
        rules: &[RuleResult],
        diagnostics: &[Diagnostic],
    ) -> Option<Self> {
        let failed = || rules.iter().map(|rule| (rule.name.clone(), rule.failed)).collect();
        (read > 0 && is_complete(diagnostics)).then(|| Self { started, read, failed: failed() })
    }
}

fn is_complete(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().all(|diagnostic| !diagnostic.is_error() || diagnostic.is_any(&AFTER_ALL_ROWS))
}

impl Report {
    pub fn new(subject: Subject) -> Self {
        Self { subject, diagnostics: Vec::new(), tables: Vec::new(), uris: BTreeMap::new() }
    }

    /// The object that `--format json` prints.
    pub fn json(&self) -> String {
        let own = self.tables.iter().flat_map(|table| &table.outcome.diagnostics);
        let diagnostics: Vec<_> = self.diagnostics.iter().chain(own).collect();
        let tables: Vec<_> = self.tables.iter().map(|table| &table.outcome).collect();
        format!("{:#}\n", json!({"format_version": 1, "diagnostics": diagnostics, "tables": tables}))
    }
}

impl TableReport {
    /// Whether every rule was checked on every row, so that a rule without failures has passed.
    pub(super) fn is_complete(&self) -> bool {
        is_complete(&self.outcome.diagnostics)
    }

    /// Returns the failed rules, by descending severity and then failure count.
    pub(super) fn failed_rules(&self) -> Vec<&RuleResult> {
        let mut failed: Vec<_> = self.outcome.rules.iter().filter(|rule| rule.failed > 0).collect();
        failed.sort_by_key(|rule| Reverse((rule.severity, rule.failed)));
        failed
    }

    /// The diagnostics that do not just repeat a failed rule, errors first.
    pub(super) fn problems(&self) -> Vec<&Diagnostic> {
        errors_first(self.outcome.diagnostics.iter().filter(|diagnostic| !diagnostic.is(Code::RuleFailed)))
    }

    /// Whether there are failure counts for each file. Older run records lack them.
    pub(super) fn has_file_counts(&self) -> bool {
        self.outcome.rules.iter().all(|rule| rule.failed == 0)
            || self.outcome.rules.iter().any(|rule| !rule.wants.is_empty())
    }

    /// Returns the files, with the most failed rows first.
    pub(super) fn worst_files(&self) -> Vec<&FileResult> {
        let mut files: Vec<_> = self.outcome.files.iter().collect();
        files.sort_by_key(|file| Reverse((file.rejected, file.failed, file.rules.len())));
        files
    }
}

pub(super) fn errors_first<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> Vec<&'a Diagnostic> {
    let mut sorted = Vec::from_iter(diagnostics);
    sorted.sort_by_key(|diagnostic| !diagnostic.is_error());
    sorted
}
