//! File URIs for code scanning: relative to the repository root, or else to the working folder.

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

    /// Returns the URI of a path as a diagnostic names it, or `None` if there is no such file.
    pub fn of_path(&self, path: impl AsRef<Path>) -> Option<String> {
        self.of_absolute(&path.as_ref().canonicalize().ok().filter(|path| path.is_file())?)
    }

    /// Returns the URI of every dictionary and source file that a table's report refers to.
    pub fn of_table(&self, table: &Table, report: &TableReport) -> BTreeMap<String, String> {
        let diagnosed =
            || report.outcome.diagnostics.iter().filter_map(|diagnostic| diagnostic.file.as_ref());
        let sampled = report.outcome.rules.iter().flat_map(|rule| &rule.samples).map(|sample| &sample.file);
        let sources = BTreeSet::from_iter(diagnosed().chain(sampled)).into_iter();
        let sources =
            sources.filter_map(|identity| Some((identity.clone(), self.of_source(table, identity)?)));
        // Only diagnostics about a dictionary have a column number.
        let with_errors = report
            .outcome
            .diagnostics
            .iter()
            .filter_map(|diagnostic| diagnostic.column.and(diagnostic.file.as_ref()));
        let declared = report.spots.values().chain([&report.home]).map(|position| &position.file);
        let dictionaries = BTreeSet::from_iter(declared.chain(with_errors)).into_iter();
        sources.chain(dictionaries.filter_map(|name| Some((name.clone(), self.of_path(name)?)))).collect()
    }

    /// Returns the URI of a source file, which may no longer exist. Rows loaded from an upstream table are traced to
    /// their original file.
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
