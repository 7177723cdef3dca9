//! Compresses a column's pages, and assembles them into a column chunk.

use std::cell::RefCell;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::Chunk;

/// An upper bound on the size of a page header.
const HEADER_BYTES: usize = 32;

thread_local! {
    /// Buffers for a page before and after compression. They are reused, so that they stay in the CPU cache.
    static BUFFERS: RefCell<(Vec<u8>, Vec<u8>, snap::raw::Encoder)> =
        RefCell::new((Vec::new(), Vec::new(), snap::raw::Encoder::new()));
}

pub(super) struct Pages {
    leaf: ColumnDescPtr,
    pages: Vec<CompressedPage>,
    bytes: usize,
}

impl Pages {
    pub fn new(leaf: ColumnDescPtr) -> Self {
        Self { leaf, pages: Vec::new(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add_data(
        &mut self,
        rows: usize,
        encoding: Encoding,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let (buf, size) = self.compress(fill)?;
        let page = Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, size));
        Ok(())
    }

    pub fn set_dictionary(&mut self, entries: usize, plain: &[u8]) -> Result<()> {
        let (buf, size) = self.compress(|page| page.extend_from_slice(plain))?;
        let page = Page::DictionaryPage {
            buf,
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.pages.insert(0, CompressedPage::new(page, size));
        Ok(())
    }

    /// Returns the compressed page, and its uncompressed size.
    fn compress(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<(Bytes, usize)> {
        BUFFERS.with_borrow_mut(|(page, packed, snappy)| {
            page.clear();
            fill(page);
            packed.resize(snap::raw::max_compress_len(page.len()).max(packed.len()), 0);
            let size = snappy.compress(page, packed).map_err(|error| ParquetError::External(error.into()))?;
            self.bytes += size + HEADER_BYTES;
            Ok((Bytes::copy_from_slice(&packed[..size]), page.len()))
        })
    }

    pub fn close(self, statistics: Statistics) -> Result<Chunk> {
        let kinds = kinds(&self.pages);
        let encodings = kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect();
        let mut bytes = TrackedWrite::new(Vec::with_capacity(self.bytes));
        let mut writer = SerializedPageWriter::new(&mut bytes);
        let mut index = OffsetIndexBuilder::new();
        let mut rows = 0;
        let mut unpacked = 0;
        let mut data_start = None;
        for page in self.pages {
            let written = writer.write_page(page)?;
            unpacked += written.uncompressed_size as i64;
            if written.page_type == PageType::DATA_PAGE {
                data_start.get_or_insert(written.offset as i64);
                index.append_row_count(written.num_values.into());
                index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
                rows += u64::from(written.num_values);
            }
        }
        let bytes = Bytes::from(bytes.into_inner()?);
        let data_start = data_start.unwrap_or(0);
        let metadata = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(Compression::SNAPPY)
            .set_encodings(encodings)
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(unpacked)
            .set_num_values(rows as i64)
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start)
            .set_statistics(statistics);
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(index.build()),
        };
        Ok(Chunk::Own(bytes, close))
    }
}

/// Counts the pages of each encoding. Readers use the counts to see whether the dictionary has all the chunk's values.
fn kinds(pages: &[CompressedPage]) -> Vec<PageEncodingStats> {
    let alike = pages.chunk_by(|a, b| (a.page_type(), a.encoding()) == (b.page_type(), b.encoding()));
    let kind = |pages: &[CompressedPage]| PageEncodingStats {
        page_type: pages[0].page_type(),
        encoding: pages[0].encoding(),
        count: pages.len() as i32,
    };
    alike.map(kind).collect()
}
