//! Resolves the keys of one hash bucket. A bucket is sized to fit in memory.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type};
use ingestia_common::error::Result;
use ingestia_common::keys::KeyIndex;
use ingestia_common::partitioned_spill::numbers;
use ingestia_core::plan::WriteMode;
use ingestia_table::run_log::{Digest, Tombstones};

use super::decide::{Decisions, Event, Key, RowAction, StoredRow, Version, Versions, VersionsBuilder};
use super::history;
use super::incoming::{Intent, int64_values};
use super::observed::SnapshotTracker;
use super::state::MergeState;
use super::times::SnapshotTimes;
use crate::context::LoadContext;
use crate::key_log::order_unknown;

/// A bucket's incoming rows, in any order.
pub(super) struct BucketRows {
    keys: ArrayRef,
    versions: ArrayRef,
    pub numbers: ArrayRef,
    positions: ArrayRef,
    inputs: ArrayRef,
    intents: Vec<Intent>,
    pub hashes: ArrayRef,
    digests: ArrayRef,
}

impl BucketRows {
    pub fn new(entries: Option<[ArrayRef; 8]>) -> Self {
        use DataType::{Binary, Int8, Int64, Null, UInt64};
        let none =
            || [Binary, Null, UInt64, Int64, Int64, Int8, Null, Null].map(|kind| new_empty_array(&kind));
        let [keys, versions, numbers, positions, inputs, intents, hashes, digests] =
            entries.unwrap_or_else(none);
        let intents = Intent::all(&intents).collect();
        Self { keys, versions, numbers, positions, inputs, intents, hashes, digests }
    }

    pub fn digest(&self, row: u32) -> Option<Digest> {
        Some(self.digests.as_primitive_opt::<Decimal128Type>()?.value(row as usize).to_le_bytes())
    }

    /// Interns the keys, and groups each key's rows in source order.
    fn by_key(&self) -> (KeyIndex, Groups<u32>) {
        let positions = int64_values(&self.positions);
        let numbers = numbers(&self.numbers);
        let mut order: Vec<_> = (0..self.intents.len() as u32).collect();
        order.sort_by_key(|&row| (positions[row as usize], numbers[row as usize]));
        let keys = self.keys.as_binary::<i32>();
        let mut index = KeyIndex::default();
        let rows: Vec<_> =
            order.into_iter().map(|row| (index.intern(keys.value(row as usize)), row)).collect();
        let groups = Groups::new(index.len(), &rows);
        (index, groups)
    }

    fn input(&self, row: u32) -> usize {
        int64_values(&self.inputs)[row as usize] as usize
    }

    /// Lists the events of one key's `rows`. `missing` returns the event of the first snapshot in a range of inputs
    /// that lacks the key.
    fn list_events(
        &self,
        rows: &[u32],
        missing: impl Fn(Range<usize>) -> Option<Event>,
        events: &mut Vec<Event>,
    ) {
        events.clear();
        let inputs = int64_values(&self.inputs);
        let mut expected = 0;
        for &row in rows {
            let input = inputs[row as usize] as usize;
            events.extend(missing(expected..input));
            expected = input + 1;
            match self.intents[row as usize] {
                Intent::Upsert => events.push(Event::Upsert(row)),
                Intent::Delete => events.push(Event::Delete(row)),
                Intent::Present | Intent::Overtaken => {}
            }
        }
        events.extend(missing(expected..usize::MAX));
    }

    /// Finds two inputs whose rows have the same version but differ, where the loser may be the newer input. In the
    /// `merge` write mode only the key's greatest version matters.
    fn clash(&self, load: &LoadContext, events: &[Event], versions: &Versions) -> Option<(usize, usize)> {
        let mut rows: Vec<_> = events.iter().filter_map(Event::row).collect();
        rows.sort_by(|&a, &b| versions.cmp(a, b));
        let hashes = self.hashes.as_primitive_opt::<Decimal128Type>()?;
        let setting =
            |row: u32| (self.intents[row as usize] == Intent::Upsert).then(|| hashes.value(row as usize));
        let arrival = |row: u32| &load.inputs[self.input(row)].role.arrival;
        let ties = rows.chunk_by(|&a, &b| versions.cmp(a, b).is_eq()).rev();
        ties.take(if load.table.plan.write_mode == WriteMode::Scd2 { usize::MAX } else { 1 }).find_map(
            |tie| {
                let (&winner, losers) = tie.split_last()?;
                let is_in_doubt = |&&row: &&u32| {
                    self.input(row) != self.input(winner)
                        && arrival(row).may_be_newer_than(arrival(winner))
                        && setting(row) != setting(winner)
                };
                Some((self.input(*losers.iter().find(is_in_doubt)?), self.input(winner)))
            },
        )
    }
}

