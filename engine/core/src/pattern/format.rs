//! Formats a timestamp with a pattern.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::{Field, Item, Pattern};

impl Pattern {
    /// Appends the formatted `time`, which is in UTC, to `out`.
    pub fn format(&self, time: NaiveDateTime, out: &mut String) {
        let with_era = self.has(&[Field::Era]);
        for item in &self.items {
            match *item {
                Item::Literal(c) => out.push(c),
                Item::Number { field, min, .. } => {
                    let value = field.of(time, with_era);
                    if value < 0 {
                        out.push('-');
                    } else if min >= 4 && i64::from(value) >= 10_i64.pow(min as u32) {
                        out.push('+');
                    }
                    push_digits(value.unsigned_abs(), min, out);
                }
                Item::Name { field, names } => {
                    out.push_str(names[(field.of(time, with_era) - field.first()) as usize]);
                }
                Item::Fraction { digits } => {
                    push_digits(time.nanosecond() / 10_u32.pow(9 - digits as u32), digits, out)
                }
                Item::Offset { zero, .. } => out.push_str(zero),
                Item::GmtOffset { .. } => out.push_str("GMT"),
                Item::ZoneName { full, .. } => {
                    out.push_str(if full { "Coordinated Universal Time" } else { "UTC" })
                }
                Item::Optional { .. } => {}
            }
        }
    }
}

fn push_digits(value: u32, width: usize, out: &mut String) {
    let width = (width as u32).max(value.checked_ilog10().unwrap_or(0) + 1);
    out.extend((0..width).rev().map(|place| char::from(b'0' + (value / 10_u32.pow(place) % 10) as u8)));
}

impl Field {
    /// The value of the field's first name: 1 for months and quarters, otherwise 0.
    pub(super) fn first(self) -> i32 {
        matches!(self, Self::Month | Self::Quarter).into()
    }

    pub(super) fn of(self, time: NaiveDateTime, with_era: bool) -> i32 {
        let (common_era, year_of_era) = time.year_ce();
        let year = if with_era { year_of_era as i32 } else { time.year() };
        let value = match self {
            Self::Year => return year,
            Self::ShortYear => year.unsigned_abs() % 100,
            Self::Era => common_era.into(),
            Self::Quarter => time.quarter(),
            Self::Month => time.month(),
            Self::Day => time.day(),
            Self::DayOfYear => time.ordinal(),
            Self::Weekday => time.weekday().num_days_from_monday(),
            Self::AlignedWeekday => time.day0() % 7 + 1,
            Self::AmPm => time.hour() / 12,
            Self::Hour => time.hour(),
            Self::ClockHourOfDay => (time.hour() + 23) % 24 + 1,
            Self::HourOfAmPm => time.hour() % 12,
            Self::ClockHourOfAmPm => time.hour12().1,
            Self::Minute => time.minute(),
            Self::Second => time.second(),
        };
        value as i32
    }
}
