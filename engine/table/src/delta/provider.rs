//! Exposes a table as a DataFusion `TableProvider`.
//!
//! The provider is that of delta-rs, unless delta-rs would refuse or misread the table. A [`SnapshotReader`] then reads
//! it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt};
use ingestia_common::error::Result;
use ingestia_core::types::DataType;
use ingestia_storage::cloud::REQUESTS;
use serde_json::Value;

use super::metadata::{self, Field, schema_of};
use super::protocol;
use super::read::SnapshotReader;
use super::snapshot::{DataFile, Snapshot};

impl Snapshot {
    /// Returns a provider for SQL, lookups from other tables, and sources. Unlike a [`SnapshotReader`], it supports
    /// column mapping.
    pub async fn provider(&self) -> Result<Arc<dyn TableProvider>> {
        match self.own_provider(self.files()?).await? {
            Some(own) => Ok(own),
            None => Ok(self.table().table_provider().await?),
        }
    }

    /// Returns a provider of these files that gives the same arrays as a [`SnapshotReader`].
    pub fn provider_of(&self, files: Vec<DataFile>) -> Result<Arc<dyn TableProvider>> {
        let fields = metadata::readable_fields(self)?;
        let schema = schema_of(&fields);
        let scan = Scan {
            reader: Arc::new(SnapshotReader::of_files(self.clone(), files, &fields)),
            schema: schema.clone(),
        };
        Ok(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(scan)])?))
    }

    /// Returns a provider over a [`SnapshotReader`], or `None` if delta-rs reads these files correctly.
    async fn own_provider(&self, files: Vec<DataFile>) -> Result<Option<Arc<dyn TableProvider>>> {
        let feature = protocol::needs_own_reader(self)?;
        let fields = metadata::readable_fields(self)?;
        let is_mapped = fields.iter().any(|field| field.metadata.contains_key(protocol::PHYSICAL_NAME));
        let reader = SnapshotReader::of_files(self.clone(), files, &fields);
        let is_clone = reader.files.iter().any(|file| file.add.path.contains(":/"));
        let reason = match feature {
            Some(feature) => format!("the Delta feature {feature}"),
            None if is_clone && !is_mapped => String::new(),
            None if has_legacy_calendar(&reader, &fields).await? => "Spark's old calendar".to_owned(),
            None => return Ok(None),
        };
        if is_mapped {
            return Err(protocol::unsupported(
                &self.store,
                &format!("column mapping together with {reason}"),
            ));
        }
        self.provider_of(reader.files).map(Some)
    }
}

/// Whether any file uses Spark's legacy calendar. Only the files whose statistics allow a time before 1900 are opened.
async fn has_legacy_calendar(reader: &SnapshotReader, fields: &[Field]) -> Result<bool> {
    let timed: Vec<_> = fields.iter().filter(|field| contains_time(&field.data_type)).collect();
    let may_be_old = |file: &&DataFile| {
        let stats = file.add.stats.as_deref().filter(|_| !timed.is_empty());
        let stats: Value = stats.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        timed.iter().any(|field| {
            let name =
                field.metadata.get(protocol::PHYSICAL_NAME).and_then(Value::as_str).unwrap_or(&field.name);
            let is_all_null = stats["numRecords"].is_u64() && stats["nullCount"][name] == stats["numRecords"];
            let is_recent = stats["minValues"][name].as_str().is_some_and(|least| least >= "1900-01-03");
            !(is_recent || is_all_null || file.add.partition_values.contains_key(name))
        })
    };
    let calendars = Vec::from_iter(reader.files.iter().filter(may_be_old).map(|file| reader.calendar(file)));
    let calendars: Vec<_> = futures::stream::iter(calendars).buffer_unordered(REQUESTS).try_collect().await?;
    Ok(calendars.iter().any(Option::is_some))
}

fn contains_time(kind: &DataType) -> bool {
    match kind {
        DataType::Array(item) => contains_time(item),
        DataType::Map(key, value) => contains_time(key) || contains_time(value),
        DataType::Struct(fields) => fields.iter().any(|(_, kind)| contains_time(kind)),
        plain => matches!(plain, DataType::Date | DataType::Timestamp),
    }
}

struct Scan {
    reader: Arc<SnapshotReader>,
    schema: SchemaRef,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the table at {}", self.reader.snapshot.store.folder)
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let reader = self.reader.clone();
        let schema = self.schema.clone();
        let batches = async_stream::try_stream! {
            for file in 0..reader.files.len() {
                for await rows in reader.read(file, reader.all_columns()) {
                    let rows = rows.map_err(|error| DataFusionError::External(Box::new(error)))?;
                    let options = RecordBatchOptions::new().with_row_count(Some(rows.len));
                    yield RecordBatch::try_new_with_options(schema.clone(), rows.columns, &options)?;
                }
            }
        };
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
