//! A YAML or JSON file as a tree that knows where each of its parts is written.
//!
//! A file is read in three steps: `parse` builds the tree, `conform` holds it against a JSON Schema and
//! marks the parts that break it, and `typed` fills Rust types from the rest. So one bad key does not
//! hide the faults that only later checks can find.

mod bare;
mod conform;
mod cursor;
mod edit;
mod file;
mod parse;
mod syntax;
mod typed;

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::bare::Bare;
pub(crate) use self::conform::Shape;
pub(crate) use self::cursor::At;
pub(crate) use self::edit::{Editor, scalar, sequence};
use self::file::File;
pub use self::file::{MAX_BYTES, Place, decode_lossy};
use crate::diagnostic::{Code, Diagnostic};

/// A parsed file.
#[derive(Debug)]
pub struct Document {
    file: Arc<File>,
    root: Node,
    /// Faults that did not stop the parser, such as a repeated key.
    faults: Vec<Diagnostic>,
}

impl Document {
    /// Parses the bytes of the file that messages call `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Box<Diagnostic>> {
        let file = File::decode(name, bytes)?;
        let (root, faults) = parse::tree(&file)?;
        Ok(Self { file, root, faults })
    }

    pub(crate) fn root(&self) -> At<'_> {
        At::root(&self.file, &self.root)
    }

    /// The parts that fit `shape`, as a `T`. Each part that does not is reported and left out.
    pub(crate) fn read<T: DeserializeOwned>(
        &mut self,
        shape: &Shape,
        faults: &mut Vec<Diagnostic>,
    ) -> Option<T> {
        faults.append(&mut self.faults);
        shape.conform(self, faults);
        if self.root.faulty {
            return None;
        }
        let refused = |error| self.root().error(Code::InvalidValue, format!("{error}"));
        T::deserialize(&self.root).map_err(|error| faults.push(refused(error))).ok()
    }
}

#[derive(Debug, Clone)]
struct Node {
    /// In bytes of the file's text.
    span: Range<usize>,
    content: Content,
    /// It breaks the schema, and that has been reported.
    faulty: bool,
}

#[derive(Debug, Clone)]
enum Content {
    /// The text is kept whatever the kind, so that `007` and `0.10` lose nothing.
    Scalar(ScalarKind, String),
    List(Vec<Node>),
    Map(IndexMap<String, Entry>),
}

#[derive(Debug, Clone)]
struct Entry {
    key: Range<usize>,
    value: Node,
    /// Where the last of its text ends.
    end: usize,
}

/// What YAML 1.2's core schema takes a scalar for.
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
        Self { span, content, faulty: false }
    }

    fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(ScalarKind::Null, _))
    }
}

#[cfg(test)]
mod tests;
