//! An untyped source value, before it is cast to its column's type.

use std::borrow::Cow;

use super::{json, utf8};

/// One source value: its text, borrowed from the input, and how to interpret that text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

/// How a cell's text must be interpreted, as far as the source format says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    /// Text that is parsed according to the source's options.
    Text,
    /// The contents of a JSON string that still has its escapes.
    Escaped,
    /// Like `Escaped`, for text that was escaped in the source so that it is not read as a NULL marker.
    Verbatim,
    /// An exact number whose decimal separator is a dot, regardless of the source's options.
    Number,
    /// A binary float, in its shortest round-trip form.
    Float,
    /// A number from a workbook: a binary float that may also be a serial date.
    Serial(Epoch),
    /// `true` or `false`.
    Boolean,
    /// A date or time in ISO 8601, regardless of the column's `format`.
    Temporal,
    /// A JSON array or object.
    Json,
    /// Text that contains invalid UTF-8.
    Garbled,
    /// An error value from a workbook, such as `#DIV/0!`.
    Error,
    /// The second value of a JSON key that occurs twice.
    DuplicateKey,
    /// An array or a scalar found where the path of a dotted key needs an object.
    NonObjectParent,
}

/// A workbook's date system: the year from which its serial dates count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Epoch {
    From1900,
    From1904,
}

impl<'a> Cell<'a> {
    pub const NULL: Self = Self { kind: Kind::Null, text: "" };

    #[inline]
    pub fn new(kind: Kind, text: &'a str) -> Self {
        Self { kind, text }
    }

    /// Encodes the text of a [`Kind::Verbatim`] cell. Every character is escaped, which distinguishes the value from
    /// ordinary text in a quarantined row.
    pub(super) fn verbatim(value: &str) -> String {
        value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    }

    /// Returns the value as display text, or `None` for NULL.
    pub fn show(self) -> Option<Cow<'a, str>> {
        Some(match self.kind {
            Kind::Null => return None,
            Kind::Escaped | Kind::Verbatim => {
                json::unescape(self.text).unwrap_or(self.text.to_owned()).into()
            }
            Kind::Garbled => utf8::show_garbled(self.text).into(),
            _ => self.text.into(),
        })
    }
}
