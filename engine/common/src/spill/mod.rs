//! Batches that wait: in memory while they fit, and then in a temporary file.

mod buffer;
mod coalesce;
mod file;
mod ipc;
mod paged;

pub use self::buffer::{Lease, Slot, Spool, compact, footprint, is_constant, pick, unnamed};
pub use self::coalesce::Gathered;
pub use self::file::{Extent, Scratch};
pub use self::ipc::{Packed, pack, unpack};
pub use self::paged::Paged;
