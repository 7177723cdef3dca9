//! Reads a snapshot file by file, and adapts the rows to the schema of the current dictionary.
//!
//! [`SnapshotReader`] opens a Parquet file, applies its deletion vector, and builds each output column from its
//! [`ColumnSource`]. The result is a stream of [`StoredRows`].

mod hidden;
mod open_file;
mod retype;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, NullArray, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::Schema;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};
use ingestia_common::cast::{self, ParseOptions, RowError, RowErrorKind, to_arrow};
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::types::DataType;
use object_store::path::Path;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use serde_json::Value;

use self::hidden::{Hidden, Side};
pub use self::open_file::OpenDataFile;
use super::bounds::Bounds;
use super::metadata::Field;
use super::snapshot::{DataFile, Snapshot};
use super::storage::TableStore;
use crate::parquet_compat::Calendar;

/// Reads some data files of a snapshot under a given output schema.
pub struct SnapshotReader {
    pub snapshot: Snapshot,
    pub files: Vec<DataFile>,
    /// The type and source of each output column.
    columns: Vec<(DataType, ColumnSource)>,
    /// For each of the dictionary's columns, how stored text is parsed if the column has a new type.
    parse_options: Vec<ParseOptions>,
    /// For each file, the bounds of each column.
    bounds: Vec<OnceLock<Vec<Bounds>>>,
    hidden: Option<Hidden>,
}

/// Where the values of an output column come from.
#[derive(Debug, Clone, PartialEq)]
pub enum ColumnSource {
    /// A stored column, with its stored name and type.
    Column(String, DataType),
    Null,
    True,
}

/// Consecutive live rows of one file.
pub struct StoredRows {
    /// The number of live rows in the file before this batch.
    pub offset: usize,
    pub len: usize,
    /// One array for each output column. The columns outside the projection are placeholders.
    pub columns: Vec<ArrayRef>,
    /// The values that cannot be cast to their column's new type.
    pub errors: Vec<RowError>,
}

impl SnapshotReader {
    pub fn new(snapshot: Snapshot, files: Vec<DataFile>, columns: Vec<(DataType, ColumnSource)>) -> Self {
        Self {
            bounds: files.iter().map(|_| OnceLock::new()).collect(),
            snapshot,
            files,
            columns,
            parse_options: Vec::new(),
            hidden: None,
        }
    }

    /// Returns a reader of other files of the same table, with the same output schema.
    pub fn over(&self, files: Vec<DataFile>) -> Self {
        Self::new(self.snapshot.clone(), files, self.columns.clone())
            .with_parse_options(self.parse_options.clone())
    }

    pub fn with_parse_options(self, parse_options: Vec<ParseOptions>) -> Self {
        Self { parse_options, ..self }
    }

    /// Returns a reader of all live files, with these columns under their stored names and types.
    pub fn plain(snapshot: Snapshot, fields: &[Field]) -> Result<Self> {
        let files = snapshot.files()?;
        Ok(Self::of_files(snapshot, files, fields))
    }

    /// As [`Self::plain`], for the given files only.
    pub fn of_files(snapshot: Snapshot, files: Vec<DataFile>, fields: &[Field]) -> Self {
        let column = |field: &Field| {
            (field.data_type.clone(), ColumnSource::Column(field.name.clone(), field.data_type.clone()))
        };
        Self::new(snapshot, files, fields.iter().map(column).collect())
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// Whether the statistics of a file allow a row whose columns lie within all of `ranges`.
    pub fn may_contain(&self, file: usize, ranges: &[(usize, Bounds)]) -> bool {
        let bounds = self.bounds[file].get_or_init(|| {
            let stats = self.files[file].add.stats.as_deref();
            let stats: Value = stats.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let of_column = |(kind, source): &(DataType, ColumnSource)| match source {
                ColumnSource::Column(name, stored_type) if stored_type == kind => {
                    Bounds::of_file(&stats, name, kind)
                }
                _ => Bounds::Unknown,
            };
            self.columns.iter().map(of_column).collect()
        });
        ranges.iter().all(|(column, range)| bounds[*column].may_contain(range))
    }

    /// How many live rows a file has.
    pub async fn count(&self, file: &DataFile) -> Result<u64> {
        let records = match file.records {
            Some(records) => records,
            None => self.footer(file).await?.metadata().file_metadata().num_rows().max(0) as u64,
        };
        Ok(records.saturating_sub(
            file.add.deletion_vector.as_ref().map_or(0, |deleted| deleted.cardinality as u64),
        ))
    }

    /// Whether a file physically stores all these columns. A file that predates a column, or its rename, does not.
    pub async fn stores(&self, file: usize, projection: &[usize]) -> Result<bool> {
        let footer = self.footer(&self.files[file]).await?;
        Ok(projection.iter().all(|&column| {
            matches!(&self.columns[column].1, ColumnSource::Column(name, _) if position(footer.schema(), name).is_some())
        }))
    }

    /// Reads the projected columns of a file. A cast error is an internal error here, because a type change has already
    /// been checked against the stored rows.
    pub fn read(&self, file: usize, projection: Vec<usize>) -> BoxStream<'_, Result<StoredRows>> {
        self.read_with_errors(file, projection).map(move |rows| rows.and_then(fail_on_error)).boxed()
    }

