//! One Parquet file, built from row groups that different workers encode.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

use super::format::Format;
use crate::error::{Error, Result};
use crate::lake::Place;

/// Rows that are encoded and compressed, but in no file yet.
pub(super) struct RowGroup {
    leaves: Vec<ArrowColumnWriter>,
    pub rows: usize,
    /// The columns that hold a NaN, which Parquet's statistics leave out.
    nans: Vec<usize>,
}

impl RowGroup {
    pub fn new(format: &Format) -> Result<Self> {
        Ok(Self {
            leaves: format.columns.create_column_writers(0).map_err(Error::internal)?,
            rows: 0,
            nans: Vec::new(),
        })
    }

    pub fn write(&mut self, format: &Format, batch: &RecordBatch) -> Result<()> {
        let mut writers = self.leaves.iter_mut();
        for (at, (field, column)) in format.schema.fields().iter().zip(batch.columns()).enumerate() {
            for (leaf, writer) in
                compute_leaves(field, column).map_err(Error::internal)?.iter().zip(&mut writers)
            {
                writer.write(leaf).map_err(Error::internal)?;
            }
            if has_nan(column) && !self.nans.contains(&at) {
                self.nans.push(at);
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub fn memory(&self) -> usize {
        self.leaves.iter().map(ArrowColumnWriter::memory_size).sum()
    }

    /// A little more than it will take in a file, as the open pages are not compressed yet.
    pub fn estimated_size(&self) -> u64 {
        self.leaves.iter().map(|leaf| leaf.get_estimated_total_bytes() as u64).sum()
    }

    pub fn seal(self) -> Result<Sealed> {
        let chunks = self.leaves.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>();
        Ok(Sealed { chunks: chunks.map_err(Error::internal)?, nans: self.nans })
    }
}

fn has_nan(column: &dyn Array) -> bool {
    match column.data_type() {
        DataType::Float32 => column.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
        DataType::Float64 => column.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
        _ => false,
    }
}

pub(super) struct Sealed {
    chunks: Vec<ArrowColumnChunk>,
    nans: Vec<usize>,
}

impl Sealed {
    pub fn size(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.close().bytes_written).sum()
    }
}

pub(super) struct OpenFile {
    path: Path,
    writer: SerializedFileWriter<Vec<u8>>,
    upload: Box<dyn MultipartUpload>,
    nans: Vec<usize>,
}

pub(super) struct ClosedFile {
    pub path: Path,
    pub size: u64,
    pub metadata: ParquetMetaData,
    pub nans: Vec<usize>,
}

impl OpenFile {
    pub async fn create(place: &Place, path: Path, format: &Format) -> Result<Self> {
        Ok(Self {
            upload: place.store.put_multipart(&path).await?,
            path,
            writer: format.file()?,
            nans: Vec::new(),
        })
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub async fn append(&mut self, rows: Sealed) -> Result<()> {
        self.writer.inner_mut().reserve(rows.size() as usize);
        self.nans.extend(rows.nans);
        let appended = self.writer.next_row_group().and_then(|mut group| {
            rows.chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close().map(drop)
        });
        appended.map_err(Error::internal)?;
        self.send().await
    }

    pub async fn close(mut self) -> Result<ClosedFile> {
        let metadata = self.writer.finish().map_err(Error::internal)?;
        self.send().await?;
        self.upload.complete().await?;
        Ok(ClosedFile { size: self.size(), path: self.path, metadata, nans: self.nans })
    }

    async fn send(&mut self) -> Result<()> {
        let bytes = std::mem::take(self.writer.inner_mut());
        Ok(self.upload.put_part(bytes.into()).await?)
    }
}
