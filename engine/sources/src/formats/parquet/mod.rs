//! Reads a Parquet file. Only the projected columns are decoded, with one record batch for each part.

mod lanes;
mod shared_file;

use std::fs::File;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::TimeUnit;
use ingestia_common::error::Result;
use ingestia_core::plan::Format;
use ingestia_table::parquet_compat::{
    Calendar, int96_columns, reader_options, with_preferred_types, without_loss,
};
use ingestia_table::run_log::FormatFamily;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::reader::Length;

use self::lanes::Lanes;
use self::shared_file::SharedFile;
use super::{FileBytes, FileFormat};
use crate::bytes::HashingReader;
use crate::errors::{corrupt, decoding, unreadable};
use crate::reader::{Decode, Layout, OpenFile, ReadOptions, Reader, Rows};

pub(super) struct Parquet;

impl FileFormat for Parquet {
    fn declared_as(&self) -> Option<Format> {
        Some(Format::Parquet)
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["parquet", "parq", "pq"]
    }

    fn has_magic(&self, head: &[u8]) -> bool {
        matches!(head, [b'P', b'A', b'R', b'1', ..0x20, ..])
    }

    fn family(&self) -> FormatFamily {
        FormatFamily::Typed
    }

    fn open(&self, file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile> {
        let stored = file.stored;
        open(file.into_file()?, stored, read_options)
    }
}

struct ParquetReader {
    file: Arc<ParquetFile>,
    raw: HashingReader,
    next_batch: usize,
}

struct ParquetFile {
    bytes: SharedFile,
    metadata: ArrowReaderMetadata,
    layout: Arc<Layout>,
    /// The first row of each row group, then the number of rows.
    starts: Vec<usize>,
    batch_rows: usize,
    used: Lanes,
    /// Decoders of the INT96 columns at nanosecond precision, and the positions of those columns among the used ones.
    nanos_lanes: (Lanes, Vec<usize>),
}

pub fn open(file: File, raw: &HashingReader, read_options: &ReadOptions) -> Result<OpenFile> {
    let bytes = SharedFile::new(file).map_err(unreadable)?;
    let found = decoding("Parquet", || ArrowReaderMetadata::load(&bytes, reader_options()))?;
    let metadata = decoding("Parquet", || with_preferred_types(&found, TimeUnit::Microsecond))?;
    let in_nanos = decoding("Parquet", || with_preferred_types(&found, TimeUnit::Nanosecond))?;
    let layout = Arc::new(Layout::new(metadata.schema().fields(), read_options)?);
    let (starts, batch_rows) = measure(&metadata, read_options.part_size)?;
    let lanes = |metadata, columns: &[usize]| {
        Lanes::new(columns, |columns| {
            decoding("Parquet", || decoder(&bytes, metadata, columns).with_batch_size(batch_rows).build())
        })
    };
    let (positions, int96): (Vec<_>, Vec<_>) = int96_columns(&found)
        .into_iter()
        .filter_map(|column| Some((layout.used.binary_search(&column).ok()?, column)))
        .unzip();
    let used = lanes(&metadata, &layout.used)?;
    let nanos_lanes = (lanes(&in_nanos, &int96)?, positions);
    let extra = layout.extra();
    let format_info = layout.format_info();
    let file = Arc::new(ParquetFile { bytes, metadata, layout, starts, batch_rows, used, nanos_lanes });
    Ok(OpenFile {
        format_info,
        ..OpenFile::new(ParquetReader { file, raw: raw.clone(), next_batch: 0 }, extra)
    })
}

/// Returns the first row of each row group followed by the total, and the number of rows in a part.
fn measure(metadata: &ArrowReaderMetadata, part_size: usize) -> Result<(Vec<usize>, usize)> {
    let mut starts = vec![0];
    let mut rows = 0_usize;
    let mut row_size = 8 * metadata.parquet_schema().num_columns().max(4);
    for group in metadata.metadata().row_groups() {
        let count = usize::try_from(group.num_rows()).ok().filter(|count| rows.checked_add(*count).is_some());
        let count = count.ok_or_else(|| corrupt("Parquet", "a row group has an impossible size"))?;
        row_size = row_size.max(usize::try_from(group.total_byte_size()).unwrap_or(0) / count.max(1024));
        rows += count;
        starts.push(rows);
    }
    if i64::try_from(rows) != Ok(metadata.metadata().file_metadata().num_rows()) {
        return Err(corrupt("Parquet", "its footer gives two numbers of rows"));
    }
    Ok((starts, (part_size / row_size).max(1)))
}

fn decoder(
    bytes: &SharedFile,
    metadata: &ArrowReaderMetadata,
    columns: &[usize],
) -> ParquetRecordBatchReaderBuilder<SharedFile> {
    let projection = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
    ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), metadata.clone())
        .with_projection(projection)
}

impl Reader for ParquetReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        let file = self.file.clone();
        let batch = self.next_batch;
        let start = batch * file.batch_rows;
        let total = file.starts[file.starts.len() - 1];
        if start >= total {
            return Ok(None);
        }
        let count = file.batch_rows.min(total - start);
        self.next_batch += 1;
        // Hash the file in step with the rows, so that no worker waits for the whole hash.
        self.raw
            .advance_to((u128::from(file.bytes.len()) * (start + count) as u128 / total as u128) as u64)?;
        Ok(Some(Box::new(move || file.rows(batch, start, count))))
    }
}

impl ParquetFile {
    fn rows(&self, batch: usize, start: usize, count: usize) -> Result<Rows> {
        let mut used = self.used.take(batch, count)?;
        for (nanos, &at) in self.nanos_lanes.0.take(batch, count)?.iter().zip(&self.nanos_lanes.1) {
            used[at] = decoding("Parquet", || without_loss(&used[at], nanos))?;
        }
        let calendar = Calendar::of(self.metadata.metadata().file_metadata());
        let rebased = move |columns: Vec<ArrayRef>| match calendar {
            Some(calendar) => columns.iter().map(|column| calendar.rebase(column)).collect(),
            None => Result::Ok(columns),
        };
        let used = rebased(used)?;
        let first = self.starts.partition_point(|&group| group <= start) - 1;
        let groups = first..self.starts.partition_point(|&group| group < start + count);
        let unused = (!self.layout.unused.is_empty()).then(|| {
            let decoder =
                decoder(&self.bytes, &self.metadata, &self.layout.unused).with_row_groups(groups.collect());
            decoder.with_offset(start - self.starts[first]).with_limit(count).with_batch_size(count)
        });
        let unused =
            move || unused.and_then(|decoder| rebased(one_batch(decoder, count)?).ok()).unwrap_or_default();
        self.layout.clone().rows(used, Box::new(unused), start as u64, count)
    }
}

/// Decodes unused columns. They never reject a file, so damaged ones are simply left out.
fn one_batch(decoder: ParquetRecordBatchReaderBuilder<SharedFile>, rows: usize) -> Option<Vec<ArrayRef>> {
    let batch = decoding("Parquet", || decoder.build()?.next().transpose()).ok()??;
    (batch.num_rows() == rows).then(|| batch.into_parts().1)
}
