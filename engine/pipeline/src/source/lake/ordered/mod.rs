//! Reads an upstream table's rows in the order of their source files and lines.
//!
//! Workers write whole chunks, so a data file mostly consists of long [`Stretch`]es of ascending lines. Each file's
//! control columns are read once to find them. Stretches that do not overlap are then streamed one after another, and
//! only other rows are sorted. All parts of a table share one [`OrderedReader`], so that many small loaded files in one
//! data file cost one pass over it.

mod cursors;
mod filter;
mod sort;
mod stretches;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use futures::stream::BoxStream;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::plan::Plan;
use ingestia_core::types::DataType;
use ingestia_sources::lake::LakeRows;
use ingestia_sources::reader::LINE_COLUMN;
use ingestia_table::delta::{Field, Snapshot, SnapshotReader, schema_of};
use ingestia_table::schema::{BATCH_ID, INGESTION_ID, SOURCE_FILE, SOURCE_LINE};
use tokio::sync::OnceCell;

use self::cursors::Cursors;
pub(super) use self::filter::{RowFilter, RunFilter};
use self::stretches::{FileStretches, Stretch};

/// The positions of the control columns, which come first among the columns that are read.
const BATCH: usize = 0;
const RUN: usize = 1;
const FILE: usize = 2;
const LINE: usize = 3;
const CONTROL_COLUMNS: usize = 4;

/// The line at which a downstream table reports a row.
#[derive(PartialEq)]
pub(super) enum Lines {
    /// The line of the file that the row first came from.
    Upstream,
    /// Its position among the rows that are read.
    Own,
}

pub(super) struct OrderedReader {
    reader: Arc<SnapshotReader>,
    /// The schema of the columns that are read.
    stored: SchemaRef,
    /// The columns that the downstream table gets, and their positions in `stored`.
    output: (SchemaRef, Vec<usize>),
    stretches: Vec<OnceCell<FileStretches>>,
    cursors: Cursors,
    config: ExecConfig,
}

impl OrderedReader {
    pub fn new(snapshot: &Snapshot, plan: &Plan, lines: Lines, config: &ExecConfig) -> Result<Arc<Self>> {
        let mut fields =
            Vec::from([BATCH_ID, INGESTION_ID, SOURCE_FILE].map(|name| Field::new(name, DataType::String)));
        fields.push(Field::new(SOURCE_LINE, DataType::BigInt));
        let is_read = super::is_read_by(plan);
        let own = snapshot.readable_fields()?.into_iter().filter(|field| is_read(&field.name));
        fields.extend(own.map(|field| Field::new(&field.name, field.data_type)));
        let mut positions = Vec::from_iter(CONTROL_COLUMNS..fields.len());
        let mut output = fields[CONTROL_COLUMNS..].to_vec();
        if lines == Lines::Upstream {
            positions.push(LINE);
            output.push(Field::new(LINE_COLUMN, DataType::BigInt));
        }
        let reader = Arc::new(SnapshotReader::plain(snapshot.clone(), &fields)?);
        Ok(Arc::new(Self {
            stored: schema_of(&fields),
            output: (schema_of(&output), positions),
            stretches: reader.files.iter().map(|_| OnceCell::new()).collect(),
            cursors: Cursors::new(reader.clone()),
            config: config.clone(),
            reader,
        }))
    }

    /// Returns the rows that `filter` selects, or all rows. Nothing is read until they are.
    pub fn rows(self: &Arc<Self>, filter: Option<RowFilter>) -> LakeRows {
        let (this, filter) = (self.clone(), filter.map(Arc::new));
        LakeRows::of_stream(move || Ok((this.output.0.clone(), this.clone().batches(filter.clone()))))
    }

    fn batches(self: Arc<Self>, filter: Option<Arc<RowFilter>>) -> BoxStream<'static, Result<RecordBatch>> {
        let batches = async_stream::try_stream! {
            let mut stretches = self.stretches_of(filter.as_deref()).await?;
            stretches.sort_by(|a, b| a.start().cmp(&b.start()));
            let batches = if stretches::follow_each_other(&stretches) {
                let ranges = stretches.iter().map(|stretch| (stretch.file, stretch.rows.clone()));
                self.clone().read(ranges.collect(), None)
            } else {
                let mut spans = BTreeMap::<_, Range<usize>>::new();
                for Stretch { file, group, rows, .. } in stretches {
                    let span = spans.entry((*file, *group)).or_insert_with(|| rows.clone());
                    *span = span.start.min(rows.start)..span.end.max(rows.end);
                }
                let ranges = spans.into_iter().map(|((file, _), rows)| (file, rows)).collect();
                sort::by_columns(self.clone().read(ranges, filter.clone()), [FILE, LINE], &self.config).await?
            };
            for await batch in batches {
                let (batch, (schema, positions)) = (batch?, &self.output);
                let columns = positions.iter().map(|&at| batch.column(at).clone()).collect();
                yield RecordBatch::try_new(schema.clone(), columns)?;
            }
        };
        batches.boxed()
    }

    async fn stretches_of(&self, filter: Option<&RowFilter>) -> Result<Vec<&Stretch>> {
        let mut found = Vec::new();
        for (file, stretches) in self.stretches.iter().enumerate() {
            if filter.is_none_or(|filter| filter.may_match(&self.reader, file)) {
                found.extend(
                    stretches
                        .get_or_try_init(|| FileStretches::find(&self.reader, file))
                        .await?
                        .selected(filter),
                );
            }
        }
        Ok(found)
    }

    /// Reads ranges of live rows, each within one row group of a file, and keeps those that `filter` selects.
    fn read(
        self: Arc<Self>,
        ranges: Vec<(usize, Range<usize>)>,
        filter: Option<Arc<RowFilter>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let batches = async_stream::try_stream! {
            for (file, mut rows) in ranges {
                let open = &self.stretches[file].get_or_try_init(|| FileStretches::find(&self.reader, file)).await?.file;
                while !rows.is_empty() {
                    let batch = RecordBatch::try_new(self.stored.clone(), self.cursors.read(open, &mut rows).await?)?;
                    let Some(filter) = &filter else {
                        yield batch;
                        continue;
                    };
                    let ids = batch.column(BATCH).as_string_view().iter().zip(batch.column(RUN).as_string_view());
                    let selected = Vec::from_iter(ids.map(|(batch, run)| filter.has(batch, run)));
                    yield filter_record_batch(&batch, &BooleanArray::from(selected))?;
                }
            }
        };
        batches.boxed()
    }
}
