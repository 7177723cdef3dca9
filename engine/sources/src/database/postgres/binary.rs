//! Decodes the rows of a binary `COPY`.

use std::fmt::Write;

use ingestia_common::error::{Error, Result};
use ingestia_core::text::{CastError, Kind};
use ingestia_core::types::DataType;

use crate::database::column::{Builder, Column, Value};
use crate::database::{Field, Order};

pub(super) const TRAILER: &[u8] = &[0xFF, 0xFF];

/// PostgreSQL's epoch is 2000-01-01.
const EPOCH_DAYS: i64 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS * 86_400_000_000;

const MAX_DIMENSIONS: i32 = 6;

/// Skips the `COPY` header: a signature, flags, and a length-prefixed extension.
pub(super) fn after_header(message: &[u8]) -> &[u8] {
    let mut rest = Bytes(message.get(15..).unwrap_or_default());
    rest.value().map_or(message, |_| rest.0)
}

/// Maps the type modifier of a `numeric` to a decimal type, or to a string if no decimal is wide enough.
pub(super) fn numeric_type(modifier: i32) -> DataType {
    let precision = (modifier - 4) >> 16;
    let scale = (modifier - 4) & 0x7FF;
    if (1..=i32::from(DataType::MAX_PRECISION)).contains(&precision) && scale <= precision {
        DataType::Decimal { precision: precision as u8, scale: scale as u8 }
    } else {
        DataType::String
    }
}

pub(super) fn decode(bytes: &[u8], rows: usize, fields: &[Field]) -> Result<Vec<Column>> {
    let mut builders: Vec<_> = fields.iter().map(|field| Builder::new(&field.data_type, rows)).collect();
    let mut rest = Bytes(bytes);
    let garbled = || Error::internal("PostgreSQL sent a row that is not in its binary format");
    for _ in 0..rows {
        rest.take()
            .map(u16::from_be_bytes)
            .filter(|&count| usize::from(count) == fields.len())
            .ok_or_else(garbled)?;
        for (builder, field) in builders.iter_mut().zip(fields) {
            let read = rest.value().and_then(|bytes| value(bytes, &field.data_type, field.order));
            builder.push(read.ok_or_else(garbled)?)?;
        }
    }
    if rest.0.is_empty() { builders.into_iter().map(Builder::finish).collect() } else { Err(garbled()) }
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    /// Reads a length-prefixed value. The inner None is NULL.
    #[inline(always)]
    fn value(&mut self) -> Option<Option<&'a [u8]>> {
        let Ok(length) = usize::try_from(i32::from_be_bytes(self.take()?)) else { return Some(None) };
        self.0.split_off(..length).map(Some)
    }
}

#[inline(always)]
fn value<'a>(bytes: Option<&'a [u8]>, data_type: &DataType, order: Order) -> Option<Value<'a>> {
    let Some(bytes) = bytes else { return Some(Value::Null) };
    let infinite =
        |is_late: bool| Value::invalid(CastError::YearRange, if is_late { "infinity" } else { "-infinity" });
    Some(match data_type {
        DataType::Boolean => Value::Boolean(*bytes.first()? != 0),
        DataType::SmallInt => Value::Integer(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        DataType::Int => Value::Integer(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        DataType::BigInt => Value::Integer(i64::from_be_bytes(bytes.try_into().ok()?)),
        DataType::Float => Value::Float(f32::from_be_bytes(bytes.try_into().ok()?).into()),
        DataType::Double => Value::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
        DataType::Decimal { scale, .. } => Numeric::read(bytes)?.value(Some(*scale)),
        DataType::String if order == Order::Number => Numeric::read(bytes)?.value(None),
        DataType::Date => match i32::from_be_bytes(bytes.try_into().ok()?) {
            days @ (i32::MIN | i32::MAX) => infinite(days > 0),
            days => Value::Integer(i64::from(days) + EPOCH_DAYS),
        },
        DataType::Timestamp | DataType::TimestampNtz => match i64::from_be_bytes(bytes.try_into().ok()?) {
            micros @ (i64::MIN | i64::MAX) => infinite(micros > 0),
            micros => Value::Integer(micros.saturating_add(EPOCH_MICROS)),
        },
        DataType::Binary => Value::Bytes(bytes),
        DataType::Array(item) => array(bytes, item, order)?,
        _ => Value::text(bytes),
    })
}

/// A binary `numeric`: digits in base 10,000, of which the first is multiplied by 10,000 to the power of `weight`.
struct Numeric<'a> {
    digits: &'a [[u8; 2]],
    weight: i32,
    sign: u16,
    decimals: usize,
}

