//! Arithmetic, rounding and the other functions on numbers.

use arrow::array::ArrayRef;
use ingestia_common::error::Result;
use ingestia_core::expr::op::{Arithmetic, Bits, Math, Real, Rounding};
use ingestia_core::types::DataType;

use super::decimal::{self, DIVISION_BY_ZERO, Scales, scale_of};
use crate::call::{Call, OVERFLOW, RowResult, Stop};

pub(super) fn run(function: Math, call: &mut Call<'_>) -> Result<ArrayRef> {
    let operand = &call.arg(0)?.data_type;
    let is_integer = operand.is_integer();
    let is_float = operand.is_float();
    let from = scale_of(operand);
    let to = scale_of(call.data_type);
    match function {
        Math::Arithmetic(operation) if is_integer => {
            call.map2(|left, right| integers(operation, left, right))
        }
        Math::Arithmetic(operation) if is_float => call.map2(|left, right| floats(operation, left, right)),
        Math::Arithmetic(operation) => {
            let scales = Scales { left: from, right: scale_of(&call.arg(1)?.data_type), result: to };
            exact(call, 1, |left, right| scales.apply(operation, left, right))
        }
        Math::Negate if is_float => call.map(|value: f64| Ok(-value)),
        Math::Negate => exact(call, 0, |value, _| Ok(-value)),
        Math::Abs if is_float => call.map(|value: f64| Ok(value.abs())),
        Math::Abs => exact(call, 0, |value, _| Ok(value.abs())),
        Math::Round(rounding, places) if is_float => call.map(|value| round_float(value, places, rounding)),
        Math::Round(rounding, places) => {
            exact(call, 0, |value, _| decimal::rounded(value, from, places, to, rounding))
        }
        Math::Bits(operation) if *operand == DataType::Int => {
            call.map2(|left, right| Ok(bits(operation, left, right, 32)))
        }
        Math::Bits(operation) => call.map2(|left, right| Ok(bits(operation, left, right, 64))),
        Math::Real(function) => call.map(|value| real(function, value)),
        Math::Power => call.map2(|base: f64, exponent: f64| {
            // For a base of 1 or -1 and a non-finite exponent, Java returns NaN where C can return 1.
            Ok(if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) })
        }),
        Math::Logarithm => call.map2(|base, value| Ok(real(Real::Ln, value)? / real(Real::Ln, base)?)),
        Math::Atan2 => call.map2(|y: f64, x: f64| Ok((y + 0.0).atan2(x + 0.0))),
        Math::Hypot => call.map2(|x: f64, y| Ok(x.hypot(y))),
        Math::Factorial => {
            call.map(|n: i64| (0..=20).contains(&n).then(|| (1..=n).product::<i64>()).ok_or(Stop::Null))
        }
        Math::IsNan => call.map(|value: Option<f64>| Ok(value.is_some_and(f64::is_nan))),
        Math::WidthBucket => {
            let value = call.read(0)?;
            let low = call.read(1)?;
            let high = call.read(2)?;
            let buckets = call.read(3)?;
            call.each(|row| width_bucket(value(row), low(row), high(row), buckets(row)))
        }
    }
}

/// Applies `compute` to the unscaled values of argument 0 and argument `other`, for an integer or decimal result.
fn exact(
    call: &mut Call<'_>,
    other: usize,
    compute: impl Fn(i128, i128) -> RowResult<i128>,
) -> Result<ArrayRef> {
    let left = call.read(0)?;
    let right = call.read(other)?;
    if call.data_type.is_integer() {
        call.each(|row| i64::try_from(compute(left(row), right(row))?).map_err(|_| OVERFLOW))
    } else {
        call.each(|row| compute(left(row), right(row)))
    }
}

fn integers(operation: Arithmetic, left: i64, right: i64) -> RowResult<i64> {
    let result = match operation {
        Arithmetic::Add => left.checked_add(right),
        Arithmetic::Subtract => left.checked_sub(right),
        Arithmetic::Multiply => left.checked_mul(right),
        _ if right == 0 => return Err(DIVISION_BY_ZERO),
        Arithmetic::Divide | Arithmetic::IntegerDivide => left.checked_div(right),
        Arithmetic::PositiveRemainder if left < 0 && right > 0 => Some(left.rem_euclid(right)),
        Arithmetic::Remainder | Arithmetic::PositiveRemainder => Some(left.wrapping_rem(right)),
    };
    result.ok_or(OVERFLOW)
}

