//! Reads sources that are Arrow batches already: Parquet files, Delta tables and streams.

mod binding;
mod stream;
mod variant;

pub use self::binding::{Layout, read_columns};
pub use self::stream::{LINE_COLUMN, open_batches};
