//! What the user has asked for: the tables that it reaches, and the values as hashes. No message quotes a value.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use indexmap::IndexMap;
use ingestia_common::error::{Error, Result};
use ingestia_common::util::listed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Plan, TableRef};
use ingestia_core::suggest::{code, hint};
use ingestia_core::text::fold;
use ingestia_pipeline::erased::{HashKey, Matcher};
use ingestia_project::project::{Project, Table, neighbours};

use super::dependents::depends_on;

/// How many combinations of values one command may name.
const MOST_COMBINATIONS: usize = 1_000_000;

/// The named table, and then those of the whole project that read it or refer to it, each after those that it
/// reads. With them, a warning for each dictionary that might be one of them but has faults.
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
    let sound: HashSet<_> = all.iter().map(|table| &table.plan().table).collect();
    let faulty = ordered[0].lake().dictionaries().filter(|(table, _)| !sound.contains(table));
    let warning = |(table, path): (&TableRef, &std::path::Path)| {
        let message = format!("{table} is not searched, since its dictionary has faults");
        Diagnostic::warning(Code::NotSearched, message).in_file(path.display().to_string()).with_help(
            "if it reads or refers to these tables, mend what `validate` says of it, and erase again",
        )
    };
    let warnings = faulty.map(warning).collect();
    Ok((ordered, warnings))
}

fn named<'a>(tables: &'a [Table], name: &str) -> Result<&'a Table> {
    let called: Vec<_> = tables.iter().filter(|table| table.plan().table.is_called(name)).collect();
    let names = |tables: &[&Table]| Vec::from_iter(tables.iter().map(|table| table.name()));
    let fault = match called[..] {
        [only] => return Ok(only),
        [] => {
            Diagnostic::error(Code::UnknownTable, format!("no dictionary declares the table {}", code(name)))
                .with_help(hint(name, names(&Vec::from_iter(tables)).iter().map(String::as_str)))
        }
        _ => Diagnostic::error(Code::AmbiguousTable, format!("several tables are called {}", code(name)))
            .with_help(format!("name one of {}", listed(&names(&called)))),
    };
    Err(Error::usage(fault))
}

pub(super) fn matcher(plan: &Plan, matches: &[(String, String)], key: HashKey) -> Result<Matcher> {
    let mut by_column = IndexMap::<usize, Vec<&str>>::new();
    for (name, value) in matches {
        by_column.entry(column_called(plan, name)?).or_default().push(value);
    }
    by_column.sort_keys();
    let count = by_column.values().try_fold(1_usize, |count, values| count.checked_mul(values.len()));
    let Some(count) = count.filter(|&count| !by_column.is_empty() && count <= MOST_COMBINATIONS) else {
        let message =
            format!("an erasure needs a column with a value, and at most {MOST_COMBINATIONS} combinations");
        return Err(usage(message, "give `--match COLUMN=VALUE`"));
    };
    let (mut arrays, mut stride) = (Vec::new(), 1);
    for (&column, values) in &by_column {
        arrays.push(typed(plan, column, (0..count).map(|row| values[row / stride % values.len()]))?);
        stride *= values.len();
    }
    let places = Vec::from_iter(0..arrays.len());
    let hashes = (0..count).map(key.of_rows(&arrays, &places)).collect::<Result<Vec<_>>>()?;
    Ok(Matcher::new(key, plan, &Vec::from_iter(by_column.into_keys()), hashes))
}

fn column_called(plan: &Plan, name: &str) -> Result<usize> {
    plan.columns.iter().position(|column| fold(&column.name) == fold(name)).ok_or_else(|| {
        // The name is not quoted, as a slip may have put the value in its place.
        let names = Vec::from_iter(plan.columns.iter().map(|column| &column.name));
        let fault =
            Diagnostic::error(Code::UnknownColumn, format!("`--match` names no column of {}", plan.table));
        Error::usage(fault.with_help(format!("write COLUMN=VALUE, with one of {}", listed(&names))))
    })
}

fn typed<'a>(plan: &Plan, column: usize, texts: impl Iterator<Item = &'a str>) -> Result<ArrayRef> {
    let (column, texts) = (&plan.columns[column], StringViewArray::from_iter_values(texts));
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
