//! Delegates a column to the `parquet` crate's encoder. This covers booleans, bytes, wide decimals and nested values.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::SerializedFileWriter;

use super::{Chunk, Encoder, Size};

/// Creates the `parquet` crate's column writers for one field.
pub struct Factory {
    field: FieldRef,
    leaves: ArrowRowGroupWriterFactory,
}

impl Factory {
    pub(super) fn new(field: &FieldRef, properties: &WriterPropertiesPtr) -> Result<Self> {
        let schema = Arc::new(Schema::new([field.clone()]));
        let root = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
        let file = SerializedFileWriter::new(std::io::sink(), root, properties.clone())?;
        Ok(Self { field: field.clone(), leaves: ArrowRowGroupWriterFactory::new(&file, schema) })
    }
}

pub(super) struct LibraryEncoder {
    field: FieldRef,
    leaves: Vec<ArrowColumnWriter>,
}

impl LibraryEncoder {
    pub fn new(factory: &Factory) -> Result<Self> {
        Ok(Self { field: factory.field.clone(), leaves: factory.leaves.create_column_writers(0)? })
    }
}

impl Encoder for LibraryEncoder {
    fn write(&mut self, values: &ArrayRef, rows: Range<usize>) -> Result<()> {
        let leaves = compute_leaves(&self.field, &values.slice(rows.start, rows.len()))?;
        leaves.iter().zip(&mut self.leaves).try_for_each(|(leaf, writer)| writer.write(leaf))
    }

    fn size(&self) -> Size {
        let size = |leaf: &ArrowColumnWriter| Size {
            in_memory: leaf.memory_size(),
            in_file: leaf.get_estimated_total_bytes(),
        };
        self.leaves.iter().map(size).sum()
    }

    fn close(self: Box<Self>, chunks: &mut Vec<Chunk>) -> Result<()> {
        for leaf in self.leaves {
            chunks.push(Chunk::Library(leaf.close()?));
        }
        Ok(())
    }
}
