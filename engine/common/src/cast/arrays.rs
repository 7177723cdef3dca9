//! Casts Arrow arrays of any type. Arrow's own casts round and wrap, so they are used here only to change layouts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType as Arrow, Date32Type, Decimal128Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use ingestia_core::text::{
    CastError, Cell, Kind, MICROS_PER_DAY, TimeParser, check_day, check_micros, rescale,
};
use ingestia_core::types::DataType;

use super::arrow_types::to_arrow;
use super::cells::{from_cells, with_nulls};
use super::scalars::ScalarParser;
use super::{CastResult, ParseOptions, nested, show};
use crate::error::Result;

pub fn from_array(values: &ArrayRef, to: &DataType, options: &ParseOptions) -> Result<CastResult> {
    let from = values.data_type();
    let exact = to_arrow(to);
    let any_listed = options.null_values.as_ref().is_some_and(|listed| !listed.is_empty());
    let is_exact_number = to.is_integer() || matches!(to, DataType::Decimal { .. });
    let is_time = matches!(to, DataType::Date | DataType::Timestamp | DataType::TimestampNtz);
    let change_layout = || Ok(CastResult::without_errors(cast(values, &exact)?));
    match from {
        Arrow::Null => Ok(CastResult::without_errors(new_null_array(&exact, values.len()))),
        Arrow::Dictionary(_, inner) => from_array(&cast(values, inner)?, to, options),
        Arrow::RunEndEncoded(_, inner) => from_array(&cast(values, inner.data_type())?, to, options),
        _ if from.is_nested() => nested::from_array(values, to, options),
        _ if from.is_string() && *to == DataType::String && !any_listed => change_layout(),
        _ if from.is_string() => {
            let strings = cast(values, &Arrow::Utf8View)?;
            let cells = strings.as_string_view().iter().map(|text| cell(Kind::Text, text));
            from_cells(&Vec::from_iter(cells), to, options)
        }
        _ if from.is_binary() && *to == DataType::Binary => change_layout(),
        _ if from.is_binary() => {
            let bytes = cast(values, &Arrow::BinaryView)?;
            let cells =
                bytes.as_binary_view().iter().map(|bytes| match bytes.map(str::from_utf8).transpose() {
                    Ok(text) => cell(Kind::Text, text),
                    Err(_) => Cell::new(Kind::Garbled, "?"),
                });
            from_cells(&Vec::from_iter(cells), to, options)
        }
        _ if from.is_numeric() && lists_a_number(options) => through_text(values, to, options),
        Arrow::Timestamp(..) | Arrow::Date32 | Arrow::Date64 if is_time => from_time(values, to, options),
        Arrow::Decimal32(precision, scale) | Arrow::Decimal64(precision, scale) => {
            from_array(&cast(values, &Arrow::Decimal128(*precision, *scale))?, to, options)
        }
        Arrow::Decimal128(_, scale) if is_exact_number => Ok(from_decimal(values.as_primitive(), *scale, to)),
        _ if *from == exact => Ok(CastResult::without_errors(values.clone())),
        _ if from.is_integer() && *to == DataType::String => change_layout(),
        _ if from.is_integer() && is_exact_number => {
            Ok(from_decimal(cast(values, &Arrow::Decimal128(38, 0))?.as_primitive(), 0, to))
        }
        Arrow::Float16 => from_array(&cast(values, &Arrow::Float32)?, to, options),
        Arrow::Float32 if *to == DataType::Double => change_layout(),
        Arrow::Float64 if is_exact_number => Ok(from_double(values.as_primitive(), to, options)),
        _ => through_text(values, to, options),
    }
}

/// The fallback cast: formats each value exactly, and parses the text as a cell.
pub(super) fn through_text(values: &ArrayRef, to: &DataType, options: &ParseOptions) -> Result<CastResult> {
    let kind = match values.data_type() {
        Arrow::Boolean => Kind::Boolean,
        from if from.is_floating() => Kind::Float,
        from if from.is_numeric() => Kind::Number,
        from if from.is_nested() => Kind::Json,
        _ => Kind::Temporal,
    };
    let texts: Vec<_> = (0..values.len()).map(|row| show::text(values, row)).collect();
    from_cells(&Vec::from_iter(texts.iter().map(|text| cell(kind, text.as_deref()))), to, options)
}

fn cell(kind: Kind, text: Option<&str>) -> Cell<'_> {
    text.map_or(Cell::NULL, |text| Cell::new(kind, text))
}

/// Whether `null_values` holds a number, such as -999.
fn lists_a_number(options: &ParseOptions) -> bool {
    options.null_values.iter().flatten().any(|null| null.parse::<f64>().is_ok())
}

fn from_decimal(values: &PrimitiveArray<Decimal128Type>, scale: i8, to: &DataType) -> CastResult {
    let shift = i64::from(scale_of(to)) - i64::from(scale);
    exact_numbers(values, to, |value| rescale(value, shift))
}

