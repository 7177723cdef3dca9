//! Parses dates into days, and timestamps into microseconds, since the Unix epoch.

use chrono::{DateTime, NaiveDateTime, Offset, TimeZone};

use super::{CastError, Epoch, Zone, datetime};
use crate::pattern::{ParsedDateTime, Pattern};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
/// 0001-01-01 and 9999-12-31.
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;

/// Parses the dates and times of one column.
#[derive(Debug, Clone, Default)]
pub struct TimeParser {
    /// The column's `format`. `None` accepts any unambiguous form.
    pub pattern: Option<Pattern>,
    /// The time zone of values that have none. `None` means UTC.
    pub zone: Option<Zone>,
}

impl TimeParser {
    #[inline(always)]
    pub fn date(&self, text: &str) -> Result<i32, CastError> {
        if self.pattern.is_none()
            && let Some(day) = text.as_bytes().try_into().ok().and_then(iso_day)
        {
            return Ok(day);
        }
        self.date_slow(text)
    }

    #[inline]
    pub fn timestamp(&self, text: &str) -> Result<i64, CastError> {
        match self.read(text)? {
            (local, None) => self.instant(local),
            (local, Some(zone)) => in_utc(local, zone),
        }
    }

    #[inline]
    pub fn timestamp_ntz(&self, text: &str) -> Result<i64, CastError> {
        match self.read(text)? {
            (local, None) => check_micros(local),
            (_, Some(_)) => Err(CastError::HasZone),
        }
    }

    /// Converts a local time in the source's time zone to UTC.
    #[inline]
    pub fn instant(&self, local: i64) -> Result<i64, CastError> {
        self.zone.map_or_else(|| check_micros(local), |zone| in_utc(local, zone))
    }

    /// Converts a UTC instant to local time in the source's time zone.
    pub fn local(&self, instant: i64) -> Result<i64, CastError> {
        let offset = match self.zone {
            None => return check_micros(instant),
            Some(Zone::Offset(offset)) => offset,
            Some(Zone::Region(region)) => region.offset_from_utc_datetime(&within_tz_tables(instant)?).fix(),
        };
        check_micros(instant.saturating_add(i64::from(offset.local_minus_utc()) * 1_000_000))
    }

    /// Converts a local time to a date. The time must be midnight.
    pub fn day(local: i64) -> Result<i32, CastError> {
        if local % MICROS_PER_DAY == 0 { check_day(local / MICROS_PER_DAY) } else { Err(CastError::HasTime) }
    }

    #[cold]
    fn date_slow(&self, text: &str) -> Result<i32, CastError> {
        // A time written as midnight is that date, whatever its zone.
        Self::day(self.read(text)?.0)
    }

    /// Parses the local time as written, and its zone if it has one.
    #[inline]
    fn read(&self, text: &str) -> Result<(i64, Option<Zone>), CastError> {
        if self.pattern.is_none()
            && let Some(read) = iso_time(text.as_bytes())
        {
            return Ok(read);
        }
        self.read_slow(text.trim())
    }

    fn read_slow(&self, text: &str) -> Result<(i64, Option<Zone>), CastError> {
        let ParsedDateTime { local, zone } = match &self.pattern {
            Some(pattern) => {
                // Newer versions of Java, and browsers, write a narrow space before AM and PM.
                let spaced = || pattern.parse(&text.replace(['\u{a0}', '\u{202f}'], " "));
                pattern.parse(text).or_else(spaced).ok_or(CastError::NotInFormat)?
            }
            None => datetime::parse(text)?,
        };
        let local = local.and_utc();
        if !local.timestamp_subsec_nanos().is_multiple_of(1000) {
            return Err(CastError::SubMicrosecond);
        }
        Ok((local.timestamp_micros(), zone))
    }
}

#[inline]
pub fn check_day(day: i64) -> Result<i32, CastError> {
    if (FIRST_DAY..=LAST_DAY).contains(&day) { Ok(day as i32) } else { Err(CastError::YearRange) }
}

#[inline]
pub fn check_micros(micros: i64) -> Result<i64, CastError> {
    let years = FIRST_DAY * MICROS_PER_DAY..(LAST_DAY + 1) * MICROS_PER_DAY;
    if years.contains(&micros) { Ok(micros) } else { Err(CastError::YearRange) }
}

