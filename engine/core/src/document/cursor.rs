//! A cursor over the document tree, used to find where each value is written.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Content, Entry, File, Fragment, Node, Place, ScalarKind};
use crate::diagnostic::{Code, Diagnostic};

/// A position in a document's tree. A cursor on a missing key reports the position of its nearest existing ancestor.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cursor<'a> {
    file: &'a Arc<File>,
    key: &'a Range<usize>,
    node: Option<&'a Node>,
}

impl<'a> Cursor<'a> {
    pub(super) fn root(file: &'a Arc<File>, node: &'a Node) -> Self {
        Self { file, key: &node.span, node: Some(node) }
    }

    /// Copies the value, so that another document can inherit from it.
    pub fn fragment(self) -> Option<Fragment> {
        Some(Fragment { file: self.file.clone(), node: self.node?.clone() })
    }

    fn content(self) -> Option<&'a Content> {
        self.node.map(|node| &node.content)
    }

    fn enter(self, entry: &'a Entry) -> Self {
        Self { file: entry.file.as_ref().unwrap_or(self.file), key: &entry.key, node: Some(&entry.value) }
    }

    pub fn get(self, key: &str) -> Self {
        match self.content() {
            Some(Content::Map(entries)) if let Some(entry) = entries.get(key) => self.enter(entry),
            _ => Self { node: None, ..self },
        }
    }

    pub fn item(self, index: usize) -> Self {
        match self.content() {
            Some(Content::List(items)) if let Some(item) = items.get(index) => Self::root(self.file, item),
            _ => Self { node: None, ..self },
        }
    }

    /// Returns a mapping's entries, including the invalid ones.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = if let Some(Content::Map(entries)) = self.content() { Some(entries) } else { None };
        entries.into_iter().flatten().map(move |(name, entry)| (name.as_str(), self.enter(entry)))
    }

    /// A list's items; None for anything else.
    pub fn items(self) -> Option<impl Iterator<Item = Self>> {
        let Content::List(items) = self.content()? else { return None };
        Some(items.iter().map(move |item| Self::root(self.file, item)))
    }

    pub fn scalar(self) -> Option<(ScalarKind, &'a str)> {
        let Content::Scalar(kind, text) = self.content()? else { return None };
        Some((*kind, text))
    }

    /// Deserializes some of a mapping's keys as a `T`, or returns the default. Used for keys that several types share.
    pub fn read<T: DeserializeOwned + Default>(self) -> T {
        self.node.and_then(|node| T::deserialize(node).ok()).unwrap_or_default()
    }

    /// Whether the file has a value here, valid or not.
    pub fn is_given(self) -> bool {
        self.node.is_some_and(|node| node.invalid || !node.is_null())
    }

    /// Whether the value violates the schema. Callers then suppress the errors that would follow from its absence.
    pub fn is_invalid(self) -> bool {
        self.node.is_some_and(|node| node.invalid)
    }

    /// Returns the position of the key.
    pub fn name(self) -> Place {
        self.file.place(self.key.clone())
    }

    /// Returns the position of a scalar's text, or else of the key.
    pub fn place(self) -> Place {
        match self.node {
            Some(Node { span, content: Content::Scalar(..), .. }) if !span.is_empty() => {
                self.file.place(span.clone())
            }
            _ => self.name(),
        }
    }

    /// Maps a byte range of a scalar's value to its position in the file, allowing for quotes, escapes and folded
    /// lines.
    pub fn within(self, part: Range<usize>) -> Place {
        self.align(part).map_or_else(|| self.place(), |span| self.file.place(span))
    }

    /// Matches each non-whitespace character of the value with its next occurrence in the file's text.
    fn align(self, part: Range<usize>) -> Option<Range<usize>> {
        let (span, (_, value)) = (&self.node?.span, self.scalar()?);
        let written = self.file.text.get(span.clone())?;
        let opening = usize::from(written.starts_with(['"', '\'']) && written.trim_end() != value.trim_end());
        let mut rest = written.char_indices().skip(opening);
        let mut start = None;
        let mut last = None;
        for (offset, wanted) in value.char_indices().filter(|(_, c)| !c.is_whitespace()) {
            if offset >= part.end && start.is_some() {
                break;
            }
            let at = span.start + rest.find(|(_, c)| *c == wanted)?.0;
            start = start.or((offset >= part.start).then_some(at));
            last = Some(at..at + wanted.len_utf8());
        }
        last.map(|last| start.unwrap_or(last.start)..last.end)
    }

    pub fn error(self, code: Code, message: impl Into<String>) -> Diagnostic {
        self.place().error(code, message)
    }

    pub fn warning(self, code: Code, message: impl Into<String>) -> Diagnostic {
        self.place().warning(code, message)
    }
}