pub(super) fn resolve(
    load: &LoadContext,
    state: &MergeState,
    deleted: &Tombstones,
    bucket_rows: &BucketRows,
    candidates: Option<[ArrayRef; 6]>,
    times: &SnapshotTimes,
) -> Result<Decisions> {
    let is_history = load.table.plan.write_mode == WriteMode::Scd2;
    let mirrors = load.mirror().is_some_and(|mirror| !mirror.lacks_versions);
    let (mut index, rows) = bucket_rows.by_key();
    let mut builder = VersionsBuilder::default();
    builder.add(&bucket_rows.versions);
    let tombstones = tombstones(deleted, bucket_rows, &rows, &mut builder)?;
    let (matched, unmatched) = candidates
        .as_ref()
        .map(|candidates| stored_rows(load, candidates, &mut index, &mut builder))
        .unwrap_or_default();
    let ends = times.add_to(&mut builder);
    let versions = builder.finish()?;

    let outcome = |&intent| if intent == Intent::Present { RowAction::None } else { RowAction::Superseded };
    let mut decisions =
        Decisions::new(versions, bucket_rows.intents.iter().map(outcome).collect(), is_history);
    let stats = vec![Default::default(); if load.ends_missing_keys { load.inputs.len() } else { 0 }];
    let mut tracker = SnapshotTracker { stats, current_at_start: 0, is_history };
    let mut events = Vec::new();
    let mut untimed_return = None;
    let mut resolve_key = |bytes: &[u8], rows: &[u32], stored: &[StoredRow], tombstones: &[Version]| {
        let missing = |inputs: Range<usize>| {
            let first =
                (inputs.start..inputs.end.min(ends.len())).find(|&at| load.inputs[at].role.lacks(bytes))?;
            Some(Event::Missing(first, ends[first]))
        };
        bucket_rows.list_events(rows, missing, &mut events);
        let is_present_state = load.reads_database()
            && state.increment.as_ref().is_none_or(|increment| !increment.has_passed_over(bytes));
        let key = Key { stored, tombstones, events: &events, is_present_state };
        if load.ends_missing_keys {
            let input_of = |event: &Event| match *event {
                Event::Upsert(row) | Event::Delete(row) => bucket_rows.input(row),
                Event::Missing(input, _) => input,
            };
            tracker.follow(&key, &decisions.versions, input_of);
        }
        if load.has_doubtful_order && rows.len() > 1 {
            let clash = bucket_rows.clash(load, &events, &decisions.versions);
            decisions.observed.clash = decisions.observed.clash.into_iter().chain(clash).min();
        }
        if !is_history {
            return decisions.merge(&key, mirrors);
        }
        let time_of = |row: u32| {
            let input = bucket_rows.input(row);
            *ends.get(load.inputs[input].role.first_part.unwrap_or(input))?
        };
        // A row that precedes the key's return would have brought the key back itself.
        let precedes_return = |&&row: &&u32| {
            let is_before = |a, b| decisions.versions.cmp(a, b).is_lt();
            stored
                .iter()
                .any(|stored| is_before(stored.version, stored.start) && is_before(row, stored.start))
        };
        untimed_return = rows.iter().find(precedes_return).copied().or(untimed_return);
        untimed_return = history::resolve(&mut decisions, &key, mirrors, time_of).or(untimed_return);
    };
    let stored = Groups::new(index.len(), &matched);
    let keys = bucket_rows.keys.as_binary::<i32>();
    for key in 0..index.len() {
        resolve_key(keys.value(rows.of(key)[0] as usize), rows.of(key), stored.of(key), tombstones.of(key));
    }
    let mut own = Vec::new();
    for alike in unmatched.chunk_by(|a, b| a.0 == b.0) {
        own.clear();
        own.extend(alike.iter().map(|(_, stored)| *stored));
        resolve_key(alike[0].0, &[], &own, &[]);
    }
    if let Some(row) = untimed_return.filter(|_| load.has_ranked_inputs()) {
        return Err(order_unknown(format!(
            "a row of {} may bring back a key that a snapshot has closed, and nothing records when it returned",
            load.inputs[bucket_rows.input(row)].file.identity
        )));
    }
    decisions.observed.current_at_start = tracker.current_at_start;
    decisions.observed.add_snapshots(tracker.stats.into_iter().enumerate());
    Ok(decisions)
}

