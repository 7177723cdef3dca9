//! Reads each file once, however many paths and tables lead to it, and gathers every fault.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_core::check::{self, Integrity, Located, Surroundings};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::SchemaKind;
use ingestia_core::document::Document;
use ingestia_core::plan::TableRef;
use ingestia_core::suggest::code;

use super::lake::{Lake, Loaded};
use super::roots::Roots;
use super::table::{Declared, Table};
use super::{LoadOptions, files};
use crate::paths::{self, Step};

pub(super) struct Loader<'a> {
    options: &'a LoadOptions,
    tables: Vec<(Declared, Arc<Roots>)>,
    seen: HashSet<PathBuf>,
    /// By the folder of their project file, or else of their dictionaries.
    roots: HashMap<PathBuf, Arc<Roots>>,
    integrity: BTreeMap<PathBuf, Shared>,
    found: Vec<Diagnostic>,
}

/// An integrity dictionary, and the tables that name it.
#[derive(Default)]
struct Shared {
    content: Option<Arc<Integrity>>,
    users: Vec<TableRef>,
}

impl<'a> Loader<'a> {
    pub fn new(options: &'a LoadOptions) -> Self {
        let (tables, seen, roots, integrity, found) = Default::default();
        Self { options, tables, seen, roots, integrity, found }
    }

    pub fn add(&mut self, path: &Path) {
        if !path.is_dir() {
            self.add_file(path, true);
            return;
        }
        let mut dictionaries = 0;
        for file in files::search(path, |_| true) {
            match file {
                Ok(file) => dictionaries += usize::from(self.add_file(&file, false)),
                Err(fault) => self.found.push(*fault),
            }
        }
        if dictionaries == 0 {
            let fault = Diagnostic::error(
                Code::NotFound,
                format!("{} holds no data dictionary", code(&path.display().to_string())),
            );
            let help = "a dictionary is a .yaml, .yml or .json file with the key `data_dictionary`; `ingestia init FILE` drafts one";
            self.found.push(fault.with_help(help));
        }
    }

    /// Whether the file is a data dictionary, or may be one. A file that was `named` must be one of ours.
    fn add_file(&mut self, path: &Path, named: bool) -> bool {
        self.try_file(path, named).map_err(|fault| self.found.push(*fault)).unwrap_or(true)
    }

