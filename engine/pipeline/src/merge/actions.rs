//! A merge's decisions for all its keys. Only one byte for each incoming row must stay in memory.

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::{Decimal128Type, UInt8Type};
use ingestia_common::error::Result;
use ingestia_common::partitioned_spill::{RangePartitioned, numbers};
use ingestia_core::outcome::Rows;
use parking_lot::Mutex;

use super::decide::{Action, Edit, RowAction};
use super::resolve::BucketActions;
use super::search::{file_of, place};
use crate::context::LoadContext;

type OnUnchanged = Box<dyn Fn(Vec<u64>) -> Result<()> + Send + Sync>;

/// The outcome of every incoming row, and the edits of the stored rows.
pub struct MergeActions {
    /// The outcomes by row number. A later comparison of values turns some updates into `Unchanged`.
    fates: Vec<AtomicU8>,
    /// If other tasks own the incoming rows: a callback for the numbers of the rows that turn out unchanged.
    on_unchanged: Option<OnUnchanged>,
    edits: RangePartitioned<6>,
    validity: RangePartitioned<3>,
    files: Mutex<Vec<Touch>>,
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

/// The edits of a range of stored rows, in order. Row addresses are relative to that range, and indices point into
/// these arrays.
pub(super) struct Edits {
    pub list: Vec<Edit>,
    numbers: ArrayRef,
    hashes: ArrayRef,
    pub ends: ArrayRef,
}

impl Edits {
    /// The number and the hash of the incoming row in an [`Action::Replace`].
    pub fn replacement(&self, by: u32) -> (u64, u128) {
        let hash = self.hashes.as_primitive::<Decimal128Type>().value(by as usize);
        (numbers(&self.numbers)[by as usize], hash.cast_unsigned())
    }
}

impl MergeActions {
    /// Creates the actions for `rows` incoming rows, with nothing decided yet.
    pub fn new(job: &LoadContext, rows: usize) -> Self {
        Self {
            fates: (0..rows).map(|_| AtomicU8::default()).collect(),
            on_unchanged: None,
            edits: RangePartitioned::default(),
            validity: RangePartitioned::default(),
            files: Mutex::new(vec![Touch::None; job.survivors().map_or(0, |view| view.files.len())]),
        }
    }

    /// Creates the actions of a task that has only stored files.
    pub fn of_stored(
        job: &LoadContext,
        on_unchanged: impl Fn(Vec<u64>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { on_unchanged: Some(Box::new(on_unchanged)), ..Self::new(job, 0) }
    }

    pub(super) fn keep(
        &self,
        job: &LoadContext,
        BucketActions { fates, validity, edits }: BucketActions,
    ) -> Result<()> {
        self.keep_fates(fates);
        self.keep_validity(job, validity)?;
        self.keep_edits(job, edits)
    }

    /// This method and the next two each store one part of a [`BucketActions`].
    pub fn keep_fates(&self, [rows, fates]: [ArrayRef; 2]) {
        let fates = numbers(&rows).iter().zip(fates.as_primitive::<UInt8Type>().values());
        fates.for_each(|(&row, &fate)| self.fates[row as usize].store(fate, Relaxed));
    }

    pub fn keep_validity(&self, job: &LoadContext, validity: [ArrayRef; 3]) -> Result<()> {
        self.validity.put(&job.run.resources.spill_buffer, validity)
    }

    pub fn keep_edits(&self, job: &LoadContext, edits: [ArrayRef; 6]) -> Result<()> {
        let [places, goes, by, _, is_reended, _] = &edits;
        let (goes, is_reended, mut files) = (goes.as_boolean(), is_reended.as_boolean(), self.files.lock());
        for (at, &place) in numbers(places).iter().enumerate() {
            let is_certain = (goes.value(at) && by.is_null(at)) || is_reended.value(at);
            let touch = if is_certain { Touch::Changed } else { Touch::Replaced(place as u32 as usize) };
            files[file_of(place)] = touch.max(files[file_of(place)]);
        }
        drop(files);
        self.edits.put(&job.run.resources.spill_buffer, edits)
    }

    /// Marks incoming rows as equal to the stored rows that they were to replace.
    pub fn keep_unchanged(&self, rows: Vec<u64>) -> Result<()> {
        match &self.on_unchanged {
            Some(tell) => return tell(rows),
            None => rows
                .into_iter()
                .for_each(|row| self.fates[row as usize].store(RowAction::Unchanged as u8, Relaxed)),
        }
        Ok(())
    }

    pub(super) fn touch(&self, file: usize) -> Touch {
        self.files.lock()[file]
    }

    pub(super) fn fate(&self, row: usize) -> RowAction {
        RowAction::ALL[self.fates[row].load(Relaxed) as usize]
    }

    pub fn rows(&self) -> Rows {
        let mut counts = [0; RowAction::ALL.len()];
        (0..self.fates.len()).for_each(|row| counts[self.fate(row) as usize] += 1);
        let (mut rows, count) = (Rows::default(), |fate: RowAction| counts[fate as usize]);
        (rows.inserted, rows.updated) = (count(RowAction::Inserted), count(RowAction::Updated));
        (rows.unchanged, rows.superseded) = (count(RowAction::Unchanged), count(RowAction::Superseded));
        rows.deleted = count(RowAction::Deleted);
        rows
    }

    /// Returns the edits of these rows of a file, or None if there are none.
    pub(super) fn edits(&self, job: &LoadContext, file: usize, rows: Range<usize>) -> Result<Option<Edits>> {
        let first = place(file, rows.start);
        let found = self.edits.within(&job.run.resources.spill_buffer, first..place(file, rows.end))?;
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

    /// Returns the `_valid_from` and `_valid_to` of the incoming rows that start at number `first` and have these
    /// versions.
    pub fn validity(&self, job: &LoadContext, first: usize, versions: &ArrayRef) -> Result<[ArrayRef; 2]> {
        let rows = first as u64..(first + versions.len()) as u64;
        let Some([bounded, starts, ends]) = self.validity.within(&job.run.resources.spill_buffer, rows)?
        else {
            return Ok([versions.clone(), new_null_array(versions.data_type(), versions.len())]);
        };
        let mut places = vec![None; versions.len()];
        numbers(&bounded).iter().zip(0..).for_each(|(&row, at)| places[row as usize - first] = Some(at));
        let places = UInt32Array::from(places);
        let starts = take(&starts, &places, None)?;
        Ok([zip(&is_null(&starts)?, versions, &starts)?, take(&ends, &places, None)?])
    }
}
