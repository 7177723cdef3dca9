//! Formats an Arrow value as readable text or JSON, without loss.

use std::fmt::Debug;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Float32Type, Float64Type, Int64Type, TimeUnit};
use arrow::util::display::array_value_to_string;
use chrono::DateTime;
use ingestia_core::text::show_bytes;

/// Formats a value as text, or returns `None` for NULL. A timestamp is in UTC, and a nested value is JSON.
pub fn text(array: &dyn Array, row: usize) -> Option<String> {
    if let Some(plain) = decoded(array, row) {
        return text(&plain, 0);
    }
    if array.is_null(row) {
        return None;
    }
    let one_as = |to| cast(&array.slice(row, 1), &to).ok();
    Some(match array.data_type() {
        Arrow::Null => return None,
        Arrow::Utf8View => array.as_string_view().value(row).to_owned(),
        Arrow::Float32 => float(array.as_primitive::<Float32Type>().value(row)),
        Arrow::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        Arrow::Timestamp(unit, _) => {
            timestamp(one_as(Arrow::Int64)?.as_primitive::<Int64Type>().value(0), *unit)
        }
        Arrow::Date64 => {
            timestamp(one_as(Arrow::Int64)?.as_primitive::<Int64Type>().value(0), TimeUnit::Millisecond)
        }
        Arrow::Union(..) => return text(&array.as_union().value(row), 0),
        from if from.is_binary() => show_bytes(one_as(Arrow::BinaryView)?.as_binary_view().value(0)),
        from if from.is_nested() => json(array, row, |bytes| quoted(&show_bytes(bytes))),
        _ => array_value_to_string(array, row).unwrap_or_else(|error| error.to_string()),
    })
}

/// Formats a value as JSON. `bytes` formats binary data as a JSON string.
///
/// An instant ends in `Z`, so that it parses to the same value under any `timezone`.
pub fn json(array: &dyn Array, row: usize, bytes: fn(&[u8]) -> String) -> String {
    if let Some(plain) = decoded(array, row) {
        return json(&plain, 0, bytes);
    }
    let list = |items: ArrayRef| format!("[{}]", join((0..items.len()).map(|at| json(&items, at, bytes))));
    let member = |key: String, values: &ArrayRef, at| format!("{key}:{}", json(values, at, bytes));
    match array.data_type() {
        _ if array.is_null(row) => "null".to_owned(),
        Arrow::List(_) => list(array.as_list::<i32>().value(row)),
        Arrow::LargeList(_) => list(array.as_list::<i64>().value(row)),
        Arrow::ListView(_) => list(array.as_list_view::<i32>().value(row)),
        Arrow::LargeListView(_) => list(array.as_list_view::<i64>().value(row)),
        Arrow::FixedSizeList(..) => list(array.as_fixed_size_list().value(row)),
        Arrow::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            format!("{{{}}}", join(members.map(|(field, values)| member(quoted(field.name()), values, row))))
        }
        Arrow::Map(..) => {
            let entries = array.as_map().value(row);
            let key = |keys: &ArrayRef, at| match keys.data_type() {
                from if from.is_binary() => json(keys, at, bytes),
                _ => quoted(&text(keys, at).unwrap_or_default()),
            };
            let entry = |at| member(key(entries.column(0), at), entries.column(1), at);
            format!("{{{}}}", join((0..entries.len()).map(entry)))
        }
        from if from.is_binary() => match cast(&array.slice(row, 1), &Arrow::BinaryView) {
            Ok(one) => bytes(one.as_binary_view().value(0)),
            Err(error) => quoted(&error.to_string()),
        },
        from => match (text(array, row), from) {
            (None, _) => "null".to_owned(),
            (Some(text), Arrow::Boolean) => text,
            (Some(text), Arrow::Timestamp(_, Some(_))) => quoted(&format!("{text}Z")),
            (Some(text), _) if from.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()) => text,
            (Some(text), _) => quoted(&text),
        },
    }
}

/// Formats a float in its shortest form, except that a large integer keeps its exact digits.
pub fn float<F: Into<f64> + Debug + Copy>(value: F) -> String {
    let wide: f64 = value.into();
    if wide.is_infinite() {
        return if wide > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    if wide.fract() == 0.0 && wide.abs() < 1e19 { format!("{wide:.1}") } else { format!("{value:?}") }
}

/// Decodes one row of a dictionary or run-end encoded array. Returns `None` for other arrays.
fn decoded(array: &dyn Array, row: usize) -> Option<ArrayRef> {
    let plain = match array.data_type() {
        Arrow::Dictionary(_, values) => values,
        Arrow::RunEndEncoded(_, values) => values.data_type(),
        _ => return None,
    };
    cast(&array.slice(row, 1), plain).ok()
}

fn timestamp(units: i64, unit: TimeUnit) -> String {
    let time = match unit {
        TimeUnit::Second => DateTime::from_timestamp(units, 0),
        TimeUnit::Millisecond => DateTime::from_timestamp_millis(units),
        TimeUnit::Microsecond => DateTime::from_timestamp_micros(units),
        TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(units)),
    };
    let Some(time) = time else { return format!("{units} {unit} after 1970") };
    let text = time.naive_utc().to_string();
    if text.contains('.') { text.trim_end_matches('0').to_owned() } else { text }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(",")
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
