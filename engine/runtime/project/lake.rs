//! Where each table of a lake lives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ingestia_core::check::Address;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::plan::{Container, QUARANTINE_SUFFIX, TableRef};
use ingestia_core::suggest::{code, list};
use walkdir::{DirEntry, WalkDir};

use super::roots::Roots;
use super::{LoadOptions, Step, files, paths};
use crate::error::{Error, ErrorKind, Result};

/// With no project file to mark its top, a folder could be a whole disk.
const DEPTH_WITHOUT_PROJECT: usize = 2;

/// The tables that were loaded together, each with the roots of its own project.
pub(super) type Loaded = BTreeMap<TableRef, (Address, Arc<Roots>)>;

/// What the project's dictionaries say of each table, loaded or not, and the path of each that does.
type Others = BTreeMap<TableRef, Vec<(Address, PathBuf)>>;

/// The stored tables that a project's names refer to.
#[derive(Debug, Clone)]
pub struct Lake {
    roots: Arc<Roots>,
    loaded: Arc<Loaded>,
    /// Searched for only when a name needs it.
    others: Arc<OnceLock<Others>>,
}

impl Lake {
    /// The lake that the nearest project file at or above `folder` gives, unless `options` or
    /// `INGESTIA_LAKE` name another. The lake itself is not touched yet.
    pub fn open(folder: &Path, options: &LoadOptions) -> Result<Self> {
        let unreadable =
            |error| Error::usage(files::unreadable(folder, &folder.display().to_string(), &error));
        let (folder, mut found) = (folder.canonicalize().map_err(unreadable)?, Vec::new());
        let roots = Roots::read(&folder, Roots::project_file(&folder).as_deref(), options, &mut found);
        if found.iter().any(Diagnostic::is_error) {
            return Err(Error::new(ErrorKind::Usage, found));
        }
        Ok(Self::new(roots, Arc::default()))
    }

    pub(super) fn new(roots: Arc<Roots>, loaded: Arc<Loaded>) -> Self {
        Self { roots, loaded, others: Arc::default() }
    }

    pub(super) fn roots(&self) -> &Roots {
        &self.roots
    }

    /// The folder where a table is, or would be. A quarantine table lies beside its target.
    pub(crate) fn locate(&self, table: &TableRef) -> Result<PathBuf> {
        self.find(table).map_err(|fault| Error::usage(*fault))
    }

    fn find(&self, table: &TableRef) -> Step<PathBuf> {
        if let Some(folder) = self.declared(table)? {
            return Ok(folder);
        }
        if let Some(target) = table.quarantined()
            && let Some(folder) = self.declared(&target)?
        {
            return Ok(quarantine_of(folder));
        }
        let below = |root: PathBuf| root.join(PathBuf::from_iter(table.parts()));
        match self.all_roots().map(below).find(|folder| files::is_delta_table(folder)) {
            Some(folder) => Ok(folder),
            None => self.roots.root(None).map(below),
        }
    }

    /// Every root that can be used now, the general one first.
    fn all_roots(&self) -> impl Iterator<Item = PathBuf> {
        let containers =
            [None, Some(Container::Raw), Some(Container::Transformation), Some(Container::Serving)];
        containers.into_iter().filter_map(|container| self.roots.root(container).ok())
    }

    /// The folder that the table's own dictionary gives it, if there is one.
    fn declared(&self, table: &TableRef) -> Step<Option<PathBuf>> {
        if let Some((address, roots)) = self.loaded.get(table) {
            return roots.folder_of(address).map(Some);
        }
        let mut folders = BTreeMap::new();
        for (address, dictionary) in self.others().get(table).into_iter().flatten() {
            folders.insert(self.roots.folder_of(address)?, dictionary);
        }
        if folders.len() > 1 {
            let files = list(folders.values().map(|path| code(&paths::shown(path))), "and");
            let message = format!("{files} put the table {} in different folders", code(&table.to_string()));
            return Err(Diagnostic::error("duplicate_table", message)
                .with_help("remove or rename all but one")
                .into());
        }
        Ok(folders.into_keys().next())
    }

    /// A dictionary with faults still counts, as its table may have been written before they came in.
    fn others(&self) -> &Others {
        self.others.get_or_init(|| {
            let ours = |folder: &DirEntry| {
                let near = self.roots.has_project_file || folder.depth() <= DEPTH_WITHOUT_PROJECT;
                near && files::project_file_in(folder.path()).is_none()
            };
            let mut others = Others::new();
            for path in files::search(&self.roots.folder, ours).flatten() {
                if let Some(address) = files::read(&path, "").ok().as_ref().and_then(Address::of) {
                    others.entry(address.table.clone()).or_default().push((address, path));
                }
            }
            others
        })
    }

    /// The project's dictionaries, with the table that each declares.
    pub(crate) fn dictionaries(&self) -> impl Iterator<Item = (&TableRef, &Path)> {
        self.others().iter().flat_map(|(table, all)| all.iter().map(move |(_, path)| (table, path.as_path())))
    }

    /// The tables that exist, quarantine tables too, with their folders and in the order of their names.
    pub(crate) fn tables(&self) -> Result<Vec<(TableRef, PathBuf)>> {
        let roots: BTreeSet<_> = self.all_roots().collect();
        if roots.is_empty() {
            self.roots.root(None).map_err(|fault| Error::usage(*fault))?;
        }
        let mut tables = BTreeMap::new();
        for table in self.loaded.keys().chain(self.others().keys()) {
            let Ok(Some(folder)) = self.declared(table) else { continue };
            tables.entry(table.quarantine()).or_insert_with(|| quarantine_of(folder.clone()));
            tables.insert(table.clone(), folder);
        }
        let claimed: BTreeSet<_> = tables.values().cloned().collect();
        for (table, folder) in
            roots.iter().flat_map(|root| stored_below(root)).filter(|found| !claimed.contains(&found.1))
        {
            tables.entry(table).or_insert(folder);
        }
        Ok(tables.into_iter().filter(|(_, folder)| files::is_delta_table(folder)).collect())
    }
}

fn quarantine_of(mut folder: PathBuf) -> PathBuf {
    folder.as_mut_os_string().push(QUARANTINE_SUFFIX);
    folder
}

/// The tables at `<root>/<catalog>/<schema>/<name>`.
fn stored_below(root: &Path) -> impl Iterator<Item = (TableRef, PathBuf)> {
    let folders = WalkDir::new(root).follow_links(true).min_depth(3).max_depth(3).into_iter().flatten();
    folders.filter(|entry| files::is_delta_table(entry.path())).filter_map(move |entry| {
        let parts: Option<Vec<_>> =
            entry.path().strip_prefix(root).ok()?.iter().map(|part| part.to_str()).collect();
        Some((TableRef::from_parts(&parts?)?, entry.into_path()))
    })
}
