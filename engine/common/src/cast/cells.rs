//! Builds a typed column from the cells of text formats.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, PrimitiveArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use ingestia_core::text::{CastError, Cell, Kind, json};
use ingestia_core::types::DataType;

use super::arrow_types::to_arrow;
use super::scalars::{ScalarParser, boolean, string};
use super::strings::Blocks;
use super::{CastResult, ParseOptions, nested};
use crate::error::Result;

/// Builds a typed array from slices of cells, so that it dispatches on the type only once for each slice.
pub struct Builder<'a> {
    to: &'a DataType,
    options: &'a ParseOptions,
    scalars: ScalarParser<'a>,
    tracker: NullTracker<'a>,
    values: Values,
}

/// The values of a [`Builder`] so far, in the buffer of the target type.
pub enum Values {
    Boolean(Vec<bool>),
    TinyInt(Vec<i8>),
    SmallInt(Vec<i16>),
    Int(Vec<i32>),
    BigInt(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal {
        values: Vec<i128>,
        scale: u8,
        limit: u128,
    },
    Date(Vec<i32>),
    Timestamp(Vec<i64>),
    TimestampNtz(Vec<i64>),
    Views(Vec<u128>, Blocks),
    /// The spans of validated JSON texts in one string. They are parsed in `finish`.
    Nested(Vec<Range<usize>>, String),
}

/// Tracks the rows that are NULL or have a cast error.
struct NullTracker<'a> {
    null_values: &'a [String],
    /// Whether surrounding spaces are ignored and empty text is NULL, as in a column that is not a string.
    trims: bool,
    nulls: Vec<u32>,
    errors: Vec<(u32, CastError)>,
}

pub fn from_cells(cells: &[Cell], to: &DataType, options: &ParseOptions) -> Result<CastResult> {
    let mut builder = Builder::new(to, options, Buffer::default(), cells.len());
    builder.extend(cells);
    builder.finish()
}

impl<'a> Builder<'a> {
    /// Strings that lie in `source` are not copied.
    pub fn new(to: &'a DataType, options: &'a ParseOptions, source: Buffer, rows: usize) -> Self {
        let values = match *to {
            DataType::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            DataType::TinyInt => Values::TinyInt(Vec::with_capacity(rows)),
            DataType::SmallInt => Values::SmallInt(Vec::with_capacity(rows)),
            DataType::Int => Values::Int(Vec::with_capacity(rows)),
            DataType::BigInt => Values::BigInt(Vec::with_capacity(rows)),
            DataType::Float => Values::Float(Vec::with_capacity(rows)),
            DataType::Double => Values::Double(Vec::with_capacity(rows)),
            DataType::Decimal { precision, scale } => Values::Decimal {
                values: Vec::with_capacity(rows),
                scale,
                limit: 10_u128.pow(precision.into()),
            },
            DataType::Date => Values::Date(Vec::with_capacity(rows)),
            DataType::Timestamp => Values::Timestamp(Vec::with_capacity(rows)),
            DataType::TimestampNtz => Values::TimestampNtz(Vec::with_capacity(rows)),
            DataType::String | DataType::Binary => {
                Values::Views(Vec::with_capacity(rows), Blocks::new(source))
            }
            DataType::Array(_) | DataType::Map(..) | DataType::Struct(_) => {
                Values::Nested(Vec::with_capacity(rows), String::new())
            }
        };
        let tracker = NullTracker {
            null_values: options.null_values.as_deref().unwrap_or_default(),
            trims: options.null_values.is_some() && *to != DataType::String,
            nulls: Vec::new(),
            errors: Vec::new(),
        };
        Self { to, options, scalars: ScalarParser::new(options), tracker, values }
    }

    pub fn extend(&mut self, cells: &[Cell]) {
        let Self { scalars, tracker, .. } = self;
        match &mut self.values {
            Values::Boolean(values) => tracker.fill(values, cells, boolean),
            Values::TinyInt(values) => tracker.fill(values, cells, |cell| scalars.integer(cell)),
            Values::SmallInt(values) => tracker.fill(values, cells, |cell| scalars.integer(cell)),
            Values::Int(values) => tracker.fill(values, cells, |cell| scalars.integer(cell)),
            Values::BigInt(values) => tracker.fill(values, cells, |cell| scalars.integer(cell)),
            Values::Float(values) => tracker.fill(values, cells, |cell| scalars.float(cell)),
            Values::Double(values) => tracker.fill(values, cells, |cell| scalars.float(cell)),
            Values::Decimal { values, scale, limit } => {
                tracker.fill(values, cells, |cell| scalars.decimal(cell, *scale, *limit));
            }
            Values::Date(values) => tracker.fill(values, cells, |cell| scalars.date(cell)),
            Values::Timestamp(values) => tracker.fill(values, cells, |cell| scalars.timestamp(cell)),
            Values::TimestampNtz(values) => tracker.fill(values, cells, |cell| scalars.timestamp_ntz(cell)),
            Values::Views(views, blocks) => tracker.fill(views, cells, |cell| match cell.kind {
                Kind::Text => Ok(blocks.view(cell.text)),
                _ => string(cell).map(|text| blocks.view(&text)),
            }),
            Values::Nested(spans, all) => tracker.fill(spans, cells, |cell| {
                let start = all.len();
                let text = string(cell)?;
                let value = if cell.kind == Kind::Json { Ok(cell) } else { json::value(&text) };
                match value.map_err(|_| CastError::NotJson)? {
                    Cell { kind: Kind::Json, text } => all.push_str(text),
                    Cell { kind: Kind::Null, .. } => {}
                    _ => return Err(CastError::WrongKind),
                }
                Ok(start..all.len())
            }),
        }
    }

