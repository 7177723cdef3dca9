//! Paths as text.

use std::path::Path;

/// Formats a path with forward slashes, so that the text is the same on every system.
pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
