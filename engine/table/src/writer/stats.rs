//! Builds a file's statistics for the Delta log.
//!
//! Readers use the statistics for data skipping, so a bound that might be wrong is omitted.

use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, Datelike, NaiveDate};
use indexmap::IndexMap;
use ingestia_core::types::DataType;
use parquet::file::statistics::Statistics;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::file::ClosedFile;
use crate::delta::TableMetadata;
use crate::schema::Layout;

const DEFAULT_INDEXED_COLUMNS: usize = 32;

/// Returns the columns that get statistics: those that the table's properties select, and those that Ingestia searches
/// by.
pub(super) fn indexed_columns(layout: &Layout, definition: &TableMetadata) -> Vec<usize> {
    let property = |key: &str| definition.properties.get(key);
    let first = match property("delta.dataSkippingNumIndexedCols").and_then(|text| text.parse::<i64>().ok()) {
        Some(count) => usize::try_from(count).unwrap_or(usize::MAX),
        None => DEFAULT_INDEXED_COLUMNS,
    };
    let asked = |column: usize| match property("delta.dataSkippingStatsColumns") {
        Some(names) => names
            .split(',')
            .any(|name| name.trim().trim_matches('`').eq_ignore_ascii_case(&layout.fields[column].name)),
        None => column < first,
    };
    (0..layout.fields.len())
        .filter(|&column| !layout.fields[column].data_type.is_nested() && !layout.sensitive.contains(&column))
        .filter(|&column| asked(column) || layout.searched.contains(&column))
        .collect()
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stats<'a> {
    num_records: i64,
    min_values: IndexMap<&'a str, Box<RawValue>>,
    max_values: IndexMap<&'a str, Box<RawValue>>,
    null_count: IndexMap<&'a str, u64>,
}

pub(super) fn to_json(file: &ClosedFile, layout: &Layout, indexed: &[usize]) -> Option<String> {
    let schema = file.metadata.file_metadata().schema_descr();
    let mut stats = Stats { num_records: file.metadata.file_metadata().num_rows(), ..Stats::default() };
    for leaf in 0..schema.num_columns() {
        let column = schema.get_column_root_idx(leaf);
        if indexed.binary_search(&column).is_err() {
            continue;
        }
        let field = &layout.fields[column];
        let groups = file.metadata.row_groups().iter();
        let Some(groups) = groups
            .map(|group| Some((group.num_rows(), group.column(leaf).statistics()?)))
            .collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let nulls = groups.iter().map(|(_, group)| group.null_count_opt()).sum::<Option<u64>>();
        stats.null_count.extend(nulls.map(|nulls| (field.name.as_str(), nulls)));
        if let Some((low, high)) = range(&groups, &field.data_type) {
            stats.min_values.insert(&field.name, low);
            stats.max_values.insert(&field.name, high);
        }
    }
    serde_json::to_string(&stats).ok()
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Bound<'a> {
    Integer(i128),
    Real(f64),
    /// A long string is already truncated, with the upper bound rounded up.
    Text(&'a [u8]),
}

fn range(groups: &[(i64, &Statistics)], data_type: &DataType) -> Option<(Box<RawValue>, Box<RawValue>)> {
    let with_values = groups.iter().filter(|(rows, group)| group.null_count_opt() != Some(*rows as u64));
    let bounds: Vec<_> = with_values.map(|(_, group)| bounds(group)).collect::<Option<_>>()?;
    let (low, high) = bounds
        .into_iter()
        .reduce(|a, b| (if b.0 < a.0 { b.0 } else { a.0 }, if b.1 > a.1 { b.1 } else { a.1 }))?;
    Some((json(low, data_type, false)?, json(high, data_type, true)?))
}

fn bounds(statistics: &Statistics) -> Option<(Bound<'_>, Bound<'_>)> {
    macro_rules! both {
        ($typed:expr, $bound:expr) => {
            Some(($bound($typed.min_opt()?), $bound($typed.max_opt()?)))
        };
    }
    match statistics {
        Statistics::Int32(typed) => both!(typed, |&value| Bound::Integer(i128::from(value))),
        Statistics::Int64(typed) => both!(typed, |&value| Bound::Integer(i128::from(value))),
        Statistics::Float(typed) => both!(typed, |&value| Bound::Real(f64::from(value))),
        Statistics::Double(typed) => both!(typed, |&value| Bound::Real(value)),
        Statistics::ByteArray(_) => {
            Some((Bound::Text(statistics.min_bytes_opt()?), Bound::Text(statistics.max_bytes_opt()?)))
        }
        Statistics::FixedLenByteArray(_) => {
            Some((signed(statistics.min_bytes_opt()?), signed(statistics.max_bytes_opt()?)))
        }
        Statistics::Boolean(_) | Statistics::Int96(_) => None,
    }
}

/// Decodes a wide decimal from big-endian two's complement.
fn signed(bytes: &[u8]) -> Bound<'_> {
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1 } else { 0 };
    Bound::Integer(bytes.iter().fold(sign, |number: i128, &byte| number << 8 | i128::from(byte)))
}

fn json(bound: Bound<'_>, data_type: &DataType, upper: bool) -> Option<Box<RawValue>> {
    match (bound, data_type) {
        (Bound::Text(bytes), DataType::String) => to_raw_value(std::str::from_utf8(bytes).ok()?).ok(),
        (Bound::Real(value), _) if value.is_finite() => to_raw_value(&value).ok(),
        (Bound::Integer(unscaled), &DataType::Decimal { precision, scale }) => {
            RawValue::from_string(Decimal128Type::format_decimal(unscaled, precision, scale as i8)).ok()
        }
        (Bound::Integer(days), DataType::Date) => {
            to_raw_value(&NaiveDate::from_epoch_days(days as i32)?).ok()
        }
        (Bound::Integer(micros), DataType::Timestamp | DataType::TimestampNtz) => {
            // Delta's statistics have milliseconds.
            let millis = (micros + if upper { 999 } else { 0 }).div_euclid(1000);
            let time = DateTime::from_timestamp_millis(millis as i64).filter(|time| time.year() <= 9999)?;
            let zone = if *data_type == DataType::Timestamp { "Z" } else { "" };
            to_raw_value(&format!("{}{zone}", time.format("%Y-%m-%dT%H:%M:%S%.3f"))).ok()
        }
        (Bound::Integer(number), _) => to_raw_value(&(number as i64)).ok(),
        _ => None,
    }
}
