//! Holds batches for later: in memory while they fit, and then in a temporary file.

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

/// About what an array takes beside its values.
const ARRAY_BYTES: usize = 256;

pub struct SpillBuffer {
    budget: usize,
    used: Arc<MemoryReservation>,
    file: SpillFile,
    /// Every long pass over spooled rows comes by here, so it is a place to notice a stop.
    stop: Stop,
}

/// A batch in the spool.
pub struct SpillHandle {
    pub rows: usize,
    /// What it takes in memory.
    pub bytes: usize,
    home: Home,
}

enum Home {
    Memory(RecordBatch, BufferReservation),
    Disk(Extent),
}

/// A part of the spool's memory, given back when dropped.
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

    /// None if its own budget or the pool has no room.
    pub fn lease(&self, bytes: usize) -> Option<BufferReservation> {
        self.used.try_grow(bytes).ok()?;
        Some(BufferReservation(self.used.clone(), bytes)).filter(|_| self.used.size() <= self.budget)
    }

    pub fn put(&self, batch: &RecordBatch) -> Result<SpillHandle> {
        self.stop.check()?;
        let columns = batch.columns().iter().map(compact).collect();
        let batch = RecordBatch::try_new(batch.schema(), columns)?;
        let (rows, bytes) = (batch.num_rows(), footprint(batch.columns()));
        if let Some(lease) = self.lease(bytes) {
            return Ok(SpillHandle { rows, bytes, home: Home::Memory(batch, lease) });
        }
        let encoded = pack(&batch, bytes)?;
        Ok(SpillHandle { rows, bytes: encoded.len(), home: Home::Disk(self.file.put(&encoded)?) })
    }

    pub fn get(&self, slot: &SpillHandle) -> Result<RecordBatch> {
        self.stop.check()?;
        let mut encoded = Vec::new();
        match &slot.home {
            Home::Memory(batch, _lease) => return Ok(batch.clone()),
            Home::Disk(extent) => extent.read(0..slot.bytes, &mut encoded)?,
        }
        unpack(Buffer::from_vec(encoded))
    }
}

/// Columns as a batch, for the spool.
pub fn unnamed(columns: impl IntoIterator<Item = ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|column| ("", column, true)))?)
}

pub fn pick(columns: &[ArrayRef], rows: impl Iterator<Item = u32>) -> Result<Vec<ArrayRef>> {
    Ok(take_arrays(columns, &UInt32Array::from_iter_values(rows), None)?)
}

/// Text points into the bytes that were read; a copy lets those go, and puts it in the rows' order.
pub fn compact(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => {
            let text = array.as_string_view();
            let held: usize = text.data_buffers().iter().map(Buffer::capacity).sum();
            if held > text.total_buffer_bytes_used() { Arc::new(text.gc()) } else { array.clone() }
        }
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    }
}

/// Whether every row has the very same text, held once, as in a control column.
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
        let slots: Vec<_> = batches.iter().map(|batch| spill_buffer.put(batch).unwrap()).collect();
        assert!(matches!(slots[0].home, Home::Memory(..)) && matches!(slots[7].home, Home::Disk { .. }));
        assert_eq!(slots.iter().map(|slot| spill_buffer.get(slot).unwrap()).collect::<Vec<_>>(), batches);
        drop(slots);
        assert_eq!(spill_buffer.used.size(), 0);
    }
}
