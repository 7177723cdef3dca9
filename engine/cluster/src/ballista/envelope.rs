//! Encodes messages as Arrow rows, which Ballista's hash shuffle delivers to their tasks.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt8Array, UInt32Array, UInt64Array};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type, UInt32Type, UInt64Type};
use datafusion::common::hash_utils::create_hashes;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use ingestia_common::error::Result;

use crate::exchange::Message;

/// The name of the shuffle key, which is the first column.
pub(super) const ADDRESS: &str = "address";

pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    use DataType::{LargeBinary, UInt8, UInt32, UInt64};
    let fields = [
        (ADDRESS, UInt32),
        ("to", UInt32),
        ("step", UInt8),
        ("kind", UInt8),
        ("sequence", UInt64),
        ("attempt", UInt64),
        ("body", LargeBinary),
    ];
    Arc::new(Schema::new(fields.map(|(name, kind)| Field::new(name, kind, false)).to_vec()))
});

/// For each task, a shuffle key that hashes to that task's partition.
pub(super) struct Addresses(Vec<u32>);

impl Addresses {
    pub fn of(task_count: usize) -> Result<Self> {
        let mut found = vec![None; task_count];
        let mut tried = 0;
        while found.contains(&None) {
            let candidates = UInt32Array::from_iter_values(tried..tried + task_count as u32);
            let arrays = [Arc::new(candidates) as ArrayRef];
            let mut hashes = vec![0; task_count];
            create_hashes(&arrays, REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
            for (hash, candidate) in hashes.into_iter().zip(tried..) {
                found[(hash % task_count as u64) as usize].get_or_insert(candidate);
            }
            tried += task_count as u32;
        }
        Ok(Self(found.into_iter().flatten().collect()))
    }

    pub fn encode(
        &self,
        Message { to, step, kind, sequence, attempt, body }: Message,
    ) -> Result<RecordBatch> {
        let body =
            LargeBinaryArray::new(OffsetBuffer::from_lengths([body.len()]), Buffer::from_vec(body), None);
        let columns: Vec<ArrayRef> = vec![
            Arc::new(UInt32Array::from(vec![self.0[to as usize]])),
            Arc::new(UInt32Array::from(vec![to])),
            Arc::new(UInt8Array::from(vec![step])),
            Arc::new(UInt8Array::from(vec![kind])),
            Arc::new(UInt64Array::from(vec![sequence])),
            Arc::new(UInt64Array::from(vec![attempt])),
            Arc::new(body),
        ];
        Ok(RecordBatch::try_new(SCHEMA.clone(), columns)?)
    }
}

pub(super) fn decode(rows: &RecordBatch) -> impl Iterator<Item = Message> {
    (0..rows.num_rows()).map(|row| Message {
        to: rows.column(1).as_primitive::<UInt32Type>().value(row),
        step: rows.column(2).as_primitive::<UInt8Type>().value(row),
        kind: rows.column(3).as_primitive::<UInt8Type>().value(row),
        sequence: rows.column(4).as_primitive::<UInt64Type>().value(row),
        attempt: rows.column(5).as_primitive::<UInt64Type>().value(row),
        body: rows.column(6).as_binary::<i64>().value(row).to_vec(),
    })
}
