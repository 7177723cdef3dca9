//! Encodes one column of one row group.
//!
//! Numbers and strings use a custom [`Encoder`], which is cheap for a few rows at a time. It writes only what every
//! Parquet reader supports: version 1 pages, plain or dictionary-encoded, with Snappy. The `parquet` crate encodes the
//! other types, and writes page headers and footers.

mod flat;
mod hybrid;
mod index;
mod library;
mod numbers;
mod pages;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, FieldRef, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use self::flat::FlatEncoder;
use self::library::LibraryEncoder;
use self::numbers::Numbers;
use self::text::Text;
use super::blocks::{Blocks, ChunkBytes};

/// Short pages limit the unencoded data that each open column holds.
pub(super) const PAGE_ROWS: usize = 8192;

/// Encodes the values of one column into column chunks.
pub trait Encoder: Send {
    fn write(&mut self, values: &ArrayRef, rows: Range<usize>) -> Result<()>;

    fn size(&self) -> Size;

    /// Adds one chunk for each of the column's leaves.
    fn close(self: Box<Self>, chunks: &mut Vec<Chunk>) -> Result<()>;
}

/// The size of an open column or row group, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub in_memory: usize,
    /// A slight overestimate, because the open page is not compressed yet.
    pub in_file: usize,
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |a, b| Self {
            in_memory: a.in_memory + b.in_memory,
            in_file: a.in_file + b.in_file,
        })
    }
}

/// Makes a column's encoder for each new row group.
pub enum Factory {
    Own(fn(ColumnDescPtr) -> Box<dyn Encoder>, ColumnDescPtr),
    Library(library::Factory),
}

impl Factory {
    /// `leaf` is the column's first leaf.
    pub fn new(field: &FieldRef, leaf: ColumnDescPtr, properties: &WriterPropertiesPtr) -> Result<Self> {
        let own = match (field.data_type(), leaf.physical_type()) {
            (DataType::Int8, _) => FlatEncoder::<Numbers<Int8Type, i32>>::boxed,
            (DataType::Int16, _) => FlatEncoder::<Numbers<Int16Type, i32>>::boxed,
            (DataType::Int32, _) => FlatEncoder::<Numbers<Int32Type, i32>>::boxed,
            (DataType::Int64, _) => FlatEncoder::<Numbers<Int64Type, i64>>::boxed,
            (DataType::Float32, _) => FlatEncoder::<Numbers<Float32Type, f32>>::boxed,
            (DataType::Float64, _) => FlatEncoder::<Numbers<Float64Type, f64>>::boxed,
            (DataType::Date32, _) => FlatEncoder::<Numbers<Date32Type, i32>>::boxed,
            (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
                FlatEncoder::<Numbers<TimestampMicrosecondType, i64>>::boxed
            }
            (DataType::Decimal128(..), Physical::INT32) => FlatEncoder::<Numbers<Decimal128Type, i32>>::boxed,
            (DataType::Decimal128(..), Physical::INT64) => FlatEncoder::<Numbers<Decimal128Type, i64>>::boxed,
            (DataType::Utf8View, _) => FlatEncoder::<Text>::boxed,
            _ => return library::Factory::new(field, properties).map(Self::Library),
        };
        Ok(Self::Own(own, leaf))
    }

    pub fn encoder(&self) -> Result<Box<dyn Encoder>> {
        Ok(match self {
            Self::Own(make, leaf) => make(leaf.clone()),
            Self::Library(factory) => Box::new(LibraryEncoder::new(factory)?),
        })
    }
}

/// The encoded column chunk of one leaf, ready to be appended to a file.
pub enum Chunk {
    Own(ChunkBytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
}

impl Chunk {
    pub fn size(&self) -> u64 {
        match self {
            Self::Own(_, close) => close.bytes_written,
            Self::Library(chunk) => chunk.close().bytes_written,
        }
    }

    pub fn append_to(self, group: &mut SerializedRowGroupWriter<'_, Blocks>) -> Result<()> {
        match self {
            Self::Own(bytes, close) => group.append_column(&bytes, close),
            Self::Library(chunk) => chunk.append_to_row_group(group),
        }
    }
}
