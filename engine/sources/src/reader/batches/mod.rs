//! Reads sources that already are Arrow batches: Parquet files, Delta tables and streams. A [`Layout`] binds the
//! projection to their schema, and casts each batch.

mod binding;
mod stream;
mod variant;

pub use self::binding::{Layout, read_columns};
pub use self::stream::{LINE_COLUMN, open_batches};
