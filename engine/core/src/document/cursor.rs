//! A cursor that follows typed values through the tree, to say where each is written.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Content, Entry, File, Node, Place, ScalarKind};
use crate::diagnostic::{Code, Diagnostic};

/// A value in a document. A cursor on a key that is not there points at the nearest one that is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct At<'a> {
    file: &'a Arc<File>,
    key: &'a Range<usize>,
    node: Option<&'a Node>,
}

impl<'a> At<'a> {
    pub(super) fn root(file: &'a Arc<File>, node: &'a Node) -> Self {
        Self { file, key: &node.span, node: Some(node) }
    }

    fn content(self) -> Option<&'a Content> {
        self.node.map(|node| &node.content)
    }

    fn enter(self, entry: &'a Entry) -> Self {
        Self { key: &entry.key, node: Some(&entry.value), ..self }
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

    /// A mapping's entries, the faulty ones too.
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

    /// Some of a mapping's keys as a `T`, for keys that several types share.
    pub fn read<T: DeserializeOwned + Default>(self) -> T {
        self.node.and_then(|node| T::deserialize(node).ok()).unwrap_or_default()
    }

    /// Whether the file gives a value here, be it good or faulty.
    pub fn is_given(self) -> bool {
        self.node.is_some_and(|node| node.faulty || !node.is_null())
    }

    /// Whether the value broke the schema. What follows from its absence is then not worth telling.
    pub fn is_faulty(self) -> bool {
        self.node.is_some_and(|node| node.faulty)
    }

    /// The place of the key.
    pub fn name(self) -> Place {
        self.file.place(self.key.clone())
    }

    /// The place of a scalar's text, and else of the key.
    pub fn place(self) -> Place {
        match self.node {
            Some(Node { span, content: Content::Scalar(..), .. }) if !span.is_empty() => {
                self.file.place(span.clone())
            }
            _ => self.name(),
        }
    }

    /// The place of some bytes of a scalar's value, through its quotes, escapes and folded lines.
    pub fn within(self, part: Range<usize>) -> Place {
        self.align(part).map_or_else(|| self.place(), |span| self.file.place(span))
    }

    /// Pairs each visible character of the value with the next one like it in the file.
    fn align(self, part: Range<usize>) -> Option<Range<usize>> {
        let (span, (_, value)) = (&self.node?.span, self.scalar()?);
        let written = self.file.text.get(span.clone())?;
        let opening = usize::from(written.starts_with(['"', '\'']) && written.trim_end() != value.trim_end());
        let mut rest = written.char_indices().skip(opening);
        let (mut start, mut last) = (None, None);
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
