//! The quarantine table: how a row gets there, and how it is listed, exported, replayed or discarded.

mod catch_up;
mod export;
mod filter;
mod list;
mod open_rows;
mod position;
mod release;
mod reopen;
mod reset;
mod rollback;
mod row;
mod secrets;
mod shelf;
mod step;
mod stored_already;
mod sweep;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListBuilder, RecordBatch, StringViewBuilder};
use arrow::datatypes::{DataType as Arrow, Field as ArrowField};
use deltalake::kernel::Add;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::types::DataType;

pub(crate) use self::catch_up::{catch_up, is_out_of_step};
pub use self::export::{Corrections, ExportTo, export_quarantine};
pub use self::filter::HeldFilter;
pub use self::list::{HeldCount, HeldListing, HeldRow, list_quarantine};
pub(crate) use self::position::Position;
pub use self::release::{discard_quarantine, replay_quarantine, replay_quarantines};
pub(crate) use self::release::{files_as_inputs, replay_open_rows, rows_as_inputs};
pub(crate) use self::reopen::Reopening;
pub(crate) use self::row::{StoredRow, Which};
pub(crate) use self::secrets::{is_among, sources_of};
pub(crate) use self::step::QuarantineStep;
pub(crate) use self::sweep::Sweep;
use crate::error::{Error, Result};
use crate::job::{Job, repeated};
use crate::lake::{Bounds, DataFile, Definition, Field, Place, Staging, Stored, View};
use crate::layout::{Layout, control_fields};
use crate::work::Work;
use crate::write::Sink;

pub(crate) const ROW: &str = "_row";
const STATUS: &str = "_status";
const OPEN: &str = "open";
const RELEASED: &str = "released";
const DISCARDED: &str = "discarded";

/// The places of the columns in [`layout`].
mod at {
    pub const ROW: usize = 0;
    pub const VIOLATIONS: usize = 1;
    pub const MESSAGES: usize = 2;
    pub const FILE: usize = 3;
    pub const LINE: usize = 4;
    pub const BATCH: usize = 5;
    pub const RUN: usize = 6;
    pub const CLOCK: usize = 7;
    pub const STATUS: usize = 8;
}

/// A row on its way to quarantine.
pub(crate) struct Held<'a> {
    pub row: String,
    pub line: i64,
    /// Each failed check's name, and why.
    pub violations: Vec<(&'a str, String)>,
}

pub(crate) fn layout() -> Layout {
    let texts = || DataType::Array(Box::new(DataType::String));
    let [batch_id, ingestion_id, ingestion_dt, source_file, source_line] = control_fields();
    let fields = vec![
        Field::new(ROW, DataType::String),
        Field::new("_violations", texts()),
        Field::new("_messages", texts()),
        source_file,
        source_line,
        batch_id,
        ingestion_id,
        ingestion_dt,
        Field::new(STATUS, DataType::String),
    ];
    Layout::plain(fields)
}

fn definition() -> Definition {
    // Statistics on `_row` would copy sensitive values into the log.
    let indexed = "_source_file,_source_line,_batch_id,_ingestion_id,_ingestion_dt,_status";
    let properties = [("delta.dataSkippingStatsColumns".to_owned(), indexed.to_owned())].into();
    Definition { fields: layout().fields, properties, ..Definition::default() }
}

pub(crate) fn sink(place: &Place, work: &Arc<Work>, staging: &Arc<Staging>) -> Sink {
    Sink::new(work.clone(), staging.clone(), place.clone(), layout(), &definition())
}

/// Refuses a table of that name that is not a quarantine, rather than add to it.
pub(crate) async fn open(place: &Place) -> Result<Option<View>> {
    let Some(stored) = Stored::open(place).await? else { return Ok(None) };
    let (found, fields) = (stored.definition()?, layout().fields);
    let fits =
        |field: &Field| found.field(&field.name).is_some_and(|found| found.data_type == field.data_type);
    if !fields.iter().all(fits) || found.fields.len() != fields.len() || !found.partition_columns.is_empty() {
        let message =
            format!("the table at {} does not have a quarantine table's columns", stored.place.folder);
        return Err(Error::usage(
            Diagnostic::error("not_a_quarantine", message).with_help("move that table, or rename this one"),
        ));
    }
    View::plain(stored, &fields).map(Some)
}

/// Goes by the files' statistics, so it may say yes in vain.
pub(crate) fn may_have_open_rows(held: &View) -> bool {
    let open = [(at::STATUS, Bounds::Text(OPEN.to_owned(), OPEN.to_owned()))];
    (0..held.files.len()).any(|file| held.may_hold(file, &open))
}

/// Reads files that are written to a quarantine's folder, but not yet committed.
async fn staged_view(place: &Place, files: &[Add]) -> Result<View> {
    let gone = || Error::storage(format!("the table at {} is gone", place.folder));
    let stored = Stored::open(place).await?.ok_or_else(gone)?;
    let files = files.iter().map(|add| DataFile::staged(place, add)).collect();
    Ok(View::of_files(stored, files, &layout().fields))
}

pub(crate) fn batch<'a>(
    job: &Job,
    input: usize,
    rows: impl Iterator<Item = Held<'a>>,
) -> Result<RecordBatch> {
    let (mut json, mut names, mut messages, mut lines) =
        (StringViewBuilder::new(), text_lists(), text_lists(), Vec::new());
    for held in rows {
        json.append_value(held.row);
        names.append_value(held.violations.iter().map(|(name, _)| Some(name)));
        messages.append_value(held.violations.iter().map(|(_, message)| Some(message)));
        lines.push(held.line);
    }
    let status = repeated(OPEN, lines.len());
    let [batch_id, ingestion_id, ingestion_dt, source_file, source_line] =
        job.control_columns(input, Int64Array::from(lines));
    let (json, names, messages): (ArrayRef, ArrayRef, ArrayRef) =
        (Arc::new(json.finish()), Arc::new(names.finish()), Arc::new(messages.finish()));
    let columns =
        vec![json, names, messages, source_file, source_line, batch_id, ingestion_id, ingestion_dt, status];
    Ok(RecordBatch::try_new(layout().schema(), columns)?)
}

fn text_lists() -> ListBuilder<StringViewBuilder> {
    ListBuilder::new(StringViewBuilder::new()).with_field(ArrowField::new("element", Arrow::Utf8View, true))
}
