//! Suggests keys and rules that the sample would pass. They are written commented out, because a sample proves nothing.

use std::collections::{BTreeSet, HashSet};

use super::{DraftColumn, has_word};
use crate::document::{scalar, sequence};
use crate::expr::Format;
use crate::types::DataType;

const MAX_CHOICES: usize = 8;
const MAX_KEYS: usize = 3;

/// Returns candidate keys: columns that are unique in the sample, with key-like names first.
pub(super) fn keys<'a>(columns: &'a [DraftColumn], rows: usize) -> Vec<&'a str> {
    let is_named =
        |column: &DraftColumn| has_word(column.source, &["id", "key", "code", "no", "number", "uuid"]);
    let identifies = |(index, column): &(usize, &DraftColumn)| {
        let kind = &column.guess.data_type;
        (*index == 0 || is_named(column))
            && (kind.is_integer() || matches!(kind, DataType::String | DataType::Date))
            && rows > 1
            && column.values.iter().collect::<HashSet<_>>().len() == rows
    };
    let mut keys: Vec<_> = columns.iter().enumerate().filter(identifies).map(|(_, column)| column).collect();
    keys.sort_by_key(|column| !is_named(column));
    keys.into_iter().take(MAX_KEYS).map(|column| column.target.as_str()).collect()
}

/// Returns suggested entries of `quality_rules`.
pub(super) fn rules(columns: &[DraftColumn], rows: usize) -> Vec<String> {
    let entry = |name: &str, kind: &str, params: String| {
        format!("{}: {{type: {kind}, severity: QUARANTINE, params: {{{params}}}}}", scalar(name))
    };
    let filled: Vec<_> = columns.iter().filter(|column| rows > 0 && column.values.len() == rows).collect();
    let names = sequence(filled.iter().map(|column| column.target.as_str()));
    let required = (!filled.is_empty()).then(|| entry("required", "not_null", format!("columns: {names}")));
    let own = columns.iter().filter(|column| !column.values.is_empty()).filter_map(|column| {
        let (ending, kind, params) = rule(column)?;
        Some(entry(
            &format!("{}_{ending}", column.target),
            kind,
            format!("column: {}, {params}", scalar(&column.target)),
        ))
    });
    required.into_iter().chain(own).collect()
}

/// Suggests a rule for a column: the suffix of its name, its type, and its params other than `column`.
fn rule(column: &DraftColumn) -> Option<(&'static str, &'static str, String)> {
    let values = &column.values;
    match column.guess.data_type {
        DataType::Decimal { .. } if !values.iter().any(|value| value.contains('-')) => {
            Some(("not_negative", "range", "min: 0".to_owned()))
        }
        DataType::String if column.guess.note.is_none() => {
            let formats = [Format::Email, Format::Uuid, Format::Url, Format::Ipv4];
            if let Some(format) =
                formats.into_iter().find(|format| values.iter().all(|value| format.matches(value)))
            {
                return Some(("valid", "format", format!("is: {format}")));
            }
            let choices: BTreeSet<_> = values.iter().copied().collect();
            let repeats =
                values.len() >= 5 * choices.len() && choices.iter().all(|choice| choice.len() <= 30);
            (choices.len() <= MAX_CHOICES && repeats && column.personal.is_none())
                .then(|| ("known", "in_list", format!("values: {}", sequence(choices))))
        }
        _ => None,
    }
}
