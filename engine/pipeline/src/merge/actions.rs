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

use super::decide::{Edit, EditAction, RowAction};
use super::resolve::BucketActions;
use super::search::{file_of, row_address};
use crate::context::LoadContext;

type OnUnchanged = Box<dyn Fn(Vec<u64>) -> Result<()> + Send + Sync>;

/// The outcome of every incoming row, and the edits of the stored rows.
pub struct MergeActions {
    /// The outcomes by row number. A later comparison of values turns some updates into `Unchanged`.
    outcomes: Vec<AtomicU8>,
    /// If other tasks own the incoming rows: a callback for the numbers of the rows that turn out unchanged.
    on_unchanged: Option<OnUnchanged>,
    edits: RangePartitioned<6>,
    validity: RangePartitioned<3>,
    files: Mutex<Vec<FileChange>>,
}

/// How a stored file is affected.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FileChange {
    #[default]
    None,
    /// Rows are replaced, perhaps by equal ones.
    Replaced,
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
    /// The number and the hash of the incoming row in an [`EditAction::Replace`].
    pub fn replacement(&self, by: u32) -> (u64, u128) {
        let hash = self.hashes.as_primitive::<Decimal128Type>().value(by as usize);
        (numbers(&self.numbers)[by as usize], hash.cast_unsigned())
    }
}

impl MergeActions {
    /// Creates the actions for `rows` incoming rows, with nothing decided yet.
    pub fn new(load: &LoadContext, rows: usize) -> Self {
        Self {
            outcomes: (0..rows).map(|_| AtomicU8::default()).collect(),
            on_unchanged: None,
            edits: RangePartitioned::default(),
            validity: RangePartitioned::default(),
            files: Mutex::new(vec![
                FileChange::None;
                load.surviving_rows().map_or(0, |reader| reader.files.len())
            ]),
        }
    }

    /// Creates the actions of a task that has only stored files.
    pub fn of_stored(
        load: &LoadContext,
        on_unchanged: impl Fn(Vec<u64>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { on_unchanged: Some(Box::new(on_unchanged)), ..Self::new(load, 0) }
    }

    pub(super) fn keep(
        &self,
        load: &LoadContext,
        BucketActions { outcomes, validity, edits }: BucketActions,
    ) -> Result<()> {
        self.keep_outcomes(outcomes);
        self.keep_validity(load, validity)?;
        self.keep_edits(load, edits)
    }

    /// This method and the next two each store one part of a [`BucketActions`].
    pub fn keep_outcomes(&self, [rows, outcomes]: [ArrayRef; 2]) {
        let outcomes = numbers(&rows).iter().zip(outcomes.as_primitive::<UInt8Type>().values());
        outcomes.for_each(|(&row, &outcome)| self.outcomes[row as usize].store(outcome, Relaxed));
    }

    pub fn keep_validity(&self, load: &LoadContext, validity: [ArrayRef; 3]) -> Result<()> {
        self.validity.put(&load.run.resources.spill_buffer, validity)
    }

    pub fn keep_edits(&self, load: &LoadContext, edits: [ArrayRef; 6]) -> Result<()> {
        let [addresses, is_removed, by, _, has_new_end, _] = &edits;
        let is_removed = is_removed.as_boolean();
        let has_new_end = has_new_end.as_boolean();
        let mut files = self.files.lock();
        for (at, &address) in numbers(addresses).iter().enumerate() {
            let is_certain = (is_removed.value(at) && by.is_null(at)) || has_new_end.value(at);
            let file_change = if is_certain { FileChange::Changed } else { FileChange::Replaced };
            files[file_of(address)] = file_change.max(files[file_of(address)]);
        }
        drop(files);
        self.edits.put(&load.run.resources.spill_buffer, edits)
    }

    /// Marks incoming rows as equal to the stored rows that they were to replace.
    pub fn keep_unchanged(&self, rows: Vec<u64>) -> Result<()> {
        match &self.on_unchanged {
            Some(callback) => return callback(rows),
            None => rows
                .into_iter()
                .for_each(|row| self.outcomes[row as usize].store(RowAction::Unchanged as u8, Relaxed)),
        }
        Ok(())
    }

    pub(super) fn file_change(&self, file: usize) -> FileChange {
        self.files.lock()[file]
    }

    pub(super) fn outcome(&self, row: usize) -> RowAction {
        RowAction::ALL[self.outcomes[row].load(Relaxed) as usize]
    }

    pub fn rows(&self) -> Rows {
        let mut counts = [0; RowAction::ALL.len()];
        (0..self.outcomes.len()).for_each(|row| counts[self.outcome(row) as usize] += 1);
        let mut rows = Rows::default();
        let count = |outcome: RowAction| counts[outcome as usize];
        (rows.inserted, rows.updated) = (count(RowAction::Inserted), count(RowAction::Updated));
        (rows.unchanged, rows.superseded) = (count(RowAction::Unchanged), count(RowAction::Superseded));
        rows.deleted = count(RowAction::Deleted);
        rows
    }

    /// Returns the edits of these rows of a file, or None if there are none.
    pub(super) fn edits(&self, load: &LoadContext, file: usize, rows: Range<usize>) -> Result<Option<Edits>> {
        let first = row_address(file, rows.start);
        let found =
            self.edits.within(&load.run.resources.spill_buffer, first..row_address(file, rows.end))?;
        let Some([addresses, is_removed, by, hashes, has_new_end, ends]) = found else { return Ok(None) };
        let is_removed = is_removed.as_boolean();
        let has_new_end = has_new_end.as_boolean();
        let open = ends.logical_nulls();
        let edit = |(at, address): (usize, &u64)| {
            let action = match (is_removed.value(at), by.is_valid(at)) {
                (false, _) => EditAction::Keep,
                (true, false) => EditAction::Remove,
                (true, true) => EditAction::Replace(at as u32),
            };
            let end = open.as_ref().is_none_or(|open| open.is_valid(at)).then_some(at as u32);
            Edit { address: address - first, action, new_end: has_new_end.value(at).then_some(end) }
        };
        Ok(Some(Edits {
            list: numbers(&addresses).iter().enumerate().map(edit).collect(),
            numbers: by,
            hashes,
            ends,
        }))
    }

    /// Returns the `_valid_from` and `_valid_to` of the incoming rows that start at number `first` and have these
    /// versions.
    pub fn validity(&self, load: &LoadContext, first: usize, versions: &ArrayRef) -> Result<[ArrayRef; 2]> {
        let rows = first as u64..(first + versions.len()) as u64;
        let Some([bounded, starts, ends]) = self.validity.within(&load.run.resources.spill_buffer, rows)?
        else {
            return Ok([versions.clone(), new_null_array(versions.data_type(), versions.len())]);
        };
        let mut indices = vec![None; versions.len()];
        numbers(&bounded).iter().zip(0..).for_each(|(&row, at)| indices[row as usize - first] = Some(at));
        let indices = UInt32Array::from(indices);
        let starts = take(&starts, &indices, None)?;
        Ok([zip(&is_null(&starts)?, versions, &starts)?, take(&ends, &indices, None)?])
    }
}
