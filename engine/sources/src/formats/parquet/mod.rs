//! Reads a Parquet file. Only the projected columns are decoded, with one record batch for each part.

mod lanes;
mod shared_file;

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::TimeUnit;
use ingestia_common::error::Result;
use ingestia_core::plan::Format;
use ingestia_storage::cloud;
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
use crate::bytes::{HashingReader, RecordBoundary, Window};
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

    /// Each task would have to download the whole of an object.
    fn is_splittable(&self, is_on_disk: bool) -> bool {
        is_on_disk
    }

    fn open(&self, file: FileBytes<'_>, read_options: &ReadOptions) -> Result<OpenFile> {
        let (stored, is_on_disk) = (file.stored, file.path.is_some());
        open(file.into_file()?, is_on_disk, stored, read_options)
    }
}

struct ParquetReader {
    decoders: Arc<Decoders>,
    /// None after a seek, as the file's hash is then known.
    raw: Option<HashingReader>,
    is_on_disk: bool,
    next_batch: usize,
}

struct ParquetFile {
    bytes: SharedFile,
    metadata: ArrowReaderMetadata,
    /// The same, with timestamps in nanoseconds.
    in_nanos: ArrowReaderMetadata,
    layout: Arc<Layout>,
    /// The first row of each row group, then the number of rows.
    starts: Vec<usize>,
    batch_rows: usize,
    /// The positions of the INT96 columns among the used ones.
    int96: Vec<usize>,
}

/// Decodes a file from the row `first` on.
struct Decoders {
    file: Arc<ParquetFile>,
    first: usize,
    used: Lanes,
    /// The INT96 columns, at nanosecond precision.
    nanos: Lanes,
}

fn open(file: File, is_on_disk: bool, raw: &HashingReader, read_options: &ReadOptions) -> Result<OpenFile> {
    let bytes = SharedFile::new(file).map_err(unreadable)?;
    let found = decoding("Parquet", || ArrowReaderMetadata::load(&bytes, reader_options()))?;
    let metadata = decoding("Parquet", || with_preferred_types(&found, TimeUnit::Microsecond))?;
    let in_nanos = decoding("Parquet", || with_preferred_types(&found, TimeUnit::Nanosecond))?;
    let layout = Arc::new(Layout::new(metadata.schema().fields(), read_options)?);
    let (starts, batch_rows) = measure(&metadata, read_options.part_size)?;
    let int96 =
        int96_columns(&found).iter().filter_map(|column| layout.used.binary_search(column).ok()).collect();
    let (extra, format_info) = (layout.extra(), layout.format_info());
    let file = Arc::new(ParquetFile { bytes, metadata, in_nanos, layout, starts, batch_rows, int96 });
    let reader = ParquetReader {
        decoders: Decoders::new(file, 0)?,
        raw: Some(raw.clone()),
        is_on_disk,
        next_batch: 0,
    };
    Ok(OpenFile { format_info, ..OpenFile::new(reader, extra) })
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

impl ParquetReader {
    fn next_row(&self) -> usize {
        let Decoders { file, first, .. } = &*self.decoders;
        file.row_count().min(first + self.next_batch * file.batch_rows)
    }
}

impl Reader for ParquetReader {
    fn next(&mut self) -> Result<Option<Decode>> {
        let (decoders, batch, start) = (self.decoders.clone(), self.next_batch, self.next_row());
        if start == decoders.file.row_count() {
            return Ok(None);
        }
        self.next_batch += 1;
        let end = self.next_row();
        // Hash the file in step with the rows, so that no worker waits for the whole hash.
        self.raw.iter().try_for_each(|raw| raw.advance_to(decoders.file.offset_of(end)))?;
        Ok(Some(Box::new(move || decoders.rows(batch, start..end))))
    }

    /// The line is the row's index. The offset only weighs the rows before it.
    fn position(&mut self) -> Option<RecordBoundary> {
        let row = self.next_row();
        self.is_on_disk
            .then(|| RecordBoundary { offset: self.decoders.file.offset_of(row), line: row as u64 })
    }

    fn seek(&mut self, to: RecordBoundary, _: &dyn Fn() -> Result<Window>) -> Result<()> {
        let file = self.decoders.file.clone();
        if to.line > file.row_count() as u64 {
            return Err(cloud::changed());
        }
        (self.decoders, self.raw, self.next_batch) = (Decoders::new(file, to.line as usize)?, None, 0);
        Ok(())
    }
}

impl ParquetFile {
    fn row_count(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The bytes before a row, if all rows had the same size.
    fn offset_of(&self, row: usize) -> u64 {
        (u128::from(self.bytes.len()) * row as u128 / self.row_count().max(1) as u128) as u64
    }

    /// Returns a decoder of the row groups that hold `rows`, which starts at the first of those rows.
    fn decoder(
        &self,
        metadata: &ArrowReaderMetadata,
        columns: &[usize],
        rows: Range<usize>,
    ) -> ParquetRecordBatchReaderBuilder<SharedFile> {
        let first = self.starts.partition_point(|&group| group <= rows.start) - 1;
        let groups = first..self.starts.partition_point(|&group| group < rows.end);
        let decoder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied()))
                .with_row_groups(groups.collect());
        match rows.start - self.starts[first] {
            0 => decoder,
            skipped => decoder.with_offset(skipped),
        }
    }
}

impl Decoders {
    fn new(file: Arc<ParquetFile>, first: usize) -> Result<Arc<Self>> {
        let lanes = |metadata, columns: &[usize]| {
            Lanes::new(columns, |columns| {
                let decoder = file.decoder(metadata, columns, first..file.row_count());
                decoding("Parquet", || decoder.with_batch_size(file.batch_rows).build())
            })
        };
        let used = lanes(&file.metadata, &file.layout.used)?;
        let nanos =
            lanes(&file.in_nanos, &Vec::from_iter(file.int96.iter().map(|&at| file.layout.used[at])))?;
        Ok(Arc::new(Self { file, first, used, nanos }))
    }

    fn rows(&self, batch: usize, rows: Range<usize>) -> Result<Rows> {
        let (file, start, count) = (&self.file, rows.start, rows.len());
        let mut used = self.used.take(batch, count)?;
        for (nanos, &at) in self.nanos.take(batch, count)?.iter().zip(&file.int96) {
            used[at] = decoding("Parquet", || without_loss(&used[at], nanos))?;
        }
        let calendar = Calendar::of(file.metadata.metadata().file_metadata());
        let rebased = move |columns: Vec<ArrayRef>| match calendar {
            Some(calendar) => columns.iter().map(|column| calendar.rebase(column)).collect(),
            None => Result::Ok(columns),
        };
        let used = rebased(used)?;
        let unused = (!file.layout.unused.is_empty()).then(|| {
            file.decoder(&file.metadata, &file.layout.unused, rows).with_limit(count).with_batch_size(count)
        });
        let unused =
            move || unused.and_then(|decoder| rebased(one_batch(decoder, count)?).ok()).unwrap_or_default();
        file.layout.clone().rows(used, Box::new(unused), start as u64, count)
    }
}

/// Decodes unused columns. They never reject a file, so damaged ones are simply left out.
fn one_batch(decoder: ParquetRecordBatchReaderBuilder<SharedFile>, rows: usize) -> Option<Vec<ArrayRef>> {
    let batch = decoding("Parquet", || decoder.build()?.next().transpose()).ok()??;
    (batch.num_rows() == rows).then(|| batch.into_parts().1)
}
