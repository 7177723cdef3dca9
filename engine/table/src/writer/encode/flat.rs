//! Encodes the pages of a column that is not nested.
//!
//! A column starts with dictionary encoding, and falls back to plain pages once the dictionary stops saving space.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, NullBufferBuilder};
use parquet::basic::Encoding;
use parquet::errors::{ParquetError, Result};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::pages::Pages;
use super::{Chunk, Encoder, PAGE_ROWS, Size, hybrid};

/// The maximum size of a dictionary, and of the values that are added to a plain page at once.
pub(super) const PAGE_BYTES: usize = 1 << 20;

/// Snappy compresses each 64 KiB block independently, so a longer plain page would only take more memory.
const PLAIN_BYTES: usize = 48 << 10;

/// After this many rows, the encoder decides whether the values repeat enough for a dictionary.
const SAMPLE_ROWS: usize = 1024;

/// Leaves room for one more page of new values to get 16-bit ids.
const MAX_ENTRIES: usize = u16::MAX as usize - PAGE_ROWS;

/// The type-specific part of an encoder. It also tracks the minimum and maximum of the values that it writes.
pub trait Values: Default + Send + 'static {
    type Array: Array + 'static;
    /// Maps a value to its dictionary id.
    type Index: Default + Send;

    fn bytes_of(index: &Self::Index) -> usize;

    /// Returns how many of these rows fit in a page, which is at least one.
    fn fitting(_: &Self::Array, rows: Range<usize>) -> usize {
        rows.len()
    }

    /// Whether these rows may go into a dictionary.
    fn suits_dictionary(_: &Self::Array, _: Range<usize>) -> bool {
        true
    }

    fn write_plain(&mut self, array: &Self::Array, rows: impl Iterator<Item = usize>, page: &mut Vec<u8>);

    fn write_dictionary_encoded(
        &mut self,
        array: &Self::Array,
        rows: impl Iterator<Item = usize>,
        dictionary: &mut Dictionary<Self::Index>,
    );

    fn statistics(&self, nulls: u64) -> Statistics;
}

#[derive(Default)]
pub(super) struct Dictionary<I> {
    pub index: I,
    pub entries: Entries,
    /// The dictionary ids of the open page.
    pub ids: Vec<u16>,
}

/// A dictionary's values, in plain encoding.
#[derive(Default)]
pub(super) struct Entries {
    pub plain: Vec<u8>,
    len: usize,
}

impl Entries {
    /// Assigns an id to the value that was just written to `plain`.
    pub fn add(&mut self) -> u16 {
        self.len += 1;
        (self.len - 1) as u16
    }
}

impl<I> Dictionary<I> {
    fn is_full(&self) -> bool {
        self.entries.len >= MAX_ENTRIES || self.entries.plain.len() >= PAGE_BYTES
    }

    /// Whether the values repeat too seldom for a dictionary. Consecutive repeats do not count, because Snappy
    /// compresses those equally well.
    fn seldom_repeats(&self) -> bool {
        let runs = self.ids.chunk_by(|a, b| a == b).count();
        runs > SAMPLE_ROWS / 4 && self.entries.len * 100 > runs * 97
    }
}

pub(super) struct FlatEncoder<V: Values> {
    values: V,
    /// `None` after the fallback to plain encoding.
    dictionary: Option<Dictionary<V::Index>>,
    plain: Vec<u8>,
    /// The validity of each row of the open page.
    valid: NullBufferBuilder,
    is_optional: bool,
    rows: usize,
    nulls: u64,
    pages: Pages,
}

impl<V: Values> FlatEncoder<V> {
    pub fn boxed(leaf: ColumnDescPtr) -> Box<dyn Encoder> {
        Box::new(Self {
            values: V::default(),
            dictionary: Some(Dictionary::default()),
            plain: Vec::new(),
            valid: NullBufferBuilder::new(0),
            is_optional: leaf.max_def_level() > 0,
            rows: 0,
            nulls: 0,
            pages: Pages::new(leaf),
        })
    }

