//! Exact sums of doubles and of their squares. Only the final result is rounded, so row order cannot affect it.

use arrow::datatypes::i256;
use num_bigint::{BigInt, BigUint, Sign};

const EXPONENTS: usize = 2047;
/// A double equals `mantissa * 2^(exponent - BIAS)`.
const BIAS: i64 = 1075;

/// An exact accumulator, which sums the mantissas as integers, separately for each exponent.
pub(super) struct Moments {
    sums: Vec<i128>,
    /// Empty if the squares are not needed.
    squares: Vec<i256>,
    /// The sum of the infinities and NaNs.
    non_finite: f64,
}

impl Moments {
    pub fn new(with_squares: bool) -> Self {
        let squares = vec![i256::ZERO; if with_squares { EXPONENTS } else { 0 }];
        Self { sums: vec![0; EXPONENTS], squares, non_finite: 0.0 }
    }

    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            self.non_finite += value;
            return;
        }
        let exponent = (value.to_bits() >> 52) as usize & 0x7FF;
        let fraction = value.to_bits() & ((1 << 52) - 1);
        let mantissa = i128::from(fraction | (u64::from(exponent > 0) << 52));
        self.sums[exponent.max(1)] += if value < 0.0 { -mantissa } else { mantissa };
        if let Some(square) = self.squares.get_mut(exponent.max(1)) {
            *square += i256::from_i128(mantissa * mantissa);
        }
    }

    /// Returns the state for [`Self::merge`]: the bits of `non_finite`, then the sums, then the squares.
    pub fn numbers(&self) -> Vec<i256> {
        let sums = [self.non_finite.to_bits().into()].into_iter().chain(self.sums.iter().copied());
        sums.map(i256::from_i128).chain(self.squares.iter().copied()).collect()
    }

    pub fn merge(&mut self, numbers: &[i256]) {
        let (sums, squares) = numbers[1..].split_at(EXPONENTS);
        self.non_finite += f64::from_bits(numbers[0].as_i128() as u64);
        self.sums.iter_mut().zip(sums).for_each(|(own, other)| *own += other.as_i128());
        self.squares.iter_mut().zip(squares).for_each(|(own, other)| *own += *other);
    }

    pub fn sum(&self) -> f64 {
        if self.non_finite != 0.0 {
            return self.non_finite;
        }
        let total = self.total();
        let size = nearest(total.magnitude(), 1, -BIAS);
        if total.sign() == Sign::Minus { -size } else { size }
    }

    /// Returns the sum of the squared deviations from the mean, given the number of values.
    pub fn spread(&self, count: u64) -> f64 {
        if self.non_finite != 0.0 {
            return f64::NAN;
        }
        let squares = self.squares.iter().enumerate();
        let squares: BigInt =
            squares.map(|(at, sum)| BigInt::from_signed_bytes_le(&sum.to_le_bytes()) << (2 * at)).sum();
        nearest((squares * count - self.total().pow(2)).magnitude(), count, -2 * BIAS)
    }

    fn total(&self) -> BigInt {
        self.sums.iter().enumerate().map(|(exponent, &sum)| BigInt::from(sum) << exponent).sum()
    }
}

/// The double nearest to `dividend / divisor * 2^exponent`.
fn nearest(dividend: &BigUint, divisor: u64, exponent: i64) -> f64 {
    const SPARE: u64 = 128;
    let scaled = dividend << SPARE;
    let quotient = &scaled / divisor;
    let dropped = quotient.bits().saturating_sub(64);
    let top = quotient >> dropped;
    // The lowest bit is a sticky bit for everything that was dropped, so that the conversion breaks ties correctly.
    let is_inexact = (&top << dropped) * divisor != scaled;
    let mantissa = top.iter_u64_digits().next().unwrap_or(0) | u64::from(is_inexact);
    // Scale in two steps, as the full power of two may not fit in a double.
    let exponent = (exponent + dropped as i64 - SPARE as i64).clamp(-2000, 2000) as i32;
    mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
}
