//! Assigns an export's row ids and column headers. A replay derives both again from the open rows.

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

/// The row ids and column headers of an export.
pub(super) struct Index {
    /// The headers of the source's columns, by their folded form.
    pub columns: IndexMap<String, String>,
    /// The prefix of every id, which identifies the table.
    table: String,
    /// The ids of each entry.
    ids: Vec<Ids>,
}

/// A row is identified by its position, so that its id survives a correction. Rows that share a line, as in minified
/// JSON, are identified by their content too.
#[derive(Clone, Copy)]
struct Ids {
    by_position: Option<u64>,
    by_content: u64,
}

/// The column of a row's field: its case-folded key and its header.
pub(super) struct Label {
    pub key: String,
    header: String,
}

/// A parsed `_quarantine_id`.
pub(super) enum Id {
    Ours(u64),
    OfAnotherTable,
    Damaged,
}

impl Index {
    /// Indexes the rows. The columns come from the rows for which `has_columns` is true, and include the columns that
    /// the dictionary reads but such a row lacks.
    ///
    /// # Errors
    ///
    /// Fails if the spill buffer cannot be read, or if the call is cancelled.
    pub fn of(
        rows: &OpenRows,
        has_columns: impl Fn(&Entry) -> bool,
        resources: &ExecResources,
    ) -> Result<Self> {
        let table = spell(xxh3_64(rows.row_index.plan.table.to_string().as_bytes()), TABLE_LETTERS);
        let mut columns = IndexMap::new();
        let mut ids = Vec::with_capacity(rows.entries.len());
        for line in rows.entries.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line)) {
            resources.workers.check()?;
            let file = &rows.row_index.files[line[0].file as usize];
            let start = ids.len();
            for entry in line {
                // A hash of a sensitive value would let it be guessed.
                let row = file.secrets.mask(rows.spill.get(entry.slot)?);
                let position = format!("{}\0{}\0{}", row.run, row.batch, row.line);
                ids.push(Ids {
                    by_position: (line.len() == 1).then(|| xxh3_64(position.as_bytes())),
                    by_content: xxh3_64(format!("{position}\0{}", row.json).as_bytes()),
                });
                if has_columns(entry) {
                    let members = padded(rows, entry, Members::of(&row.json));
                    labels(&members)
                        .into_iter()
                        .for_each(|label| _ = columns.entry(label.key).or_insert(label.header));
                }
            }
            number_duplicates(&mut ids[start..]);
        }
        Ok(Self { columns, table, ids })
    }

    pub fn id(&self, at: usize) -> String {
        let Ids { by_position, by_content } = self.ids[at];
        format!("{}{}", self.table, spell(by_position.unwrap_or(by_content), ROW_LETTERS))
    }

    /// Every id that stands for an entry, sorted.
    pub fn entries(&self) -> Vec<(u64, usize)> {
        let both = |(at, ids): (usize, &Ids)| {
            ids.by_position.into_iter().chain([ids.by_content]).map(move |id| (id, at))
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

/// Numbers the identical rows of one line. Each id includes their count, so that no row inherits the id of a row that
/// was closed.
fn number_duplicates(line: &mut [Ids]) {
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
    (0..letters).map(|position| char::from(LETTERS[(number >> (4 * position)) as usize & 15])).collect()
}

/// Adds a NULL field for each column that the current dictionary reads and the row lacks.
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

/// Returns a label for each field. A name that an export column or an earlier field already uses gets a number.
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
