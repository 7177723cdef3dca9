//! Minimum and maximum values of a column, for skipping the files that cannot contain a key.
//!
//! Writers round numbers through floats, truncate timestamps to milliseconds and shorten strings. A file's bounds are
//! therefore widened before they are trusted.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{cast, max, max_string_view, min, min_string_view};
use arrow::datatypes::{DataType as Arrow, Float64Type};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use ingestia_core::types::DataType;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An inclusive range of a column's values. `Unknown` overlaps every range.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Bounds {
    #[default]
    Unknown,
    /// Numbers, dates in days, or timestamps in microseconds.
    Numbers(f64, f64),
    Text(String, String),
}

impl Bounds {
    /// Reads a column's bounds from the `stats` of a file's add action.
    pub(super) fn of_file(stats: &Value, column: &str, data_type: &DataType) -> Self {
        let low = &stats["minValues"][column];
        let high = &stats["maxValues"][column];
        if let (DataType::String, Some(low), Some(high)) = (data_type, low.as_str(), high.as_str()) {
            return Self::Text(low.to_owned(), high.to_owned());
        }
        match (number(low, data_type), number(high, data_type)) {
            (Some(low), Some(high)) => {
                let cut = if matches!(data_type, DataType::Timestamp | DataType::TimestampNtz) {
                    1000.0
                } else {
                    0.0
                };
                Self::Numbers(low - low.abs() * 1e-12 - cut, high + high.abs() * 1e-12 + cut)
            }
            _ => Self::Unknown,
        }
    }

    /// Returns the index and bounds of each column in `picked`.
    pub fn of_columns(columns: &[ArrayRef], picked: &[usize]) -> Vec<(usize, Self)> {
        picked.iter().map(|&at| (at, Self::of_array(&columns[at]))).collect()
    }

    /// Returns the smallest range that covers both ranges.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Numbers(low, high), Self::Numbers(from, to)) => Self::Numbers(low.min(from), high.max(to)),
            (Self::Text(low, high), Self::Text(from, to)) => Self::Text(low.min(from), high.max(to)),
            _ => Self::Unknown,
        }
    }

    pub fn of_array(array: &dyn Array) -> Self {
        let numbers = match array.data_type() {
            Arrow::Utf8View => {
                let ends =
                    min_string_view(array.as_string_view()).zip(max_string_view(array.as_string_view()));
                return ends.map_or(Self::Unknown, |(low, high)| Self::Text(low.to_owned(), high.to_owned()));
            }
            Arrow::Date32 | Arrow::Timestamp(..) => {
                cast(array, &Arrow::Int64).and_then(|ints| cast(&ints, &Arrow::Float64))
            }
            Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::Int64 | Arrow::Decimal128(..) => {
                cast(array, &Arrow::Float64)
            }
            _ => return Self::Unknown,
        };
        let ends = numbers.ok().and_then(|numbers| {
            let numbers = numbers.as_primitive::<Float64Type>();
            min(numbers).zip(max(numbers))
        });
        ends.map_or(Self::Unknown, |(low, high)| Self::Numbers(low, high))
    }

    /// Whether a file with these bounds may contain a value within `range`.
    pub fn may_contain(&self, range: &Self) -> bool {
        match (self, range) {
            (Self::Numbers(low, high), Self::Numbers(from, to)) => low <= to && from <= high,
            (Self::Text(low, high), Self::Text(from, to)) => {
                low <= to && (from <= high || from.starts_with(high.as_str()))
            }
            _ => true,
        }
    }
}

/// Converts a statistic to a number. Float columns return `None`, because writers disagree on where NaN sorts.
fn number(value: &Value, data_type: &DataType) -> Option<f64> {
    match data_type {
        DataType::Date => {
            let date: NaiveDate = value.as_str()?.parse().ok()?;
            Some(f64::from(date.to_epoch_days()))
        }
        DataType::Timestamp => {
            Some(DateTime::parse_from_rfc3339(value.as_str()?).ok()?.timestamp_micros() as f64)
        }
        DataType::TimestampNtz => {
            let time: NaiveDateTime = value.as_str()?.replace(' ', "T").trim_end_matches('Z').parse().ok()?;
            Some(time.and_utc().timestamp_micros() as f64)
        }
        kind if kind.is_integer() || matches!(kind, DataType::Decimal { .. }) => value.as_f64(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, StringViewArray, TimestampMicrosecondArray};
    use serde_json::json;

    use super::*;

    fn file(low: Value, high: Value, data_type: &DataType) -> Bounds {
        Bounds::of_file(&json!({"minValues": {"k": low}, "maxValues": {"k": high}}), "k", data_type)
    }

    #[test]
    fn a_value_that_statistics_blurred_is_still_looked_for() {
        let wide =
            Decimal128Array::from(vec![888_888_888_888_888_950]).with_precision_and_scale(18, 0).unwrap();
        let rounded = json!(8.888_888_888_888_89e17);
        let decimal = DataType::Decimal { precision: 18, scale: 0 };
        assert!(file(rounded.clone(), rounded, &decimal).may_contain(&Bounds::of_array(&wide)));

        let cut = json!("1970-01-01T00:00:01.000Z");
        let at = |micros| Bounds::of_array(&TimestampMicrosecondArray::from(vec![micros]));
        let second = file(cut.clone(), cut, &DataType::Timestamp);
        assert!(second.may_contain(&at(1_000_999)));
        assert!(!second.may_contain(&at(1_002_000)));

        let text = |value| Bounds::of_array(&StringViewArray::from(vec![value]));
        let shortened = file(json!("aa"), json!("mm"), &DataType::String);
        assert!(shortened.may_contain(&text("mmz")));
        assert!(!shortened.may_contain(&text("mn")));
    }
}
