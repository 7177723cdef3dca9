//! The plan node that writes the accepted rows as Parquet files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use deltalake::kernel::Add;
use futures::{StreamExt, TryStreamExt};
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::OnceBarrier;
use ingestia_table::writer::Sink;

use crate::stage::{Batches, Stage};

/// The name of an optional extra input column that says whether each row is to be written.
pub const ACCEPTED: &str = "_accepted";

/// The last stage of a run. It yields one row for each file: its Add action, as JSON.
pub struct WriteStage {
    sink: Sink,
    written: OnceBarrier<parking_lot::Mutex<Vec<Add>>>,
}

impl WriteStage {
    pub fn new(sink: Sink) -> Self {
        Self { written: OnceBarrier::new(&sink.resources.workers), sink }
    }

    /// Parses the Add actions in the stage's output.
    pub fn actions(batches: &[RecordBatch]) -> Result<Vec<Add>> {
        let rows = batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten();
        rows.map(|json| serde_json::from_str(json).map_err(Error::internal)).collect()
    }

    async fn write(&self, mut input: Batches<'_>) -> Result<RecordBatch> {
        let mut writer = self.sink.writer();
        while let Some(mut batch) = input.try_next().await? {
            match batch.schema().column_with_name(ACCEPTED).map(|(at, _)| batch.remove_column(at)) {
                Some(accepted) => writer.push_selected(batch, accepted.as_boolean()).await?,
                None => writer.push(batch).await?,
            }
        }
        writer.flush().await?;
        let written = self
            .written
            .wait(&self.sink.resources.workers, async { self.sink.finish().map(Into::into) })
            .await?;
        let actions = std::mem::take(&mut *written.lock());
        let json: Vec<_> =
            actions.iter().map(serde_json::to_string).collect::<Result<_, _>>().map_err(Error::internal)?;
        Ok(RecordBatch::try_new(self.schema(), vec![Arc::new(StringArray::from(json)) as ArrayRef])?)
    }
}

impl Stage for WriteStage {
    fn name(&self) -> &'static str {
        "DeltaWriteExec"
    }

    fn describe(&self) -> String {
        let layout = &self.sink.layout;
        let name = |column: usize| layout.fields[column].name.as_str();
        let partitions: Vec<_> = layout
            .partition_fields
            .iter()
            .map(|partition_field| format!("{}: {}", name(partition_field.column), partition_field.grain))
            .collect();
        let z_order: Vec<_> = layout.z_order.iter().map(|&column| name(column)).collect();
        let size = self.sink.target_size;
        format!(
            "partition_by=[{}], z_order=[{}], target_file_size={size}",
            partitions.join(", "),
            z_order.join(", ")
        )
    }

    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("add", DataType::Utf8, false)]))
    }

    fn run<'a>(&'a self, input: Batches<'a>) -> Batches<'a> {
        futures::stream::once(self.write(input)).boxed()
    }
}
