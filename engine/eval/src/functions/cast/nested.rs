//! Casts of arrays, maps and structs: to others of their kind, and to text.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use ingestia_common::error::Result;
use ingestia_core::types::DataType;

use crate::call::Call;
use crate::column::Column;
use crate::functions::nested::{assemble, null_keys};

pub(super) fn run(call: &mut Call<'_>) -> Result<ArrayRef> {
    let own = call.arg(0)?;
    let value = Column { array: own.expanded(call.rows())?, constant: false, ..own.clone() };
    call.selection = value.valid_among(&call.selection);
    let parts: Vec<Range<usize>> = match value.data_type {
        DataType::Struct(_) => (0..call.rows()).map(|row| row..row + 1).collect(),
        _ => (0..call.rows()).map(value.reader()?).collect(),
    };
    let children = value.children();
    let targets = match call.data_type {
        DataType::Array(item) => vec![&**item],
        DataType::Map(key, value) => vec![&**key, value],
        DataType::Struct(fields) => fields.iter().map(|(_, field)| field).collect(),
        text => vec![text; children.len()],
    };
    let cast = |(child, to)| cast_child(call, child, to, &parts);
    let children = children.into_iter().zip(targets).map(cast).collect::<Result<Vec<_>>>()?;
    if *call.data_type == DataType::String {
        return printed(call, &value.data_type, &children, &parts);
    }
    // A map cannot hold a key that the cast turned into NULL, so only the entries of valid maps are kept.
    let broken = null_keys(call.data_type, &children);
    let whole = BooleanBuffer::collect_bool(call.rows(), |row| {
        call.selection.value(row) && !parts[row].clone().any(&broken)
    });
    let is_struct = matches!(call.data_type, DataType::Struct(_));
    let kept =
        || parts.iter().zip(&whole).map(|(part, whole)| if whole || is_struct { part.clone() } else { 0..0 });
    let picks = arrow::array::UInt32Array::from_iter_values(kept().flatten().map(|index| index as u32));
    let arrays = children.iter().map(|child| arrow::compute::take(&child.array, &picks, None));
    let offsets = OffsetBuffer::from_lengths(kept().map(|part| part.len()));
    assemble(call.data_type, arrays.collect::<Result<_, _>>()?, offsets, Some(NullBuffer::new(whole.clone())))
}

/// Casts a child array. An error in an element is recorded for the row that contains the element.
fn cast_child(call: &mut Call<'_>, child: Column, to: &DataType, parts: &[Range<usize>]) -> Result<Column> {
    let mut selection = vec![false; child.array.len()];
    call.selection.set_indices().for_each(|row| selection[parts[row].clone()].fill(true));
    let mut row_errors = Vec::new();
    let array = super::run(&mut Call {
        args: &[child],
        data_type: to,
        selection: selection.into(),
        row_errors: &mut row_errors,
    })?;
    let owner = |index| parts.partition_point(|part| part.end <= index);
    call.row_errors.extend(row_errors.into_iter().map(|(index, reason)| (owner(index), reason)));
    Ok(Column { array, data_type: to.clone(), constant: false })
}

fn printed(
    call: &mut Call<'_>,
    from: &DataType,
    children: &[Column],
    parts: &[Range<usize>],
) -> Result<ArrayRef> {
    let texts = children.iter().map(Column::reader::<Option<&str>>).collect::<Result<Vec<_>>>()?;
    let (open, between, close) = match from {
        DataType::Array(_) => ('[', "", ']'),
        DataType::Map(..) => ('{', " -> ", '}'),
        _ => ('{', ", ", '}'),
    };
    let entry =
        |index| texts.iter().map(|text| text(index).unwrap_or("null")).collect::<Vec<_>>().join(between);
    call.each(|row| {
        Ok(format!("{open}{}{close}", parts[row].clone().map(entry).collect::<Vec<_>>().join(", ")))
    })
}
