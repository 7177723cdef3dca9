//! How one run's Parquet files are encoded.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, TypePtr};

use crate::error::{Error, Result};
use crate::keys::{KeyIndex, Keys};
use crate::lake::Definition;

const DEFAULT_FILE_SIZE: u64 = 100 << 20;

/// Short pages keep small what each open column holds unencoded.
const PAGE_ROWS: usize = 8192;

const SAMPLE_ROWS: usize = 1024;

pub(crate) fn target_file_size(definition: &Definition) -> u64 {
    let declared = definition.properties.get("delta.targetFileSize");
    declared
        .and_then(|text| ingestia_core::check::properties::bytes(&text.to_lowercase()))
        .map(i64::unsigned_abs)
        .unwrap_or(DEFAULT_FILE_SIZE)
}

pub(super) struct Format {
    pub schema: SchemaRef,
    pub columns: ArrowRowGroupWriterFactory,
    root: TypePtr,
    properties: WriterPropertiesPtr,
}

impl Format {
    /// A column whose sampled values seldom repeat gets no dictionary, which would only be built and dropped.
    pub fn new(schema: SchemaRef, sample: &RecordBatch) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_created_by(format!("ingestia version {}", env!("CARGO_PKG_VERSION")))
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_write_batch_size(PAGE_ROWS / 2);
        if sample.num_rows() >= SAMPLE_ROWS {
            let step = sample.num_rows() / SAMPLE_ROWS;
            let picked = UInt32Array::from_iter_values((0..SAMPLE_ROWS).map(|row| (row * step) as u32));
            for (field, column) in schema.fields().iter().zip(sample.columns()) {
                let keys = Keys::new(&[take(column, &picked, None)?])?;
                let mut distinct = KeyIndex::default();
                (0..SAMPLE_ROWS).for_each(|row| _ = distinct.intern(keys.get(row)));
                if distinct.len() > SAMPLE_ROWS * 97 / 100 {
                    properties = properties
                        .set_column_dictionary_enabled(ColumnPath::from(field.name().as_str()), false);
                }
            }
        }
        let root = ArrowSchemaConverter::new().convert(&schema).map_err(Error::internal)?.root_schema_ptr();
        let properties = Arc::new(properties.build());
        let file = SerializedFileWriter::new(Vec::new(), root.clone(), properties.clone())
            .map_err(Error::internal)?;
        Ok(Self { columns: ArrowRowGroupWriterFactory::new(&file, schema.clone()), schema, root, properties })
    }

    pub fn file(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        SerializedFileWriter::new(Vec::new(), self.root.clone(), self.properties.clone())
            .map_err(Error::internal)
    }
}
