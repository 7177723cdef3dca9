//! Resolves table names to folders in the lake.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::check::Address;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Container, TableRef};
use ingestia_core::suggest::{code, list};
use ingestia_storage::location::Location;
use walkdir::DirEntry;

use super::roots::Roots;
use super::stored::{is_table, tables_below};
use super::{LoadOptions, files};
use crate::paths::{self, DiagnosticResult};
use crate::settings::Settings;

/// Limits the search for dictionaries when no project file marks the top, since the folder could be a whole disk.
const DEPTH_WITHOUT_PROJECT: usize = 2;

/// The tables that were loaded together, each with the roots of its own project.
pub(super) type LoadedTables = BTreeMap<TableRef, (Address, Arc<Roots>)>;

/// For each table in the project, loaded or not, the address and path of every dictionary that declares it.
type DictionaryIndex = BTreeMap<TableRef, Vec<(Address, PathBuf)>>;

/// The stored tables that a project's names refer to.
#[derive(Debug, Clone)]
pub struct Lake {
    roots: Arc<Roots>,
    loaded: Arc<LoadedTables>,
    /// Filled lazily, when a name is not among the loaded tables.
    others: Arc<OnceLock<DictionaryIndex>>,
    /// On an executor, the locations that the driver resolved. If there are any, no search is made.
    pub(super) given: Arc<BTreeMap<TableRef, Location>>,
}

