//! Scalar values, and their conversion to and from text with Spark's cast semantics.
//!
//! The binder uses these functions to fold literals, and the evaluator uses them to cast rows. [`NumberFormat`],
//! [`Printf`] and [`Charset`] implement the formats that SQL functions take as arguments.

mod charset;
mod number;
mod number_format;
mod printf;
mod time;

pub use charset::Charset;
pub use number::{decimal_text, double_text, float_text, parse_decimal, parse_float, parse_integer};
pub use number_format::NumberFormat;
pub use printf::{Printf, fixed_point};
pub use time::{date_text, parse_date, parse_timestamp, timestamp_text};

use crate::types::DataType;

/// A scalar constant. Its data type is stored separately.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    /// Also a date in days, or a timestamp in microseconds, since 1970.
    Integer(i64),
    Float(f64),
    /// The unscaled value.
    Decimal(i128),
    Text(String),
    Bytes(Vec<u8>),
}

impl Value {
    /// Casts `text` to a type. Returns `None` if the cast would raise.
    pub fn from_text(text: &str, to: &DataType) -> Option<Self> {
        Some(match to {
            DataType::String => Self::Text(text.to_owned()),
            DataType::Binary => Self::Bytes(text.into()),
            DataType::Boolean => Self::Boolean(parse_boolean(text)?),
            DataType::Float => Self::Float(parse_float::<f32>(text)?.into()),
            DataType::Double => Self::Float(parse_float(text)?),
            DataType::Decimal { scale, .. } => return Self::exact(parse_decimal(text, *scale)?, *scale, to),
            DataType::Date => Self::Integer(parse_date(text)?.into()),
            DataType::Timestamp | DataType::TimestampNtz => {
                Self::Integer(parse_timestamp(text, *to == DataType::Timestamp)?)
            }
            _ => return Self::exact(parse_integer(text)?.into(), 0, to),
        })
    }

    /// Converts `unscaled / 10^scale` to an integer or decimal type, if that type holds the number exactly.
    pub(super) fn exact(unscaled: i128, scale: u8, to: &DataType) -> Option<Self> {
        let target_scale = if let DataType::Decimal { scale, .. } = to { *scale } else { 0 };
        let factor = 10_i128.checked_pow(target_scale.abs_diff(scale).into())?;
        let value = if target_scale >= scale {
            unscaled.checked_mul(factor)?
        } else {
            (unscaled % factor == 0).then_some(unscaled / factor)?
        };
        let integer = match to {
            DataType::Decimal { precision, .. } => {
                return (Self::digits(value) <= *precision).then_some(Self::Decimal(value));
            }
            DataType::TinyInt => i8::try_from(value).ok()?.into(),
            DataType::SmallInt => i16::try_from(value).ok()?.into(),
            DataType::Int => i32::try_from(value).ok()?.into(),
            DataType::BigInt => i64::try_from(value).ok()?,
            _ => return None,
        };
        Some(Self::Integer(integer))
    }

    pub(super) fn digits(value: i128) -> u8 {
        value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1
    }
}

/// Spark's casts ignore ASCII blanks and control characters at both ends.
fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ' || c == '\u{7f}')
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| trimmed(text).eq_ignore_ascii_case(word));
    if among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// Encodes bytes as lower-case hex.
pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut text = String::with_capacity(bytes.len() * 2);
    text.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
    text
}

/// Decodes hex. An odd number of digits is padded with a leading zero.
pub fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte =
        |pair: &[u8]| pair.iter().try_fold(0, |byte, c| Some(byte * 16 + char::from(*c).to_digit(16)? as u8));
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}
