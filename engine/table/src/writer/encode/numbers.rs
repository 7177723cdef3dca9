//! Encodes fixed-width values: integers, floats, dates, timestamps and narrow decimals.

use std::marker::PhantomData;

use arrow::array::PrimitiveArray;
use arrow::datatypes::ArrowPrimitiveType;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::flat::{Dictionary, Values};
use super::index::Index;

/// An Arrow type `A`, which Parquet stores as `S`.
pub(super) struct Numbers<A, S> {
    range: Option<(S, S)>,
    /// Readers disagree on where NaN sorts, so a chunk with a NaN gets no bounds.
    has_nan: bool,
    arrow: PhantomData<fn(A)>,
}

impl<A, S> Default for Numbers<A, S> {
    fn default() -> Self {
        Self { range: None, has_nan: false, arrow: PhantomData }
    }
}

impl<A, S: PhysicalValue> Numbers<A, S> {
    #[inline]
    fn note(&mut self, value: S) {
        let (low, high) = self.range.unwrap_or((value, value));
        self.range = Some((if value < low { value } else { low }, if value > high { value } else { high }));
        self.has_nan |= value.partial_cmp(&value).is_none();
    }
}

impl<A: ArrowPrimitiveType<Native: Fits<S>>, S: PhysicalValue> Values for Numbers<A, S> {
    type Array = PrimitiveArray<A>;
    type Index = Index;

    fn bytes_of(index: &Index) -> usize {
        index.bytes()
    }

    fn write_plain(&mut self, array: &Self::Array, rows: impl Iterator<Item = usize>, page: &mut Vec<u8>) {
        // Working on a local copy keeps the bounds in registers.
        let values = array.values();
        let mut own = std::mem::take(self);
        page.extend(rows.flat_map(|row| {
            let value = values[row].stored();
            own.note(value);
            value.plain()
        }));
        *self = own;
    }

    fn write_dictionary_encoded(
        &mut self,
        array: &Self::Array,
        rows: impl Iterator<Item = usize>,
        Dictionary { index, entries, ids }: &mut Dictionary<Self::Index>,
    ) {
        let values = array.values();
        ids.extend(rows.map(|row| {
            let value = values[row].stored();
            index.get(value.bits()).unwrap_or_else(|| {
                self.note(value);
                entries.plain.extend(value.plain());
                index.insert(value.bits(), entries.add())
            })
        }));
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let (low, high) = self.range.filter(|_| !self.has_nan).unzip();
        let low = low.map(|low| low.bound(false));
        let high = high.map(|high| high.bound(true));
        S::STATISTICS(
            ValueStatistics::new(low, high, None, Some(nulls), false).with_backwards_compatible_min_max(true),
        )
    }
}

pub(super) trait PhysicalValue: Copy + PartialOrd + Send + 'static {
    const STATISTICS: fn(ValueStatistics<Self>) -> Statistics;
    type Plain: IntoIterator<Item = u8>;

    fn plain(self) -> Self::Plain;

    /// Returns the bit pattern, which differs whenever the plain bytes do, as for 0.0 and -0.0.
    fn bits(self) -> u64;

    /// Adjusts a bound. Parquet requires a zero bound to include both 0.0 and -0.0.
    fn bound(self, is_upper: bool) -> Self;
}

macro_rules! stored {
    ($($number:ty: $bytes:literal, $variant:ident, $zeros:expr;)*) => {$(
        impl PhysicalValue for $number {
            const STATISTICS: fn(ValueStatistics<Self>) -> Statistics = Statistics::$variant;
            type Plain = [u8; $bytes];

            #[inline]
            fn plain(self) -> Self::Plain {
                self.to_le_bytes()
            }

            #[inline]
            fn bits(self) -> u64 {
                let mut bytes = [0; 8];
                bytes[..$bytes].copy_from_slice(&self.plain());
                u64::from_le_bytes(bytes)
            }

            fn bound(self, is_upper: bool) -> Self {
                if self == Self::default() { $zeros[usize::from(is_upper)] } else { self }
            }
        }
    )*};
}

stored! {
    i32: 4, Int32, [0, 0];
    i64: 8, Int64, [0, 0];
    f32: 4, Float, [-0.0, 0.0];
    f64: 8, Double, [-0.0, 0.0];
}

/// Converts an Arrow value to its physical type. A decimal always fits, because its precision chose that type.
pub(super) trait Fits<S> {
    fn stored(self) -> S;
}

macro_rules! fits {
    ($($from:ty => $to:ty),*) => {$(
        impl Fits<$to> for $from {
            #[inline]
            fn stored(self) -> $to {
                self as $to
            }
        }
    )*};
}

fits!(i8 => i32, i16 => i32, i32 => i32, i64 => i64, i128 => i32, i128 => i64, f32 => f32, f64 => f64);
