//! Batches that wait: in memory while they fit, and then in a temporary file.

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
