//! Loads dictionaries and collects their diagnostics. Each file is read once, however many paths and tables lead to it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ingestia_core::check::{self, CheckContext, Integrity, LocatedTable};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::SchemaKind;
use ingestia_core::document::Document;
use ingestia_core::plan::TableRef;
use ingestia_core::suggest::code;

use super::lake::{Lake, LoadedTables};
use super::roots::Roots;
use super::table::{LoadedDictionary, Table};
use super::{LoadOptions, files};
use crate::paths::{self, DiagnosticResult};

pub(super) struct Loader<'a> {
    options: &'a LoadOptions,
    tables: Vec<(LoadedDictionary, Arc<Roots>)>,
    seen: HashSet<PathBuf>,
    /// Keyed by the project file's folder, or else by the dictionaries' folder.
    roots: HashMap<PathBuf, Arc<Roots>>,
    integrity: BTreeMap<PathBuf, SharedIntegrity>,
    diagnostics: Vec<Diagnostic>,
}

/// An integrity dictionary, and the tables that name it.
#[derive(Default)]
struct SharedIntegrity {
    content: Option<Arc<Integrity>>,
    users: Vec<TableRef>,
}

impl<'a> Loader<'a> {
    pub fn new(options: &'a LoadOptions) -> Self {
        let (tables, seen, roots, integrity, diagnostics) = Default::default();
        Self { options, tables, seen, roots, integrity, diagnostics }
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
                Err(diagnostic) => self.diagnostics.push(*diagnostic),
            }
        }
        if dictionaries == 0 {
            let diagnostic = Diagnostic::error(
                Code::NotFound,
                format!("{} holds no data dictionary", code(&path.display().to_string())),
            );
            let help = "a dictionary is a .yaml, .yml or .json file with the key `data_dictionary`; `ingestia init FILE` drafts one";
            self.diagnostics.push(diagnostic.with_help(help));
        }
    }

    /// Loads a file, and returns whether it is or may be a data dictionary. A file that the user `named` must be an
    /// Ingestia file; any other may be skipped.
    fn add_file(&mut self, path: &Path, named: bool) -> bool {
        self.try_file(path, named).map_err(|diagnostic| self.diagnostics.push(*diagnostic)).unwrap_or(true)
    }

    fn try_file(&mut self, path: &Path, named: bool) -> DiagnosticResult<bool> {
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
                let diagnostic = Diagnostic::warning(
                    Code::NotADictionary,
                    "passed over, as it has no key `data_dictionary`",
                );
                self.diagnostics.push(
                    diagnostic.with_help("add that key, or move the file out of this folder").in_file(name),
                );
            }
            _ => {
                self.add_dictionary(document, path, folder);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn add_dictionary(&mut self, mut document: Document, path: &Path, folder: PathBuf) {
        let roots = self.roots(&folder);
        let inherited_keys =
            roots.defaults.apply(&mut document, folder.strip_prefix(&roots.folder).unwrap_or(&folder));
        let mut diagnostics = Vec::new();
        let mut context = LoaderContext { loader: self, folder: &folder, integrity: None };
        let checked = check::check(document, &mut context, &mut diagnostics);
        diagnostics.retain(|diagnostic| !roots.defaults.is_idle(diagnostic));
        if let Some(checked) = checked {
            if let Some(shared) = context.integrity.and_then(|file| self.integrity.get_mut(&file)) {
                shared.users.push(checked.plan.table.clone());
            }
            self.tables
                .push((LoadedDictionary { checked, path: path.to_owned(), folder, inherited_keys }, roots));
        }
        self.diagnostics.append(&mut diagnostics);
    }

    fn add_integrity(&mut self, file: PathBuf, document: DiagnosticResult<Document>) {
        let document = document.map_err(|diagnostic| self.diagnostics.push(*diagnostic)).ok();
        let content =
            document.and_then(|document| Integrity::read(document, &mut self.diagnostics)).map(Arc::new);
        self.integrity.insert(file, SharedIntegrity { content, users: Vec::new() });
    }

    fn roots(&mut self, folder: &Path) -> Arc<Roots> {
        let file = Roots::project_file(folder);
        let home = file.as_deref().and_then(Path::parent).unwrap_or(folder).to_owned();
        let read = || Roots::read(folder, file.as_deref(), self.options, &mut self.diagnostics);
        Arc::clone(self.roots.entry(home).or_insert_with(read))
    }

    /// Checks the tables against each other. Returns them in dependency order, with all diagnostics.
    pub fn finish(mut self) -> (Vec<Table>, Vec<Diagnostic>) {
        for SharedIntegrity { content, users } in self.integrity.values() {
            content.iter().for_each(|integrity| integrity.check_tables(users, &mut self.diagnostics));
        }
        let located: Vec<_> = (self.tables.iter())
            .map(|(LoadedDictionary { checked, .. }, roots)| LocatedTable {
                checked,
                folder: roots.likely_folder_of(&checked.address()),
            })
            .collect();
        let order = check::dependency_order(&located, &mut self.diagnostics);
        let (tables, diagnostics) = self.finish_separately();
        (order.into_iter().map(|index| tables[index].clone()).collect(), diagnostics)
    }

    /// Returns the tables in the order in which they were found, without checking them against each other.
    pub fn finish_separately(mut self) -> (Vec<Table>, Vec<Diagnostic>) {
        let addresses =
            self.tables.iter().map(|(declared, roots)| (declared.checked.address(), Arc::clone(roots)));
        let loaded: Arc<LoadedTables> =
            Arc::new(addresses.map(|entry| (entry.0.table.clone(), entry)).collect());
        let mut lakes = HashMap::new();
        let table = |(declared, roots): (LoadedDictionary, Arc<Roots>)| {
            let lake =
                lakes.entry(roots.folder.clone()).or_insert_with(|| Lake::new(roots, Arc::clone(&loaded)));
            Table { declared: Arc::new(declared), lake: lake.clone() }
        };
        let tables: Vec<_> = self.tables.into_iter().map(table).collect();
        // An error in a shared file is found once for each table that uses the file, so deduplicate.
        let mut reported = HashSet::new();
        self.diagnostics.retain(|diagnostic| reported.insert(diagnostic.to_string()));
        (tables, self.diagnostics)
    }
}

/// The `CheckContext` for one dictionary on disk.
struct LoaderContext<'l, 'a> {
    loader: &'l mut Loader<'a>,
    folder: &'l Path,
    /// The integrity dictionary that the check requested.
    integrity: Option<PathBuf>,
}

impl CheckContext for LoaderContext<'_, '_> {
    fn integrity(&mut self, written: &str) -> DiagnosticResult<Option<Arc<Integrity>>> {
        let path = paths::resolve(written, self.folder)?;
        let file = path.canonicalize().map_err(|error| files::unreadable(&path, written, &error))?;
        if !self.loader.integrity.contains_key(&file) {
            let document = file.is_file().then(|| files::read(&file, &paths::display_name(&path)));
            let is_table = |document: &Document| SchemaKind::of(document) == Some(SchemaKind::Dictionary);
            let Some(document) = document.filter(|document| !document.as_ref().is_ok_and(is_table)) else {
                let diagnostic = Diagnostic::error(
                    Code::InvalidValue,
                    format!("{} is not an integrity dictionary", code(written)),
                );
                return Err(diagnostic
                    .with_help("name a file that has the key `integrity_dictionary`")
                    .into());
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
