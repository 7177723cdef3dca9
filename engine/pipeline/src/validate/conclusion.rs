//! Decides whether a run may commit, once all its input is counted.

use indexmap::{IndexMap, IndexSet};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::{Code, Diagnostic, Level};
use ingestia_core::outcome::Sample;
use ingestia_core::plan::{OnNewColumn, Severity, Test, WriteMode};
use ingestia_core::redact::MASK;
use ingestia_core::words::{counted, listed};
use ingestia_sources::scan::FileRead;

use super::registry::CheckRegistry;
use super::stats::Counts;
use super::validator::Validator;
use crate::context::{Input, LoadContext};

/// Returns the warnings of a run that may commit, or an error with every reason why it may not.
pub(super) fn conclude<S>(validator: &Validator<S>, files: &[FileRead]) -> Result<Vec<Diagnostic>> {
    let load = &validator.load;
    let registry = &validator.registry;
    let mut counts = validator.stats.counts();
    let mut diagnostics: Vec<_> = files.iter().flat_map(|file| file.warnings.clone()).collect();
    diagnostics.extend(undeclared_columns(load, files, &mut counts));
    diagnostics.extend(errors(load, registry, &counts));
    diagnostics.extend(limits(load, registry, &counts));
    diagnostics.extend(counts.keyless.iter().map(|(_, file, line)| {
        let message = "this row's key cannot be read, so the snapshot cannot tell which stored keys are gone";
        let help = "fix the row; with `delete_missing` every row needs a readable key";
        at(Diagnostic::error(Code::UnreadableKey, message).with_help(help), file, *line)
    }));
    if diagnostics.iter().all(|diagnostic| diagnostic.level != Level::Error) {
        diagnostics.extend(emptiness(load, &counts));
    }
    if diagnostics.iter().any(|diagnostic| diagnostic.level == Level::Error) {
        Err(Error::new(ErrorKind::Rejected, diagnostics))
    } else {
        Ok(diagnostics)
    }
}

/// Reports undeclared source columns. A `structure` check fails once for each file. Otherwise `on_new_column`
/// decides, once for each set of columns.
fn undeclared_columns(load: &LoadContext, files: &[FileRead], counts: &mut Counts) -> Vec<Diagnostic> {
    let structure: Vec<_> = (0..load.table.plan.checks.len())
        .filter(|&at| load.table.plan.checks[at].test == Test::Structure)
        .collect();
    let mut diagnostics = IndexMap::new();
    for (input, file) in files.iter().enumerate().filter(|(_, file)| !file.extra_columns.is_empty()) {
        let identity = &load.inputs[input].file.identity;
        let names: IndexSet<_> = file.extra_columns.iter().map(|name| masked(load, name)).collect();
        let columns = counted(file.extra_columns.len() as u64, "column");
        let message = format!(
            "the source has {columns} that the dictionary does not use: {}",
            listed(&Vec::from_iter(names))
        );
        for &check in &structure {
            counts.note(check, input, (input as u64, 0), || {
                let mut sample = Sample::default();
                (sample.file, sample.message) = (identity.clone(), message.clone());
                sample
            });
        }
        let diagnostic = match load.table.plan.source.on_new_column() {
            OnNewColumn::Fail => Diagnostic::error(Code::UndeclaredColumn, message),
            OnNewColumn::Warn if structure.is_empty() => Diagnostic::warning(Code::UndeclaredColumn, message),
            OnNewColumn::Warn | OnNewColumn::Ignore => continue,
        };
        let help = "declare it under `columns` to load it, or name it in `source.ignore_columns`";
        diagnostics.entry(&file.extra_columns).or_insert(diagnostic.with_help(help).in_file(identity));
    }
    diagnostics.into_values().collect()
}

/// Masks the nested part of a sensitive column's name, because the keys inside a sensitive value are part of that
/// value.
fn masked(load: &LoadContext, name: &str) -> String {
    let marks = load.table.plan.columns.iter().zip(load.table.plan.marks());
    let sensitive = marks.filter(|(_, mark)| mark.is_some()).map(|(column, _)| column);
    let outer = sensitive.flat_map(|column| column.source.all());
    let mut inside =
        outer.filter(|outer| name.to_lowercase().starts_with(&format!("{}.", outer.to_lowercase())));
    inside.next().map_or_else(|| name.to_owned(), |outer| format!("{outer}.{MASK}"))
}