fn from_double(values: &PrimitiveArray<Float64Type>, to: &DataType, options: &ParseOptions) -> CastResult {
    let scale = scale_of(to);
    let mut scalars = ScalarParser::new(options);
    let power = 10_u128.pow(scale.into()) as f64;
    exact_numbers(values, to, |value| {
        // Up to 15 digits and a power of 22, the division is exact enough to prove the digits right.
        let scaled = (value * power).round();
        if scale <= 22 && scaled.abs() < 1e15 && scaled / power == value {
            return Ok(i128::from(scaled as i64));
        }
        let text = show::float(value);
        let cell = Cell::new(Kind::Float, &text);
        if to.is_integer() { scalars.integer(cell) } else { scalars.decimal(cell, scale, u128::MAX) }
    })
}

fn scale_of(to: &DataType) -> u8 {
    if let DataType::Decimal { scale, .. } = to { *scale } else { 0 }
}

/// Builds an array of the integer or decimal type `to`. `scaled` returns each value at the scale of that type.
fn exact_numbers<F: ArrowPrimitiveType>(
    values: &PrimitiveArray<F>,
    to: &DataType,
    mut scaled: impl FnMut(F::Native) -> Result<i128, CastError>,
) -> CastResult {
    fn narrow<T: TryFrom<i128>>(value: Result<i128, CastError>) -> Result<T, CastError> {
        T::try_from(value?).map_err(|_| CastError::OutOfRange)
    }
    match *to {
        DataType::TinyInt => map::<F, Int8Type>(values, to, |value| narrow(scaled(value))),
        DataType::SmallInt => map::<F, Int16Type>(values, to, |value| narrow(scaled(value))),
        DataType::Int => map::<F, Int32Type>(values, to, |value| narrow(scaled(value))),
        DataType::Decimal { precision, .. } => {
            let limit = 10_u128.pow(precision.into());
            map::<F, Decimal128Type>(values, to, |value| {
                Some(scaled(value)?).filter(|value| value.unsigned_abs() < limit).ok_or(CastError::OutOfRange)
            })
        }
        _ => map::<F, Int64Type>(values, to, |value| narrow(scaled(value))),
    }
}

fn from_time(
    values: &ArrayRef,
    to: &DataType,
    ParseOptions { times, drops_nanos, .. }: &ParseOptions,
) -> Result<CastResult> {
    let (micros_per_unit, is_instant) = match values.data_type() {
        Arrow::Date32 if *to == DataType::Date => {
            return Ok(map::<Date32Type, Date32Type>(values.as_primitive(), to, |day| check_day(day.into())));
        }
        Arrow::Date32 => (Some(MICROS_PER_DAY), false),
        Arrow::Timestamp(TimeUnit::Second, zone) => (Some(1_000_000), zone.is_some()),
        Arrow::Timestamp(TimeUnit::Millisecond, zone) => (Some(1000), zone.is_some()),
        Arrow::Timestamp(TimeUnit::Microsecond, zone) => (Some(1), zone.is_some()),
        Arrow::Timestamp(TimeUnit::Nanosecond, zone) => (None, zone.is_some()),
        _ => (Some(1000), false),
    };
    let micros = |units: i64| match micros_per_unit {
        Some(factor) => check_micros(units.saturating_mul(factor)),
        None if units % 1000 == 0 || *drops_nanos => Ok(units.div_euclid(1000)),
        None => Err(CastError::SubMicrosecond),
    };
    let local = |units| if is_instant { times.local(micros(units)?) } else { micros(units) };
    let instant = |units| if is_instant { micros(units) } else { times.instant(micros(units)?) };
    let units = cast(values, &Arrow::Int64)?;
    let units = units.as_primitive::<Int64Type>();
    Ok(match to {
        DataType::Date => map::<_, Date32Type>(units, to, |units| TimeParser::day(local(units)?)),
        DataType::Timestamp => map::<_, TimestampMicrosecondType>(units, to, instant),
        _ => map::<_, TimestampMicrosecondType>(units, to, local),
    })
}

fn map<F: ArrowPrimitiveType, T: ArrowPrimitiveType>(
    values: &PrimitiveArray<F>,
    to: &DataType,
    mut convert: impl FnMut(F::Native) -> Result<T::Native, CastError>,
) -> CastResult {
    let mut errors = Vec::new();
    let converted = values.values().iter().enumerate().map(|(row, &value)| {
        convert(value).unwrap_or_else(|error| {
            errors.extend(values.is_valid(row).then_some((row as u32, error)));
            T::Native::default()
        })
    });
    let converted = converted.collect();
    let nulls = with_nulls(values.nulls(), values.len(), errors.iter().map(|(row, _)| *row));
    let array = PrimitiveArray::<T>::new(converted, nulls).with_data_type(to_arrow(to));
    CastResult { errors, ..CastResult::without_errors(Arc::new(array)) }
}
