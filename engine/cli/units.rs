//! Parsers for the counts, sizes, durations and timestamps that flags take.

use std::num::NonZeroUsize;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Utc};

const MAX_THREADS: usize = 1024;

pub fn parse_threads(text: &str) -> Result<NonZeroUsize, String> {
    let threads = text.parse().ok().filter(|threads: &NonZeroUsize| threads.get() <= MAX_THREADS);
    threads.ok_or_else(|| format!("expected a number from 1 to {MAX_THREADS}"))
}

/// Parses a size in bytes. `GB` is a power of 1000, and `GiB` a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = quantity(text, |unit| {
        let (prefix, base) = match unit.strip_suffix("ib") {
            Some(prefix) => (prefix, 1024_u64),
            None => (unit.strip_suffix('b').unwrap_or(unit), 1000),
        };
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
        Some(base.pow(power as u32))
    });
    bytes.filter(|bytes| *bytes > 0).ok_or_else(|| "expected a size such as 512MB or 2GB".to_owned())
}

/// Parses a duration. A number without a unit is rejected unless it is 0, because tools disagree on whether it means
/// hours or days.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    let seconds = quantity(text, |unit| match unit {
        "" if text == "0" => Some(1),
        "s" | "second" | "seconds" => Some(1),
        "m" | "min" | "minute" | "minutes" => Some(60),
        "h" | "hour" | "hours" => Some(3600),
        "d" | "day" | "days" => Some(86_400),
        "w" | "week" | "weeks" => Some(7 * 86_400),
        _ => None,
    });
    seconds.map(Duration::from_secs).ok_or_else(|| "expected a span such as 7d, 12h or 30m".to_owned())
}

/// Parses a number with a unit, and returns it in the smallest unit. `scale` returns a unit's multiplier.
fn quantity(text: &str, scale: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(end);
    let count = number.parse::<f64>().ok()? * scale(&unit.trim().to_ascii_lowercase())? as f64;
    (count < i64::MAX as f64).then_some(count.round() as u64)
}

/// Parses a timestamp. A time without an offset is in UTC, and a date means its midnight.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
    let local = || {
        let full = NaiveDateTime::parse_from_str(&text.replacen(' ', "T", 1), "%Y-%m-%dT%H:%M:%S%.f");
        full.or_else(|_| NaiveDate::parse_from_str(text, "%Y-%m-%d").map(|day| day.and_time(NaiveTime::MIN)))
    };
    let time = text.parse::<DateTime<Utc>>().or_else(|_| local().map(|time| time.and_utc()));
    let starts_with_year = text.bytes().take_while(u8::is_ascii_digit).count() == 4;
    match time {
        Ok(time) if time.timestamp_subsec_nanos() % 1000 != 0 => {
            Err("a timestamp holds no more than microseconds".to_owned())
        }
        Ok(time) if starts_with_year && (1..=9999).contains(&time.year()) => Ok(time),
        _ => Err("expected a time such as 2024-03-09T14:30:00Z, or a date such as 2024-03-09".to_owned()),
    }
}
