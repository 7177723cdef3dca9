//! The dictionary of one discovered table: a first draft, or an existing file with its users' edits.

use super::facts::{Facts, flow};
use super::marks::Entry;
use crate::check::Address;
use crate::diagnostic::{Code, Diagnostic};
use crate::document::{Cursor, Editor, scalar};
use crate::plan::TableRef;
use crate::text::fold;
use crate::types::DataType;

/// The `table` and `source` settings of a first draft. Later runs never change them.
#[derive(Debug, Clone)]
pub struct Heading {
    pub table: TableRef,
    /// Keys of `table`, each with its value as YAML.
    pub settings: Vec<(&'static str, String)>,
    /// Keys of `source`, each with its text.
    pub source: Vec<(&'static str, String)>,
}

/// A dictionary file that is being patched in place.
#[derive(Debug)]
pub struct Dictionary {
    pub(super) editor: Editor,
    pub table: TableRef,
    /// Descriptions of the changes made, and of the differences left for the user to decide.
    pub changes: Vec<String>,
    pub kept: Vec<String>,
}

impl Dictionary {
    /// Parses a dictionary. Returns `None` if the file is valid YAML but declares no table.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Option<Self>, Box<Diagnostic>> {
        let editor = Editor::new(name, bytes)?;
        let address = Address::of(&editor.document);
        Ok(address.map(|address| Self {
            editor,
            table: address.table,
            changes: Vec::new(),
            kept: Vec::new(),
        }))
    }

    /// Drafts a dictionary without its constraints, which are added later as a patch.
    pub fn draft(name: &str, heading: &Heading, facts: &Facts) -> Result<Self, Box<Diagnostic>> {
        let TableRef { catalog, schema, name: table } = &heading.table;
        let mut settings = Vec::from_iter(
            (catalog != TableRef::DEFAULT_CATALOG).then(|| format!("catalog: {}", scalar(catalog))),
        );
        settings.push(format!("schema: {}", scalar(schema)));
        settings.extend(facts.table.iter().map(|(key, value)| format!("{key}: {value}")));
        settings.extend(heading.settings.iter().map(|(key, value)| format!("{key}: {value}")));
        let source = heading.source.iter().map(|(key, text)| format!("{key}: {}", scalar(text))).collect();
        let columns = facts.columns.iter().flat_map(|(column, keys)| {
            let Entry { keys, comments, .. } = facts.entry(column, keys.clone(), None);
            let comments = comments.into_iter().map(|comment| format!("# {comment}"));
            comments.chain([format!("{}: {}", scalar(column), flow(&keys))])
        });
        let mut text = format!(
            "# Drafted by `ingestia discover`. Edit it freely: a later run keeps your edits and comments.\ndata_dictionary:\n  {}:\n",
            scalar(table)
        );
        for (section, lines) in [("table", settings), ("source", source), ("columns", columns.collect())] {
            text.extend((!lines.is_empty()).then(|| format!("    {section}:\n")));
            text.extend(lines.iter().map(|line| format!("      {line}\n")));
        }
        let unusable = || {
            Diagnostic::error(Code::CannotPatch, "no dictionary can be drafted for this table").in_file(name)
        };
        Self::read(name, text.as_bytes())?
            .ok_or_else(|| unusable().with_help("leave it out with --exclude-table").into())
    }

    /// Returns the text, with LF line endings.
    pub fn text(&self) -> &str {
        self.editor.text()
    }

    fn at(&self, section: &str) -> Cursor<'_> {
        self.editor.document.root().get("data_dictionary").get(&self.table.name).get(section)
    }

    /// The text of a key of `source`.
    pub fn source(&self, key: &str) -> Option<&str> {
        self.at("source").get(key).scalar().map(|(_, text)| text)
    }

    /// The key under which a source column is declared.
    pub(super) fn declared(&self, column: &str, others: &Facts) -> Option<String> {
        if self.at("columns").get(column).is_given() {
            return Some(column.to_owned());
        }
        let is_it = |name: &str| fold(name) == fold(column);
        let has_alias = |at: Cursor| {
            at.get("aliases")
                .items()
                .into_iter()
                .flatten()
                .any(|alias| alias.scalar().is_some_and(|(_, name)| is_it(name)))
        };
        let mut entries = self.at("columns").entries();
        entries
            .find(|(key, at)| (is_it(key) || has_alias(*at)) && !others.columns.contains_key(*key))
            .map(|(key, _)| key.to_owned())
    }

    /// Returns a source column's name and type in the table, or `None` if it is not declared or has a transform.
    pub(super) fn target(&self, column: &str) -> Option<(String, DataType)> {
        let key = self.declared(column, &Facts::default())?;
        let text = |name| self.at("columns").get(&key).get(name).scalar().map(|(_, text)| text);
        let data_type = text("data_type").filter(|_| text("transform_expr").is_none())?.parse().ok()?;
        Some((text("target_column").unwrap_or(&key).to_owned(), data_type))
    }
}
