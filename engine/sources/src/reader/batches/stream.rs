//! Reads a stream of Arrow batches as one file.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow::error::ArrowError;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};

use super::binding::Layout;
use crate::errors::rejection;
use crate::reader::{Batches, Decode, OpenFile, ReadOptions, Reader};

/// If a stream's last column has this name, it holds each row's line number and is not data.
pub const LINE_COLUMN: &str = "_ingestia_line";

struct StreamReader {
    batches: Batches,
    layout: Arc<Layout>,
    /// The remainder of a batch that was too large for one part.
    rest: Option<RecordBatch>,
    has_lines: bool,
    part_rows: usize,
    rows_read: u64,
}

/// Opens a stream of batches. Its columns are bound and cast like those of a Parquet file.
pub fn open_batches(batches: Batches, read_options: &ReadOptions) -> Result<OpenFile> {
    let schema = batches.schema();
    let has_lines = schema.fields().last().is_some_and(|last| last.name() == LINE_COLUMN);
    let fields = schema.fields()[..schema.fields().len() - usize::from(has_lines)].into();
    let layout = Arc::new(Layout::new(&fields, read_options)?);
    let part_rows = (read_options.part_size / (8 * schema.fields().len().max(4))).max(1);
    let extra = layout.extra();
    let format_info = layout.format_info();
    let reader = StreamReader { batches, layout, rest: None, has_lines, part_rows, rows_read: 0 };
    Ok(OpenFile { format_info, ..OpenFile::new(reader, extra) })
}

impl Reader for StreamReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        let Some(batch) = self.rest.take().map(Ok).or_else(|| self.batches.next()) else { return Ok(None) };
        let batch = batch.map_err(failed)?;
        let schema = self.batches.schema();
        if !batch
            .columns()
            .iter()
            .map(|column| column.data_type())
            .eq(schema.fields().iter().map(|f| f.data_type()))
        {
            let message = "a batch has other columns than the schema of its stream";
            return Err(rejection(Code::SchemaMismatch, message, "give every batch the stream's schema"));
        }
        let count = batch.num_rows().min(self.part_rows);
        let before = self.rows_read;
        self.rest = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
        self.rows_read += count as u64;
        let layout = self.layout.clone();
        let has_lines = self.has_lines;
        Ok(Some(Box::new(move || {
            let pick = |columns: &[usize]| {
                columns.iter().map(|&at| batch.column(at).slice(0, count)).collect::<Vec<_>>()
            };
            let used = pick(&layout.used);
            let unused = pick(&layout.unused);
            let mut rows = layout.rows(used, Box::new(|| unused), before, count)?;
            let lines = batch.columns().last().filter(|_| has_lines);
            if let Some(lines) = lines.and_then(|lines| lines.as_primitive_opt::<Int64Type>()) {
                rows.lines = lines.values()[..count].to_vec();
            }
            Ok(rows)
        })))
    }
}

/// Maps a stream's error. An Ingestia error inside it is passed on unchanged.
fn failed(error: ArrowError) -> Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<Error>()).cloned().unwrap_or_else(|| {
        Error::environment(Diagnostic::error(
            Code::StreamFailed,
            format!("the stream of batches failed: {error}"),
        ))
    })
}
