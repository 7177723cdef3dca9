//! Validates UTF-8 while preserving invalid bytes, and looks up encodings by label.

use encoding_rs::Encoding;

use super::{Cell, Kind};

/// An invalid byte is represented by the private-use code point at this base plus the byte's value.
const STAND_IN: u32 = 0x10_FF00;

/// A buffer of records as a string. It is validated once, so that its cells need no validation of their own.
#[derive(Debug, Default)]
pub struct Text {
    pub(super) string: String,
    garbled: bool,
}

impl Text {
    pub fn new(bytes: Vec<u8>) -> Self {
        if simdutf8::basic::from_utf8(&bytes).is_ok() {
            // SAFETY: the bytes were just found to be UTF-8.
            return Self { string: unsafe { String::from_utf8_unchecked(bytes) }, garbled: false };
        }
        Self { string: with_stand_ins(&bytes), garbled: true }
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.string
    }

    /// Marks the cells that contain an invalid byte as [`Kind::Garbled`]. The cells must come from this buffer.
    #[inline]
    pub fn check(&self, cells: &mut [Cell]) {
        if self.garbled {
            cells.iter_mut().for_each(|cell| *cell = self.checked(*cell));
        }
    }

    /// Wraps a string that was assembled from parts of this buffer.
    pub fn rearranged(&self, string: String) -> Self {
        Self { string, garbled: self.garbled }
    }

    /// Like [`Self::check`], for one cell.
    #[inline]
    pub fn checked<'a>(&self, cell: Cell<'a>) -> Cell<'a> {
        if self.garbled && has_stand_in(cell.text) { Cell::new(Kind::Garbled, cell.text) } else { cell }
    }
}

fn with_stand_ins(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(STAND_IN + u32::from(byte))));
    }
    text
}

fn bad_byte(stand_in: char) -> Option<u32> {
    u32::from(stand_in).checked_sub(STAND_IN).filter(|byte| *byte >= 0x80)
}

#[cold]
fn has_stand_in(text: &str) -> bool {
    text.chars().any(|c| bad_byte(c).is_some())
}

pub(super) fn show_garbled(text: &str) -> String {
    text.chars().map(|c| bad_byte(c).map_or(c.to_string(), |byte| format!("\\x{byte:02X}"))).collect()
}

/// Renders bytes as text, with an escape such as `\xE9` for each invalid byte.
pub fn show_bytes(bytes: &[u8]) -> String {
    show_garbled(&with_stand_ins(bytes))
}

/// Looks up an encoding by its WHATWG or Python label.
pub fn encoding(label: &str) -> Option<&'static Encoding> {
    let label = label.trim().to_ascii_lowercase().replace('_', "-");
    let label = match label.as_str() {
        "utf-8-sig" | "utf-8-bom" => "utf-8",
        "utf16" | "utf-16-le" => "utf-16le",
        "utf-16-be" => "utf-16be",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "mac-roman" | "macroman" => "macintosh",
        other => other,
    };
    [label.to_owned(), label.replace('-', "")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cell_with_a_bad_byte_is_garbled() {
        let text = Text::new(b"Zo\xEB,Zo\xC3\xAB".to_vec());
        let cells: Vec<_> =
            text.as_str().split(',').map(|cell| text.checked(Cell::new(Kind::Text, cell))).collect();
        assert_eq!((cells[0].kind, cells[0].show()), (Kind::Garbled, Some("Zo\\xEB".into())));
        assert_eq!(cells[1], Cell::new(Kind::Text, "Zoë"));
    }

    #[test]
    fn labels_are_taken_in_their_usual_spellings() {
        for label in ["latin-1", "Latin1", "cp1252", "windows_1252", "ISO-8859-1"] {
            assert_eq!(encoding(label), Some(encoding_rs::WINDOWS_1252), "{label}");
        }
        assert_eq!(encoding("klingon"), None);
    }
}