    pub fn finish(self) -> Result<CastResult> {
        let Self { to, tracker, .. } = self;
        let array: ArrayRef = match self.values {
            Values::Boolean(values) => {
                let nulls = tracker.mask(values.len());
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            Values::TinyInt(values) => tracker.primitive::<Int8Type>(values, to),
            Values::SmallInt(values) => tracker.primitive::<Int16Type>(values, to),
            Values::Int(values) => tracker.primitive::<Int32Type>(values, to),
            Values::BigInt(values) => tracker.primitive::<Int64Type>(values, to),
            Values::Float(values) => tracker.primitive::<Float32Type>(values, to),
            Values::Double(values) => tracker.primitive::<Float64Type>(values, to),
            Values::Decimal { values, .. } => tracker.primitive::<Decimal128Type>(values, to),
            Values::Date(values) => tracker.primitive::<Date32Type>(values, to),
            Values::Timestamp(values) | Values::TimestampNtz(values) => {
                tracker.primitive::<TimestampMicrosecondType>(values, to)
            }
            Values::Views(views, blocks) => {
                let nulls = tracker.mask(views.len());
                // SAFETY: `extend` takes each view from these blocks, or leaves it zero.
                let strings = unsafe { blocks.finish(views, nulls) };
                if *to == DataType::Binary { Arc::new(strings.to_binary_view()) } else { Arc::new(strings) }
            }
            Values::Nested(spans, all) => {
                let texts: Vec<_> = spans.into_iter().map(|span| &all[span]).collect();
                return nested::from_json(&texts, tracker.errors, to, self.options);
            }
        };
        Ok(CastResult {
            errors: tracker.errors,
            marks: self.scalars.numbers.marks(),
            ..CastResult::without_errors(array)
        })
    }
}

impl NullTracker<'_> {
    #[inline(never)]
    fn fill<'c, T: Default>(
        &mut self,
        values: &mut Vec<T>,
        cells: &[Cell<'c>],
        mut read: impl FnMut(Cell<'c>) -> Result<T, CastError>,
    ) {
        let any_listed = !self.null_values.is_empty();
        let first = values.len() as u32;
        values.extend(cells.iter().enumerate().map(|(at, &cell)| {
            if (cell.text.is_empty() || any_listed) && self.is_null(cell) {
                self.nulls.push(first + at as u32);
                return T::default();
            }
            read(cell).unwrap_or_else(|error| {
                self.reject(first + at as u32, cell, error);
                T::default()
            })
        }));
    }

    #[cold]
    fn reject(&mut self, row: u32, cell: Cell, error: CastError) {
        let is_word = self.trims
            && matches!(error, CastError::NotNumber | CastError::NotDate | CastError::NotInFormat)
            && !cell.text.chars().any(char::is_numeric);
        self.errors.push((row, if is_word { CastError::NoDigits } else { error }));
    }

    #[inline]
    fn is_null(&self, cell: Cell) -> bool {
        if cell.kind == Kind::Null || (self.trims && cell.text.is_empty()) {
            return true;
        }
        let unescaped = (cell.kind == Kind::Escaped).then(|| cell.show()).flatten();
        let text = unescaped.as_deref().unwrap_or(cell.text);
        let trimmed = if self.trims { text.trim_ascii() } else { text };
        let is_same_float = |null: &str| cell.kind == Kind::Float && null.parse::<f64>() == text.parse();
        self.null_values.iter().any(|null| null == text || null == trimmed || is_same_float(null))
    }

    fn mask(&self, rows: usize) -> Option<NullBuffer> {
        let null_rows = self.nulls.iter().chain(self.errors.iter().map(|(row, _)| row));
        with_nulls(None, rows, null_rows.copied())
    }

    fn primitive<T: ArrowPrimitiveType>(&self, values: Vec<T::Native>, to: &DataType) -> ArrayRef {
        let nulls = self.mask(values.len());
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(to_arrow(to)))
    }
}

/// Returns `nulls` with the rows in `more` also set to NULL.
pub(super) fn with_nulls(
    nulls: Option<&NullBuffer>,
    rows: usize,
    more: impl Iterator<Item = u32>,
) -> Option<NullBuffer> {
    let mut more = more.peekable();
    if more.peek().is_none() {
        return nulls.cloned();
    }
    let mut valid = BooleanBufferBuilder::new(rows);
    match nulls {
        Some(nulls) => valid.append_buffer(nulls.inner()),
        None => valid.append_n(rows, true),
    }
    more.for_each(|row| valid.set_bit(row as usize, false));
    Some(valid.finish().into())
}
