//! One value as a source holds it, before it has a type.

use std::borrow::Cow;

use super::{json, utf8};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

/// What the source says about a cell's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    /// Text, spelled as the source's options say.
    Text,
    /// The inside of a JSON string that has escapes.
    Escaped,
    /// As `Escaped`, for text that was escaped so as not to be taken for a NULL marker.
    Verbatim,
    /// An exact number with a decimal point, whatever the source's options say.
    Number,
    /// A binary float, in its shortest spelling.
    Float,
    /// A workbook's number: a binary float that may also count days.
    Serial(Epoch),
    /// `true` or `false`.
    Boolean,
    /// A date or time in ISO 8601, whatever the column's `format` says.
    Moment,
    /// A JSON array or object.
    Json,
    /// Text with bytes that are not UTF-8.
    Garbled,
    /// A workbook's error, such as `#DIV/0!`.
    Error,
    /// The second of two values under one JSON key.
    Twin,
    /// An array or a plain value that lies on the path of a dotted key.
    OnPath,
}

/// The year from which a workbook counts its days.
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

    /// The text of a [`Kind::Verbatim`] cell. Its needless escapes tell it from other text in a quarantined row.
    pub(super) fn verbatim(value: &str) -> String {
        value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
    }

    /// The value for people to read. None is NULL.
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
