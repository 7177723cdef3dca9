//! Converts a test's source rows to JSON Lines, keeping the exact text of each value.

use indexmap::IndexSet;
use serde::de::IgnoredAny;

use crate::diagnostic::{Code, Diagnostic};
use crate::document::{Cursor, ScalarKind};
use crate::plan::{Column, Format, Plan, Source, Value};
use crate::suggest::{code, hint};
use crate::text::{below, fold};

/// The source columns that a plan reads.
pub(super) struct SourceColumns<'a> {
    plan: &'a Plan,
    /// Each column's names, the declared one first.
    names: Vec<Vec<&'a str>>,
}

impl<'a> SourceColumns<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let declared = |column: &'a Column| Vec::from_iter(column.source.all().map(String::as_str));
        let named = |name: &'a String, own: Option<&'a Column>| {
            let has_name = |column: &&Column| column.source.all().any(|known| fold(known) == fold(name));
            match (plan.columns.iter().find(has_name), own.filter(|own| fold(&own.name) == fold(name))) {
                (Some(column), _) => declared(column),
                (None, Some(own)) => [declared(own), vec![name.as_str()]].concat(),
                (None, None) => vec![name.as_str()],
            }
        };
        let mut names = Vec::new();
        for column in &plan.columns {
            match &column.value {
                Value::Read => names.push(declared(column)),
                Value::Computed(formula) => {
                    names.extend(formula.source_columns.iter().map(|name| named(name, Some(column))))
                }
            }
        }
        names.extend(
            plan.row_formulas().flat_map(|formula| &formula.source_columns).map(|name| named(name, None)),
        );
        Self { plan, names }
    }

    /// Converts the list of rows at `at`. A column that the plan does not read is an error, unless `allows_unknown`.
    pub fn lines(&self, at: Cursor, allows_unknown: bool, diagnostics: &mut Vec<Diagnostic>) -> String {
        let rows = || at.items().into_iter().flatten();
        // The source must have every column that the plan reads. A column exists if any row has it, so add the missing
        // ones to the first row as NULL.
        let lacking = self
            .names
            .iter()
            .filter(|names| !rows().any(|row| names.iter().any(|name| has(row, &fold(name)))));
        let mut nulls: Vec<_> = lacking.map(|names| format!("{}:null", quoted(names[0]))).collect();
        nulls.sort();
        nulls.dedup();
        let mut lines = String::new();
        let is_text = holds_only_text(&self.plan.source);
        for row in rows() {
            let mut members = std::mem::take(&mut nulls);
            for (name, value) in row.entries() {
                diagnostics.extend(self.unknown(name, value).filter(|_| !allows_unknown));
                let json = match value.scalar() {
                    Some((kind, text)) if is_text && kind != ScalarKind::Null => quoted(text),
                    _ => json(value),
                };
                members.push(format!("{}:{json}", quoted(name)));
            }
            lines += &format!("{{{}}}\n", members.join(","));
        }
        lines
    }

    fn unknown(&self, name: &str, at: Cursor) -> Option<Diagnostic> {
        let folded = fold(name);
        let known = || self.names.iter().flatten().copied();
        if known().map(fold).any(|known| known == folded || below(&known, &folded).is_some()) {
            return None;
        }
        let help = match self.plan.columns.iter().find(|column| fold(&column.name) == folded) {
            Some(column) if column.value == Value::Read => {
                format!("that is its name in the table; in the source it is {}", code(&column.source.name))
            }
            Some(_) => {
                "that column is computed; give the source columns that its expression reads".to_owned()
            }
            None => hint(name, IndexSet::<_>::from_iter(known())),
        };
        let message = format!("no source column {} is read for {}", code(name), code(&self.plan.table.name));
        Some(at.name().error(Code::UnknownColumn, message).with_help(help))
    }
}

/// Whether a row has a value at a case-folded, dotted path.
fn has(row: Cursor, path: &str) -> bool {
    row.entries().any(|(name, value)| {
        let name = fold(name);
        name == path || below(path, &name).is_some_and(|rest| has(value, rest))
    })
}

/// Whether expressions see every source value as text, as in CSV. A folder may hold any format, and counts as text.
fn holds_only_text(source: &Source) -> bool {
    const TYPED: [&str; 9] = ["json", "jsonl", "ndjson", "parquet", "xlsx", "xlsm", "xlsb", "xls", "ods"];
    let path = source.path.as_deref().unwrap_or_default().to_ascii_lowercase();
    match source.format {
        Some(format) => matches!(format, Format::Csv | Format::Tsv),
        None if source.is_tabular() => false,
        None => !path.split('.').skip(1).any(|ending| TYPED.contains(&ending)),
    }
}

/// Converts a value to JSON. A number that is not valid JSON as written, such as `007`, becomes a string.
pub(super) fn json(at: Cursor) -> String {
    if let Some(items) = at.items() {
        return format!("[{}]", Vec::from_iter(items.map(json)).join(","));
    }
    match at.scalar() {
        Some((ScalarKind::Null, _)) => "null".to_owned(),
        Some((ScalarKind::Boolean | ScalarKind::Number, text))
            if serde_json::from_str::<IgnoredAny>(text).is_ok() =>
        {
            text.to_owned()
        }
        Some((_, text)) => quoted(text),
        None => {
            let members = at.entries().map(|(name, value)| format!("{}:{}", quoted(name), json(value)));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
