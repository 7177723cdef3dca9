//! The decoded records of a part, before the dictionary's columns are computed from them.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take;
use ingestia_common::cast::{CastResult, Reasons};
use ingestia_common::error::Result;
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
#[derive(Clone)]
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
    /// Returns some of the rows, given in ascending order.
    pub fn select(&self, rows: Vec<u32>) -> Result<Self> {
        let values =
            self.values.iter().map(|values| values.as_ref().map(|values| values.select(&rows)).transpose());
        Ok(Self {
            lines: rows.iter().map(|&row| self.lines[row as usize]).collect(),
            values: values.collect::<Result<_>>()?,
            malformed: among(&self.malformed, &rows).map(|(_, entry)| entry).collect(),
            extra: self.extra.clone(),
            seen: self.seen.clone(),
            source_records: Arc::new(SelectedRecords(self.source_records.clone(), rows)),
        })
    }
}

impl Values {
    fn select(&self, rows: &[u32]) -> Result<Self> {
        let CastResult { array, errors, marks, undeclared } = &self.converted;
        let (invalid_values, errors) =
            among(errors, rows).map(|(at, error)| (self.invalid_values[at].clone(), error)).unzip();
        let array = match rows {
            [first, .., last] if (last - first) as usize + 1 == rows.len() => {
                array.slice(*first as usize, rows.len())
            }
            _ => take(array, &UInt32Array::from(rows.to_vec()), None)?,
        };
        Ok(Self {
            converted: CastResult { array, errors, marks: *marks, undeclared: undeclared.clone() },
            data_type: self.data_type.clone(),
            kinds: rows.iter().map_while(|&row| self.kinds.get(row as usize).copied()).collect(),
            invalid_values,
        })
    }
}

/// Returns the entries of some rows, renumbered among those rows, each with its index in `entries`.
fn among<T: Clone>(entries: &[(u32, T)], rows: &[u32]) -> impl Iterator<Item = (usize, (u32, T))> {
    let own = |(at, (row, entry)): (usize, &(u32, T))| {
        Some((at, (rows.binary_search(row).ok()? as u32, entry.clone())))
    };
    entries.iter().enumerate().filter_map(own)
}

struct SelectedRecords(Arc<dyn SourceRecords>, Vec<u32>);

impl SourceRecords for SelectedRecords {
    fn members(&self, row: usize) -> Vec<(String, String)> {
        self.0.members(self.1[row] as usize)
    }

    fn whole(&self, row: usize) -> Option<&str> {
        self.0.whole(self.1[row] as usize)
    }

    fn is_typed(&self) -> bool {
        self.0.is_typed()
    }
}
