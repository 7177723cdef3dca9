//! Row keys as comparable bytes, and exact sets of such keys.
//!
//! [`Keys`] encodes some columns in Arrow's row format, and hashes the long keys. [`KeyIndex`] assigns ids to keys in memory. [`KeySet`] spills
//! to disk when it outgrows its budget, and becomes a [`FrozenKeySet`] for concurrent lookups.

mod arena;
mod filter;
mod hashes;
mod index;
mod run;
mod set;
mod slots;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, rank};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use xxhash_rust::xxh3::xxh3_128;

pub use self::filter::BloomFilter;
pub use self::hashes::{row_hashes, stable_hashes};
pub use self::index::KeyIndex;
pub use self::set::{FrozenKeySet, KeySet};
use crate::error::Result;

/// A longer key is replaced by its 128-bit hash.
const MAX_KEY_BYTES: usize = 30;

/// The first byte of a text key and of a hashed one.
const NULL: u8 = 0;
const TEXT: u8 = 1;
const HASHED: u8 = 2;

/// One key for each row. Equal values give equal bytes. Short keys also sort as their values do.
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
        let rows = match columns {
            [only] if is_text(only.data_type()) => {
                text_keys(cast(only, &DataType::Utf8View)?.as_string_view())
            }
            _ => {
                shortened(sortable(&Vec::from_iter(columns.iter().map(normalize_floats)))?.try_into_binary()?)
            }
        };
        let nulls = columns
            .iter()
            .fold(None, |all, column| NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref()));
        Ok(Self {
            non_null: nulls.map_or_else(|| BooleanBuffer::new_set(rows.len()), NullBuffer::into_inner),
            rows,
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

fn is_text(kind: &DataType) -> bool {
    if let DataType::Dictionary(_, values) = kind { values.is_string() } else { kind.is_string() }
}

/// Encodes a key of one text column, which needs none of the row format's padding.
fn text_keys(texts: &StringViewArray) -> BinaryArray {
    build(texts.len(), |row, bytes| match texts.is_valid(row).then(|| texts.value(row).as_bytes()) {
        None => bytes.push(NULL),
        Some(text) if text.len() >= MAX_KEY_BYTES => push_hashed(text, bytes),
        Some(text) => {
            bytes.push(TEXT);
            bytes.extend_from_slice(text);
        }
    })
}

fn shortened(keys: BinaryArray) -> BinaryArray {
    if keys.offsets().lengths().all(|length| length <= MAX_KEY_BYTES) {
        return keys;
    }
    build(keys.len(), |row, bytes| match keys.value(row) {
        key if key.len() > MAX_KEY_BYTES => push_hashed(key, bytes),
        key => bytes.extend_from_slice(key),
    })
}

#[inline]
fn push_hashed(key: &[u8], bytes: &mut Vec<u8>) {
    bytes.push(HASHED);
    bytes.extend_from_slice(&xxh3_128(key).to_le_bytes());
}

fn build(rows: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> BinaryArray {
    let mut bytes = Vec::with_capacity(rows * (1 + size_of::<u128>()));
    let mut ends = Vec::with_capacity(rows + 1);
    ends.push(0);
    for row in 0..rows {
        write(row, &mut bytes);
        ends.push(bytes.len() as i32);
    }
    BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None)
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

/// Encodes rows as bytes that sort as their values do, however long they are.
pub fn sortable(columns: &[ArrayRef]) -> Result<Rows> {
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
