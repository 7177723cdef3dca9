//! Hashes a file before it is read.

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_table::run_log::{ContentHash, Unpacked};

use super::open::{is_packed, unpack};
use super::sheets::hash_of_sheet;
use super::{Origin, SourceFile};
use crate::bytes::HashingReader;
use crate::errors::in_file;

impl SourceFile {
    /// Returns the hash that a scan of the file would compute. It is cached, so the file is read for it at most once.
    pub fn content_hash(&self) -> Result<&ContentHash> {
        if let Some(known) = self.content.get() {
            return Ok(known);
        }
        let hash = match &self.origin {
            Origin::Batches(source) if let Some(hash) = source.content_hash() => ContentHash::plain(hash),
            _ if let Some(sheet) = &self.sheet => ContentHash::plain(
                hash_of_sheet(self, sheet).map_err(|error| in_file(error, &self.identity))?,
            ),
            Origin::Path(_) | Origin::Remote(_) => {
                let hash = match unpack(self).and_then(|unpacked| unpacked.content_hash()) {
                    // Leave corrupt compression for the scan to report.
                    Err(error) if error.kind() == ErrorKind::Rejected => {
                        self.bytes().and_then(|stored| finish_hash(&stored, None))
                    }
                    hash => hash,
                };
                self.check_unchanged()?;
                hash.map_err(|error| in_file(error, &self.identity))?
            }
            _ => return Err(Error::internal("a stream is hashed only as it is read")),
        };
        Ok(self.content.get_or_init(|| hash))
    }

    /// Returns the cached hash, if the file has been hashed.
    pub fn known_content(&self) -> Option<&ContentHash> {
        self.content.get()
    }

    /// Whether the content may differ in size from the file, as in a compressed file or a sheet. Only the first bytes
    /// are read.
    pub fn is_packed(&self) -> Result<bool> {
        Ok(self.sheet.is_some()
            || (self.has_bytes() && is_packed(self).map_err(|error| in_file(error, &self.identity))?))
    }
}

/// Reads both streams to their end, and returns their hashes.
pub(super) fn finish_hash(stored: &HashingReader, unpacked: Option<&HashingReader>) -> Result<ContentHash> {
    let unpacked = unpacked.map(|raw| raw.finish().map(|hash| Unpacked { hash, size: raw.count() }));
    Ok(ContentHash { unpacked: unpacked.transpose()?, stored: stored.finish()? })
}
