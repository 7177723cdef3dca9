//! Reads a stored table file by file, in the shape that today's dictionary gives it.

mod hidden;
mod retype;

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, NullArray, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{Schema, TimeUnit};
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ingestia_common::cast::{self, ParseOptions, RowError, RowErrorKind, to_arrow};
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::types::DataType;
use object_store::path::Path;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, RowSelection};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use serde_json::Value;

use self::hidden::{Hidden, Side};
use super::bounds::Bounds;
use super::metadata::Field;
use super::ranges::Ranges;
use super::snapshot::{DataFile, Snapshot};
use super::storage::TableStore;
use crate::parquet_compat::{self, Calendar};

/// About how many values a batch holds, so that wide tables get short batches.
const BATCH_VALUES: usize = 1 << 19;

pub struct SnapshotReader {
    pub stored: Snapshot,
    pub files: Vec<DataFile>,
    /// For each column of the view: its type, and where its values are.
    columns: Vec<(DataType, ColumnSource)>,
    /// For the dictionary's columns: how stored text is read if it gets a new type.
    spellings: Vec<ParseOptions>,
    /// For each file, the bounds of each column.
    bounds: Vec<OnceLock<Vec<Bounds>>>,
    hidden: Option<Hidden>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ColumnSource {
    /// A stored column, of its stored type.
    Column(String, DataType),
    Null,
    True,
}

/// Consecutive live rows of one file.
pub struct StoredRows {
    /// How many live rows of the file come before these.
    pub offset: usize,
    pub len: usize,
    /// Every column of the view. Those not asked for are placeholders.
    pub columns: Vec<ArrayRef>,
    /// Values that a changed type cannot hold.
    pub faults: Vec<RowError>,
}

impl SnapshotReader {
    pub fn new(stored: Snapshot, files: Vec<DataFile>, columns: Vec<(DataType, ColumnSource)>) -> Self {
        Self {
            bounds: files.iter().map(|_| OnceLock::new()).collect(),
            stored,
            files,
            columns,
            spellings: Vec::new(),
            hidden: None,
        }
    }

    /// Other files of the same table, in the same shape.
    pub fn over(&self, files: Vec<DataFile>) -> Self {
        Self::new(self.stored.clone(), files, self.columns.clone()).spelled(self.spellings.clone())
    }

    pub fn spelled(self, spellings: Vec<ParseOptions>) -> Self {
        Self { spellings, ..self }
    }

    /// The table as it is stored.
    pub fn plain(stored: Snapshot, fields: &[Field]) -> Result<Self> {
        let files = stored.files()?;
        Ok(Self::of_files(stored, files, fields))
    }

    /// Some files as they are stored.
    pub fn of_files(stored: Snapshot, files: Vec<DataFile>, fields: &[Field]) -> Self {
        let column = |field: &Field| {
            (field.data_type.clone(), ColumnSource::Column(field.name.clone(), field.data_type.clone()))
        };
        Self::new(stored, files, fields.iter().map(column).collect())
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// Whether a file may hold a row whose columns lie within the wanted bounds.
    pub fn may_hold(&self, file: usize, wanted: &[(usize, Bounds)]) -> bool {
        let bounds = self.bounds[file].get_or_init(|| {
            let stats = self.files[file].add.stats.as_deref();
            let stats: Value = stats.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let of_column = |(kind, origin): &(DataType, ColumnSource)| match origin {
                ColumnSource::Column(name, stored) if stored == kind => Bounds::of_file(&stats, name, kind),
                _ => Bounds::Unknown,
            };
            self.columns.iter().map(of_column).collect()
        });
        wanted.iter().all(|(column, wanted)| bounds[*column].may_hold(wanted))
    }

    /// How many live rows a file has.
    pub async fn count(&self, file: &DataFile) -> Result<u64> {
        let records = match file.records {
            Some(records) => records,
            None => self.open(file).await?.metadata().file_metadata().num_rows().max(0) as u64,
        };
        Ok(records.saturating_sub(
            file.add.deletion_vector.as_ref().map_or(0, |deleted| deleted.cardinality as u64),
        ))
    }

    /// Whether a file stores all these columns. It does not if it is older than one, or than its name.
    pub async fn stores(&self, file: usize, wanted: &[usize]) -> Result<bool> {
        let builder = self.open(&self.files[file]).await?;
        Ok(wanted.iter().all(|&column| {
            matches!(&self.columns[column].1, ColumnSource::Column(name, _) if position(builder.schema(), name).is_some())
        }))
    }

    /// A changed type has been tried on the rows before, so no value fails it here.
    pub fn read(&self, file: usize, wanted: Vec<usize>) -> BoxStream<'_, Result<StoredRows>> {
        let whole = |rows: StoredRows| match rows.faults.first() {
            Some(fault) => Err(Error::internal(format!("a stored value {}", fault.reason))),
            None => Ok(rows),
        };
        self.try_out(file, wanted).map(move |rows| rows.and_then(whole)).boxed()
    }

