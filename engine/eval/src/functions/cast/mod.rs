//! Spark's casts in ANSI mode. This file has the casts between scalar types, and `nested` has the others.

mod nested;

use arrow::array::{ArrayRef, new_null_array};
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::op::{Rounding, TimeUnit};
use ingestia_core::expr::value::{
    date_text, decimal_text, double_text, float_text, parse_boolean, parse_date, parse_decimal, parse_float,
    parse_integer, parse_timestamp, timestamp_text,
};
use ingestia_core::types::DataType;
use ingestia_core::types::DataType::{Binary, Boolean, Date, Decimal, Double, Float, Timestamp};

use super::decimal::{scale_of, shifted, to_double, truncated};
use super::time::OUT_OF_CALENDAR;
use crate::call::{Call, OVERFLOW, RowResult, Stop};
use crate::column::stored_as;

const SECOND: i64 = TimeUnit::Second.size();
const DAY: i64 = TimeUnit::Day.size();

pub(super) fn run(call: &mut Call<'_>) -> Result<ArrayRef> {
    let value = call.arg(0)?;
    let to = call.data_type;
    let from = &value.data_type;
    match (from, to) {
        _ if from == to => value.expanded(call.rows()),
        // This also casts an untyped NULL to any type.
        _ if value.valid_among(&call.selection).count_set_bits() == 0 => {
            Ok(new_null_array(&to_arrow(to), call.rows()))
        }
        _ if from.is_nested() => nested::run(call),
        (DataType::String, _) => from_text(call),
        (_, DataType::String) => to_text(call, from),
        _ if from.is_time() => from_time(call, from),
        _ if from.is_float() => from_float(call),
        (Decimal { precision, scale }, Decimal { precision: wider, scale: same })
            if scale == same && precision < wider =>
        {
            stored_as(value.expanded(call.rows())?, to)
        }
        (Boolean, Decimal { scale, .. }) => {
            call.map(|truth: bool| shifted(truth.into(), (*scale).into(), Rounding::HalfUp))
        }
        _ if *from == Boolean || (from.is_integer() && to.is_float()) => {
            Ok(arrow::compute::cast(&value.expanded(call.rows())?, &to_arrow(to))?)
        }
        _ if from.is_integer() && to.is_integer() => call.map(|integer: i64| Ok(integer)),
        _ => from_exact(call, scale_of(from)),
    }
}

fn impossible(call: &Call<'_>) -> Result<ArrayRef> {
    Err(Error::internal(format!("no cast from {} to {}", call.arg(0)?.data_type, call.data_type)))
}

fn from_text(call: &mut Call<'_>) -> Result<ArrayRef> {
    const NO_NUMBER: Stop = Stop::Raise("the text is not a number that the type holds");
    const NO_TIME: Stop = Stop::Raise("the text is not a date or time such as 2024-01-31 13:45:00");
    match call.data_type {
        Boolean => {
            call.map(|text: &str| parse_boolean(text).ok_or(Stop::Raise("the text is not true or false")))
        }
        Binary => call.map(|text| Ok(str::as_bytes(text))),
        Float => call.map(|text: &str| parse_float::<f32>(text).map(f64::from).ok_or(NO_NUMBER)),
        Double => call.map(|text: &str| parse_float::<f64>(text).ok_or(NO_NUMBER)),
        Decimal { scale, .. } => call.map(|text: &str| parse_decimal(text, *scale).ok_or(NO_NUMBER)),
        Date => call.map(|text: &str| parse_date(text).map(i64::from).ok_or(NO_TIME)),
        to if to.is_time() => call.map(|text: &str| parse_timestamp(text, *to == Timestamp).ok_or(NO_TIME)),
        to if to.is_integer() => {
            call.map(|text: &str| parse_integer(text).ok_or(Stop::Raise("the text is not a whole number")))
        }
        _ => impossible(call),
    }
}

fn to_text(call: &mut Call<'_>, from: &DataType) -> Result<ArrayRef> {
    match from {
        Boolean => call.map(|truth: bool| Ok(if truth { "true" } else { "false" })),
        Binary => call.map(|bytes| str::from_utf8(bytes).map_err(|_| Stop::Raise("the bytes are not UTF-8"))),
        Float => call.map(|float: f64| Ok(float_text(float as f32))),
        Double => call.map(|double| Ok(double_text(double))),
        Decimal { scale, .. } => call.map(|unscaled| Ok(decimal_text(unscaled, *scale))),
        Date => call.map(|days: i64| date_text(days as i32).ok_or(OUT_OF_CALENDAR)),
        _ if from.is_time() => call.map(|micros| timestamp_text(micros).ok_or(OUT_OF_CALENDAR)),
        _ => Ok(arrow::compute::cast(&call.arg(0)?.expanded(call.rows())?, &to_arrow(call.data_type))?),
    }
}

fn from_time(call: &mut Call<'_>, from: &DataType) -> Result<ArrayRef> {
    let seconds = |micros: i64| micros as f64 / SECOND as f64;
    match call.data_type {
        _ if *from == Date => call.map(|days: i64| days.checked_mul(DAY).ok_or(OUT_OF_CALENDAR)),
        Date => call.map(|micros: i64| Ok(micros.div_euclid(DAY))),
        Decimal { scale, .. } => call.map(|micros| float_to_decimal(seconds(micros), *scale)),
        to if to.is_time() => stored_as(call.arg(0)?.expanded(call.rows())?, to),
        to if to.is_float() => call.map(|micros| Ok(seconds(micros))),
        _ => call.map(|micros: i64| Ok(micros.div_euclid(SECOND))),
    }
}

fn from_float(call: &mut Call<'_>) -> Result<ArrayRef> {
    let whole = |float: f64| (float.abs() <= i64::MAX as f64).then_some(float as i64).ok_or(OVERFLOW);
    match call.data_type {
        Boolean => call.map(|float: f64| Ok(float != 0.0)),
        Float | Double => call.map(|float: f64| Ok(float)),
        Decimal { scale, .. } => call.map(|float| float_to_decimal(float, *scale)),
        Timestamp => call.map(|seconds: f64| whole(seconds * SECOND as f64)),
        to if to.is_integer() => call.map(whole),
        _ => impossible(call),
    }
}

/// Converts the double's shortest decimal form. NaN and the infinities become NULL even in ANSI mode.
fn float_to_decimal(float: f64, scale: u8) -> RowResult<i128> {
    if float.is_finite() {
        parse_decimal(&format!("{float:e}"), scale).ok_or(OVERFLOW)
    } else {
        Err(Stop::Null)
    }
}

/// Casts from a decimal, or from an integer as a decimal of scale 0.
fn from_exact(call: &mut Call<'_>, scale: i32) -> Result<ArrayRef> {
    match call.data_type {
        Boolean => call.map(|unscaled: i128| Ok(unscaled != 0)),
        Double => call.map(|unscaled| Ok(to_double(unscaled, scale))),
        Float => call.map(|unscaled| {
            parse_float::<f32>(&decimal_text(unscaled, scale as u8)).map(f64::from).ok_or(OVERFLOW)
        }),
        Decimal { scale: to, .. } => {
            call.map(|unscaled| shifted(unscaled, i32::from(*to) - scale, Rounding::HalfUp))
        }
        Timestamp => call.map(|seconds| {
            truncated(shifted(seconds, (6 - scale).max(0), Rounding::HalfUp)?, (scale - 6).max(0))
        }),
        to if to.is_integer() => call.map(|unscaled| truncated(unscaled, scale)),
        _ => impossible(call),
    }
}
