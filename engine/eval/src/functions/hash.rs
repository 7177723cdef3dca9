//! Spark's `hash` and `xxhash64`: each value is hashed with the hash so far as its seed.

use std::ops::Range;

use arrow::array::ArrayRef;
use ingestia_common::error::Result;
use ingestia_core::types::DataType;

use crate::call::Call;
use crate::column::{Column, Input};

const SEED: i64 = 42;

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Murmur3,
    XxHash64,
}

pub(super) fn run(algorithm: Algorithm, call: &mut Call<'_>) -> Result<ArrayRef> {
    let mut hashes = vec![SEED; call.rows()];
    let rows: Vec<_> = call.selection.set_indices().map(|row| (row, row)).collect();
    call.args.iter().try_for_each(|arg| Mixer { algorithm, hashes: &mut hashes }.mix(arg, &rows))?;
    call.each(|row| Ok(hashes[row]))
}

struct Mixer<'h> {
    algorithm: Algorithm,
    hashes: &'h mut [i64],
}

impl Mixer<'_> {
    /// For each `(index, row)` pair, mixes the value at that index of `column` into that row's hash.
    fn mix(&mut self, column: &Column, indices: &[(usize, usize)]) -> Result<()> {
        match column.data_type {
            DataType::String => self.plain(column, indices, str::as_bytes),
            DataType::Binary => self.plain(column, indices, |bytes| -> &[u8] { bytes }),
            DataType::Boolean => self.plain(column, indices, |truth: bool| i32::from(truth).to_le_bytes()),
            DataType::Float => self.plain(column, indices, |float| (canonical(float) as f32).to_le_bytes()),
            DataType::Double => self.plain(column, indices, |double| canonical(double).to_le_bytes()),
            DataType::Decimal { precision: 19.., .. } => self.plain(column, indices, shortest_bytes),
            DataType::Decimal { .. } => {
                self.plain(column, indices, |unscaled: i128| (unscaled as i64).to_le_bytes())
            }
            DataType::BigInt | DataType::Timestamp | DataType::TimestampNtz => {
                self.plain(column, indices, i64::to_le_bytes)
            }
            DataType::Array(_) | DataType::Map(..) | DataType::Struct(_) => self.nested(column, indices),
            _ => self.plain(column, indices, |integer: i64| (integer as i32).to_le_bytes()),
        }
    }

    fn plain<'a, T: Input<'a>, B: AsRef<[u8]>>(
        &mut self,
        column: &'a Column,
        indices: &[(usize, usize)],
        bytes: impl Fn(T) -> B,
    ) -> Result<()> {
        let value = column.reader::<Option<T>>()?;
        for (bytes, row) in indices.iter().filter_map(|(index, row)| Some((bytes(value(*index)?), *row))) {
            let seed = self.hashes[row];
            self.hashes[row] = match self.algorithm {
                Algorithm::Murmur3 => (murmur3(bytes.as_ref(), seed as u32) as i32).into(),
                Algorithm::XxHash64 => twox_hash::XxHash64::oneshot(seed as u64, bytes.as_ref()) as i64,
            };
        }
        Ok(())
    }

    fn nested(&mut self, column: &Column, indices: &[(usize, usize)]) -> Result<()> {
        let present = indices.iter().map(|(index, row)| (column.position(*index), *row));
        let present = present.filter(|(index, _)| column.array.is_valid(*index));
        let inner: Vec<_> = if let DataType::Struct(_) = column.data_type {
            present.collect()
        } else {
            let elements = column.reader::<Range<usize>>()?;
            present.flat_map(|(index, row)| elements(index).map(move |at| (at, row))).collect()
        };
        column.children().iter().try_for_each(|child| self.mix(child, &inner))
    }
}

/// Normalizes every NaN to one bit pattern, and -0.0 to 0.0.
fn canonical(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float + 0.0 }
}

/// Java's `BigInteger.toByteArray`.
fn shortest_bytes(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}

/// Spark departs from Murmur3: it mixes each of the last few bytes as a block of its own.
fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (blocks, tail) = bytes.as_chunks();
    let words = blocks
        .iter()
        .map(|block| u32::from_le_bytes(*block))
        .chain(tail.iter().map(|byte| *byte as i8 as u32));
    let mixed = words.fold(seed, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let mut hash = mixed ^ bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
