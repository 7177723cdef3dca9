//! Reads a corrected export: finds the open rows that it lists, and applies the edits to their values.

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

use super::cell::{Change, OriginalCell, SavedCell};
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

/// Corrects the chosen rows that the export lists, and deselects all other rows. Returns whether any value changed, and
/// the warnings.
///
/// # Errors
///
/// Returns [`ErrorKind::Rejected`] if the file is not an export of this table, or has an unusable row or cell. Also
/// fails if the file cannot be read.
pub fn correct(
    rows: &mut OpenRows,
    from: &Corrections,
    resources: &ExecResources,
) -> Result<(bool, Vec<Diagnostic>)> {
    let index = Index::of(rows, |_| true, resources)?;
    let ids = index.entries();
    let listed = vec![None; rows.entries.len()];
    let mut reading = ExportReader { rows, index, ids, listed, notes: Notes::default(), is_corrected: false };
    let visit =
        |line, family, cells| resources.workers.check().and_then(|()| reading.add(line, family, &cells));
    read_saved(&from.path, from.encoding.as_deref(), ID, visit).map_err(not_an_export)?;
    let ExportReader { rows, index, listed, notes, is_corrected, .. } = reading;
    let name = from.path.display().to_string();
    if !notes.errors.is_empty() {
        let errors = notes.errors.into_iter().map(|diagnostic| diagnostic.in_file(&name));
        return Err(Error::new(ErrorKind::Rejected, errors.collect()));
    }
    rows.entries.iter_mut().zip(listed).for_each(|(entry, listed)| entry.is_chosen &= listed.is_some());
    Ok((is_corrected, notes.warnings(&index).into_iter().map(|warning| warning.in_file(&name)).collect()))
}

/// Rewords a missing-column error, because the reader's own advice is about dictionary options.
fn not_an_export(error: Error) -> Error {
    let Some(first) = error.diagnostics().first().filter(|first| first.is(Code::MissingColumn)) else {
        return error;
    };
    let mut diagnostic = Diagnostic::error(Code::NotAnExport, format!("the file has no column `{ID}`"))
        .with_help("correct a file that `quarantine export` wrote, and keep that column");
    diagnostic.file.clone_from(&first.file);
    Error::rejected(diagnostic)
}

/// Applies the records of an export to the open rows.
pub(crate) struct ExportReader<'a> {
    rows: &'a mut OpenRows,
    index: Index,
    ids: Vec<(u64, usize)>,
    /// For each entry that the export lists, a hash of its cells.
    listed: Vec<Option<u64>>,
    notes: Notes,
    is_corrected: bool,
}

/// A record's cells, each under its folded header.
type Record = Vec<(String, SavedCell)>;

impl ExportReader<'_> {
    fn add(&mut self, line: u64, family: FormatFamily, cells: &Members) -> Result<()> {
        let cell = |(header, value): &(String, String)| (self.column(header), SavedCell::new(family, value));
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

    /// Resolves a header to its column's key. Like any cell, a header may have lost characters to a narrow encoding.
    fn column(&self, header: &str) -> String {
        let folded = fold(&unguard(header, ""));
        if self.index.columns.contains_key(&folded) {
            return folded;
        }
        let saved = SavedCell::new(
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
        let Ok(position) = self.ids.binary_search_by_key(&id, |(id, _)| *id) else {
            self.notes.stale.add(line, "");
            return None;
        };
        let at = self.ids[position].1;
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
        let entry = self.rows.entries[at];
        let row = self.rows.row(at)?;
        let row_index = &self.rows.row_index;
        let own = Members::of(&row.json);
        let file = &row_index.files[entry.file as usize];
        let checked_columns = checked_columns(&row_index.plan, &row);
        let own_count = own.0.len();
        let mut members = padded(self.rows, &entry, own);
        let labels = labels(&members);
        let mut is_edited = vec![false; members.0.len()];
        for (column, saved) in record {
            let Some(position) = labels.iter().position(|label| label.key == *column) else {
                if !saved.text.is_empty() {
                    let message = format!("this row's file has no column {}", code(column));
                    self.notes.refuse(line, &message, "empty that cell");
                }
                continue;
            };
            let (name, value) = &mut members.0[position];
            let original = OriginalCell {
                value,
                family: file.form.family,
                is_hidden: file.secrets.hide(&row, name),
                is_checked: is_among(file.renames.get(name).unwrap_or(name), &checked_columns),
            };
            match original.compare(saved) {
                Change::None => {}
                Change::Mangled => self.notes.kept.add(line, name),
                Change::Unusable { why, help } => {
                    self.notes.refuse(line, &format!("the cell of {} {why}", code(name)), help)
                }
                Change::Edit { json, is_doubtful } => {
                    (*value, is_edited[position]) = (json, true);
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
        let is_short = row.malformed_reason().is_some() && file.form.family != FormatFamily::Json;
        let mut stays =
            (0..).zip(&is_edited).map(|(position, is_edited)| position < own_count || *is_edited || is_short);
        members.0.retain(|_| stays.next() == Some(true));
        let is_fixed = row.malformed_reason().is_some() && fix_record(&mut members, file.form.width);
        let slot = self.rows.spill.put(&Row { json: members.to_string(), ..row })?;
        (self.rows.entries[at].slot, self.rows.entries[at].is_corrected, self.is_corrected) =
            (slot, is_fixed, true);
        Ok(())
    }
}

/// Returns the source columns that the row's failed checks read.
fn checked_columns(plan: &Plan, row: &Row) -> Vec<String> {
    let columns = |name: &String| match plan.checks.iter().find(|check| check.name == *name) {
        Some(check) => check.columns(),
        None => {
            let column = name.split_once(':').map(|(_, column)| column);
            Vec::from_iter(plan.columns.iter().position(|known| Some(known.name.as_str()) == column))
        }
    };
    sources_of(plan, row.violations.iter().flat_map(columns))
}

/// Splits a corrected line of JSON into fields, and drops the emptied fields beyond the record's `width`. Returns
/// whether the record now has no surplus fields.
fn fix_record(members: &mut Members, width: usize) -> bool {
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
