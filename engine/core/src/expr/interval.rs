//! Intervals: counts of months or microseconds that exist only inside an expression.

use std::fmt;

use super::op::TimeUnit;
use super::value::{decimal_text, parse_decimal};
use crate::types::DataType;

/// An interval type. Its finest field determines the result of a cast, and whether a date plus the interval is still a
/// date.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Interval {
    finest: TimeUnit,
}

impl Interval {
    pub const MONTHS: Self = Self { finest: TimeUnit::Month };
    pub const DAYS: Self = Self { finest: TimeUnit::Day };
    pub const SECONDS: Self = Self { finest: TimeUnit::Second };

    fn of(unit: TimeUnit) -> Self {
        let finest = match unit {
            TimeUnit::Quarter => TimeUnit::Month,
            TimeUnit::Week => TimeUnit::Day,
            TimeUnit::Millisecond | TimeUnit::Microsecond => TimeUnit::Second,
            other => other,
        };
        Self { finest }
    }

    pub fn counts_months(self) -> bool {
        self.finest.counts_months()
    }

    /// The type that holds the count.
    pub fn storage(self) -> DataType {
        if self.counts_months() { DataType::Int } else { DataType::BigInt }
    }

    /// The number of months or microseconds in one unit of the finest field.
    pub fn step(self) -> i64 {
        self.finest.size()
    }

    /// Returns the common type of two intervals, or `None` if only one of them counts months.
    pub fn widest(self, other: Self) -> Option<Self> {
        (self.counts_months() == other.counts_months())
            .then_some(Self { finest: self.finest.max(other.finest) })
    }

    /// Reads amounts with their units, as in `1 DAY 2 HOURS`.
    pub fn from_units(parts: &[(String, TimeUnit)]) -> Option<(i64, Self)> {
        let mut kind = Self::of(parts.first()?.1);
        let mut total = 0_i64;
        for (amount, unit) in parts {
            kind = kind.widest(Self::of(*unit))?;
            total = total.checked_add(count(amount, *unit)?)?;
        }
        kind.checked(total)
    }

    /// Reads one text with several fields, as in `'1 02:30' DAY TO MINUTE`.
    pub fn from_fields(text: &str, first: TimeUnit, last: TimeUnit) -> Option<(i64, Self)> {
        use TimeUnit::{Day, Hour, Minute, Month, Second, Year};
        let kind =
            Self::of(first).widest(Self::of(last)).filter(|kind| first < last && kind.finest == last)?;
        let text = text.trim();
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        let fields = [(Year, '-'), (Month, '-'), (Day, ' '), (Hour, ':'), (Minute, ':'), (Second, ':')];
        let mut total = 0_i64;
        let mut limit = i64::MAX;
        for (unit, mark) in fields.into_iter().filter(|(unit, _)| (first..=last).contains(unit)) {
            let amount;
            (amount, rest) = if unit == last { (rest, "") } else { rest.split_once(mark)? };
            total = total.checked_add(count(amount, unit).filter(|count| (0..limit).contains(count))?)?;
            limit = unit.size();
        }
        kind.checked(if text.starts_with('-') { -total } else { total })
    }

    fn checked(self, count: i64) -> Option<(i64, Self)> {
        (!self.counts_months() || i32::try_from(count).is_ok()).then_some((count, self))
    }

    pub fn literal(self, count: i64) -> String {
        let amount = match count % self.step() {
            0 => (count / self.step()).to_string(),
            _ => decimal_text(count.into(), 6).trim_end_matches('0').to_owned(),
        };
        format!("INTERVAL {amount} {}", self.finest.name())
    }
}

/// Parses an amount of `unit` into months or microseconds. Only seconds may have a fraction.
fn count(amount: &str, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::Second => parse_decimal(amount, 6)?.try_into().ok(),
        _ => amount.trim().parse::<i64>().ok()?.checked_mul(unit.size()),
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "interval {}", self.finest.name().to_lowercase())
    }
}
