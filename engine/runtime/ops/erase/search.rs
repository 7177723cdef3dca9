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
use ingestia_pipeline::erased::{BoundMatcher, Hash, HashKey};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::delta::{DataFile, Snapshot, SnapshotReader, TableStore, nested_tables};
use ingestia_table::schema::{BATCH_ID, SOURCE_LINE};
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;

use super::journal::{Role, Target};
use crate::ops::vacuum::is_table_file;

/// The rows to look for, and the information to collect from them.
pub(super) struct Search<'a> {
    pub targets: &'a [Target],
    /// Sets of columns whose values are collected from the rows of personal targets.
    pub gathers: &'a [Vec<usize>],
    /// Whether to collect [`SearchResult::old_rows`].
    pub keeps_old_rows: bool,
    pub key: HashKey,
}

/// The result of a [`Search`].
#[derive(Default)]
pub(super) struct SearchResult {
    /// For each file that was read, whether it holds a matching row or cannot be searched.
    pub files: HashMap<Path, bool>,
    /// Whether any file, live or not, certainly holds a matching row.
    pub has_any_match: bool,
    /// The hashes of the `Own` targets that some row has.
    pub found: HashSet<Hash>,
    /// The number of matching live rows, in total and for each `_batch_id`.
    pub rows: u64,
    pub rows_by_batch: BTreeMap<String, u64>,
    /// The indexes of the targets that miss some row which another target matches.
    pub partial_targets: BTreeSet<usize>,
    /// The matching rows that only old files hold, and that downstream tables may still have.
    pub old_rows: Vec<RecordBatch>,
    /// The source lines of the matching rows, live or not, by `_batch_id`.
    pub lines: HashMap<String, HashSet<i64>>,
    /// For each collected set of columns, by index: the hashes of its values. Rows with a NULL in the set are left out.
    pub values: BTreeMap<usize, HashSet<Hash>>,
}

/// Lists the data files in a table's folder that the snapshot does not reference, and the live files whose deletion
/// vectors hide rows.
pub(super) async fn other_files(stored: &Snapshot) -> Result<Vec<ObjectMeta>> {
    let plain = stored.files()?.into_iter().filter(|file| file.add.deletion_vector.is_none());
    let plain: HashSet<_> = plain.map(|file| file.path).collect();
    let mut files = data_files(&stored.store, true).await?;
    files.retain(|file| !plain.contains(&file.location));
    Ok(files)
}

/// Lists the files that runs have staged in a folder which has no Delta log yet.
pub(super) async fn staged_files(store: &TableStore) -> Result<Vec<ObjectMeta>> {
    data_files(store, false).await
}

async fn data_files(store: &TableStore, has_table: bool) -> Result<Vec<ObjectMeta>> {
    let mut objects = store.objects().await?;
    let nested: Vec<_> = nested_tables(&objects).collect();
    objects.retain(|ObjectMeta { location, .. }| {
        is_table_file(location.as_ref(), has_table, true)
            && (location.extension() == Some("tmp")
                || !location.as_ref().starts_with(ingestia_table::run_log::FOLDER))
            && !nested.iter().any(|table| location.prefix_matches(table))
    });
    Ok(objects)
}

/// The rows that any of the targets matches.
pub(super) fn matching<'a>(
    bounds: impl IntoIterator<Item = &'a BoundMatcher>,
    arrays: &[ArrayRef],
) -> Result<BooleanBuffer> {
    let none = BooleanBuffer::new_unset(arrays[0].len());
    bounds.into_iter().try_fold(none, |matches, bound| Ok(&matches | &bound.rows_in(arrays)?))
}

/// The columns that these matchers read.
pub(super) fn columns_of<'a>(bounds: impl IntoIterator<Item = &'a BoundMatcher>) -> Vec<usize> {
    Vec::from_iter(BTreeSet::from_iter(bounds.into_iter().flat_map(|bound| bound.columns.iter().copied())))
}

