//! What an export calls each row and column. A replay works both out again from the open rows.

use std::collections::HashMap;

use indexmap::IndexMap;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::text::fold;
use ingestia_pipeline::open_rows::{Entry, OpenRows};
use ingestia_sources::reader::Members;
use xxhash_rust::xxh3::xxh3_64;

use super::{AFTER, BEFORE};

/// An id has neither digits nor vowels, so no spreadsheet takes it for a number, a date or a word.
const LETTERS: &[u8; 16] = b"bcdfghjkmnpqrstv";
const TABLE_LETTERS: usize = 4;
const ROW_LETTERS: usize = 16;

pub(super) struct Index {
    /// The headers of the source's columns, by their folded form.
    pub columns: IndexMap<String, String>,
    /// The start of every id.
    table: String,
    /// For each entry.
    ids: Vec<Ids>,
}

/// A row is known by its place, so that its id outlives a correction. Rows that share a line, as in
/// minified JSON, are known by their content too.
#[derive(Clone, Copy)]
struct Ids {
    by_place: Option<u64>,
    by_content: u64,
}

/// A member's column.
pub(super) struct Label {
    pub key: String,
    header: String,
}

pub(super) enum Id {
    Ours(u64),
    OfAnotherTable,
    Damaged,
}

impl Index {
    /// The columns are those of the rows for which `has_columns` holds, and those that such a row lacks.
    pub fn of(
        rows: &OpenRows,
        has_columns: impl Fn(&Entry) -> bool,
        resources: &ExecResources,
    ) -> Result<Self> {
        let table = spell(xxh3_64(rows.row_index.plan.table.to_string().as_bytes()), TABLE_LETTERS);
        let (mut columns, mut ids) = (IndexMap::new(), Vec::with_capacity(rows.entries.len()));
        for line in rows.entries.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line)) {
            resources.workers.check()?;
            let (file, start) = (&rows.row_index.files[line[0].file as usize], ids.len());
            for entry in line {
                // A hash of a sensitive value would let it be guessed.
                let row = file.secrets.mask(rows.spill.get(entry.slot)?);
                let place = format!("{}\0{}\0{}", row.run, row.batch, row.line);
                ids.push(Ids {
                    by_place: (line.len() == 1).then(|| xxh3_64(place.as_bytes())),
                    by_content: xxh3_64(format!("{place}\0{}", row.json).as_bytes()),
                });
                if has_columns(entry) {
                    let members = padded(rows, entry, Members::of(&row.json));
                    labels(&members)
                        .into_iter()
                        .for_each(|label| _ = columns.entry(label.key).or_insert(label.header));
                }
            }
            tell_apart(&mut ids[start..]);
        }
        Ok(Self { columns, table, ids })
    }

    pub fn id(&self, at: usize) -> String {
        let Ids { by_place, by_content } = self.ids[at];
        format!("{}{}", self.table, spell(by_place.unwrap_or(by_content), ROW_LETTERS))
    }

    /// Every id that stands for an entry, sorted.
    pub fn entries(&self) -> Vec<(u64, usize)> {
        let both = |(at, ids): (usize, &Ids)| {
            ids.by_place.into_iter().chain([ids.by_content]).map(move |id| (id, at))
        };
        let mut entries: Vec<_> = self.ids.iter().enumerate().flat_map(both).collect();
        entries.sort_unstable();
        entries
    }

    pub fn parse(&self, id: &str) -> Id {
        let id = id.trim().to_ascii_lowercase();
        let digits: Option<Vec<_>> =
            id.bytes().map(|letter| LETTERS.iter().position(|known| *known == letter)).collect();
        match digits.filter(|digits| digits.len() == TABLE_LETTERS + ROW_LETTERS) {
            None => Id::Damaged,
            Some(_) if !id.starts_with(&self.table) => Id::OfAnotherTable,
            Some(digits) => {
                Id::Ours(digits[TABLE_LETTERS..].iter().rfold(0, |id, &digit| id << 4 | digit as u64))
            }
        }
    }
}

/// Numbers the rows that look alike. With their count in each id, none takes over the id of one that left.
fn tell_apart(line: &mut [Ids]) {
    if line.len() == 1 {
        return;
    }
    let mut counts = HashMap::<u64, (u64, u64)>::new();
    line.iter().for_each(|ids| counts.entry(ids.by_content).or_default().1 += 1);
    for ids in line {
        if let Some((number, count)) = counts.get_mut(&ids.by_content).filter(|(_, count)| *count > 1) {
            *number += 1;
            ids.by_content = xxh3_64(format!("{} {number} {count}", ids.by_content).as_bytes());
        }
    }
}

fn spell(number: u64, letters: usize) -> String {
    (0..letters).map(|place| char::from(LETTERS[(number >> (4 * place)) as usize & 15])).collect()
}

/// The members, and NULL for each column that today's dictionary reads and the row lacks.
pub(super) fn padded(rows: &OpenRows, entry: &Entry, mut members: Members) -> Members {
    let file = &rows.row_index.files[entry.file as usize];
    let renames = &file.renames;
    let lacking = rows
        .row_index
        .needs
        .lacking(members.0.iter().map(|(name, _)| renames.get(name).unwrap_or(name).as_str()));
    for name in lacking {
        let old =
            renames.iter().find(|(_, new)| *new == name).map_or(file.form.name_of(name), |(old, _)| old);
        members.0.push((old.to_owned(), "null".to_owned()));
    }
    members
}

/// A name that the export or an earlier member has taken gets a number.
pub(super) fn labels(members: &Members) -> Vec<Label> {
    let mut taken: HashMap<String, usize> =
        BEFORE.iter().chain(&AFTER).map(|own| ((*own).to_owned(), 1)).collect();
    let label = |(name, _): &(String, String)| {
        let mut label = Label { key: fold(name), header: name.clone() };
        while label.key.is_empty() || taken.contains_key(&label.key) {
            let number = taken.entry(fold(name)).or_default();
            *number += 1;
            let header = format!("{name} ({number})");
            label = Label { key: fold(&header), header };
        }
        taken.insert(label.key.clone(), 1);
        label
    };
    members.0.iter().map(label).collect()
}
