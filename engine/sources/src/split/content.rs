//! Hashes a file before it is read.

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_table::run_log::{ContentHash, Unpacked};

use super::open::{is_packed, unpack};
use super::sheets::hash_of_sheet;
use super::{Origin, SourceFile};
use crate::bytes::Raw;
use crate::problems::in_file;

impl SourceFile {
    /// What a scan of the file gives too. The file is read for it once at most.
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
                    // Damaged packing is for the scan to report.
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

    /// None unless it was hashed.
    pub fn known_content(&self) -> Option<&ContentHash> {
        self.content.get()
    }

    /// Whether its content may have another size than the file. Only its first bytes are read.
    pub fn is_packed(&self) -> Result<bool> {
        Ok(self.sheet.is_some()
            || (self.has_bytes() && is_packed(self).map_err(|error| in_file(error, &self.identity))?))
    }
}

/// Reads both streams to their end.
pub(super) fn finish_hash(stored: &Raw, unpacked: Option<&Raw>) -> Result<ContentHash> {
    let unpacked = unpacked.map(|raw| raw.finish().map(|hash| Unpacked { hash, size: raw.count() }));
    Ok(ContentHash { unpacked: unpacked.transpose()?, stored: stored.finish()? })
}