    /// As `read`, but lists cast errors in `StoredRows::errors` instead of failing.
    pub fn read_with_errors(&self, file: usize, projection: Vec<usize>) -> BoxStream<'_, Result<StoredRows>> {
        self.rows(file, projection, Side::Shown)
    }

    /// Reads a range of a file's physical rows. With hidden rows, `StoredRows::offset` has no meaning.
    pub fn read_span<'a>(
        &'a self,
        file: &OpenDataFile,
        span: Range<usize>,
        projection: Vec<usize>,
    ) -> BoxStream<'a, Result<StoredRows>> {
        self.span(file, span, projection, Side::Shown).map(|rows| rows.and_then(fail_on_error)).boxed()
    }

    fn rows(&self, file: usize, projection: Vec<usize>, side: Side) -> BoxStream<'_, Result<StoredRows>> {
        let rows = async move {
            let file = self.open(file).await?;
            Result::<_>::Ok(self.span(&file, 0..file.physical_rows(), projection, side))
        };
        rows.try_flatten_stream().boxed()
    }

    fn span<'a>(
        &'a self,
        open: &OpenDataFile,
        span: Range<usize>,
        projection: Vec<usize>,
        side: Side,
    ) -> BoxStream<'a, Result<StoredRows>> {
        let file = &self.files[open.index];
        let mut offset = open.live_before(span.start);
        let needed = projection.iter().copied().chain(self.hidden.as_ref().map(|by| by.column));
        let batches = open.batches(span, &self.stored_names(needed));
        let project = move |batch: Result<RecordBatch>| {
            let batch = self.side_of(file, batch?, side)?;
            offset += batch.num_rows();
            self.project(file, &batch, &projection, offset - batch.num_rows())
        };
        batches.map(project).boxed()
    }

    fn stored_names(&self, columns: impl IntoIterator<Item = usize>) -> Vec<&str> {
        let name = |column: usize| match &self.columns[column].1 {
            ColumnSource::Column(name, _) => Some(name.as_str()),
            ColumnSource::Null | ColumnSource::True => None,
        };
        columns.into_iter().filter_map(name).collect()
    }

    /// Returns the stored name and type of each of these columns. Returns None if one is new, or has a new type.
    pub fn stored_as(&self, columns: &[usize]) -> Option<Vec<(&str, &DataType)>> {
        let stored = |&column: &usize| match &self.columns[column] {
            (kind, ColumnSource::Column(name, stored_type)) if kind == stored_type => {
                Some((name.as_str(), kind))
            }
            _ => None,
        };
        columns.iter().map(stored).collect()
    }

    /// Reads a file's footer and deletion vector.
    pub async fn open(&self, file: usize) -> Result<OpenDataFile> {
        OpenDataFile::open(&self.snapshot.store, &self.files[file], file).await
    }

    async fn footer(&self, file: &DataFile) -> Result<ArrowReaderMetadata> {
        Ok(open_file::footer(&self.snapshot.store, file).await?.1)
    }

    pub(super) async fn calendar(&self, file: &DataFile) -> Result<Option<Calendar>> {
        Ok(Calendar::of(self.footer(file).await?.metadata().file_metadata()))
    }

    /// Builds the projected output columns from a batch of the file's own columns.
    fn project(
        &self,
        file: &DataFile,
        batch: &RecordBatch,
        projection: &[usize],
        offset: usize,
    ) -> Result<StoredRows> {
        let len = batch.num_rows();
        let columns = vec![Arc::new(NullArray::new(len)) as ArrayRef; self.columns.len()];
        let mut rows = StoredRows { offset, len, columns, errors: Vec::new() };
        for &column in projection {
            let (kind, source) = &self.columns[column];
            rows.columns[column] = match source {
                ColumnSource::Null => new_null_array(&to_arrow(kind), len),
                ColumnSource::True => Arc::new(BooleanArray::from(vec![true; len])),
                ColumnSource::Column(name, stored_type) if stored_type == kind => {
                    self.values(file, batch, name, stored_type)?
                }
                ColumnSource::Column(name, stored_type) => {
                    let old = self.values(file, batch, name, stored_type)?;
                    let (new, cast_errors) = retype::retype(
                        &old,
                        stored_type,
                        kind,
                        &self.parse_options.get(column).cloned().unwrap_or_default(),
                    )?;
                    rows.errors.extend(cast_errors.into_iter().map(|(row, reason)| {
                        let value = cast::text(&old, row as usize);
                        RowError { row, kind: RowErrorKind::Type(column), reason, value }
                    }));
                    new
                }
            };
        }
        Ok(rows)
    }

    /// Returns a stored column. Partition values come from the log, and a column that the file predates is NULL.
    fn values(&self, file: &DataFile, batch: &RecordBatch, name: &str, kind: &DataType) -> Result<ArrayRef> {
        let found: ArrayRef = if file.add.partition_values.contains_key(name) {
            Arc::new(StringViewArray::from(vec![file.partition_value(name); batch.num_rows()]))
        } else if let Some(column) = position(batch.schema_ref(), name) {
            batch.column(column).clone()
        } else {
            return Ok(new_null_array(&to_arrow(kind), batch.num_rows()));
        };
        let fitted = if kind.is_nested() && *found.data_type() != to_arrow(kind) {
            // Nested values are cast by field name, because a struct in an older file may lack fields.
            cast::array(&found, kind).ok().filter(|(_, errors)| errors.is_empty()).map(|(array, _)| array)
        } else {
            let options = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(&found, &to_arrow(kind), &options).ok()
        };
        fitted.ok_or_else(|| damaged(&self.snapshot.store, file, &format!("column `{name}` is not {kind}")))
    }
}

