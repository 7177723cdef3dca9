//! Sums of doubles and of their squares with no rounding but the last, so that order cannot matter.

use arrow::datatypes::i256;
use num_bigint::{BigInt, BigUint, Sign};

const EXPONENTS: usize = 2047;
/// A double is its mantissa times two to the power of its exponent less this.
const BIAS: i64 = 1075;

/// Mantissas are added up as integers, apart for each exponent.
pub(super) struct Moments {
    sums: Vec<i128>,
    /// Empty if they are not wanted.
    squares: Vec<i256>,
    /// The sum of the infinities and NaNs.
    beyond: f64,
}

impl Moments {
    pub fn new(with_squares: bool) -> Self {
        let squares = vec![i256::ZERO; if with_squares { EXPONENTS } else { 0 }];
        Self { sums: vec![0; EXPONENTS], squares, beyond: 0.0 }
    }

    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            self.beyond += value;
            return;
        }
        let (exponent, fraction) =
            ((value.to_bits() >> 52) as usize & 0x7FF, value.to_bits() & ((1 << 52) - 1));
        let mantissa = i128::from(fraction | (u64::from(exponent > 0) << 52));
        self.sums[exponent.max(1)] += if value < 0.0 { -mantissa } else { mantissa };
        if let Some(square) = self.squares.get_mut(exponent.max(1)) {
            *square += i256::from_i128(mantissa * mantissa);
        }
    }

    /// For [`Self::absorb`]: the bits of `beyond`, the sums and the squares.
    pub fn numbers(&self) -> Vec<i256> {
        let sums = [self.beyond.to_bits().into()].into_iter().chain(self.sums.iter().copied());
        sums.map(i256::from_i128).chain(self.squares.iter().copied()).collect()
    }

    pub fn absorb(&mut self, numbers: &[i256]) {
        let (sums, squares) = numbers[1..].split_at(EXPONENTS);
        self.beyond += f64::from_bits(numbers[0].as_i128() as u64);
        self.sums.iter_mut().zip(sums).for_each(|(own, other)| *own += other.as_i128());
        self.squares.iter_mut().zip(squares).for_each(|(own, other)| *own += *other);
    }

    pub fn sum(&self) -> f64 {
        if self.beyond != 0.0 {
            return self.beyond;
        }
        let total = self.total();
        let size = nearest(total.magnitude(), 1, -BIAS);
        if total.sign() == Sign::Minus { -size } else { size }
    }

    /// The sum of the squared distances from the mean, of this many values.
    pub fn spread(&self, count: u64) -> f64 {
        if self.beyond != 0.0 {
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
    // The lowest bit stands for all that was dropped, so that the conversion breaks a tie rightly.
    let is_inexact = (&top << dropped) * divisor != scaled;
    let mantissa = top.iter_u64_digits().next().unwrap_or(0) | u64::from(is_inexact);
    // In steps, as the whole power of two may not be a double.
    let exponent = (exponent + dropped as i64 - SPARE as i64).clamp(-2000, 2000) as i32;
    mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
}
