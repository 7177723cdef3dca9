//! Rows become Parquet files, split by partition, on all cores and in bounded memory.

mod divide;
mod encode;
mod file;
mod format;
mod partition;
mod sink;
mod stats;
mod writer;
mod zorder;

pub use self::format::target_file_size;
pub use self::partition::Partitions;
pub use self::sink::{Sink, is_ours};
pub use self::writer::Writer;
pub use self::zorder::cube_of;
