//! Parses integers, decimals and floats from text without losing digits.

use std::fmt::{Display, Write};
use std::ops::Neg;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::CastError;
use super::plain::{PlainNumber, plain};

/// Characters that can only be thousands separators.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Every power of ten that a decimal can hold.
pub const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut n = 1;
    while n < powers.len() {
        powers[n] = powers[n - 1] * 10;
        n += 1;
    }
    powers
};

/// `f32` or `f64`.
pub trait Float: FromStr + Display + Copy + Into<f64> + Neg<Output = Self> {
    /// Every integer below this is represented exactly.
    const EXACT_BELOW: u64;

    /// Returns the float nearest to `digits / 10^decimals`, if both operands are exact, so that it is rounded only once.
    fn quotient(digits: u64, decimals: usize) -> Option<Self>;
}

macro_rules! floats {
    ($($float:ty: $exact_powers:literal),*) => {$(
        impl Float for $float {
            const EXACT_BELOW: u64 = 1 << <$float>::MANTISSA_DIGITS;

            #[inline(always)]
            fn quotient(digits: u64, decimals: usize) -> Option<Self> {
                (digits < Self::EXACT_BELOW && decimals <= $exact_powers)
                    .then(|| digits as i64 as Self / POWERS_OF_TEN[decimals] as i64 as Self)
            }
        }
    )*};
}

floats!(f32: 10, f64: 18);

/// Parses the numbers of one column, and tracks which decimal separators it has seen.
#[derive(Debug, Clone, Default)]
pub struct NumberParser {
    decimal: Option<char>,
    thousands: Option<char>,
    /// Whether the numbers were written by a program and have not passed through a spreadsheet since.
    is_literal: bool,
    seen: DecimalMarks,
    buffer: String,
}

/// The decimal separators seen in a column for which none was declared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecimalMarks {
    pub lone_dot: bool,
    pub decimal_comma: bool,
}

impl DecimalMarks {
    pub fn add(&mut self, other: Self) {
        self.lone_dot |= other.lone_dot;
        self.decimal_comma |= other.decimal_comma;
    }

    /// Whether both styles were seen, in which case the dots may have been thousands separators.
    pub fn clash(self) -> bool {
        self.lone_dot && self.decimal_comma
    }
}

/// A number split into its components. `integral` still contains its thousands separators.
struct Parts<'a> {
    negative: bool,
    integral: &'a str,
    fraction: &'a str,
    exponent: Option<i32>,
}

impl NumberParser {
    pub fn new(decimal: Option<char>, thousands: Option<char>) -> Self {
        let implied = match thousands {
            Some(',') => Some('.'),
            Some('.') => Some(','),
            _ => None,
        };
        Self { decimal: decimal.or(implied), thousands, ..Self::default() }
    }

    /// A parser for numbers that a program wrote, as in JSON.
    pub fn literal() -> Self {
        Self { is_literal: true, ..Self::new(Some('.'), None) }
    }

    pub fn marks(&self) -> DecimalMarks {
        if self.decimal.is_none() { self.seen } else { DecimalMarks::default() }
    }

    #[inline(always)]
    pub fn integer(&mut self, text: &str) -> Result<i64, CastError> {
        match plain(text.as_bytes()) {
            Some(PlainNumber { digits, decimals: 0 }) => Ok(digits),
            _ => i64::try_from(self.scaled_slow(text, 0)?).map_err(|_| CastError::OutOfRange),
        }
    }

    /// Parses a decimal and returns its unscaled value: the number times `10^scale`.
    #[inline(always)]
    pub fn scaled(&mut self, text: &str, scale: u8) -> Result<i128, CastError> {
        if let Some(PlainNumber { digits, decimals }) = plain(text.as_bytes())
            && let Some(power) = POWERS_OF_TEN[..=18].get(usize::from(scale).wrapping_sub(decimals))
            && self.accepts_dot(decimals)
        {
            return Ok(i128::from(digits) * i128::from(*power as i64));
        }
        self.scaled_slow(text, scale)
    }

    /// Parses the nearest float. Fails if that would overflow, underflow to zero or change an integer's value.
    #[inline(always)]
    pub fn float<F: Float>(&mut self, text: &str) -> Result<F, CastError> {
        if let Some(PlainNumber { digits, decimals }) = plain(text.as_bytes())
            && let Some(value) = F::quotient(digits.unsigned_abs(), decimals)
            && self.accepts_dot(decimals)
        {
            return Ok(if text.starts_with('-') { -value } else { value });
        }
        self.long_float(text)
    }

