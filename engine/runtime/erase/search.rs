//! Finds the matching rows in every Parquet file of a table's folder: live ones, old ones and the change feed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;

use super::journal::Target;
use crate::erased::{Bound, Hash, HashKey};
use crate::error::Result;
use crate::lake::{DataFile, Stored, View, nested_tables};
use crate::layout::{BATCH_ID, IS_CURRENT, SOURCE_LINE};
use crate::run::Opened;
use crate::upkeep::is_table_file;
use crate::work::Work;

/// What is looked for, and what is wanted of the rows that are found.
pub(super) struct Search<'a> {
    pub targets: &'a [Target],
    /// Sets of columns whose values are gathered from the rows of personal targets.
    pub gathers: &'a [Vec<usize>],
    pub key: HashKey,
}

#[derive(Default)]
pub(super) struct Found {
    /// For each file that was read: whether it holds such a row, or cannot tell.
    pub files: HashMap<Path, bool>,
    /// Whether any file, live or not, certainly holds one.
    pub has_traces: bool,
    /// The live rows: in all, for each target by its place, and for each `_batch_id`.
    pub rows: u64,
    pub rows_by_target: BTreeMap<usize, u64>,
    pub rows_by_batch: BTreeMap<String, u64>,
    /// The batch and source line of each row, live or not.
    pub lines: HashMap<String, HashSet<i64>>,
    /// For each gathered set of columns, by its place: the hashes of its values, unless one is NULL.
    pub values: BTreeMap<usize, HashSet<Hash>>,
}

/// The data files in a table's folder that its version does not read, and the live ones that hide deleted rows.
pub(super) async fn other_files(stored: &Stored) -> Result<Vec<ObjectMeta>> {
    let mut objects = stored.place.objects().await?;
    let plain = stored.files()?.into_iter().filter(|file| file.add.deletion_vector.is_none());
    let (plain, nested): (HashSet<_>, Vec<_>) =
        (plain.map(|file| file.path).collect(), nested_tables(&objects).collect());
    objects.retain(|ObjectMeta { location, .. }| {
        is_table_file(location.as_ref(), true, true)
            && (location.extension() == Some("tmp") || !location.as_ref().starts_with(crate::ledger::FOLDER))
            && !plain.contains(location)
            && !nested.iter().any(|table| location.prefix_matches(table))
    });
    Ok(objects)
}

/// The rows that any of the targets matches.
pub(super) fn matching<'a>(
    bounds: impl IntoIterator<Item = &'a Bound>,
    arrays: &[ArrayRef],
) -> Result<BooleanBuffer> {
    let none = BooleanBuffer::new_unset(arrays[0].len());
    bounds.into_iter().try_fold(none, |found, bound| Ok(&found | &bound.rows_in(arrays)?))
}

/// The columns that these matchers read.
pub(super) fn columns_of<'a>(bounds: impl IntoIterator<Item = &'a Bound>) -> Vec<usize> {
    Vec::from_iter(BTreeSet::from_iter(bounds.into_iter().flat_map(|bound| bound.columns.iter().copied())))
}

