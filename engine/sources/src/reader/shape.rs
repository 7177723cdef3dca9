//! Infers the type of JSON and sheet values, for expressions and drafts. A table's own types are always declared.

use indexmap::IndexMap;
use ingestia_core::text::{Cell, Kind, fold, json};
use ingestia_core::types::DataType;

const MAX_DIGITS: u8 = DataType::MAX_PRECISION;

/// The narrowest type that holds all the values seen so far.
#[derive(Debug, Default)]
pub enum Shape {
    #[default]
    Null,
    Boolean,
    /// An integer that fits a `bigint`.
    Integer,
    /// The digits before and after the point.
    Decimal(u8, u8),
    /// A number that no decimal can hold.
    Float,
    Array(Box<Shape>),
    /// The fields by folded name, each with the name as it first appeared.
    Object(IndexMap<String, (String, Shape)>),
    /// Text, or values of several kinds.
    Text,
}

/// Which type a number with a fraction gets.
#[derive(Debug, Clone, Copy)]
pub enum Fractions {
    Double,
    Decimal { least_scale: u8 },
}

impl Shape {
    pub fn of(value: Cell) -> Self {
        let mut shape = Self::Null;
        shape.add(value);
        shape
    }

    pub fn add(&mut self, value: Cell) {
        let own = match value.kind {
            Kind::Null | Kind::Error => return,
            Kind::Boolean => Self::Boolean,
            Kind::Number | Kind::Serial(_) | Kind::Float => Self::of_number(value.text),
            Kind::Json if value.text.starts_with('[') => Self::Array(Box::default()),
            Kind::Json => Self::Object(IndexMap::new()),
            _ => Self::Text,
        };
        *self = match (std::mem::take(self), own) {
            (Self::Null, own) => own,
            (Self::Decimal(whole, scale), Self::Decimal(more, finer)) => {
                Self::decimal(whole.max(more), scale.max(finer))
            }
            (Self::Decimal(whole, scale), Self::Integer) | (Self::Integer, Self::Decimal(whole, scale)) => {
                Self::decimal(whole.max(19), scale)
            }
            (Self::Float, Self::Integer | Self::Decimal(..))
            | (Self::Integer | Self::Decimal(..), Self::Float) => Self::Float,
            (known, own) if std::mem::discriminant(&known) == std::mem::discriminant(&own) => known,
            _ => Self::Text,
        };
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

    fn of_number(text: &str) -> Self {
        if text.parse::<i64>().is_ok() {
            return Self::Integer;
        }
        let (digits, exponent) = text
            .trim_start_matches('-')
            .split_once(['e', 'E'])
            .unwrap_or((text.trim_start_matches('-'), "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent =
            exponent.parse::<i32>().ok().filter(|_| whole.starts_with(|c: char| c.is_ascii_digit()));
        let count = |digits: i64| u8::try_from(digits.max(0)).unwrap_or(u8::MAX);
        exponent.map(i64::from).map_or(Self::Float, |exponent| {
            Self::decimal(count(whole.len() as i64 + exponent), count(fraction.len() as i64 - exponent))
        })
    }

    fn decimal(whole: u8, scale: u8) -> Self {
        if whole.saturating_add(scale) <= MAX_DIGITS { Self::Decimal(whole, scale) } else { Self::Float }
    }

    /// Converts the shape to a type. `unseen` is used wherever all values were NULL or empty.
    pub fn data_type(&self, fractions: Fractions, unseen: &DataType) -> DataType {
        match (self, fractions) {
            (Self::Boolean, _) => DataType::Boolean,
            (Self::Integer, _) => DataType::BigInt,
            (&Self::Decimal(whole, scale), Fractions::Decimal { least_scale }) => {
                // Round the digits up, so that numbers of similar size share a type.
                let whole = whole.max(1).next_multiple_of(4).min(MAX_DIGITS - scale);
                let scale = scale.max(least_scale).min(MAX_DIGITS - whole);
                DataType::Decimal { precision: whole + scale, scale }
            }
            (&Self::Decimal(16.., 0), Fractions::Double) => {
                DataType::Decimal { precision: MAX_DIGITS, scale: 0 }
            }
            (Self::Decimal(..) | Self::Float, _) => DataType::Double,
            (Self::Array(items), _) => DataType::Array(Box::new(items.data_type(fractions, unseen))),
            (Self::Object(fields), _) if !fields.is_empty() => DataType::Struct(
                fields
                    .values()
                    .map(|(name, shape)| (name.clone(), shape.data_type(fractions, unseen)))
                    .collect(),
            ),
            (Self::Null | Self::Object(_), _) => unseen.clone(),
            (Self::Text, _) => DataType::String,
        }
    }
}
