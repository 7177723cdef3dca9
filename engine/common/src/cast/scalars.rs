//! Parses one cell into one scalar value, according to the cell's kind.

use std::borrow::Cow;

use ingestia_core::text::{
    self, CastError, Cell, Float, Kind, NumberParser, TimeParser, fifteen_digits, serial_micros,
};

use super::ParseOptions;

pub(super) struct ScalarParser<'a> {
    /// The parser for numbers in text cells, which follows the source's options.
    pub numbers: NumberParser,
    literals: NumberParser,
    times: &'a TimeParser,
}

impl<'a> ScalarParser<'a> {
    pub fn new(options: &'a ParseOptions) -> Self {
        Self { numbers: options.numbers.clone(), literals: NumberParser::literal(), times: &options.times }
    }

    #[inline(always)]
    pub fn integer<T: TryFrom<i64>>(&mut self, cell: Cell) -> Result<T, CastError> {
        let value = match self.plain_reader(cell) {
            Some(numbers) => numbers.integer(cell.text),
            None => self.other_number(cell, cell.kind != Kind::Float, NumberParser::integer),
        };
        T::try_from(value?).map_err(|_| CastError::OutOfRange)
    }

    /// `limit` is ten to the power of the precision.
    #[inline(always)]
    pub fn decimal(&mut self, cell: Cell, scale: u8, limit: u128) -> Result<i128, CastError> {
        let value = match self.plain_reader(cell) {
            Some(numbers) => numbers.scaled(cell.text, scale),
            None => self.other_number(cell, true, |numbers, text| numbers.scaled(text, scale)),
        }?;
        if value.unsigned_abs() < limit { Ok(value) } else { Err(CastError::OutOfRange) }
    }

    #[inline(always)]
    pub fn float<F: Float>(&mut self, cell: Cell) -> Result<F, CastError> {
        match self.plain_reader(cell) {
            Some(numbers) => numbers.float(cell.text),
            None => self.other_number(cell, false, NumberParser::float),
        }
    }

    #[inline(always)]
    pub fn date(&self, cell: Cell) -> Result<i32, CastError> {
        match cell.kind {
            Kind::Text => self.times.date(cell.text),
            _ => self.other_time(cell, TimeParser::date, TimeParser::day),
        }
    }

    #[inline(always)]
    pub fn timestamp(&self, cell: Cell) -> Result<i64, CastError> {
        match cell.kind {
            Kind::Text => self.times.timestamp(cell.text),
            _ => self.other_time(cell, TimeParser::timestamp, |local| self.times.instant(local)),
        }
    }

    #[inline(always)]
    pub fn timestamp_ntz(&self, cell: Cell) -> Result<i64, CastError> {
        match cell.kind {
            Kind::Text => self.times.timestamp_ntz(cell.text),
            _ => self.other_time(cell, TimeParser::timestamp_ntz, Ok),
        }
    }

    #[inline(always)]
    fn plain_reader(&mut self, cell: Cell) -> Option<&mut NumberParser> {
        match cell.kind {
            Kind::Text => Some(&mut self.numbers),
            Kind::Number => Some(&mut self.literals),
            _ => None,
        }
    }

    #[inline(never)]
    fn other_number<T>(
        &mut self,
        cell: Cell,
        at_fifteen_digits: bool,
        read: impl Fn(&mut NumberParser, &str) -> Result<T, CastError>,
    ) -> Result<T, CastError> {
        match cell.kind {
            Kind::Serial(_) if let Ok(stored) = read(&mut self.literals, cell.text) => Ok(stored),
            Kind::Float | Kind::Serial(_) => {
                let rounded = at_fifteen_digits.then(|| fifteen_digits(cell.text)).flatten();
                read(&mut self.literals, rounded.as_deref().unwrap_or(cell.text))
            }
            Kind::Temporal | Kind::Json | Kind::Boolean => Err(CastError::WrongKind),
            _ => read(&mut self.numbers, &string(cell)?),
        }
    }

    #[inline(never)]
    fn other_time<T>(
        &self,
        cell: Cell,
        from_text: impl Fn(&TimeParser, &str) -> Result<T, CastError>,
        from_local: impl Fn(i64) -> Result<T, CastError>,
    ) -> Result<T, CastError> {
        match cell.kind {
            Kind::Temporal => from_text(&TimeParser { pattern: None, zone: self.times.zone }, cell.text),
            Kind::Serial(epoch) => {
                // A declared pattern such as yyyyMMdd takes precedence over reading the number as a serial date.
                let as_declared =
                    self.times.pattern.as_ref().and_then(|_| from_text(self.times, cell.text).ok());
                let serial = cell.text.parse().map_err(|_| CastError::NotDate);
                as_declared.map_or_else(|| from_local(serial_micros(serial?, epoch)?), Ok)
            }
            Kind::Json | Kind::Boolean => Err(CastError::WrongKind),
            _ => from_text(self.times, &string(cell)?),
        }
    }
}

#[inline(always)]
pub(super) fn boolean(cell: Cell) -> Result<bool, CastError> {
    text::boolean(&string(cell)?)
}

/// Returns a cell's value as a string column stores it.
#[inline(always)]
pub(super) fn string(cell: Cell<'_>) -> Result<Cow<'_, str>, CastError> {
    match cell.kind {
        Kind::Garbled => Err(CastError::Garbled),
        Kind::DuplicateKey => Err(CastError::RepeatedKey),
        Kind::NonObjectParent if cell.text.starts_with('[') => Err(CastError::InArray),
        Kind::NonObjectParent => Err(CastError::NoObject),
        Kind::Error => Err(CastError::ErrorCell),
        Kind::Escaped | Kind::Verbatim => {
            text::json::unescape(cell.text).map(Cow::Owned).ok_or(CastError::LoneSurrogate)
        }
        // Floating-point noise appears only in a long fraction.
        Kind::Serial(_) if cell.text.split_once('.').is_some_and(|(_, fraction)| fraction.len() > 2) => {
            Ok(fifteen_digits(cell.text).map_or(cell.text.into(), Cow::Owned))
        }
        _ => Ok(cell.text.into()),
    }
}