impl Search<'_> {
    pub fn bounds(&self) -> impl Iterator<Item = &BoundMatcher> {
        self.targets.iter().map(|target| &target.bound)
    }

    /// Searches the live files, and the files in `others`.
    ///
    /// # Errors
    ///
    /// Fails if a live file cannot be read, if storage fails, or if the run is cancelled.
    pub fn run(
        &self,
        table_state: &TableState,
        others: &[ObjectMeta],
        resources: &ExecResources,
    ) -> Result<SearchResult> {
        let matches = Mutex::default();
        if let Some(reader) = table_state.stored.as_deref() {
            self.in_files(table_state, reader, true, &matches, resources)?;
        }
        self.in_others(table_state, others, matches.into_inner(), resources)
    }

    /// Searches files that are not live, and adds the results to `matches`. A damaged file counts as a match.
    ///
    /// # Errors
    ///
    /// Fails if storage fails, or if the run is cancelled.
    pub fn in_others(
        &self,
        table_state: &TableState,
        others: &[ObjectMeta],
        matches: SearchResult,
        resources: &ExecResources,
    ) -> Result<SearchResult> {
        let matches = Mutex::new(matches);
        if let Some(reader) = table_state.stored.as_deref() {
            self.in_files(
                table_state,
                &reader.over(others.iter().map(DataFile::listed).collect()),
                false,
                &matches,
                resources,
            )?;
        }
        Ok(matches.into_inner())
    }

    fn in_files(
        &self,
        table_state: &TableState,
        reader: &SnapshotReader,
        is_live: bool,
        matches: &Mutex<SearchResult>,
        resources: &ExecResources,
    ) -> Result<()> {
        let columns = columns_of(self.bounds());
        let search = async |file: usize| {
            if columns.is_empty() {
                return Ok(false);
            }
            if !is_live && !reader.stores(file, &columns).await? {
                return Ok(true);
            }
            let mut batches = reader.read(file, columns.clone());
            while let Some(rows) = batches.try_next().await? {
                resources.workers.check()?;
                if matching(self.bounds(), &rows.columns)?.count_set_bits() > 0 {
                    return self.note_rows(table_state, reader, file, is_live, matches).await.map(|()| true);
                }
            }
            Ok(false)
        };
        let holds = resources.workers.each(reader.files.len(), async |file| match search(file).await {
            Err(error) if !is_live && is_unreadable(&error) => Ok(true),
            holds => holds,
        })?;
        for (file, holds) in reader.files.iter().zip(holds) {
            *matches.lock().files.entry(file.path.clone()).or_default() |= holds;
        }
        Ok(())
    }

    async fn note_rows(
        &self,
        table_state: &TableState,
        reader: &SnapshotReader,
        file: usize,
        is_live: bool,
        matches: &Mutex<SearchResult>,
    ) -> Result<()> {
        let origin = table_state.layout.position(BATCH_ID).zip(table_state.layout.position(SOURCE_LINE));
        let mut projection = BTreeSet::from_iter(columns_of(self.bounds()));
        projection.extend(
            self.gathers.iter().flatten().copied().chain(origin.into_iter().flat_map(<[usize; 2]>::from)),
        );
        let mut batches = reader.read(file, Vec::from_iter(projection));
        while let Some(rows) = batches.try_next().await? {
            let mut matches = matches.lock();
            let matched = self.gather(&rows.columns, &mut matches)?;
            matches.rows += if is_live { matched.count_set_bits() as u64 } else { 0 };
            for (position, bound) in self.bounds().enumerate().filter(|_| matched.count_set_bits() > 0) {
                let is_partial = bound.rows_in(&rows.columns)? != matched;
                matches.partial_targets.extend(is_partial.then_some(position));
            }
            for (row, (batch, line)) in matched.set_indices().flat_map(|row| Some(row).zip(origin)) {
                let batch = rows.columns[batch].as_string_view().value(row);
                let lines = &rows.columns[line];
                matches
                    .lines
                    .entry(batch.to_owned())
                    .or_default()
                    .insert(lines.as_primitive::<Int64Type>().value(row));
                *matches.rows_by_batch.entry(batch.to_owned()).or_default() += u64::from(is_live);
            }
        }
        if !is_live && self.keeps_old_rows {
            self.keep_old_rows(table_state, reader, file, matches).await?;
        }
        Ok(())
    }

    /// Collects an old file's matching rows. If the table has a key, only matches on key columns count, since any other
    /// old row may have a key that has changed owners.
    async fn keep_old_rows(
        &self,
        table_state: &TableState,
        reader: &SnapshotReader,
        file: usize,
        matches: &Mutex<SearchResult>,
    ) -> Result<()> {
        let key = table_state.plan().key();
        let takes_key =
            |bound: &&BoundMatcher| key.is_empty() || bound.columns.iter().all(|column| key.contains(column));
        let mut batches = reader.read(file, reader.all_columns());
        while let Some(rows) = batches.try_next().await? {
            let matched = BooleanArray::new(matching(self.bounds().filter(takes_key), &rows.columns)?, None);
            let named = table_state
                .layout
                .fields
                .iter()
                .zip(rows.columns)
                .map(|(field, values)| (&field.name, values, true));
            let rows = filter_record_batch(&RecordBatch::try_from_iter_with_nullable(named)?, &matched)?;
            matches.lock().old_rows.extend(Some(rows).filter(|rows| rows.num_rows() > 0));
        }
        Ok(())
    }

    /// Returns the matching rows of `arrays`, which has the plan's columns, and collects their values in `matches`.
    ///
    /// # Errors
    ///
    /// Fails if a value cannot be hashed.
    pub fn gather(&self, arrays: &[ArrayRef], matches: &mut SearchResult) -> Result<BooleanBuffer> {
        let mut matched = BooleanBuffer::new_unset(arrays[0].len());
        for Target { role, bound } in self.targets {
            let own = bound.rows_in(arrays)?;
            for (set, columns) in self.gathers.iter().enumerate().filter(|_| role.is_personal()) {
                let non_null = own
                    .set_indices()
                    .filter(|&row| columns.iter().all(|&column| arrays[column].is_valid(row)));
                let hashes = non_null.map(self.key.of_rows(arrays, columns)).collect::<Result<Vec<_>>>()?;
                matches.values.entry(set).or_default().extend(hashes);
            }
            if *role == Role::Own {
                let hashes = own.set_indices().map(bound.matcher.key.of_rows(arrays, &bound.columns));
                matches.found.extend(hashes.collect::<Result<Vec<_>>>()?);
            }
            matched = &matched | &own;
        }
        matches.has_any_match |= matched.count_set_bits() > 0;
        Ok(matched)
    }
}

/// Whether an error may mean that a file is truncated, or has other types than the table has now. Such a file may hold
/// anything.
pub(super) fn is_unreadable(error: &Error) -> bool {
    error.has_code(Code::UnreadableTable) || error.has_code(Code::Internal)
}
