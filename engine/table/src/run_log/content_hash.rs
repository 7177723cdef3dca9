//! The hashes that identify the content of a loaded file, however the file is compressed.

use serde::{Deserialize, Serialize};

/// The hashes of a file's content, as XXH3-128 in hex.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentHash {
    /// The hash of the bytes as they are stored.
    pub stored: String,
    /// `None` if the file is not compressed.
    pub unpacked: Option<Unpacked>,
}

/// The hash and size of a compressed file's decompressed content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unpacked {
    pub hash: String,
    pub size: u64,
}

impl ContentHash {
    pub fn plain(stored: String) -> Self {
        Self { stored, unpacked: None }
    }

    /// Returns the hashes to compare. Two files have the same content if they share one.
    ///
    /// The hash of the stored bytes is included, because records of format version 1 have no other for a compressed
    /// file.
    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        self.unpacked.iter().map(|unpacked| unpacked.hash.as_str()).chain([self.stored.as_str()])
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.hashes().any(|hash| other.hashes().any(|theirs| theirs == hash))
    }
}
