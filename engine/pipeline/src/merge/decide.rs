//! Decides each row's outcome from keys and versions alone.
//!
//! A key's rows are applied in source order, as if each file were a run of its own. So files produce the same table
//! whether they are loaded together or one by one.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, DynComparator, make_comparator, new_empty_array};
use arrow::compute::{SortOptions, concat};
use arrow::datatypes::DataType;
use ingestia_common::error::Result;

use super::observed::InputObservations;

/// An index into [`Versions::values`]. An incoming row's version has the same index as the row has in its bucket.
pub(super) type Version = u32;

/// Every version that the merge compares: incoming, deleted and stored versions, and the times of snapshots.
pub(super) struct Versions {
    pub values: ArrayRef,
    /// None without a version column: then all rows tie, and the later one wins.
    compare: Option<DynComparator>,
}

impl Versions {
    pub fn cmp(&self, a: Version, b: Version) -> Ordering {
        self.compare.as_ref().map_or(Ordering::Equal, |compare| compare(a as usize, b as usize))
    }

    pub fn max(&self, all: impl IntoIterator<Item = Version>) -> Option<Version> {
        all.into_iter().max_by(|&a, &b| self.cmp(a, b))
    }
}

#[derive(Clone, Copy)]
pub(super) struct StoredRow {
    pub address: u64,
    pub version: Version,
    /// scd2's `_valid_from`.
    pub start: Version,
    /// scd2's `_valid_to`.
    pub end: Option<Version>,
    /// See [`crate::context::Mirror::runs_in_doubt`].
    pub is_in_doubt: bool,
}

/// One change to a key. An upsert or a delete holds the index of its incoming row.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Upsert(u32),
    Delete(u32),
    /// The input at this index is a snapshot that lacks the key. In scd2, the key is closed at the given version.
    Missing(usize, Option<Version>),
}

impl Event {
    pub fn row(&self) -> Option<u32> {
        match *self {
            Self::Upsert(row) | Self::Delete(row) => Some(row),
            Self::Missing(..) => None,
        }
    }
}

/// One key's stored rows and tombstones, and the run's events for it in source order.
pub(super) struct Key<'a> {
    pub stored: &'a [StoredRow],
    pub tombstones: &'a [Version],
    pub events: &'a [Event],
    /// Whether the events are all the rows that a database now has for the key, so that no stored row outranks them.
    pub is_present_state: bool,
}

/// The outcome of an incoming row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowAction {
    /// Not an accepted row.
    None,
    Superseded,
    Inserted,
    Updated,
    Unchanged,
    Deleted,
}

impl RowAction {
    pub const ALL: [Self; 6] =
        [Self::None, Self::Superseded, Self::Inserted, Self::Updated, Self::Unchanged, Self::Deleted];
}

/// The change to one stored row.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    pub address: u64,
    pub action: EditAction,
    /// The row's new `_valid_to`, if that changes and the row stays.
    pub new_end: Option<Option<Version>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EditAction {
    Keep,
    Remove,
    /// Replace by this incoming row, unless their values turn out to be equal.
    Replace(u32),
}

impl EditAction {
    pub fn replacement(self) -> Option<u32> {
        match self {
            Self::Replace(by) => Some(by),
            Self::Keep | Self::Remove => None,
        }
    }
}

/// The decisions for one bucket of keys.
pub(super) struct Decisions {
    pub versions: Versions,
    /// The outcome of each incoming row.
    pub outcomes: Vec<RowAction>,
    /// In scd2, each incoming row's `_valid_from` unless that is its version, and its `_valid_to`.
    pub validity: Vec<[Option<Version>; 2]>,
    pub edits: Vec<Edit>,
    pub removed: u64,
    /// The incoming rows that produce a tombstone.
    pub deletes: Vec<u32>,
    pub observed: InputObservations,
}

impl Decisions {
    pub fn new(versions: Versions, outcomes: Vec<RowAction>, is_history: bool) -> Self {
        let validity = vec![[None; 2]; if is_history { outcomes.len() } else { 0 }];
        Self {
            versions,
            outcomes,
            validity,
            edits: Vec::new(),
            removed: 0,
            deletes: Vec::new(),
            observed: InputObservations::default(),
        }
    }

    pub fn set_outcome(&mut self, row: u32, outcome: RowAction) {
        self.outcomes[row as usize] = outcome;
    }

    pub fn edit(&mut self, stored: &StoredRow, action: EditAction, new_end: Option<Option<Version>>) {
        self.edits.push(Edit { address: stored.address, action, new_end });
    }

    /// Resolves a key in the `merge` write mode: the greatest version wins, and on a tie the later row. If the table
    /// `mirrors` its source, a stored row never outranks an incoming one.
    pub fn merge(&mut self, key: &Key, mirrors: bool) {
        let versions = &self.versions;
        let mut tombstone = versions.max(key.tombstones.iter().copied());
        let stored = key.stored.iter().filter(|_| !mirrors).map(|stored| stored.version);
        let mut floor = versions.max(stored.chain(tombstone)).filter(|_| !key.is_present_state);
        let mut last = None;
        let mut new_tombstone = None;
        for &event in key.events {
            match event {
                Event::Upsert(row) | Event::Delete(row)
                    if floor.is_some_and(|floor| versions.cmp(floor, row).is_gt()) =>
                {
                    continue;
                }
                Event::Upsert(row) => floor = Some(row),
                Event::Delete(row) => (floor, tombstone, new_tombstone) = (Some(row), Some(row), Some(row)),
                Event::Missing(..) if matches!(last, Some(Event::Delete(_))) => continue,
                Event::Missing(..) => floor = tombstone,
            }
            last = Some(event);
        }
        self.deletes.extend(new_tombstone);
        let mut stored = key.stored.iter();
        match last {
            None => return,
            Some(Event::Upsert(row)) => {
                let replaced =
                    stored.next().inspect(|stored| self.edit(stored, EditAction::Replace(row), None));
                self.set_outcome(
                    row,
                    if replaced.is_some() { RowAction::Updated } else { RowAction::Inserted },
                );
            }
            Some(Event::Delete(row)) => self.set_outcome(row, RowAction::Deleted),
            Some(Event::Missing(..)) => {}
        }
        // After an upsert, the remaining rows are duplicates of the key that another writer left.
        for stored in stored {
            self.edit(stored, EditAction::Remove, None);
            self.removed += 1;
        }
    }
}

/// Collects the arrays that become [`Versions`].
#[derive(Default)]
pub(super) struct VersionsBuilder {
    arrays: Vec<ArrayRef>,
    len: u32,
}

impl VersionsBuilder {
    /// Returns the index of the array's first value. An array of type Null adds no versions.
    pub fn add(&mut self, array: &ArrayRef) -> Version {
        let first = self.len;
        if !array.data_type().is_null() {
            self.arrays.push(array.clone());
            self.len += array.len() as u32;
        }
        first
    }

    pub fn finish(self) -> Result<Versions> {
        if self.arrays.is_empty() {
            return Ok(Versions { values: new_empty_array(&DataType::Null), compare: None });
        }
        let values = concat(&self.arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Versions { compare: Some(make_comparator(&values, &values, SortOptions::default())?), values })
    }
}
