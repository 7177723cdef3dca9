//! Turns source files into chunks of typed rows.
//!
//! `files::list` finds the files. A [`Scan`] opens each in turn, and the file's reader cuts it into parts. That is the
//! only serial step. Any thread then decodes a part into `Rows`, and the `ColumnMapping` turns those into a [`Chunk`].

mod chunk;
mod driver;
mod findings;
mod mapping;
mod required_columns;
mod slice;

pub use self::chunk::{Chunk, NoOriginal, OriginalRows};
pub use self::driver::{Chunks, Scan};
pub use self::findings::{FileRead, Findings};
pub use self::mapping::NameReader;
pub use self::required_columns::RequiredColumns;
pub use self::slice::{ScanSplits, Slice, SplitPoints};
