//! What a merge has decided for all its keys. Only a byte for each incoming row stays in memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, UInt32Array, UInt64Array, new_empty_array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Decimal128Type};
use ingestia_core::outcome::Rows;
use parking_lot::Mutex;

use super::bucket::{self, Arrivals};
use super::decide::{Action, Decisions, Edit, Fate};
use super::incoming::Incoming;
use super::search::{Found, place};
use crate::error::Result;
use crate::job::Job;
use crate::ledger::Digest;
use crate::work::{ByPosition, compact, numbers};

pub(super) struct Verdicts {
    /// By the row's number. Comparing values later turns some updates into `Unchanged`.
    fates: Vec<AtomicU8>,
    /// A stored row's place; whether it goes; the number and hash of the row that replaces it; whether
    /// it gets a new `_valid_to`, and which.
    edits: ByPosition<6>,
    /// An incoming row's number and its `_valid_to`, where that is not NULL.
    ends: ByPosition<2>,
    pub files: Vec<Touch>,
    pub removed: u64,
    /// The keys that leave a tombstone, and its version.
    pub deleted: (Vec<Digest>, ArrayRef),
}

/// How a stored file is affected.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Touch {
    #[default]
    None,
    /// Rows up to this one are replaced, perhaps by equal ones.
    Replaced(usize),
    Changed,
}

/// The edits of some stored rows, in order. Their places and numbers are within these rows and arrays.
pub(super) struct Edits {
    pub list: Vec<Edit>,
    numbers: ArrayRef,
    hashes: ArrayRef,
    pub ends: ArrayRef,
}

impl Edits {
    /// The number and the hash of the incoming row in an [`Action::Replace`].
    pub fn replacement(&self, by: u32) -> (usize, u128) {
        let hash = self.hashes.as_primitive::<Decimal128Type>().value(by as usize);
        (numbers(&self.numbers)[by as usize] as usize, hash.cast_unsigned())
    }
}

impl Verdicts {
    pub fn reach(job: &Job, incoming: &Incoming, found: &Found) -> Result<Self> {
        let work = &job.work;
        let buckets = work.buckets_for(incoming.entries.bytes() + found.bytes());
        incoming.entries.spread(work, buckets)?;
        found.spread(work, buckets)?;

        let mut verdicts = Self {
            fates: (0..incoming.rows()).map(|_| AtomicU8::default()).collect(),
            edits: ByPosition::default(),
            ends: ByPosition::default(),
            files: Vec::new(),
            removed: 0,
            deleted: (Vec::new(), new_empty_array(&DataType::Null)),
        };
        let files = Mutex::new(vec![Touch::None; job.survivors().map_or(0, |view| view.files.len())]);
        let peaks = std::mem::take(&mut *incoming.peaks.lock());
        let played = work.crew.each(buckets, async |bucket| {
            let arrivals = Arrivals::new(incoming.entries.take(&work.spool, bucket)?);
            let decisions = bucket::play(job, &arrivals, found.take(&work.spool, bucket)?, &peaks)?;
            verdicts.keep(job, &arrivals, &decisions)?;
            note_files(&decisions.edits, &mut files.lock());
            Ok((decisions.removed, tombstones(job, &arrivals, &decisions)?))
        })?;

        verdicts.files = files.into_inner();
        verdicts.removed = played.iter().map(|(removed, _)| removed).sum();
        let deleted = || played.iter().filter_map(|(_, deleted)| deleted.as_ref());
        let versions: Vec<_> = deleted().map(|(_, versions)| versions.as_ref()).collect();
        if !versions.is_empty() {
            verdicts.deleted = (deleted().flat_map(|(keys, _)| keys).copied().collect(), concat(&versions)?);
        }
        Ok(verdicts)
    }

    pub fn fate(&self, row: usize) -> Fate {
        Fate::ALL[self.fates[row].load(Relaxed) as usize]
    }

    pub fn set_fate(&self, row: usize, fate: Fate) {
        self.fates[row].store(fate as u8, Relaxed);
    }

    pub fn rows(&self) -> Rows {
        let mut counts = [0; Fate::ALL.len()];
        (0..self.fates.len()).for_each(|row| counts[self.fate(row) as usize] += 1);
        let (mut rows, count) = (Rows::default(), |fate: Fate| counts[fate as usize]);
        (rows.inserted, rows.updated) = (count(Fate::Inserted), count(Fate::Updated));
        (rows.unchanged, rows.superseded) = (count(Fate::Unchanged), count(Fate::Superseded));
        rows.deleted = count(Fate::Deleted);
        rows
    }

