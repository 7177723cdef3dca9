//! Reads an export back: which open rows it lists, and what was typed over their values.

use std::path::PathBuf;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Plan;
use ingestia_core::suggest::code;
use ingestia_core::text::{Cell, Kind, fold, json};
use ingestia_pipeline::open_rows::OpenRows;
use ingestia_pipeline::quarantine::{Row, is_among, sources_of};
use ingestia_sources::quarantined::read_saved;
use ingestia_sources::reader::{self, Members};
use ingestia_table::run_log::FormatFamily;
use xxhash_rust::xxh3::xxh3_64;

use super::cell::{Change, Held, Saved};
use super::guard::unguard;
use super::index::{Id, Index, labels, padded};
use super::notes::Notes;
use super::{AFTER, BEFORE, ID, LINE};

/// An export of the quarantine that someone has corrected.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Corrections {
    /// The file: delimited text or a workbook.
    pub path: PathBuf,
    /// Its encoding, such as `windows-1252`, if that is not UTF-8 and it has no byte order mark.
    pub encoding: Option<String>,
}

impl Corrections {
    /// The export at this path.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), encoding: None }
    }
}

/// Corrects the chosen rows that the export lists, and leaves only those chosen. Gives whether any
/// value changed, and the warnings.
pub fn correct(
    rows: &mut OpenRows,
    from: &Corrections,
    resources: &ExecResources,
) -> Result<(bool, Vec<Diagnostic>)> {
    let index = Index::of(rows, |_| true, resources)?;
    let (ids, listed) = (index.entries(), vec![None; rows.entries.len()]);
    let mut reading = Reading { rows, index, ids, listed, notes: Notes::default(), is_corrected: false };
    let visit =
        |line, family, cells| resources.workers.check().and_then(|()| reading.add(line, family, &cells));
    read_saved(&from.path, from.encoding.as_deref(), ID, visit).map_err(not_an_export)?;
    let Reading { rows, index, listed, notes, is_corrected, .. } = reading;
    let name = from.path.display().to_string();
    if !notes.faults.is_empty() {
        let faults = notes.faults.into_iter().map(|fault| fault.in_file(&name));
        return Err(Error::new(ErrorKind::Rejected, faults.collect()));
    }
    rows.entries.iter_mut().zip(listed).for_each(|(entry, listed)| entry.is_chosen &= listed.is_some());
    Ok((is_corrected, notes.warnings(&index).into_iter().map(|warning| warning.in_file(&name)).collect()))
}

/// The reader's own advice is about a dictionary's options.
fn not_an_export(error: Error) -> Error {
    let Some(first) = error.diagnostics().first().filter(|first| first.is(Code::MissingColumn)) else {
        return error;
    };
    let mut fault = Diagnostic::error(Code::NotAnExport, format!("the file has no column `{ID}`"))
        .with_help("correct a file that `quarantine export` wrote, and keep that column");
    fault.file.clone_from(&first.file);
    Error::rejected(fault)
}

pub(crate) struct Reading<'a> {
    rows: &'a mut OpenRows,
    index: Index,
    ids: Vec<(u64, usize)>,
    /// For each entry, a hash of the cells that the export lists it with.
    listed: Vec<Option<u64>>,
    notes: Notes,
    is_corrected: bool,
}

/// A record's cells, each under its folded header.
type Record = Vec<(String, Saved)>;

