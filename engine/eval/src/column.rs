//! The result of a step, and typed access to its rows for kernels.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Datum, Decimal128Array, Float64Array,
    Int64Array, StringViewArray, UInt32Array, make_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::{ArrowNativeType, DataType as Arrow};
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::Value;
use ingestia_core::types::DataType;

/// An array or a scalar with its logical type, like DataFusion's `ColumnarValue`.
#[derive(Clone)]
pub(super) struct Column {
    pub array: ArrayRef,
    pub data_type: DataType,
    /// The array has one element, which stands for every row.
    pub constant: bool,
}

impl Column {
    pub fn constant(value: &Value, data_type: &DataType) -> Result<Self> {
        let array: ArrayRef = match value {
            Value::Null => new_null_array(&to_arrow(data_type), 1),
            Value::Boolean(value) => Arc::new(BooleanArray::from(vec![*value])),
            Value::Integer(value) => Arc::new(Int64Array::from(vec![*value])),
            Value::Float(value) => Arc::new(Float64Array::from(vec![*value])),
            Value::Decimal(value) => Arc::new(Decimal128Array::from(vec![*value])),
            Value::Text(value) => Arc::new(StringViewArray::from_iter_values([value])),
            Value::Bytes(value) => Arc::new(BinaryViewArray::from_iter_values([value])),
        };
        Ok(Self { array: stored_as(array, data_type)?, data_type: data_type.clone(), constant: true })
    }

    /// Returns the array index of a row's value.
    pub fn position(&self, row: usize) -> usize {
        if self.constant { 0 } else { row }
    }

    /// Returns an array of `rows` elements, repeating a constant.
    pub fn expanded(&self, rows: usize) -> Result<ArrayRef> {
        if self.constant {
            Ok(take(&self.array, &UInt32Array::from(vec![0; rows]), None)?)
        } else {
            Ok(self.array.clone())
        }
    }

    /// Returns the subset of `rows` in which this column is not NULL.
    pub fn valid_among(&self, rows: &BooleanBuffer) -> BooleanBuffer {
        match self.array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => rows.clone(),
            Some(_) if self.constant => BooleanBuffer::new_unset(rows.len()),
            Some(nulls) => rows & nulls.inner(),
        }
    }

    /// The text of a constant that is not NULL.
    pub fn text(&self) -> Option<&str> {
        self.array.as_string_view_opt().filter(|_| self.constant)?.iter().next()?
    }

    pub fn reader<'a, T: Input<'a>>(&'a self) -> Result<impl Fn(usize) -> T + use<'a, T>> {
        let read = T::reader(&self.array)
            .ok_or_else(|| Error::internal(format!("a function got a {}", self.data_type)))?;
        let mask = if self.constant { 0 } else { usize::MAX };
        Ok(move |row: usize| read(row & mask))
    }

    /// The elements of an array, the fields of a struct, or the keys and values of a map.
    pub fn children(&self) -> Vec<Self> {
        let child = |array: &ArrayRef, data_type: &DataType| Self {
            array: Arc::clone(array),
            data_type: data_type.clone(),
            constant: false,
        };
        match &self.data_type {
            DataType::Array(item) => vec![child(self.array.as_list::<i32>().values(), item)],
            DataType::Map(key, value) => {
                vec![child(self.array.as_map().keys(), key), child(self.array.as_map().values(), value)]
            }
            DataType::Struct(fields) => self
                .array
                .as_struct()
                .columns()
                .iter()
                .zip(fields)
                .map(|(array, (_, field))| child(array, field))
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn child(&self, index: usize) -> Result<Self> {
        self.children()
            .into_iter()
            .nth(index)
            .ok_or_else(|| Error::internal(format!("{} has no such part", self.data_type)))
    }
}

impl Datum for Column {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.constant)
    }
}

/// Converts an array to the Arrow type of `data_type` without changing its numbers, which must fit.
pub(super) fn stored_as(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let target = to_arrow(data_type);
    Ok(match array.data_type() {
        own if *own == target => array,
        own if own.primitive_width() != target.primitive_width() => cast(&array, &target)?,
        _ => make_array(array.to_data().into_builder().data_type(target).build()?),
    })
}

/// A value that a kernel can read from a row. Integers, dates and timestamps are read as `i64`, and floats as `f64`.
pub trait Input<'a>: Sized + 'a {
    /// Whether the kernel also receives the rows that are NULL.
    const TAKES_NULL: bool = false;

    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a>;
}

fn values<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn widened<T: ArrowNativeType + Into<W>, W: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<W> {
    values::<T>(array).iter().map(|value| (*value).into()).collect()
}

fn integers(array: &dyn Array) -> Option<ScalarBuffer<i64>> {
    Some(match array.data_type() {
        Arrow::Int8 => widened::<i8, _>(array),
        Arrow::Int16 => widened::<i16, _>(array),
        Arrow::Int32 | Arrow::Date32 => widened::<i32, _>(array),
        Arrow::Int64 | Arrow::Timestamp(..) => values(array),
        _ => return None,
    })
}

impl<'a> Input<'a> for i64 {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        integers(array).map(|values| move |row: usize| values[row])
    }
}

/// A decimal, unscaled, or any integer.
impl<'a> Input<'a> for i128 {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        let values: ScalarBuffer<Self> = match array.data_type() {
            Arrow::Decimal128(..) => values(array),
            _ => integers(array)?.iter().map(|value| Self::from(*value)).collect(),
        };
        Some(move |row: usize| values[row])
    }
}

impl<'a> Input<'a> for f64 {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        let values = match array.data_type() {
            Arrow::Float32 => widened::<f32, Self>(array),
            Arrow::Float64 => values(array),
            _ => return None,
        };
        Some(move |row: usize| values[row])
    }
}

impl<'a> Input<'a> for bool {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        array.as_boolean_opt().map(|array| move |row| array.value(row))
    }
}

impl<'a> Input<'a> for &'a str {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        array.as_string_view_opt().map(|array| move |row| array.value(row))
    }
}

impl<'a> Input<'a> for &'a [u8] {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        array.as_binary_view_opt().map(|array| move |row| array.value(row))
    }
}

/// The index range of an array's or map's elements in its [children](Column::children).
impl<'a> Input<'a> for Range<usize> {
    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        let offsets = array
            .as_list_opt::<i32>()
            .map(|list| list.offsets())
            .or_else(|| Some(array.as_map_opt()?.offsets()))?;
        Some(move |row: usize| offsets[row] as usize..offsets[row + 1] as usize)
    }
}

/// Any value, of which only its presence matters.
impl<'a> Input<'a> for () {
    fn reader(_: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        Some(|_| ())
    }
}

impl<'a, T: Input<'a>> Input<'a> for Option<T> {
    const TAKES_NULL: bool = true;

    fn reader(array: &'a dyn Array) -> Option<impl Fn(usize) -> Self + 'a> {
        let nulls = array.nulls();
        T::reader(array)
            .map(|read| move |row| nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| read(row)))
    }
}
