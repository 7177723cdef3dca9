//! Matches rows by keyed hashes of their values in some columns, without storing the values.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use ingestia_common::error::Result;
use ingestia_core::plan::{Plan, Value};
use ingestia_core::text::fold;
use ingestia_table::run_log::{Renames, canonical_text};
use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher24;

use super::fields::Fields;

/// The keyed hash of one row's values.
pub type Hash = u128;

/// A random key for SipHash-2-4.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashKey(u128);

/// Whether a match outside the value's own column is unlikely to be a coincidence. Serial numbers often match by
/// chance, so digits need a greater length.
pub fn is_distinctive(text: &str) -> bool {
    text.chars().count() >= if text.bytes().all(|byte| byte.is_ascii_digit()) { 9 } else { 6 }
}

impl HashKey {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().as_u128() ^ uuid::Uuid::new_v4().as_u128().rotate_left(32))
    }

    /// Returns a function that hashes one row's values.
    ///
    /// The hashes are stored, so the encoding must never change: each value's canonical text, followed by its length as
    /// 8 little-endian bytes, which are all ones for NULL.
    pub fn of_rows<'a>(
        self,
        arrays: &'a [ArrayRef],
        columns: &'a [usize],
    ) -> impl FnMut(usize) -> Result<Hash> + 'a {
        let mut message = Vec::new();
        move |row| {
            message.clear();
            for values in columns.iter().map(|&column| &arrays[column]) {
                let start = message.len();
                let is_valid = values.is_valid(row);
                if is_valid {
                    canonical_text(values, row, &mut message)?;
                }
                message
                    .extend(if is_valid { (message.len() - start) as u64 } else { u64::MAX }.to_le_bytes());
            }
            Ok(self.hash(&message))
        }
    }

    /// Hashes values that are given as their canonical text.
    pub fn of_texts<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> Hash {
        let parts = texts.into_iter().flat_map(|text| text.bytes().chain((text.len() as u64).to_le_bytes()));
        self.hash(&Vec::from_iter(parts))
    }

    fn hash(self, message: &[u8]) -> Hash {
        SipHasher24::new_with_key(&self.0.to_le_bytes()).hash(message).as_u128()
    }
}

/// Matches the rows whose values in `columns` have one of `hashes`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Matcher {
    pub key: HashKey,
    pub columns: Vec<String>,
    pub hashes: HashSet<Hash, foldhash::fast::RandomState>,
}

impl Matcher {
    pub fn new(key: HashKey, plan: &Plan, columns: &[usize], hashes: impl IntoIterator<Item = Hash>) -> Self {
        let columns = columns.iter().map(|&column| plan.columns[column].name.clone()).collect();
        Self { key, columns, hashes: hashes.into_iter().collect() }
    }

    /// Resolves the column names against a plan. Returns None if the plan lacks one of the columns.
    pub fn bind(&self, plan: &Plan, renames: &Renames) -> Option<BoundMatcher> {
        let position = |name: &String| {
            let is_it = |own: &String| fold(own) == fold(name);
            let renamed =
                || plan.columns.iter().position(|column| renames.names_of(column).iter().any(is_it));
            plan.columns.iter().position(|column| is_it(&column.name)).or_else(renamed)
        };
        let columns: Vec<_> = self.columns.iter().map(position).collect::<Option<_>>()?;
        // A computed column's value is in no field of the source.
        let names = |&column: &usize| {
            let column = &plan.columns[column];
            // A quarantined row may predate a rename of both the source column and the table column.
            let earlier = renames.names_of(column).into_iter().skip(1);
            let names = column.source.all().cloned().chain(earlier).filter(|_| column.value == Value::Read);
            names.map(|name| fold(&name)).collect()
        };
        Some(BoundMatcher {
            source_names: columns.iter().map(names).collect(),
            columns,
            matcher: Arc::new(self.clone()),
        })
    }

    /// Binds a matcher whose columns belong to a table's source, not to the table.
    pub fn on_source(&self) -> BoundMatcher {
        let source_names = self.columns.iter().map(|name| vec![fold(name)]).collect();
        BoundMatcher { matcher: Arc::new(self.clone()), columns: Vec::new(), source_names }
    }
}

/// A [`Matcher`] whose columns are resolved against one plan.
#[derive(Clone)]
pub struct BoundMatcher {
    pub matcher: Arc<Matcher>,
    /// The indices of the matcher's columns. Empty if the table does not have them.
    pub columns: Vec<usize>,
    /// For each of the matcher's columns, its folded names in the source.
    source_names: Vec<Vec<String>>,
}

impl BoundMatcher {
    /// Returns the matching rows. `arrays` are the plan's columns, of which only the matcher's need to hold data.
    pub fn rows_in(&self, arrays: &[ArrayRef]) -> Result<BooleanBuffer> {
        let len = arrays[0].len();
        let mut hash = self.matcher.key.of_rows(arrays, &self.columns);
        if self.columns.is_empty() {
            return Ok(BooleanBuffer::new_unset(len));
        }
        (0..len).map(|row| Ok(self.matcher.hashes.contains(&hash(row)?))).collect()
    }

    /// Whether a row lacks a typed value to match on.
    pub fn lacks_value(&self, arrays: &[ArrayRef], row: usize) -> bool {
        self.columns.is_empty() || self.columns.iter().any(|&column| arrays[column].is_null(row))
    }

    /// Whether a record matches by the text of its fields.
    pub fn is_in(&self, fields: &Fields) -> bool {
        let is_known = |hash| self.matcher.hashes.contains(&hash);
        let key = self.matcher.key;
        match &self.source_names[..] {
            [names] => {
                let misplaced = fields.misplaced_pieces().filter(|piece| is_distinctive(piece));
                fields.called(names).chain(misplaced).any(|text| is_known(key.of_texts([text])))
            }
            all => {
                let texts: Option<Vec<_>> = all.iter().map(|names| fields.called(names).next()).collect();
                texts.is_some_and(|texts| is_known(key.of_texts(texts)))
            }
        }
    }

    /// Whether a record has a text for each of the matcher's columns.
    pub fn has_all_fields(&self, fields: &Fields) -> bool {
        self.source_names.iter().all(|names| fields.called(names).next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int32Array, Int64Array, StringViewArray};

    use super::*;

    #[test]
    fn a_hash_is_fixed_by_the_key_and_the_text_of_the_values() {
        let arrays: [ArrayRef; 3] = [
            Arc::new(Int32Array::from(vec![Some(100), None])),
            Arc::new(Int64Array::from(vec![100, 0])),
            Arc::new(StringViewArray::from(vec!["100", ""])),
        ];
        let expected = SipHasher24::new_with_keys(7, 0).hash(b"100\x03\0\0\0\0\0\0\0").as_u128();
        for column in 0..arrays.len() {
            assert_eq!(HashKey(7).of_rows(&arrays, &[column])(0).unwrap(), expected);
        }
        assert_eq!(HashKey(7).of_texts(["100"]), expected);
        assert_ne!(HashKey(8).of_texts(["100"]), expected);
        assert_ne!(
            HashKey(7).of_rows(&arrays, &[0])(1).unwrap(),
            HashKey(7).of_rows(&arrays, &[2])(1).unwrap()
        );
    }
}
