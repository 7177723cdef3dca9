//! Writes rows to partitioned Parquet files, on all cores and in bounded memory.
//!
//! Each worker pushes batches into its own [`Writer`], which sorts them by partition. The shared [`Sink`] encodes the
//! rows into row groups and files, and returns the Delta add actions when it is finished. The rows of a clustered table
//! are spilled first, and written in z-order at the end.

mod blocks;
mod divide;
mod encode;
mod file;
mod format;
mod partition;
mod sink;
mod stats;
mod worker;
mod zorder;

pub use self::format::target_file_size;
pub use self::partition::Partitions;
pub use self::sink::{Sink, is_ours};
pub use self::worker::Writer;
pub use self::zorder::cube_of;
