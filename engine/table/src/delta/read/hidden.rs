//! Hides some rows from a [`SnapshotReader`], such as the rows of the source files that a run replaces.

use std::collections::HashSet;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ingestia_common::error::Result;

use super::{OpenDataFile, SnapshotReader, StoredRows};
use crate::delta::bounds::Bounds;
use crate::delta::snapshot::DataFile;

/// Matches the rows that have one of `values` in a string column.
pub(super) struct Hidden {
    pub column: usize,
    values: HashSet<String>,
}

/// Selects the visible or the hidden rows of a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Shown,
    Hidden,
}

impl SnapshotReader {
    /// Returns a reader of the same files that skips the rows with one of `values` in `column`.
    pub fn hiding(&self, column: usize, values: HashSet<String>) -> Self {
        Self { hidden: Some(Hidden { column, values }), ..self.over(self.files.clone()) }
    }

    pub fn hides_rows(&self) -> bool {
        self.hidden.is_some()
    }

    /// How many of a file's live rows are hidden.
    pub async fn count_hidden(&self, file: usize) -> Result<u64> {
        let Some(Hidden { column, values }) = &self.hidden else { return Ok(0) };
        let may_contain =
            |value: &String| self.may_contain(file, &[(*column, Bounds::Text(value.clone(), value.clone()))]);
        if !values.iter().any(may_contain) {
            return Ok(0);
        }
        self.read_hidden(file, Vec::new()).try_fold(0, async |count, rows| Ok(count + rows.len as u64)).await
    }

    pub fn read_hidden(&self, file: usize, projection: Vec<usize>) -> BoxStream<'_, Result<StoredRows>> {
        self.rows(file, projection, Side::Hidden)
    }

    /// Returns the live numbers of a file's hidden rows.
    pub async fn hidden_rows(&self, file: &OpenDataFile) -> Result<Vec<usize>> {
        let Some(hidden) = &self.hidden else { return Ok(Vec::new()) };
        let mut batches = file.batches(0..file.physical_rows(), &self.stored_names([hidden.column]));
        let (mut rows, mut offset) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let on_side = self.on_side(hidden, &self.files[file.index], &batch, Side::Hidden)?;
            rows.extend(on_side.values().set_indices().map(|row| offset + row));
            offset += batch.num_rows();
        }
        Ok(rows)
    }

    pub(super) fn side_of(&self, file: &DataFile, batch: RecordBatch, side: Side) -> Result<RecordBatch> {
        let Some(hidden) = &self.hidden else { return Ok(batch) };
        Ok(filter_record_batch(&batch, &self.on_side(hidden, file, &batch, side)?)?)
    }

    fn on_side(
        &self,
        hidden: &Hidden,
        file: &DataFile,
        batch: &RecordBatch,
        side: Side,
    ) -> Result<BooleanArray> {
        let found = self.project(file, batch, &[hidden.column], 0)?.columns.swap_remove(hidden.column);
        let is_hidden = |value: Option<&str>| value.is_some_and(|value| hidden.values.contains(value));
        let on_side = found.as_string_view().iter().map(|value| is_hidden(value) == (side == Side::Hidden));
        Ok(on_side.collect::<Vec<_>>().into())
    }
}
