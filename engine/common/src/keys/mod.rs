//! Row keys as comparable bytes, and exact sets of such keys.
//!
//! [`Keys`] encodes some columns in Arrow's row format. [`KeyIndex`] assigns ids to keys in memory. [`KeySet`] spills
//! to disk when it outgrows its budget, and becomes a [`FrozenKeySet`] for concurrent lookups.

mod arena;
mod filter;
mod index;
mod run;
mod set;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{cast, rank};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use xxhash_rust::xxh3::xxh3_128;

pub use self::filter::BloomFilter;
pub use self::index::KeyIndex;
pub use self::set::{FrozenKeySet, KeySet};
use crate::error::Result;

/// One key for each row. Equal values give equal bytes, and the bytes sort as the values do.
pub struct Keys {
    rows: BinaryArray,
    /// The rows that have no NULL in these columns.
    pub non_null: BooleanBuffer,
}

impl Keys {
    pub fn of(columns: &[ArrayRef], picked: &[usize]) -> Result<Self> {
        Self::new(&picked.iter().map(|&column| columns[column].clone()).collect::<Vec<_>>())
    }

    pub fn new(columns: &[ArrayRef]) -> Result<Self> {
        let rows = encode(&columns.iter().map(normalize_floats).collect::<Vec<_>>())?;
        let nulls = columns
            .iter()
            .fold(None, |all, column| NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref()));
        Ok(Self {
            non_null: nulls.map_or_else(|| BooleanBuffer::new_set(rows.num_rows()), NullBuffer::into_inner),
            rows: rows.try_into_binary()?,
        })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        self.rows.value(row)
    }

    /// All the keys, one after another.
    pub fn bytes(&self) -> &[u8] {
        self.rows.value_data()
    }

    pub fn into_array(self) -> ArrayRef {
        Arc::new(self.rows)
    }
}

/// Returns a 128-bit hash of each row, so that rows can be compared without being kept.
pub fn row_hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    Ok(encode(columns)?.iter().map(|row| xxh3_128(row.data())).collect())
}

/// Returns the rank of each value. Equal values share a rank, and NULL comes first.
pub fn ranks(values: &dyn Array) -> Result<Vec<u32>> {
    Ok(match values.data_type() {
        // Arrow's `rank` kernel does not support view types.
        DataType::Utf8View => rank(&cast(values, &DataType::LargeUtf8)?, None)?,
        DataType::BinaryView => rank(&cast(values, &DataType::LargeBinary)?, None)?,
        _ => rank(values, None)?,
    })
}

fn encode(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(columns)?)
}

/// Normalises floats, because in SQL 0.0 equals -0.0 and all NaNs are equal.
fn normalize_floats(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Float32 => {
            let floats = column.as_primitive::<Float32Type>();
            Arc::new(
                floats.unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN } else { value + 0.0 }),
            )
        }
        DataType::Float64 => {
            let floats = column.as_primitive::<Float64Type>();
            Arc::new(
                floats.unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }),
            )
        }
        _ => column.clone(),
    }
}
