//! Parses text with a pattern.

use std::ops::Range;

use chrono::{NaiveDate, NaiveDateTime};

use super::{Field, Item, ParsedDateTime, Pattern, Zone};

const FIELDS: [Field; 16] = {
    use Field::*;
    [
        Era,
        Year,
        ShortYear,
        Quarter,
        Month,
        Day,
        DayOfYear,
        Weekday,
        AlignedWeekday,
        AmPm,
        Hour,
        ClockHourOfDay,
        HourOfAmPm,
        ClockHourOfAmPm,
        Minute,
        Second,
    ]
};

impl Pattern {
    /// Parses `text`, which must match in full and name a valid date and time. No parsed field is ignored.
    pub fn parse(&self, text: &str) -> Option<ParsedDateTime> {
        let mut reader = Reader { rest: text, fields: [None; FIELDS.len()], nanos: 0, zone: None };
        reader.section(&self.items, 0..self.items.len())?;
        let local = reader.resolve().filter(|_| reader.rest.is_empty())?;
        Some(ParsedDateTime { local, zone: reader.zone })
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    rest: &'a str,
    fields: [Option<i32>; FIELDS.len()],
    nanos: u32,
    zone: Option<Zone>,
}

impl Reader<'_> {
    fn section(&mut self, items: &[Item], mut range: Range<usize>) -> Option<()> {
        while let Some(index) = range.next() {
            match items[index] {
                Item::Literal(c) => self.eat(c.encode_utf8(&mut [0; 4])).then_some(())?,
                Item::Number { field, min, max, reserved } => {
                    let value = self.number(min, max, reserved, field == Field::Year)?;
                    self.set(field, value)?;
                }
                Item::Name { field, names } => {
                    let name_index = names.iter().position(|name| self.eat(name))?;
                    self.set(field, name_index as i32 + field.first())?;
                }
                Item::Fraction { digits } => {
                    let width = self.digits_ahead().clamp(1, digits);
                    self.nanos = self.digits(width)? as u32 * 10_u32.pow(9 - width as u32);
                }
                Item::Offset { count, zero } => self.zone = Some(self.offset(count, zero)?),
                Item::GmtOffset { .. } if !self.rest.starts_with("GMT") => return None,
                Item::ZoneName { abbreviated: true, .. } => {
                    self.zone =
                        Some(self.zone_name(|name| Zone::abbreviated(name).or_else(|| Zone::named(name)))?);
                }
                Item::GmtOffset { .. } | Item::ZoneName { .. } => {
                    self.zone = Some(self.zone_name(Zone::named)?)
                }
                Item::Optional { end } => {
                    let mut attempt = *self;
                    if attempt.section(items, index + 1..end).is_some() {
                        *self = attempt;
                    }
                    range.start = end;
                }
            }
        }
        Some(())
    }

    fn eat(&mut self, expected: &str) -> bool {
        match self.rest.split_at_checked(expected.len()) {
            Some((found, rest)) if found.eq_ignore_ascii_case(expected) => self.rest = rest,
            _ => return false,
        }
        true
    }

    fn digits_ahead(&self) -> usize {
        self.rest.bytes().take_while(u8::is_ascii_digit).count()
    }

    fn digits(&mut self, width: usize) -> Option<i32> {
        let (digits, rest) = self.rest.split_at_checked(width)?;
        let value = digits.bytes().try_fold(0_i32, |value, digit| {
            value.checked_mul(10)?.checked_add(digit.is_ascii_digit().then(|| digit - b'0')?.into())
        })?;
        self.rest = rest;
        Some(value)
    }

    fn number(&mut self, min: usize, max: usize, reserved: usize, year: bool) -> Option<i32> {
        let negative = year && self.eat("-");
        let plus = year && !negative && min >= 4 && self.eat("+");
        let width = self.digits_ahead().saturating_sub(reserved).clamp(min, max);
        // A year longer than `yyyy` must have a sign, and no other may have a plus.
        if year && min >= 4 && !negative && plus != (width > min) {
            return None;
        }
        self.digits(width).map(|value| if negative { -value } else { value })
    }

    /// Sets a field. A field that occurs twice must have the same value both times.
    fn set(&mut self, field: Field, value: i32) -> Option<()> {
        (*self.fields[field as usize].get_or_insert(value) == value).then_some(())
    }

    fn offset(&mut self, count: usize, zero: &str) -> Option<Zone> {
        if zero == "Z" && self.eat(zero) {
            return Zone::east(0);
        }
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let hours = self.digits(2)?;
        let mut part = || {
            let mut attempt = *self;
            let value = (count != 3 && count != 5 || attempt.eat(":")).then(|| attempt.digits(2))??;
            *self = attempt;
            Some(value)
        };
        let minutes = if count == 1 { part().unwrap_or(0) } else { part()? };
        let seconds = if count >= 4 { part().unwrap_or(0) } else { 0 };
        Zone::east(sign * (hours * 3600 + minutes * 60 + seconds)).filter(|_| minutes < 60 && seconds < 60)
    }

    /// Parses the longest prefix of the input that names a zone.
    fn zone_name(&mut self, named: fn(&str) -> Option<Zone>) -> Option<Zone> {
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let longest = self.rest.bytes().take(40).take_while(in_name).count();
        let (zone, length) = (1..=longest).rev().find_map(|end| Some((named(&self.rest[..end])?, end)))?;
        self.rest = &self.rest[length..];
        Some(zone)
    }

    fn resolve(&self) -> Option<NaiveDateTime> {
        let get = |field: Field| self.fields[field as usize];
        let or = |field, default| get(field).unwrap_or(default) as u32;
        let year = get(Field::Year).or(get(Field::ShortYear).map(|year| 2000 + year)).unwrap_or(1970);
        let year = if get(Field::Era) == Some(0) { 1_i32.checked_sub(year)? } else { year };
        let date = match get(Field::DayOfYear) {
            Some(day) => NaiveDate::from_yo_opt(year, day as u32)?,
            None => {
                let first_month = (or(Field::Quarter, 1).clamp(1, 4) * 3 - 2) as i32;
                NaiveDate::from_ymd_opt(year, or(Field::Month, first_month), or(Field::Day, 1))?
            }
        };
        let in_half = get(Field::HourOfAmPm).or(get(Field::ClockHourOfAmPm)).unwrap_or(0) % 12;
        let hour = get(Field::Hour).or(get(Field::ClockHourOfDay).map(|hour| hour % 24));
        let hour = hour.map_or(in_half as u32 + 12 * or(Field::AmPm, 0), |hour| hour as u32);
        let time = date.and_hms_nano_opt(hour, or(Field::Minute, 0), or(Field::Second, 0), self.nanos)?;
        // Reading every field back detects the fields that are out of range or contradict another.
        let with_era = get(Field::Era).is_some();
        FIELDS
            .iter()
            .all(|field| get(*field).is_none_or(|value| value == field.of(time, with_era)))
            .then_some(time)
    }
}