impl Reading<'_> {
    fn add(&mut self, line: u64, family: FormatFamily, cells: &Members) -> Result<()> {
        let cell = |(header, value): &(String, String)| (self.column(header), Saved::new(family, value));
        let record: Record = cells.0.iter().map(cell).collect();
        let Some(at) = self.find(line, &record) else { return Ok(()) };
        let is_own = |column: &String| BEFORE.contains(&column.as_str()) || AFTER.contains(&column.as_str());
        let (known, unknown): (Record, Record) = (record.into_iter().filter(|(column, _)| !is_own(column)))
            .partition(|(column, _)| self.index.columns.contains_key(column));
        let unknown = unknown.into_iter().filter(|(_, cell)| !cell.text.is_empty());
        self.notes.unknown.extend(unknown.map(|(column, _)| column));
        let texts: Vec<_> = known.iter().map(|(_, cell)| cell.text.as_str()).collect();
        let hash = xxh3_64(texts.join("\0").as_bytes());
        match self.listed[at].replace(hash) {
            None if self.rows.entries[at].is_chosen => self.apply(at, line, &known)?,
            Some(earlier) if earlier != hash => {
                self.notes.refuse(
                    line,
                    "this row is listed twice, with different values",
                    "delete one of the two",
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// A header may have lost characters to a narrow encoding, as any cell may.
    fn column(&self, header: &str) -> String {
        let folded = fold(&unguard(header, ""));
        if self.index.columns.contains_key(&folded) {
            return folded;
        }
        let saved = Saved::new(
            FormatFamily::Text,
            &reader::with_shown_bytes(&reader::text_in(FormatFamily::Text, header)),
        );
        let mut alike = self.index.columns.iter().filter(|(_, exported)| saved.is_export_of(exported));
        match (alike.next(), alike.next()) {
            (Some((column, _)), None) => column.clone(),
            _ => folded,
        }
    }

    /// The entry that a record stands for, if it is still open.
    fn find(&mut self, line: u64, record: &Record) -> Option<usize> {
        let text =
            |name: &str| record.iter().find(|(column, _)| column == name).map(|(_, cell)| cell.text.as_str());
        let id = match self.index.parse(&unguard(text(ID).unwrap_or_default(), "")) {
            Id::Ours(id) => id,
            Id::OfAnotherTable => {
                let message = format!("this row was not exported from {}", self.rows.row_index.plan.table);
                self.notes.refuse(line, &message, "name the dictionary of the table that it came from");
                return None;
            }
            Id::Damaged => {
                let help = "copy it from a new export; a new row belongs in a source file";
                self.notes.refuse(line, &format!("this row's `{ID}` is missing or was changed"), help);
                return None;
            }
        };
        let Ok(place) = self.ids.binary_search_by_key(&id, |(id, _)| *id) else {
            self.notes.stale.add(line, "");
            return None;
        };
        let at = self.ids[place].1;
        let source_line = text(LINE).and_then(|text| text.parse::<i64>().ok());
        if source_line.is_some_and(|listed| listed != self.rows.entries[at].line) {
            let help = "if only some columns were sorted, undo that or export again";
            self.notes.refuse(
                line,
                &format!("this row's `{ID}` and `{LINE}` are those of two different rows"),
                help,
            );
            return None;
        }
        Some(at)
    }

    fn apply(&mut self, at: usize, line: u64, record: &Record) -> Result<()> {
        let (entry, row) = (self.rows.entries[at], self.rows.row(at)?);
        let (row_index, own) = (&self.rows.row_index, Members::of(&row.json));
        let (file, blamed, own_count) =
            (&row_index.files[entry.file as usize], blamed(&row_index.plan, &row), own.0.len());
        let mut members = padded(self.rows, &entry, own);
        let (labels, mut is_edited) = (labels(&members), vec![false; members.0.len()]);
        for (column, saved) in record {
            let Some(place) = labels.iter().position(|label| label.key == *column) else {
                if !saved.text.is_empty() {
                    let message = format!("this row's file has no column {}", code(column));
                    self.notes.refuse(line, &message, "empty that cell");
                }
                continue;
            };
            let (name, value) = &mut members.0[place];
            let held = Held {
                value,
                family: file.form.family,
                is_hidden: file.secrets.hide(&row, name),
                is_blamed: is_among(file.renames.get(name).unwrap_or(name), &blamed),
            };
            match held.compare(saved) {
                Change::None => {}
                Change::Mangled => self.notes.kept.add(line, name),
                Change::Unusable { why, cure } => {
                    self.notes.refuse(line, &format!("the cell of {} {why}", code(name)), cure)
                }
                Change::Edit { json, is_doubtful } => {
                    (*value, is_edited[place]) = (json, true);
                    if is_doubtful {
                        self.notes.taken.add(line, name);
                    }
                }
            }
        }
        if !is_edited.contains(&true) {
            return Ok(());
        }
        // A column that the row lacked stays absent unless it was filled, or the record was cut short.
        let is_short = row.flaw().is_some() && file.form.family != FormatFamily::Json;
        let mut stays =
            (0..).zip(&is_edited).map(|(place, is_edited)| place < own_count || *is_edited || is_short);
        members.0.retain(|_| stays.next() == Some(true));
        let is_mended = row.flaw().is_some() && mend(&mut members, file.form.width);
        let slot = self.rows.spill.put(&Row { json: members.to_string(), ..row })?;
        (self.rows.entries[at].slot, self.rows.entries[at].is_mended, self.is_corrected) =
            (slot, is_mended, true);
        Ok(())
    }
}

/// The source columns that the row's failed checks look at.
fn blamed(plan: &Plan, row: &Row) -> Vec<String> {
    let columns = |name: &String| match plan.checks.iter().find(|check| check.name == *name) {
        Some(check) => check.columns(),
        None => {
            let column = name.split_once(':').map(|(_, column)| column);
            Vec::from_iter(plan.columns.iter().position(|known| Some(known.name.as_str()) == column))
        }
    };
    sources_of(plan, row.violations.iter().flat_map(columns))
}

/// Takes a corrected line of JSON apart, and drops the emptied fields past the record's `width`.
/// Gives whether the record now has just its own fields.
fn mend(members: &mut Members, width: usize) -> bool {
    let line = members.0.iter().find(|(name, _)| name == Members::LINE);
    let line = line.and_then(|(_, value)| json::value(value).ok()?.show());
    if let Some(object) =
        line.and_then(|line| Members::parse(&reader::of_json(Cell::new(Kind::Json, &line), false)))
    {
        members.0.retain(|(name, _)| {
            name != Members::LINE && object.0.iter().all(|(own, _)| fold(own) != fold(name))
        });
        members.0.splice(..0, object.0);
    }
    let is_surplus = |name: &str| {
        let field = name.strip_prefix("_c").and_then(|number| number.parse::<usize>().ok());
        name == Members::LINE || field.is_some_and(|field| field >= width)
    };
    members.0.retain(|(name, value)| !(is_surplus(name) && value == "null"));
    !members.0.iter().any(|(name, _)| is_surplus(name))
}
