//! A document's values without comments or positions, for sending to another process.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Content, Document, Entry, File, Node, ScalarKind};
use crate::diagnostic::Diagnostic;

/// A serializable tree of a document's values.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum ValueTree {
    Scalar(ScalarKind, String),
    List(Vec<ValueTree>),
    Map(IndexMap<String, ValueTree>),
}

impl ValueTree {
    pub fn of(document: &Document) -> Self {
        Self::of_node(&document.root)
    }

    fn of_node(node: &Node) -> Self {
        match &node.content {
            Content::Scalar(kind, text) => Self::Scalar(*kind, text.clone()),
            Content::List(items) => Self::List(items.iter().map(Self::of_node).collect()),
            Content::Map(entries) => Self::Map(
                entries.iter().map(|(key, entry)| (key.clone(), Self::of_node(&entry.value))).collect(),
            ),
        }
    }

    /// Returns the entries of the mapping at the path `keys`.
    pub fn map_at(&mut self, keys: &[&str]) -> Option<&mut IndexMap<String, ValueTree>> {
        let Self::Map(entries) = self else { return None };
        match keys.split_first() {
            Some((key, rest)) => entries.get_mut(*key)?.map_at(rest),
            None => Some(entries),
        }
    }

    pub fn document(&self, name: &str) -> Result<Document, Box<Diagnostic>> {
        Ok(Document { file: File::decode(name, b"")?, root: self.node(), diagnostics: Vec::new() })
    }

    fn node(&self) -> Node {
        let entry = |(key, value): (&String, &Self)| {
            (key.clone(), Entry { key: 0..0, value: value.node(), end: 0, file: None })
        };
        let content = match self {
            Self::Scalar(kind, text) => Content::Scalar(*kind, text.clone()),
            Self::List(items) => Content::List(items.iter().map(Self::node).collect()),
            Self::Map(entries) => Content::Map(entries.iter().map(entry).collect()),
        };
        Node::new(0..0, content)
    }
}
