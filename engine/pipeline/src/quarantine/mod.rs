//! The quarantine table: its schema, and how rows are added, read and removed.
//!
//! A run stages its [`InvalidRow`]s as data files, and lists them in its run record as a quarantine step. After the run
//! commits, [`catch_up()`] commits that step to the quarantine. [`scan`] reads stored [`Row`]s, [`SensitiveColumns`] masks their
//! sensitive values, and [`Reopening`] undoes a step for a revert.

mod catch_up;
mod delete;
pub mod field;
mod position;
mod reopen;
mod rollback;
mod row;
mod sensitive;
mod step;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListBuilder, RecordBatch, StringViewBuilder};
use arrow::datatypes::{DataType as Arrow, Field as ArrowField};
use deltalake::kernel::Add;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_table::delta::{
    Bounds, DataFile, Field, Snapshot, SnapshotReader, Staging, TableMetadata, TableStore,
};
use ingestia_table::schema::layout;
use ingestia_table::writer::Sink;

pub use self::catch_up::{catch_up, is_out_of_step};
pub use self::position::current_position;
pub use self::reopen::Reopening;
pub use self::row::{Row, StatusFilter, StoredRow, scan, to_batch};
pub use self::sensitive::{SensitiveColumns, is_among, sensitive_sources, sources_of};
pub use self::step::step_of;
use crate::context::{LoadContext, repeated};

pub const OPEN: &str = "open";
pub const RELEASED: &str = "released";
pub const DISCARDED: &str = "discarded";

/// A row that is about to be quarantined.
pub struct InvalidRow<'a> {
    pub row: String,
    pub line: i64,
    /// The name and the message of each failed check.
    pub violations: Vec<(&'a str, String)>,
}

fn table_metadata() -> TableMetadata {
    // Statistics on `_row` would copy sensitive values into the log.
    let indexed = "_source_file,_source_line,_batch_id,_ingestion_id,_ingestion_dt,_status";
    let properties = [("delta.dataSkippingStatsColumns".to_owned(), indexed.to_owned())].into();
    TableMetadata { fields: layout().fields, properties, ..TableMetadata::default() }
}

pub fn sink(store: &TableStore, resources: &Arc<ExecResources>, staging: &Arc<Staging>) -> Sink {
    Sink::new(resources.clone(), staging.clone(), store.clone(), layout(), &table_metadata())
}

/// Opens a quarantine table, if it exists. Fails if the table there has another schema, so that no rows are added to
/// it.
pub async fn open(store: &TableStore) -> Result<Option<SnapshotReader>> {
    let Some(stored) = Snapshot::open(store).await? else { return Ok(None) };
    let found = stored.writable_metadata()?;
    let fields = layout().fields;
    let fits =
        |field: &Field| found.field(&field.name).is_some_and(|found| found.data_type == field.data_type);
    if !fields.iter().all(fits) || found.fields.len() != fields.len() || !found.partition_columns.is_empty() {
        let message =
            format!("the table at {} does not have a quarantine table's columns", stored.store.folder);
        return Err(Error::usage(
            Diagnostic::error(Code::NotAQuarantine, message).with_help("move that table, or rename this one"),
        ));
    }
    SnapshotReader::plain(stored, &fields).map(Some)
}

/// Checks file statistics only, so it may return a false positive.
pub fn may_have_open_rows(reader: &SnapshotReader) -> bool {
    let open = [(field::STATUS, Bounds::Text(OPEN.to_owned(), OPEN.to_owned()))];
    (0..reader.files.len()).any(|file| reader.may_contain(file, &open))
}

/// Creates a reader of files that are staged in a quarantine's folder, but not yet committed.
pub async fn staged_reader(store: &TableStore, files: &[Add]) -> Result<SnapshotReader> {
    let gone = || Error::storage(format!("the table at {} is gone", store.folder));
    let stored = Snapshot::open(store).await?.ok_or_else(gone)?;
    let files = files.iter().map(|add| DataFile::staged(store, add)).collect();
    Ok(SnapshotReader::of_files(stored, files, &layout().fields))
}

pub fn batch<'a>(
    load: &LoadContext,
    input: usize,
    rows: impl Iterator<Item = InvalidRow<'a>>,
) -> Result<RecordBatch> {
    let mut json = StringViewBuilder::new();
    let mut names = text_lists();
    let mut messages = text_lists();
    let mut lines = Vec::new();
    for invalid in rows {
        json.append_value(invalid.row);
        names.append_value(invalid.violations.iter().map(|(name, _)| Some(name)));
        messages.append_value(invalid.violations.iter().map(|(_, message)| Some(message)));
        lines.push(invalid.line);
    }
    let status = repeated(OPEN, lines.len());
    let [batch_id, ingestion_id, ingestion_dt, source_file, source_line] =
        load.control_columns(input, Int64Array::from(lines));
    let (json, names, messages): (ArrayRef, ArrayRef, ArrayRef) =
        (Arc::new(json.finish()), Arc::new(names.finish()), Arc::new(messages.finish()));
    let columns =
        vec![json, names, messages, source_file, source_line, batch_id, ingestion_id, ingestion_dt, status];
    Ok(RecordBatch::try_new(layout().schema(), columns)?)
}

fn text_lists() -> ListBuilder<StringViewBuilder> {
    ListBuilder::new(StringViewBuilder::new()).with_field(ArrowField::new("element", Arrow::Utf8View, true))
}
