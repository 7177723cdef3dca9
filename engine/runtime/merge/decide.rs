//! Decides each row's fate from keys and versions alone.
//!
//! A key's rows are played in source order, as if each file were a run of its own. That is why
//! files give the same table whether they are loaded together or one by one.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use arrow::array::{
    Array, ArrayRef, Date32Array, DynComparator, TimestampMicrosecondArray, UInt32Array, make_comparator,
    new_null_array,
};
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::DataType;
use ingestia_core::outcome::Rows;
use ingestia_core::plan::WriteMode;

use super::history;
use super::incoming::{Incoming, Intent};
use super::search::Found;
use crate::error::Result;
use crate::job::Job;
use crate::ledger::Digest;

/// A place in [`Versions::values`]. An incoming row's version has that row's number.
pub(super) type Version = u32;

/// Every version that the merge looks at: incoming, deleted, stored, and the clock.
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
    pub file: u32,
    pub row: u32,
    pub version: Version,
    /// scd2's `_valid_to`.
    pub end: Option<Version>,
}

/// What happens to one key, in source order.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Upsert(u32),
    Delete(u32),
    /// A snapshot lacks the key. In scd2 it ends at this version.
    Missing(Option<Version>),
}

/// What one key has before the run, and what the run brings.
pub(super) struct Key<'a> {
    pub stored: &'a [StoredRow],
    pub tombstones: &'a [Version],
    pub events: &'a [Event],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Not an accepted row.
    None,
    Superseded,
    Inserted,
    Updated,
    Unchanged,
    Deleted,
}

const FATES: [Fate; 6] =
    [Fate::None, Fate::Superseded, Fate::Inserted, Fate::Updated, Fate::Unchanged, Fate::Deleted];

/// What becomes of one stored row.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    pub row: u32,
    pub action: Action,
    /// Its new `_valid_to`, if that changes and the row stays.
    pub new_end: Option<Option<Version>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Keep,
    Remove,
    /// By this incoming row, unless their values turn out equal.
    Replace(u32),
}

pub(super) struct Decisions {
    pub versions: Versions,
    /// For each incoming row. Comparing values later turns some updates into `Unchanged`.
    fates: Vec<AtomicU8>,
    /// In scd2, each incoming row's `_valid_to`.
    pub ends: Vec<Option<Version>>,
    /// For each stored file, in order of row.
    pub edits: Vec<Vec<Edit>>,
    pub removed: u64,
    /// The incoming rows that leave a tombstone, and their keys' hashes.
    pub deletes: Vec<u32>,
    deleted_keys: Vec<Digest>,
}

impl Decisions {
    pub fn fate(&self, row: usize) -> Fate {
        FATES[self.fates[row].load(Relaxed) as usize]
    }

    pub fn set_fate(&self, row: u32, fate: Fate) {
        self.fates[row as usize].store(fate as u8, Relaxed);
    }

    pub fn edit(&mut self, stored: &StoredRow, action: Action, new_end: Option<Option<Version>>) {
        self.edits[stored.file as usize].push(Edit { row: stored.row, action, new_end });
    }

    pub fn rows(&self) -> Rows {
        let mut rows = Rows::default();
        for row in 0..self.fates.len() {
            match self.fate(row) {
                Fate::None => {}
                Fate::Superseded => rows.superseded += 1,
                Fate::Inserted => rows.inserted += 1,
                Fate::Updated => rows.updated += 1,
                Fate::Unchanged => rows.unchanged += 1,
                Fate::Deleted => rows.deleted += 1,
            }
        }
        rows
    }

    pub fn new_tombstones(&self) -> Result<(&[Digest], ArrayRef)> {
        let rows = UInt32Array::from(self.deletes[..self.deleted_keys.len()].to_vec());
        Ok((&self.deleted_keys, take(&self.versions.values, &rows, None)?))
    }