    fn try_file(&mut self, path: &Path, named: bool) -> Step<bool> {
        let path = path.strip_prefix(".").unwrap_or(path);
        let name = path.display().to_string();
        let real = |path: &Path| {
            path.canonicalize().map_err(|error| Box::new(files::unreadable(path, &name, &error)))
        };
        let file = real(path)?;
        let folder = real(&Path::new(".").join(path).with_file_name(""))?;
        if files::is_project_file(path) {
            self.roots(&folder);
            return Ok(false);
        }
        if self.integrity.contains_key(&file) {
            return Ok(false);
        }
        if !self.seen.insert(file.clone()) {
            return Ok(true);
        }
        let document = files::read(path, &name)?;
        match SchemaKind::of(&document) {
            Some(SchemaKind::Integrity) => self.add_integrity(file, Ok(document)),
            None if !named => {
                let fault = Diagnostic::warning(
                    Code::NotADictionary,
                    "passed over, as it has no key `data_dictionary`",
                );
                self.found
                    .push(fault.with_help("add that key, or move the file out of this folder").in_file(name));
            }
            _ => {
                self.add_dictionary(document, path, folder);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn add_dictionary(&mut self, document: Document, path: &Path, folder: PathBuf) {
        let (roots, mut found) = (self.roots(&folder), Vec::new());
        let mut around = Around { loader: self, folder: &folder, integrity: None };
        if let Some(checked) = check::check(document, &mut around, &mut found) {
            if let Some(shared) = around.integrity.and_then(|file| self.integrity.get_mut(&file)) {
                shared.users.push(checked.plan.table.clone());
            }
            self.tables.push((Declared { checked, path: path.to_owned(), folder }, roots));
        }
        self.found.append(&mut found);
    }

    fn add_integrity(&mut self, file: PathBuf, document: Step<Document>) {
        let document = document.map_err(|fault| self.found.push(*fault)).ok();
        let content = document.and_then(|document| Integrity::read(document, &mut self.found)).map(Arc::new);
        self.integrity.insert(file, Shared { content, users: Vec::new() });
    }

    fn roots(&mut self, folder: &Path) -> Arc<Roots> {
        let file = Roots::project_file(folder);
        let home = file.as_deref().and_then(Path::parent).unwrap_or(folder).to_owned();
        let read = || Roots::read(folder, file.as_deref(), self.options, &mut self.found);
        Arc::clone(self.roots.entry(home).or_insert_with(read))
    }

    /// The tables in their order, and all that was found.
    pub fn finish(mut self) -> (Vec<Table>, Vec<Diagnostic>) {
        for Shared { content, users } in self.integrity.values() {
            content.iter().for_each(|integrity| integrity.check_tables(users, &mut self.found));
        }
        let located: Vec<_> = (self.tables.iter())
            .map(|(Declared { checked, .. }, roots)| Located {
                checked,
                folder: roots.likely_folder_of(&checked.address()),
            })
            .collect();
        let order = check::in_order(&located, &mut self.found);
        let (tables, found) = self.finish_apart();
        (order.into_iter().map(|index| tables[index].clone()).collect(), found)
    }

    /// The tables as they were found, not checked against each other.
    pub fn finish_apart(mut self) -> (Vec<Table>, Vec<Diagnostic>) {
        let addresses =
            self.tables.iter().map(|(declared, roots)| (declared.checked.address(), Arc::clone(roots)));
        let loaded: Arc<Loaded> = Arc::new(addresses.map(|entry| (entry.0.table.clone(), entry)).collect());
        let mut lakes = HashMap::new();
        let table = |(declared, roots): (Declared, Arc<Roots>)| {
            let lake =
                lakes.entry(roots.folder.clone()).or_insert_with(|| Lake::new(roots, Arc::clone(&loaded)));
            Table { declared: Arc::new(declared), lake: lake.clone() }
        };
        let tables: Vec<_> = self.tables.into_iter().map(table).collect();
        // A fault of a shared file is met once for each table that uses it.
        let mut told = HashSet::new();
        self.found.retain(|fault| told.insert(fault.to_string()));
        (tables, self.found)
    }
}

/// What one dictionary's check may ask for.
struct Around<'l, 'a> {
    loader: &'l mut Loader<'a>,
    folder: &'l Path,
    /// The integrity dictionary that it asked for.
    integrity: Option<PathBuf>,
}

impl Surroundings for Around<'_, '_> {
    fn integrity(&mut self, written: &str) -> Step<Option<Arc<Integrity>>> {
        let path = paths::resolve(written, self.folder)?;
        let file = path.canonicalize().map_err(|error| files::unreadable(&path, written, &error))?;
        if !self.loader.integrity.contains_key(&file) {
            let document = file.is_file().then(|| files::read(&file, &paths::shown(&path)));
            let is_table = |document: &Document| SchemaKind::of(document) == Some(SchemaKind::Dictionary);
            let Some(document) = document.filter(|document| !document.as_ref().is_ok_and(is_table)) else {
                let fault = Diagnostic::error(
                    Code::InvalidValue,
                    format!("{} is not an integrity dictionary", code(written)),
                );
                return Err(fault.with_help("name a file that has the key `integrity_dictionary`").into());
            };
            self.loader.add_integrity(file.clone(), document);
        }
        let content = self.loader.integrity.get(&file).and_then(|shared| shared.content.clone());
        self.integrity = Some(file);
        Ok(content)
    }

    fn tables_read(&self, query: &str) -> Result<Vec<TableRef>, Vec<Diagnostic>> {
        super::check_query::tables_read(query).map_err(|error| error.diagnostics().to_vec())
    }
}