fn floats(operation: Arithmetic, left: f64, right: f64) -> RowResult<f64> {
    Ok(match operation {
        Arithmetic::Add => left + right,
        Arithmetic::Subtract => left - right,
        Arithmetic::Multiply => left * right,
        _ if right == 0.0 => return Err(DIVISION_BY_ZERO),
        Arithmetic::Divide | Arithmetic::IntegerDivide => left / right,
        Arithmetic::PositiveRemainder if left % right < 0.0 => (left % right + right) % right,
        Arithmetic::Remainder | Arithmetic::PositiveRemainder => left % right,
    })
}

/// Spark rounds a float's shortest decimal form, so 2.675 rounds up although its binary value is slightly less.
fn round_float(value: f64, places: i32, rounding: Rounding) -> RowResult<f64> {
    let printed = format!("{value:e}");
    let Some((mantissa, exponent)) = printed.split_once('e') else { return Ok(value) };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (Ok(digits), Ok(exponent)) = (format!("{whole}{fraction}").parse(), exponent.parse::<i32>()) else {
        return Ok(value);
    };
    let scale = fraction.len() as i32 - exponent;
    if places >= scale {
        return Ok(value + 0.0);
    }
    let kept = decimal::shifted(digits, places - scale, rounding)?;
    if (0..=22).contains(&places) {
        return Ok(decimal::to_double(kept, places));
    }
    format!("{kept}e{}", -places).parse().map_err(|_| OVERFLOW)
}

fn bits(operation: Bits, left: i64, right: i64, width: u32) -> i64 {
    let distance = right as u32 % width;
    let spare = 64 - width;
    let result = match operation {
        Bits::And => left & right,
        Bits::Or => left | right,
        Bits::Xor => left ^ right,
        Bits::ShiftLeft => left << distance,
        Bits::ShiftRight => left >> distance,
        Bits::ShiftRightUnsigned => ((left as u64) << spare >> spare >> distance) as i64,
    };
    result << spare >> spare
}

fn real(function: Real, value: f64) -> RowResult<f64> {
    Ok(match function {
        Real::Ln | Real::Log10 if value <= 0.0 => return Err(Stop::Null),
        Real::Log1p if value <= -1.0 => return Err(Stop::Null),
        Real::Sign if value == 0.0 => value,
        Real::Ceil | Real::Floor if value.is_nan() => 0.0,
        Real::Sqrt => value.sqrt(),
        Real::Cbrt => value.cbrt(),
        Real::Exp => value.exp(),
        Real::Expm1 => value.exp_m1(),
        Real::Ln => value.ln(),
        Real::Log10 => value.log10(),
        Real::Log1p => value.ln_1p(),
        Real::Sin => value.sin(),
        Real::Cos => value.cos(),
        Real::Tan => value.tan(),
        Real::Asin => value.asin(),
        Real::Acos => value.acos(),
        Real::Atan => value.atan(),
        Real::Sinh => value.sinh(),
        Real::Cosh => value.cosh(),
        Real::Tanh => value.tanh(),
        Real::Asinh => value.asinh(),
        Real::Acosh => value.acosh(),
        Real::Atanh => value.atanh(),
        Real::Degrees => value.to_degrees(),
        Real::Radians => value.to_radians(),
        Real::Sign => value.signum(),
        Real::Rint => value.round_ties_even(),
        Real::Ceil => value.ceil(),
        Real::Floor => value.floor(),
    })
}

fn width_bucket(value: f64, low: f64, high: f64, buckets: i64) -> RowResult<i64> {
    if !(1..i64::MAX).contains(&buckets)
        || value.is_nan()
        || low == high
        || !low.is_finite()
        || !high.is_finite()
    {
        return Err(Stop::Null);
    }
    let sign = (high - low).signum();
    Ok(if value * sign < low * sign {
        0
    } else if value * sign >= high * sign {
        buckets + 1
    } else {
        ((buckets as f64 * (value - low) / (high - low)) as i64).saturating_add(1)
    })
}
