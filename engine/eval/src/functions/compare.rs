//! Spark's order of values: NaN equals itself and is the greatest, and -0.0 equals 0.0.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, BooleanArray, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::cmp;
use arrow::compute::{SortOptions, interleave};
use ingestia_common::error::Result;
use ingestia_core::expr::op::Comparison;

use crate::call::Call;
use crate::column::Column;

pub(super) fn compare(
    comparison: Comparison,
    left: &Column,
    right: &Column,
    rows: usize,
) -> Result<BooleanArray> {
    if left.data_type.is_float() || left.data_type.is_nested() || (left.constant && right.constant) {
        return by_order(comparison, left, right, rows);
    }
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
        Comparison::Same => cmp::not_distinct,
    };
    Ok(kernel(left, right)?)
}

fn by_order(comparison: Comparison, left: &Column, right: &Column, rows: usize) -> Result<BooleanArray> {
    let accepted = match comparison {
        Comparison::Equal | Comparison::Same => [false, true, false],
        Comparison::NotEqual => [true, false, true],
        Comparison::Less => [true, false, false],
        Comparison::LessOrEqual => [true, true, false],
        Comparison::Greater => [false, false, true],
        Comparison::GreaterOrEqual => [false, true, true],
    };
    let order = comparator(left, right)?;
    let values = BooleanBuffer::collect_bool(rows, |row| accepted[(order(row, row) as i8 + 1) as usize]);
    let valid = || NullBuffer::new(right.valid_among(&left.valid_among(&BooleanBuffer::new_set(rows))));
    Ok(BooleanArray::new(values, (comparison != Comparison::Same).then(valid)))
}

pub(super) type Comparator<'a> = Box<dyn Fn(usize, usize) -> Ordering + 'a>;

/// Returns a comparator between a row of `left` and a row of `right`. NULL sorts first.
pub fn comparator<'a>(left: &'a Column, right: &'a Column) -> Result<Comparator<'a>> {
    if left.data_type.is_float() {
        let left = left.reader::<Option<f64>>()?;
        let right = right.reader::<Option<f64>>()?;
        let rank = |value: Option<f64>| value.map(f64::is_nan);
        return Ok(Box::new(move |i, j| {
            let left = left(i);
            let right = right(j);
            left.partial_cmp(&right).unwrap_or_else(|| rank(left).cmp(&rank(right)))
        }));
    }
    let order = make_comparator(&left.array, &right.array, SortOptions::default())?;
    Ok(Box::new(move |i, j| order(left.position(i), right.position(j))))
}

/// Evaluates `greatest` or `least`, which skip NULLs.
pub(super) fn extreme(direction: Ordering, call: &mut Call<'_>) -> Result<ArrayRef> {
    let mut best = call.arg(0)?.clone();
    for next in &call.args[1..] {
        let array = {
            let order = comparator(next, &best)?;
            let is_null = |column: &Column, row| column.array.is_null(column.position(row));
            let pick = |row| {
                if !is_null(next, row) && (is_null(&best, row) || order(row, row) == direction) {
                    (1, next.position(row))
                } else {
                    (0, best.position(row))
                }
            };
            interleave(&[&best.array, &next.array], &(0..call.rows()).map(pick).collect::<Vec<_>>())?
        };
        best = Column { array, constant: false, ..best };
    }
    Ok(best.array)
}
