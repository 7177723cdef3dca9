//! The accumulator for each kind of measure.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Decimal256Array, Float64Array, Int64Array, UInt64Array,
    make_comparator, new_null_array,
};
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::{Decimal128Type, Decimal256Type, Float64Type, Int64Type, i256};
use ingestia_common::cast::to_arrow;
use ingestia_common::error::Result;
use ingestia_common::partitioned_spill::numbers;
use ingestia_core::expr::{Fold, Measure};
use ingestia_core::types::DataType;

use super::exact::Moments;
use crate::column::Column;
use crate::functions::comparator;

/// The running state of one measure. Partial states can be merged in any order.
pub(super) struct Accumulator {
    rows: u64,
    state: AccumulatorState,
    data_type: DataType,
}

enum AccumulatorState {
    Count,
    /// The sum of integers or unscaled decimals. No number of rows overflows it.
    Total(i256),
    Sum(Moments),
    Spread(Moments),
    /// `Less` for a minimum or `Greater` for a maximum, and the best value so far.
    Extreme(Ordering, Option<ArrayRef>),
    /// The fraction, and the count of each value, keyed by its [`sortable`] bits.
    Percentile(f64, BTreeMap<i64, u64>),
}

impl Accumulator {
    pub fn new(measure: &Measure) -> Self {
        let state = match measure.fold {
            Fold::Count => AccumulatorState::Count,
            Fold::Sum if measure.data_type.is_float() => AccumulatorState::Sum(Moments::new(false)),
            Fold::Sum => AccumulatorState::Total(i256::ZERO),
            Fold::Spread => AccumulatorState::Spread(Moments::new(true)),
            Fold::Min => AccumulatorState::Extreme(Ordering::Less, None),
            Fold::Max => AccumulatorState::Extreme(Ordering::Greater, None),
            Fold::Percentile(fraction) => AccumulatorState::Percentile(fraction, BTreeMap::new()),
        };
        Self { rows: 0, state, data_type: measure.data_type.clone() }
    }

    /// Accumulates `rows` rows. `values` must hold no NULL, and is `None` for `count(*)`.
    pub fn add(&mut self, rows: usize, values: Option<ArrayRef>) -> Result<()> {
        self.rows += rows as u64;
        let Some(values) = values.filter(|_| rows > 0) else { return Ok(()) };
        let doubles = || values.as_primitive::<Float64Type>().values().iter().copied();
        match &mut self.state {
            AccumulatorState::Count => {}
            AccumulatorState::Total(total) => match values.as_primitive_opt::<Int64Type>() {
                Some(integers) => {
                    *total += i256::from_i128(integers.values().iter().copied().map(i128::from).sum())
                }
                None => {
                    let unscaled = values.as_primitive::<Decimal128Type>().values();
                    unscaled.iter().for_each(|&value| *total += i256::from_i128(value));
                }
            },
            AccumulatorState::Sum(moments) | AccumulatorState::Spread(moments) => {
                doubles().for_each(|value| moments.add(value))
            }
            AccumulatorState::Extreme(direction, best) => {
                let own = extreme(*direction, values, &self.data_type)?;
                let both = concat(&[best.as_ref().unwrap_or(&own), &own].map(AsRef::as_ref))?;
                *best = Some(extreme(*direction, both, &self.data_type)?);
            }
            AccumulatorState::Percentile(_, counts) => {
                let plain = doubles().map(|value| if value.is_nan() { f64::NAN } else { value + 0.0 });
                plain.for_each(|value| *counts.entry(sortable(value.to_bits() as i64)).or_default() += 1);
            }
        }
        Ok(())
    }

