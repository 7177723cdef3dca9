//! Identifies stored rows for a revert, and the run that wrote each.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::keys::{Keys, row_hashes};
use ingestia_pipeline::context::LoadContext;
use ingestia_table::delta::{Bounds, DataFile, SnapshotReader, StoredRows};
use ingestia_table::run_log::RunRecord;
use ingestia_table::schema::{BATCH_ID, INGESTION_ID};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

/// The hash of a row's primary key.
pub(super) type KeyHash = u128;

/// In merge and scd2, the hash of a whole row. In other modes, the rows of one run, loaded file and partition are
/// reverted together and share one hash, so that memory does not grow with the number of rows.
pub(super) type RowHash = u128;

/// Reads hashes, keys, runs and loaded files from stored rows.
pub(super) struct RowIdentity<'a> {
    load: &'a LoadContext,
    records: &'a [RunRecord],
    runs: HashMap<&'a str, usize>,
    pub run_column: usize,
    batch_column: usize,
}

impl<'a> RowIdentity<'a> {
    /// Indexes the runs by id, and finds the control columns.
    ///
    /// # Errors
    ///
    /// Returns an internal error if the table has no control columns.
    pub fn new(load: &'a LoadContext, records: &'a [RunRecord]) -> Result<Self> {
        let position = |name| {
            load.table.layout.position(name).ok_or_else(|| Error::internal("a control column is missing"))
        };
        Ok(Self {
            runs: records.iter().map(|record| record.summary.run_id.as_str()).zip(0..).collect(),
            run_column: position(INGESTION_ID)?,
            batch_column: position(BATCH_ID)?,
            records,
            load,
        })
    }

    /// The columns that [`Self::hashes`] reads.
    pub fn hashed_columns(&self) -> Vec<usize> {
        if self.load.table.plan.write_mode.upserts() {
            (0..self.load.table.layout.fields.len()).collect()
        } else {
            vec![self.run_column, self.batch_column]
        }
    }

    /// Returns the [`RowHash`] of each row.
    ///
    /// # Errors
    ///
    /// Fails if a column cannot be hashed.
    pub fn hashes(&self, file: &DataFile, rows: &StoredRows) -> Result<Vec<RowHash>> {
        let columns: Vec<_> = self.hashed_columns().into_iter().map(|at| rows.columns[at].clone()).collect();
        let mut hashes = row_hashes(&columns)?;
        if self.load.table.plan.replaces_partitions() {
            let partition = xxh3_128(
                format!("{:?}", file.partition(&self.load.table.layout.partition_names())).as_bytes(),
            );
            hashes.iter_mut().for_each(|hash| *hash ^= partition);
        }
        Ok(hashes)
    }

    /// Returns the [`KeyHash`] of each row.
    ///
    /// # Errors
    ///
    /// Fails if the key columns cannot be encoded.
    pub fn keys(&self, rows: &StoredRows) -> Result<Vec<KeyHash>> {
        let keys = Keys::of(&rows.columns, &self.load.table.key)?;
        Ok((0..rows.len).map(|row| xxh3_128(keys.get(row))).collect())
    }

    /// Returns the index of the run that wrote a row, or None for a row from another tool.
    pub fn run(&self, rows: &StoredRows, row: usize) -> Option<usize> {
        self.runs.get(text(rows, self.run_column, row)?).copied()
    }

    pub fn batch<'r>(&self, rows: &'r StoredRows, row: usize) -> Option<&'r str> {
        text(rows, self.batch_column, row)
    }

    /// Returns the bounds for pruning, by their statistics, the files that hold no rows of a run.
    pub fn bounds_of(&self, run: usize) -> [(usize, Bounds); 1] {
        let id = &self.records[run].summary.run_id;
        [(self.run_column, Bounds::Text(id.clone(), id.clone()))]
    }

    /// Reads `columns` of the files that `include_file` accepts, in parallel. `visit` gets each batch with its file's
    /// index, and returns an update to `state`, so that only the updates run under the lock.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, if `visit` fails, or if the run is cancelled.
    pub fn scan<State: Send, Update: FnOnce(&mut State)>(
        &self,
        reader: &SnapshotReader,
        include_file: impl Fn(usize) -> bool + Sync,
        columns: &[usize],
        state: &mut State,
        visit: impl Fn(usize, &StoredRows) -> Result<Update> + Sync,
    ) -> Result<()> {
        let workers = &self.load.run.resources.workers;
        let state = Mutex::new(state);
        workers.each(reader.files.len(), async |file| {
            let mut batches = reader.read(file, columns.to_vec());
            while include_file(file)
                && let Some(rows) = batches.try_next().await?
            {
                workers.check()?;
                let update = visit(file, &rows)?;
                update(&mut state.lock());
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn text(rows: &StoredRows, column: usize, row: usize) -> Option<&str> {
    let values = rows.columns[column].as_string_view();
    values.is_valid(row).then(|| values.value(row))
}
