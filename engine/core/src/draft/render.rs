//! Renders a draft as YAML. This is done directly, because YAML libraries do not write comments.

use serde_json::Value;

use super::{DraftColumn, Sample, SampleColumn, offers};
use crate::document::{scalar, sequence};
use crate::plan::Source;
use crate::suggest::{code, list};
use crate::types::DataType;

pub(super) struct Page<'a> {
    pub name: &'a str,
    pub sample: &'a Sample,
    pub options: &'a Source,
    pub columns: &'a [DraftColumn<'a>],
    pub left_out: &'a [&'a SampleColumn],
}

impl Page<'_> {
    pub fn render(&self) -> String {
        let seen = match (self.rows(), self.sample.complete) {
            (1, true) => "the one row".to_owned(),
            (rows, true) => format!("all {rows} rows"),
            (rows, false) => format!("the first {rows} rows"),
        };
        let mut text = format!(
            "# Drafted from {seen} of the source. Check the types: they decide what is a valid row.\n"
        );
        text += &format!("data_dictionary:\n  {}:\n", scalar(self.name));
        let sections = [
            ("table", self.table()),
            ("source", self.source()),
            ("columns", self.columns()),
            (
                "quality_rules",
                offered(
                    "The sample passes these. Take the `#` off those that must hold.",
                    offers::rules(self.columns, self.rows()),
                ),
            ),
            (
                "constraints",
                offered(
                    "No two rows of the sample share this key. With one, `write_mode: merge` updates rows.",
                    self.keys(),
                ),
            ),
        ];
        for (section, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("    {section}:\n");
            text.extend(lines.iter().map(|line| format!("      {line}\n")));
        }
        text
    }

    fn rows(&self) -> usize {
        self.sample.columns.first().map_or(0, |column| column.values.len())
    }

    fn table(&self) -> Vec<String> {
        // Another tool's Delta table is read in full each time it changes.
        let is_whole = self.options.format == Some(crate::plan::Format::Delta);
        vec![
            "schema: raw".to_owned(),
            format!(
                "write_mode: {}  # append, overwrite, merge or scd2",
                if is_whole { "overwrite" } else { "append" }
            ),
            "on_invalid_row: QUARANTINE  # or ERROR, so that one bad row rejects the run".to_owned(),
        ]
    }

    fn source(&self) -> Vec<String> {
        let path = self.options.path.iter().map(|path| {
            format!("path: {}  # a file, folder or glob; may be relative to this file", scalar(path))
        });
        let options = self.options.declared_options().into_iter().map(|(key, value)| {
            let note = match key.as_str() {
                "null_values" => self.nulled_text(),
                "encoding" => Some("  # bytes cannot prove this; check some accented letters".to_owned()),
                _ => None,
            };
            format!("{key}: {}{}", option(&value), note.unwrap_or_default())
        });
        path.chain(options).chain(self.sample.notes.iter().map(|note| format!("# {note}"))).collect()
    }

    /// Returns a comment if a NULL marker also occurs in a string column. `NA` among numbers is NULL, but among
    /// countries it is Namibia.
    fn nulled_text(&self) -> Option<String> {
        let is_text = |name: &str| {
            self.columns
                .iter()
                .any(|column| column.source == name.trim() && column.guess.data_type == DataType::String)
        };
        let holds_word = |column: &SampleColumn| {
            column.values.iter().flatten().any(|value| self.options.null_values.contains(value))
        };
        let columns: Vec<_> =
            self.sample.columns.iter().filter(|column| is_text(&column.name) && holds_word(column)).collect();
        let names = list(columns.iter().map(|column| code(&column.name)), "and");
        (!columns.is_empty()).then(|| format!("  # this makes text in {names} NULL too"))
    }

    fn columns(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for DraftColumn { source, target, guess, is_optional, personal, .. } in self.columns {
            let keys = [
                ("target_column", (target != source).then(|| target.clone())),
                ("data_type", Some(guess.data_type.to_string())),
                ("format", guess.format.clone()),
                ("transform_expr", guess.transform.clone()),
            ];
            let keys: Vec<_> = keys
                .into_iter()
                .filter_map(|(key, value)| Some(format!("{key}: {}", scalar(&value?))))
                .chain(is_optional.then(|| "optional: true".to_owned()))
                .chain(personal.is_some().then(|| "sensitive: true".to_owned()))
                .collect();
            lines.extend(guess.note.iter().map(|note| format!("# {note}")));
            lines.extend(personal.iter().map(|reason| format!("# {}", crate::personal::comment(reason))));
            lines.push(format!("{}: {{{}}}", scalar(source), keys.join(", ")));
        }
        if !self.left_out.is_empty() {
            let names = list(self.left_out.iter().map(|column| code(&column.name)), "and");
            lines.push(format!(
                "# Left out, as columns bind by name and these have none of their own: {names}."
            ));
        }
        lines
    }

    fn keys(&self) -> Vec<String> {
        let entry = |(index, column): (usize, &str)| {
            let kind = if index == 0 { "primary_key" } else { "unique" };
            format!(
                "{}: {{type: {kind}, columns: {}}}",
                scalar(&format!("one_per_{column}")),
                sequence([column])
            )
        };
        offers::keys(self.columns, self.rows()).into_iter().enumerate().map(entry).collect()
    }
}

fn offered(heading: &str, entries: Vec<String>) -> Vec<String> {
    let heading = (!entries.is_empty()).then(|| heading.to_owned());
    heading.into_iter().chain(entries).map(|line| format!("# {line}")).collect()
}

fn option(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => sequence(items.iter().filter_map(Value::as_str)),
        other => other.to_string(),
    }
}
