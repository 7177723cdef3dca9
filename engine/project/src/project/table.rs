//! A checked dictionary, and the locations that it resolves to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::check::CheckedDictionary;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::document::Place;
use ingestia_core::plan::{Inherited, Plan, TableRef};
use ingestia_storage::location::Location;

use super::lake::Lake;
use super::stored::is_table;
use crate::connection::{Address, Connection, Url};

/// One table of a [`Project`](super::Project). It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Table {
    pub(super) declared: Arc<LoadedDictionary>,
    pub(super) lake: Lake,
}

/// A checked dictionary and the file that it came from.
#[derive(Debug, Clone)]
pub(super) struct LoadedDictionary {
    pub checked: CheckedDictionary,
    /// The dictionary's path, as it was given or found.
    pub path: PathBuf,
    /// The dictionary's folder: absolute, with symlinks resolved.
    pub folder: PathBuf,
    pub inherited_keys: Vec<String>,
}

impl Table {
    /// The table's name, as `catalog.schema.name`.
    pub fn name(&self) -> String {
        self.plan().table.to_string()
    }

    /// The file that declares it.
    pub fn dictionary(&self) -> &Path {
        &self.declared.path
    }

    /// Whether its profile names a cluster, on which its loads then run.
    pub fn has_cluster(&self) -> bool {
        !matches!(self.lake.settings().cluster(), Ok(None))
    }

    #[doc(hidden)]
    pub fn checked(&self) -> &CheckedDictionary {
        &self.declared.checked
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Arc<Plan> {
        &self.checked().plan
    }

    /// Returns a copy with these inherited sensitivity marks added.
    #[doc(hidden)]
    pub fn inheriting(&self, marks: &Inherited) -> Self {
        if *marks == Inherited::default() {
            return self.clone();
        }
        let declared = LoadedDictionary {
            checked: self.declared.checked.inheriting(marks),
            ..LoadedDictionary::clone(&self.declared)
        };
        Self { declared: Arc::new(declared), lake: self.lake.clone() }
    }

    /// The keys that the dictionary takes from the project file's `defaults`.
    #[doc(hidden)]
    pub fn inherited_keys(&self) -> &[String] {
        &self.declared.inherited_keys
    }

    /// Whether the table was rebuilt from a `TableSpec`, which already carries its locations and marks.
    #[doc(hidden)]
    pub fn is_sent(&self) -> bool {
        !self.lake.given.is_empty()
    }

    /// The lake as this table sees it.
    #[doc(hidden)]
    pub fn lake(&self) -> &Lake {
        &self.lake
    }

    /// The table's folder, absolute.
    #[doc(hidden)]
    pub fn location(&self) -> Result<Location> {
        let checked = &self.declared.checked;
        if let Some(given) = self.lake.given.get(&checked.plan.table) {
            return Ok(given.clone());
        }
        let folder = self.lake.roots().folder_of(&checked.address());
        folder.map_err(|diagnostic| match self.lake.roots().root(checked.plan.container) {
            Ok(_) => self.refuse(*diagnostic, &checked.places.location),
            Err(_) => Error::usage(*diagnostic),
        })
    }

    /// The table's folder as it is written, the same in any checkout.
    #[doc(hidden)]
    pub fn declared_location(&self) -> String {
        self.lake.roots().declared_folder_of(&self.checked().address())
    }

    /// The absolute folder that the identities of source files are relative to.
    #[doc(hidden)]
    pub fn base(&self) -> &Path {
        &self.lake.roots().folder
    }

    /// The dictionary's folder: absolute, with symlinks resolved.
    #[doc(hidden)]
    pub fn folder(&self) -> &Path {
        &self.declared.folder
    }

    /// `source.path`, absolute and with `${NAME}` expanded. It may be a glob.
    #[doc(hidden)]
    pub fn source_location(&self) -> Result<Option<Location>> {
        let path = self
            .plan()
            .source
            .path
            .as_ref()
            .map(|written| self.lake.settings().locate(written, &self.declared.folder));
        path.transpose().map_err(|diagnostic| self.refuse(*diagnostic, &self.declared.checked.places.source))
    }

    /// The source's database, if it has one. This needs no password.
    #[doc(hidden)]
    pub fn database_address(&self) -> Result<Option<Address>> {
        self.database(Url::address)
    }

    #[doc(hidden)]
    pub fn connection(&self) -> Result<Option<Connection>> {
        self.database(Url::connection)
    }

    fn database<T>(&self, read: impl Fn(&Url) -> Result<T>) -> Result<Option<T>> {
        let Some(written) = &self.checked().connection else { return Ok(None) };
        let url = Url::find(&written.0, &self.declared.folder, self.lake.settings());
        url.and_then(|url| read(&url)).map(Some).map_err(|error| self.blame_source(error))
    }

    /// The folder of another table, whether or not its dictionary was loaded with this one.
    #[doc(hidden)]
    pub fn locate(&self, table: &TableRef) -> Result<Location> {
        self.lake().locate(table)
    }

    /// Like [`Self::locate`], but ignores letter case if the source is a query.
    #[doc(hidden)]
    pub fn locate_in_any_case(&self, table: &TableRef) -> Result<Location> {
        let folder = self.locate(table)?;
        if self.plan().source.query.is_none() || is_table(&folder)? {
            return Ok(folder);
        }
        let alike = self.lake().tables()?.into_iter().find(|(known, _)| known.matches(table));
        Ok(alike.map_or(folder, |(_, folder)| folder))
    }

    /// Points a usage error at the dictionary's `source`. Other errors are returned unchanged.
    #[doc(hidden)]
    pub fn blame_source(&self, error: Error) -> Error {
        match (error.kind(), error.diagnostics()) {
            (ErrorKind::Usage, [diagnostic]) => {
                self.refuse(diagnostic.clone(), &self.declared.checked.places.source)
            }
            _ => error,
        }
    }

    fn refuse(&self, diagnostic: Diagnostic, place: &Place) -> Error {
        let mut diagnostic = place.locate(diagnostic);
        diagnostic.table = Some(self.name());
        Error::usage(diagnostic)
    }
}