    /// As `read`, but a value that a changed type cannot hold is listed among the faults.
    pub fn try_out(&self, file: usize, wanted: Vec<usize>) -> BoxStream<'_, Result<StoredRows>> {
        self.rows(file, wanted, Side::Shown)
    }

    fn rows(&self, file: usize, wanted: Vec<usize>, side: Side) -> BoxStream<'_, Result<StoredRows>> {
        let file = &self.files[file];
        let needed: Vec<_> = wanted.iter().copied().chain(self.hidden.as_ref().map(|by| by.column)).collect();
        let rows = async_stream::try_stream! {
            let mut batches = self.batches(file, &needed).await?;
            let mut offset = 0;
            while let Some(batch) = batches.try_next().await? {
                let batch = self.side_of(file, batch, side)?;
                yield self.shape(file, &batch, &wanted, offset)?;
                offset += batch.num_rows();
            }
        };
        rows.boxed()
    }

    async fn open(&self, file: &DataFile) -> Result<ParquetRecordBatchStreamBuilder<Ranges>> {
        let (store, path) = self.stored.place.home_of(file)?;
        let mut reader = Ranges { store, path, size: file.size() };
        let options = parquet_compat::reading().with_skip_arrow_metadata(true);
        let found = ArrowReaderMetadata::load_async(&mut reader, options).await;
        let metadata = found
            .and_then(|found| parquet_compat::preferred(&found, TimeUnit::Microsecond))
            .map_err(|error| damaged(&self.stored.place, file, &error))?;
        Ok(ParquetRecordBatchStreamBuilder::new_with_metadata(reader, metadata))
    }

    pub(super) async fn calendar(&self, file: &DataFile) -> Result<Option<Calendar>> {
        Ok(Calendar::of(self.open(file).await?.metadata().file_metadata()))
    }

    async fn batches<'a>(
        &'a self,
        file: &'a DataFile,
        wanted: &[usize],
    ) -> Result<BoxStream<'a, Result<RecordBatch>>> {
        let place = &self.stored.place;
        let mut builder = self.open(file).await?;
        let roots = wanted.iter().filter_map(|&column| match &self.columns[column].1 {
            ColumnSource::Column(name, _) => position(builder.schema(), name),
            _ => None,
        });
        let projection = ProjectionMask::roots(builder.parquet_schema(), roots);
        if let Some(deleted) = file.deletion_vector()? {
            let total = builder.metadata().file_metadata().num_rows().max(0) as usize;
            let deleted = deleted.row_indexes(place.log.engine(None).storage_handler(), place.log.root_url());
            builder = builder
                .with_row_selection(live_rows(deleted.map_err(|error| damaged(place, file, &error))?, total));
        }
        let rows = (BATCH_VALUES / wanted.len().max(1)).clamp(256, 65_536);
        let calendar = Calendar::of(builder.metadata().file_metadata());
        let stream = builder.with_projection(projection).with_batch_size(rows).build();
        let unreadable = move |error| damaged(place, file, &error);
        let rebased = move |batch: RecordBatch| {
            let Some(calendar) = calendar.filter(|_| batch.num_columns() > 0) else { return Ok(batch) };
            let columns =
                batch.columns().iter().map(|column| calendar.rebase(column)).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(batch.schema(), columns)?)
        };
        Ok(stream.map_err(unreadable)?.map(move |batch| rebased(batch.map_err(unreadable)?)).boxed())
    }

    fn shape(
        &self,
        file: &DataFile,
        batch: &RecordBatch,
        wanted: &[usize],
        offset: usize,
    ) -> Result<StoredRows> {
        let len = batch.num_rows();
        let columns = vec![Arc::new(NullArray::new(len)) as ArrayRef; self.columns.len()];
        let mut rows = StoredRows { offset, len, columns, faults: Vec::new() };
        for &column in wanted {
            let (kind, origin) = &self.columns[column];
            rows.columns[column] = match origin {
                ColumnSource::Null => new_null_array(&to_arrow(kind), len),
                ColumnSource::True => Arc::new(BooleanArray::from(vec![true; len])),
                ColumnSource::Column(name, stored) if stored == kind => {
                    self.values(file, batch, name, stored)?
                }
                ColumnSource::Column(name, stored) => {
                    let old = self.values(file, batch, name, stored)?;
                    let (new, misfits) = retype::retype(
                        &old,
                        stored,
                        kind,
                        &self.spellings.get(column).cloned().unwrap_or_default(),
                    )?;
                    rows.faults.extend(misfits.into_iter().map(|(row, reason)| {
                        let value = cast::text(&old, row as usize);
                        RowError { row, kind: RowErrorKind::Type(column), reason, value }
                    }));
                    new
                }
            };
        }
        Ok(rows)
    }

    /// A stored column: from the log if it is a partition column, and NULL in files older than it.
    fn values(&self, file: &DataFile, batch: &RecordBatch, name: &str, kind: &DataType) -> Result<ArrayRef> {
        let found: ArrayRef = if file.add.partition_values.contains_key(name) {
            Arc::new(StringViewArray::from(vec![file.partition_value(name); batch.num_rows()]))
        } else if let Some(column) = position(batch.schema_ref(), name) {
            batch.column(column).clone()
        } else {
            return Ok(new_null_array(&to_arrow(kind), batch.num_rows()));
        };
        let fitted = match kind.is_nested() && *found.data_type() != to_arrow(kind) {
            // By name: a struct in an older file may lack fields.
            true => cast::array(&found, kind)
                .ok()
                .filter(|(_, misfits)| misfits.is_empty())
                .map(|(array, _)| array),
            false => cast_with_options(
                &found,
                &to_arrow(kind),
                &CastOptions { safe: false, ..CastOptions::default() },
            )
            .ok(),
        };
        fitted.ok_or_else(|| damaged(&self.stored.place, file, &format!("column `{name}` is not {kind}")))
    }
}