    /// None if these rows of the file have no edit.
    pub fn edits(&self, job: &Job, file: usize, rows: Range<usize>) -> Result<Option<Edits>> {
        let first = place(file, rows.start);
        let found = self.edits.within(&job.work.spool, first..place(file, rows.end))?;
        let Some([places, goes, by, hashes, is_reended, ends]) = found else { return Ok(None) };
        let (goes, is_reended, open) = (goes.as_boolean(), is_reended.as_boolean(), ends.logical_nulls());
        let edit = |(at, place): (usize, &u64)| {
            let action = match (goes.value(at), by.is_valid(at)) {
                (false, _) => Action::Keep,
                (true, false) => Action::Remove,
                (true, true) => Action::Replace(at as u32),
            };
            let end = open.as_ref().is_none_or(|open| open.is_valid(at)).then_some(at as u32);
            Edit { place: place - first, action, new_end: is_reended.value(at).then_some(end) }
        };
        Ok(Some(Edits {
            list: numbers(&places).iter().enumerate().map(edit).collect(),
            numbers: by,
            hashes,
            ends,
        }))
    }

    /// The `_valid_to` of some incoming rows.
    pub fn ends(&self, job: &Job, rows: Range<usize>, kind: &DataType) -> Result<ArrayRef> {
        let Some([closed, ends]) = self.ends.within(&job.work.spool, rows.start as u64..rows.end as u64)?
        else {
            return Ok(new_null_array(kind, rows.len()));
        };
        let mut places = vec![None; rows.len()];
        numbers(&closed).iter().zip(0..).for_each(|(&row, at)| places[row as usize - rows.start] = Some(at));
        Ok(take(&ends, &UInt32Array::from(places), None)?)
    }

    fn keep(&self, job: &Job, arrivals: &Arrivals, decisions: &Decisions) -> Result<()> {
        let (spool, versions, edits) =
            (&job.work.spool, &decisions.versions.values, || decisions.edits.iter());
        for (&row, &fate) in numbers(&arrivals.numbers).iter().zip(&decisions.fates) {
            self.set_fate(row as usize, fate);
        }
        let (closed, ends): (Vec<u32>, Vec<u32>) =
            decisions.ends.iter().zip(0..).filter_map(|(end, row)| Some((row, (*end)?))).unzip();
        self.ends.put(spool, [at(&arrivals.numbers, closed)?, at(versions, ends)?])?;

        let by = || edits().map(|edit| edit.action.replacement());
        // A bucket without incoming rows does not know the hashes' type.
        let hashes = if arrivals.hashes.is_empty() { &new_empty_array(&HASH) } else { &arrivals.hashes };
        let columns: [ArrayRef; 6] = [
            Arc::new(UInt64Array::from_iter_values(edits().map(|edit| edit.place))),
            Arc::new(BooleanArray::from(Vec::from_iter(edits().map(|edit| edit.action != Action::Keep)))),
            at(&arrivals.numbers, UInt32Array::from_iter(by()))?,
            at(hashes, UInt32Array::from_iter(by()))?,
            Arc::new(BooleanArray::from(Vec::from_iter(edits().map(|edit| edit.new_end.is_some())))),
            at(versions, UInt32Array::from_iter(edits().map(|edit| edit.new_end.flatten())))?,
        ];
        self.edits.put(spool, columns)
    }
}

const HASH: DataType = <Decimal128Type as arrow::datatypes::ArrowPrimitiveType>::DATA_TYPE;

fn at(values: &ArrayRef, places: impl Into<UInt32Array>) -> Result<ArrayRef> {
    let places = places.into();
    match places.null_count() == places.len() {
        true => Ok(new_null_array(values.data_type(), places.len())),
        false => Ok(take(values, &places, None)?),
    }
}

fn note_files(edits: &[Edit], files: &mut [Touch]) {
    for edit in edits {
        let is_certain = edit.action == Action::Remove || edit.new_end.is_some();
        let touch = if is_certain { Touch::Changed } else { Touch::Replaced(edit.place as u32 as usize) };
        let file = &mut files[(edit.place >> 32) as usize];
        *file = touch.max(*file);
    }
}

fn tombstones(
    job: &Job,
    arrivals: &Arrivals,
    decisions: &Decisions,
) -> Result<Option<(Vec<Digest>, ArrayRef)>> {
    if decisions.deletes.is_empty() || job.plan.version_column().is_none() {
        return Ok(None);
    }
    let keys = decisions.deletes.iter().filter_map(|&row| arrivals.digest(row)).collect();
    Ok(Some((keys, compact(&at(&decisions.versions.values, decisions.deletes.clone())?))))
}
