//! Constructs arrays, maps and structs, and accesses their elements and fields.

mod arrays;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, is_null, nullif, take};
use arrow::datatypes::DataType as Arrow;
use ingestia_common::cast::to_arrow;
use ingestia_common::error::{Error, Result};
use ingestia_core::expr::op::Nested;
use ingestia_core::types::DataType;

use super::compare::comparator;
use crate::call::{Call, RowResult, Stop};
use crate::column::Column;

type Elements = Range<usize>;

const OUTSIDE: Stop = Stop::Raise("the index is outside the array");
const FROM_ONE: Stop = Stop::Raise("positions start at 1, not 0");

pub(super) fn run(function: Nested, call: &mut Call<'_>) -> Result<ArrayRef> {
    match function {
        Nested::Array => literal(call, 1, |_| Ok(())),
        Nested::Map => map(call),
        Nested::Struct => {
            let fields = call.args.iter().map(|arg| arg.expanded(call.rows())).collect::<Result<_>>()?;
            assemble(call.data_type, fields, OffsetBuffer::new_empty(), None)
        }
        Nested::Field(place) => field(call, place),
        Nested::Size => call.map(|elements: Elements| Ok(elements.len() as i64)),
        Nested::Keys => arrays::selected(call, &call.arg(0)?.child(0)?, |_, elements| Ok(elements)),
        Nested::Values => arrays::selected(call, &call.arg(0)?.child(1)?, |_, elements| Ok(elements)),
        Nested::Index | Nested::Element => {
            let index = call.read::<i64>(1)?;
            element(call, 0, |row, mut elements| match (function, index(row)) {
                (Nested::Index, index) => {
                    usize::try_from(index).ok().and_then(|index| elements.nth(index)).ok_or(OUTSIDE)
                }
                (_, 0) => Err(FROM_ONE),
                (_, index @ 1..) => elements.nth(index as usize - 1).ok_or(OUTSIDE),
                (_, index) => elements.nth_back(index.unsigned_abs() as usize - 1).ok_or(OUTSIDE),
            })
        }
        Nested::Lookup => {
            let keys = call.arg(0)?.child(0)?;
            let order = comparator(&keys, call.arg(1)?)?;
            element(call, 1, |row, mut entries| {
                entries.find(|entry| order(*entry, row).is_eq()).ok_or(Stop::Null)
            })
        }
        _ => arrays::run(function, call),
    }
}

/// Builds a nested array from its [children](Column::children). `offsets` is ignored for a struct.
pub(super) fn assemble(
    data_type: &DataType,
    mut children: Vec<ArrayRef>,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match to_arrow(data_type) {
        Arrow::List(item) if children.len() == 1 => {
            Arc::new(ListArray::try_new(item, offsets, children.remove(0), nulls)?)
        }
        Arrow::Struct(fields) => Arc::new(StructArray::try_new(fields, children, nulls)?),
        Arrow::Map(ref entry, sorted) if let Arrow::Struct(pair) = entry.data_type() => {
            let entries = StructArray::try_new(pair.clone(), children, None)?;
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, sorted)?)
        }
        _ => return Err(Error::internal(format!("{data_type} has no such parts"))),
    })
}

/// Returns a predicate for whether an entry of a map with these children has a NULL key.
pub(super) fn null_keys<'a>(
    data_type: &DataType,
    children: &'a [Column],
) -> impl Fn(usize) -> bool + use<'a> {
    let keys = children.first().filter(|_| matches!(data_type, DataType::Map(..)));
    move |entry| keys.is_some_and(|keys| keys.array.is_null(entry))
}

/// Builds the offsets and null buffer of a list array from the length of each row.
pub(super) fn layout(
    lengths: impl Iterator<Item = Option<usize>>,
) -> Result<(OffsetBuffer<i32>, Option<NullBuffer>)> {
    let (lengths, valid): (Vec<_>, Vec<_>) =
        lengths.map(|length| (length.unwrap_or(0), length.is_some())).unzip();
    if i32::try_from(lengths.iter().sum::<usize>()).is_err() {
        return Err(Error::internal("the arrays of one batch hold more than 2 billion elements"));
    }
    Ok((OffsetBuffer::from_lengths(lengths), Some(valid.into())))
}

