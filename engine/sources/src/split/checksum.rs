//! A checksum of rows from the lake, which have no bytes to hash.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use ingestia_common::error::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A row count and a hash, independent of the rows' order and of the files that hold them. NULLs and control columns
/// contribute nothing, so adding a column changes no checksum. It is stored in run records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Checksum {
    pub rows: u64,
    sum: u64,
}

impl Checksum {
    /// Returns one checksum for each row.
    pub fn of_rows(batch: &RecordBatch) -> Result<Vec<Self>> {
        let mut sums = vec![0_u64; batch.num_rows()];
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if !field.name().starts_with('_') {
                add_values(column, xxh3_64(field.name().as_bytes()), &mut sums)?;
            }
        }
        Ok(sums.into_iter().map(|sum| Self { rows: 1, sum: xxh3_64(&sum.to_le_bytes()) }).collect())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (rows, sum) = text.split_once(':')?;
        Some(Self { rows: rows.parse().ok()?, sum: u64::from_str_radix(sum, 16).ok()? })
    }
}

fn add_values(column: &ArrayRef, seed: u64, sums: &mut [u64]) -> Result<()> {
    let nulls = column.logical_nulls();
    let rows = (0..column.len()).filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
    let mut add =
        |row: usize, bytes: &[u8]| sums[row] = sums[row].wrapping_add(xxh3_64_with_seed(bytes, seed));
    match column.data_type() {
        DataType::Utf8View => {
            let texts = column.as_string_view();
            rows.for_each(|row| add(row, texts.value(row).as_bytes()));
        }
        kind if let Some(width) = kind.primitive_width() => {
            let data = column.to_data();
            let values = &data.buffers()[0][data.offset() * width..];
            rows.for_each(|row| add(row, &values[row * width..][..width]));
        }
        _ => {
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("\0"))?;
            let mut text = String::new();
            for row in rows {
                text.clear();
                formatter.value(row).write(&mut text)?;
                add(row, text.as_bytes());
            }
        }
    }
    Ok(())
}

impl std::ops::Add for Checksum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) }
    }
}

impl std::iter::Sum for Checksum {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |total, next| total + next)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.rows, self.sum)
    }
}
