//! Finds the matching rows in every Parquet file of a table's folder: live ones, old ones and the change feed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::Code;
use ingestia_pipeline::erased::{Bound, Hash, HashKey};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::{DataFile, Snapshot, SnapshotReader, nested_tables};
use ingestia_table::schema::{BATCH_ID, SOURCE_LINE};
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;

use super::journal::Target;
use crate::ops::vacuum::is_table_file;

/// What is looked for, and what is wanted of the rows that are found.
pub(super) struct Search<'a> {
    pub targets: &'a [Target],
    /// Sets of columns whose values are gathered from the rows of personal targets.
    pub gathers: &'a [Vec<usize>],
    /// Whether [`Found::old_rows`] are wanted.
    pub keeps_old_rows: bool,
    pub key: HashKey,
}

#[derive(Default)]
pub(super) struct Found {
    /// For each file that was read: whether it holds such a row, or cannot tell.
    pub files: HashMap<Path, bool>,
    /// Whether any file, live or not, certainly holds one.
    pub has_traces: bool,
    /// The live rows: in all, and for each `_batch_id`.
    pub rows: u64,
    pub rows_by_batch: BTreeMap<String, u64>,
    /// The places of the targets that miss some row of the table's files which another matches.
    pub partial_targets: BTreeSet<usize>,
    /// The rows that only old files hold, and that the table's readers may still have.
    pub old_rows: Vec<RecordBatch>,
    /// The batch and source line of each row, live or not.
    pub lines: HashMap<String, HashSet<i64>>,
    /// For each gathered set of columns, by its place: the hashes of its values, unless one is NULL.
    pub values: BTreeMap<usize, HashSet<Hash>>,
}

/// The data files in a table's folder that its version does not read, and the live ones that hide deleted rows.
pub(super) async fn other_files(stored: &Snapshot) -> Result<Vec<ObjectMeta>> {
    let mut objects = stored.place.objects().await?;
    let plain = stored.files()?.into_iter().filter(|file| file.add.deletion_vector.is_none());
    let (plain, nested): (HashSet<_>, Vec<_>) =
        (plain.map(|file| file.path).collect(), nested_tables(&objects).collect());
    objects.retain(|ObjectMeta { location, .. }| {
        is_table_file(location.as_ref(), true, true)
            && (location.extension() == Some("tmp")
                || !location.as_ref().starts_with(ingestia_table::run_log::FOLDER))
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
    pub fn run(
        &self,
        opened: &TableState,
        others: &[ObjectMeta],
        resources: &ExecResources,
    ) -> Result<Found> {
        let found = Mutex::default();
        if let Some(view) = opened.stored.as_deref() {
            self.in_files(opened, view, true, &found, resources)?;
        }
        self.in_others(opened, others, found.into_inner(), resources)
    }

    /// Adds what these files hold, which are not live.
    pub fn in_others(
        &self,
        opened: &TableState,
        others: &[ObjectMeta],
        found: Found,
        resources: &ExecResources,
    ) -> Result<Found> {
        let found = Mutex::new(found);
        if let Some(view) = opened.stored.as_deref() {
            self.in_files(
                opened,
                &view.over(others.iter().map(DataFile::listed).collect()),
                false,
                &found,
                resources,
            )?;
        }
        Ok(found.into_inner())
    }

    fn in_files(
        &self,
        opened: &TableState,
        view: &SnapshotReader,
        is_live: bool,
        found: &Mutex<Found>,
        resources: &ExecResources,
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
                resources.workers.check()?;
                if matching(self.bounds(), &rows.columns)?.count_set_bits() > 0 {
                    return self.note_rows(opened, view, file, is_live, found).await.map(|()| true);
                }
            }
            Ok(false)
        };
        let holds = resources.workers.each(view.files.len(), async |file| match search(file).await {
            Err(error) if !is_live && is_unreadable(&error) => Ok(true),
            holds => holds,
        })?;
        for (file, holds) in view.files.iter().zip(holds) {
            *found.lock().files.entry(file.path.clone()).or_default() |= holds;
        }
        Ok(())
    }

    async fn note_rows(
        &self,
        opened: &TableState,
        view: &SnapshotReader,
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
            let matched = self.gather(&rows.columns, &mut found)?;
            found.rows += if is_live { matched.count_set_bits() as u64 } else { 0 };
            for (place, bound) in self.bounds().enumerate().filter(|_| matched.count_set_bits() > 0) {
                let is_partial = bound.rows_in(&rows.columns)? != matched;
                found.partial_targets.extend(is_partial.then_some(place));
            }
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
        if !is_live && self.keeps_old_rows {
            self.keep_old_rows(opened, view, file, found).await?;
        }
        Ok(())
    }

    /// With a key, only the rows whose whole key is erased: another old row may be of a key that has moved on.
    async fn keep_old_rows(
        &self,
        opened: &TableState,
        view: &SnapshotReader,
        file: usize,
        found: &Mutex<Found>,
    ) -> Result<()> {
        let key = opened.plan().key();
        let takes_key =
            |bound: &&Bound| key.is_empty() || bound.columns.iter().all(|column| key.contains(column));
        let mut batches = view.read(file, view.all_columns());
        while let Some(rows) = batches.try_next().await? {
            let matched = BooleanArray::new(matching(self.bounds().filter(takes_key), &rows.columns)?, None);
            let named = opened
                .layout
                .fields
                .iter()
                .zip(rows.columns)
                .map(|(field, values)| (&field.name, values, true));
            let rows = filter_record_batch(&RecordBatch::try_from_iter_with_nullable(named)?, &matched)?;
            found.lock().old_rows.extend(Some(rows).filter(|rows| rows.num_rows() > 0));
        }
        Ok(())
    }

    /// The matching rows among some of the plan's shape. The wanted values are taken from them.
    pub fn gather(&self, arrays: &[ArrayRef], found: &mut Found) -> Result<BooleanBuffer> {
        let mut matched = BooleanBuffer::new_unset(arrays[0].len());
        for Target { role, bound } in self.targets {
            let own = bound.rows_in(arrays)?;
            for (set, columns) in self.gathers.iter().enumerate().filter(|_| role.is_personal()) {
                let whole = own
                    .set_indices()
                    .filter(|&row| columns.iter().all(|&column| arrays[column].is_valid(row)));
                let hashes = whole.map(self.key.of_rows(arrays, columns)).collect::<Result<Vec<_>>>()?;
                found.values.entry(set).or_default().extend(hashes);
            }
            matched = &matched | &own;
        }
        found.has_traces |= matched.count_set_bits() > 0;
        Ok(matched)
    }
}

/// A file that was cut short, or has other types than the table has now, may hold anything.
pub(super) fn is_unreadable(error: &Error) -> bool {
    error.has_code(Code::UnreadableTable) || error.has_code(Code::Internal)
}
