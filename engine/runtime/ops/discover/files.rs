//! The dictionaries that the folder holds already, and a place for each new one.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_common::util::slashed;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::discover::{Dictionary, Heading};
use ingestia_core::plan::TableRef;
use ingestia_core::text::fold;
use ingestia_metadata::report::OutputFile;
use ingestia_project::project::search;

pub(super) struct Files {
    pub folder: PathBuf,
    /// By their path from the folder, until a table claims them.
    unclaimed: BTreeMap<String, Result<Opened>>,
    /// Folded.
    taken_names: HashSet<String>,
    taken_paths: HashSet<String>,
}

pub(crate) struct Opened {
    pub file: String,
    pub dictionary: Dictionary,
    /// None for a first draft.
    bytes: Option<Vec<u8>>,
}

impl Files {
    pub fn open(folder: &Path) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            let fault = Diagnostic::error(Code::Usage, format!("{} is not a folder", folder.display()));
            return Err(Error::usage(fault.with_help("--out names the folder for the dictionaries")));
        }
        let mut files = Self {
            folder: folder.to_owned(),
            unclaimed: BTreeMap::new(),
            taken_names: HashSet::new(),
            taken_paths: HashSet::new(),
        };
        for path in search(folder, |_| true).flatten() {
            let (file, name) =
                (slashed(path.strip_prefix(folder).unwrap_or(&path)), path.display().to_string());
            let read = || {
                let bytes = std::fs::read(&path).map_err(|error| {
                    Error::usage(
                        Diagnostic::error(Code::Unreadable, format!("it cannot be read: {error}"))
                            .in_file(&name),
                    )
                })?;
                let no_table = || {
                    Diagnostic::error(Code::CannotPatch, "this file declares no table")
                        .in_file(&name)
                        .with_help("`ingestia validate` tells what it lacks")
                };
                let dictionary = Dictionary::read(&name, &bytes)?.ok_or_else(|| Error::usage(no_table()))?;
                Ok(Opened { file: file.clone(), dictionary, bytes: Some(bytes) })
            };
            let opened: Result<_> = read();
            files.taken_names.extend(opened.iter().map(|opened| fold(&opened.dictionary.table.to_string())));
            files.taken_paths.insert(fold(&file));
            files.unclaimed.insert(file, opened);
        }
        Ok(files)
    }

    pub fn claim(&mut self, file: &str) -> Option<Result<Opened>> {
        self.unclaimed.remove(file)
    }

    /// For a dictionary that was moved, or made without this folder's memory. Its name or its database may
    /// have been edited, but not both.
    pub fn claim_like(&mut self, heading: &Heading) -> Option<Result<Opened>> {
        let is_like = |(file, opened): &(&String, &Result<Opened>)| match opened {
            Ok(Opened { dictionary, .. }) => {
                let has = |(key, text): &(&str, String)| dictionary.source(key) == Some(text);
                let table = heading.source.iter().filter(|(key, _)| *key == "table");
                (dictionary.table == heading.table && table.clone().all(has))
                    || (table.count() > 0 && heading.source.iter().all(has))
            }
            Err(_) => **file == usual_file(&heading.table),
        };
        let file = self.unclaimed.iter().find(is_like)?.0.clone();
        self.claim(&file)
    }

    /// Gives the table a name and a file that no other has, in any letter case.
    pub fn place(&mut self, table: &mut TableRef) -> String {
        let wanted = table.name.clone();
        for number in 2.. {
            let is_taken = |table: &TableRef| self.taken_names.contains(&fold(&table.to_string()));
            let is_quarantine =
                table.quarantined().is_some_and(|owner| is_taken(&owner)) || is_taken(&table.quarantine());
            if !is_taken(table) && !is_quarantine && self.taken_paths.insert(fold(&usual_file(table))) {
                break;
            }
            table.name = format!("{wanted}_{number}");
        }
        self.taken_names.insert(fold(&table.to_string()));
        usual_file(table)
    }
}

/// A file called `ingestia.yaml` would be a project file.
pub(super) fn usual_file(table: &TableRef) -> String {
    let folders = table.parts().into_iter().skip(usize::from(table.catalog == TableRef::DEFAULT_CATALOG));
    format!(
        "{}{}.yaml",
        Vec::from_iter(folders).join("/"),
        if table.name == "ingestia" { "_table" } else { "" }
    )
}

impl Opened {
    pub fn drafted(file: String, dictionary: Dictionary) -> Self {
        Self { file, dictionary, bytes: None }
    }

    pub fn is_new(&self) -> bool {
        self.bytes.is_none()
    }

    /// A file keeps its line endings. One in UTF-16 becomes UTF-8.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(&self.file);
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            let fault = Diagnostic::error(Code::CannotPatch, "a dictionary in JSON is not patched")
                .in_file(path.display().to_string());
            return Err(Error::usage(fault.with_help("change it by hand, or give it the ending .yaml")));
        }
        let old = self.bytes.as_deref().unwrap_or_default();
        let mark = if old.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        let text = self.dictionary.text().replace('\n', if old.contains(&b'\r') { "\r\n" } else { "\n" });
        OutputFile::dictionary(&path)?.write(&format!("{mark}{text}"))
    }
}
