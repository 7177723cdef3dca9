//! A YAML or JSON file as a tree in which every node knows its position in the file.
//!
//! A [`Document`] is read in three steps: `parse` builds the tree, `conform` validates it against a JSON Schema and
//! marks the invalid nodes, and `typed` deserializes Rust types from the rest. One bad key therefore does not hide the
//! errors that only later checks can find.
//!
//! A `Cursor` walks the tree and yields the [`Place`] that a diagnostic points at. `Editor` changes single keys.

mod bare;
mod conform;
mod cursor;
mod edit;
mod file;
mod inherit;
mod parse;
mod syntax;
mod typed;

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::bare::ValueTree;
pub(crate) use self::conform::CompiledSchema;
pub(crate) use self::cursor::Cursor;
pub(crate) use self::edit::{Editor, scalar, sequence};
use self::file::File;
pub use self::file::{MAX_BYTES, Place, decode_lossy};
pub(crate) use self::inherit::Fragment;
use crate::diagnostic::{Code, Diagnostic};

/// A parsed file.
#[derive(Debug)]
pub struct Document {
    file: Arc<File>,
    root: Node,
    /// Errors that did not stop the parser, such as a duplicate key.
    diagnostics: Vec<Diagnostic>,
}

impl Document {
    /// Parses a file. `name` identifies it in diagnostics.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Box<Diagnostic>> {
        let file = File::decode(name, bytes)?;
        let (root, diagnostics) = parse::tree(&file)?;
        Ok(Self { file, root, diagnostics })
    }

    pub(crate) fn root(&self) -> Cursor<'_> {
        Cursor::root(&self.file, &self.root)
    }

    /// Deserializes the parts that match the schema. Each invalid part is reported and left out.
    pub(crate) fn read<T: DeserializeOwned>(
        &mut self,
        compiled: &CompiledSchema,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<T> {
        diagnostics.append(&mut self.diagnostics);
        compiled.conform(self, diagnostics);
        if self.root.invalid {
            return None;
        }
        let refused = |error| self.root().error(Code::InvalidValue, format!("{error}"));
        T::deserialize(&self.root).map_err(|error| diagnostics.push(refused(error))).ok()
    }
}

#[derive(Debug, Clone)]
struct Node {
    /// The byte range in the file's text.
    span: Range<usize>,
    content: Content,
    /// Whether the node violates the schema. The violation has already been reported.
    invalid: bool,
}

#[derive(Debug, Clone)]
enum Content {
    /// The text is kept for every kind, so that `007` and `0.10` stay exact.
    Scalar(ScalarKind, String),
    List(Vec<Node>),
    Map(IndexMap<String, Entry>),
}

#[derive(Debug, Clone)]
struct Entry {
    key: Range<usize>,
    value: Node,
    /// The byte offset at which the entry's text ends.
    end: usize,
    /// The file that the entry is inherited from, to which its positions then refer.
    file: Option<Arc<File>>,
}

/// The type of a scalar under the YAML 1.2 core schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ScalarKind {
    Null,
    Boolean,
    Number,
    Text,
}

impl ScalarKind {
    /// The kind of a scalar that is written without quotes.
    pub fn of(plain: &str) -> Self {
        let digits = plain.strip_prefix(['+', '-']).unwrap_or(plain);
        match plain {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Self::Boolean,
            _ if digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
                && plain.parse::<f64>().is_ok() =>
            {
                Self::Number
            }
            _ => Self::Text,
        }
    }
}

impl Node {
    fn new(span: Range<usize>, content: Content) -> Self {
        Self { span, content, invalid: false }
    }

    fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(ScalarKind::Null, _))
    }
}

#[cfg(test)]
mod tests;
