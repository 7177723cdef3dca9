//! Casts stored values to a new type. This is stricter than parsing a source: no value may change.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::compute::SortOptions;
use ingestia_common::cast::{ParseOptions, Reasons, from_array, text};
use ingestia_common::error::Result;
use ingestia_core::types::DataType;

/// Returns the cast array, and the rows whose value would be lost or altered.
///
/// Text is parsed with the column's own `parse_options`, so that stored and incoming values agree.
pub fn retype(
    old: &ArrayRef,
    from: &DataType,
    to: &DataType,
    parse_options: &ParseOptions,
) -> Result<(ArrayRef, Reasons)> {
    let converted = from_array(old, to, parse_options)?;
    let mut cast_errors = converted.reasons(to);
    let new = converted.array;
    // A source file must use one decimal mark throughout, but a table holds the rows of many files.
    if converted.marks.decimal_comma && *from == DataType::String {
        let reason: Arc<str> = "may have a decimal comma, which takes `source.decimal`".into();
        let has_comma = |&row: &usize| old.is_valid(row) && old.as_string_view().value(row).contains(',');
        cast_errors.extend((0..old.len()).filter(has_comma).map(|row| (row as u32, reason.clone())));
    }
    let rows = (0..old.len()).filter(|&row| old.is_valid(row));
    let altered: Vec<_> = if *from == DataType::String {
        // One value has many text forms, so text does not have to survive a round trip.
        let is_float = matches!(to, DataType::Float | DataType::Double);
        let is_number = is_float || to.is_integer() || matches!(to, DataType::Decimal { .. });
        let is_altered = |written: &str, read: String| {
            (is_number && is_code(written))
                || (is_float && significant_digits(written) != significant_digits(&read))
        };
        rows.filter(|&row| {
            text(&new, row).is_none_or(|read| is_altered(old.as_string_view().value(row), read))
        })
        .collect()
    } else {
        let back = from_array(
            &new,
            from,
            &if *to == DataType::String { ParseOptions::default() } else { parse_options.clone() },
        )?;
        let same = make_comparator(old, &back.array, SortOptions::default())?;
        rows.filter(|&row| same(row, row).is_ne()).collect()
    };
    let reason: Arc<str> = format!("would not stay the same as {to}").into();
    cast_errors.extend(altered.into_iter().map(|row| (row as u32, reason.clone())));
    cast_errors.sort_by_key(|(row, _)| *row);
    cast_errors.dedup_by_key(|(row, _)| *row);
    Ok((new, cast_errors))
}

/// Whether the text is a code such as 007 or +4712345, whose leading zero or plus sign is part of the value.
fn is_code(text: &str) -> bool {
    matches!(text.trim().trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.chars().take_while(|letter| !matches!(letter, 'e' | 'E'));
    String::from_iter(mantissa.filter(char::is_ascii_digit)).trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array, StringViewArray};

    use super::*;

    fn errors(old: impl Array + 'static, from: DataType, to: DataType) -> Vec<u32> {
        retype(&(Arc::new(old) as ArrayRef), &from, &to, &ParseOptions::default())
            .unwrap()
            .1
            .into_iter()
            .map(|(row, _)| row)
            .collect()
    }

    #[test]
    fn a_value_that_would_change_stands_in_the_way() {
        let texts = StringViewArray::from(vec![Some("7"), Some("007"), Some(""), None, Some("x"), Some("0")]);
        assert_eq!(errors(texts, DataType::String, DataType::Int), [1, 2, 4]);
        assert_eq!(errors(Int64Array::from(vec![1, 1 << 40]), DataType::BigInt, DataType::Int), [1]);
        assert_eq!(errors(Int64Array::from(vec![1, (1 << 53) + 1]), DataType::BigInt, DataType::Double), [1]);
        let texts = StringViewArray::from(vec!["0.50", "0.123456789123", "1e3", "+47", "-007"]);
        assert_eq!(errors(texts, DataType::String, DataType::Float), [1, 3, 4]);
        let decimal = DataType::Decimal { precision: 20, scale: 2 };
        assert_eq!(errors(Float64Array::from(vec![0.25, 0.1 + 0.2]), DataType::Double, decimal), [1]);
    }
}
