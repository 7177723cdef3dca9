//! The hashes by which a loaded file is known, however it is compressed.

use serde::{Deserialize, Serialize};

/// Hashes are XXH3-128, in hex.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentHash {
    /// Of the bytes as they are stored.
    pub stored: String,
    /// None if the file is not packed.
    pub unpacked: Option<Unpacked>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unpacked {
    pub hash: String,
    pub size: u64,
}

impl ContentHash {
    pub fn plain(stored: String) -> Self {
        Self { stored, unpacked: None }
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