impl DataFile {
    fn deletion_vector(&self) -> Result<Option<DeletionVectorDescriptor>> {
        let Some(vector) = &self.add.deletion_vector else { return Ok(None) };
        let descriptor = vector.storage_type.as_ref().parse().and_then(|storage| {
            let location = vector.path_or_inline_dv.clone();
            DeletionVectorDescriptor::try_new(
                storage,
                location,
                vector.offset,
                vector.size_in_bytes,
                vector.cardinality,
            )
        });
        descriptor.map(Some).map_err(Error::storage)
    }

    /// Returns the path of this file's deletion vector, if that is a file in the table's folder.
    pub(super) fn deletion_vector_path(&self, store: &TableStore) -> Result<Option<Path>> {
        let root = deltalake::table::normalize_table_url(store.log.root_url());
        let url = self
            .deletion_vector()?
            .map(|vector| vector.absolute_path(&root))
            .transpose()
            .map_err(Error::storage)?;
        Ok(url.flatten().and_then(|url| Path::from_url_path(url.path().strip_prefix(root.path())?).ok()))
    }
}

fn fail_on_error(rows: StoredRows) -> Result<StoredRows> {
    match rows.errors.first() {
        Some(error) => Err(Error::internal(format!("a stored value {}", error.reason))),
        None => Ok(rows),
    }
}

/// Finds a column by name. Delta's column names are case-insensitive.
fn position(schema: &Schema, name: &str) -> Option<usize> {
    let fields = schema.fields();
    fields
        .find(name)
        .map(|(at, _)| at)
        .or_else(|| fields.iter().position(|field| field.name().eq_ignore_ascii_case(name)))
}

fn damaged(store: &TableStore, file: &DataFile, cause: &dyn std::fmt::Display) -> Error {
    if let Some(error) = store.storage_error_in(cause) {
        return error;
    }
    let message = format!("cannot read {} of the table at {}: {cause}", file.path, store.folder);
    let help = "restore that file, or an earlier version of the table";
    Error::environment(Diagnostic::error(Code::UnreadableTable, message).with_help(help))
}
