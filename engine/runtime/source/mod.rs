//! Source files become chunks of typed rows.
//!
//! `list` finds the files. A `Scan` opens each in turn, and its reader cuts it into parts, which is
//! the only serial step. Any thread decodes a part into the `Rows` that the plan wants of the source,
//! and the `Recipe` makes a `Chunk` of those.

mod batches;
mod bucket;
mod bytes;
mod chunk;
mod content;
mod csv;
mod database;
mod excel;
mod file;
mod findings;
mod footer;
mod grid;
mod header;
pub(crate) mod held;
mod json;
mod limits;
mod list;
mod natural;
mod open;
mod own_tables;
mod problems;
mod reader;
mod recipe;
mod sample;
mod scan;
mod sent;
mod shape;
mod slice;
#[cfg(test)]
mod tests;
mod wanted;

pub(crate) use self::batches::{Checksum, LINE_COLUMN, LakeRows};
pub(crate) use self::bytes::Mark;
pub(crate) use self::chunk::{Chunk, Fault, FaultKind, NeverHeld, Original};
pub(crate) use self::content::{ContentHash, Unpacked};
pub(crate) use self::database::Extraction;
pub(crate) use self::file::{SourceFile, folders_of};
pub(crate) use self::findings::{FileRead, Findings};
pub(crate) use self::list::{GLOB_MARKS, find, given, identity, list, local_path, takes};
pub(crate) use self::natural::natural_key;
pub(crate) use self::open::PACKED_ENDINGS;
pub(crate) use self::recipe::NameReader;
pub(crate) use self::sample::{nested_type, sample};
pub(crate) use self::scan::Scan;
pub(crate) use self::sent::SentFile;
pub(crate) use self::slice::{Portion, Slice, Survey};
