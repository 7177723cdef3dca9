//! Casts a block's columns to the declared types, and merges in the unconverted values.

use std::sync::Arc;

use arrow::array::{BinaryViewArray, new_null_array};
use arrow::compute::interleave;
use ingestia_common::cast::{ParseOptions, from_cells};
use ingestia_common::error::Result;
use ingestia_core::text::{CastError, Cell, Kind, show_bytes};
use ingestia_core::types::DataType;

use super::column::{Column, UnconvertedValue};
use crate::reader::{Layout, Rows, SourceRecords, Values};

struct Block {
    layout: Arc<Layout>,
    columns: Vec<Column>,
}

/// `layout` must use every one of `columns`. `before` is the number of rows in earlier blocks.
pub(super) fn rows(layout: Arc<Layout>, columns: Vec<Column>, before: u64, count: usize) -> Result<Rows> {
    let arrays = columns.iter().map(|column| column.values.clone()).collect();
    let mut rows = layout.clone().rows(arrays, Box::new(Vec::new), before, count)?;
    for (values, (read, column)) in rows.values.iter_mut().zip(layout.reads()) {
        if let Some((values, column)) =
            values.as_mut().zip(column).filter(|(_, at)| !columns[*at].unconverted.is_empty())
        {
            add(values, &columns[column].unconverted, &read.parse_options)?;
        }
    }
    Ok(Rows { source_records: Arc::new(Block { layout, columns }), ..rows })
}

fn add(
    values: &mut Values,
    unconverted: &[(u32, UnconvertedValue)],
    parse_options: &ParseOptions,
) -> Result<()> {
    let to = &values.data_type;
    let is_null = |text: &String| parse_options.null_values.iter().flatten().any(|null| null == text);
    let mut cells = Vec::new();
    let mut bytes = Vec::new();
    let mut cast_errors = Vec::new();
    // The indices for `interleave`. Each row comes from the column (0), the cells (1) or the bytes (2). An invalid
    // value becomes a NULL cell.
    let mut sources: Vec<_> = (0..values.converted.array.len()).map(|row| (0, row)).collect();
    for (at, (row, unconverted_value)) in unconverted.iter().enumerate() {
        let cell = match unconverted_value {
            UnconvertedValue::Cell(kind, text) => Ok(Cell::new(*kind, text)),
            UnconvertedValue::Invalid(_, text) if *to == DataType::String || is_null(text) => {
                Ok(Cell::new(Kind::Text, text))
            }
            UnconvertedValue::Bytes(_, value) if *to == DataType::Binary => {
                sources[*row as usize] = (2, bytes.len());
                bytes.push(value.as_slice());
                continue;
            }
            UnconvertedValue::Invalid(cast_error, _) | UnconvertedValue::Bytes(cast_error, _) => {
                Err(*cast_error)
            }
        };
        cast_errors.extend(cell.err().map(|cast_error| (at, cast_error)));
        sources[*row as usize] = (1, cells.len());
        cells.push((at, cell.unwrap_or(Cell::NULL)));
    }
    let converted = from_cells(&Vec::from_iter(cells.iter().map(|(_, cell)| *cell)), to, parse_options)?;
    cast_errors
        .extend(converted.errors.iter().map(|&(cell, cast_error)| (cells[cell as usize].0, cast_error)));
    let bytes = match to {
        DataType::Binary => Arc::new(BinaryViewArray::from(bytes)),
        _ => new_null_array(converted.array.data_type(), 0),
    };
    values.converted.array = interleave(&[&values.converted.array, &converted.array, &bytes], &sources)?;
    values.converted.undeclared.extend(converted.undeclared);

    let shown = |(at, cast_error): (usize, CastError)| match &unconverted[at] {
        (row, UnconvertedValue::Cell(_, text) | UnconvertedValue::Invalid(_, text)) => {
            ((*row, cast_error), Some(text.clone()))
        }
        (row, UnconvertedValue::Bytes(_, bytes)) => ((*row, cast_error), Some(show_bytes(bytes))),
    };
    let own = values.converted.errors.drain(..).zip(values.invalid_values.drain(..));
    let mut all: Vec<_> = own.chain(cast_errors.into_iter().map(shown)).collect();
    all.sort_by_key(|((row, _), _)| *row);
    (values.converted.errors, values.invalid_values) = all.into_iter().unzip();
    Ok(())
}

impl SourceRecords for Block {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        self.layout
            .names()
            .zip(&self.columns)
            .map(|(name, column)| (name.to_owned(), column.json(row)))
            .collect()
    }

    fn is_typed(&self) -> bool {
        true
    }
}