/// Looks up the versions at which each key was deleted.
fn tombstones(
    tombstones: &Tombstones,
    bucket_rows: &BucketRows,
    rows: &Groups<u32>,
    builder: &mut VersionsBuilder,
) -> Result<Groups<Version>> {
    let mut keys = Vec::new();
    let mut stored = Vec::<u32>::new();
    for key in (0..rows.len()).filter(|_| !tombstones.is_empty()) {
        stored.extend(
            bucket_rows
                .digest(rows.of(key)[0])
                .map_or(0..0, |digest| tombstones.of(&digest))
                .map(|at| at as u32),
        );
        keys.resize(stored.len(), key as u32);
    }
    let first = builder.add(&take(&tombstones.versions, &UInt32Array::from(stored), None)?);
    Ok(Groups::new(rows.len(), &Vec::from_iter(keys.into_iter().zip(first..))))
}

type Matched = Vec<(u32, StoredRow)>;
type Unmatched<'a> = Vec<(&'a [u8], StoredRow)>;

/// Splits the stored rows in two: the rows that match an incoming key, with that key's number; and the other rows that
/// a snapshot may change, sorted by key.
fn stored_rows<'a>(
    load: &LoadContext,
    [keys, versions, starts, ends, addresses, doubts]: &'a [ArrayRef; 6],
    index: &mut KeyIndex,
    builder: &mut VersionsBuilder,
) -> (Matched, Unmatched<'a>) {
    let keys = keys.as_binary::<i32>();
    let [first_version, first_start, first_end] = [versions, starts, ends].map(|values| builder.add(values));
    let open = ends.logical_nulls();
    let doubts = doubts.as_boolean();
    let mut matched = Vec::new();
    let mut unmatched = Vec::new();
    index.prepare_for_lookups();
    for (row, &address) in numbers(addresses).iter().enumerate() {
        let end = open.as_ref().is_none_or(|open| open.is_valid(row)).then_some(first_end + row as u32);
        let stored = StoredRow {
            address,
            version: first_version + row as u32,
            start: first_start + row as u32,
            end,
            is_in_doubt: doubts.value(row),
        };
        match index.find(keys.value(row)) {
            Some(key) => matched.push((key, stored)),
            None if load.ends_missing_keys && (end.is_none() || stored.is_in_doubt) => {
                unmatched.push((keys.value(row), stored))
            }
            None => {}
        }
    }
    // If another writer left a key twice, the same row must be kept at any number of threads.
    matched.sort_by_key(|(_, stored)| stored.address);
    unmatched.sort_unstable_by_key(|(key, _)| *key);
    (matched, unmatched)
}

/// Items grouped by key number. Each group keeps the order of its items.
struct Groups<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Groups<T> {
    fn new(keys: usize, pairs: &[(u32, T)]) -> Self {
        let mut starts = vec![0_u32; keys + 1];
        pairs.iter().for_each(|&(key, _)| starts[key as usize] += 1);
        (1..=keys).for_each(|key| starts[key] += starts[key - 1]);
        let mut items: Vec<_> = pairs.iter().map(|&(_, item)| item).collect();
        for &(key, item) in pairs.iter().rev() {
            starts[key as usize] -= 1;
            items[starts[key as usize] as usize] = item;
        }
        Self { starts, items }
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn of(&self, key: usize) -> &[T] {
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}
