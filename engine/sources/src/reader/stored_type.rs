//! A column's type in a typed file, as a run record stores it for the file's quarantined rows.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, FixedSizeBinaryArray, make_array};
use arrow::datatypes::{DataType as Arrow, Field};
use ingestia_common::cast::{ParseOptions, from_cells, natural_type};
use ingestia_common::error::Result;
use ingestia_core::text::Cell;
use ingestia_core::types::DataType;

use super::row_json;

/// A column's type in its file.
#[derive(Debug, Clone)]
pub enum StoredType {
    Plain(DataType),
    Uuid,
}

impl StoredType {
    pub const TEXT: Self = Self::Plain(DataType::String);

    pub fn of(field: &Field) -> Self {
        const MAX_DIGITS: u8 = DataType::MAX_PRECISION;
        match *field.data_type() {
            _ if field.extension_type_name() == Some(UUID) => Self::Uuid,
            // No table column has more digits. Read as text, these numbers would be parsed according to
            // `source.decimal`.
            Arrow::Decimal256(MAX_DIGITS.., scale @ 0..=38) => {
                Self::Plain(DataType::Decimal { precision: MAX_DIGITS, scale: scale.unsigned_abs() })
            }
            ref other => Self::Plain(natural_type(other)),
        }
    }

    pub fn parse(spelled: &str) -> Self {
        if spelled == "uuid" { Self::Uuid } else { spelled.parse().map_or(Self::TEXT, Self::Plain) }
    }

    /// Builds a column from the cells. Also returns the rows whose values do not fit this type.
    pub fn column(&self, name: &str, cells: &[Cell]) -> Result<(Field, ArrayRef, Vec<usize>)> {
        let Self::Plain(data_type) = self else {
            let parsed = Vec::from_iter(cells.iter().map(|cell| uuid::Uuid::try_parse(cell.text).ok()));
            let cast_errors =
                (0..cells.len()).filter(|&row| parsed[row].is_none() && cells[row] != Cell::NULL);
            let bytes = parsed.iter().map(|uuid| uuid.map(uuid::Uuid::into_bytes));
            let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 16)?;
            let extension = HashMap::from([("ARROW:extension:name".to_owned(), UUID.to_owned())]);
            let field = Field::new(name, array.data_type().clone(), true).with_metadata(extension);
            return Ok((field, Arc::new(array), cast_errors.collect()));
        };
        let converted = from_cells(cells, data_type, &ParseOptions::default())?;
        let cast_errors = converted.errors.iter().map(|(row, _)| *row as usize).collect();
        let array = with_true_bytes(converted.array)?;
        Ok((Field::new(name, array.data_type().clone(), true), array, cast_errors))
    }
}

impl fmt::Display for StoredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(data_type) => data_type.fmt(f),
            Self::Uuid => f.write_str("uuid"),
        }
    }
}

const UUID: &str = "arrow.uuid";

/// Restores binary values, which were read as text with stand-ins for the bytes that are not UTF-8.
fn with_true_bytes(array: ArrayRef) -> Result<ArrayRef> {
    if let Some(texts) = array.as_binary_view_opt() {
        let bytes = |text: &[u8]| row_json::without_stand_ins(&String::from_utf8_lossy(text));
        return Ok(Arc::new(texts.iter().map(|text| text.map(bytes)).collect::<BinaryViewArray>()));
    }
    if !array.data_type().is_nested() {
        return Ok(array);
    }
    let data = array.to_data();
    let children =
        data.child_data().iter().map(|child| Ok(with_true_bytes(make_array(child.clone()))?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
