//! The text fields of an invalid source record, parsed from the JSON form that the quarantine stores in `_row`.

use std::sync::LazyLock;

use ingestia_core::redact::spans_records;
use ingestia_core::text::{below, fold};
use ingestia_sources::reader::Members;
use regex::Regex;
use serde_json::Value;

/// The fields of one source record, flattened to names and texts.
pub struct Fields {
    /// Each field's folded name, dotted if it is nested, and its text.
    named: Vec<(String, String)>,
    is_malformed: bool,
}

impl Fields {
    pub fn of(row: &str, is_malformed: bool) -> Self {
        static MEMBER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""([^"]+)"\s*:\s*"?([^",}\]{\[]+)"#).expect("a valid pattern"));
        let mut named = Vec::new();
        for (name, json) in Members::of(row).0 {
            flatten(fold(&name), serde_json::from_str(&json).unwrap_or(Value::String(json)), &mut named);
        }
        // A truncated line of JSON still has the names of its remaining members.
        let lines = named.iter().filter(|(name, _)| name == Members::LINE);
        let members = lines.flat_map(|(_, line)| MEMBER.captures_iter(line));
        let members: Vec<_> = members.map(|member| (fold(&member[1]), member[2].to_owned())).collect();
        named.extend(members);
        Self { named, is_malformed }
    }

    /// Returns the texts of the fields with these names, or of a scalar that stands where their parent object should
    /// be.
    pub(super) fn called(&self, names: &[String]) -> impl Iterator<Item = &str> {
        let fits = |own: &str| names.iter().any(|name| name == own || below(name, own).is_some());
        self.named.iter().filter(move |(own, _)| fits(own)).map(|(_, text)| text.trim())
    }

    /// Returns the pieces of text that may have shifted into another column's field.
    pub(super) fn misplaced_pieces(&self) -> impl Iterator<Item = &str> {
        let texts =
            self.named.iter().map(|(_, text)| text).filter(|text| self.is_malformed || spans_records(text));
        texts
            .flat_map(|text| text.split([',', ';', '\t', '|', '"', '\n', '\r']).chain([text.as_str()]))
            .map(str::trim)
    }
}

fn flatten(name: String, value: Value, named: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::String(text) => named.push((name, text)),
        Value::Object(members) => members
            .into_iter()
            .for_each(|(key, value)| flatten(format!("{name}.{}", fold(&key)), value, named)),
        Value::Array(items) => items.into_iter().for_each(|item| flatten(name.clone(), item, named)),
        other => named.push((name, other.to_string())),
    }
}