/// Evaluates `array(…)` or, with a `width` of 2, `map(…)`.
fn literal(call: &mut Call<'_>, width: usize, check: impl Fn(usize) -> RowResult<()>) -> Result<ArrayRef> {
    let args = call.args;
    let data_type = call.data_type;
    let kept: Vec<_> = call.values(|row| check(row).map(|()| row)).collect();
    let empty = Column {
        array: new_empty_array(&to_arrow(data_type)),
        data_type: data_type.clone(),
        constant: false,
    };
    let child = |(side, empty): (usize, Column)| {
        let sources: Vec<_> = args.iter().skip(side).step_by(width).collect();
        let arrays: Vec<_> =
            sources.iter().map(|source| source.array.as_ref()).chain([empty.array.as_ref()]).collect();
        let picks =
            |row: &usize| sources.iter().map(|source| source.position(*row)).enumerate().collect::<Vec<_>>();
        interleave(&arrays, &kept.iter().flatten().flat_map(picks).collect::<Vec<_>>())
    };
    let children = empty.children().into_iter().enumerate().map(child).collect::<Result<_, _>>()?;
    let (offsets, nulls) = layout(kept.iter().map(|row| row.map(|_| args.len() / width)))?;
    assemble(data_type, children, offsets, nulls)
}

fn map(call: &mut Call<'_>) -> Result<ArrayRef> {
    let keys: Vec<_> = call.args.iter().step_by(2).collect();
    let arrays: Vec<&dyn Array> = keys.iter().map(|key| key.array.as_ref()).collect();
    let Some(first) = keys.first() else { return literal(call, 2, |_| Ok(())) };
    let all = Column { array: arrow::compute::concat(&arrays)?, constant: false, ..(*first).clone() };
    let order = comparator(&all, &all)?;
    let starts = OffsetBuffer::<i64>::from_lengths(arrays.iter().map(|array| array.len()));
    literal(call, 2, |row| {
        let mut indices: Vec<_> =
            keys.iter().zip(starts.iter()).map(|(key, start)| *start as usize + key.position(row)).collect();
        indices.sort_by(|a, b| order(*a, *b));
        let broken =
            all.array.is_null(indices[0]) || indices.windows(2).any(|pair| order(pair[0], pair[1]).is_eq());
        if broken { Err(Stop::Raise("a map's key is NULL or repeated")) } else { Ok(()) }
    })
}

/// The field of a struct, or of each struct in an array.
fn field(call: &mut Call<'_>, index: usize) -> Result<ArrayRef> {
    let of = |structs: &Column| -> Result<Column> {
        let field = structs.child(index)?;
        Ok(Column {
            array: nullif(&field.array, &is_null(&structs.array)?)?,
            constant: structs.constant,
            ..field
        })
    };
    match call.arg(0)? {
        structs @ Column { data_type: DataType::Struct(_), .. } => of(structs)?.expanded(call.rows()),
        array => arrays::selected(call, &of(&array.child(0)?)?, |_, elements| Ok(elements)),
    }
}

/// For each row, takes the value that `choose` selects from one child of the first argument.
fn element(
    call: &mut Call<'_>,
    child: usize,
    choose: impl Fn(usize, Elements) -> RowResult<usize>,
) -> Result<ArrayRef> {
    let elements = call.read::<Elements>(0)?;
    let values = call.arg(0)?.child(child)?.array;
    let picks: UInt32Array =
        call.values(|row| choose(row, elements(row)).map(|index| index as u32)).collect();
    if values.is_empty() {
        return Ok(arrow::array::new_null_array(values.data_type(), picks.len()));
    }
    Ok(take(&values, &picks, None)?)
}
