//! Tracks the existing dictionaries of the output folder, and chooses a name and a path for each new one.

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

/// The dictionary files of the output folder.
pub(super) struct Files {
    pub folder: PathBuf,
    /// The dictionaries that no table has claimed yet, by relative path.
    unclaimed: BTreeMap<String, Result<DictionaryFile>>,
    /// The table names and the paths in use, case-folded.
    taken_names: HashSet<String>,
    taken_paths: HashSet<String>,
}

/// A parsed dictionary and its file.
pub(crate) struct DictionaryFile {
    pub file: String,
    pub dictionary: Dictionary,
    /// The file's original bytes, or None for a new draft.
    bytes: Option<Vec<u8>>,
}

impl Files {
    /// Reads every dictionary in the folder. A file's error is kept until a table claims the file.
    ///
    /// # Errors
    ///
    /// Fails if `folder` exists and is not a folder.
    pub fn open(folder: &Path) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            let diagnostic = Diagnostic::error(Code::Usage, format!("{} is not a folder", folder.display()));
            return Err(Error::usage(diagnostic.with_help("--out names the folder for the dictionaries")));
        }
        let mut files = Self {
            folder: folder.to_owned(),
            unclaimed: BTreeMap::new(),
            taken_names: HashSet::new(),
            taken_paths: HashSet::new(),
        };
        for path in search(folder, |_| true).flatten() {
            let file = slashed(path.strip_prefix(folder).unwrap_or(&path));
            let name = path.display().to_string();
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
                        .with_help("`ingestia validate` shows what it lacks")
                };
                let dictionary = Dictionary::read(&name, &bytes)?.ok_or_else(|| Error::usage(no_table()))?;
                Ok(DictionaryFile { file: file.clone(), dictionary, bytes: Some(bytes) })
            };
            let dictionary_file: Result<_> = read();
            files.taken_names.extend(
                dictionary_file
                    .iter()
                    .map(|dictionary_file| fold(&dictionary_file.dictionary.table.to_string())),
            );
            files.taken_paths.insert(fold(&file));
            files.unclaimed.insert(file, dictionary_file);
        }
        Ok(files)
    }

    pub fn claim(&mut self, file: &str) -> Option<Result<DictionaryFile>> {
        self.unclaimed.remove(file)
    }

    /// Claims a dictionary that was moved, or that the state file does not list. Its table name or its database may
    /// have been edited, but not both.
    pub fn claim_like(&mut self, heading: &Heading) -> Option<Result<DictionaryFile>> {
        let is_like = |(file, dictionary_file): &(&String, &Result<DictionaryFile>)| match dictionary_file {
            Ok(DictionaryFile { dictionary, .. }) => {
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

    /// Makes the table's name and file unique, ignoring letter case, and returns the file's path.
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

/// Returns the default path of a table's dictionary. It avoids `ingestia.yaml`, which would be a project file.
pub(super) fn usual_file(table: &TableRef) -> String {
    let folders = table.parts().into_iter().skip(usize::from(table.catalog == TableRef::DEFAULT_CATALOG));
    format!(
        "{}{}.yaml",
        Vec::from_iter(folders).join("/"),
        if table.name == "ingestia" { "_table" } else { "" }
    )
}

impl DictionaryFile {
    pub fn drafted(file: String, dictionary: Dictionary) -> Self {
        Self { file, dictionary, bytes: None }
    }

    pub fn is_new(&self) -> bool {
        self.bytes.is_none()
    }

    /// Writes the dictionary. A file keeps its line endings, and UTF-16 becomes UTF-8.
    ///
    /// # Errors
    ///
    /// Fails if the dictionary is JSON, or if the file cannot be written.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(&self.file);
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            let diagnostic = Diagnostic::error(Code::CannotPatch, "a dictionary in JSON is not patched")
                .in_file(path.display().to_string());
            return Err(Error::usage(diagnostic.with_help("change it by hand, or give it the ending .yaml")));
        }
        let old = self.bytes.as_deref().unwrap_or_default();
        let mark = if old.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        let text = self.dictionary.text().replace('\n', if old.contains(&b'\r') { "\r\n" } else { "\n" });
        OutputFile::dictionary(&path)?.write(&format!("{mark}{text}"))
    }
}
