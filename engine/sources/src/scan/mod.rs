//! Source files become chunks of typed rows.
//!
//! `list` finds the files. A `Scan` opens each in turn, and its reader cuts it into parts, which is
//! the only serial step. Any thread decodes a part into the `Rows` that the plan wants of the source,
//! and the `ColumnMapping` makes a `Chunk` of those.

mod chunk;
mod findings;
mod mapping;
mod required_columns;
mod scan;
mod slice;

pub use self::chunk::{Chunk, NoOriginal, Original};
pub use self::findings::{FileRead, Findings};
pub use self::mapping::NameReader;
pub use self::required_columns::RequiredColumns;
pub use self::scan::Scan;
pub use self::slice::{ScanSplits, Slice, SplitPoints};