    /// Merge: the key ends with the row of its greatest version, and on a tie the later one.
    fn merge(&mut self, key: &Key) {
        let versions = &self.versions;
        let mut tombstone = versions.max(key.tombstones.iter().copied());
        let mut floor = versions.max(key.stored.iter().map(|stored| stored.version).chain(tombstone));
        let (mut last, mut new_tombstone) = (None, None);
        for &event in key.events {
            match event {
                Event::Upsert(row) | Event::Delete(row)
                    if floor.is_some_and(|floor| versions.cmp(floor, row).is_gt()) =>
                {
                    continue;
                }
                Event::Upsert(row) => floor = Some(row),
                Event::Delete(row) => (floor, tombstone, new_tombstone) = (Some(row), Some(row), Some(row)),
                Event::Missing(_) if matches!(last, Some(Event::Delete(_))) => continue,
                Event::Missing(_) => floor = tombstone,
            }
            last = Some(event);
        }
        self.deletes.extend(new_tombstone);
        let mut stored = key.stored.iter();
        match last {
            None => return,
            Some(Event::Upsert(row)) => {
                let replaced = stored.next().inspect(|stored| self.edit(stored, Action::Replace(row), None));
                self.set_fate(row, if replaced.is_some() { Fate::Updated } else { Fate::Inserted });
            }
            Some(Event::Delete(row)) => self.set_fate(row, Fate::Deleted),
            Some(Event::Missing(_)) => {}
        }
        // After an upsert these are repeats of the key that another writer left.
        for stored in stored {
            self.edit(stored, Action::Remove, None);
            self.removed += 1;
        }
    }
}

pub(super) fn decide(job: &Job, incoming: &Incoming, keys: usize, found: Vec<Found>) -> Result<Decisions> {
    let is_history = job.plan.write_mode == WriteMode::Scd2;
    let mut pool = Pool::default();
    incoming.versions.iter().for_each(|versions| _ = pool.add(versions));
    let first_tombstone = pool.add(&job.tombstones.versions);
    let (matched, missing) = pool.stored_rows(&found);
    let clock = clock(job).map(|clock| pool.add(&clock));
    let versions = pool.finish()?;
    let snapshot_ends = snapshot_ends(job, incoming, &versions, clock);
    let fate = |intent| if intent == Intent::Present { Fate::None } else { Fate::Superseded };
    let mut decisions = Decisions {
        versions,
        fates: incoming.rows.iter().map(|row| AtomicU8::new(fate(row.intent) as u8)).collect(),
        ends: vec![None; if is_history { incoming.rows.len() } else { 0 }],
        edits: vec![Vec::new(); job.survivors().map_or(0, |view| view.files.len())],
        removed: 0,
        deletes: Vec::new(),
        deleted_keys: Vec::new(),
    };
    let mut play =
        |key: &Key| if is_history { history::play(&mut decisions, key) } else { decisions.merge(key) };

    let rows = Groups::new(keys, incoming.rows.iter().enumerate().map(|(at, row)| (row.key, at as u32)));
    let stored = Groups::new(keys, matched.iter().copied());
    let (mut events, mut tombstones) = (Vec::new(), Vec::new());
    for key in 0..keys {
        list_events(incoming, rows.of(key), &snapshot_ends, &mut events);
        tombstones.clear();
        if let Some(digest) = incoming.digests.get(rows.of(key)[0] as usize) {
            tombstones.extend(job.tombstones.of(digest).iter().map(|at| first_tombstone + at));
        }
        play(&Key { stored: stored.of(key), tombstones: &tombstones, events: &events });
    }
    for stored in missing {
        play(&Key { stored: &[stored], tombstones: &[], events: &[Event::Missing(snapshot_ends[0])] });
    }

    decisions.edits.iter_mut().for_each(|edits| edits.sort_unstable_by_key(|edit| edit.row));
    if job.plan.version_column().is_some() {
        decisions.deleted_keys =
            decisions.deletes.iter().map(|&row| incoming.digests[row as usize]).collect();
    }
    Ok(decisions)
}