fn errors(load: &LoadContext, registry: &CheckRegistry, counts: &Counts) -> Vec<Diagnostic> {
    let strict = registry.entries.iter().enumerate().filter(|(_, entry)| entry.severity == Severity::Error);
    let failed = strict.filter_map(|(check, entry)| {
        let first = counts.samples[check].values().next()?;
        let count = counts.failures_of(check).map(|(_, count)| count).sum();
        let (unit, help) = match load.table.plan.checks.get(check).map(|check| &check.test) {
            Some(Test::Whole { .. }) => {
                let diagnostic = Diagnostic::error(
                    Code::RuleFailed,
                    format!("the run failed `{}`: {}", entry.name, first.message),
                );
                let diagnostic = diagnostic.with_help(
                    "check that the delivery is whole and current, or give the rule the severity WARN",
                );
                return Some(if load.inputs.len() == 1 {
                    diagnostic.in_file(&first.file)
                } else {
                    diagnostic
                });
            }
            Some(Test::Structure) => {
                ("file", "declare the column under `columns`, or take it out of the source")
            }
            Some(Test::PrimaryKey { .. }) if entry.name == "key" => (
                "row",
                "fix the data, or declare a `primary_key` constraint with severity QUARANTINE or SKIP",
            ),
            Some(_)
                if load.table.plan.checks[check].description.as_deref()
                    == Some(ingestia_table::evolution::FOREIGN_CHECK) =>
            {
                (
                    "row",
                    "fix the data; another tool put this CHECK on the table, and only that tool can drop it",
                )
            }
            Some(_) => ("row", "fix the data, or give the rule the severity QUARANTINE, SKIP or WARN"),
            None => ("row", "fix the data, or set `on_invalid_row` to QUARANTINE or SKIP"),
        };
        let message = format!("{} failed `{}`: {}", counted(count, unit), entry.name, first.message);
        Some(at(Diagnostic::error(Code::RuleFailed, message).with_help(help), &first.file, first.line))
    });
    failed.collect()
}

fn limits(load: &LoadContext, registry: &CheckRegistry, counts: &Counts) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    for (check, entry) in registry.entries.iter().enumerate() {
        let Some(limit) = entry.limit else { continue };
        for (input, failed) in counts.failures_of(check) {
            let read = counts.read.get(&input).map_or(0, |read| read - counts.overlap);
            if !limit.allows(failed, read) {
                let message = format!(
                    "{failed} of {} failed `{}`, and max_failures is {limit}",
                    counted(read, "row"),
                    entry.name
                );
                let diagnostic = Diagnostic::error(Code::TooManyFailures, message)
                    .with_help("fix the file, or raise `max_failures`");
                diagnostics.push(diagnostic.in_file(&load.inputs[input].file.identity));
            }
        }
    }
    diagnostics
}

/// Rejects an empty overwrite or snapshot, which is more often a broken export than an empty table.
fn emptiness(load: &LoadContext, counts: &Counts) -> Option<Diagnostic> {
    // An upstream table's loaded file is empty only if that table has kept none of its rows.
    let is_empty = |at: &usize| {
        let input = &load.inputs[*at];
        input.role.is_snapshot
            && input.upstream_batches.is_empty()
            && counts.read.get(at).is_none_or(|&rows| rows == 0)
    };
    let is_taken_back = |input: &Input| {
        input.withdrawn || (input.role.follows_repair && counts.read.values().all(|&rows| rows == 0))
    };
    let (input, message) = match load.table.plan.write_mode {
        _ if load.table.plan.allow_empty || load.inputs.iter().all(is_taken_back) => return None,
        _ if !counts.erased.is_empty() && counts.erased == counts.read => return None,
        WriteMode::Overwrite if counts.accepted == 0 => {
            (0, "no row was accepted, so there is nothing to overwrite the table with")
        }
        _ if load.reads_snapshots() => (
            (0..load.inputs.len()).find(is_empty)?,
            "this snapshot has no rows to load, so it would empty the table",
        ),
        _ => return None,
    };
    let diagnostic = Diagnostic::error(Code::EmptySource, message)
        .with_help("if that is meant, set `table.allow_empty: true`");
    Some(diagnostic.in_file(&load.inputs.get(input)?.file.identity))
}

pub(super) fn at(diagnostic: Diagnostic, file: &str, line: Option<u64>) -> Diagnostic {
    line.into_iter().fold(diagnostic.in_file(file), Diagnostic::at_line)
}
