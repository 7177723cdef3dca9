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
pub(super) struct Saved {
    pub text: String,
    kind: Kind,
    /// Its bytes, if they are not UTF-8.
    bytes: Option<Vec<u8>>,
}

/// A value of an open row.
pub(super) struct Held<'a> {
    /// As JSON.
    pub value: &'a str,
    pub family: FormatFamily,
    /// Whether the export had a mask in its place.
    pub is_hidden: bool,
    /// Whether a check that the row failed looks at it.
    pub is_blamed: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// The spreadsheet's own work, so the held value stays.
    Mangled,
    /// It is doubtful if a spreadsheet could have made it too.
    Edit {
        json: String,
        is_doubtful: bool,
    },
    /// Neither the held value nor a whole new one.
    Unusable {
        why: &'static str,
        cure: &'static str,
    },
}

impl Saved {
    /// `value` is JSON, as a row of that family holds it.
    pub fn new(family: FormatFamily, value: &str) -> Self {
        let cell = reader::restore(family, json::value(value).unwrap_or(Cell::NULL));
        let text = match cell.kind {
            Kind::Serial(_) => fifteen_digits(cell.text).unwrap_or_else(|| cell.text.to_owned()),
            _ => cell.show().unwrap_or_default().into_owned(),
        };
        Self { text, kind: cell.kind, bytes: reader::has_bad_bytes(value).then(|| reader::bytes_of(value)) }
    }

    /// Whether it is this text as exported, with its guard or without.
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

impl Held<'_> {
    pub fn compare(&self, saved: &Saved) -> Change {
        let held = shown(self.value);
        let is_unchanged = match &held {
            _ if saved.text.trim() == MASK => true,
            Some(held) => saved.is_export_of(held),
            None => saved.text.is_empty(),
        };
        if is_unchanged {
            return Change::None;
        }
        if saved.text.is_empty() || saved.text == NULL {
            return Change::Edit { json: "null".to_owned(), is_doubtful: false };
        }
        // What the export never showed, no spreadsheet can have changed.
        let exported = held.as_deref().filter(|_| !self.is_hidden).unwrap_or_default();
        let (text, is_guarded) = (unguard(&saved.text, exported), saved.text.starts_with(GUARD));
        if held.as_ref() == Some(&text) {
            return Change::None;
        }
        let unusable = |why, cure| Change::Unusable { why, cure };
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
        if is_lookalike && (is_cut || !self.is_blamed) {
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

    /// A correction stays a value of the kind that was held, where it can. Else it is text, which is
    /// read as the source's own text is.
    fn spell(&self, text: &str, saved: &Saved) -> String {
        let held = reader::restore(self.family, json::value(self.value).unwrap_or(Cell::NULL)).kind;
        let typed = json::value(text).ok().filter(|typed| match typed.kind {
            // A sheet's fraction has a decimal point, whatever `source.decimal` says.
            Kind::Number => {
                matches!(held, Kind::Number | Kind::Serial(_)) || (saved.is_number() && text.contains('.'))
            }
            Kind::Boolean | Kind::Json => typed.kind == held,
            _ => false,
        });
        let is_moment = saved.kind == Kind::Moment || held == Kind::Moment;
        let json = (typed.map(|typed| reader::of_json(typed, false)))
            .or_else(|| reader::moment_in(self.family, text).filter(|_| is_moment))
            .unwrap_or_else(|| reader::text_in(self.family, text));
        // A bad byte that was left standing is still one.
        if reader::has_bad_bytes(self.value) { reader::with_shown_bytes(&json) } else { json }
    }
}
