//! Serializes Arrow arrays as IPC, for a temporary file or another process.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::buffer::{compact, unnamed};
use crate::error::{Error, Result};

/// Encodes a batch as an IPC stream. `bytes` is an estimate of the batch's size.
pub fn pack(batch: &RecordBatch, bytes: usize) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes + 4096), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

pub fn unpack(mut bytes: Buffer) -> Result<RecordBatch> {
    StreamDecoder::new().decode(&mut bytes)?.ok_or_else(|| Error::scratch("a spilled batch is cut short"))
}

/// One or more arrays of equal length, which serialize as base64 IPC inside a JSON message.
pub struct IpcArrays(pub Vec<ArrayRef>);

impl Serialize for IpcArrays {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = unnamed(self.0.iter().map(compact)).and_then(|batch| pack(&batch, 0));
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes.map_err(ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for IpcArrays {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self(unpack(Buffer::from_vec(bytes)).map_err(de::Error::custom)?.into_parts().1))
    }
}
