//! Numbers to and from text, as Spark's casts do it.

use std::fmt::{Display, LowerExp};
use std::str::FromStr;

use super::trimmed;

/// Parses digits with an optional sign. In ANSI mode even `7.0` is not an integer.
pub fn parse_integer(text: &str) -> Option<i64> {
    trimmed(text).parse().ok()
}

pub fn parse_float<T: FromStr>(text: &str) -> Option<T> {
    let text = trimmed(text);
    // Java allows the suffix of its own literals.
    let bare =
        text.strip_suffix(['d', 'D', 'f', 'F']).filter(|bare| bare.ends_with(|c: char| !c.is_alphabetic()));
    bare.unwrap_or(text).parse().ok()
}

/// Parses a decimal into its unscaled value at `scale`, rounded half away from zero. Returns `None` if the text is
/// invalid or overflows.
pub fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    let text = trimmed(text);
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let count = (whole.len() + fraction.len()) as i64;
    if count == 0 || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0_i128;
    for (place, digit) in (0..=kept).zip(digits()) {
        value = if place < kept {
            value.checked_mul(10)?.checked_add((digit - b'0').into())?
        } else {
            value.checked_add((digit >= b'5').into())?
        };
    }
    if value != 0 && kept > count {
        value = value.checked_mul(10_i128.checked_pow((kept - count).try_into().ok()?)?)?;
    }
    Some(if text.starts_with('-') { -value } else { value })
}

pub fn decimal_text(unscaled: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    let mut text = format!("{sign}{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

pub fn double_text(value: f64) -> String {
    java_text(value, value, f64::MANTISSA_DIGITS)
}

pub fn float_text(value: f32) -> String {
    java_text(value, value.into(), f32::MANTISSA_DIGITS)
}

/// Formats the shortest round-trip digits in Java's layout.
fn java_text(value: impl Display + LowerExp, size: f64, bits: u32) -> String {
    if size.is_nan() {
        return "NaN".to_owned();
    }
    if size.is_infinite() {
        return if size < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    let plain = size == 0.0 || (1e-3..1e7).contains(&size.abs());
    let mut text = match whole_number(size, bits) {
        _ if plain => value.to_string(),
        Some(whole) => format!("{whole:E}"),
        None => format!("{value:e}").replace('e', "E"),
    };
    if !text.contains('.') {
        text.insert_str(text.find('E').unwrap_or(text.len()), ".0");
    }
    text
}

/// Rounds an integral float below 2^63 to the digits that Java 17 prints, which are a digit or so more than needed.
fn whole_number(size: f64, bits: u32) -> Option<i128> {
    let whole = (size.fract() == 0.0 && size.abs() < i64::MAX as f64).then_some(size.abs() as i128)?;
    let unit = 10_i128.pow((1_u64 << whole.checked_ilog2()?.saturating_sub(bits + 1)).ilog10());
    Some((whole + unit / 2) / unit * unit * size.signum() as i128)
}