impl DataFile {
    fn deletion_vector(&self) -> Result<Option<DeletionVectorDescriptor>> {
        let Some(vector) = &self.add.deletion_vector else { return Ok(None) };
        let descriptor = vector.storage_type.as_ref().parse().and_then(|storage| {
            let place = vector.path_or_inline_dv.clone();
            DeletionVectorDescriptor::try_new(
                storage,
                place,
                vector.offset,
                vector.size_in_bytes,
                vector.cardinality,
            )
        });
        descriptor.map(Some).map_err(Error::storage)
    }

    /// The file in the table's folder that lists this one's deleted rows.
    pub(super) fn deletion_vector_path(&self, place: &TableStore) -> Result<Option<Path>> {
        let root = deltalake::table::normalize_table_url(place.log.root_url());
        let url = self
            .deletion_vector()?
            .map(|vector| vector.absolute_path(&root))
            .transpose()
            .map_err(Error::storage)?;
        Ok(url.flatten().and_then(|url| Path::from_url_path(url.path().strip_prefix(root.path())?).ok()))
    }
}

/// Delta's column names ignore letter case.
fn position(schema: &Schema, name: &str) -> Option<usize> {
    let fields = schema.fields();
    fields
        .find(name)
        .map(|(at, _)| at)
        .or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

fn live_rows(deleted: Vec<u64>, total: usize) -> RowSelection {
    let mut start = 0;
    let ends = deleted.into_iter().map(|row| row as usize).filter(|&row| row < total).chain([total]);
    let ranges =
        ends.map(|end| std::mem::replace(&mut start, end + 1)..end).filter(|range| !range.is_empty());
    RowSelection::from_consecutive_ranges(ranges, total)
}

fn damaged(place: &TableStore, file: &DataFile, cause: &dyn std::fmt::Display) -> Error {
    if let Some(fault) = place.fault_in(cause) {
        return fault;
    }
    let message = format!("cannot read {} of the table at {}: {cause}", file.path, place.folder);
    let help = "restore that file, or an earlier version of the table";
    Error::environment(Diagnostic::error(Code::UnreadableTable, message).with_help(help))
}
