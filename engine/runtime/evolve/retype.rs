//! Gives stored values a new type, which is stricter than reading: nothing about them may change.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::SortOptions;
use ingestia_core::types::DataType;

use crate::convert;
use crate::error::Result;

/// The rows whose value would be lost or altered, in order, each with the reason.
type Misfits = Vec<(u32, Arc<str>)>;

pub(crate) fn retype(old: &ArrayRef, from: &DataType, to: &DataType) -> Result<(ArrayRef, Misfits)> {
    let (new, mut misfits) = convert::array(old, to)?;
    let rows = (0..old.len()).filter(|&row| old.is_valid(row));
    let altered: Vec<_> = if *from == DataType::String {
        // Text has many spellings of one value. But in a code such as 007 the zeros are part of it.
        let is_number =
            to.is_integer() || matches!(to, DataType::Float | DataType::Double | DataType::Decimal { .. });
        let is_code =
            |row| matches!(old.as_string_view().value(row).trim().as_bytes(), [b'0', b'0'..=b'9', ..]);
        rows.filter(|&row| new.is_null(row) || (is_number && is_code(row))).collect()
    } else {
        let same = make_comparator(old, &convert::array(&new, from)?.0, SortOptions::default())?;
        rows.filter(|&row| same(row, row).is_ne()).collect()
    };
    let reason: Arc<str> = format!("would not stay the same as {to}").into();
    misfits.extend(altered.into_iter().map(|row| (row as u32, reason.clone())));
    misfits.sort_by_key(|(row, _)| *row);
    misfits.dedup_by_key(|(row, _)| *row);
    Ok((new, misfits))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array, StringViewArray};

    use super::*;

    fn misfits(old: impl Array + 'static, from: DataType, to: DataType) -> Vec<u32> {
        retype(&(Arc::new(old) as ArrayRef), &from, &to).unwrap().1.into_iter().map(|(row, _)| row).collect()
    }

    #[test]
    fn a_value_that_would_change_stands_in_the_way() {
        let texts = StringViewArray::from(vec![Some("7"), Some("007"), Some(""), None, Some("x"), Some("0")]);
        assert_eq!(misfits(texts, DataType::String, DataType::Int), [1, 2, 4]);
        assert_eq!(misfits(Int64Array::from(vec![1, 1 << 40]), DataType::BigInt, DataType::Int), [1]);
        assert_eq!(
            misfits(Int64Array::from(vec![1, (1 << 53) + 1]), DataType::BigInt, DataType::Double),
            [1]
        );
        let decimal = DataType::Decimal { precision: 20, scale: 2 };
        assert_eq!(misfits(Float64Array::from(vec![0.25, 0.1 + 0.2]), DataType::Double, decimal), [1]);
    }
}
