//! Reads sources that are Arrow batches already: Parquet files, Delta tables and streams.

mod delta;
mod lake;
mod lanes;
mod layout;
mod parquet;
mod shared_file;
mod stream;
mod variant;

pub(super) use self::delta::DeltaVersion;
pub(crate) use self::lake::{Checksum, LakeRows};
pub(super) use self::layout::{Layout, read_columns};
pub(super) use self::parquet::open as open_parquet;
pub(crate) use self::stream::LINE_COLUMN;
pub(super) use self::stream::open as open_stream;
