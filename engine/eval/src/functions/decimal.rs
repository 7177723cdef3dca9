//! Exact arithmetic and rounding on unscaled decimals.

use arrow::datatypes::i256;
use ingestia_core::expr::op::{Arithmetic, Rounding};
use ingestia_core::expr::value::decimal_text;
use ingestia_core::text::POWERS_OF_TEN;
use ingestia_core::types::DataType;

use crate::call::{OVERFLOW, RowResult, Stop};

pub(super) const DIVISION_BY_ZERO: Stop = Stop::Raise("division by zero");

/// Returns a decimal's scale, or 0 for any other type.
pub(super) fn scale_of(data_type: &DataType) -> i32 {
    if let DataType::Decimal { scale, .. } = data_type { (*scale).into() } else { 0 }
}

fn power(exponent: i32) -> Option<i128> {
    POWERS_OF_TEN.get(usize::try_from(exponent).ok()?).copied()
}

/// Multiplies by `10^places`. If `places` is negative, the dropped digits are rounded.
pub(super) fn shifted(value: i128, places: i32, rounding: Rounding) -> RowResult<i128> {
    if value == 0 || places == 0 {
        return Ok(value);
    }
    if places > 0 {
        return power(places).and_then(|factor| value.checked_mul(factor)).ok_or(OVERFLOW);
    }
    // Beyond 38 places every digit is dropped, and the remainder is less than half.
    let (whole, rest, half) =
        power(-places).map_or((0, value, i128::MAX), |unit| (value / unit, value % unit, unit / 2));
    let away = match rounding {
        Rounding::HalfUp => rest.abs() >= half,
        Rounding::HalfEven => rest.abs() > half || (rest.abs() == half && whole % 2 != 0),
        Rounding::Ceiling => rest > 0,
        Rounding::Floor => rest < 0,
    };
    Ok(whole + if away { value.signum() } else { 0 })
}

/// Rounds a value of scale `from` to `places` decimal places, and returns it at scale `to`.
pub(super) fn rounded(value: i128, from: i32, places: i32, to: i32, rounding: Rounding) -> RowResult<i128> {
    let places = places.min(from);
    shifted(shifted(value, places - from, rounding)?, to - places, rounding)
}

pub(super) fn truncated(value: i128, scale: i32) -> RowResult<i64> {
    power(scale).and_then(|unit| (value / unit).try_into().ok()).ok_or(OVERFLOW)
}

/// The nearest double.
pub(super) fn to_double(value: i128, scale: i32) -> f64 {
    match power(scale) {
        // Both are exact as doubles, so the division rounds once.
        Some(unit) if value.unsigned_abs() < 1 << 53 && scale <= 22 => value as i64 as f64 / unit as f64,
        _ => decimal_text(value, scale as u8).parse().unwrap_or(f64::NAN),
    }
}

/// The scales of two operands and of their result.
#[derive(Clone, Copy)]
pub(super) struct Scales {
    pub left: i32,
    pub right: i32,
    pub result: i32,
}

impl Scales {
    pub fn apply(self, operation: Arithmetic, left: i128, right: i128) -> RowResult<i128> {
        if right == 0 && !matches!(operation, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply) {
            return Err(DIVISION_BY_ZERO);
        }
        self.narrow(operation, left, right)
            .or_else(|| self.wide(operation, left, right)?.to_i128())
            .ok_or(OVERFLOW)
    }

    /// The fast path for the common cases, where 128 bits are enough.
    fn narrow(self, operation: Arithmetic, left: i128, right: i128) -> Option<i128> {
        let raised = |value: i128, places| value.checked_mul(power(places)?);
        let aligned =
            || Some((raised(left, self.result - self.left)?, raised(right, self.result - self.right)?));
        match operation {
            Arithmetic::Add => aligned().and_then(|(left, right)| left.checked_add(right)),
            Arithmetic::Subtract => aligned().and_then(|(left, right)| left.checked_sub(right)),
            Arithmetic::Multiply => {
                shifted(left.checked_mul(right)?, self.result - self.left - self.right, Rounding::HalfUp).ok()
            }
            Arithmetic::Divide => {
                let one_digit_more =
                    raised(left, self.result - self.left + self.right + 1)?.checked_div(right)?;
                shifted(one_digit_more, -1, Rounding::HalfUp).ok()
            }
            _ => None,
        }
    }

    fn wide(self, operation: Arithmetic, left: i128, right: i128) -> Option<i256> {
        let left = i256::from_i128(left);
        let right = i256::from_i128(right);
        let common = self.left.max(self.right);
        let a = scaled_up(left, common - self.left)?;
        let b = scaled_up(right, common - self.right)?;
        let (exact, scale) = match operation {
            Arithmetic::Add => (a.checked_add(b)?, common),
            Arithmetic::Subtract => (a.checked_sub(b)?, common),
            Arithmetic::Multiply => (left.checked_mul(right)?, self.left + self.right),
            Arithmetic::Divide => {
                let places = self.result - self.left + self.right;
                return half_up(scaled_up(left, places.max(0))?, scaled_up(right, (-places).max(0))?);
            }
            Arithmetic::IntegerDivide => return a.checked_div(b),
            Arithmetic::PositiveRemainder if a.is_negative() => {
                (a.checked_rem(b)?.checked_add(b)?.checked_rem(b)?, common)
            }
            Arithmetic::Remainder | Arithmetic::PositiveRemainder => (a.checked_rem(b)?, common),
        };
        half_up(exact, scaled_up(i256::ONE, scale - self.result)?)
    }
}

fn scaled_up(value: i256, places: i32) -> Option<i256> {
    value.checked_mul(i256::from_i128(10).checked_pow(places.try_into().ok()?)?)
}

fn half_up(dividend: i256, divisor: i256) -> Option<i256> {
    let rest = dividend.checked_rem(divisor)?.checked_abs()?;
    let away = rest >= divisor.checked_abs()?.checked_sub(rest)?;
    dividend.checked_div(divisor)?.checked_add(if away {
        dividend.signum() * divisor.signum()
    } else {
        i256::ZERO
    })
}
