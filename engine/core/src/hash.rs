//! The short hash used for fingerprints, batch ids and the records of `publish` and `discover`. Its values are stored,
//! so the function must never change.

use sha2::{Digest, Sha256};

/// The first 16 bytes of the SHA-256, in hexadecimal.
pub fn short(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
