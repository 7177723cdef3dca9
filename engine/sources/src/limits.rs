//! The sizes that reading works with, and those past which a file is refused.

/// The bytes in one part. Results do not depend on it.
pub(super) const PART: usize = 2 << 20;
/// The start of a file in which its header and format are looked for.
pub(super) const HEAD: usize = 1 << 20;
/// How many records from the top may be the header.
pub(super) const HEADER_SEARCH: usize = 100;

pub(super) const RECORD: usize = 64 << 20;
pub(super) const COLUMNS: usize = 20_000;
/// A compressed file may grow to this size, or else to `EXPANSION` times its own.
pub(super) const FREE_EXPANSION: u64 = 256 << 20;
pub(super) const EXPANSION: u64 = 1000;
/// A workbook is held in memory, so it has a tighter limit and a ceiling.
pub(super) const WORKBOOK_EXPANSION: u64 = 100;
pub(super) const WORKBOOK: u64 = 2 << 30;
