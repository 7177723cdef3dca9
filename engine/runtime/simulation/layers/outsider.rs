//! An external writer, delta-rs, that commits to a table of the lake.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, new_null_array};
use deltalake::DeltaTable;
use ingestia_table::delta::TableStore;

use super::oracle::Row;

/// One commit of the external writer.
#[derive(Debug)]
pub(super) enum ExternalWrite {
    Append(Row),
    Delete(u32),
    Compact,
}

pub(super) async fn commit(store: TableStore, write: &ExternalWrite) {
    let mut table = DeltaTable::new(store.log.clone());
    table.load().await.unwrap();
    match write {
        ExternalWrite::Append(row) => {
            let schema = table.snapshot().unwrap().snapshot().arrow_schema();
            let columns = schema.fields().iter().map(|field| match field.name().as_str() {
                "k" => Arc::new(Int32Array::from(vec![row.k as i32])) as ArrayRef,
                "v" => Arc::new(StringArray::from(vec![row.v])),
                "n" => Arc::new(Int32Array::from(vec![row.n as i32])),
                _ => new_null_array(field.data_type(), 1),
            });
            let batch = RecordBatch::try_new(schema.clone(), columns.collect()).unwrap();
            table.write([batch]).await.map(drop).unwrap();
        }
        ExternalWrite::Delete(k) => {
            table.delete().with_predicate(format!("k = {k}")).await.map(drop).unwrap()
        }
        ExternalWrite::Compact => table.optimize().await.map(drop).unwrap(),
    }
}
