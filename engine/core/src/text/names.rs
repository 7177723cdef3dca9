//! How the names of a source's columns are compared.

/// The form in which names are compared: lower case, without outer spaces or invisible marks.
pub fn fold(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')).to_lowercase()
}

/// The rest of a dotted path that leads through `parent`. Both are folded.
pub fn below<'a>(path: &'a str, parent: &str) -> Option<&'a str> {
    path.strip_prefix(parent)?.strip_prefix('.')
}
