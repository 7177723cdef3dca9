//! Java date patterns such as `dd/MM/yyyy HH:mm`, as Spark reads them: in English, and strictly.

mod compile;
mod format;
mod parse;
#[cfg(test)]
mod tests;
mod zone;

use std::fmt;

use chrono::NaiveDateTime;
pub use zone::Zone;

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    items: Vec<Item>,
}

/// What a text said.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Parsed {
    /// As written, to the nanosecond.
    pub local: NaiveDateTime,
    /// The offset or zone in the text, if it had one.
    pub zone: Option<Zone>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PatternError {
    pub message: String,
    pub help: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
enum Item {
    Literal(char),
    /// `reserved` digits are left for the fixed-width numbers that follow at once.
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
    /// With `abbreviated`, also `PST` and the like are read, as the region that Java takes them for.
    ZoneName {
        full: bool,
        abbreviated: bool,
    },
    /// Starts an optional section, which ends before that item.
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
    Half,
    Hour,
    HourFromOne,
    HalfHour,
    HalfHourFromOne,
    Minute,
    Second,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Purpose {
    Formatting,
    Parsing,
    /// A column's `format`, where all of Java's readable fields are welcome.
    Column,
}

impl Pattern {
    /// For a column's `format`. It also refuses a pattern that would leave part of a value to be guessed.
    pub fn strict(text: &str) -> Result<Self, PatternError> {
        use Field::{
            DayOfYear, Half, HalfHour, HalfHourFromOne, Hour, HourFromOne, Minute, Month, ShortYear, Year,
        };
        let pattern = Self { items: compile::items(text, Purpose::Column)? };
        let has = |fields: &[Field]| pattern.has(fields);
        let hour = has(&[Hour, HourFromOne, HalfHour, HalfHourFromOne]);
        let (message, help) = if !has(&[Year, ShortYear]) {
            ("the pattern has no year", "the year is `yyyy`")
        } else if !has(&[Month, DayOfYear]) {
            ("the pattern has no month", "the month is `MM`; `mm` is the minute")
        } else if has(&[DayOfYear]) && has(&[Month]) && !has(&[Field::Day]) {
            ("`D` is the day of the year", "the day of the month is `dd`")
        } else if has(&[Minute]) && !hour {
            ("the pattern has a minute but no hour", "the hour is `HH`; the month is `MM`")
        } else if has(&[HalfHour, HalfHourFromOne]) && !has(&[Half]) {
            ("`h` is the hour on a 12-hour clock", "write `HH` for 0 to 23, or add `a` for AM and PM")
        } else {
            return Ok(pattern);
        };
        Err(PatternError::new(message, help))
    }

    /// As `to_date` and `to_timestamp` take it: missing fields are those of 1970-01-01 00:00.
    pub fn for_parsing(text: &str) -> Result<Self, PatternError> {
        Ok(Self { items: compile::items(text, Purpose::Parsing)? })
    }

    pub fn for_formatting(text: &str) -> Result<Self, PatternError> {
        Ok(Self { items: compile::items(text, Purpose::Formatting)? })
    }

    pub fn has_time(&self) -> bool {
        self.has(&[Field::Hour, Field::HourFromOne, Field::HalfHour, Field::HalfHourFromOne, Field::Minute])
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
