//! Whether a column holds numbers, and which type keeps all their digits.

use std::borrow::Cow;

use super::has_word;
use super::infer::Guess;
use crate::expr::{quote_name, quote_text};
use crate::plan::Source;
use crate::text::{CastError, NumberParser};
use crate::types::DataType;

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
const MONEY: &[&str] = &["amount", "balance", "cost", "fare", "fee", "price", "revenue", "salary", "tax"];
const NOT_MONEY: &[&str] = &["code", "count", "id", "no", "number", "type", "year"];
/// Name words for codes, which are never summed and may have a leading zero in the next file.
const CODES: &[&str] =
    &["ean", "fax", "iban", "isbn", "phone", "postal", "postcode", "ssn", "telephone", "zip", "zipcode"];
const MAX_DIGITS: u8 = 38;
/// A value with more decimals than this is assumed to come from a binary float.
const MAX_EXACT_SCALE: u8 = 9;

/// A value without its currency sign.
pub(super) fn bare(value: &str) -> Cow<'_, str> {
    if value.contains(CURRENCIES) { value.replace(CURRENCIES, "").into() } else { value.into() }
}

/// Returns the smallest scale that represents a number exactly, or `None` if it is not a number or fits no decimal
/// type.
pub(super) fn scale(reader: &mut NumberParser, value: &str) -> Option<u8> {
    let mut tries = (0..=MAX_DIGITS).map(|scale| reader.scaled(value, scale).map(|_| scale));
    tries.find(|tried| *tried != Err(CastError::TooManyDecimals))?.ok()
}

pub(super) fn guess(name: &str, values: &[&str], options: &Source, complete: bool) -> Option<Guess> {
    let signs: Vec<_> =
        CURRENCIES.into_iter().filter(|sign| values.iter().any(|value| value.contains(*sign))).collect();
    let bare: Vec<_> = values.iter().map(|value| bare(value)).collect();
    let mut reader = NumberParser::new(options.decimal, options.thousands);
    let mut is_ambiguous = false;
    for value in &bare {
        match reader.float::<f64>(value) {
            // `Infinity` and `NaN` parse as floats, but may be plain words.
            _ if !value.contains(|c: char| c.is_ascii_digit()) => return None,
            Ok(_) | Err(CastError::Inexact) => {}
            Err(CastError::AmbiguousComma) => is_ambiguous = true,
            Err(_) => return None,
        }
    }
    if is_ambiguous || reader.marks().clash() {
        let note = "Numbers whose marks have two readings: set `decimal` or `thousands` under `source`, then the type.";
        return Some(Guess::text(note));
    }
    let mark = options.decimal.unwrap_or('.');
    Some(match signs[..] {
        [] if bare.iter().any(|value| is_padded(value)) => {
            Guess::text("Text, so that leading zeros and signs are kept.")
        }
        [] if has_word(name, CODES) => Guess::of(DataType::String),
        [] => {
            fitting(&bare, &mut reader, mark, has_word(name, MONEY) && !has_word(name, NOT_MONEY), complete)
        }
        [sign] => {
            let transform =
                format!("replace({}, {}, '')", quote_name(name.trim()), quote_text(&sign.to_string()));
            let guess = fitting(&bare, &mut reader, mark, true, complete);
            Guess { transform: (guess.data_type != DataType::String).then_some(transform), ..guess }
        }
        _ => Guess::text("Amounts in several currencies."),
    })
}

/// Whether a numeric type would lose a leading zero or sign, as in `007` or the phone number `+4930123456`.
fn is_padded(value: &str) -> bool {
    let value = value.trim();
    let is_dialled =
        value.len() > 7 && value.strip_prefix('+').is_some_and(|rest| !rest.contains(['.', ',']));
    is_dialled || matches!(value.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
}

fn fitting(
    values: &[Cow<str>],
    reader: &mut NumberParser,
    mark: char,
    is_money: bool,
    complete: bool,
) -> Guess {
    let written = |value: &str| {
        value
            .trim()
            .rsplit_once(mark)
            .filter(|(_, tail)| tail.bytes().all(|c| c.is_ascii_digit()))
            .map_or(0, |(_, tail)| tail.len())
    };
    let scales = values.iter().map(|value| Some(usize::from(scale(reader, value)?).max(written(value))));
    let scale =
        scales.collect::<Option<Vec<_>>>().and_then(|scales| u8::try_from(scales.into_iter().max()?).ok());
    let is_float = |reader: &mut NumberParser| {
        let significant = |value: &str| {
            value
                .split(['e', 'E'])
                .next()
                .unwrap_or_default()
                .replace(|c: char| !c.is_ascii_digit(), "")
                .trim_matches('0')
                .len()
        };
        values.iter().all(|value| significant(value) <= 17 && reader.float::<f64>(value).is_ok())
    };
    // `1E5` and `12e3` are just as likely to be codes, but `1.5e-3` is not.
    let exponents = || values.iter().filter(|value| value.contains(['e', 'E']));
    if exponents().next().is_some() && !values.iter().any(|value| value.contains([mark, '-', '+'])) {
        return Guess::of(DataType::String);
    }
    let looks_float = exponents().next().is_some() || scale.is_none_or(|scale| scale > MAX_EXACT_SCALE);
    if looks_float && is_float(reader) {
        return Guess::of(DataType::Double);
    }
    let too_long = || Guess::text("Text, as these numbers are too long for a numeric type.");
    match scale {
        Some(0) if !is_money && values.iter().all(|value| reader.integer(value).is_ok()) => {
            Guess::of(DataType::BigInt)
        }
        Some(0) if !is_money => Guess::text("Text, as such long numbers are usually identifiers."),
        Some(scale) => {
            // Rows outside the sample may have more decimals, unless the values look like cents.
            let scale = if complete || scale <= 2 { scale.max(2) } else { scale.max(6) };
            decimal(values, reader, scale).map_or_else(too_long, Guess::of)
        }
        None => too_long(),
    }
}

/// Returns a decimal type of precision 18 if that leaves room to grow, and 38 otherwise.
fn decimal(values: &[Cow<str>], reader: &mut NumberParser, scale: u8) -> Option<DataType> {
    let largest = values
        .iter()
        .try_fold(0, |largest, value| Some(reader.scaled(value, scale).ok()?.unsigned_abs().max(largest)))?;
    let digits = largest.checked_ilog10().map_or(0, |power| power as u8 + 1).max(scale);
    (digits <= MAX_DIGITS)
        .then_some(DataType::Decimal { precision: if digits <= 15 { 18 } else { MAX_DIGITS }, scale })
}
