//! Plays the keys of one bucket, which is as many as fit in memory.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, TimestampMicrosecondArray, UInt32Array, new_empty_array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type};
use ingestia_core::plan::WriteMode;

use super::decide::{Decisions, Event, Fate, Key, Pool, StoredRow, Version, Versions};
use super::history;
use super::incoming::{Intent, whole_numbers};
use crate::error::Result;
use crate::job::Job;
use crate::keys::KeyIndex;
use crate::ledger::Digest;
use crate::work::numbers;

/// A bucket's incoming rows, in any order.
pub(super) struct Arrivals {
    keys: ArrayRef,
    versions: ArrayRef,
    pub numbers: ArrayRef,
    chunks: ArrayRef,
    inputs: ArrayRef,
    intents: Vec<Intent>,
    pub hashes: ArrayRef,
    digests: ArrayRef,
}

impl Arrivals {
    pub fn new(entries: Option<[ArrayRef; 8]>) -> Self {
        use DataType::{Binary, Int8, Int64, Null, UInt64};
        let none =
            || [Binary, Null, UInt64, Int64, Int64, Int8, Null, Null].map(|kind| new_empty_array(&kind));
        let [keys, versions, numbers, chunks, inputs, intents, hashes, digests] =
            entries.unwrap_or_else(none);
        let intents = Intent::all(&intents).collect();
        Self { keys, versions, numbers, chunks, inputs, intents, hashes, digests }
    }

    pub fn digest(&self, row: u32) -> Option<Digest> {
        Some(self.digests.as_primitive_opt::<Decimal128Type>()?.value(row as usize).to_le_bytes())
    }

    /// Numbers the keys, and gives each one's rows in source order.
    fn by_key(&self) -> (KeyIndex, Groups<u32>) {
        let (chunks, numbers) = (whole_numbers(&self.chunks), numbers(&self.numbers));
        let mut order: Vec<_> = (0..self.intents.len() as u32).collect();
        order.sort_by_key(|&row| (chunks[row as usize], numbers[row as usize]));
        let (keys, mut index) = (self.keys.as_binary::<i32>(), KeyIndex::default());
        let rows: Vec<_> =
            order.into_iter().map(|row| (index.intern(keys.value(row as usize)), row)).collect();
        let groups = Groups::new(index.len(), &rows);
        (index, groups)
    }

    /// `snapshot_ends` is empty unless the inputs are snapshots.
    fn list_events(&self, rows: &[u32], snapshot_ends: &[Option<Version>], events: &mut Vec<Event>) {
        events.clear();
        let (inputs, mut expected) = (whole_numbers(&self.inputs), 0);
        for &row in rows {
            let input = inputs[row as usize] as usize;
            events.extend(
                snapshot_ends.get(expected).filter(|_| input > expected).map(|end| Event::Missing(*end)),
            );
            expected = input + 1;
            match self.intents[row as usize] {
                Intent::Upsert => events.push(Event::Upsert(row)),
                Intent::Delete => events.push(Event::Delete(row)),
                Intent::Present | Intent::Overtaken => {}
            }
        }
        events.extend(snapshot_ends.get(expected).map(|end| Event::Missing(*end)));
    }
}

/// `peaks` has versions of snapshots, each with its input, among them the greatest of each.
pub(super) fn play(
    job: &Job,
    arrivals: &Arrivals,
    found: Option<[ArrayRef; 4]>,
    peaks: &[(usize, ArrayRef)],
) -> Result<Decisions> {
    let is_history = job.plan.write_mode == WriteMode::Scd2;
    let (mut index, rows) = arrivals.by_key();
    let mut pool = Pool::default();
    pool.add(&arrivals.versions);
    let tombstones = tombstones(job, arrivals, &rows, &mut pool)?;
    let (matched, missing) =
        found.map(|found| stored_rows(job, &found, &mut index, &mut pool)).unwrap_or_default();
    let clock = clock(job).map(|clock| pool.add(&clock));
    let peaks: Vec<_> = peaks.iter().map(|(input, peak)| (*input, pool.add(peak))).collect();
    let versions = pool.finish()?;
    let snapshot_ends = snapshot_ends(job, &peaks, &versions, clock);

    let fate = |&intent| if intent == Intent::Present { Fate::None } else { Fate::Superseded };
    let mut decisions = Decisions::new(versions, arrivals.intents.iter().map(fate).collect(), is_history);
    let mut play =
        |key: &Key| if is_history { history::play(&mut decisions, key) } else { decisions.merge(key) };
    let (stored, mut events) = (Groups::new(index.len(), &matched), Vec::new());
    for key in 0..index.len() {
        arrivals.list_events(rows.of(key), &snapshot_ends, &mut events);
        play(&Key { stored: stored.of(key), tombstones: tombstones.of(key), events: &events });
    }
    for stored in missing {
        play(&Key { stored: &[stored], tombstones: &[], events: &[Event::Missing(snapshot_ends[0])] });
    }
    Ok(decisions)
}

