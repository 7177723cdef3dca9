//! Holds data in memory while it fits, and otherwise in a temporary file.
//!
//! [`SpillBuffer`] stores a record batch and returns a [`SpillHandle`] for reading it back. A batch that does not fit
//! is written to a [`SpillFile`] as Arrow IPC. [`PagedArray`] pages an array of integers to such a file, and
//! [`BatchCoalescer`] joins short batches.

mod buffer;
mod coalesce;
mod file;
mod ipc;
mod paged;

pub use self::buffer::{
    BufferReservation, SpillBuffer, SpillHandle, compact, footprint, is_constant, pick, unnamed,
};
pub use self::coalesce::BatchCoalescer;
pub use self::file::{Extent, SpillFile};
pub use self::ipc::{IpcArrays, pack, unpack};
pub use self::paged::PagedArray;
