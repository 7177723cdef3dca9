//! Finds and masks the sensitive values of a quarantined row.

use std::collections::{BTreeSet, HashMap};

use ingestia_core::plan::{ANY_COLUMN, Plan, Value};
use ingestia_core::redact::MASK;
use ingestia_core::text::{Cell, below, fold, json};
use ingestia_sources::reader::Members;
use ingestia_table::run_log::SourceFormatInfo;

use super::row::Row;

/// Returns the folded names of the source columns that are sensitive upstream, or that a sensitive column is derived
/// from.
pub fn sensitive_sources(plan: &Plan) -> Vec<String> {
    let mut names = sources_of(plan, plan.marked_at_source().map(|(at, _)| at));
    names.extend(plan.inherited_sources().map(|(name, _)| fold(name)));
    names
}

/// Returns the folded names of the source columns that `columns` are derived from, directly or indirectly.
pub fn sources_of(plan: &Plan, columns: impl IntoIterator<Item = usize>) -> Vec<String> {
    let mut waiting = Vec::from_iter(columns);
    let mut seen = BTreeSet::new();
    let mut names = BTreeSet::new();
    while let Some(at) = waiting.pop() {
        let column = &plan.columns[at];
        names.extend(column.source.all().map(|name| fold(name)));
        if let Value::Computed(formula) = &column.value
            && seen.insert(at)
        {
            names.extend(formula.source_columns.iter().map(|name| fold(name)));
            waiting.extend(&formula.columns);
        }
    }
    // An expression may name a column that the file has under an alias.
    let is_named = |name: &String| names.contains(&fold(name));
    let named = plan.columns.iter().filter(|column| column.source.all().any(is_named));
    let aliases: Vec<_> = named.flat_map(|column| column.source.all()).map(|name| fold(name)).collect();
    names.extend(aliases);
    names.into_iter().collect()
}

/// Whether a JSON member is one of these folded names, contains one, or is nested in one.
pub fn is_among(member: &str, names: &[String]) -> bool {
    let member = fold(member);
    names.iter().any(|name| {
        name == ANY_COLUMN || *name == member || below(name, &member).or(below(&member, name)).is_some()
    })
}

/// The sensitive source columns of one file, under both the current dictionary and the one that quarantined its rows.
pub struct SensitiveColumns(Vec<String>);

impl SensitiveColumns {
    pub fn new(today: &[String], form: &SourceFormatInfo, renames: &HashMap<String, String>) -> Self {
        let renamed = renames.iter().filter(|(_, new)| is_among(new, today)).map(|(old, _)| fold(old));
        Self(today.iter().chain(&form.sensitive).cloned().chain(renamed).collect())
    }

    /// Whether a member must be masked. In a malformed record, any field may be the sensitive one.
    pub fn hide(&self, row: &Row, member: &str) -> bool {
        !self.0.is_empty() && (row.malformed_reason().is_some() || is_among(member, &self.0))
    }

    /// Replaces each sensitive value of the row by the JSON text `with`.
    pub fn cover(&self, mut row: Row, with: &str) -> Row {
        if self.0.is_empty() {
            return row;
        }
        let mut members = Members::of(&row.json);
        for (name, value) in members.0.iter_mut().filter(|(_, value)| value != "null") {
            if !self.hide(&row, name) {
                continue;
            }
            // A message quotes the value if its column was not yet sensitive when the row failed.
            if let Some(text) = json::value(value).ok().and_then(Cell::show) {
                let quoted = format!("{text:?}");
                row.messages.iter_mut().for_each(|message| *message = message.replace(&quoted, MASK));
            }
            with.clone_into(value);
        }
        Row { json: members.to_string(), ..row }
    }

    /// Masks the row's sensitive values for display.
    pub fn mask(&self, row: Row) -> Row {
        self.cover(row, &format!("\"{MASK}\""))
    }
}
