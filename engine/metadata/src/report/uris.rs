//! Where code scanning finds a file: by its path from the repository's root, or else the working folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ingestia_core::report::TableReport;
use ingestia_project::project::Table;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Uris {
    root: PathBuf,
}

impl Uris {
    pub fn new() -> Self {
        let working = Path::new(".").canonicalize().unwrap_or_default();
        let repository = working.ancestors().find(|folder| folder.join(".git").exists());
        Self { root: repository.unwrap_or(&working).to_owned() }
    }

    /// For a file as a message names it. None if there is no such file.
    pub fn of_path(&self, path: impl AsRef<Path>) -> Option<String> {
        self.of_absolute(&path.as_ref().canonicalize().ok().filter(|path| path.is_file())?)
    }

    /// For every dictionary and source file that a table's report points at.
    pub fn of_table(&self, table: &Table, report: &TableReport) -> BTreeMap<String, String> {
        let told = || report.diagnostics.iter().filter_map(|fault| fault.file.as_ref());
        let sampled = report.rules.iter().flat_map(|rule| &rule.samples).map(|sample| &sample.file);
        let sources = BTreeSet::from_iter(told().chain(sampled)).into_iter();
        let sources =
            sources.filter_map(|identity| Some((identity.clone(), self.of_source(table, identity)?)));
        // Only a dictionary's faults have a column.
        let faulty = report.diagnostics.iter().filter_map(|fault| fault.column.and(fault.file.as_ref()));
        let declared = report.spots.values().chain([&report.home]).map(|spot| &spot.file);
        let dictionaries = BTreeSet::from_iter(declared.chain(faulty)).into_iter();
        sources.chain(dictionaries.filter_map(|name| Some((name.clone(), self.of_path(name)?)))).collect()
    }

    /// A file may be gone by now. A batch of another table is traced to the file that it came from.
    fn of_source(&self, table: &Table, identity: &str) -> Option<String> {
        if identity.starts_with("file://") {
            return self.of_absolute(&Url::parse(identity).ok()?.to_file_path().ok()?);
        }
        let source = &table.plan().source;
        match (source.tables().next(), identity.split_once(':')) {
            (Some(_), Some((_, origin))) => {
                self.of_path(table.base().join(origin)).or_else(|| self.of_source(table, origin))
            }
            (Some(_), None) => None,
            _ if identity == "-"
                || identity.contains("://")
                || source.database.is_some()
                || identity == table.name() =>
            {
                None
            }
            _ => self.of_absolute(&table.base().join(identity)),
        }
    }

    fn of_absolute(&self, path: &Path) -> Option<String> {
        let Ok(inside) = path.strip_prefix(&self.root) else {
            return Url::from_file_path(path).ok().map(String::from);
        };
        let parts =
            inside.iter().map(|part| utf8_percent_encode(&part.to_string_lossy(), RESERVED).to_string());
        Some(parts.collect::<Vec<_>>().join("/"))
    }
}
