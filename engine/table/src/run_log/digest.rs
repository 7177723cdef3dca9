//! The digests that identify a row in tombstones, key logs and the files of `watermark.held`.
//!
//! The key itself is not stored, because it may be sensitive.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType as Arrow, Date32Type, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use ingestia_common::error::Result;
use sha2::{Digest as _, Sha256};

/// The first 16 bytes of a SHA-256 hash.
pub type Digest = [u8; 16];

/// Returns a function that computes the digest of a row's key.
///
/// Digests are stored, so the hashed bytes must never change. They are the canonical text of the values, so that a
/// digest survives a migration to a wider type.
pub fn digests<'a>(columns: &'a [ArrayRef], key: &'a [usize]) -> impl FnMut(usize) -> Result<Digest> + 'a {
    const LENGTH_BYTES: usize = size_of::<u64>();
    let mut message = Vec::new();
    move |row| {
        message.clear();
        for &column in key {
            let start = message.len() + LENGTH_BYTES;
            message.resize(start, 0);
            canonical_text(&columns[column], row, &mut message)?;
            let length = (message.len() - start) as u64;
            message[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
        }
        let hash = Sha256::digest(&message);
        Ok(std::array::from_fn(|at| hash[at]))
    }
}

/// Appends the canonical text of a value.
pub fn canonical_text(column: &dyn Array, row: usize, text: &mut Vec<u8>) -> Result<()> {
    let is_valid = column.is_valid(row);
    match column.data_type() {
        Arrow::Utf8View => text.extend(column.as_string_view().value(row).as_bytes()),
        Arrow::BinaryView => text.extend(column.as_binary_view().value(row)),
        Arrow::Int8 if is_valid => integer(column.as_primitive::<Int8Type>().value(row), text),
        Arrow::Int16 if is_valid => integer(column.as_primitive::<Int16Type>().value(row), text),
        Arrow::Int32 if is_valid => integer(column.as_primitive::<Int32Type>().value(row), text),
        Arrow::Int64 if is_valid => integer(column.as_primitive::<Int64Type>().value(row), text),
        Arrow::Float32 => {
            text.extend((column.as_primitive::<Float32Type>().value(row) + 0.0).to_string().bytes())
        }
        Arrow::Float64 => {
            text.extend((column.as_primitive::<Float64Type>().value(row) + 0.0).to_string().bytes())
        }
        Arrow::Date32
            if is_valid && let Some(day) = column.as_primitive::<Date32Type>().value_as_date(row) =>
        {
            date(day, text)
        }
        Arrow::Timestamp(..) => {
            let time = column.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row);
            timestamp(time.unwrap_or_default(), text);
        }
        &Arrow::Decimal128(precision, scale @ 1..) => {
            let digits = Decimal128Type::format_decimal(
                column.as_primitive::<Decimal128Type>().value(row),
                precision,
                scale,
            );
            text.extend(digits.trim_end_matches('0').trim_end_matches('.').as_bytes());
        }
        _ => text.extend(array_value_to_string(column, row)?.as_bytes()),
    }
    Ok(())
}

fn integer(value: impl itoa::Integer, text: &mut Vec<u8>) {
    text.extend(itoa::Buffer::new().format(value).as_bytes());
}

fn date(day: NaiveDate, text: &mut Vec<u8>) {
    let Ok(year @ ..=9999) = u32::try_from(day.year()) else { return text.extend(day.to_string().bytes()) };
    padded("", year, 4, text);
    padded("-", day.month(), 2, text);
    padded("-", day.day(), 2, text);
}

/// Midnight is written as its date, and a whole second without a fraction.
fn timestamp(time: NaiveDateTime, text: &mut Vec<u8>) {
    date(time.date(), text);
    if time.time() != NaiveTime::MIN {
        padded(" ", time.hour(), 2, text);
        padded(":", time.minute(), 2, text);
        padded(":", time.second(), 2, text);
    }
    if time.nanosecond() > 0 {
        padded(".", time.nanosecond() / 1000, 6, text);
    }
}

fn padded(prefix: &str, value: u32, width: usize, text: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    text.extend(prefix.as_bytes());
    text.resize(text.len() + width.saturating_sub(digits.len()), b'0');
    text.extend(digits.as_bytes());
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{
        Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, StringViewArray,
        TimestampMicrosecondArray,
    };

    use super::*;

    #[test]
    fn a_keys_hash_is_fixed_and_outlives_a_wider_type() {
        let hundred: [ArrayRef; 5] = [
            Arc::new(Float64Array::from(vec![100.0])),
            Arc::new(Int32Array::from(vec![100])),
            Arc::new(Int64Array::from(vec![100])),
            Arc::new(Decimal128Array::from(vec![10_000]).with_precision_and_scale(9, 2).unwrap()),
            Arc::new(StringViewArray::from(vec!["100"])),
        ];
        let message = b"\x03\0\0\0\0\0\0\x00100";
        for column in 0..hundred.len() {
            assert_eq!(digests(&hundred, &[column])(0).unwrap(), Sha256::digest(message)[..16]);
        }
        assert_eq!(digests(&hundred, &[1, 4])(0).unwrap(), Sha256::digest(message.repeat(2))[..16]);
    }

    #[test]
    fn numbers_and_times_are_spelled_as_the_libraries_spell_them() {
        let spelled = |array: &dyn Array| {
            let mut text = Vec::new();
            canonical_text(array, 0, &mut text).unwrap();
            String::from_utf8(text).unwrap()
        };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let number = Int64Array::from(vec![random.i64(..) >> random.u32(..64)]);
            assert_eq!(spelled(&number), array_value_to_string(&number, 0).unwrap());
            let day = Date32Array::from(vec![random.i32(-800_000..3_000_000)]);
            assert_eq!(spelled(&day), array_value_to_string(&day, 0).unwrap());
            let rest = [0, 1, 1000, 1_000_000][random.usize(..4)] * random.i64(0..86_400);
            let time = TimestampMicrosecondArray::from(vec![i64::from(day.value(0)) * 86_400_000_000 + rest]);
            let full = time.value_as_datetime(0).unwrap().format("%Y-%m-%d %H:%M:%S%.6f").to_string();
            assert_eq!(spelled(&time), full.trim_end_matches(".000000").trim_end_matches(" 00:00:00"));
        }
    }
}
