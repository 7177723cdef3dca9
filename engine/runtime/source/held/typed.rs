//! Makes the held rows of a typed file Arrow columns again, which are then read as that file's were.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, FixedSizeBinaryArray, make_array};
use arrow::datatypes::{DataType as Arrow, Field};
use indexmap::IndexMap;
use ingestia_core::text::{Cell, json};
use ingestia_core::types::DataType;

use super::{HeldRecord, as_held, marks};
use crate::Result;
use crate::convert::{Spelling, from_cells, held_type};
use crate::source::batches;
use crate::source::reader::{Decode, Request};

const UUID: &str = "arrow.uuid";

/// A column's type in its file.
#[derive(Debug, Clone)]
pub(super) enum Stored {
    Plain(DataType),
    Uuid,
}

impl Stored {
    const TEXT: Self = Self::Plain(DataType::String);

    pub fn of(field: &Field) -> Self {
        const MOST: u8 = DataType::MAX_PRECISION;
        match *field.data_type() {
            _ if field.extension_type_name() == Some(UUID) => Self::Uuid,
            // No column takes more digits, and as text these numbers would follow `source.decimal`.
            Arrow::Decimal256(MOST.., scale @ 0..=38) => {
                Self::Plain(DataType::Decimal { precision: MOST, scale: scale.unsigned_abs() })
            }
            ref other => Self::Plain(held_type(other)),
        }
    }

    pub fn parse(spelled: &str) -> Self {
        if spelled == "uuid" { Self::Uuid } else { spelled.parse().map_or(Self::TEXT, Self::Plain) }
    }

    /// The column, and the rows that it cannot hold.
    fn column(&self, name: &str, cells: &[Cell]) -> Result<(Field, ArrayRef, Vec<usize>)> {
        let Self::Plain(data_type) = self else {
            let parsed = Vec::from_iter(cells.iter().map(|cell| uuid::Uuid::try_parse(cell.text).ok()));
            let misfits = (0..cells.len()).filter(|&row| parsed[row].is_none() && cells[row] != Cell::NULL);
            let bytes = parsed.iter().map(|uuid| uuid.map(uuid::Uuid::into_bytes));
            let array = FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 16)?;
            let extension = HashMap::from([("ARROW:extension:name".to_owned(), UUID.to_owned())]);
            let field = Field::new(name, array.data_type().clone(), true).with_metadata(extension);
            return Ok((field, Arc::new(array), misfits.collect()));
        };
        let converted = from_cells(cells, data_type, &Spelling::default())?;
        let misfits = converted.misfits.iter().map(|(row, _)| *row as usize).collect();
        let array = with_true_bytes(converted.array)?;
        Ok((Field::new(name, array.data_type().clone(), true), array, misfits))
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(data_type) => data_type.fmt(f),
            Self::Uuid => f.write_str("uuid"),
        }
    }
}

/// A value that its column's old type cannot hold, such as a correction, is read as text. So a new
/// part starts wherever the columns with such a value change.
pub(super) fn parts(
    records: Vec<HeldRecord>,
    types: &HashMap<String, Stored>,
    request: &Request,
) -> Result<Vec<Decode>> {
    let texts: Vec<_> = records.iter().map(|record| marks::with_stand_ins(&record.json)).collect();
    let (mut columns, mut as_text) = (Vec::new(), vec![Vec::new(); records.len()]);
    for (at, (name, cells)) in cells_by_name(&texts).into_iter().enumerate() {
        let (field, array, misfits) = types.get(&name).unwrap_or(&Stored::TEXT).column(&name, &cells)?;
        misfits.into_iter().for_each(|row| as_text[row].push(at));
        columns.push((field, array, cells));
    }
    let (mut parts, mut start, mut records) = (Vec::<Decode>::new(), 0, records.into_iter());
    for alike in as_text.chunk_by(|a, b| a == b) {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (at, (field, array, cells)) in columns.iter().enumerate() {
            let (field, array, _) = match alike[0].contains(&at) {
                true => Stored::TEXT.column(field.name(), &cells[start..][..alike.len()])?,
                false => (field.clone(), array.slice(start, alike.len()), Vec::new()),
            };
            fields.push(field);
            arrays.push(array);
        }
        start += alike.len();
        let (records, request) = (Vec::from_iter(records.by_ref().take(alike.len())), request.clone());
        parts.push(Box::new(move || {
            Ok(as_held(batches::read_columns(&fields.into(), &arrays, records.len(), &request)?, records))
        }));
    }
    Ok(parts)
}

fn cells_by_name(records: &[String]) -> IndexMap<String, Vec<Cell<'_>>> {
    let mut columns = IndexMap::<_, Vec<_>>::new();
    for (row, record) in records.iter().enumerate() {
        // Only objects get this far.
        let _ = json::members(record, |key, value| {
            let name = json::key(key).into_owned();
            columns.entry(name).or_insert_with(|| vec![Cell::NULL; records.len()])[row] = value;
        });
    }
    columns
}

/// Binary values were read as text, with stand-ins for their bytes that are not UTF-8.
fn with_true_bytes(array: ArrayRef) -> Result<ArrayRef> {
    if let Some(texts) = array.as_binary_view_opt() {
        let bytes = |text: &[u8]| marks::without_stand_ins(&String::from_utf8_lossy(text));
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
