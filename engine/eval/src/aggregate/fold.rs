//! What each kind of measure keeps of the values that it has met.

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

pub(super) struct State {
    rows: u64,
    kept: Kept,
    data_type: DataType,
}

enum Kept {
    Count,
    /// The sum of integers or unscaled decimals. No number of rows overflows it.
    Total(i256),
    Sum(Moments),
    Spread(Moments),
    /// Which side is wanted, and the best value so far.
    Extreme(Ordering, Option<ArrayRef>),
    /// The share, and how often each value came, by its [`sortable`] bits.
    Percentile(f64, BTreeMap<i64, u64>),
}

impl State {
    pub fn new(measure: &Measure) -> Self {
        let kept = match measure.fold {
            Fold::Count => Kept::Count,
            Fold::Sum if measure.data_type.is_float() => Kept::Sum(Moments::new(false)),
            Fold::Sum => Kept::Total(i256::ZERO),
            Fold::Spread => Kept::Spread(Moments::new(true)),
            Fold::Min => Kept::Extreme(Ordering::Less, None),
            Fold::Max => Kept::Extreme(Ordering::Greater, None),
            Fold::Percentile(share) => Kept::Percentile(share, BTreeMap::new()),
        };
        Self { rows: 0, kept, data_type: measure.data_type.clone() }
    }

    /// `values` holds no NULL. `count(*)` has none.
    pub fn add(&mut self, rows: usize, values: Option<ArrayRef>) -> Result<()> {
        self.rows += rows as u64;
        let Some(values) = values.filter(|_| rows > 0) else { return Ok(()) };
        let doubles = || values.as_primitive::<Float64Type>().values().iter().copied();
        match &mut self.kept {
            Kept::Count => {}
            Kept::Total(total) => match values.as_primitive_opt::<Int64Type>() {
                Some(whole) => {
                    *total += i256::from_i128(whole.values().iter().copied().map(i128::from).sum())
                }
                None => {
                    let unscaled = values.as_primitive::<Decimal128Type>().values();
                    unscaled.iter().for_each(|&value| *total += i256::from_i128(value));
                }
            },
            Kept::Sum(moments) | Kept::Spread(moments) => doubles().for_each(|value| moments.add(value)),
            Kept::Extreme(wanted, best) => {
                let own = extreme(*wanted, values, &self.data_type)?;
                let both = concat(&[best.as_ref().unwrap_or(&own), &own].map(AsRef::as_ref))?;
                *best = Some(extreme(*wanted, both, &self.data_type)?);
            }
            Kept::Percentile(_, counts) => {
                let plain = doubles().map(|value| if value.is_nan() { f64::NAN } else { value + 0.0 });
                plain.for_each(|value| *counts.entry(sortable(value.to_bits() as i64)).or_default() += 1);
            }
        }
        Ok(())
    }

    /// What another state needs to [`Self::absorb`] this one: its rows, and what is kept of their values.
    pub fn partial(&self) -> (u64, Vec<ArrayRef>) {
        let wide = |numbers: Vec<i256>| vec![Arc::new(Decimal256Array::from(numbers)) as ArrayRef];
        let kept = match &self.kept {
            Kept::Count => Vec::new(),
            Kept::Total(total) => wide(vec![*total]),
            Kept::Sum(moments) | Kept::Spread(moments) => wide(moments.numbers()),
            Kept::Extreme(_, best) => best.iter().cloned().collect(),
            Kept::Percentile(_, counts) => vec![
                Arc::new(Int64Array::from_iter_values(counts.keys().copied())) as ArrayRef,
                Arc::new(UInt64Array::from_iter_values(counts.values().copied())),
            ],
        };
        (self.rows, kept)
    }

    pub fn absorb(&mut self, rows: u64, kept: &[ArrayRef]) -> Result<()> {
        let wide = || kept[0].as_primitive::<Decimal256Type>().values();
        match &mut self.kept {
            _ if rows == 0 => {}
            Kept::Count => {}
            Kept::Total(total) => *total += wide()[0],
            Kept::Sum(moments) | Kept::Spread(moments) => moments.absorb(wide()),
            Kept::Extreme(..) => return self.add(rows as usize, kept.first().cloned()),
            Kept::Percentile(_, counts) => {
                let values = kept[0].as_primitive::<Int64Type>().values().iter();
                values
                    .zip(numbers(&kept[1]))
                    .for_each(|(bits, count)| *counts.entry(*bits).or_default() += count);
            }
        }
        self.rows += rows;
        Ok(())
    }

    /// An array of one value. None if it does not fit its type.
    pub fn value(&self) -> Result<Option<ArrayRef>> {
        let double = |value: f64| Some(Arc::new(Float64Array::from(vec![value])) as ArrayRef);
        let bigint = |value: i64| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        Ok(match (&self.kept, &self.data_type) {
            (Kept::Count, _) => Some(bigint(self.rows as i64)),
            _ if self.rows == 0 => Some(new_null_array(&to_arrow(&self.data_type), 1)),
            (Kept::Total(total), DataType::Decimal { precision, .. }) => {
                let fits =
                    total.to_i128().filter(|total| total.unsigned_abs() < 10_u128.pow((*precision).into()));
                let array = fits.map(|total| Decimal128Array::from(vec![total]));
                array.map(|array| Arc::new(array.with_data_type(to_arrow(&self.data_type))) as ArrayRef)
            }
            (Kept::Total(total), _) => total.to_i128().and_then(|total| total.try_into().ok()).map(bigint),
            (Kept::Sum(moments), _) => double(moments.sum()),
            (Kept::Spread(moments), _) => double(moments.spread(self.rows)),
            (Kept::Extreme(_, best), _) => best.clone(),
            (Kept::Percentile(share, counts), _) => double(percentile(*share, counts, self.rows)),
        })
    }
}

/// Values that Spark takes as equal, such as the two zeros, are told apart so that the same one always wins.
fn extreme(wanted: Ordering, array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let exactly = make_comparator(&array, &array, SortOptions::default())?;
    let column = Column { array: array.clone(), data_type: data_type.clone(), constant: false };
    let order = comparator(&column, &column)?;
    let better =
        |best, row| if order(row, best).then_with(|| exactly(row, best)) == wanted { row } else { best };
    Ok(array.slice((1..array.len()).fold(0, better), 1))
}

/// Turns a double's bits into an integer that sorts as it does, and back.
fn sortable(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn percentile(share: f64, counts: &BTreeMap<i64, u64>, rows: u64) -> f64 {
    let at = |rank: f64| {
        let mut passed = 0;
        let found = counts.iter().find(|(_, count)| {
            passed += **count;
            passed > rank as u64
        });
        found.map_or(f64::NAN, |(bits, _)| f64::from_bits(sortable(*bits) as u64))
    };
    let position = (rows - 1) as f64 * share;
    let (below, above) = (at(position.floor()), at(position.ceil()));
    match below == above {
        true => below,
        false => (position.ceil() - position) * below + (position - position.floor()) * above,
    }
}
