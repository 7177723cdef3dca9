//! Compares one cell of a saved export with the value that it was made from.

use ingestia_core::redact::MASK;
use ingestia_core::text::{Cell, Kind, fifteen_digits, json};
use ingestia_sources::reader;
use ingestia_table::run_log::FormatFamily;

use super::guard::{GUARD, NULL, guard, shown, unguard};
use super::lookalike::{
    has_lost_characters, has_lost_digits, is_respelled, is_same_bytes, is_same_text, is_without_accents,
};

/// A cell as the spreadsheet saved it.
pub(super) struct SavedCell {
    pub text: String,
    kind: Kind,
    /// Its bytes, if they are not UTF-8.
    bytes: Option<Vec<u8>>,
}

/// The original value of a cell, from the quarantined row.
pub(super) struct OriginalCell<'a> {
    /// The value, as JSON.
    pub value: &'a str,
    pub family: FormatFamily,
    /// Whether the export had a mask in its place.
    pub is_hidden: bool,
    /// Whether a check that the row failed reads this value.
    pub is_checked: bool,
}

/// How a saved cell differs from its original value.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// The spreadsheet changed the cell by itself, so the original value stays.
    Mangled,
    /// A correction. It is doubtful if a spreadsheet could also have made the change by itself.
    Edit {
        json: String,
        is_doubtful: bool,
    },
    /// Neither the original value nor an intact new one.
    Unusable {
        why: &'static str,
        help: &'static str,
    },
}

impl SavedCell {
    /// Parses a cell. `value` is JSON, encoded as in a row of that format family.
    pub fn new(family: FormatFamily, value: &str) -> Self {
        let cell = reader::restore(family, json::value(value).unwrap_or(Cell::NULL));
        let text = match cell.kind {
            Kind::Serial(_) => fifteen_digits(cell.text).unwrap_or_else(|| cell.text.to_owned()),
            _ => cell.show().unwrap_or_default().into_owned(),
        };
        Self { text, kind: cell.kind, bytes: reader::has_bad_bytes(value).then(|| reader::bytes_of(value)) }
    }

    /// Whether the cell is the exported form of `text`, with or without its guard.
    pub fn is_export_of(&self, text: &str) -> bool {
        let is_same = |exported: &str| match &self.bytes {
            Some(bytes) => is_same_bytes(exported, bytes),
            None => is_same_text(exported, &self.text),
        };
        let exported = guard(text);
        is_same(&exported) || exported.strip_prefix(GUARD).is_some_and(|bare| bare != NULL && is_same(bare))
    }

    fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Serial(_) | Kind::Number)
    }

    /// A sheet keeps fifteen digits of a number.
    fn is_long_number(&self) -> bool {
        self.is_number() && self.text.parse::<f64>().is_ok_and(|number| number.abs() >= 1e15)
    }
}

impl OriginalCell<'_> {
    pub fn compare(&self, saved: &SavedCell) -> Change {
        let original = shown(self.value);
        let is_unchanged = match &original {
            _ if saved.text.trim() == MASK => true,
            Some(original) => saved.is_export_of(original),
            None => saved.text.is_empty(),
        };
        if is_unchanged {
            return Change::None;
        }
        if saved.text.is_empty() || saved.text == NULL {
            return Change::Edit { json: "null".to_owned(), is_doubtful: false };
        }
        // A spreadsheet cannot have mangled a value that the export masked.
        let exported = original.as_deref().filter(|_| !self.is_hidden).unwrap_or_default();
        let text = unguard(&saved.text, exported);
        let is_guarded = saved.text.starts_with(GUARD);
        if original.as_ref() == Some(&text) {
            return Change::None;
        }
        let unusable = |why, help| Change::Unusable { why, help };
        if saved.bytes.is_some() {
            return unusable(
                "was edited, and is not UTF-8",
                "save the file as CSV UTF-8 or xlsx, or pass --encoding",
            );
        }
        let is_lookalike = !is_guarded
            && !exported.is_empty()
            && (is_without_accents(exported, &text) || is_respelled(exported, &text));
        let is_cut = !is_guarded && (has_lost_digits(&text) || saved.is_long_number());
        if is_lookalike && (is_cut || !self.is_checked) {
            Change::Mangled
        } else if is_cut {
            unusable("has lost its last digits", "type the number again, after an apostrophe")
        } else if !is_guarded && reader::is_error(&text) {
            unusable("holds a spreadsheet's error", "type the value again, after an apostrophe")
        } else if has_lost_characters(exported, &text) {
            unusable("has lost characters", "export again, and save the file as CSV UTF-8 or xlsx")
        } else {
            Change::Edit { json: self.spell(&text, saved), is_doubtful: is_lookalike }
        }
    }

    /// Encodes a correction as JSON. It keeps the kind of the original value where possible. Otherwise it becomes text,
    /// which is parsed like the source's own text.
    fn spell(&self, text: &str, saved: &SavedCell) -> String {
        let original = reader::restore(self.family, json::value(self.value).unwrap_or(Cell::NULL)).kind;
        let typed = json::value(text).ok().filter(|typed| match typed.kind {
            // A sheet's fraction has a decimal point, whatever `source.decimal` says.
            Kind::Number => {
                matches!(original, Kind::Number | Kind::Serial(_))
                    || (saved.is_number() && text.contains('.'))
            }
            Kind::Boolean | Kind::Json => typed.kind == original,
            _ => false,
        });
        let is_moment = saved.kind == Kind::Temporal || original == Kind::Temporal;
        let json = (typed.map(|typed| reader::of_json(typed, false)))
            .or_else(|| reader::moment_in(self.family, text).filter(|_| is_moment))
            .unwrap_or_else(|| reader::text_in(self.family, text));
        // An invalid byte that the edit left in place stays an invalid byte.
        if reader::has_bad_bytes(self.value) { reader::with_shown_bytes(&json) } else { json }
    }
}
