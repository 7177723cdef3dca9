//! Collects a database's values into Arrow arrays. Values that do not fit their field's type are kept in a side list.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder, ListArray,
    NullBufferBuilder, StringViewBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field as ArrowField};
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::text::{CastError, Kind};
use ingestia_core::types::DataType;

use super::{Block, Field};
use crate::reader;

/// One decoded column. `unconverted` lists the values that do not fit the array's type, ordered by row.
pub struct Column {
    /// NULL in each row that has an unconverted value.
    pub values: ArrayRef,
    pub unconverted: Vec<(u32, UnconvertedValue)>,
}

/// A database value that its field's Arrow type cannot represent.
pub enum UnconvertedValue {
    /// A value that is converted like a JSON cell of the same kind.
    Cell(Kind, String),
    /// An invalid value of its type, such as a zero date. It fits only a string column.
    Invalid(CastError, String),
    /// Bytes that fit only a binary column.
    Bytes(CastError, Vec<u8>),
}

impl Column {
    /// Returns the value that the database sent for a row, as JSON.
    pub fn json(&self, row: usize) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self
            .unconverted
            .binary_search_by_key(&(row as u32), |(row, _)| *row)
            .map(|at| &self.unconverted[at].1)
        {
            Ok(UnconvertedValue::Cell(Kind::Json, text)) => text.clone(),
            Ok(UnconvertedValue::Cell(Kind::Number | Kind::Float, text))
                if text.ends_with(|c: char| c.is_ascii_digit()) =>
            {
                text.clone()
            }
            Ok(UnconvertedValue::Cell(_, text) | UnconvertedValue::Invalid(_, text)) => quoted(text),
            Ok(UnconvertedValue::Bytes(_, bytes)) => reader::of_bytes(bytes),
            Err(_) => ingestia_common::cast::json(&self.values, row, reader::of_bytes),
        }
    }
}

