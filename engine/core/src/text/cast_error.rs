//! The reasons why a value cannot be cast to its column's type, and their messages.

use crate::types::DataType;

/// Why one value cannot be cast to a type. It holds no data, so it is safe to report for a sensitive column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CastError {
    NotNumber,
    /// A number with a currency, unit, percent sign or brackets.
    NumberWithSymbol,
    /// Source text without any digit, such as `n/a` or `Total`.
    NoDigits,
    OutOfRange,
    TooManyDecimals,
    /// An integer that a binary float cannot represent exactly.
    Inexact,
    /// A long number in scientific notation, whose last digits a spreadsheet has dropped.
    TruncatedDigits,
    AmbiguousComma,
    /// The separators do not match `source.decimal` and `source.thousands`.
    WrongSeparators,
    NotBoolean,
    NotDate,
    NumberAsDate,
    NoSuchTime,
    AmbiguousDate,
    ShortYear,
    NotInFormat,
    UnknownZone,
    HasTime,
    HasZone,
    /// A timestamp with digits below a microsecond.
    SubMicrosecond,
    YearRange,
    /// A local time that a daylight saving change skips or repeats.
    ClockChange,
    /// Invalid UTF-8.
    Garbled,
    LoneSurrogate,
    ErrorCell,
    /// A kind of value that can never be cast to the type, such as a list to a number.
    WrongKind,
    NotJson,
    RepeatedKey,
    /// The path of a dotted key runs into an array.
    InArray,
    /// The path of a dotted key runs into a scalar.
    NoObject,
    ZeroDate,
    NullKey,
    /// A struct has a field that the target type lacks.
    UnknownField,
}

impl CastError {
    /// Returns the message as a phrase that follows the value's name. It never quotes data.
    pub fn reason(self, to: &DataType) -> String {
        let phrase = match self {
            Self::NotNumber | Self::TooManyDecimals if to.is_integer() => "is not a whole number",
            Self::NotNumber => "is not a number",
            Self::NoDigits => {
                let what = match to {
                    _ if to.is_integer() => "a whole number",
                    DataType::Date | DataType::Timestamp | DataType::TimestampNtz => "a date or time",
                    DataType::Float | DataType::Double | DataType::Decimal { .. } => "a number",
                    _ => return Self::WrongKind.reason(to),
                };
                return format!(
                    "is not {what}; `source.null_values` can make it NULL, `source.skip_footer` drops a last row, and \
                     `source.skip_rows` with `header: false` a row of units"
                );
            }
            Self::NumberWithSymbol => {
                "is not a plain number; take off its symbol, unit or brackets with `transform_expr`"
            }
            Self::OutOfRange => return format!("is out of range for {to}"),
            Self::TooManyDecimals => return format!("has more decimal places than {to} keeps"),
            Self::Inexact => return format!("has more digits than {to} keeps; use bigint or decimal"),
            Self::TruncatedDigits => {
                "has lost digits, as a spreadsheet cuts a long number; export it as text, or declare it as double"
            }
            Self::AmbiguousComma => {
                "has a comma that may mark thousands or decimals; set `source.thousands` or `source.decimal`"
            }
            Self::WrongSeparators => {
                "has separators that do not match `source.decimal` and `source.thousands`"
            }
            Self::NotBoolean => {
                "is not a boolean: true or false, t or f, yes or no, y or n, on or off, 1 or 0"
            }
            Self::NotDate => "is not a date or time in a known spelling; give the column a `format`",
            Self::NumberAsDate => {
                "is a number, not a date; give the column a `format`, or a `transform_expr`: timestamp_seconds(…) \
                 for Unix time, date_add(DATE '1899-12-30', …) for a spreadsheet's days"
            }
            Self::NoSuchTime => "names a day or time that does not exist",
            Self::ZeroDate => "is a zero date; list it in `source.null_values` to read it as NULL",
            Self::AmbiguousDate => {
                "may have the day or the month first; give the column a `format`, such as dd/MM/yyyy or \
                 MM/dd/yyyy"
            }
            Self::ShortYear => {
                "has a year without its century; a `format` with yy reads 2000 to 2099, so for earlier years put the \
                 century in with `transform_expr`"
            }
            Self::NotInFormat => "is not a real date or time in the column's `format`",
            Self::UnknownZone => "ends in something that is no offset or region; give the column a `format`",
            Self::HasTime => "has a time of day, which a date would lose; declare it as timestamp",
            Self::HasZone => "names a time zone, which timestamp_ntz would lose; declare it as timestamp",
            Self::SubMicrosecond => {
                "is finer than the microseconds that a timestamp keeps; a `transform_expr` of CAST(… AS timestamp_ntz) drops the \
                 rest, or CAST(… AS timestamp) where the value has a zone"
            }
            Self::YearRange => "is outside the years 1 to 9999",
            Self::ClockChange => {
                "is skipped or repeated by a clock change in `source.timezone`; send its offset, or set a \
                 fixed offset as the timezone"
            }
            Self::Garbled => "has bytes that are not UTF-8; set `source.encoding`, such as windows-1252",
            Self::LoneSurrogate => "has a \\u escape that is half of a character",
            Self::ErrorCell => {
                "is an error or a formula with no saved result; fix the cell, or list it in \
                 `source.null_values`"
            }
            Self::WrongKind => return format!("is a kind of value that cannot become {to}"),
            Self::NotJson => {
                return format!(
                    "is not JSON, so it cannot become {to}; take it apart with a `transform_expr`, such as split(…)"
                );
            }
            Self::RepeatedKey => "has the same key twice",
            Self::InArray => {
                "is an array, which a dotted key cannot reach into; declare the array as a column"
            }
            Self::NoObject => {
                "is a plain value, which a dotted key cannot reach into; declare its parent as a string"
            }
            Self::NullKey => "has a NULL key",
            Self::UnknownField => return format!("has a field that {to} lacks"),
        };
        if to.is_nested()
            && !matches!(self, Self::RepeatedKey | Self::NullKey | Self::InArray | Self::NoObject)
        {
            return format!("holds a value that {phrase}");
        }
        phrase.to_owned()
    }
}