    /// Returns the partial state for [`Self::merge`]: the row count and the accumulated values.
    pub fn partial(&self) -> (u64, Vec<ArrayRef>) {
        let wide = |numbers: Vec<i256>| vec![Arc::new(Decimal256Array::from(numbers)) as ArrayRef];
        let state = match &self.state {
            AccumulatorState::Count => Vec::new(),
            AccumulatorState::Total(total) => wide(vec![*total]),
            AccumulatorState::Sum(moments) | AccumulatorState::Spread(moments) => wide(moments.numbers()),
            AccumulatorState::Extreme(_, best) => best.iter().cloned().collect(),
            AccumulatorState::Percentile(_, counts) => vec![
                Arc::new(Int64Array::from_iter_values(counts.keys().copied())) as ArrayRef,
                Arc::new(UInt64Array::from_iter_values(counts.values().copied())),
            ],
        };
        (self.rows, state)
    }

    pub fn merge(&mut self, rows: u64, state: &[ArrayRef]) -> Result<()> {
        let wide = || state[0].as_primitive::<Decimal256Type>().values();
        match &mut self.state {
            _ if rows == 0 => {}
            AccumulatorState::Count => {}
            AccumulatorState::Total(total) => *total += wide()[0],
            AccumulatorState::Sum(moments) | AccumulatorState::Spread(moments) => moments.merge(wide()),
            AccumulatorState::Extreme(..) => return self.add(rows as usize, state.first().cloned()),
            AccumulatorState::Percentile(_, counts) => {
                let values = state[0].as_primitive::<Int64Type>().values().iter();
                values
                    .zip(numbers(&state[1]))
                    .for_each(|(bits, count)| *counts.entry(*bits).or_default() += count);
            }
        }
        self.rows += rows;
        Ok(())
    }

    /// Returns the result as a one-element array, or `None` if it overflows its type.
    pub fn value(&self) -> Result<Option<ArrayRef>> {
        let double = |value: f64| Some(Arc::new(Float64Array::from(vec![value])) as ArrayRef);
        let bigint = |value: i64| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        Ok(match (&self.state, &self.data_type) {
            (AccumulatorState::Count, _) => Some(bigint(self.rows as i64)),
            _ if self.rows == 0 => Some(new_null_array(&to_arrow(&self.data_type), 1)),
            (AccumulatorState::Total(total), DataType::Decimal { precision, .. }) => {
                let fits =
                    total.to_i128().filter(|total| total.unsigned_abs() < 10_u128.pow((*precision).into()));
                let array = fits.map(|total| Decimal128Array::from(vec![total]));
                array.map(|array| Arc::new(array.with_data_type(to_arrow(&self.data_type))) as ArrayRef)
            }
            (AccumulatorState::Total(total), _) => {
                total.to_i128().and_then(|total| total.try_into().ok()).map(bigint)
            }
            (AccumulatorState::Sum(moments), _) => double(moments.sum()),
            (AccumulatorState::Spread(moments), _) => double(moments.spread(self.rows)),
            (AccumulatorState::Extreme(_, best), _) => best.clone(),
            (AccumulatorState::Percentile(fraction, counts), _) => {
                double(percentile(*fraction, counts, self.rows))
            }
        })
    }
}

/// Returns the minimum or maximum. Ties between values that Spark treats as equal, such as 0.0 and -0.0, are broken so
/// that the same one always wins.
fn extreme(direction: Ordering, array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let exactly = make_comparator(&array, &array, SortOptions::default())?;
    let column = Column { array: array.clone(), data_type: data_type.clone(), constant: false };
    let order = comparator(&column, &column)?;
    let better =
        |best, row| if order(row, best).then_with(|| exactly(row, best)) == direction { row } else { best };
    Ok(array.slice((1..array.len()).fold(0, better), 1))
}

/// Converts a double's bits to an integer with the same sort order. The function is its own inverse.
fn sortable(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn percentile(fraction: f64, counts: &BTreeMap<i64, u64>, rows: u64) -> f64 {
    let at = |rank: f64| {
        let mut passed = 0;
        let found = counts.iter().find(|(_, count)| {
            passed += **count;
            passed > rank as u64
        });
        found.map_or(f64::NAN, |(bits, _)| f64::from_bits(sortable(*bits) as u64))
    };
    let position = (rows - 1) as f64 * fraction;
    let below = at(position.floor());
    let above = at(position.ceil());
    if below == above {
        below
    } else {
        (position.ceil() - position) * below + (position - position.floor()) * above
    }
}
