//! Java date patterns such as `dd/MM/yyyy HH:mm`, with Spark's semantics: English names and strict resolution.
//!
//! A [`Pattern`] is compiled once, for a column's `format` or for a SQL function. It then parses text into a
//! [`ParsedDateTime`] or formats a timestamp. [`Zone`] is a time zone as Java understands it.

mod compile;
mod format;
mod parse;
#[cfg(test)]
mod tests;
mod zone;

use std::fmt;

use chrono::NaiveDateTime;
pub use zone::Zone;

/// A compiled date pattern.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    items: Vec<Item>,
}

/// The result of parsing a date or time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ParsedDateTime {
    /// The local time as written, with nanosecond precision.
    pub local: NaiveDateTime,
    /// The offset or zone in the text, if it had one.
    pub zone: Option<Zone>,
}

/// Why a pattern is invalid.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PatternError {
    pub message: String,
    pub help: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
enum Item {
    Literal(char),
    /// `reserved` digits are left for the fixed-width numbers that follow directly.
    Number {
        field: Field,
        min: usize,
        max: usize,
        reserved: usize,
    },
    Name {
        field: Field,
        names: &'static [&'static str],
    },
    Fraction {
        digits: usize,
    },
    /// The pattern letter `X`, `x` or `Z`, as a count of `X`s and the text for UTC.
    Offset {
        count: usize,
        zero: &'static str,
    },
    /// `GMT+1`, or `GMT+01:00` when full.
    GmtOffset {
        full: bool,
    },
    /// With `abbreviated`, names such as `PST` are also parsed, as the region that Java maps them to.
    ZoneName {
        full: bool,
        abbreviated: bool,
    },
    /// Starts an optional section, which ends before the item at index `end`.
    Optional {
        end: usize,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Era,
    Year,
    /// Two digits, from 2000 on.
    ShortYear,
    Quarter,
    Month,
    Day,
    DayOfYear,
    Weekday,
    AlignedWeekday,
    /// AM or PM.
    AmPm,
    Hour,
    ClockHourOfDay,
    HourOfAmPm,
    ClockHourOfAmPm,
    Minute,
    Second,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Purpose {
    Formatting,
    Parsing,
    /// A column's `format`, which may use every field that Java can parse.
    Column,
}

impl Pattern {
    /// Compiles a column's `format`. Also rejects a pattern that would leave part of a value to be guessed.
    pub fn strict(text: &str) -> Result<Self, PatternError> {
        use Field::{
            AmPm, ClockHourOfAmPm, ClockHourOfDay, DayOfYear, Hour, HourOfAmPm, Minute, Month, ShortYear,
            Year,
        };
        let pattern = Self { items: compile::items(text, Purpose::Column)? };
        let has = |fields: &[Field]| pattern.has(fields);
        let hour = has(&[Hour, ClockHourOfDay, HourOfAmPm, ClockHourOfAmPm]);
        let (message, help) = if !has(&[Year, ShortYear]) {
            ("the pattern has no year", "the year is `yyyy`")
        } else if !has(&[Month, DayOfYear]) {
            ("the pattern has no month", "the month is `MM`; `mm` is the minute")
        } else if has(&[DayOfYear]) && has(&[Month]) && !has(&[Field::Day]) {
            ("`D` is the day of the year", "the day of the month is `dd`")
        } else if has(&[Minute]) && !hour {
            ("the pattern has a minute but no hour", "the hour is `HH`; the month is `MM`")
        } else if has(&[HourOfAmPm, ClockHourOfAmPm]) && !has(&[AmPm]) {
            ("`h` is the hour on a 12-hour clock", "write `HH` for 0 to 23, or add `a` for AM and PM")
        } else {
            return Ok(pattern);
        };
        Err(PatternError::new(message, help))
    }

    /// Compiles a pattern for `to_date` and `to_timestamp`. Missing fields default to 1970-01-01 00:00.
    pub fn for_parsing(text: &str) -> Result<Self, PatternError> {
        Ok(Self { items: compile::items(text, Purpose::Parsing)? })
    }

    pub fn for_formatting(text: &str) -> Result<Self, PatternError> {
        Ok(Self { items: compile::items(text, Purpose::Formatting)? })
    }

    pub fn has_time(&self) -> bool {
        self.has(&[
            Field::Hour,
            Field::ClockHourOfDay,
            Field::HourOfAmPm,
            Field::ClockHourOfAmPm,
            Field::Minute,
        ])
    }

    pub fn has_zone(&self) -> bool {
        self.items
            .iter()
            .any(|item| matches!(item, Item::Offset { .. } | Item::GmtOffset { .. } | Item::ZoneName { .. }))
    }

    fn has(&self, fields: &[Field]) -> bool {
        self.items.iter().any(|item| match item {
            Item::Number { field, .. } | Item::Name { field, .. } => fields.contains(field),
            _ => false,
        })
    }
}

impl PatternError {
    fn new(message: impl Into<String>, help: &str) -> Self {
        Self { message: message.into(), help: Some(help.to_owned()) }
    }
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for PatternError {}
