//! The spill buffer, and functions for measuring and compacting the arrays that go into it.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::Buffer;
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use datafusion::execution::memory_pool::MemoryReservation;

use super::file::{Extent, SpillFile};
use super::ipc::{pack, unpack};
use crate::cancel::Stop;
use crate::error::Result;

/// The approximate overhead of an array, apart from its buffers.
const ARRAY_BYTES: usize = 256;

/// Stores batches for later: in memory up to a budget, and then in a temporary file.
pub struct SpillBuffer {
    budget: usize,
    used: Arc<MemoryReservation>,
    file: SpillFile,
    /// Every long pass over spilled rows calls `put` or `get`, so both check for a stop.
    stop: Stop,
}

/// A batch in a [`SpillBuffer`].
pub struct SpillHandle {
    pub rows: usize,
    /// The batch's size in memory.
    pub bytes: usize,
    storage: BatchStorage,
}

enum BatchStorage {
    Memory(RecordBatch, BufferReservation),
    Disk(Extent),
}

/// A part of the spill buffer's memory, which is released on drop.
pub struct BufferReservation(Arc<MemoryReservation>, usize);

impl Drop for BufferReservation {
    fn drop(&mut self) {
        self.0.shrink(self.1);
    }
}

impl SpillBuffer {
    pub fn new(budget: usize, reservation: MemoryReservation, stop: Stop) -> Self {
        Self { budget, used: Arc::new(reservation), file: SpillFile::default(), stop }
    }

    /// Reserves memory. Returns `None` if the buffer's budget or the memory pool has no room.
    pub fn try_reserve(&self, bytes: usize) -> Option<BufferReservation> {
        self.used.try_grow(bytes).ok()?;
        Some(BufferReservation(self.used.clone(), bytes)).filter(|_| self.used.size() <= self.budget)
    }

    pub fn put(&self, batch: &RecordBatch) -> Result<SpillHandle> {
        self.stop.check()?;
        let columns = batch.columns().iter().map(compact).collect();
        let batch = RecordBatch::try_new(batch.schema(), columns)?;
        let rows = batch.num_rows();
        let bytes = footprint(batch.columns());
        if let Some(reservation) = self.try_reserve(bytes) {
            return Ok(SpillHandle { rows, bytes, storage: BatchStorage::Memory(batch, reservation) });
        }
        let encoded = pack(&batch, bytes)?;
        Ok(SpillHandle { rows, bytes: encoded.len(), storage: BatchStorage::Disk(self.file.put(&encoded)?) })
    }

    pub fn get(&self, handle: &SpillHandle) -> Result<RecordBatch> {
        self.stop.check()?;
        let mut encoded = Vec::new();
        match &handle.storage {
            BatchStorage::Memory(batch, _reservation) => return Ok(batch.clone()),
            BatchStorage::Disk(extent) => extent.read(0..handle.bytes, &mut encoded)?,
        }
        unpack(Buffer::from_vec(encoded))
    }
}

/// Wraps columns in a batch with unnamed fields, for spilling.
pub fn unnamed(columns: impl IntoIterator<Item = ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|column| ("", column, true)))?)
}

pub fn pick(columns: &[ArrayRef], rows: impl Iterator<Item = u32>) -> Result<Vec<ArrayRef>> {
    Ok(take_arrays(columns, &UInt32Array::from_iter_values(rows), None)?)
}

/// Copies the values of a view array into new buffers, in row order. That frees the source bytes that the views pointed
/// into.
pub fn compact(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => {
            let text = array.as_string_view();
            let capacity: usize = text.data_buffers().iter().map(Buffer::capacity).sum();
            if capacity > text.total_buffer_bytes_used() { Arc::new(text.gc()) } else { array.clone() }
        }
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    }
}

/// Whether every row has the same string view, as in a control column.
pub fn is_constant(array: &ArrayRef) -> bool {
    array.as_string_view_opt().is_some_and(|text| {
        let is_small = text.data_buffers().iter().all(|buffer| buffer.capacity() <= 4096);
        is_small && text.null_count() == 0 && text.views().windows(2).all(|pair| pair[0] == pair[1])
    })
}

/// The memory that these arrays keep alive, counting a shared buffer once.
pub fn footprint(columns: &[ArrayRef]) -> usize {
    fn collect(data: &ArrayData, buffers: &mut Vec<(usize, usize)>) {
        let own = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
        buffers.extend(
            own.map(|buffer| (buffer.data_ptr().as_ptr() as usize, buffer.capacity().max(buffer.len()))),
        );
        data.child_data().iter().for_each(|child| collect(child, buffers));
    }
    let mut buffers = Vec::new();
    columns.iter().for_each(|column| collect(&column.to_data(), &mut buffers));
    buffers.sort_unstable();
    buffers.dedup_by_key(|(address, _)| *address);
    buffers.iter().map(|(_, bytes)| bytes).sum::<usize>() + columns.len() * ARRAY_BYTES
}

#[cfg(test)]
mod tests {
    use arrow::array::StringViewArray;

    use super::*;

    #[test]
    fn batches_come_back_the_same_from_memory_and_from_disk() {
        let spill_buffer = SpillBuffer::new(
            20_000,
            crate::resources::MemoryBudget::new(None).reserve("test"),
            Stop::default(),
        );
        let batches: Vec<_> = (0..8)
            .map(|n| {
                let text = StringViewArray::from_iter_values(
                    (0..100).map(|row| format!("batch {n} and its row {row}")),
                );
                RecordBatch::try_from_iter([("text", Arc::new(text) as ArrayRef)]).unwrap()
            })
            .collect();
        let handles: Vec<_> = batches.iter().map(|batch| spill_buffer.put(batch).unwrap()).collect();
        assert!(
            matches!(handles[0].storage, BatchStorage::Memory(..))
                && matches!(handles[7].storage, BatchStorage::Disk { .. })
        );
        assert_eq!(
            handles.iter().map(|handle| spill_buffer.get(handle).unwrap()).collect::<Vec<_>>(),
            batches
        );
        drop(handles);
        assert_eq!(spill_buffer.used.size(), 0);
    }
}
