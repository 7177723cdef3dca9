//! Updates the folder's dictionaries from a listing of the source: each is created, patched, marked as gone or skipped.

use std::collections::BTreeMap;
use std::path::Path;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::discover::{self, Dictionary, Facts, LinkedTable, Shape};
use ingestia_core::url::UrlParts;
use ingestia_core::words::listed;

use super::files::{DictionaryFile, Files, usual_file};
use super::filters::Filters;
use super::state::{self, DiscoveryState, TableRecord};
use super::{Discovered, Discovery, Drift, Origin, Service, SourceTable, TableListing};
use crate::options::Options;

/// The output folder, with the result of the discovery so far.
pub(super) struct Folder {
    files: Files,
    memory: DiscoveryState,
    discovery: Discovery,
}

/// A table and its dictionary.
pub(crate) struct Entry {
    dictionary_file: DictionaryFile,
    /// None if this run did not see the table.
    seen: Option<(Shape, Facts)>,
    /// Whether this run saves and reports the table.
    is_in_scope: bool,
}

impl Folder {
    /// Reads the folder's dictionaries and its state file.
    ///
    /// # Errors
    ///
    /// Fails if `folder` is not a folder, or if the state file cannot be read.
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self {
            files: Files::open(folder)?,
            memory: state::read(folder)?,
            discovery: Discovery::default(),
        })
    }

    /// Updates the dictionaries and the state file. The failure of a single table is reported in the result.
    ///
    /// # Errors
    ///
    /// Fails if the call is cancelled, or if the state file cannot be written.
    pub fn update(
        mut self,
        service: &dyn Service,
        mut survey: TableListing,
        filters: &Filters,
        options: &Options,
    ) -> Result<Discovery> {
        survey.failures.iter().for_each(|error| self.note(error));
        survey.tables.sort_by(|a, b| a.origin.cmp(&b.origin));
        let known = self.memory.iter().filter(|(origin, _)| origin.service == service.name());
        let mut claimed: BTreeMap<_, _> = known
            .filter_map(|(origin, known)| Some((origin.clone(), self.files.claim(&known.file)?)))
            .collect();
        let mut entries = BTreeMap::new();
        for found in survey.tables {
            let origin = found.origin.clone();
            let dictionary_file = claimed.remove(&found.origin);
            let entry = match (&found.shape, dictionary_file) {
                // The table cannot be read, but its dictionary stays, and other tables may still reference it.
                (Err(error), Some(Ok(dictionary_file))) => {
                    self.fail(&origin, error);
                    Ok(Some(Entry { dictionary_file, seen: None, is_in_scope: false }))
                }
                (_, dictionary_file) => self.draft_or_patch(service, found, dictionary_file, filters),
            };
            entries.extend(
                entry
                    .inspect_err(|error| self.fail(&origin, error))
                    .ok()
                    .flatten()
                    .map(|entry| (origin, entry)),
            );
        }
        for (origin, mut dictionary_file) in
            claimed.into_iter().filter_map(|(origin, dictionary_file)| Some((origin, dictionary_file.ok()?)))
        {
            let is_gone =
                filters.takes(&origin) && (survey.is_complete || survey.listed.contains(&origin.database));
            match if is_gone { dictionary_file.dictionary.mark_table(true) } else { Ok(()) } {
                Ok(()) => {
                    _ = entries.insert(origin, Entry { dictionary_file, seen: None, is_in_scope: is_gone })
                }
                Err(diagnostic) => self.fail(&origin, &diagnostic.into()),
            }
        }
        link(&mut entries);
        options.stop.check()?;
        let before = self.memory.clone();
        for (origin, entry) in entries.into_iter().filter(|(_, entry)| entry.is_in_scope) {
            self.conclude(&origin, entry, options.dry_run).unwrap_or_else(|error| self.fail(&origin, &error));
        }
        if !options.dry_run && self.memory != before {
            state::write(&self.files.folder, self.memory)?;
        }
        self.discovery.tables.sort_by(|a, b| a.source.cmp(&b.source));
        if self.discovery.tables.is_empty() && self.discovery.error.is_none() {
            let warning = Diagnostic::warning(Code::NoTables, "no table was found");
            self.discovery
                .diagnostics
                .push(warning.with_help("check the URL, the patterns, and what this user may see"));
        }
        Ok(self.discovery)
    }

    /// Drafts or patches the table's columns. Returns None if the filters exclude every column.
    fn draft_or_patch(
        &mut self,
        service: &dyn Service,
        found: SourceTable,
        dictionary_file: Option<Result<DictionaryFile>>,
        filters: &Filters,
    ) -> Result<Option<Entry>> {
        let SourceTable { origin, shape, mut heading } = found;
        let mut shape = shape?;
        shape.denied.retain(|column| filters.columns.takes(column));
        self.discovery.diagnostics.extend(unreadable(&shape, &origin));
        let denied = std::mem::take(&mut shape.denied);
        let is_watched =
            |column: &str| filters.columns.takes(column) && !denied.iter().any(|name| name == column);
        shape.columns.retain(|column| is_watched(&column.name));
        if shape.columns.is_empty() {
            return Ok(None);
        }
        let usual = self.files.folder.join(usual_file(&heading.table));
        let (source, warning) = service.source(&origin, usual.parent().unwrap_or(&usual))?;
        heading.source = source;
        // A key column that only this run excludes is still in the dictionary, so the key stays.
        let is_kept = |column: &str| {
            !is_watched(column)
                && self.memory.get(&origin).is_some_and(|known| known.facts.has_column(column))
        };
        let key = shape
            .key
            .iter()
            .filter(|column| dictionary_file.is_none() || !is_kept(column))
            .cloned()
            .collect();
        let mut facts = Facts::of(&Shape { key, ..shape.clone() });
        let dictionary_file = match dictionary_file.or_else(|| self.files.claim_like(&heading)).transpose()? {
            Some(mut dictionary_file) => {
                let file = self.files.folder.join(&dictionary_file.file);
                let (source, _) = service.source(&origin, file.parent().unwrap_or(&file))?;
                self.discovery.diagnostics.extend(other_database(
                    &dictionary_file.dictionary,
                    &source,
                    &file,
                ));
                let before = self.memory.get(&origin).map(|known| &known.facts);
                dictionary_file.dictionary.patch_columns(before, &facts, is_watched)?;
                before.iter().for_each(|before| facts.remember(before, is_watched));
                dictionary_file
            }
            None => {
                self.discovery
                    .diagnostics
                    .extend(warning.filter(|warning| !self.discovery.diagnostics.contains(warning)));
                let file = self.files.place(&mut heading.table);
                let name = self.files.folder.join(&file).display().to_string();
                DictionaryFile::drafted(file, Dictionary::draft(&name, &heading, &facts)?)
            }
        };
        Ok(Some(Entry { dictionary_file, seen: Some((shape, facts)), is_in_scope: true }))
    }

    fn conclude(
        &mut self,
        origin: &Origin,
        Entry { mut dictionary_file, seen, .. }: Entry,
        is_dry: bool,
    ) -> Result<()> {
        let before = self.memory.get(origin).filter(|_| !dictionary_file.is_new());
        let now = seen.map(|(_, facts)| TableRecord {
            file: dictionary_file.file.clone(),
            fingerprint: facts.fingerprint(),
            facts,
        });
        if let Some(now) =
            now.as_ref().filter(|now| before.is_none_or(|before| before.fingerprint != now.fingerprint))
        {
            dictionary_file.dictionary.patch_constraints(before.map(|before| &before.facts), &now.facts)?;
        }
        let Dictionary { table, changes, kept, .. } = &dictionary_file.dictionary;
        let status = match &now {
            _ if dictionary_file.is_new() => Drift::Created,
            _ if changes.is_empty() && (kept.is_empty() || before.is_none()) => Drift::Unchanged,
            Some(_) => Drift::Patched,
            None => Drift::Gone,
        };
        if !is_dry && (dictionary_file.is_new() || !changes.is_empty()) {
            dictionary_file.save(&self.files.folder)?;
        }
        self.discovery.tables.push(Discovered {
            table: Some(table.to_string()),
            source: origin.to_string(),
            file: Some(self.files.folder.join(&dictionary_file.file)),
            status,
            changes: if dictionary_file.is_new() { Vec::new() } else { changes.clone() },
            kept: kept.clone(),
        });
        self.memory.extend(now.map(|now| (origin.clone(), now)));
        Ok(())
    }

    fn fail(&mut self, origin: &Origin, error: &Error) {
        let first_new = self.discovery.diagnostics.len();
        self.note(error);
        self.discovery.diagnostics[first_new..]
            .iter_mut()
            .for_each(|diagnostic| diagnostic.table = Some(origin.to_string()));
        let (changes, kept) = Default::default();
        self.discovery.tables.push(Discovered {
            table: None,
            source: origin.to_string(),
            file: None,
            status: Drift::Failed,
            changes,
            kept,
        });
    }

    fn note(&mut self, error: &Error) {
        self.discovery.diagnostics.extend_from_slice(error.diagnostics());
        self.discovery.error.get_or_insert(error.kind());
    }
}