    /// Parses a float with too many digits for an exact quotient, as programs print them.
    fn long_float<F: Float>(&mut self, text: &str) -> Result<F, CastError> {
        /// A plain number of this length cannot overflow or underflow.
        const MAX_LENGTH: usize = 32;
        if let Some((integral, fraction)) = text.strip_prefix('-').unwrap_or(text).split_once('.')
            && text.len() <= MAX_LENGTH
            && !fraction.is_empty()
            && all_digits(integral)
            && all_digits(fraction)
            && let Ok(value) = text.parse::<F>()
            && value.into().abs() < F::EXACT_BELOW as f64
            && self.accepts_dot(fraction.len())
        {
            return Ok(value);
        }
        self.float_slow(text)
    }

    #[inline]
    fn accepts_dot(&mut self, decimals: usize) -> bool {
        self.seen.lone_dot |= decimals > 0;
        decimals == 0 || self.decimal != Some(',')
    }

    #[cold]
    fn scaled_slow(&mut self, text: &str, scale: u8) -> Result<i128, CastError> {
        let parts = self.parts(text)?;
        if !self.is_literal && parts.is_truncated() {
            return Err(CastError::TruncatedDigits);
        }
        // Zeros are counted and applied later, so that any number of trailing zeros cannot overflow.
        let mut value = 0_i128;
        let mut zeros = 0_i64;
        let mut overflow = false;
        for digit in parts.digits() {
            zeros += 1;
            if digit != b'0' {
                let next = rescale(value, zeros).ok().and_then(|n| n.checked_add(i128::from(digit - b'0')));
                overflow |= next.is_none();
                (value, zeros) = (next.unwrap_or(1), 0);
            }
        }
        let shift =
            zeros + i64::from(parts.exponent.unwrap_or(0)) + i64::from(scale) - parts.fraction.len() as i64;
        let value = rescale(value, shift)?;
        match (overflow, parts.negative) {
            (true, _) => Err(CastError::OutOfRange),
            (false, true) => Ok(-value),
            (false, false) => Ok(value),
        }
    }

    #[cold]
    fn float_slow<F: Float>(&mut self, text: &str) -> Result<F, CastError> {
        let word = text.trim().trim_start_matches(['+', '-']);
        if ["nan", "inf", "infinity"].iter().any(|name| word.eq_ignore_ascii_case(name)) {
            return text.trim().parse().map_err(|_| CastError::NotNumber);
        }
        let parts = self.parts(text)?;
        self.buffer.clear();
        self.buffer.extend(parts.negative.then_some('-'));
        self.buffer.extend(parts.digits().map(char::from));
        let _ =
            write!(self.buffer, "e{}", i64::from(parts.exponent.unwrap_or(0)) - parts.fraction.len() as i64);
        let value: F = self.buffer.parse().map_err(|_| CastError::NotNumber)?;
        let size = value.into().abs();
        if size.is_infinite() || (size == 0.0 && parts.digits().any(|digit| digit != b'0')) {
            return Err(CastError::OutOfRange);
        }
        if size >= F::EXACT_BELOW as f64
            && parts.exponent.is_none()
            && parts.fraction.bytes().all(|digit| digit == b'0')
        {
            let written: String = parts.integral.chars().filter(char::is_ascii_digit).collect();
            let spellings = [format!("{size:.0}"), value.to_string()];
            if !spellings.iter().any(|kept| kept.trim_start_matches('-') == written.trim_start_matches('0')) {
                return Err(CastError::Inexact);
            }
        }
        Ok(value)
    }