/// `snapshot_ends` is empty unless the inputs are snapshots.
fn list_events(
    incoming: &Incoming,
    rows: &[u32],
    snapshot_ends: &[Option<Version>],
    events: &mut Vec<Event>,
) {
    events.clear();
    let mut expected = 0;
    for &at in rows {
        let row = incoming.rows[at as usize];
        events.extend(
            snapshot_ends
                .get(expected)
                .filter(|_| row.input as usize > expected)
                .map(|end| Event::Missing(*end)),
        );
        expected = row.input as usize + 1;
        match row.intent {
            Intent::Upsert => events.push(Event::Upsert(at)),
            Intent::Delete => events.push(Event::Delete(at)),
            Intent::Present | Intent::Overtaken => {}
        }
    }
    events.extend(snapshot_ends.get(expected).map(|end| Event::Missing(*end)));
}

/// When each snapshot's missing keys end: at the run's clock if versions are times, else at the
/// snapshot's greatest version.
fn snapshot_ends(
    job: &Job,
    incoming: &Incoming,
    versions: &Versions,
    clock: Option<Version>,
) -> Vec<Option<Version>> {
    let mut ends = vec![clock; if job.reads_snapshots() { job.inputs.len() } else { 0 }];
    if clock.is_none() && job.reads_snapshots() {
        for (at, row) in incoming.rows.iter().enumerate().filter(|(_, row)| row.intent != Intent::Present) {
            ends[row.input as usize] = versions.max(ends[row.input as usize].into_iter().chain([at as u32]));
        }
    }
    ends
}

/// The run's clock in the version column's type, if that is a time.
fn clock(job: &Job) -> Option<ArrayRef> {
    let now = job.environment.now;
    match crate::arrow_types::to_arrow(&job.plan.columns[job.plan.version_column()?].data_type) {
        DataType::Date32 => Some(Arc::new(Date32Array::from(vec![now.date_naive().to_epoch_days()]))),
        DataType::Timestamp(_, zone) => Some(Arc::new(
            TimestampMicrosecondArray::from(vec![now.timestamp_micros()]).with_timezone_opt(zone),
        )),
        _ => None,
    }
}

/// Collects the arrays that become [`Versions`].
#[derive(Default)]
struct Pool {
    arrays: Vec<ArrayRef>,
    len: u32,
}

impl Pool {
    /// Gives the place of the array's first value.
    fn add(&mut self, array: &ArrayRef) -> Version {
        self.arrays.extend(Some(array.clone()).filter(|array| !array.is_empty()));
        self.len += array.len() as u32;
        self.len - array.len() as u32
    }

    /// The rows that match an incoming key, with that key; and those that no snapshot has.
    fn stored_rows(&mut self, found: &[Found]) -> (Vec<(u32, StoredRow)>, Vec<StoredRow>) {
        let (mut matched, mut missing) = (Vec::new(), Vec::new());
        for found in found {
            let first_version = found.versions.as_ref().map_or(0, |versions| self.add(versions));
            let ends = found.ends.as_ref().map(|ends| (ends, self.add(ends)));
            for (at, &(row, key)) in found.rows.iter().enumerate() {
                let end = ends.filter(|(ends, _)| ends.is_valid(at)).map(|(_, first)| first + at as u32);
                let stored =
                    StoredRow { file: found.file as u32, row, version: first_version + at as u32, end };
                match key {
                    Some(key) => matched.push((key, stored)),
                    None => missing.push(stored),
                }
            }
        }
        (matched, missing)
    }

    fn finish(self) -> Result<Versions> {
        if self.arrays.is_empty() {
            return Ok(Versions { values: new_null_array(&DataType::Null, 0), compare: None });
        }
        let values = concat(&self.arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Versions { compare: Some(make_comparator(&values, &values, SortOptions::default())?), values })
    }
}

/// Items by key, each key's in their first order.
struct Groups<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Groups<T> {
    fn new(keys: usize, pairs: impl DoubleEndedIterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0_u32; keys + 1];
        pairs.clone().for_each(|(key, _)| starts[key as usize] += 1);
        (1..=keys).for_each(|key| starts[key] += starts[key - 1]);
        let mut items: Vec<_> = pairs.clone().map(|(_, item)| item).collect();
        for (key, item) in pairs.rev() {
            starts[key as usize] -= 1;
            items[starts[key as usize] as usize] = item;
        }
        Self { starts, items }
    }

    fn of(&self, key: usize) -> &[T] {
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}
