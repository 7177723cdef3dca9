//! How a revert tells stored rows apart, and which run wrote them.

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

pub(super) type KeyHash = u128;

/// In merge and scd2, the hash of a whole row. Elsewhere all the rows of one run, batch and partition stand or
/// fall together and share one, so that memory does not grow with their number.
pub(super) type RowHash = u128;

pub(super) struct RowIdentity<'a> {
    job: &'a LoadContext,
    records: &'a [RunRecord],
    runs: HashMap<&'a str, usize>,
    pub run_column: usize,
    batch_column: usize,
}

impl<'a> RowIdentity<'a> {
    pub fn new(job: &'a LoadContext, records: &'a [RunRecord]) -> Result<Self> {
        let position = |name| {
            job.table.layout.position(name).ok_or_else(|| Error::internal("a control column is missing"))
        };
        Ok(Self {
            runs: records.iter().map(|record| record.summary.run_id.as_str()).zip(0..).collect(),
            run_column: position(INGESTION_ID)?,
            batch_column: position(BATCH_ID)?,
            records,
            job,
        })
    }

    /// The columns that [`Self::hashes`] reads.
    pub fn hashed_columns(&self) -> Vec<usize> {
        if self.job.table.plan.write_mode.upserts() {
            (0..self.job.table.layout.fields.len()).collect()
        } else {
            vec![self.run_column, self.batch_column]
        }
    }

    pub fn hashes(&self, file: &DataFile, rows: &StoredRows) -> Result<Vec<RowHash>> {
        let columns: Vec<_> = self.hashed_columns().into_iter().map(|at| rows.columns[at].clone()).collect();
        let mut hashes = row_hashes(&columns)?;
        if self.job.table.plan.replaces_partitions() {
            let partition =
                xxh3_128(format!("{:?}", file.partition(&self.job.table.layout.helper_names())).as_bytes());
            hashes.iter_mut().for_each(|hash| *hash ^= partition);
        }
        Ok(hashes)
    }

    pub fn keys(&self, rows: &StoredRows) -> Result<Vec<KeyHash>> {
        let keys = Keys::of(&rows.columns, &self.job.table.key)?;
        Ok((0..rows.len).map(|row| xxh3_128(keys.get(row))).collect())
    }

    /// The place in the chain of the run that wrote a row. None for another tool's row.
    pub fn run(&self, rows: &StoredRows, row: usize) -> Option<usize> {
        self.runs.get(text(rows, self.run_column, row)?).copied()
    }

    pub fn batch<'r>(&self, rows: &'r StoredRows, row: usize) -> Option<&'r str> {
        text(rows, self.batch_column, row)
    }

    /// What a file's statistics must allow if it holds rows of a run.
    pub fn bounds_of(&self, run: usize) -> [(usize, Bounds); 1] {
        let id = &self.records[run].summary.run_id;
        [(self.run_column, Bounds::Text(id.clone(), id.clone()))]
    }

    /// Reads some columns of the `wanted` files in parallel. `visit` gets each batch of rows with its file, and
    /// returns the update to make to `state`, so that only the updates take turns.
    pub fn scan<State: Send, Update: FnOnce(&mut State)>(
        &self,
        view: &SnapshotReader,
        wanted: impl Fn(usize) -> bool + Sync,
        columns: &[usize],
        state: &mut State,
        visit: impl Fn(usize, &StoredRows) -> Result<Update> + Sync,
    ) -> Result<()> {
        let (workers, state) = (&self.job.run.resources.workers, Mutex::new(state));
        workers.each(view.files.len(), async |file| {
            let mut batches = view.read(file, columns.to_vec());
            while wanted(file)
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
