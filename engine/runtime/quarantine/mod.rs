//! The quarantine table: its rows, and the commit that follows a run's own.
//!
//! Nothing can commit two tables at once. So the run record names the staged quarantine files, and
//! whoever finds that record ahead of the quarantine's marker commits them: the run itself, or the next.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, RecordBatch, StringViewBuilder,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType as Arrow, Field as ArrowField};
use deltalake::kernel::Add;
use deltalake::protocol::{DeltaOperation, SaveMode};
use futures::TryStreamExt;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::types::DataType;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::error::{Error, Result};
use crate::job::{Job, repeated};
use crate::lake::{Commit, Definition, Field, Landing, Marker, Place, Retries, Staging, Stored, View};
use crate::layout::{Layout, SOURCE_FILE, control_fields};
use crate::ledger::{Record, Sweep};
use crate::work::Work;
use crate::write::Sink;

const STATUS: &str = "_status";
const OPEN: &str = "open";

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
        Field::new("_row", DataType::String),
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
        let message = format!(
            "the table at {} does not have a quarantine table's columns",
            stored.place.folder.display()
        );
        return Err(Error::usage(
            Diagnostic::error("not_a_quarantine", message).with_help("move that table, or rename this one"),
        ));
    }
    View::plain(stored, &fields).map(Some)
}

pub(crate) fn batch<'a>(
    job: &Job,
    input: usize,
    rows: impl Iterator<Item = Held<'a>>,
) -> Result<RecordBatch> {
    let texts = || {
        ListBuilder::new(StringViewBuilder::new()).with_field(ArrowField::new(
            "element",
            Arrow::Utf8View,
            true,
        ))
    };
    let (mut json, mut names, mut messages, mut lines) =
        (StringViewBuilder::new(), texts(), texts(), Vec::new());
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

/// Carries out a landed run's quarantine step, unless that is done. Gives a warning if its files are gone.
pub(crate) async fn catch_up(
    place: &Place,
    name: &str,
    record: &Record,
    work: &Arc<Work>,
) -> Result<Option<Diagnostic>> {
    let step = &record.state.quarantine;
    if step.add.is_empty() && step.sweep.is_none() {
        return Ok(None);
    }
    let mut retries = Retries::default();
    loop {
        let marker =
            Marker { application: format!("ingestia:{}", record.chain), number: record.sequence as i64 };
        let view = open(place).await?;
        // A later run's marker counts too, since that run caught up first.
        if let Some(view) = &view
            && view.stored.marker(&marker.application).await? >= Some(marker.number)
        {
            return Ok(None);
        }
        if !all_there(place, &step.add).await? {
            let message = format!(
                "the quarantined rows of run {} are no longer in {}",
                record.told.run_id,
                place.folder.display()
            );
            return Ok(Some(
                Diagnostic::warning("quarantine_gone", message)
                    .with_help("they are still in the source files"),
            ));
        }
        let staging = Arc::new(Staging::default());
        let landing = commit(place, name, view.as_ref(), record, marker, work, &staging).await;
        staging.discard().await;
        match landing? {
            Some(Landing::Lost) => retries.wait(place).await?,
            Some(Landing::Version(_)) | None => return Ok(None),
        }
    }
}

async fn all_there(place: &Place, files: &[Add]) -> Result<bool> {
    for file in files {
        match place.store.head(&Path::from(file.path.as_str())).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            found => _ = found?,
        }
    }
    Ok(true)
}

/// None if there is nothing to change.
async fn commit(
    place: &Place,
    name: &str,
    view: Option<&View>,
    record: &Record,
    marker: Marker,
    work: &Arc<Work>,
    staging: &Arc<Staging>,
) -> Result<Option<Landing>> {
    let step = &record.state.quarantine;
    let (mut add, mut remove) = (step.add.clone(), Vec::new());
    if let Some((view, sweep)) = view.zip(step.sweep.as_ref()) {
        let sink = sink(place, work, staging);
        remove.extend(sweep_out(view, sweep, &sink).await?.into_iter().map(|file| &view.files[file]));
        add.extend(sink.finish()?);
    }
    if add.is_empty() && remove.is_empty() {
        return Ok(None);
    }
    let (name, definition) = (format!("{name}_quarantine"), definition());
    let commit = Commit {
        place,
        base: view.map(|view| &view.stored),
        definition: view.is_none().then_some((&name, &definition)),
        operation: DeltaOperation::Write { mode: SaveMode::Append, partition_by: None, predicate: None },
        add,
        remove,
        changes: Vec::new(),
        marker: Some(marker),
    };
    commit.land(staging).await.map(Some)
}

/// Gives the files that hold swept rows, and writes their other rows anew.
async fn sweep_out(view: &View, sweep: &Sweep, sink: &Sink) -> Result<Vec<usize>> {
    let schema = sink.layout.schema();
    let (status, source) = (schema.index_of(STATUS)?, schema.index_of(SOURCE_FILE)?);
    let files: Option<HashSet<_>> = match sweep {
        Sweep::All => None,
        Sweep::Files(files) => Some(files.iter().map(String::as_str).collect()),
    };
    let staying = |columns: &[ArrayRef]| -> BooleanArray {
        let is_swept = |file: Option<&str>| {
            files.as_ref().is_none_or(|files| file.is_some_and(|file| files.contains(file)))
        };
        let rows = columns[status].as_string_view().iter().zip(columns[source].as_string_view());
        rows.map(|(status, file)| Some(status != Some(OPEN) || !is_swept(file))).collect()
    };
    let (mut touched, mut writer) = (Vec::new(), sink.writer());
    for file in 0..view.files.len() {
        if view
            .read(file, vec![status, source])
            .try_any(async |rows| staying(&rows.columns).false_count() > 0)
            .await?
        {
            let mut batches = view.read(file, view.all_columns());
            while let Some(rows) = batches.try_next().await? {
                let staying = staying(&rows.columns);
                writer
                    .push(filter_record_batch(
                        &RecordBatch::try_new(schema.clone(), rows.columns)?,
                        &staying,
                    )?)
                    .await?;
            }
            touched.push(file);
        }
    }
    writer.flush().await?;
    Ok(touched)
}
