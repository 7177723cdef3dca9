//! Infers the options that apply to a whole file: its NULL markers, and its decimal and thousands separators.

use super::{Sample, SampleColumn, infer, numbers};
use crate::plan::Source;
use crate::text::NumberParser;
use crate::types::DataType;

const NULL_WORDS: [&str; 13] =
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "None", "NaN", "nan", "NaT", "-", "?"];

/// Returns the sample's options, plus those inferred from its values.
pub(super) fn infer_options(sample: &Sample) -> Source {
    let mut options = sample.options.clone();
    let untyped: Vec<_> = sample.columns.iter().filter(|column| column.data_type.is_none()).collect();
    let plain: Vec<_> = untyped.iter().map(|column| present(column, &NULL_WORDS)).collect();
    if options.decimal.is_none() && options.thousands.is_none() {
        (options.decimal, options.thousands) = marks(&plain);
    }
    // A word is a NULL marker if a column would have a type other than string without it.
    for (column, values) in untyped.iter().zip(&plain) {
        let holds = |word: &&str| column.values.iter().flatten().any(|value| value == word);
        let words: Vec<_> = NULL_WORDS.into_iter().filter(holds).map(str::to_owned).collect();
        if !words.is_empty() && infer::guess(column, values, &options, true).data_type != DataType::String {
            options.null_values.extend(words);
        }
    }
    options.null_values.sort();
    options.null_values.dedup();
    options
}

/// A column's values, without those that are NULL or empty.
pub(super) fn present<'a>(column: &'a SampleColumn, nulls: &[impl AsRef<str>]) -> Vec<&'a str> {
    let values = column.values.iter().flatten().map(String::as_str);
    values.filter(|value| !value.is_empty() && nulls.iter().all(|null| null.as_ref() != *value)).collect()
}

/// Returns the decimal and thousands separators, if some numbers have a comma and all columns agree on its meaning.
fn marks(columns: &[Vec<&str>]) -> (Option<char>, Option<char>) {
    let readings = [(Some(','), Some('.')), (None, Some(','))];
    let fitting = |values: &Vec<&str>| {
        let fits = |(decimal, thousands)| {
            let mut reader = NumberParser::new(decimal, thousands);
            values.iter().all(|value| numbers::scale(&mut reader, &numbers::bare(value)).is_some())
        };
        (readings.map(fits), values.iter().any(|value| value.contains(',')))
    };
    let numeric: Vec<_> = columns.iter().map(fitting).filter(|(fits, _)| fits.contains(&true)).collect();
    match [0, 1].map(|reading| numeric.iter().all(|(fits, _)| fits[reading])) {
        _ if !numeric.iter().any(|(_, has_comma)| *has_comma) => (None, None),
        [true, false] => readings[0],
        [false, true] => readings[1],
        _ => (None, None),
    }
}
