//! Binds the members of a JSON record to the inputs of the projection.

use foldhash::HashMap;
use ingestia_core::text::json::{self, Broken};
use ingestia_core::text::{Cell, Kind, below, fold};

use crate::reader::{Claim, Projection, ReadOptions};

/// Added to the rank of a path into nested data, so that a literal key always takes precedence.
const NESTED: u8 = 2;
const ABSENT: u8 = u8::MAX;

/// Resolves each distinct key once. Records mostly repeat the key order of the previous record, so the next key is
/// predicted before it is looked up.
pub(super) struct Keys<'a> {
    wanted: &'a Projection,
    dotted: Vec<(&'a str, Claim)>,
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
    claims: Vec<(Claim, Option<&'a str>)>,
    name: String,
}

/// Why a record yields no values.
pub(super) enum Flaw {
    Broken(Broken),
    NoObject,
    Twins,
}

impl<'a> Keys<'a> {
    pub fn new(request: &'a ReadOptions) -> Self {
        let wanted = &*request.wanted;
        let folder = |value: Option<&'a str>| value.map_or(Cell::NULL, |text| Cell::new(Kind::Text, text));
        let folders = wanted.in_folders(&request.folders).into_iter();
        Self {
            wanted,
            dotted: wanted.dotted(),
            known: vec![Key::default()],
            by_text: HashMap::default(),
            defaults: folders.map(|found| folder(found.and_then(|(_, value)| value.as_deref()))).collect(),
            ranks: vec![ABSENT; wanted.inputs.len()],
        }
    }

    /// Parses a record into `cells`, which has one slot for each input.
    pub fn read(&mut self, record: &'a str, cells: &mut [Cell<'a>]) -> Result<(), Flaw> {
        cells.copy_from_slice(&self.defaults);
        self.ranks.fill(ABSENT);
        let (mut last, mut twins) = (0, false);
        let read = json::members(record, |key, value| {
            let guess = self.known[last].next;
            last = if guess != 0 && self.known[guess].text == key.text {
                guess
            } else {
                self.look_up(key, last)
            };
            for &(Claim { input, rank }, path) in &self.known[last].claims {
                let Some(value) = path.map_or(Some(value), |path| dig(value, path)) else { continue };
                twins |= rank == self.ranks[input];
                if rank < self.ranks[input] {
                    (cells[input], self.ranks[input]) = (value, rank);
                }
            }
        });
        let flaw = match read {
            Ok(()) if !twins => return Ok(()),
            Ok(()) => Flaw::Twins,
            Err(_) => json::value(record).map_or_else(Flaw::Broken, |_| Flaw::NoObject),
        };
        cells.fill(Cell::NULL);
        Err(flaw)
    }

    /// Marks the inputs that were present in the last record read.
    pub fn note_seen(&self, seen: &mut [bool]) {
        seen.iter_mut().zip(&self.ranks).for_each(|(seen, rank)| *seen |= *rank != ABSENT);
    }

    /// Returns the keys that match no input, in order of first appearance.
    pub fn extra(&self) -> Vec<String> {
        self.known[1..].iter().filter(|key| key.claims.is_empty()).map(|key| key.name.clone()).collect()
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
        let direct = self.wanted.claims(&folded);
        let own = direct.iter().filter(|claim| !self.wanted.belongs_to_another(&name, direct, claim.input));
        let nested = self.dotted.iter().filter_map(|&(path, claim)| {
            Some((Claim { rank: claim.rank + NESTED, ..claim }, Some(below(path, &folded)?)))
        });
        let claims = own.map(|claim| (*claim, None)).chain(nested).collect();
        self.known.push(Key { text: key.text, next: 0, claims, name });
        self.by_text.insert(key.text, self.known.len() - 1);
        self.known.len() - 1
    }
}

/// Returns the value at a folded, dotted path. Everything below NULL is NULL. An array or a scalar on the path gives
/// `Kind::OnPath`, so that its data is not dropped silently.
fn dig<'a>(value: Cell<'a>, path: &str) -> Option<Cell<'a>> {
    if value.kind == Kind::Null {
        return Some(value);
    }
    if value.kind != Kind::Json {
        return Some(Cell::new(Kind::OnPath, value.text));
    }
    if value.text.starts_with('[') {
        let mut holds = false;
        json::items(value.text, |item| holds |= item.kind != Kind::Null).ok()?;
        return holds.then(|| Cell::new(Kind::OnPath, value.text));
    }
    let (mut whole, mut deeper) = (None, None);
    let read = json::members(value.text, |key, value| {
        let is_plain = key.kind == Kind::Text
            && key.text.bytes().all(|b| b.is_ascii_graphic() && !b.is_ascii_uppercase());
        let folded = (!is_plain).then(|| fold(&json::key(key)));
        let key = folded.as_deref().unwrap_or(key.text);
        if key == path {
            whole = Some(if whole.is_some() { Cell::new(Kind::Twin, value.text) } else { value });
        } else if let Some(rest) = below(path, key) {
            deeper = deeper.or_else(|| dig(value, rest));
        }
    });
    read.ok().and(whole.or(deeper))
}
