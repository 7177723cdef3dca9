//! Fast paths for predicates that rules run on every row: IN, and memoized tests of short strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::or_kleene;
use foldhash::HashSet;
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::op::Comparison;
use ingestia_core::types::DataType;

use super::compare::compare;
use crate::call::{Call, RowResult, Stop};
use crate::column::Column;
use crate::prepared::{Constants, Kernel};

/// Whether a string view is inline. A string of up to 12 bytes is stored in its view, so equal views are equal strings.
fn is_inline(view: u128) -> bool {
    view as u32 <= 12
}

/// Builds a kernel for IN, if every list item is a constant that a set can hold. The kernel takes only the first
/// argument.
pub fn in_set(constants: Constants<'_>) -> Result<Option<Kernel>> {
    let is_keyed = |data_type: &DataType| {
        *data_type == DataType::String
            || data_type.is_time()
            || (data_type.is_number() && !data_type.is_float())
    };
    let items = constants.iter().skip(1).map(|item| item.filter(|item| is_keyed(&item.data_type)));
    let Some(items) = items.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let set = Set::new(&items)?;
    Ok(Some(Box::new(move |call| set.test(call.arg(0)?, call.rows()))))
}

/// Evaluates IN for any other list, by comparing with each item.
pub(super) fn any_equal(call: &mut Call<'_>) -> Result<ArrayRef> {
    let mut found = BooleanArray::new(BooleanBuffer::new_unset(call.rows()), None);
    for item in call.args.iter().skip(1) {
        found = or_kleene(&found, &compare(Comparison::Equal, call.arg(0)?, item, call.rows())?)?;
    }
    Ok(Arc::new(found))
}

#[derive(Default)]
struct Set {
    /// The numbers and inline views, sorted.
    keys: Vec<u128>,
    long_texts: HashSet<String>,
    has_null: bool,
}

impl Set {
    fn new(items: &[&Column]) -> Result<Self> {
        let mut set = Self::default();
        for item in items {
            match item.array.as_string_view_opt() {
                _ if item.array.is_null(0) => set.has_null = true,
                Some(text) if is_inline(text.views()[0]) => set.keys.push(text.views()[0]),
                Some(text) => set.long_texts.extend([text.value(0).to_owned()]),
                None => set.keys.push(item.reader::<i128>()?(0) as u128),
            }
        }
        set.keys.sort_unstable();
        Ok(set)
    }

    #[inline]
    fn has(&self, key: u128) -> bool {
        // For few keys, a branch-free linear scan beats a binary search with mispredicted branches.
        if self.keys.len() <= 16 {
            self.keys.iter().fold(false, |found, known| found | (*known == key))
        } else {
            self.keys.binary_search(&key).is_ok()
        }
    }

    fn test(&self, subject: &Column, rows: usize) -> Result<ArrayRef> {
        let subject = Column { array: subject.expanded(rows)?, constant: false, ..subject.clone() };
        let found = if let Some(texts) = subject.array.as_string_view_opt() {
            let views: &[u128] = texts.views();
            BooleanBuffer::collect_bool(rows, |row| match views[row] {
                view if is_inline(view) => self.has(view),
                _ => texts.is_valid(row) && self.long_texts.contains(texts.value(row)),
            })
        } else {
            let number = subject.reader::<i128>()?;
            BooleanBuffer::collect_bool(rows, |row| self.has(number(row) as u128))
        };
        let nulls = if self.has_null {
            Some(NullBuffer::new(subject.valid_among(&found)))
        } else {
            subject.array.nulls().cloned()
        };
        Ok(Arc::new(BooleanArray::new(found, nulls)))
    }
}

/// Applies `test` to the first argument, and caches the results for inline strings, because codes and flags repeat.
pub(super) fn memoized(call: &mut Call<'_>, test: impl Fn(&str) -> RowResult<bool>) -> Result<ArrayRef> {
    let array = call.arg(0)?.expanded(call.rows())?;
    let texts: &StringViewArray =
        array.as_string_view_opt().ok_or_else(|| Error::internal("expected text"))?;
    let selection = call.arg(0)?.valid_among(&call.selection);
    let views: &[u128] = texts.views();
    let mut memory = [(u128::MAX, false); 256];
    let mut stopped = Vec::new();
    let found = BooleanBuffer::collect_bool(texts.len(), |row| {
        let view = views[row];
        let mixed = (view as u64 ^ ((view >> 64) as u64).rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let known = &mut memory[(mixed >> 56) as usize];
        if known.0 == view {
            return known.1;
        }
        match selection.value(row).then(|| test(texts.value(row))) {
            Some(Ok(answer)) if is_inline(view) => *known = (view, answer),
            Some(Ok(answer)) => return answer,
            Some(Err(stop)) => stopped.push((row, stop)),
            None => {}
        }
        known.1
    });
    if stopped.is_empty() {
        return Ok(Arc::new(BooleanArray::new(found, texts.nulls().cloned())));
    }
    call.selection = selection;
    let stop = |row| stopped.binary_search_by_key(&row, |(row, _): &(usize, Stop)| *row).ok();
    call.each(|row| stop(row).map_or(Ok(found.value(row)), |index| Err(stopped[index].1)))
}
