//! Searches and reshapes arrays.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{interleave, take};
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::op::Nested;

use super::{Elements, FROM_ONE, assemble, layout};
use crate::call::{Call, RowResult, Stop};
use crate::column::Column;
use crate::functions::compare::comparator;

pub(super) fn run(function: Nested, call: &mut Call<'_>) -> Result<ArrayRef> {
    let items = call.arg(0)?.child(0)?;
    match function {
        Nested::Contains | Nested::Position | Nested::Remove => search(function, call, &items),
        Nested::Sort | Nested::Distinct => order(function, call, &items),
        Nested::Intersect | Nested::Except => {
            let others = call.read::<Elements>(1)?;
            let other_items = call.arg(1)?.child(0)?;
            let order = comparator(&items, &other_items)?;
            let kept = |row, at| {
                others(row).any(|other| order(at, other).is_eq()) == (function == Nested::Intersect)
            };
            selected(call, &items, |row, elements| Ok(elements.filter(move |at| kept(row, *at))))
        }
        Nested::Join => join(call, &items),
        Nested::Concat => concat(call),
        Nested::Reverse => selected(call, &items, |_, elements| Ok(elements.rev())),
        Nested::Compact => {
            selected(call, &items, |_, elements| Ok(elements.filter(|at| items.array.is_valid(*at))))
        }
        Nested::Slice => {
            let start = call.read(1)?;
            let length = call.read(2)?;
            selected(call, &items, |row, elements| slice(elements, start(row), length(row)))
        }
        Nested::Flatten => {
            let inner = items.reader::<Option<Elements>>()?;
            selected(call, &items.child(0)?, |_, elements| {
                Ok(elements.map(&inner).collect::<Option<Vec<_>>>().ok_or(Stop::Null)?.into_iter().flatten())
            })
        }
        _ => Err(Error::internal(format!("{function:?} is no function on arrays"))),
    }
}

/// Builds a list array. For each row, `choose` gets the element range of the first argument and returns the indices of
/// `values` to take.
pub(super) fn selected<I: IntoIterator<Item = usize>>(
    call: &mut Call<'_>,
    values: &Column,
    choose: impl Fn(usize, Elements) -> RowResult<I>,
) -> Result<ArrayRef> {
    let elements = call.read::<Elements>(0)?;
    let mut picks = Vec::new();
    let (offsets, nulls) = layout(call.values(|row| {
        let before = picks.len();
        picks.extend(choose(row, elements(row))?.into_iter().map(|index| index as u32));
        Ok(picks.len() - before)
    }))?;
    assemble(call.data_type, vec![take(&values.array, &UInt32Array::from(picks), None)?], offsets, nulls)
}

fn search(function: Nested, call: &mut Call<'_>, items: &Column) -> Result<ArrayRef> {
    let order = &comparator(items, call.arg(1)?)?;
    call.selection = call.arg(1)?.valid_among(&call.selection);
    if function == Nested::Remove {
        return selected(call, items, |row, elements| Ok(elements.filter(move |at| order(*at, row).is_ne())));
    }
    let elements = call.read::<Elements>(0)?;
    let find = |row| elements(row).position(|at| order(at, row).is_eq());
    if function == Nested::Position {
        return call.each(|row| Ok(find(row).map_or(0, |index| index as i64 + 1)));
    }
    call.each(|row| match find(row) {
        None if elements(row).any(|at| items.array.is_null(at)) => Err(Stop::Null),
        found => Ok(found.is_some()),
    })
}

fn order(function: Nested, call: &mut Call<'_>, items: &Column) -> Result<ArrayRef> {
    let order = comparator(items, items)?;
    let ascending = (function == Nested::Sort).then(|| call.read::<bool>(1)).transpose()?;
    selected(call, items, |row, elements| {
        let mut indices: Vec<_> = elements.collect();
        indices.sort_by(|a, b| order(*a, *b));
        match &ascending {
            Some(ascending) if ascending(row) => {}
            Some(_) => indices.reverse(),
            None => {
                indices.dedup_by(|a, b| order(*a, *b).is_eq());
                indices.sort_unstable();
            }
        }
        Ok(indices)
    })
}

fn join(call: &mut Call<'_>, items: &Column) -> Result<ArrayRef> {
    let text = items.reader::<Option<&str>>()?;
    let elements = call.read::<Elements>(0)?;
    let separator = call.read::<&str>(1)?;
    let for_null = (call.args.len() > 2).then(|| call.read::<&str>(2)).transpose()?;
    call.each(|row| {
        let for_null = for_null.as_ref().map(|for_null| for_null(row));
        crate::functions::text::joined(elements(row).filter_map(|at| text(at).or(for_null)), separator(row))
    })
}

fn concat(call: &mut Call<'_>) -> Result<ArrayRef> {
    let children = call.args.iter().map(|arg| arg.child(0)).collect::<Result<Vec<_>>>()?;
    let arrays = call.read_all::<Elements>()?;
    let mut picks = Vec::new();
    let (offsets, nulls) = layout(call.values(|row| {
        let before = picks.len();
        picks.extend(
            arrays.iter().enumerate().flat_map(|(arg, elements)| elements(row).map(move |at| (arg, at))),
        );
        Ok(picks.len() - before)
    }))?;
    let children: Vec<_> = children.iter().map(|child| child.array.as_ref()).collect();
    assemble(call.data_type, vec![interleave(&children, &picks)?], offsets, nulls)
}

fn slice(elements: Elements, start: i64, length: i64) -> RowResult<impl Iterator<Item = usize>> {
    let skipped = match start {
        0 => return Err(FROM_ONE),
        1.. => start - 1,
        _ => start + elements.len() as i64,
    };
    let length = usize::try_from(length).map_err(|_| Stop::Raise("the length is negative"))?;
    Ok(elements.skip(usize::try_from(skipped).unwrap_or(usize::MAX)).take(length))
}