    /// Adds rows, which must fit in the open page.
    fn add(&mut self, array: &V::Array, rows: Range<usize>) -> Result<()> {
        self.rows += rows.len();
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match nulls.map(|nulls| nulls.slice(rows.start, rows.len())).filter(|own| own.null_count() > 0) {
            None => {
                self.valid.append_n_non_nulls(rows.len());
                self.add_values(array, rows);
            }
            Some(nulls) if self.is_optional => {
                self.nulls += nulls.null_count() as u64;
                self.valid.append_buffer(&nulls);
                self.add_values(array, nulls.valid_indices().map(|row| rows.start + row));
            }
            Some(_) => return Err(ParquetError::General("a required column holds NULL".to_owned())),
        }
        Ok(())
    }

    fn add_values(&mut self, array: &V::Array, rows: impl Iterator<Item = usize>) {
        match &mut self.dictionary {
            Some(dictionary) => self.values.write_dictionary_encoded(array, rows, dictionary),
            None => self.values.write_plain(array, rows, &mut self.plain),
        }
    }

    fn end_page(&mut self) -> Result<()> {
        let rows = self.valid.len();
        let nulls = self.valid.finish();
        if rows == 0 {
            return Ok(());
        }
        // Some readers refuse an empty dictionary, and others a dictionary page after a plain one.
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.entries.len == 0) {
            self.dictionary = None;
        }
        let dictionary = self.dictionary.as_mut();
        let encoding = if dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        self.pages.add_data(rows, encoding, |page| {
            if self.is_optional {
                hybrid::levels(rows, nulls.as_ref(), page);
            }
            match dictionary {
                Some(dictionary) => {
                    hybrid::ids(&dictionary.ids, dictionary.entries.len, page);
                    dictionary.ids.clear();
                }
                None => page.append(&mut self.plain),
            }
        })
    }

    fn end_dictionary(&mut self) -> Result<()> {
        self.end_page()?;
        match self.dictionary.take() {
            Some(Dictionary { entries, .. }) if entries.len > 0 => {
                self.pages.set_dictionary(entries.len, &entries.plain)
            }
            _ => Ok(()),
        }
    }
}

impl<V: Values> Encoder for FlatEncoder<V> {
    fn write(&mut self, values: &ArrayRef, mut rows: Range<usize>) -> Result<()> {
        let array = values.as_any().downcast_ref::<V::Array>();
        let array = array
            .ok_or_else(|| ParquetError::General(format!("unexpected array type {}", values.data_type())))?;
        while !rows.is_empty() {
            let room =
                if self.rows < SAMPLE_ROWS { SAMPLE_ROWS - self.rows } else { PAGE_ROWS - self.valid.len() };
            let end = rows.start + V::fitting(array, rows.start..rows.end.min(rows.start + room));
            if self.dictionary.is_some() && !V::suits_dictionary(array, rows.start..end) {
                self.end_dictionary()?;
            }
            self.add(array, std::mem::replace(&mut rows.start, end)..end)?;
            let is_spent = |dictionary: &Dictionary<_>| {
                dictionary.is_full() || (self.rows == SAMPLE_ROWS && dictionary.seldom_repeats())
            };
            if self.dictionary.as_ref().is_some_and(is_spent) {
                self.end_dictionary()?;
            } else if self.valid.len() == PAGE_ROWS || self.plain.len() >= PLAIN_BYTES {
                self.end_page()?;
            }
        }
        Ok(())
    }

    fn size(&self) -> Size {
        let open = match &self.dictionary {
            Some(Dictionary { index, entries, ids }) => Size {
                in_memory: entries.plain.capacity() + V::bytes_of(index) + ids.capacity() * 2,
                in_file: entries.plain.len() + ids.len() * usize::from(hybrid::width(entries.len)) / 8,
            },
            None => Size { in_memory: self.plain.capacity(), in_file: self.plain.len() },
        };
        let closed = self.pages.bytes();
        Size { in_memory: size_of::<Self>() + open.in_memory + closed, in_file: open.in_file + closed }
    }

    fn close(mut self: Box<Self>, chunks: &mut Vec<Chunk>) -> Result<()> {
        self.end_dictionary()?;
        chunks.push(self.pages.close(self.values.statistics(self.nulls))?);
        Ok(())
    }
}
