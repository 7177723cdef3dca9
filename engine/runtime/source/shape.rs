//! The type that the values of JSON or a sheet show. It serves expressions and drafts; a table's types are declared.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use ingestia_core::text::{Cell, Kind, fold, json};
use ingestia_core::types::DataType;

use super::wanted::Wanted;

#[derive(Debug, Default)]
pub(super) enum Shape {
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
            Kind::Null | Kind::Error => return,
            Kind::Boolean => Self::Boolean,
            Kind::Number | Kind::Serial(_) if value.text.parse::<i64>().is_ok() => Self::Whole,
            Kind::Serial(_) => Self::Fraction,
            Kind::Number if value.text.contains(['.', 'e', 'E']) && value.text.len() <= 24 => Self::Fraction,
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

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Whole => DataType::BigInt,
            Self::Fraction => DataType::Double,
            Self::Array(items) => DataType::Array(Box::new(items.data_type())),
            Self::Object(fields) if !fields.is_empty() => DataType::Struct(
                fields.values().map(|(name, shape)| (name.clone(), shape.data_type())).collect(),
            ),
            _ => DataType::String,
        }
    }
}

/// The same type with text for its numbers, which keeps every digit.
pub(super) fn without_numbers(shape: &DataType) -> DataType {
    match shape {
        DataType::Array(items) => DataType::Array(Box::new(without_numbers(items))),
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().map(|(name, field)| (name.clone(), without_numbers(field))).collect(),
        ),
        _ if shape.is_number() => DataType::String,
        _ => shape.clone(),
    }
}

/// The shapes of the inputs that expressions read, and whose values are held as text.
pub(super) struct Shapes<'a> {
    wanted: &'a Wanted,
    by_input: BTreeMap<usize, Shape>,
}

impl<'a> Shapes<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        let held = wanted.reads.iter().filter(|read| read.to.is_none());
        Self { wanted, by_input: held.map(|read| (read.input, Shape::Null)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_input.is_empty()
    }

    /// Adds a record, which gives the cell of each input.
    pub fn add<'c>(&mut self, cell: impl Fn(usize) -> Cell<'c>) {
        for (&input, shape) in &mut self.by_input {
            let cell = cell(input);
            if !cell.text.is_empty() && self.wanted.options.null_values.iter().all(|null| null != cell.text) {
                shape.add(cell);
            }
        }
    }

    /// For each input, its type, if that is not text.
    pub fn types(&self) -> Vec<Option<DataType>> {
        let of = |input| {
            self.by_input.get(&input).map(Shape::data_type).filter(|shape| *shape != DataType::String)
        };
        (0..self.wanted.inputs.len()).map(of).collect()
    }
}
