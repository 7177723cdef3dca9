//! Binds the members of a JSON record to the inputs of the projection.

use foldhash::HashMap;
use ingestia_core::text::json::{self, JsonError};
use ingestia_core::text::{Cell, Kind, below, fold};

use crate::reader::{NameMatch, Projection, ReadOptions};

/// Added to the rank of a path into nested data, so that a literal key always takes precedence.
const NESTED: u8 = 2;
const ABSENT: u8 = u8::MAX;

/// Resolves each distinct key once. Records mostly repeat the key order of the previous record, so the next key is
/// predicted before it is looked up.
pub(super) struct Keys<'a> {
    projection: &'a Projection,
    dotted: Vec<(&'a str, NameMatch)>,
    /// The first entry stands for the start of a record.
    known: Vec<Key<'a>>,
    by_text: HashMap<&'a str, usize>,
    /// For each input, its value in a record that lacks the key.
    pub defaults: Vec<Cell<'a>>,
    /// For each input, the rank of the name that supplied its value in this record.
    ranks: Vec<u8>,
}

#[derive(Default)]
struct Key<'a> {
    text: &'a str,
    /// The key that followed this one last time.
    next: usize,
    /// The inputs that this key supplies, each with the rest of its path if it reads a nested value.
    name_matches: Vec<(NameMatch, Option<&'a str>)>,
    name: String,
}

/// Why a record yields no values.
pub(super) enum RecordError {
    Broken(JsonError),
    NotAnObject,
    DuplicateKeys,
}

impl<'a> Keys<'a> {
    pub fn new(read_options: &'a ReadOptions) -> Self {
        let projection = &*read_options.projection;
        let folder = |value: Option<&'a str>| value.map_or(Cell::NULL, |text| Cell::new(Kind::Text, text));
        let folders = projection.in_folders(&read_options.folders).into_iter();
        Self {
            projection,
            dotted: projection.dotted(),
            known: vec![Key::default()],
            by_text: HashMap::default(),
            defaults: folders.map(|found| folder(found.and_then(|(_, value)| value.as_deref()))).collect(),
            ranks: vec![ABSENT; projection.inputs.len()],
        }
    }

    /// Parses a record into `cells`, which has one slot for each input.
    pub fn read(&mut self, record: &'a str, cells: &mut [Cell<'a>]) -> Result<(), RecordError> {
        cells.copy_from_slice(&self.defaults);
        self.ranks.fill(ABSENT);
        let mut last = 0;
        let mut duplicates = false;
        let read = json::members(record, |key, value| {
            let guess = self.known[last].next;
            last = if guess != 0 && is_same(self.known[guess].text, key.text) {
                guess
            } else {
                self.look_up(key, last)
            };
            for &(NameMatch { input, rank }, path) in &self.known[last].name_matches {
                let Some(value) = path.map_or(Some(value), |path| value_at_path(value, path)) else {
                    continue;
                };
                duplicates |= rank == self.ranks[input];
                if rank < self.ranks[input] {
                    (cells[input], self.ranks[input]) = (value, rank);
                }
            }
        });
        let error = match read {
            Ok(()) if !duplicates => return Ok(()),
            Ok(()) => RecordError::DuplicateKeys,
            Err(_) => json::value(record).map_or_else(RecordError::Broken, |_| RecordError::NotAnObject),
        };
        cells.fill(Cell::NULL);
        Err(error)
    }

    /// Marks the inputs that were present in the last record read.
    pub fn note_seen(&self, seen: &mut [bool]) {
        seen.iter_mut().zip(&self.ranks).for_each(|(seen, rank)| *seen |= *rank != ABSENT);
    }

    /// Returns the keys that match no input, in order of first appearance.
    pub fn extra(&self) -> Vec<String> {
        self.known[1..].iter().filter(|key| key.name_matches.is_empty()).map(|key| key.name.clone()).collect()
    }

    #[inline(never)]
    fn look_up(&mut self, key: Cell<'a>, last: usize) -> usize {
        let found = self.by_text.get(key.text).copied().unwrap_or_else(|| self.learn(key));
        self.known[last].next = found;
        found
    }

    fn learn(&mut self, key: Cell<'a>) -> usize {
        let name = json::key(key).into_owned();
        let folded = fold(&name);
        let direct = self.projection.name_matches(&folded);
        let own = direct
            .iter()
            .filter(|name_match| !self.projection.belongs_to_another(&name, direct, name_match.input));
        let nested = self.dotted.iter().filter_map(|&(path, name_match)| {
            Some((NameMatch { rank: name_match.rank + NESTED, ..name_match }, Some(below(path, &folded)?)))
        });
        let name_matches = own.map(|name_match| (*name_match, None)).chain(nested).collect();
        self.known.push(Key { text: key.text, next: 0, name_matches, name });
        self.by_text.insert(key.text, self.known.len() - 1);
        self.known.len() - 1
    }
}

/// Compares keys, which are so short that calling `memcmp` would cost more than the comparison.
#[inline(always)]
fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

/// Returns the value at a folded, dotted path. Everything below NULL is NULL. An array or a scalar on the path gives
/// `Kind::NonObjectParent`, so that its data is not dropped silently.
fn value_at_path<'a>(value: Cell<'a>, path: &str) -> Option<Cell<'a>> {
    if value.kind == Kind::Null {
        return Some(value);
    }
    if value.kind != Kind::Json {
        return Some(Cell::new(Kind::NonObjectParent, value.text));
    }
    if value.text.starts_with('[') {
        let mut holds = false;
        json::items(value.text, |item| holds |= item.kind != Kind::Null).ok()?;
        return holds.then(|| Cell::new(Kind::NonObjectParent, value.text));
    }
    let mut whole = None;
    let mut deeper = None;
    let read = json::members(value.text, |key, value| {
        let is_plain = key.kind == Kind::Text
            && key.text.bytes().all(|b| b.is_ascii_graphic() && !b.is_ascii_uppercase());
        let folded = (!is_plain).then(|| fold(&json::key(key)));
        let key = folded.as_deref().unwrap_or(key.text);
        if key == path {
            whole = Some(if whole.is_some() { Cell::new(Kind::DuplicateKey, value.text) } else { value });
        } else if let Some(rest) = below(path, key) {
            deeper = deeper.or_else(|| value_at_path(value, rest));
        }
    });
    read.ok().and(whole.or(deeper))
}
