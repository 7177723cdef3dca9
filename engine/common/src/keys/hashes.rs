//! Hashes of whole rows, which are computed column by column.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::{normalize_floats, sortable};
use crate::error::Result;

/// Returns a 128-bit hash of each row, so that rows can be compared without being kept.
pub fn row_hashes(columns: &[ArrayRef]) -> Result<Vec<u128>> {
    let mut hashes = vec![0_u128; columns.first().map_or(0, |column| column.len())];
    for column in columns {
        // The hash so far comes first, then the value's length, then the value or, if that is long, its hash.
        let mut mix = |row: usize, value: Option<&[u8]>| {
            let mut message = [0; 40];
            message[..16].copy_from_slice(&hashes[row].to_le_bytes());
            message[16..24]
                .copy_from_slice(&value.map_or(u64::MAX, |value| value.len() as u64).to_le_bytes());
            match value.unwrap_or_default() {
                short if short.len() <= 16 => message[24..][..short.len()].copy_from_slice(short),
                long => message[24..].copy_from_slice(&xxh3_128(long).to_le_bytes()),
            }
            hashes[row] = xxh3_128(&message);
        };
        if !each_value(column, &mut mix) {
            sortable(std::slice::from_ref(column))?
                .iter()
                .enumerate()
                .for_each(|(row, value)| mix(row, Some(value.data())));
        }
    }
    Ok(hashes)
}

/// Returns a 64-bit hash of each row's key, or None unless all columns are texts, numbers or times.
///
/// The hashes are stored, so they must never change: XXH3 of each value's bytes, seeded with the hash so far. A NULL is
/// left out.
pub fn stable_hashes(columns: &[ArrayRef]) -> Option<Vec<u64>> {
    let mut hashes = vec![0; columns.first()?.len()];
    let mut mix = |row: usize, value: Option<&[u8]>| {
        value.into_iter().for_each(|value| hashes[row] = xxh3_64_with_seed(value, hashes[row]));
    };
    columns.iter().all(|column| each_value(&normalize_floats(column), &mut mix)).then_some(hashes)
}

/// Visits the bytes of each value. Returns false if the type has no such bytes.
#[inline(always)]
fn each_value(column: &ArrayRef, visit: &mut impl FnMut(usize, Option<&[u8]>)) -> bool {
    #[inline(always)]
    fn fixed<const WIDTH: usize>(column: &ArrayRef, visit: &mut impl FnMut(usize, Option<&[u8]>)) {
        let data = column.to_data();
        let (values, _) =
            data.buffers()[0][data.offset() * WIDTH..][..data.len() * WIDTH].as_chunks::<WIDTH>();
        values.iter().enumerate().for_each(|(row, value)| visit(row, data.is_valid(row).then_some(value)));
    }
    match (column.data_type(), column.data_type().primitive_width()) {
        (DataType::Utf8View, _) => {
            column
                .as_string_view()
                .iter()
                .enumerate()
                .for_each(|(row, text)| visit(row, text.map(str::as_bytes)));
        }
        (_, Some(1)) => fixed::<1>(column, visit),
        (_, Some(2)) => fixed::<2>(column, visit),
        (_, Some(4)) => fixed::<4>(column, visit),
        (_, Some(8)) => fixed::<8>(column, visit),
        (_, Some(16)) => fixed::<16>(column, visit),
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Arc;

    use arrow::array::{BooleanArray, Float64Array, Int32Array, StringViewArray};

    use super::*;
    use crate::keys::Keys;

    #[test]
    fn rows_get_equal_hashes_and_keys_exactly_if_they_are_equal() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut text =
            || random.choice([0, 1, 16, 17, 29, 30, 31, 99]).filter(|&n| n < 99).map(|n| "\0".repeat(n));
        let texts = Vec::from_iter((0..4000).map(|_| (text(), text())));
        let rest = |row: usize| ([None, Some(0), Some(1)][row % 3], [None, Some(true)][row % 2]);
        let columns: [ArrayRef; 4] = [
            Arc::new(StringViewArray::from_iter(texts.iter().map(|(first, _)| first.as_deref()))),
            Arc::new(StringViewArray::from_iter(texts.iter().map(|(_, second)| second.as_deref()))),
            Arc::new(Int32Array::from_iter((0..4000).map(|row| rest(row).0))),
            Arc::new(BooleanArray::from_iter((0..4000).map(|row| rest(row).1))),
        ];
        for width in [1, 4] {
            let model = |row: usize| (&texts[row].0, (width > 1).then(|| (&texts[row].1, rest(row))));
            let (hashes, keys) =
                (row_hashes(&columns[..width]).unwrap(), Keys::new(&columns[..width]).unwrap());
            let distinct = HashSet::<_>::from_iter((0..4000).map(model)).len();
            assert_eq!(
                HashSet::<_>::from_iter((0..4000).map(|row| (model(row), hashes[row], keys.get(row)))).len(),
                distinct
            );
            assert_eq!(HashSet::<_>::from_iter(&hashes).len(), distinct);
            assert_eq!(HashSet::<_>::from_iter((0..4000).map(|row| keys.get(row))).len(), distinct);
        }
    }

    #[test]
    fn a_stable_hash_is_fixed_by_the_bytes_of_the_values() {
        let columns: [ArrayRef; 2] =
            [Arc::new(StringViewArray::from(vec!["a", "a"])), Arc::new(Float64Array::from(vec![0.0, -0.0]))];
        let expected = xxh3_64_with_seed(&[0; 8], xxh3_64_with_seed(b"a", 0));
        assert_eq!(stable_hashes(&columns), Some(vec![expected; 2]));
    }
}
