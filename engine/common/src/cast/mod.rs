//! Strict casts from text cells and Arrow arrays to a declared column type.
//!
//! [`from_cells`] and [`Builder`] parse the cells of text formats, and [`from_array`] casts Arrow arrays. Both follow
//! the column's [`ParseOptions`] and return a [`CastResult`], in which a value that does not fit is NULL and has a cast
//! error.

mod arrays;
mod arrow_types;
mod cells;
mod failure;
mod natural_type;
mod nested;
mod scalars;
mod show;
mod strings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::ArrayRef;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::pattern::Pattern;
use ingestia_core::plan::{Column, Source};
use ingestia_core::text::{CastError, DecimalMarks, NumberParser, TimeParser, Zone};
use ingestia_core::types::DataType;

pub use self::arrays::from_array;
pub use self::arrow_types::to_arrow;
pub use self::cells::{Builder, from_cells};
pub use self::failure::{RowError, RowErrorKind};
pub use self::natural_type::natural_type;
pub use self::show::{float, json, text};
use crate::error::{Error, Result};

/// The invalid rows in ascending order, each with its reason.
pub type Reasons = Vec<(u32, Arc<str>)>;

/// Options for parsing a column's text. The default accepts only unambiguous text, and loses nothing.
#[derive(Debug, Clone, Default)]
pub struct ParseOptions {
    pub numbers: NumberParser,
    pub times: TimeParser,
    /// The texts that mean NULL. This is set only for values that come directly from a source.
    ///
    /// When it is set, empty text is also NULL in a column that is not a string, and a struct's undeclared fields are
    /// ignored like undeclared columns.
    pub null_values: Option<Vec<String>>,
    /// Whether nanoseconds are truncated instead of refused. This is set for a value that is only cast, since the cast
    /// asks for the precision of a timestamp.
    pub drops_nanos: bool,
}

impl ParseOptions {
    /// Returns the options that the dictionary declares for a column.
    pub fn of(column: &Column, source: &Source) -> Result<Self> {
        let invalid = |what: String| Error::usage(Diagnostic::error(Code::InvalidValue, what));
        let pattern = column.format.as_deref().map(Pattern::strict).transpose();
        let zone = (source.timezone.as_deref())
            .map(|name| Zone::parse(name).ok_or_else(|| invalid(format!("unknown time zone `{name}`"))));
        Ok(Self {
            numbers: NumberParser::new(source.decimal, source.thousands),
            times: TimeParser {
                pattern: pattern.map_err(|error| invalid(error.to_string()))?,
                zone: zone.transpose()?,
            },
            ..Self::default()
        })
    }
}

/// An array of the declared type, with the errors from casting it.
#[derive(Debug, Clone)]
pub struct CastResult {
    pub array: ArrayRef,
    /// The cast errors in row order, at most one for each row. These rows are NULL in `array`.
    pub errors: Vec<(u32, CastError)>,
    pub marks: DecimalMarks,
    /// The dotted paths of the undeclared struct fields that were ignored.
    pub undeclared: Vec<String>,
}

impl CastResult {
    pub fn without_errors(array: ArrayRef) -> Self {
        Self { array, errors: Vec::new(), marks: DecimalMarks::default(), undeclared: Vec::new() }
    }

    /// Returns a message for each cast error. Rows with the same error share one string.
    pub fn reasons(&self, to: &DataType) -> Reasons {
        let mut texts = foldhash::HashMap::<CastError, Arc<str>>::default();
        (self.errors.iter())
            .map(|&(row, error)| (row, texts.entry(error).or_insert_with(|| error.reason(to).into()).clone()))
            .collect()
    }
}

/// Casts an array of any Arrow type with the default options. Values that do not fit become NULL, and are listed.
pub fn array(values: &ArrayRef, to: &DataType) -> Result<(ArrayRef, Reasons)> {
    let converted = from_array(values, to, &ParseOptions::default())?;
    let reasons = converted.reasons(to);
    Ok((converted.array, reasons))
}