impl Lake {
    /// Opens the lake of the nearest project file at or above `folder`, unless `options` or `INGESTIA_LAKE` name
    /// another. The lake itself is not touched yet.
    pub fn open(folder: &Path, options: &LoadOptions) -> Result<Self> {
        let unreadable =
            |error| Error::usage(files::unreadable(folder, &folder.display().to_string(), &error));
        let folder = folder.canonicalize().map_err(unreadable)?;
        let mut diagnostics = Vec::new();
        let roots = Roots::read(&folder, Roots::project_file(&folder).as_deref(), options, &mut diagnostics);
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Error::new(ErrorKind::Usage, diagnostics));
        }
        Ok(Self::new(roots, Arc::default()))
    }

    pub(super) fn new(roots: Arc<Roots>, loaded: Arc<LoadedTables>) -> Self {
        Self { roots, loaded, others: Arc::default(), given: Arc::default() }
    }

    pub(super) fn roots(&self) -> &Roots {
        &self.roots
    }

    /// The folder where a table is, or would be. A quarantine table lies beside its target.
    #[doc(hidden)]
    pub fn locate(&self, table: &TableRef) -> Result<Location> {
        if !self.given.is_empty() {
            return self
                .given
                .get(table)
                .cloned()
                .ok_or_else(|| Error::internal(format!("{table} was not sent")));
        }
        if let Some(folder) = self.declared(table)? {
            return Ok(folder);
        }
        if let Some(target) = table.quarantined()
            && let Some(folder) = self.declared(&target)?
        {
            return Ok(folder.quarantine());
        }
        let roots = self.all_roots();
        // With only one root there is no choice, so skip the request to the store.
        for folder in roots.iter().map(|root| root.join(table.parts())) {
            if roots.len() == 1 || is_table(&folder)? {
                return Ok(folder);
            }
        }
        Ok(self.roots.root(None)?.join(table.parts()))
    }

    /// Returns the root for files that belong to no single table.
    #[doc(hidden)]
    pub fn home(&self) -> Result<Location> {
        Ok(self.roots.home()?)
    }

    /// Returns the project file's folder, if there is a project file.
    #[doc(hidden)]
    pub fn project_folder(&self) -> Option<&Path> {
        self.roots.has_project_file.then_some(&self.roots.folder)
    }

    #[doc(hidden)]
    pub fn settings(&self) -> &Settings {
        &self.roots.settings
    }

    /// Returns every root that can be resolved now, the default one first.
    #[doc(hidden)]
    pub fn all_roots(&self) -> Vec<Location> {
        let containers =
            [None, Some(Container::Raw), Some(Container::Transformation), Some(Container::Serving)];
        let mut roots = Vec::new();
        for root in containers.into_iter().filter_map(|container| self.roots.root(container).ok()) {
            roots.extend(Some(root).filter(|root| !roots.contains(root)));
        }
        roots
    }

    /// The folder that the table's own dictionary gives it, if there is one.
    fn declared(&self, table: &TableRef) -> DiagnosticResult<Option<Location>> {
        if let Some((address, roots)) = self.loaded.get(table) {
            return roots.folder_of(address).map(Some);
        }
        let mut folders = BTreeMap::new();
        for (address, dictionary) in self.others().get(table).into_iter().flatten() {
            folders.insert(self.roots.folder_of(address)?, dictionary);
        }
        if folders.len() > 1 {
            let files = list(folders.values().map(|path| code(&paths::display_name(path))), "and");
            let message = format!("{files} put the table {} in different folders", code(&table.to_string()));
            return Err(Diagnostic::error(Code::DuplicateTable, message)
                .with_help("remove or rename all but one")
                .into());
        }
        Ok(folders.into_keys().next())
    }

    /// Scans the project for dictionaries. One with errors still counts, as its table may have been written before they
    /// were introduced.
    fn others(&self) -> &DictionaryIndex {
        self.others.get_or_init(|| {
            let ours = |folder: &DirEntry| {
                let near = self.roots.has_project_file || folder.depth() <= DEPTH_WITHOUT_PROJECT;
                near && files::project_file_in(folder.path()).is_none()
            };
            let mut others = DictionaryIndex::new();
            for path in files::search(&self.roots.folder, ours).flatten() {
                if let Some(address) = files::read(&path, "").ok().as_ref().and_then(Address::of) {
                    others.entry(address.table.clone()).or_default().push((address, path));
                }
            }
            others
        })
    }

    /// The project's dictionaries, with the table that each declares.
    #[doc(hidden)]
    pub fn dictionaries(&self) -> impl Iterator<Item = (&TableRef, &Path)> {
        self.others().iter().flat_map(|(table, all)| all.iter().map(move |(_, path)| (table, path.as_path())))
    }

    /// The tables that exist, quarantine tables too, with their folders and in the order of their names.
    #[doc(hidden)]
    pub fn tables(&self) -> Result<Vec<(TableRef, Location)>> {
        if !self.given.is_empty() {
            return Ok(Vec::from_iter(BTreeMap::clone(&self.given)));
        }
        let roots = self.all_roots();
        if roots.is_empty() {
            self.roots.root(None)?;
        }
        let mut stored = BTreeMap::new();
        for root in &roots {
            for path in tables_below(root, 3)? {
                let parts: Vec<_> = path.split('/').collect();
                stored.insert(
                    root.join(parts.iter().copied()),
                    TableRef::from_parts(&parts).filter(|_| parts.len() == 3),
                );
            }
        }
        let mut declared = BTreeMap::new();
        for table in self.loaded.keys().chain(self.others().keys()) {
            let Ok(Some(folder)) = self.declared(table) else { continue };
            declared.entry(table.quarantine()).or_insert_with(|| folder.quarantine());
            declared.insert(table.clone(), folder);
        }
        let claimed: BTreeSet<_> = declared.values().collect();
        let undeclared = stored.iter().filter(|(folder, _)| !claimed.contains(folder));
        let undeclared = undeclared.filter_map(|(folder, table)| Some((table.clone()?, folder.clone())));
        let mut tables: BTreeMap<_, _> =
            undeclared.rev().filter(|(table, _)| !declared.contains_key(table)).collect();
        for (table, folder) in &declared {
            // A table in its default folder would have been found by the listing above.
            let is_usual = roots.iter().any(|root| root.join(table.parts()) == *folder);
            if stored.contains_key(folder) || (!is_usual && is_table(folder)?) {
                tables.insert(table.clone(), folder.clone());
            }
        }
        Ok(tables.into_iter().collect())
    }
}
