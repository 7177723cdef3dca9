//! The hashes by which a file is known, however it is packed.

use serde::{Deserialize, Serialize};

use super::excel::hash_of_sheet;
use super::file::Origin;
use super::open::{is_packed, unpack};
use super::problems::in_file;
use super::{SourceFile, bytes::Raw};
use crate::{Error, ErrorKind, Result};

/// Hashes are XXH3-128, in hex.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ContentHash {
    /// Of the bytes as they are stored.
    pub stored: String,
    /// None if the file is not packed.
    pub unpacked: Option<Unpacked>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Unpacked {
    pub hash: String,
    pub size: u64,
}

impl ContentHash {
    pub fn plain(stored: String) -> Self {
        Self { stored, unpacked: None }
    }

    /// Reads both streams to their end.
    pub(super) fn finish(stored: &Raw, unpacked: Option<&Raw>) -> Result<Self> {
        let unpacked = unpacked.map(|raw| raw.finish().map(|hash| Unpacked { hash, size: raw.count() }));
        Ok(Self { unpacked: unpacked.transpose()?, stored: stored.finish()? })
    }

    /// Two files have the same content if they share one of these. The stored bytes count too, since
    /// records of format 1 know nothing else of a packed file.
    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        self.unpacked.iter().map(|unpacked| unpacked.hash.as_str()).chain([self.stored.as_str()])
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.hashes().any(|hash| other.hashes().any(|theirs| theirs == hash))
    }
}

impl SourceFile {
    /// What a scan of the file gives too. The file is read for it once at most.
    pub fn content_hash(&self) -> Result<&ContentHash> {
        if let Some(known) = self.content.get() {
            return Ok(known);
        }
        let hash = match &self.origin {
            Origin::Delta(table) => ContentHash::plain(table.content_hash()),
            _ if let Some(sheet) = &self.sheet => ContentHash::plain(
                hash_of_sheet(self, sheet).map_err(|error| in_file(error, &self.identity))?,
            ),
            Origin::Path(_) | Origin::Remote(_) => {
                let hash = match unpack(self).and_then(|unpacked| unpacked.content_hash()) {
                    // Damaged packing is for the scan to report.
                    Err(error) if error.kind() == ErrorKind::Rejected => {
                        self.bytes().and_then(|stored| ContentHash::finish(&stored, None))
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
