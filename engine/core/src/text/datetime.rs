//! Parses dates and times that have no declared `format`. Only unambiguous forms are accepted.

use chrono::{Datelike, FixedOffset, Month, NaiveDate, NaiveTime, Weekday};

use super::{CastError, Zone};
use crate::pattern::ParsedDateTime;

pub(super) fn parse(text: &str) -> Result<ParsedDateTime, CastError> {
    let mut rest = Cursor(text);
    let weekday = rest.attempt(|rest| rest.word().parse::<Weekday>().ok());
    if weekday.is_some() {
        rest.skip(&[',', '.', ' ']);
    }
    let day = rest.day()?;
    if weekday.is_some_and(|weekday| weekday != day.weekday()) {
        return Err(CastError::NoSuchTime);
    }
    if rest.0.is_empty() {
        return Ok(ParsedDateTime { local: day.into(), zone: None });
    }
    if !rest.eat(&['T', 't']) && !rest.skip(&[',', ' ', '\u{a0}']) {
        return Err(CastError::NotDate);
    }
    let local = day.and_time(rest.time()?);
    Ok(ParsedDateTime { local, zone: zone(rest.0.trim_start())? })
}

fn zone(text: &str) -> Result<Option<Zone>, CastError> {
    // Abbreviations such as CST and IST name several zones.
    let is_abbreviation = text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let zone = match text {
        "" => return Ok(None),
        "Z" | "z" | "UTC" | "GMT" | "UT" => FixedOffset::east_opt(0).map(Zone::Offset),
        _ if is_abbreviation => None,
        // Go writes the offset and then its name, and Java the offset and then the region.
        _ if text.starts_with(['+', '-']) => {
            let (offset, name) = text.split_once([' ', '[']).unwrap_or((text, ""));
            Zone::parse(offset).filter(|_| !name.contains(' '))
        }
        _ => Zone::parse(text),
    };
    zone.map(Some).ok_or(CastError::UnknownZone)
}

/// A cursor over the remaining input.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn day(&mut self) -> Result<NaiveDate, CastError> {
        let (year, month, day) = match self.month_name() {
            Some(month) => {
                let day = self.day_number();
                self.skip(&[',', ' ', '-', '/']);
                (self.digits(), month, day)
            }
            None => self.starting_with_digits()?,
        };
        match year.len() {
            2 if !self.0.starts_with(':') => return Err(CastError::ShortYear),
            4 => {}
            _ => return Err(CastError::NotDate),
        }
        if (year, month) == ("0000", 0) {
            return Err(CastError::ZeroDate);
        }
        NaiveDate::from_ymd_opt(number(year, 4)? as i32, month, number(day, 2)?).ok_or(CastError::NoSuchTime)
    }

    fn starting_with_digits(&mut self) -> Result<(&'a str, u32, &'a str), CastError> {
        let first = self.day_number();
        if first.len() == 8 && !first.starts_with('0') {
            return Ok((&first[..4], number(&first[4..6], 2)?, &first[6..]));
        }
        if self.0.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').is_empty()
            && !first.is_empty()
            && self.0.matches('.').count() < 2
        {
            return Err(CastError::NumberAsDate);
        }
        let mark = self.0.chars().next().ok_or(CastError::NotDate)?;
        self.skip(&['-', '/', '.', ' ', '年']);
        if let Some(month) = self.month_name() {
            let last = self.digits();
            return Ok(if first.len() == 4 { (first, month, last) } else { (last, month, first) });
        }
        let month = number(self.digits(), 2)?;
        if !self.eat(&[if mark == '年' { '月' } else { mark }]) {
            return Err(CastError::NotDate);
        }
        self.skip(&[' ']);
        let last = self.digits();
        self.eat(&['日']);
        match (first.len(), mark) {
            (4, _) => Ok((first, month, last)),
            (1 | 2, '.') => Ok((last, month, first)),
            (1 | 2, _) => Err(CastError::AmbiguousDate),
            _ => Err(CastError::NotDate),
        }
    }

    fn time(&mut self) -> Result<NaiveTime, CastError> {
        let first = self.digits();
        let (hour, minute, second) = if first.len() == 6 {
            (&first[..2], &first[2..4], Some(&first[4..]))
        } else {
            let minute = self.eat(&[':']).then(|| self.digits()).ok_or(CastError::NotDate)?;
            (first, minute, self.eat(&[':']).then(|| self.digits()))
        };
        if minute.len() != 2 || second.is_some_and(|second| second.len() != 2) {
            return Err(CastError::NotDate);
        }
        let nanos = if second.is_some() && self.eat(&['.', ',']) { self.nanos()? } else { 0 };
        let hour = match (number(hour, 2)?, self.half_of_day()) {
            (hour, None) => hour,
            (hour @ 1..=12, Some(start)) => hour % 12 + start,
            _ => return Err(CastError::NoSuchTime),
        };
        NaiveTime::from_hms_nano_opt(hour, number(minute, 2)?, number(second.unwrap_or("0"), 2)?, nanos)
            .ok_or(CastError::NoSuchTime)
    }

    fn nanos(&mut self) -> Result<u32, CastError> {
        let digits = self.digits();
        let (kept, finer) = digits.split_at(digits.len().min(9));
        if finer.bytes().any(|digit| digit != b'0') {
            return Err(CastError::SubMicrosecond);
        }
        Ok(number(kept, 9)? * 10_u32.pow(9 - kept.len() as u32))
    }

    /// Reads AM or PM, and returns its first hour: 0 or 12.
    fn half_of_day(&mut self) -> Option<u32> {
        self.attempt(|rest| {
            rest.skip(&[' ', '\u{a0}', '\u{202f}']);
            let word = rest.word();
            [("am", 0), ("pm", 12)].iter().find(|half| word.eq_ignore_ascii_case(half.0)).map(|half| half.1)
        })
    }

    /// Reads an English month name and the separators after it.
    fn month_name(&mut self) -> Option<u32> {
        self.attempt(|rest| {
            let word = rest.word();
            let month: Month = if word.eq_ignore_ascii_case("sept") { "sep" } else { word }.parse().ok()?;
            rest.skip(&['.', ',', ' ', '-', '/']);
            Some(month.number_from_month())
        })
    }

    /// Reads digits and an optional ordinal suffix, as in `31st`.
    fn day_number(&mut self) -> &'a str {
        let digits = self.digits();
        self.attempt(|rest| matches!(rest.word(), "st" | "nd" | "rd" | "th").then_some(()));
        digits
    }

    /// Runs `read`, and consumes no input if it fails.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    fn digits(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_digit())
    }

    fn word(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_alphabetic())
    }

    fn skip(&mut self, marks: &[char]) -> bool {
        !self.take(|c| marks.contains(&c)).is_empty()
    }

    fn eat(&mut self, marks: &[char]) -> bool {
        self.0.strip_prefix(marks).inspect(|rest| self.0 = rest).is_some()
    }

    fn take(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !predicate(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }
}

fn number(digits: &str, longest: usize) -> Result<u32, CastError> {
    digits.parse().ok().filter(|_| digits.len() <= longest).ok_or(CastError::NotDate)
}
