//! The one strict conversion: cells and Arrow values become a declared type, or a misfit.

mod arrays;
mod arrow_types;
mod cells;
mod fault;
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
use ingestia_core::text::{Marks, Misfit, Numbers, Times, Zone};
use ingestia_core::types::DataType;

pub use self::arrays::from_array;
pub use self::arrow_types::to_arrow;
pub use self::cells::{Builder, from_cells};
pub use self::fault::{RowError, RowErrorKind};
pub use self::natural_type::held_type;
pub use self::show::{float, json, text};
use crate::error::{Error, Result};

/// Rows that are invalid, in order, each with the reason.
pub type Reasons = Vec<(u32, Arc<str>)>;

/// How a column's text is to be read. The default takes only what has one reading, and loses nothing.
#[derive(Debug, Clone, Default)]
pub struct ParseOptions {
    pub numbers: Numbers,
    pub times: Times,
    /// Set for a source's own values: these texts are NULL, and so is empty text in a column that is
    /// not a string. A struct's undeclared fields are then passed over, as undeclared columns are.
    pub null_values: Option<Vec<String>>,
    /// Set for a value that is only cast, which asks for what a timestamp keeps of it.
    pub drops_nanos: bool,
}

impl ParseOptions {
    /// As the dictionary declares it for this column.
    pub fn of(column: &Column, source: &Source) -> Result<Self> {
        let invalid = |what: String| Error::usage(Diagnostic::error(Code::InvalidValue, what));
        let pattern = column.format.as_deref().map(Pattern::strict).transpose();
        let zone = (source.timezone.as_deref())
            .map(|name| Zone::parse(name).ok_or_else(|| invalid(format!("unknown time zone `{name}`"))));
        Ok(Self {
            numbers: Numbers::new(source.decimal, source.thousands),
            times: Times {
                pattern: pattern.map_err(|error| invalid(error.to_string()))?,
                zone: zone.transpose()?,
            },
            ..Self::default()
        })
    }
}

/// A column of the declared type.
#[derive(Debug, Clone)]
pub struct CastResult {
    pub array: ArrayRef,
    /// In order, each row once. They are NULL in the array.
    pub misfits: Vec<(u32, Misfit)>,
    pub marks: Marks,
    /// The dotted paths of struct fields that were passed over.
    pub undeclared: Vec<String>,
}

impl CastResult {
    pub fn whole(array: ArrayRef) -> Self {
        Self { array, misfits: Vec::new(), marks: Marks::default(), undeclared: Vec::new() }
    }

    /// The misfits in words. Rows that fail alike share one text.
    pub fn reasons(&self, to: &DataType) -> Reasons {
        let mut texts = foldhash::HashMap::<Misfit, Arc<str>>::default();
        (self.misfits.iter())
            .map(|&(row, misfit)| {
                (row, texts.entry(misfit).or_insert_with(|| misfit.reason(to).into()).clone())
            })
            .collect()
    }
}

/// Converts values of any Arrow type with the default options. Those that do not fit become NULL,
/// and are listed.
pub fn array(values: &ArrayRef, to: &DataType) -> Result<(ArrayRef, Reasons)> {
    let converted = from_array(values, to, &ParseOptions::default())?;
    let reasons = converted.reasons(to);
    Ok((converted.array, reasons))
}
