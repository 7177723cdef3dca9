//! Drafts a dictionary from the first rows of a file.
//!
//! This is the only place that infers anything, and a person reviews the result before it is used. Types are tested
//! with the parsers that a run uses, so the draft loads the rows that it was made from. If values are ambiguous, the
//! column stays a string, and a comment says how to resolve the ambiguity.

mod dialect;
mod infer;
mod numbers;
mod offers;
mod render;
mod times;

use std::collections::HashSet;

use self::infer::Guess;
use crate::check::names;
use crate::personal;
use crate::plan::Source;
use crate::text::fold;
use crate::types::DataType;

/// The first rows of a source's files.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// What a dictionary must declare to read the file, such as its encoding or sheet.
    pub options: Source,
    pub columns: Vec<SampleColumn>,
    /// Whether these are all of the file's rows.
    pub complete: bool,
    /// Notes on what the options leave out.
    pub notes: Vec<String>,
}

/// One column of a [`Sample`].
#[derive(Debug, Clone)]
pub struct SampleColumn {
    pub name: String,
    /// Known when the file itself is typed.
    pub data_type: Option<DataType>,
    /// One for each row. None is NULL.
    pub values: Vec<Option<String>>,
    /// Whether some file lacks it.
    pub is_optional: bool,
    /// Whether some value is more precise than a timestamp's microseconds.
    pub has_nanos: bool,
}

impl SampleColumn {
    pub fn new(name: String, values: Vec<Option<String>>) -> Self {
        Self { name, data_type: None, values, is_optional: false, has_nanos: false }
    }
}

/// A column of the draft.
struct DraftColumn<'a> {
    source: &'a str,
    target: String,
    /// The values that are not NULL.
    values: Vec<&'a str>,
    guess: Guess,
    is_optional: bool,
    /// Why it is sensitive. The draft then shows none of its values.
    personal: Option<String>,
}

/// Returns a commented dictionary that loads `sample`'s source. The table is called `name`, adjusted if that is not a
/// valid folder name.
pub fn dictionary(name: &str, sample: &Sample) -> String {
    let options = dialect::infer_options(sample);
    // Columns bind by name, so a column with an empty or duplicate name cannot be read.
    let mut seen = HashSet::from([String::new()]);
    let names = sample.columns.iter().map(|column| fold(&column.name));
    let shared: HashSet<_> = names.filter(|name| !seen.insert(name.clone())).collect();
    let (usable, left_out): (Vec<_>, Vec<_>) =
        sample.columns.iter().partition(|column| !shared.contains(&fold(&column.name)));
    let targets = target_names(&usable);
    let columns: Vec<_> = (usable.into_iter().zip(targets))
        .map(|(column, target)| {
            let values = dialect::present(column, &options.null_values);
            let guess = infer::guess(column, &values, &options, sample.complete);
            let personal = personal::reason(&column.name, &guess.data_type);
            DraftColumn {
                source: column.name.trim(),
                target,
                values,
                guess,
                is_optional: column.is_optional,
                personal,
            }
        })
        .collect();
    let name = if names::folder_problem(name).is_some() { names::tidy(name) } else { name.to_owned() };
    render::Page { name: &name, sample, options: &options, columns: &columns, left_out: &left_out }.render()
}

/// Returns the table's column names. A valid source name is kept, and any other is normalized to one that no source
/// column has.
fn target_names(columns: &[&SampleColumn]) -> Vec<String> {
    let mut taken: HashSet<_> = columns.iter().map(|column| fold(&column.name)).collect();
    let name = |column: &&SampleColumn| {
        let own = column.name.trim();
        if own.chars().all(|c| c.is_alphanumeric() || c == '_') && names::column_problem(own).is_none() {
            return own.to_owned();
        }
        let tidy = names::tidy(&column.name);
        let numbered = (2..).map(|number| format!("{tidy}_{number}"));
        [tidy.clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or(tidy)
    };
    columns.iter().map(name).collect()
}

/// Whether a column's name has one of these words, as `unitPrice` and `Unit Price` have `price`.
fn has_word(name: &str, words: &[&str]) -> bool {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    names::tidy(&spaced).split('_').any(|word| words.contains(&word))
}

#[cfg(test)]
mod tests;
