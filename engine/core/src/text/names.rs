//! Normalizes source column names for comparison.

/// Normalizes a name: lower case, without surrounding whitespace, byte order marks or zero-width spaces.
pub fn fold(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')).to_lowercase()
}

/// Returns the rest of a dotted path that starts with `parent`. Both must be normalized with [`fold`].
pub fn below<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    path.strip_prefix(parent)?.strip_prefix('.')
}
