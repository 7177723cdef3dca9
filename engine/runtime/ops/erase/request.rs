//! Resolves an erasure request into the affected tables and the hashes of the values. No message quotes a value.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use indexmap::IndexMap;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, TableRef};
use ingestia_core::suggest::{code, hint};
use ingestia_core::text::fold;
use ingestia_core::words::listed;
use ingestia_pipeline::erased::{HashKey, Matcher, is_distinctive};
use ingestia_project::project::{Project, Table, neighbours};

use super::dependents::depends_on;
use super::journal::{Journal, Role};

/// How many combinations of values one command may name.
const MAX_COMBINATIONS: usize = 1_000_000;

/// Returns the named table, followed in dependency order by the project's tables that read or reference it. Also
/// returns a warning for each invalid dictionary, since its table might be one of them.
pub(super) fn reached_tables(project: &Project, name: &str) -> Result<(Vec<Table>, Vec<Diagnostic>)> {
    let all = [project.tables(), &neighbours(project.tables())].concat();
    let mut reached = vec![named(&all, name)?];
    while let Some(next) = all.iter().find(|table| {
        !reached.iter().any(|known| known.name() == table.name())
            && reached.iter().any(|known| depends_on(table, known))
    }) {
        reached.push(next);
    }
    let mut ordered = vec![reached.remove(0).clone()];
    while !reached.is_empty() {
        let is_ready = |table: &&Table| !reached.iter().any(|other| depends_on(table, other));
        ordered.push(reached.remove(reached.iter().position(is_ready).unwrap_or_default()).clone());
    }
    let valid: HashSet<_> = all.iter().map(|table| &table.plan().table).collect();
    let invalid = ordered[0].lake().dictionaries().filter(|(table, _)| !valid.contains(table));
    let warning = |(table, path): (&TableRef, &std::path::Path)| {
        let message = format!("{table} is not searched, since its dictionary has errors");
        Diagnostic::warning(Code::NotSearched, message).in_file(path.display().to_string()).with_help(
            "if it reads or refers to these tables, fix the errors that `validate` reports, and erase again",
        )
    };
    let warnings = invalid.map(warning).collect();
    Ok((ordered, warnings))
}

fn named<'a>(tables: &'a [Table], name: &str) -> Result<&'a Table> {
    let called: Vec<_> = tables.iter().filter(|table| table.plan().table.is_called(name)).collect();
    let names = |tables: &[&Table]| Vec::from_iter(tables.iter().map(|table| table.name()));
    let diagnostic = match called[..] {
        [only] => return Ok(only),
        [] => {
            Diagnostic::error(Code::UnknownTable, format!("no dictionary declares the table {}", code(name)))
                .with_help(hint(name, names(&Vec::from_iter(tables)).iter().map(String::as_str)))
        }
        _ => Diagnostic::error(Code::AmbiguousTable, format!("several tables are called {}", code(name)))
            .with_help(format!("name one of {}", listed(&names(&called)))),
    };
    Err(Error::usage(diagnostic))
}

/// Builds the journal of the named table.
pub(super) fn journal(plan: &Plan, matches: &[(String, String)], key: HashKey) -> Result<Journal> {
    let matcher = matcher(plan, matches, key)?;
    let texts = matches.iter().map(|(_, value)| value.trim());
    // A short value may equal what a function makes of somebody else's.
    let texts = texts.filter(|text| is_distinctive(text));
    let texts = texts.flat_map(|text| [text.to_owned(), text.to_lowercase(), text.to_uppercase()]);
    let normalized = (matcher.columns.len() == 1).then(|| Matcher {
        hashes: texts.map(|text| key.of_texts([text.as_str()])).collect(),
        ..matcher.clone()
    });
    Ok(Journal { normalized: Vec::from_iter(normalized), ..Journal::of([(Role::Own, matcher)]) })
}

fn matcher(plan: &Plan, matches: &[(String, String)], key: HashKey) -> Result<Matcher> {
    let mut by_column = IndexMap::<usize, Vec<&str>>::new();
    for (name, value) in matches {
        by_column.entry(column_called(plan, name)?).or_default().push(value);
    }
    by_column.sort_keys();
    let count = by_column.values().try_fold(1_usize, |count, values| count.checked_mul(values.len()));
    let Some(count) = count.filter(|&count| !by_column.is_empty() && count <= MAX_COMBINATIONS) else {
        let message =
            format!("an erasure needs a column with a value, and at most {MAX_COMBINATIONS} combinations");
        return Err(usage(message, "give `--match COLUMN=VALUE`"));
    };
    let mut arrays = Vec::new();
    let mut stride = 1;
    for (&column, values) in &by_column {
        arrays.push(typed(plan, column, (0..count).map(|row| values[row / stride % values.len()]))?);
        stride *= values.len();
    }
    let positions = Vec::from_iter(0..arrays.len());
    let hashes = (0..count).map(key.of_rows(&arrays, &positions)).collect::<Result<Vec<_>>>()?;
    Ok(Matcher::new(key, plan, &Vec::from_iter(by_column.into_keys()), hashes))
}

fn column_called(plan: &Plan, name: &str) -> Result<usize> {
    plan.columns.iter().position(|column| fold(&column.name) == fold(name)).ok_or_else(|| {
        // The name is not quoted, because the user may have typed the value there by mistake.
        let names = Vec::from_iter(plan.columns.iter().map(|column| &column.name));
        let diagnostic =
            Diagnostic::error(Code::UnknownColumn, format!("`--match` names no column of {}", plan.table));
        Error::usage(diagnostic.with_help(format!("write COLUMN=VALUE, with one of {}", listed(&names))))
    })
}

fn typed<'a>(plan: &Plan, column: usize, texts: impl Iterator<Item = &'a str>) -> Result<ArrayRef> {
    let column = &plan.columns[column];
    let texts = StringViewArray::from_iter_values(texts);
    let name = code(&column.name);
    if texts.iter().flatten().any(|text| text.trim().is_empty()) {
        return Err(usage(format!("a value for {name} is empty"), "check that the shell's variable is set"));
    }
    if column.data_type.is_nested() {
        return Err(usage(
            format!("{name} holds no plain value"),
            "match the table's key, which `query` can find",
        ));
    }
    let (values, _) = ingestia_common::cast::array(&(Arc::new(texts) as ArrayRef), &column.data_type)?;
    if values.null_count() > 0 {
        let message = format!("a value for {name} is no {}", column.data_type);
        return Err(usage(message, "write it as `query` shows it"));
    }
    Ok(values)
}

fn usage(message: String, help: &str) -> Error {
    Error::usage(Diagnostic::error(Code::InvalidMatch, message).with_help(help))
}
