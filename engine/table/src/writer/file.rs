//! One Parquet file, built from row groups that different workers encode.

use std::ops::Range;

use arrow::array::RecordBatch;
use ingestia_common::error::{Error, Result};
use object_store::path::Path;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::writer::SerializedFileWriter;

use super::blocks::Blocks;
use super::encode::{Chunk, Encoder, Factory, Size};
use super::format::Format;
use crate::delta::{TableStore, Upload};

/// An open row group: rows that are encoded and compressed, but not yet in a file.
pub(super) struct RowGroup {
    columns: Vec<Box<dyn Encoder>>,
    pub rows: usize,
    pub size: Size,
}

impl RowGroup {
    pub fn new(format: &Format) -> Result<Self> {
        let columns = format.columns.iter().map(Factory::encoder).collect::<Result<_, _>>();
        Ok(Self { columns: columns.map_err(Error::internal)?, rows: 0, size: Size::default() })
    }

    pub fn write(&mut self, batch: &RecordBatch, rows: Range<usize>) -> Result<()> {
        let sizes = (self.columns.iter_mut().zip(batch.columns()))
            .map(|(encoder, values)| encoder.write(values, rows.clone()).map(|()| encoder.size()));
        self.size = sizes.sum::<Result<_, _>>().map_err(Error::internal)?;
        self.rows += rows.len();
        Ok(())
    }

    pub fn seal(self) -> Result<EncodedRowGroup> {
        let mut chunks = Vec::with_capacity(self.columns.len());
        self.columns
            .into_iter()
            .try_for_each(|encoder| encoder.close(&mut chunks))
            .map_err(Error::internal)?;
        Ok(EncodedRowGroup(chunks))
    }
}

pub(super) struct EncodedRowGroup(Vec<Chunk>);

impl EncodedRowGroup {
    pub fn size(&self) -> u64 {
        self.0.iter().map(Chunk::size).sum()
    }
}

pub(super) struct OpenFile {
    path: Path,
    writer: SerializedFileWriter<Blocks>,
    upload: Upload,
}

pub(super) struct ClosedFile {
    pub path: Path,
    pub size: u64,
    pub metadata: ParquetMetaData,
}

impl OpenFile {
    pub async fn create(store: &TableStore, path: Path, format: &Format) -> Result<Self> {
        Ok(Self { upload: Upload::begin(store, &path).await?, path, writer: format.file()? })
    }

    pub fn has_rows(&self) -> bool {
        !self.writer.flushed_row_groups().is_empty()
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub async fn append(&mut self, rows: EncodedRowGroup) -> Result<()> {
        let appended = self.writer.next_row_group().and_then(|mut group| {
            rows.0.into_iter().try_for_each(|chunk| chunk.append_to(&mut group))?;
            group.close().map(drop)
        });
        appended.map_err(Error::internal)?;
        self.send().await
    }

    pub async fn close(mut self) -> Result<ClosedFile> {
        let metadata = self.writer.finish().map_err(Error::internal)?;
        self.send().await?;
        self.upload.finish().await?;
        Ok(ClosedFile { size: self.size(), path: self.path, metadata })
    }

    async fn send(&mut self) -> Result<()> {
        let bytes = self.writer.inner_mut().take_all();
        self.upload.write(bytes).await
    }
}
