//! Formats and parses numbers with format strings.

use arrow::array::ArrayRef;
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::Value;
use ingestia_core::expr::op::Rounding;
use ingestia_core::expr::value::{NumberFormat, Printf, decimal_text, fixed_point};
use ingestia_core::types::DataType;

use crate::call::{Call, RowResult, Stop};
use crate::column::{Column, Input};
use crate::functions::decimal::{scale_of, shifted};

/// The most decimal places that Java writes for a double.
const MAX_PLACES: usize = 340;

pub fn format_number(call: &mut Call<'_>) -> Result<ArrayRef> {
    let clamp_places =
        |places: i64| usize::try_from(places).map(|places| places.min(MAX_PLACES)).map_err(|_| Stop::Null);
    let signed = |negative: bool, digits: &str| format!("{}{digits}", if negative { "-" } else { "" });
    let data_type = &call.arg(0)?.data_type;
    if data_type.is_float() {
        return call.map2(|value: f64, places| {
            let places = clamp_places(places)?;
            Ok(if value.is_nan() {
                "NaN".to_owned()
            } else {
                signed(value.is_sign_negative(), &grouped(value.abs(), places))
            })
        });
    }
    let scale = scale_of(data_type);
    call.map2(|value: i128, places| -> RowResult<String> {
        let places = clamp_places(places)?;
        let kept = scale.min(places as i32);
        let plain = decimal_text(shifted(value.abs(), kept - scale, Rounding::HalfEven)?, kept as u8);
        Ok(signed(value < 0, &fixed_point(&plain, places, true)))
    })
}

/// Rounds by the double's exact value, but writes no digits beyond its shortest decimal form.
fn grouped(size: f64, places: usize) -> String {
    let shortest = size.to_string();
    match shortest.split_once('.') {
        _ if size.is_infinite() => "∞".to_owned(),
        Some((_, fraction)) if fraction.len() > places => {
            fixed_point(&format!("{size:.places$}"), places, true)
        }
        _ => fixed_point(&shortest, places, true),
    }
}

pub fn format_string(call: &mut Call<'_>) -> Result<ArrayRef> {
    let printf = call
        .arg(0)?
        .text()
        .and_then(Printf::new)
        .ok_or_else(|| Error::internal("a format was not checked"))?;
    let args = &call.args[1..];
    let readers = args.iter().map(values).collect::<Result<Vec<_>>>()?;
    call.each(|row| {
        Ok(printf.write(readers.iter().zip(args).map(|(value, arg)| (value(row), &arg.data_type))))
    })
}

type Values<'a> = Box<dyn Fn(usize) -> Value + 'a>;

fn values(column: &Column) -> Result<Values<'_>> {
    fn wrapped<'a, T: Input<'a>>(column: &'a Column, wrap: fn(T) -> Value) -> Result<Values<'a>> {
        let read = column.reader::<Option<T>>()?;
        Ok(Box::new(move |row| read(row).map_or(Value::Null, wrap)))
    }
    match column.data_type {
        DataType::String => wrapped(column, |text: &str| Value::Text(text.to_owned())),
        DataType::Double => wrapped(column, Value::Float),

        _ => wrapped(column, Value::Integer),
    }
}

pub fn to_number(call: &mut Call<'_>) -> Result<ArrayRef> {
    let format = number_format(call)?;
    call.map(|text: &str| format.parse(text).ok_or(Stop::Raise("the text does not match the number format")))
}

pub fn from_number(call: &mut Call<'_>) -> Result<ArrayRef> {
    let format = number_format(call)?;
    let scale = scale_of(&call.arg(0)?.data_type);
    call.map(|unscaled| Ok(format.write(unscaled, scale as u8)))
}

fn number_format(call: &Call<'_>) -> Result<NumberFormat> {
    call.arg(1)?.text().and_then(NumberFormat::new).ok_or_else(|| Error::internal("a format was not checked"))
}
