//! The project file's `defaults`: keys of `table` and `source` that many dictionaries share.

use std::path::Path;

use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Source, Table};
use crate::diagnostic::{Code, Diagnostic};
use crate::document::{Cursor, Document, Fragment};
use crate::plan::Container;

const SECTIONS: [&str; 2] = ["table", "source"];

/// The keys that say where one table's data is. They are resolved, and `discover` looks for them, in its dictionary.
const OWN_KEYS: [&str; 7] = ["location", "integrity", "path", "table", "query", "database", "lookback"];

/// Keys for the dictionaries that do not set them.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(title = "defaults")]
#[expect(dead_code, reason = "it only gives the schema, and the values are read from the document")]
pub(super) struct DefaultsSchema {
    /// Only for the dictionaries in this folder and below it, relative to this file.
    folder: Option<String>,
    /// Only for the tables of this container.
    container: Option<Container>,
    /// Keys of a dictionary's `table`.
    #[schemars(with = "Option<Table>", transform = shared_keys)]
    table: Option<IgnoredAny>,
    /// Keys of a dictionary's `source`.
    #[schemars(with = "Option<Source>", transform = shared_keys)]
    source: Option<IgnoredAny>,
}

fn shared_keys(schema: &mut Schema) {
    schema.remove("required");
    if let Some(properties) = schema.get_mut("properties").and_then(|keys| keys.as_object_mut()) {
        properties.retain(|key, _| !OWN_KEYS.contains(&key.as_str()));
    }
}

/// The entries of `defaults`. A later one takes precedence.
#[derive(Debug, Clone, Default)]
pub struct Defaults(Vec<Fragment>);

impl Defaults {
    pub(super) fn of(at: Cursor) -> Self {
        Self(
            at.items()
                .into_iter()
                .flatten()
                .filter(|_| !at.is_invalid())
                .filter_map(Cursor::fragment)
                .collect(),
        )
    }

    /// Reports each `folder` that is not one below `project`, since its keys would reach no table.
    pub fn missing_folders(&self, project: &Path, is_folder: impl Fn(&Path) -> bool) -> Vec<Diagnostic> {
        let is_below = |folder: &str| {
            Path::new(folder).is_relative() && !folder.split(['/', '\\']).any(|part| part == "..")
        };
        let folders = self.0.iter().map(|entry| entry.root().get("folder"));
        let missing = folders
            .filter(|at| text(*at).is_some_and(|own| !is_below(own) || !is_folder(&project.join(own))));
        let error = |at: Cursor| {
            at.error(Code::NotFound, "the project has no such folder")
                .with_help("name a folder of dictionaries, relative to this file")
        };
        missing.map(error).collect()
    }

    /// Whether a diagnostic only says that a default has no effect on some table. It is meant for the others.
    pub fn is_idle(&self, diagnostic: &Diagnostic) -> bool {
        let is_here = |entry: &Fragment| diagnostic.file.as_deref() == Some(entry.root().place().file());
        diagnostic.is_any(&[Code::NoEffect]) && self.0.first().is_some_and(is_here)
    }

    /// Fills in the keys of a dictionary whose folder within the project is `folder`. Returns those keys.
    pub fn apply(&self, document: &mut Document, folder: &Path) -> Vec<String> {
        let Some((name, own)) = document.root().get("data_dictionary").entries().next() else {
            return Vec::new();
        };
        let is_above =
            |above: &str| folder.starts_with(Path::new(above).strip_prefix(".").unwrap_or(Path::new(above)));
        let entries =
            self.0.iter().rev().filter(|entry| text(entry.root().get("folder")).is_none_or(is_above));
        let container_in = |at: Cursor| text(at.get("table").get("container")).map(str::to_owned);
        let mut for_any = entries.clone().map(Fragment::root).filter(|at| !at.get("container").is_given());
        let container = container_in(own).or_else(|| for_any.find_map(container_in));
        let applies = |entry: &&Fragment| {
            text(entry.root().get("container")).is_none_or(|own| Some(own) == container.as_deref())
        };
        let (name, entries) = (name.to_owned(), Vec::from_iter(entries.filter(applies)));
        let inherit = |entry| document.inherit(&["data_dictionary", &name], entry, &SECTIONS);
        entries.into_iter().flat_map(inherit).collect()
    }
}

fn text(at: Cursor<'_>) -> Option<&str> {
    at.scalar().filter(|_| at.is_given()).map(|(_, text)| text)
}
