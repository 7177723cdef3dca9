//! Describes a sample of failing rows, and the values that a column accepts.

use crate::outcome::Sample;
use crate::plan::Column;
use crate::types::DataType;
use crate::words::{clipped, counted};

/// `amount = "-3.00", note = NULL`. Values are quoted, so that spaces, the empty string and the word NULL can
/// be seen.
pub fn values(sample: &Sample) -> String {
    clipped_values(sample, usize::MAX)
}

/// Like [`values`], with each value truncated to `max_chars` characters.
pub fn clipped_values(sample: &Sample, max_chars: usize) -> String {
    let pair = |(name, value): (&String, &Option<String>)| match value {
        Some(value) => format!("{name} = \"{}\"", clipped(value, max_chars)),
        None => format!("{name} = NULL"),
    };
    sample.values.iter().map(pair).collect::<Vec<_>>().join(", ")
}

/// Describes the values that a column's type accepts, for a reader who does not know the type's name.
pub fn wanted_of(column: &Column) -> String {
    let kind = match &column.data_type {
        DataType::String => "text".to_owned(),
        DataType::Boolean => "true or false".to_owned(),
        DataType::TinyInt => "a whole number from -128 to 127".to_owned(),
        DataType::SmallInt => "a whole number from -32768 to 32767".to_owned(),
        DataType::Int => "a whole number within ±2.1 billion".to_owned(),
        DataType::BigInt => "a whole number".to_owned(),
        DataType::Float | DataType::Double => "a number".to_owned(),
        DataType::Decimal { precision, scale } => {
            let before = counted(precision.saturating_sub(*scale).into(), "digit");
            format!("a number with at most {before} before the point and {scale} after it")
        }
        DataType::Date => "a date".to_owned(),
        DataType::Timestamp | DataType::TimestampNtz => "a date and time".to_owned(),
        other => format!("of the type {other}"),
    };
    let pattern = column.format.as_ref().map(|pattern| format!(", written as {pattern}"));
    format!("{} must be {kind}{}", column.name, pattern.unwrap_or_default())
}