impl<'a> Numeric<'a> {
    #[inline(always)]
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let [_, weight, sign, decimals, digits @ ..] = bytes.as_chunks().0 else { return None };
        let sign = u16::from_be_bytes(*sign);
        let decimals = u16::from_be_bytes(*decimals).into();
        Some(Self { digits, weight: i16::from_be_bytes(*weight).into(), sign, decimals })
    }

    #[inline(always)]
    fn value(&self, scale: Option<u8>) -> Value<'static> {
        match self.sign {
            0xC000 => Value::cell(Kind::Float, "NaN"),
            0xD000 => Value::cell(Kind::Float, "Infinity"),
            0xF000 => Value::cell(Kind::Float, "-Infinity"),
            _ => scale
                .and_then(|scale| self.scaled(scale))
                .map_or_else(|| Value::cell(Kind::Number, self.text()), Value::Decimal),
        }
    }

    /// Returns the unscaled value at `scale`. None if there are too many digits for this fast path, or more decimals
    /// than `scale`.
    #[inline(always)]
    fn scaled(&self, scale: u8) -> Option<i128> {
        let digits = self.digits.iter().try_fold(0_u64, |sum, digit| {
            sum.checked_mul(10_000)?.checked_add(u16::from_be_bytes(*digit).into())
        })?;
        let shift = 4 * (self.weight + 1 - self.digits.len() as i32) + i32::from(scale);
        let power = 10_u64.checked_pow(shift.unsigned_abs())?;
        let size = match shift {
            0.. => u128::from(digits) * u128::from(power),
            _ => Some(digits / power).filter(|_| digits % power == 0)?.into(),
        };
        i128::try_from(size).ok().map(|size| if self.sign == 0 { size } else { -size })
    }

    #[cold]
    fn text(&self) -> String {
        let digit = |at: i32| {
            usize::try_from(at)
                .ok()
                .and_then(|at| self.digits.get(at))
                .map_or(0, |digit| u16::from_be_bytes(*digit))
        };
        let mut text = format!(
            "{}{}",
            if self.sign == 0 { "" } else { "-" },
            if self.weight < 0 { 0 } else { digit(0) }
        );
        (1..=self.weight).for_each(|at| _ = write!(text, "{:04}", digit(at)));
        if self.decimals > 0 {
            let end = text.len() + 1 + self.decimals;
            text.push('.');
            (1..=self.decimals.div_ceil(4) as i32)
                .for_each(|at| _ = write!(text, "{:04}", digit(self.weight + at)));
            text.truncate(end);
        }
        text
    }
}

/// Decodes an array. It becomes JSON if it has several dimensions or an unconverted item.
#[inline(never)]
fn array<'a>(bytes: &'a [u8], item: &DataType, order: Order) -> Option<Value<'a>> {
    let mut rest = Bytes(bytes);
    let dimensions = i32::from_be_bytes(rest.take()?).min(MAX_DIMENSIONS);
    rest.take::<8>()?;
    let length = |_| rest.take::<8>().map(|[a, b, c, d, ..]| u32::from_be_bytes([a, b, c, d]) as usize);
    let lengths: Vec<_> = (0..dimensions).map(length).collect::<Option<_>>()?;
    let mut items = Vec::new();
    while !rest.0.is_empty() {
        items.push(value(rest.value()?, item, order)?);
    }
    if lengths.len() <= 1 && !items.iter().any(|item| matches!(item, Value::Unconverted(_))) {
        return Some(Value::List(items));
    }
    let mut builder = Builder::new(item, items.len());
    items.into_iter().try_for_each(|item| builder.push(item)).ok()?;
    let column = builder.finish().ok()?;
    let mut texts: Vec<_> = (0..column.values.len()).map(|at| column.json(at)).collect();
    for length in lengths.into_iter().rev() {
        texts = texts.chunks(length.max(1)).map(|items| format!("[{}]", items.join(","))).collect();
    }
    // JSON would turn the bytes into text, which is a different value.
    Some(if *item == DataType::Binary {
        Value::invalid(CastError::WrongKind, texts.concat())
    } else {
        Value::cell(Kind::Json, texts.concat())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numeric_reads_the_same_both_ways() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..5000 {
            let digits: Vec<_> = (0..random.usize(..5))
                .map(|at| random.u16(u16::from(at == 0)..10_000).to_be_bytes())
                .collect();
            let weight = if digits.is_empty() { 0 } else { random.i32(-2..4) };
            let decimals = 4 * (digits.len() as i32 - weight - 1).max(0) as usize;
            let numeric =
                Numeric { digits: &digits, weight, sign: if random.bool() { 0x4000 } else { 0 }, decimals };
            assert_eq!(
                numeric.scaled(decimals as u8),
                numeric.text().replace('.', "").parse().ok(),
                "{}",
                numeric.text()
            );
        }
        let tenth = Numeric { digits: &[1000_u16.to_be_bytes()], weight: -1, sign: 0, decimals: 2 };
        assert_eq!((tenth.text(), tenth.scaled(2), tenth.scaled(0)), ("0.10".to_owned(), Some(10), None));
    }

    #[test]
    fn bytes_that_are_no_rows_are_an_error() {
        let mut random = fastrand::Rng::with_seed(2);
        let types = ["array<decimal(9,2)>", "decimal(38,30)", "timestamp", "array<string>"];
        for data_type in types.repeat(2000) {
            let value: Vec<_> =
                (0..random.usize(..40)).map(|_| random.choice([0, 0, 0, 1, 2, 255]).unwrap()).collect();
            let row = [&[0, 1][..], &(value.len() as u32).to_be_bytes(), &value].concat();
            let fields = [Field::new("c", data_type.parse().unwrap())];
            assert!(decode(&row, 1, &fields).ok().is_none_or(|columns| columns[0].values.len() == 1));
            assert!(decode(&row[..row.len() - 1], 1, &fields).is_err());
        }
    }
}
