//! The Parquet writer settings and the target file size.

use std::sync::Arc;

use arrow::datatypes::Schema;
use ingestia_common::error::{Error, Result};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::blocks::Blocks;
use super::encode::{Factory, PAGE_ROWS};
use crate::delta::TableMetadata;
use crate::parquet_compat::SPARK_VERSION;

const DEFAULT_FILE_SIZE: u64 = 100 << 20;

pub fn target_file_size(definition: &TableMetadata) -> u64 {
    let declared = definition.properties.get("delta.targetFileSize");
    declared
        .and_then(|text| ingestia_core::check::properties::bytes(&text.to_lowercase()))
        .map(i64::unsigned_abs)
        .unwrap_or(DEFAULT_FILE_SIZE)
}

/// The Parquet schema, writer properties and column encoders that the files of one sink share.
pub struct Format {
    pub columns: Vec<Factory>,
    root: TypePtr,
    properties: WriterPropertiesPtr,
}

impl Format {
    pub fn new(schema: &Schema) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(format!("ingestia version {}", env!("CARGO_PKG_VERSION")))
            // Without this key, Spark refuses early dates or reads them as Julian.
            .set_key_value_metadata(Some(vec![KeyValue::new(SPARK_VERSION.to_owned(), "3.5.0".to_owned())]))
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_write_batch_size(PAGE_ROWS / 2);
        let properties = Arc::new(properties.build());
        let stored = ArrowSchemaConverter::new().convert(schema).map_err(Error::internal)?;
        let mut leaves: Vec<_> = (0..stored.num_columns()).collect();
        leaves.dedup_by_key(|leaf| stored.get_column_root_idx(*leaf));
        let columns = (schema.fields().iter().zip(leaves))
            .map(|(field, leaf)| Factory::new(field, stored.column(leaf), &properties))
            .collect::<Result<_, _>>();
        Ok(Self { columns: columns.map_err(Error::internal)?, root: stored.root_schema_ptr(), properties })
    }

    pub fn file(&self) -> Result<SerializedFileWriter<Blocks>> {
        SerializedFileWriter::new(Blocks::default(), self.root.clone(), self.properties.clone())
            .map_err(Error::internal)
    }
}
