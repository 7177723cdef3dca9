//! The JSON or sheet values that an expression reads.

use std::borrow::Cow;

use arrow::array::{Array, AsArray};
use ingestia_core::text::{Cell, Kind, fold, json};

use crate::reader::Values;

/// A source column, or a nested field of one.
#[derive(PartialEq)]
pub(super) struct Operand {
    /// The index among the expression's source columns.
    pub column: usize,
    /// The path of folded field names.
    pub fields: Vec<String>,
}

/// An operand's value in one record. Its kind is [`Kind::NonObjectParent`] if the path runs into a scalar.
pub(super) struct Value<'a> {
    pub kind: Kind,
    text: Cow<'a, str>,
}

impl Operand {
    /// Extracts the operand from every row. `values.kinds` must be filled in.
    pub fn values<'a>(&self, values: &'a Values) -> Vec<Value<'a>> {
        let texts = values.converted.array.as_string_view();
        let value = |(row, &kind)| match kind {
            _ if texts.is_null(row) => Value::of(Cell::NULL),
            Kind::Escaped | Kind::Temporal => {
                Value::of(Cell::new(Kind::Text, texts.value(row))).field(&self.fields)
            }
            Kind::Serial(_) => Value::of(Cell::new(Kind::Number, texts.value(row))).field(&self.fields),
            kind => Value::of(Cell::new(kind, texts.value(row))).field(&self.fields),
        };
        values.kinds.iter().enumerate().map(value).collect()
    }
}

impl<'a> Value<'a> {
    fn of(cell: Cell<'a>) -> Self {
        Self { kind: cell.kind, text: cell.text.into() }
    }

    pub fn cell(&self) -> Cell<'_> {
        if self.kind == Kind::NonObjectParent { Cell::NULL } else { Cell::new(self.kind, &self.text) }
    }

    /// A field of NULL is NULL, and so is an absent one. A field of an array is the array of its items' fields.
    fn field(self, path: &[String]) -> Self {
        let (Some((name, rest)), Cow::Borrowed(text)) = (path.split_first(), &self.text) else { return self };
        let mut found = Vec::new();
        match self.kind {
            Kind::Null => self,
            Kind::Json if json::items(text, |item| found.push(Self::of(item).field(path))).is_ok() => {
                let items: Option<Vec<_>> = found.iter().map(Self::json).collect();
                items.map_or(Self { kind: Kind::NonObjectParent, ..self }, |items| Self {
                    kind: Kind::Json,
                    text: format!("[{}]", items.join(",")).into(),
                })
            }
            Kind::Json => {
                let is_named = |key: Cell| {
                    key.text.eq_ignore_ascii_case(name)
                        || (!is_plain(key.text) && fold(&json::key(key)) == *name)
                };
                let _ =
                    json::members(text, |key, value| found.extend(is_named(key).then(|| Self::of(value))));
                match (found.pop(), found.is_empty()) {
                    (None, _) => Self::of(Cell::NULL),
                    (Some(value), true) => value.field(rest),
                    (Some(value), false) => Self { kind: Kind::DuplicateKey, ..value },
                }
            }
            _ => Self { kind: Kind::NonObjectParent, ..self },
        }
    }

    fn json(&self) -> Option<Cow<'_, str>> {
        Some(match self.kind {
            Kind::NonObjectParent | Kind::DuplicateKey => return None,
            Kind::Null => "null".into(),
            Kind::Text | Kind::Escaped => format!("\"{}\"", self.text).into(),
            _ => self.text.as_ref().into(),
        })
    }
}

fn is_plain(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}
