//! The change data feed of a commit that both adds and removes files.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use ingestia_common::error::Result;
use ingestia_common::spill::pick;
use ingestia_core::types::DataType;
use ingestia_table::delta::Field;
use ingestia_table::schema::Layout;
use ingestia_table::writer::{Sink, Writer};

use crate::context::{LoadContext, repeated};

/// One worker's writer for the change data feed. It does nothing for a table without one.
pub struct ChangeDataWriter<'a> {
    writer: Option<(Writer<'a>, SchemaRef)>,
}

impl<'a> ChangeDataWriter<'a> {
    pub fn sink(load: &LoadContext) -> Sink {
        let mut layout = Layout { z_order: Vec::new(), ..load.table.layout.clone() };
        layout.fields.push(Field::new("_change_type", DataType::String));
        load.sink(layout).in_folder("_change_data/")
    }

    pub fn new(sink: Option<&'a Sink>) -> Self {
        Self { writer: sink.map(|sink| (sink.writer(), sink.layout.schema())) }
    }

    pub async fn record(
        &mut self,
        change: &str,
        columns: &[ArrayRef],
        rows: impl Iterator<Item = u32>,
    ) -> Result<()> {
        let Some((writer, schema)) = &mut self.writer else { return Ok(()) };
        let mut columns = pick(columns, rows)?;
        columns.push(repeated(change, columns[0].len()));
        writer.push(RecordBatch::try_new(schema.clone(), columns)?).await
    }

    pub async fn flush(&mut self) -> Result<()> {
        match &mut self.writer {
            Some((writer, _)) => writer.flush().await,
            None => Ok(()),
        }
    }
}
