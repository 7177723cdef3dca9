//! One data file with its footer and deletion vector, from which any range of rows can be read.
//!
//! A *physical* row number counts all the rows of the file, and a *live* one only those that are not deleted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::TimeUnit;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use ingestia_common::error::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, RowSelection};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use super::{damaged, position};
use crate::delta::ranges::RangeReader;
use crate::delta::snapshot::DataFile;
use crate::delta::storage::TableStore;
use crate::parquet_compat::{self, Calendar};

/// About how many values and bytes a batch holds, so that wide tables and long rows get short batches.
const BATCH_VALUES: usize = 1 << 17;
const BATCH_BYTES: usize = 2 << 20;
const MAX_BATCH_ROWS: usize = 1 << 15;

/// An open data file of a [`super::SnapshotReader`].
#[derive(Clone)]
pub struct OpenDataFile {
    /// The file's index in the reader.
    pub index: usize,
    store: TableStore,
    pub(in crate::delta) file: Arc<DataFile>,
    bytes: RangeReader,
    metadata: ArrowReaderMetadata,
    /// The physical numbers of the deleted rows, in ascending order.
    pub(in crate::delta) deleted: Arc<[u64]>,
}

pub(super) async fn footer(
    store: &TableStore,
    file: &DataFile,
) -> Result<(RangeReader, ArrowReaderMetadata)> {
    let (object_store, path) = store.locate(file)?;
    let mut bytes = RangeReader { store: object_store, path, size: file.size() };
    let options = parquet_compat::reader_options().with_skip_arrow_metadata(true);
    let found = ArrowReaderMetadata::load_async(&mut bytes, options).await;
    let metadata =
        found.and_then(|found| parquet_compat::with_preferred_types(&found, TimeUnit::Microsecond));
    Ok((bytes, metadata.map_err(|error| damaged(store, file, &error))?))
}

impl OpenDataFile {
    pub(super) async fn open(store: &TableStore, file: &DataFile, index: usize) -> Result<Self> {
        let (bytes, metadata) = footer(store, file).await?;
        let read = |vector: delta_kernel::actions::deletion_vector::DeletionVectorDescriptor| {
            vector.row_indexes(store.log.engine(None).storage_handler(), store.log.root_url())
        };
        let deleted =
            file.deletion_vector()?.map(read).transpose().map_err(|error| damaged(store, file, &error))?;
        let mut deleted = deleted.unwrap_or_default();
        deleted.retain(|&row| (row as i64) < metadata.metadata().file_metadata().num_rows());
        Ok(Self {
            index,
            store: store.clone(),
            file: Arc::new(file.clone()),
            bytes,
            metadata,
            deleted: deleted.into(),
        })
    }

    pub fn physical_rows(&self) -> usize {
        self.metadata.metadata().file_metadata().num_rows().max(0) as usize
    }

    /// The number of live rows before a physical row.
    pub fn live_before(&self, row: usize) -> usize {
        row - self.deleted.partition_point(|&deleted| deleted < row as u64)
    }

    /// The physical number of a live row.
    pub fn physical(&self, live: usize) -> usize {
        let (mut low, mut high) = (0, self.deleted.len());
        while low < high {
            let middle = (low + high) / 2;
            if self.deleted[middle] <= (live + middle) as u64 { low = middle + 1 } else { high = middle }
        }
        live + low
    }

    /// The physical rows of each row group.
    pub fn row_groups(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.metadata.metadata().row_groups().iter().scan(0, |end, group| {
            let start = std::mem::replace(end, *end + group.num_rows().max(0) as usize);
            Some(start..*end)
        })
    }

    /// Returns the same file without its deletion vector.
    pub fn with_deleted_rows(self) -> Self {
        Self { deleted: Arc::default(), ..self }
    }

    /// Reads the live rows among a range of physical rows, with those of the named columns that the file has.
    pub(super) fn batches(
        &self,
        span: Range<usize>,
        names: &[&str],
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let overlaps = |(_, rows): &(usize, Range<usize>)| rows.start < span.end && span.start < rows.end;
        let (groups, rows): (Vec<_>, Vec<_>) = self.row_groups().enumerate().filter(overlaps).unzip();
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return stream::empty().boxed() };
        let covered = first.start..last.end;
        let roots = names.iter().filter_map(|name| position(self.metadata.schema(), name));
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), roots);
        let batch_rows =
            (BATCH_VALUES / names.len().max(1)).max(256).min(BATCH_BYTES / self.row_bytes(&groups, &mask));
        let mut builder =
            ParquetRecordBatchStreamBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone())
                .with_row_groups(groups)
                .with_projection(mask)
                .with_batch_size(batch_rows.clamp(1, MAX_BATCH_ROWS));
        if self.live_before(span.end) - self.live_before(span.start) < covered.len() {
            builder = builder.with_row_selection(self.selection(span, covered));
        }
        let (store, file) = (self.store.clone(), self.file.clone());
        let calendar = Calendar::of(self.metadata.metadata().file_metadata());
        let rebased = move |batch: RecordBatch| {
            let Some(calendar) = calendar.filter(|_| batch.num_columns() > 0) else { return Ok(batch) };
            let columns =
                batch.columns().iter().map(|column| calendar.rebase(column)).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(batch.schema(), columns)?)
        };
        let batches =
            builder.build().map_or_else(|error| stream::iter([Err(error)]).boxed(), StreamExt::boxed);
        batches.map(move |batch| rebased(batch.map_err(|error| damaged(&store, &file, &error))?)).boxed()
    }

    /// The greatest mean size of a row in these row groups, before compression.
    fn row_bytes(&self, groups: &[usize], mask: &ProjectionMask) -> usize {
        let mean = |&group: &usize| {
            let group = self.metadata.metadata().row_group(group);
            let leaves = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
            leaves.map(|(_, chunk)| chunk.uncompressed_size()).sum::<i64>() / group.num_rows().max(1)
        };
        groups.iter().map(mean).max().unwrap_or(0).max(1) as usize
    }

    /// Selects the live rows of `span` among the `covered` rows of its row groups.
    fn selection(&self, span: Range<usize>, covered: Range<usize>) -> RowSelection {
        let at = |row: usize| self.deleted.partition_point(|&deleted| deleted < row as u64);
        let ends =
            self.deleted[at(span.start)..at(span.end)].iter().map(|&row| row as usize).chain([span.end]);
        let mut start = span.start;
        let ranges =
            ends.map(|end| std::mem::replace(&mut start, end + 1) - covered.start..end - covered.start);
        RowSelection::from_consecutive_ranges(ranges.filter(|range| !range.is_empty()), covered.len())
    }
}