/// The versions at which each key was deleted.
fn tombstones(
    job: &Job,
    arrivals: &Arrivals,
    rows: &Groups<u32>,
    pool: &mut Pool,
) -> Result<Groups<Version>> {
    let (mut keys, mut stored) = (Vec::new(), Vec::<u32>::new());
    for key in (0..rows.len()).filter(|_| !job.tombstones.is_empty()) {
        stored.extend(arrivals.digest(rows.of(key)[0]).map_or(&[][..], |digest| job.tombstones.of(&digest)));
        keys.resize(stored.len(), key as u32);
    }
    let first = pool.add(&take(&job.tombstones.versions, &UInt32Array::from(stored), None)?);
    Ok(Groups::new(rows.len(), &Vec::from_iter(keys.into_iter().zip(first..))))
}

/// The rows that match an incoming key, with that key; and the current ones that no snapshot has.
fn stored_rows(
    job: &Job,
    [keys, versions, ends, places]: &[ArrayRef; 4],
    index: &mut KeyIndex,
    pool: &mut Pool,
) -> (Vec<(u32, StoredRow)>, Vec<StoredRow>) {
    let (keys, first_version, first_end) = (keys.as_binary::<i32>(), pool.add(versions), pool.add(ends));
    let (open, mut matched, mut missing) = (ends.logical_nulls(), Vec::new(), Vec::new());
    index.prepare_for_lookups();
    for (row, &place) in numbers(places).iter().enumerate() {
        let end = open.as_ref().is_none_or(|open| open.is_valid(row)).then_some(first_end + row as u32);
        let stored = StoredRow { place, version: first_version + row as u32, end };
        match index.find(keys.value(row)) {
            Some(key) => matched.push((key, stored)),
            None if job.reads_snapshots() && end.is_none() => missing.push(stored),
            None => {}
        }
    }
    // Of a key that another writer left twice, the same row is kept at any number of threads.
    matched.sort_by_key(|(_, stored)| stored.place);
    (matched, missing)
}

/// When each snapshot's missing keys end: at the run's clock if versions are times, else at the
/// snapshot's greatest version.
fn snapshot_ends(
    job: &Job,
    peaks: &[(usize, Version)],
    versions: &Versions,
    clock: Option<Version>,
) -> Vec<Option<Version>> {
    let mut ends = vec![clock; if job.reads_snapshots() { job.inputs.len() } else { 0 }];
    for &(input, peak) in peaks.iter().filter(|_| clock.is_none()) {
        ends[input] = versions.max(ends[input].into_iter().chain([peak]));
    }
    ends
}

/// The run's clock in the version column's type, if that is a time.
pub(super) fn clock(job: &Job) -> Option<ArrayRef> {
    let now = job.environment.now;
    match crate::arrow_types::to_arrow(&job.plan.columns[job.plan.version_column()?].data_type) {
        DataType::Date32 => Some(Arc::new(Date32Array::from(vec![now.date_naive().to_epoch_days()]))),
        DataType::Timestamp(_, zone) => Some(Arc::new(
            TimestampMicrosecondArray::from(vec![now.timestamp_micros()]).with_timezone_opt(zone),
        )),
        _ => None,
    }
}

/// Items by key, each key's in their first order.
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
