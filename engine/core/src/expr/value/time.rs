//! Dates and timestamps to and from text, as Spark's casts do it.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveTime};

use super::trimmed;
use crate::pattern::Zone;

/// Parses `yyyy`, `yyyy-[m]m` or `yyyy-[m]m-[d]d` into days since 1970. Anything after a space or `T` is ignored.
pub fn parse_date(text: &str) -> Option<i32> {
    date(&mut trimmed(text)).map(|date| date.to_epoch_days())
}

/// Parses a timestamp into microseconds since 1970. A zone in the text is applied only if `zoned` is set.
pub fn parse_timestamp(text: &str, zoned: bool) -> Option<i64> {
    let mut rest = trimmed(text);
    let date = date(&mut rest)?;
    let mut fields = [0; 3];
    let mut micros = 0;
    for (field, marks) in fields.iter_mut().zip([[' ', 'T'], [':'; 2], [':'; 2]]) {
        if !rest.is_empty() {
            rest = rest.strip_prefix(marks)?;
            *field = number(&mut rest, 1..=2)?;
        }
    }
    if let Some(after) = rest.strip_prefix('.') {
        rest = after;
        let fraction = digits(&mut rest).bytes().chain([b'0'; 6]).take(6);
        micros = fraction.fold(0, |micros, digit| micros * 10 + u32::from(digit - b'0'));
    }
    let [hour, minute, second] = fields;
    let local = date.and_time(NaiveTime::from_hms_micro_opt(hour, minute, second, micros)?);
    let zone = if rest.is_empty() { None } else { Some(Zone::parse(rest.trim())?) };
    let utc = zone.filter(|_| zoned).map_or(Some(local), |zone| zone.to_utc(local))?;
    Some(utc.and_utc().timestamp_micros())
}

/// Parses a date. More text may follow only after a complete date and a space or `T`.
fn date(rest: &mut &str) -> Option<NaiveDate> {
    let sign = if rest.starts_with('-') { -1 } else { 1 };
    *rest = rest.strip_prefix(['-', '+']).unwrap_or(rest);
    let year = sign * number(rest, 4..=7)? as i32;
    let mut fields = [1, 1];
    for field in &mut fields {
        if !rest.is_empty() {
            *rest = rest.strip_prefix('-')?;
            *field = number(rest, 1..=2)?;
        }
    }
    NaiveDate::from_ymd_opt(year, fields[0], fields[1])
        .filter(|_| rest.is_empty() || rest.starts_with([' ', 'T']))
}

fn digits<'a>(rest: &mut &'a str) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    taken
}

fn number(rest: &mut &str, width: RangeInclusive<usize>) -> Option<u32> {
    Some(digits(rest)).filter(|digits| width.contains(&digits.len()))?.parse().ok()
}

pub fn date_text(days: i32) -> Option<String> {
    NaiveDate::from_epoch_days(days).map(|date| date.to_string())
}

/// Formats a timestamp, without trailing zeros in the fraction.
pub fn timestamp_text(micros: i64) -> Option<String> {
    let mut text = DateTime::from_timestamp_micros(micros)?.naive_utc().to_string();
    if text.contains('.') {
        text.truncate(text.trim_end_matches('0').len());
    }
    Some(text)
}