impl Search<'_> {
    pub fn bounds(&self) -> impl Iterator<Item = &Bound> {
        self.targets.iter().map(|target| &target.bound)
    }

    /// In the live files, and in these others.
    pub fn run(&self, opened: &Opened, others: &[ObjectMeta], work: &Work) -> Result<Found> {
        let found = Mutex::default();
        if let Some(view) = opened.stored.as_deref() {
            self.in_files(opened, view, true, &found, work)?;
        }
        self.in_others(opened, others, found.into_inner(), work)
    }

    /// Adds what these files hold, which are not live.
    pub fn in_others(
        &self,
        opened: &Opened,
        others: &[ObjectMeta],
        found: Found,
        work: &Work,
    ) -> Result<Found> {
        let found = Mutex::new(found);
        if let Some(view) = opened.stored.as_deref() {
            self.in_files(
                opened,
                &view.over(others.iter().map(DataFile::listed).collect()),
                false,
                &found,
                work,
            )?;
        }
        Ok(found.into_inner())
    }

    fn in_files(
        &self,
        opened: &Opened,
        view: &View,
        is_live: bool,
        found: &Mutex<Found>,
        work: &Work,
    ) -> Result<()> {
        let columns = columns_of(self.bounds());
        let search = async |file: usize| {
            if columns.is_empty() {
                return Ok(false);
            }
            if !is_live && !view.stores(file, &columns).await? {
                return Ok(true);
            }
            let mut batches = view.read(file, columns.clone());
            while let Some(rows) = batches.try_next().await? {
                work.crew.check()?;
                if matching(self.bounds(), &rows.columns)?.count_set_bits() > 0 {
                    return self.note_rows(opened, view, file, is_live, found).await.map(|()| true);
                }
            }
            Ok(false)
        };
        let holds = work.crew.each(view.files.len(), async |file| match search(file).await {
            // A file that was cut short, or has other types, may hold anything.
            Err(error) if !is_live && (error.has_code("unreadable_table") || error.has_code("internal")) => {
                Ok(true)
            }
            holds => holds,
        })?;
        for (file, holds) in view.files.iter().zip(holds) {
            *found.lock().files.entry(file.path.clone()).or_default() |= holds;
        }
        Ok(())
    }

    async fn note_rows(
        &self,
        opened: &Opened,
        view: &View,
        file: usize,
        is_live: bool,
        found: &Mutex<Found>,
    ) -> Result<()> {
        let origin = opened.layout.position(BATCH_ID).zip(opened.layout.position(SOURCE_LINE));
        let mut wanted = BTreeSet::from_iter(columns_of(self.bounds()));
        wanted.extend(
            self.gathers.iter().flatten().copied().chain(origin.into_iter().flat_map(<[usize; 2]>::from)),
        );
        let mut batches = view.read(file, Vec::from_iter(wanted));
        while let Some(rows) = batches.try_next().await? {
            let mut found = found.lock();
            let matched = self.gather(&rows.columns, is_live, &mut found)?;
            for (row, (batch, line)) in matched.set_indices().flat_map(|row| Some(row).zip(origin)) {
                let (batch, lines) = (rows.columns[batch].as_string_view().value(row), &rows.columns[line]);
                found
                    .lines
                    .entry(batch.to_owned())
                    .or_default()
                    .insert(lines.as_primitive::<Int64Type>().value(row));
                *found.rows_by_batch.entry(batch.to_owned()).or_default() += u64::from(is_live);
            }
        }
        Ok(())
    }

    /// Counts the matching rows among some of the plan's shape, takes the wanted values from them, and gives them.
    pub fn gather(&self, arrays: &[ArrayRef], is_live: bool, found: &mut Found) -> Result<BooleanBuffer> {
        let mut matched = BooleanBuffer::new_unset(arrays[0].len());
        for (place, Target { role, bound }) in self.targets.iter().enumerate() {
            let own = bound.rows_in(arrays)?;
            *found.rows_by_target.entry(place).or_default() +=
                if is_live { own.count_set_bits() as u64 } else { 0 };
            for (set, columns) in self.gathers.iter().enumerate().filter(|_| role.is_personal()) {
                let whole = own
                    .set_indices()
                    .filter(|&row| columns.iter().all(|&column| arrays[column].is_valid(row)));
                let hashes = whole.map(self.key.of_rows(arrays, columns)).collect::<Result<Vec<_>>>()?;
                found.values.entry(set).or_default().extend(hashes);
            }
            matched = &matched | &own;
        }
        found.rows += if is_live { matched.count_set_bits() as u64 } else { 0 };
        found.has_traces |= matched.count_set_bits() > 0;
        Ok(matched)
    }
}

/// Of a matcher's hashes, those that some live row has which is none of `but`. `current` leaves out history.
pub(super) fn still_held(
    opened: &Opened,
    bound: &Bound,
    but: &[&Bound],
    current: bool,
    work: &Work,
) -> Result<HashSet<Hash>> {
    let Some(view) = opened.stored.as_deref() else { return Ok(HashSet::new()) };
    let current = opened.layout.position(IS_CURRENT).filter(|_| current);
    let wanted = [columns_of(but.iter().copied().chain([bound])), Vec::from_iter(current)].concat();
    let held = work.crew.each(view.files.len(), async |file| {
        let (mut batches, mut held) = (view.read(file, wanted.clone()), Vec::new());
        while let Some(rows) = batches.try_next().await? {
            work.crew.check()?;
            let mut own = bound.rows_in(&rows.columns)?;
            if own.count_set_bits() > 0 {
                own = &own & &!&matching(but.iter().copied(), &rows.columns)?;
            }
            let own = own
                .set_indices()
                .filter(|&row| current.is_none_or(|at| rows.columns[at].as_boolean().value(row)));
            held.extend(
                own.map(bound.matcher.key.of_rows(&rows.columns, &bound.columns))
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        Ok(held)
    })?;
    Ok(held.into_iter().flatten().collect())
}
