//! Casts arrays, maps and structs. The children are cast first, and an error in a child fails its whole row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, filter};
use arrow::datatypes::DataType as Arrow;
use indexmap::IndexSet;
use ingestia_core::text::{CastError, Cell, DecimalMarks, Kind, fold, json};
use ingestia_core::types::DataType;

use super::arrays::{self, through_text};
use super::arrow_types::to_arrow;
use super::cells::{from_cells, with_nulls};
use super::{CastResult, ParseOptions, show};
use crate::error::{Error, Result};

/// A nested column whose children are not converted yet.
struct Parent {
    rows: usize,
    nulls: Option<NullBuffer>,
    errors: Vec<(u32, CastError)>,
    marks: DecimalMarks,
    undeclared: IndexSet<String>,
}

/// Parses a nested column from JSON. Each text must be validated JSON, or empty for NULL.
pub(super) fn from_json(
    texts: &[&str],
    errors: Vec<(u32, CastError)>,
    to: &DataType,
    options: &ParseOptions,
) -> Result<CastResult> {
    let nulls = texts.iter().map(|text| !text.is_empty()).collect();
    let mut parent = Parent { errors, ..Parent::new(texts.len(), Some(nulls)) };
    let mut keys = Vec::new();
    let mut values = Vec::new();
    let mut offsets = vec![0];
    for (row, text) in texts.iter().enumerate() {
        let read = match to {
            _ if text.is_empty() => Ok(()),
            DataType::Array(_) => json::items(text, |item| values.push(item)),
            _ => json::members(text, |key, value| {
                keys.push(key);
                values.push(value);
            }),
        };
        parent.errors.extend(read.err().map(|_| (row as u32, CastError::WrongKind)));
        offsets.push(values.len());
    }
    match to {
        DataType::Struct(fields) => {
            let cells = parent.by_field(fields, &keys, &values, &offsets, options);
            let children =
                cells.into_iter().zip(fields).map(|(cells, (_, to))| from_cells(&cells, to, options));
            parent.into_struct(to, children.collect::<Result<_>>()?)
        }
        DataType::Map(key, value) => {
            let keys = from_cells(&keys, key, &ParseOptions { null_values: None, ..options.clone() })?;
            parent.into_list(to, &offsets, vec![keys, from_cells(&values, value, options)?])
        }
        DataType::Array(item) => parent.into_list(to, &offsets, vec![from_cells(&values, item, options)?]),
        _ => Err(Error::internal(format!("{to} is not nested"))),
    }
}

pub(super) fn from_array(values: &ArrayRef, to: &DataType, options: &ParseOptions) -> Result<CastResult> {
    let mut parent = Parent::new(values.len(), values.logical_nulls());
    let child = |child: &ArrayRef, offsets: &[i32], to, options| {
        let first = offsets[0] as usize;
        let last = offsets[offsets.len() - 1] as usize;
        arrays::from_array(&child.slice(first, last - first), to, options)
    };
    let from_zero = |offsets: &[i32]| offsets.iter().map(|at| (at - offsets[0]) as usize).collect::<Vec<_>>();
    match (values.data_type(), to) {
        (Arrow::List(_), DataType::Array(item)) => {
            let list = values.as_list::<i32>();
            let items = child(list.values(), list.offsets(), item, options)?;
            parent.into_list(to, &from_zero(list.offsets()), vec![items])
        }
        (
            Arrow::LargeList(item)
            | Arrow::FixedSizeList(item, _)
            | Arrow::ListView(item)
            | Arrow::LargeListView(item),
            DataType::Array(_),
        ) => from_array(&cast(values, &Arrow::List(item.clone()))?, to, options),
        (Arrow::Map(..), DataType::Map(key, value)) => {
            let map = values.as_map();
            let of_keys = ParseOptions { null_values: None, ..options.clone() };
            let keys = child(map.keys(), map.offsets(), key, &of_keys)?;
            let entries = vec![keys, child(map.values(), map.offsets(), value, options)?];
            parent.into_list(to, &from_zero(map.offsets()), entries)
        }
        (Arrow::Struct(_), DataType::Struct(fields)) => {
            let children = parent.by_name(fields, values.as_struct(), options)?;
            parent.into_struct(to, children)
        }
        _ => through_text(values, to, options),
    }
}

impl Parent {
    fn new(rows: usize, nulls: Option<NullBuffer>) -> Self {
        Self { rows, nulls, errors: Vec::new(), marks: DecimalMarks::default(), undeclared: IndexSet::new() }
    }

    /// Sorts the members of JSON objects into a struct's fields.
    fn by_field<'a>(
        &mut self,
        fields: &[(String, DataType)],
        keys: &[Cell<'a>],
        values: &[Cell<'a>],
        offsets: &[usize],
        options: &ParseOptions,
    ) -> Vec<Vec<Cell<'a>>> {
        let mut places = foldhash::HashMap::default();
        let mut cells = vec![vec![Cell::NULL; self.rows]; fields.len()];
        let mut last_row = vec![None; fields.len()];
        for (row, span) in offsets.windows(2).enumerate() {
            for (&key, &value) in keys[span[0]..span[1]].iter().zip(&values[span[0]..span[1]]) {
                match *places.entry(key.text).or_insert_with(|| position(fields, &json::key(key))) {
                    Some(field) if last_row[field] == Some(row) => {
                        self.errors.push((row as u32, CastError::RepeatedKey))
                    }
                    Some(field) => (cells[field][row], last_row[field]) = (value, Some(row)),
                    None => self.skip_undeclared(
                        &json::key(key),
                        (value.kind != Kind::Null).then_some(row),
                        options,
                    ),
                }
            }
        }
        cells
    }

