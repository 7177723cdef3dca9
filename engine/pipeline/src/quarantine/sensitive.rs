//! Finds and masks the sensitive values of a quarantined row.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use ingestia_core::plan::{ANY_COLUMN, Plan, Value};
use ingestia_core::redact::MASK;
use ingestia_core::text::{below, fold};
use ingestia_sources::reader::Members;
use ingestia_table::run_log::SourceFormatInfo;
use regex::Regex;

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
pub struct SensitiveColumns {
    names: Vec<String>,
    /// Whether a column was marked after the rows were quarantined, so that their messages may quote its values.
    has_later_marks: bool,
}

impl SensitiveColumns {
    pub fn new(today: &[String], form: &SourceFormatInfo, renames: &HashMap<String, String>) -> Self {
        let renamed = renames.iter().filter(|(_, new)| is_among(new, today)).map(|(old, _)| fold(old));
        Self {
            names: today.iter().chain(&form.sensitive).cloned().chain(renamed).collect(),
            has_later_marks: today.iter().any(|name| !form.sensitive.contains(name)),
        }
    }

    /// Whether a member must be masked. In a malformed record, any field may be the sensitive one.
    pub fn hide(&self, row: &Row, member: &str) -> bool {
        !self.names.is_empty() && (row.malformed_reason().is_some() || is_among(member, &self.names))
    }

    /// Replaces each sensitive value of the row by the JSON text `with`.
    pub fn cover(&self, mut row: Row, with: &str) -> Row {
        if self.names.is_empty() {
            return row;
        }
        let mut members = Members::of(&row.json);
        let hidden = members.0.iter_mut().filter(|(name, value)| value != "null" && self.hide(&row, name));
        hidden.for_each(|(_, value)| with.clone_into(value));
        // A quoted value may be cut short, nested or computed, so it cannot be recognized by its text.
        static QUOTED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#": "(?:[^"\\]|\\.)*""#).expect("a valid pattern"));
        for message in row.messages.iter_mut().filter(|_| self.has_later_marks) {
            *message = QUOTED.replace_all(message, format!(": {MASK}")).into_owned();
        }
        Row { json: members.to_string(), ..row }
    }

    /// Masks the row's sensitive values for display.
    pub fn mask(&self, row: Row) -> Row {
        self.cover(row, &format!("\"{MASK}\""))
    }
}