/// One value that a driver has decoded.
pub(super) enum Value<'a> {
    Null,
    Boolean(bool),
    /// Also used for dates and timestamps, as days and microseconds since 1970.
    Integer(i64),
    Float(f64),
    /// The unscaled value, at the field's scale.
    Decimal(i128),
    Text(&'a str),
    Bytes(&'a [u8]),
    List(Vec<Value<'a>>),
    Unconverted(UnconvertedValue),
}

impl<'a> Value<'a> {
    pub fn text(bytes: &'a [u8]) -> Self {
        simdutf8::basic::from_utf8(bytes).map_or_else(
            |_| Self::Unconverted(UnconvertedValue::Bytes(CastError::Garbled, bytes.to_vec())),
            Self::Text,
        )
    }

    pub fn invalid(cast_error: CastError, text: impl Into<String>) -> Self {
        Self::Unconverted(UnconvertedValue::Invalid(cast_error, text.into()))
    }

    pub fn cell(kind: Kind, text: impl Into<String>) -> Self {
        Self::Unconverted(UnconvertedValue::Cell(kind, text.into()))
    }
}

pub(super) struct Builder {
    data_type: DataType,
    values: Values,
    rows: u32,
    unconverted: Vec<(u32, UnconvertedValue)>,
}

/// The Arrow builder for each type of column.
pub enum Values {
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder),
    Text(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    List(Box<Builder>, Vec<usize>, NullBufferBuilder),
}

impl Builder {
    pub fn new(data_type: &DataType, rows: usize) -> Self {
        let values = match data_type {
            DataType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            DataType::Float | DataType::Double => Values::Float(Float64Builder::with_capacity(rows)),
            DataType::Decimal { .. } => {
                Values::Decimal(Decimal128Builder::with_capacity(rows).with_data_type(to_arrow(data_type)))
            }
            DataType::Binary => Values::Bytes(BinaryViewBuilder::with_capacity(rows)),
            DataType::Array(item) => {
                Values::List(Box::new(Self::new(item, rows)), Vec::new(), NullBufferBuilder::new(rows))
            }
            _ if data_type.is_integer() || data_type.is_time() => {
                Values::Integer(Int64Builder::with_capacity(rows))
            }
            _ => Values::Text(StringViewBuilder::with_capacity(rows)),
        };
        Self { data_type: data_type.clone(), values, rows: 0, unconverted: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value) -> Result<()> {
        match (&mut self.values, value) {
            (Values::Integer(values), Value::Integer(value)) => values.append_value(value),
            (Values::Decimal(values), Value::Decimal(value)) => values.append_value(value),
            (Values::Text(values), Value::Text(value)) => values.append_value(value),
            (Values::Float(values), Value::Float(value)) => values.append_value(value),
            (Values::Boolean(values), Value::Boolean(value)) => values.append_value(value),
            (Values::Bytes(values), Value::Bytes(value)) => values.append_value(value),
            (_, other) => self.push_other(other)?,
        }
        self.rows += 1;
        Ok(())
    }

    fn push_other(&mut self, value: Value) -> Result<()> {
        match (&mut self.values, value) {
            (Values::List(items, lengths, nulls), Value::List(values)) => {
                lengths.push(values.len());
                nulls.append_non_null();
                return values.into_iter().try_for_each(|value| items.push(value));
            }
            (_, Value::Unconverted(unconverted_value)) => {
                self.unconverted.push((self.rows, unconverted_value))
            }
            (_, Value::Null) => {}
            _ => {
                return Err(Error::internal(format!("a database sent another type than {}", self.data_type)));
            }
        }
        match &mut self.values {
            Values::Boolean(values) => values.append_null(),
            Values::Integer(values) => values.append_null(),
            Values::Float(values) => values.append_null(),
            Values::Decimal(values) => values.append_null(),
            Values::Text(values) => values.append_null(),
            Values::Bytes(values) => values.append_null(),
            Values::List(_, lengths, nulls) => {
                lengths.push(0);
                nulls.append_null();
            }
        }
        Ok(())
    }

    /// The casts here are lossless: they only narrow values back to their source type.
    pub fn finish(self) -> Result<Column> {
        let values: ArrayRef = match self.values {
            Values::Boolean(mut values) => Arc::new(values.finish()),
            Values::Integer(mut values) if self.data_type == DataType::Date => {
                cast(&values.finish(), &Arrow::Int32)?
            }
            Values::Integer(mut values) => Arc::new(values.finish()),
            Values::Float(mut values) => Arc::new(values.finish()),
            Values::Decimal(mut values) => Arc::new(values.finish()),
            Values::Text(mut values) => Arc::new(values.finish()),
            Values::Bytes(mut values) => Arc::new(values.finish()),
            Values::List(items, lengths, mut nulls) => {
                let items = items.finish()?.values;
                let field = Arc::new(ArrowField::new_list_field(items.data_type().clone(), true));
                Arc::new(ListArray::try_new(
                    field,
                    OffsetBuffer::from_lengths(lengths),
                    items,
                    nulls.finish(),
                )?)
            }
        };
        Ok(Column { values: cast(&values, &to_arrow(&self.data_type))?, unconverted: self.unconverted })
    }
}

/// Builds a block from rows that are decoded as they arrive.
pub struct Rows {
    builders: Vec<Builder>,
    rows: usize,
    bytes: usize,
}

impl Rows {
    pub fn new<'a>(fields: impl Iterator<Item = &'a Field>) -> Self {
        Self { builders: fields.map(|field| Builder::new(&field.data_type, 0)).collect(), rows: 0, bytes: 0 }
    }

    /// Appends a row. `value` is called with the index of each field in turn.
    pub fn push<'a>(&mut self, mut value: impl FnMut(usize) -> Result<Value<'a>>) -> Result<()> {
        for (at, builder) in self.builders.iter_mut().enumerate() {
            let value = value(at)?;
            self.bytes += 8 + match &value {
                Value::Text(text) => text.len(),
                Value::Bytes(bytes) => bytes.len(),
                Value::Unconverted(UnconvertedValue::Cell(_, text) | UnconvertedValue::Invalid(_, text)) => {
                    32 + text.len()
                }
                Value::Unconverted(UnconvertedValue::Bytes(_, bytes)) => 32 + bytes.len(),
                _ => 0,
            };
            builder.push(value)?;
        }
        self.rows += 1;
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.rows
    }

    pub fn into_block(self) -> Block {
        Block {
            rows: self.rows,
            decode: Box::new(|| self.builders.into_iter().map(Builder::finish).collect()),
        }
    }
}
