//! Infers a column's type from its values.

use super::{SampleColumn, numbers, times};
use crate::check::names::unstorable_field;
use crate::expr::quote_name;
use crate::personal;
use crate::plan::Source;
use crate::suggest::code;
use crate::text::{NumberParser, TimeParser, boolean};
use crate::types::DataType;

/// The inferred declaration of a column.
pub(super) struct Guess {
    pub data_type: DataType,
    pub format: Option<String>,
    pub transform: Option<String>,
    /// What the reader should know or decide.
    pub note: Option<String>,
}

impl Guess {
    pub fn of(data_type: DataType) -> Self {
        Self { data_type, format: None, transform: None, note: None }
    }

    /// Falls back to string, which loses no data. `note` explains why.
    pub fn text(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..Self::of(DataType::String) }
    }
}

/// Infers a column's declaration from its non-NULL `values`. `complete` means that the sample is the whole file.
pub(super) fn guess(column: &SampleColumn, values: &[&str], options: &Source, complete: bool) -> Guess {
    match &column.data_type {
        Some(nested) if unstorable_field(nested).is_some() => {
            Guess::text("Kept as JSON: Delta cannot store its field names.")
        }
        Some(known) if column.has_nanos => Guess {
            transform: Some(format!("CAST({} AS {known})", quote_name(column.name.trim()))),
            note: Some("The cast drops its nanoseconds. Declare it as string to keep them.".to_owned()),
            ..Guess::of(known.clone())
        },
        Some(known) => Guess::of(known.clone()),
        None if values.is_empty() => Guess::text("No value was seen; set its type."),
        None => numbers::guess(&column.name, values, options, complete)
            .or_else(|| is_boolean(values).then(|| Guess::of(DataType::Boolean)))
            .or_else(|| times::guess(values))
            .or_else(|| mostly_typed(&column.name, values, options))
            .unwrap_or_else(|| Guess::of(DataType::String)),
    }
}

/// For a column of mostly numbers or dates, returns string with a note on the first other value, such as the label of a
/// totals row.
fn mostly_typed(name: &str, values: &[&str], options: &Source) -> Option<Guess> {
    let mut numbers = NumberParser::new(options.decimal, options.thousands);
    let times = TimeParser::default();
    let mut fits =
        |value: &str| numbers.float::<f64>(value).is_ok_and(f64::is_finite) || times.timestamp(value).is_ok();
    let odd: Vec<_> = values.iter().filter(|value| !fits(value)).collect();
    let example = code(odd.first().filter(|_| odd.len() * 4 <= values.len())?);
    let example = match personal::reason(name, &DataType::String) {
        Some(_) => "that are no numbers or dates".to_owned(),
        None => format!("such as {example}"),
    };
    let advice = "`null_values`, `skip_footer` or `transform_expr` may let it have a type";
    Some(Guess::text(format!("Text because of a few values {example}; {advice}.")))
}

/// Whether the values are booleans. A column of only `F` or only `NO` is not, as it may hold sexes or country codes.
fn is_boolean(values: &[&str]) -> bool {
    let Ok(flags) = values.iter().map(|value| boolean(value)).collect::<Result<Vec<_>, _>>() else {
        return false;
    };
    let is_word =
        |value: &&str| ["true", "false", "yes"].iter().any(|word| value.trim().eq_ignore_ascii_case(word));
    (flags.contains(&true) && flags.contains(&false)) || values.iter().any(is_word)
}
