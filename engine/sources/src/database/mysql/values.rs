//! Maps MySQL's types and values to Ingestia's.

use chrono::NaiveDate;
use ingestia_core::text::{CastError, Kind};
use ingestia_core::types::DataType;
use mysql_async::consts::ColumnFlags;
use mysql_async::consts::ColumnType::*;
use mysql_async::{Column, Value as MysqlValue};

use crate::database::column::Value;
use crate::database::{Field, Order};

/// The character set id of binary data.
const BINARY: u16 = 63;

const UNSIGNED_LONG: DataType = DataType::Decimal { precision: 20, scale: 0 };

pub(super) fn field(column: &Column) -> Field {
    let is_signed = !column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let length = column.column_length();
    let plain = |data_type| Field::new(&column.name_str(), data_type);
    let either = |signed, unsigned| plain(if is_signed { signed } else { unsigned });
    let unordered = |data_type| Field { order: Order::Unknown, ..plain(data_type) };
    match column.column_type() {
        MYSQL_TYPE_TINY => either(DataType::TinyInt, DataType::SmallInt),
        MYSQL_TYPE_SHORT => either(DataType::SmallInt, DataType::Int),
        MYSQL_TYPE_YEAR => plain(DataType::SmallInt),
        MYSQL_TYPE_INT24 => plain(DataType::Int),
        MYSQL_TYPE_LONG => either(DataType::Int, DataType::BigInt),
        MYSQL_TYPE_LONGLONG => either(DataType::BigInt, UNSIGNED_LONG),
        MYSQL_TYPE_BIT if length == 1 => unordered(DataType::Boolean),
        MYSQL_TYPE_BIT => unordered(if length < 64 { DataType::BigInt } else { UNSIGNED_LONG }),
        MYSQL_TYPE_FLOAT => plain(DataType::Float),
        MYSQL_TYPE_DOUBLE => plain(DataType::Double),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length includes the sign and the decimal point.
            let precision = length.saturating_sub(u32::from(is_signed) + u32::from(column.decimals() > 0));
            let scale = column.decimals();
            let fits = u8::try_from(precision)
                .ok()
                .filter(|digits| (scale.max(1)..=DataType::MAX_PRECISION).contains(digits));
            Field {
                order: Order::Number,
                ..plain(fits.map_or(DataType::String, |precision| DataType::Decimal { precision, scale }))
            }
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => plain(DataType::Date),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => plain(DataType::TimestampNtz),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => plain(DataType::Timestamp),
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 | MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => unordered(DataType::String),
        _ if column.character_set() == BINARY => plain(DataType::Binary),
        _ => plain(DataType::String),
    }
}

pub(super) fn value<'a>(source_value: Option<&'a MysqlValue>, field: &Field) -> Value<'a> {
    let data_type = &field.data_type;
    match source_value.unwrap_or(&MysqlValue::NULL) {
        MysqlValue::NULL => Value::Null,
        MysqlValue::Int(number) => integer((*number).into(), data_type),
        MysqlValue::UInt(number) => integer((*number).into(), data_type),
        MysqlValue::Float(number) if data_type.is_float() => Value::Float((*number).into()),
        MysqlValue::Double(number) if *data_type == DataType::Double => Value::Float(*number),
        MysqlValue::Float(number) => Value::cell(Kind::Float, format!("{number:?}")),
        MysqlValue::Double(number) => Value::cell(Kind::Float, format!("{number:?}")),
        MysqlValue::Bytes(bytes) => match data_type {
            _ if field.order == Order::Number => decimal(&String::from_utf8_lossy(bytes), data_type),
            DataType::Binary => Value::Bytes(bytes),
            DataType::String => Value::text(bytes),
            // The bits of a BIT column.
            _ if field.order == Order::Unknown && bytes.len() <= 8 => {
                integer(bytes.iter().fold(0, |bits, &byte| bits << 8 | i128::from(byte)), data_type)
            }
            _ => Value::cell(Kind::Text, String::from_utf8_lossy(bytes)),
        },
        &MysqlValue::Date(year, month, day, hour, minute, second, micros) => {
            let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
            match date
                .and_then(|date| date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros))
            {
                Some(time) if *data_type == DataType::Date => {
                    Value::Integer(time.date().to_epoch_days().into())
                }
                Some(time) if data_type.is_time() => Value::Integer(time.and_utc().timestamp_micros()),
                Some(time) => Value::cell(Kind::Temporal, time.to_string()),
                None if *data_type == DataType::Date => {
                    Value::invalid(CastError::NoSuchTime, format!("{year:04}-{month:02}-{day:02}"))
                }
                None => Value::invalid(
                    CastError::NoSuchTime,
                    format!("{year:04}-{month:02}-{day:02} {}", clock(hour.into(), minute, second, micros)),
                ),
            }
        }
        &MysqlValue::Time(is_negative, days, hours, minute, second, micros) => {
            let sign = if is_negative { "-" } else { "" };
            Value::cell(
                Kind::Text,
                format!("{sign}{}", clock(days * 24 + u32::from(hours), minute, second, micros)),
            )
        }
    }
}

/// Range-checks an integer, because a statement's rows may have wider types than its metadata announced.
fn integer(number: i128, data_type: &DataType) -> Value<'static> {
    let bits = match data_type {
        DataType::Boolean if number == 0 || number == 1 => return Value::Boolean(number == 1),
        DataType::Decimal { scale: 0, .. } => return Value::Decimal(number),
        DataType::TinyInt => 8,
        DataType::SmallInt => 16,
        DataType::Int => 32,
        DataType::BigInt => 64,
        _ => return Value::cell(Kind::Number, number.to_string()),
    };
    if matches!(number >> (bits - 1), 0 | -1) {
        Value::Integer(number as i64)
    } else {
        Value::cell(Kind::Number, number.to_string())
    }
}

fn decimal(text: &str, data_type: &DataType) -> Value<'static> {
    let (integer, decimals) = text.split_once('.').unwrap_or((text, ""));
    match data_type {
        DataType::Decimal { scale, .. }
            if decimals.len() == usize::from(*scale)
                && let Ok(scaled) = [integer, decimals].concat().parse() =>
        {
            Value::Decimal(scaled)
        }
        _ => Value::cell(Kind::Number, text),
    }
}

fn clock(hours: u32, minute: u8, second: u8, micros: u32) -> String {
    let fraction = format!(".{micros:06}");
    format!("{hours:02}:{minute:02}:{second:02}{}", fraction.trim_end_matches('0').trim_end_matches('.'))
}
