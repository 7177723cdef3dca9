//! The decoded records of a part, before the dictionary's columns are computed from them.

use std::ops::Range;
use std::sync::Arc;

use ingestia_common::cast::{CastResult, Reasons};
use ingestia_core::text::Kind;
use ingestia_core::types::DataType;

/// The decoded records of one part.
pub struct Rows {
    pub lines: Vec<i64>,
    /// One entry for each of the projection's reads. None if the file has no such column.
    pub values: Vec<Option<Values>>,
    /// The malformed rows, with the reasons. They are NULL in all `values`.
    pub malformed: Reasons,
    /// Columns that match no input and appear only in the records, not in a header.
    pub extra: Vec<String>,
    /// For each input, whether some record had it. None if the header already showed that, or no record could be read.
    pub seen: Option<Vec<bool>>,
    pub source_records: Arc<dyn SourceRecords>,
}

/// One column of a part, cast to the requested type.
pub struct Values {
    pub converted: CastResult,
    pub data_type: DataType,
    /// For JSON or sheet values that are read as text, the kind of each value in its record. Otherwise empty.
    pub kinds: Vec<Kind>,
    /// The source text of each value that failed the cast.
    pub invalid_values: Vec<Option<String>>,
}

/// The records of a part as the source sent them.
pub trait SourceRecords: Send + Sync {
    /// Returns each column's name, and its value as JSON.
    fn members(&self, row: usize) -> Vec<(String, String)>;

    /// Returns the whole row, if it is already a JSON object in the quarantine's format.
    fn whole(&self, _row: usize) -> Option<&str> {
        None
    }

    /// Whether the format gives each column a type.
    fn is_typed(&self) -> bool {
        false
    }
}

impl Rows {
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let values = self.values.iter().map(|values| values.as_ref().map(|values| values.slice(&rows)));
        Self {
            lines: self.lines[rows.clone()].to_vec(),
            values: values.collect(),
            malformed: within(&self.malformed, &rows).map(|(_, entry)| entry).collect(),
            extra: self.extra.clone(),
            seen: self.seen.clone(),
            source_records: Arc::new(Tail(self.source_records.clone(), rows.start)),
        }
    }
}

impl Values {
    fn slice(&self, rows: &Range<usize>) -> Self {
        let CastResult { array, errors, marks, undeclared } = &self.converted;
        let (invalid_values, errors) =
            within(errors, rows).map(|(at, error)| (self.invalid_values[at].clone(), error)).unzip();
        let array = array.slice(rows.start, rows.len());
        Self {
            converted: CastResult { array, errors, marks: *marks, undeclared: undeclared.clone() },
            data_type: self.data_type.clone(),
            kinds: self.kinds.get(rows.clone()).unwrap_or_default().to_vec(),
            invalid_values,
        }
    }
}

/// Returns the entries of some rows, renumbered from the first of those rows, each with its index in `entries`.
fn within<T: Clone>(entries: &[(u32, T)], rows: &Range<usize>) -> impl Iterator<Item = (usize, (u32, T))> {
    let own = entries.iter().enumerate().filter(|(_, (row, _))| rows.contains(&(*row as usize)));
    own.map(|(at, (row, entry))| (at, (row - rows.start as u32, entry.clone())))
}

/// Records from some row on.
struct Tail(Arc<dyn SourceRecords>, usize);

impl SourceRecords for Tail {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        self.0.members(self.1 + row)
    }

    fn whole(&self, row: usize) -> Option<&str> {
        self.0.whole(self.1 + row)
    }

    fn is_typed(&self) -> bool {
        self.0.is_typed()
    }
}
