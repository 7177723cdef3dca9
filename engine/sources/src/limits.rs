//! Buffer sizes for reading, and the limits beyond which a file is rejected.

/// The target size of one part, in bytes. Results do not depend on it.
pub(super) const PART: usize = 2 << 20;
/// A part becomes several chunks if a column that is computed from it would take more bytes than this.
pub(super) const COMPUTED: usize = 8 << 20;
/// How many bytes at the start of a file are searched for its header and format.
pub(super) const HEAD: usize = 1 << 20;
/// How many of a file's first records are candidates for the header.
pub(super) const HEADER_SEARCH: usize = 100;

/// The maximum size of one record, in bytes.
pub(super) const RECORD: usize = 64 << 20;
/// The maximum number of columns in a file.
pub(super) const COLUMNS: usize = 20_000;
/// A compressed file may always expand to this size. Beyond it, the limit is `EXPANSION` times the compressed size.
pub(super) const FREE_EXPANSION: u64 = 256 << 20;
pub(super) const EXPANSION: u64 = 1000;
/// A workbook is loaded into memory, so it has a lower expansion ratio and an absolute size limit, `WORKBOOK`.
pub(super) const WORKBOOK_EXPANSION: u64 = 100;
pub(super) const WORKBOOK: u64 = 2 << 30;