/// Converts a workbook's serial date to a local time. Workbooks have millisecond precision.
pub fn serial_micros(serial: f64, epoch: Epoch) -> Result<i64, CastError> {
    let day_zero = match epoch {
        Epoch::From1904 if serial >= 0.0 => -24_107,
        // Excel counts 29 February 1900, a day that did not exist.
        Epoch::From1900 if serial >= 61.0 => -25_569,
        Epoch::From1900 if (1.0..60.0).contains(&serial) => -25_568,
        _ => return Err(CastError::NoSuchTime),
    };
    let millis = (serial * 86_400_000.0).round() as i64;
    check_micros(millis.saturating_mul(1000).saturating_add(day_zero * MICROS_PER_DAY))
}

/// Maps a time to one with the same offset within the years that the time zone tables cover.
fn within_tz_tables(micros: i64) -> Result<NaiveDateTime, CastError> {
    DateTime::from_timestamp_micros(micros)
        .and_then(|time| Zone::tabulated(time.naive_utc()))
        .ok_or(CastError::YearRange)
}

#[inline]
fn in_utc(local: i64, zone: Zone) -> Result<i64, CastError> {
    let offset = match zone {
        Zone::Offset(offset) => offset,
        Zone::Region(region) => region
            .offset_from_local_datetime(&within_tz_tables(local)?)
            .single()
            .ok_or(CastError::ClockChange)?
            .fix(),
    };
    check_micros(local.saturating_sub(i64::from(offset.local_minus_utc()) * 1_000_000))
}

/// Parses two digits. Returns a number above 99 if either byte is not a digit.
#[inline]
fn pair(tens: u8, ones: u8) -> u32 {
    let tens = u32::from(tens.wrapping_sub(b'0'));
    let ones = u32::from(ones.wrapping_sub(b'0'));
    if ones < 10 { tens * 10 + ones } else { 100 }
}

/// The fast path for a valid date of the form `2024-01-31`.
#[inline(always)]
fn iso_day(text: &[u8; 10]) -> Option<i32> {
    const LENGTHS: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    const AFTER_MARCH: [u32; 12] = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    let [c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2] = *text else { return None };
    let century = pair(c1, c2);
    let year = pair(y1, y2);
    let day = pair(d1, d2).wrapping_sub(1);
    let month = pair(m1, m2).wrapping_sub(1) as usize;
    // The first century and leap days are left to the general parser.
    if century.wrapping_sub(1) > 98 || year > 99 || day >= *LENGTHS.get(month)? {
        return None;
    }
    let years = century * 100 + year - u32::from(month < 2);
    Some((years * 365 + years / 4 - years / 100 + years / 400 + AFTER_MARCH[month] + day) as i32 - 719_468)
}

/// The fast path for `2024-01-31T10:30:00`, with up to six decimals and an optional `Z` or `+01:00`.
#[inline]
fn iso_time(text: &[u8]) -> Option<(i64, Option<Zone>)> {
    let (day, rest) = text.split_first_chunk()?;
    let [b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = *rest else { return None };
    let hour = pair(h1, h2);
    let minute = pair(m1, m2);
    let second = pair(s1, s2);
    if hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let mut micros =
        i64::from(iso_day(day)?) * MICROS_PER_DAY + i64::from(hour * 3600 + minute * 60 + second) * 1_000_000;
    let mut rest = rest;
    if let [b'.', b'0'..=b'9', ..] = rest {
        rest = &rest[1..];
        for unit in [100_000, 10_000, 1000, 100, 10, 1] {
            let [digit @ b'0'..=b'9', after @ ..] = rest else { break };
            micros += i64::from(digit - b'0') * unit;
            rest = after;
        }
    }
    let offset = match *rest {
        [] => return Some((micros, None)),
        [b'Z'] => 0,
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] if pair(h1, h2) < 18 && pair(m1, m2) < 60 => {
            (pair(h1, h2) * 3600 + pair(m1, m2) * 60) as i32 * if sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    Some((micros, Some(Zone::Offset(chrono::FixedOffset::east_opt(offset)?))))
}

#[cfg(test)]
#[path = "time_tests.rs"]
mod tests;