fn unreadable(shape: &Shape, origin: &Origin) -> Option<Diagnostic> {
    let mut warning = if shape.is_unpopulated {
        Diagnostic::warning(Code::NotPopulated, "this materialized view is not populated, and is left out")
            .with_help("run `REFRESH MATERIALIZED VIEW` on it, and then `discover` again")
    } else if !shape.denied.is_empty() {
        Diagnostic::warning(Code::ColumnDenied, format!("this user may not read {}", listed(&shape.denied)))
            .with_help(
                "grant it SELECT there, or leave that out with --exclude-column and out of the dictionary",
            )
    } else {
        return None;
    };
    warning.table = Some(origin.to_string());
    Some(warning)
}

/// Warns if a dictionary reads another database than the discovered one. That may be intended, as with a staging copy.
/// Connection names and variables cannot be compared.
fn other_database(dictionary: &Dictionary, source: &[(&str, String)], file: &Path) -> Option<Diagnostic> {
    let place = |url: &str| Some(UrlParts::of(url)?.place.to_owned()).filter(|place| !place.contains('$'));
    let walked = place(&source.iter().find(|(key, _)| *key == "database")?.1)?;
    let read = place(dictionary.source("database")?).filter(|read| *read != walked)?;
    let message = format!("this dictionary reads {read}, but is compared with {walked}");
    let help = "correct its `source.database`; two databases of one name need a folder and a catalog each";
    Some(
        Diagnostic::warning(Code::OtherDatabase, message).with_help(help).in_file(file.display().to_string()),
    )
}

/// Adds each table's constraints to its facts.
fn link(entries: &mut BTreeMap<Origin, Entry>) {
    let above = |origin: &Origin| Origin { table: String::new(), ..origin.clone() }.to_string();
    let schemas: Vec<_> = entries.keys().map(above).collect();
    let linked = entries.iter().zip(&schemas).map(|((origin, entry), schema)| LinkedTable {
        name: (schema, &origin.table),
        dictionary: &entry.dictionary_file.dictionary,
        shape: entry.seen.as_ref().map(|(shape, _)| shape),
    });
    let constraints = discover::constraints(&Vec::from_iter(linked));
    for (entry, constraints) in entries.values_mut().zip(constraints) {
        if let Some((_, facts)) = &mut entry.seen {
            facts.add(constraints);
        }
    }
}