    fn parts<'a>(&mut self, text: &'a str) -> Result<Parts<'a>, CastError> {
        let text = text.trim();
        let (negative, unsigned) = match text.strip_prefix(['-', '−']) {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let (body, exponent) = match unsigned.rsplit_once(['e', 'E']) {
            Some((body, exponent)) => (body, Some(exponent.parse().map_err(|_| not_a_number(text))?)),
            None => (unsigned, None),
        };
        let is_mark = |c| c == '.' || c == ',' || GROUP_MARKS.contains(&c) || Some(c) == self.thousands;
        if !body.chars().all(|c| c.is_ascii_digit() || is_mark(c))
            || !body.bytes().any(|b| b.is_ascii_digit())
        {
            return Err(not_a_number(text));
        }
        let point = self.decimal.map_or_else(|| self.find_point(body), Ok)?;
        let (integral, fraction) = body.split_once(point).unwrap_or((body, ""));
        let group = integral.chars().find(|c| !c.is_ascii_digit());
        let allowed = |mark: char| {
            self.thousands
                .is_none_or(|declared| declared == mark || declared.is_whitespace() && mark.is_whitespace())
        };
        if !all_digits(fraction) || group.is_some_and(|mark| !allowed(mark) || !is_grouped(integral, mark)) {
            let declared = self.decimal.or(self.thousands).is_some();
            return Err(if declared { CastError::WrongSeparators } else { CastError::NotNumber });
        }
        let has_point = integral.len() < body.len();
        self.seen.lone_dot |= point == '.' && has_point && group.is_none();
        self.seen.decimal_comma |= point == ',' && (has_point || group == Some('.'));
        Ok(Parts { negative, integral, fraction, exponent })
    }

    /// Infers the decimal separator of an unsigned number.
    fn find_point(&self, body: &str) -> Result<char, CastError> {
        let Some(at) = body.rfind(['.', ',']) else { return Ok('.') };
        let (last, other) = if body[at..].starts_with('.') { ('.', ',') } else { (',', '.') };
        if body[..at].contains(last) {
            return Ok(other);
        }
        if last == ',' && self.thousands.is_none() && is_grouped(body, ',') {
            return Err(CastError::AmbiguousComma);
        }
        Ok(last)
    }
}

impl Parts<'_> {
    /// Whether a spreadsheet dropped digits. From 12 digits up, it saves a number as displayed: `5.01234E+12`.
    fn is_truncated(&self) -> bool {
        let padding = self.exponent.map_or(0, |exponent| i64::from(exponent) - self.fraction.len() as i64);
        let written = self.digits().skip_while(|&digit| digit == b'0').count() as i64;
        padding > 0 && written > 0 && (12..POWERS_OF_TEN.len() as i64).contains(&(written + padding))
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.integral.bytes().chain(self.fraction.bytes()).filter(u8::is_ascii_digit)
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the digits are in groups of three, or in groups of two before a last three, as in India.
fn is_grouped(integral: &str, mark: char) -> bool {
    let Some((front, last)) = integral.rsplit_once(mark) else { return false };
    let in_groups_of = |size: usize| {
        let mut groups = front.split(mark);
        groups.next().is_some_and(|first| (1..=size).contains(&first.len()))
            && groups.all(|g| g.len() == size)
    };
    last.len() == 3
        && !integral.starts_with('0')
        && integral.split(mark).all(all_digits)
        && (in_groups_of(3) || (mark == ',' && in_groups_of(2)))
}

fn not_a_number(text: &str) -> CastError {
    let bare = text.trim_matches(|c: char| !c.is_ascii_digit());
    let is_number = !bare.is_empty() && bare.chars().all(|c| c.is_ascii_digit() || ".,".contains(c));
    if is_number { CastError::NumberWithSymbol } else { CastError::NotNumber }
}

/// Returns `value * 10^shift`, if the result is an integer and does not overflow.
#[inline]
pub fn rescale(value: i128, shift: i64) -> Result<i128, CastError> {
    if value == 0 || shift == 0 {
        return Ok(value);
    }
    let power = usize::try_from(shift.unsigned_abs()).ok().and_then(|n| POWERS_OF_TEN.get(n));
    if shift > 0 {
        power.and_then(|power| value.checked_mul(*power)).ok_or(CastError::OutOfRange)
    } else {
        power
            .filter(|power| value % **power == 0)
            .map(|power| value / power)
            .ok_or(CastError::TooManyDecimals)
    }
}

/// Rounds a float's shortest form to 15 significant digits, or returns `None` if that changes nothing. Further digits
/// are noise from binary arithmetic, except in an integer.
pub fn fifteen_digits(shortest: &str) -> Option<String> {
    if shortest.len() <= 15 {
        return None;
    }
    let value: f64 = shortest.parse().ok()?;
    if value.fract() == 0.0 && value.abs() <= (1_u64 << 53) as f64 {
        return None;
    }
    let rounded: f64 = format!("{value:.14e}").parse().ok()?;
    (rounded != value).then(|| rounded.to_string())
}

#[cfg(test)]
#[path = "number_tests.rs"]
mod tests;