    /// Casts a struct's children in the declared order. A missing child is NULL.
    fn by_name(
        &mut self,
        fields: &[(String, DataType)],
        from: &StructArray,
        options: &ParseOptions,
    ) -> Result<Vec<CastResult>> {
        let mut children = vec![None; fields.len()];
        for (field, column) in from.fields().iter().zip(from.columns()) {
            let filled = (0..column.len()).filter(|&row| column.is_valid(row));
            match position(fields, field.name()) {
                Some(at) if children[at].is_some() => {
                    self.errors.extend(filled.map(|row| (row as u32, CastError::RepeatedKey)));
                }
                Some(at) => children[at] = Some(arrays::from_array(column, &fields[at].1, options)?),
                None => self.skip_undeclared(field.name(), filled, options),
            }
        }
        let absent = |to| CastResult::without_errors(new_null_array(&to_arrow(to), self.rows));
        Ok(children
            .into_iter()
            .zip(fields)
            .map(|(child, (_, to))| child.unwrap_or_else(|| absent(to)))
            .collect())
    }

    fn skip_undeclared(
        &mut self,
        name: &str,
        filled: impl IntoIterator<Item = usize>,
        options: &ParseOptions,
    ) {
        if options.null_values.is_none() {
            self.errors.extend(filled.into_iter().map(|row| (row as u32, CastError::UnknownField)));
        } else if !self.undeclared.contains(name) {
            self.undeclared.insert(name.to_owned());
        }
    }

    fn into_struct(mut self, to: &DataType, children: Vec<CastResult>) -> Result<CastResult> {
        let Arrow::Struct(fields) = to_arrow(to) else { return Err(Error::internal("not a struct")) };
        let columns = (children.into_iter().zip(&fields))
            .map(|(child, field)| self.merge_child(child, &format!("{}.", field.name()), |row| row))
            .collect();
        let array = StructArray::try_new_with_length(fields, columns, self.finish_nulls(), self.rows)?;
        Ok(self.finish(Arc::new(array)))
    }

    /// `children` are an array's items, or a map's keys and values.
    fn into_list(
        mut self,
        to: &DataType,
        offsets: &[usize],
        children: Vec<CastResult>,
    ) -> Result<CastResult> {
        let row_of = |child: usize| offsets.partition_point(|&start| start <= child) - 1;
        let mut columns: Vec<_> =
            children.into_iter().map(|child| self.merge_child(child, "", row_of)).collect();
        if let [keys, _] = &columns[..] {
            self.check_keys(keys, offsets);
        }
        let nulls = self.finish_nulls();
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let lengths = || offsets.windows(2).map(|span| span[1] - span[0]).enumerate();
        if lengths().any(|(row, length)| length > 0 && !is_valid(row)) {
            let kept: Vec<_> =
                lengths().flat_map(|(row, length)| std::iter::repeat_n(is_valid(row), length)).collect();
            let kept = BooleanArray::from(kept);
            columns = columns.iter().map(|column| filter(column, &kept)).collect::<Result<_, _>>()?;
        }
        let offsets =
            OffsetBuffer::from_lengths(lengths().map(|(row, length)| length * usize::from(is_valid(row))));
        let array: ArrayRef = match &to_arrow(to) {
            Arrow::Map(entry, _) if let Arrow::Struct(fields) = entry.data_type() => {
                let entries = StructArray::try_new(fields.clone(), columns, None)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
            Arrow::List(item) => {
                Arc::new(ListArray::try_new(item.clone(), offsets, columns.swap_remove(0), nulls)?)
            }
            _ => return Err(Error::internal("not an array or map")),
        };
        Ok(self.finish(array))
    }

    fn check_keys(&mut self, keys: &ArrayRef, offsets: &[usize]) {
        let mut seen = HashSet::new();
        for (row, span) in offsets.windows(2).enumerate() {
            seen.clear();
            let error = (span[0]..span[1]).find_map(|at| match show::text(keys, at) {
                None => Some(CastError::NullKey),
                Some(key) => (!seen.insert(key)).then_some(CastError::RepeatedKey),
            });
            self.errors.extend(error.map(|error| (row as u32, error)));
        }
    }

    fn merge_child(&mut self, child: CastResult, prefix: &str, row_of: impl Fn(usize) -> usize) -> ArrayRef {
        let rows = child.errors.iter().map(|&(at, error)| (row_of(at as usize), error));
        let valid = rows.filter(|(row, _)| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
        self.errors.extend(valid.map(|(row, error)| (row as u32, error)));
        self.marks.add(child.marks);
        self.undeclared.extend(child.undeclared.iter().map(|name| format!("{prefix}{name}")));
        child.array
    }

    /// Keeps the first error of each row, and returns the final null buffer.
    fn finish_nulls(&mut self) -> Option<NullBuffer> {
        self.errors.sort_by_key(|(row, _)| *row);
        self.errors.dedup_by_key(|(row, _)| *row);
        with_nulls(self.nulls.as_ref(), self.rows, self.errors.iter().map(|(row, _)| *row))
    }

    fn finish(self, array: ArrayRef) -> CastResult {
        CastResult {
            array,
            errors: self.errors,
            marks: self.marks,
            undeclared: Vec::from_iter(self.undeclared),
        }
    }
}

fn position(fields: &[(String, DataType)], name: &str) -> Option<usize> {
    let name = fold(name);
    fields.iter().position(|(field, _)| fold(field) == name)
}
