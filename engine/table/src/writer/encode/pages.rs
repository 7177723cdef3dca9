//! Compresses a column's pages, and assembles them into a column chunk.

use std::cell::RefCell;
use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::{Chunk, hybrid};
use crate::writer::blocks::Blocks;

/// After a page that shrinks by less than a fifth, this many are stored uncompressed before the next try.
const UNCOMPRESSED_PAGES: usize = 31;

/// A shorter page says little about the pages after it.
const SAMPLE_BYTES: usize = 4 << 10;

thread_local! {
    /// Buffers for a page before and after compression. They are reused, so that they stay in the CPU cache.
    static BUFFERS: RefCell<(Vec<u8>, Vec<u8>, snap::raw::Encoder)> =
        RefCell::new((Vec::new(), Vec::new(), snap::raw::Encoder::new()));
}

pub(super) struct Pages {
    leaf: ColumnDescPtr,
    /// The dictionary page, which is written last and stored first.
    dictionary: Blocks,
    data: Blocks,
    /// Each page in the order of the chunk, with its encoding.
    pages: Vec<(PageWriteSpec, Encoding)>,
    /// How many of the next pages are not worth compressing.
    uncompressed: usize,
}

impl Pages {
    pub fn new(leaf: ColumnDescPtr) -> Self {
        Self {
            leaf,
            dictionary: Blocks::default(),
            data: Blocks::default(),
            pages: Vec::new(),
            uncompressed: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.dictionary.written() + self.data.written()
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
        self.pages.push((write(CompressedPage::new(page, size), &mut self.data)?, encoding));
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
        self.pages
            .insert(0, (write(CompressedPage::new(page, size), &mut self.dictionary)?, Encoding::PLAIN));
        Ok(())
    }

    /// Returns the compressed page, and its uncompressed size.
    fn compress(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<(Bytes, usize)> {
        BUFFERS.with_borrow_mut(|(page, packed, snappy)| {
            page.clear();
            fill(page);
            if self.uncompressed > 0 && page.len() >= SAMPLE_BYTES {
                self.uncompressed -= 1;
                return Ok((literal(page).into(), page.len()));
            }
            packed.resize(snap::raw::max_compress_len(page.len()).max(packed.len()), 0);
            let size = snappy.compress(page, packed).map_err(|error| ParquetError::External(error.into()))?;
            if page.len() >= SAMPLE_BYTES && size > page.len() / 5 * 4 {
                self.uncompressed = UNCOMPRESSED_PAGES;
            }
            Ok((Bytes::copy_from_slice(&packed[..size]), page.len()))
        })
    }

    pub fn close(self, statistics: Statistics) -> Result<Chunk> {
        let kinds = kinds(&self.pages);
        let encodings = kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect();
        let data_start = self.dictionary.written() as i64;
        let mut index = OffsetIndexBuilder::new();
        let (mut rows, mut offset) = (0, data_start);
        for (page, _) in self.pages.iter().filter(|(page, _)| page.page_type == PageType::DATA_PAGE) {
            index.append_row_count(page.num_values.into());
            index.append_offset_and_size(offset, page.compressed_size as i32);
            (rows, offset) = (rows + u64::from(page.num_values), offset + page.compressed_size as i64);
        }
        let mut bytes = self.dictionary;
        bytes.append(self.data);
        let metadata = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(Compression::SNAPPY)
            .set_encodings(encodings)
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.written() as i64)
            .set_total_uncompressed_size(
                self.pages.iter().map(|(page, _)| page.uncompressed_size as i64).sum(),
            )
            .set_num_values(rows as i64)
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start)
            .set_statistics(statistics);
        let close = ColumnCloseResult {
            bytes_written: bytes.written() as u64,
            rows_written: rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(index.build()),
        };
        Ok(Chunk::Own(bytes.into(), close))
    }
}

/// Writes a page with its header.
fn write(page: CompressedPage, blocks: &mut Blocks) -> Result<PageWriteSpec> {
    let mut bytes = TrackedWrite::new(blocks);
    let written = SerializedPageWriter::new(&mut bytes).write_page(page)?;
    bytes.flush()?;
    Ok(written)
}

/// Wraps bytes as a Snappy block of one literal, which is written and read at the speed of a copy. A column chunk has
/// one codec, so this is how a single page goes uncompressed.
fn literal(bytes: &[u8]) -> Vec<u8> {
    /// The tag of a literal whose length, less one, is in the next four bytes.
    const LONG_LITERAL: u8 = 63 << 2;
    let mut block = Vec::with_capacity(bytes.len() + 10);
    hybrid::varint(bytes.len(), &mut block);
    block.push(LONG_LITERAL);
    block.extend((bytes.len() as u32 - 1).to_le_bytes());
    block.extend_from_slice(bytes);
    block
}

/// Counts the pages of each encoding. Readers use the counts to see whether the dictionary has all the chunk's values.
fn kinds(pages: &[(PageWriteSpec, Encoding)]) -> Vec<PageEncodingStats> {
    let alike = pages.chunk_by(|a, b| (a.0.page_type, a.1) == (b.0.page_type, b.1));
    let kind = |pages: &[(PageWriteSpec, Encoding)]| PageEncodingStats {
        page_type: pages[0].0.page_type,
        encoding: pages[0].1,
        count: pages.len() as i32,
    };
    alike.map(kind).collect()
}
