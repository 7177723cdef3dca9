//! A column's type, from its values.

use super::{SampleColumn, numbers, times};
use crate::check::names::unstorable_field;
use crate::expr::quote_name;
use crate::personal;
use crate::plan::Source;
use crate::suggest::code;
use crate::text::{Numbers, Times, boolean};
use crate::types::DataType;

/// How a column is best declared.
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

    /// Text, which loses nothing, and why it is no more than that.
    pub fn text(note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..Self::of(DataType::String) }
    }
}

/// `values` are the column's, without the NULLs. `complete` says that the file has no others.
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
            .or_else(|| nearly(&column.name, values, options))
            .unwrap_or_else(|| Guess::of(DataType::String)),
    }
}

/// Names the value that keeps a column of numbers or dates text, such as the label of a row of totals.
fn nearly(name: &str, values: &[&str], options: &Source) -> Option<Guess> {
    let (mut numbers, times) = (Numbers::new(options.decimal, options.thousands), Times::default());
    let mut fits =
        |value: &str| numbers.float::<f64>(value).is_ok_and(f64::is_finite) || times.timestamp(value).is_ok();
    let odd: Vec<_> = values.iter().filter(|value| !fits(value)).collect();
    let example = code(odd.first().filter(|_| odd.len() * 4 <= values.len())?);
    let example = match personal::reason(name, &DataType::String) {
        Some(_) => "that are no numbers or dates".to_owned(),
        None => format!("such as {example}"),
    };
    let cure = "`null_values`, `skip_footer` or `transform_expr` may let it have a type";
    Some(Guess::text(format!("Text because of a few values {example}; {cure}.")))
}

/// A column of only `F` or only `NO` is as likely to hold sexes or countries.
fn is_boolean(values: &[&str]) -> bool {
    let Ok(flags) = values.iter().map(|value| boolean(value)).collect::<Result<Vec<_>, _>>() else {
        return false;
    };
    let is_word =
        |value: &&str| ["true", "false", "yes"].iter().any(|word| value.trim().eq_ignore_ascii_case(word));
    (flags.contains(&true) && flags.contains(&false)) || values.iter().any(is_word)
}
