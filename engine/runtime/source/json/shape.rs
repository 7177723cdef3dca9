//! The type that JSON values show. It serves expressions and drafts; a table's types are declared.

use indexmap::IndexMap;
use ingestia_core::text::{Cell, Kind, fold, json};
use ingestia_core::types::DataType;

use super::Found;
use super::keys::Keys;
use crate::source::reader::Request;

#[derive(Debug, Default)]
pub(in crate::source) enum Shape {
    #[default]
    Null,
    Boolean,
    Whole,
    Fraction,
    Array(Box<Shape>),
    /// By folded name, each with its first spelling.
    Object(IndexMap<String, (String, Shape)>),
    /// Text, or values of several kinds.
    Text,
}

impl Shape {
    pub fn add(&mut self, value: Cell) {
        let is_array = value.text.starts_with('[');
        let own = match value.kind {
            Kind::Null => return,
            Kind::Boolean => Self::Boolean,
            Kind::Number if value.text.parse::<i64>().is_ok() => Self::Whole,
            Kind::Number if value.text.contains('.') && value.text.len() <= 24 => Self::Fraction,
            Kind::Json if is_array => Self::Array(Box::default()),
            Kind::Json => Self::Object(IndexMap::new()),
            _ => Self::Text,
        };
        match (&*self, own) {
            (Self::Null, own) | (Self::Whole, own @ Self::Fraction) => *self = own,
            (Self::Fraction, Self::Whole) => {}
            (known, own) if std::mem::discriminant(known) == std::mem::discriminant(&own) => {}
            _ => *self = Self::Text,
        }
        let read = match self {
            Self::Array(items) => json::items(value.text, |item| items.add(item)),
            Self::Object(fields) => json::members(value.text, |key, value| {
                let name = json::key(key);
                fields.entry(fold(&name)).or_insert_with(|| (name.into_owned(), Self::Null)).1.add(value);
            }),
            _ => Ok(()),
        };
        if read.is_err() {
            *self = Self::Text;
        }
    }

    /// Without `numbers`, they are text, which keeps every digit whatever comes later.
    pub fn data_type(&self, numbers: bool) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Whole if numbers => DataType::BigInt,
            Self::Fraction if numbers => DataType::Double,
            Self::Array(items) => DataType::Array(Box::new(items.data_type(numbers))),
            Self::Object(fields) if !fields.is_empty() => DataType::Struct(
                fields.values().map(|(name, shape)| (name.clone(), shape.data_type(numbers))).collect(),
            ),
            _ => DataType::String,
        }
    }
}

/// For each input that is read as the source holds it, the type that the first records show.
pub(super) fn of_inputs(request: &Request, first_records: impl FnOnce() -> Found) -> Vec<Option<DataType>> {
    let wanted = &request.wanted;
    let mut shapes: Vec<_> = wanted.inputs.iter().map(|_| Shape::Null).collect();
    let held: Vec<_> = wanted.reads.iter().filter(|read| read.to.is_none()).map(|read| read.input).collect();
    if !held.is_empty() {
        let (found, mut cells) = (first_records(), vec![Cell::NULL; shapes.len()]);
        let mut keys = Keys::new(request);
        for row in 0..found.records.len() {
            if keys.read(found.record(row), &mut cells).is_ok() {
                held.iter().for_each(|&input| shapes[input].add(cells[input]));
            }
        }
    }
    let typed =
        |shape: &Shape| Some(shape.data_type(false)).filter(|data_type| *data_type != DataType::String);
    shapes.iter().map(typed).collect()
}
