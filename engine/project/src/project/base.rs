//! Loads a project's dictionaries from another checkout, for `plan --base`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, Result};
use ingestia_common::util;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::suggest::code;

use super::table::Table;
use super::{Project, files, load_separately};
use crate::paths;

/// The checkout that a project is compared with.
pub struct Base {
    /// Each table with its declared location.
    tables: Vec<(Table, String)>,
    /// The number of leading entries of `tables` that lie under the project's paths.
    in_scope: usize,
    /// Why some dictionaries could not be read.
    pub diagnostics: Vec<Diagnostic>,
    /// The local folder that corresponds to `there`, the base's folder.
    here: PathBuf,
    there: PathBuf,
    /// Whether the base has the project's paths. If not, it may be the folder of dictionaries itself.
    is_aligned: bool,
}

impl Base {
    /// `folder` is another checkout, or its folder of dictionaries.
    pub fn open(project: &Project, folder: &Path) -> Result<Self> {
        if let Err(error) = folder.read_dir() {
            let message =
                format!("the base {} is not a readable folder: {error}", code(&util::slashed(folder)));
            let help =
                "--base takes another checkout of the project, such as one that `git worktree add` makes";
            return Err(Error::usage(Diagnostic::error(Code::NoBase, message).with_help(help)));
        }
        let here = counterpart(project, folder)?;
        let named = project.paths.iter().filter_map(|path| Some(folder.join(below(path, &here)?)));
        let named: Vec<_> = named.filter(|path| path.exists()).collect();
        let mut base = Self {
            tables: Vec::new(),
            in_scope: 0,
            diagnostics: Vec::new(),
            there: real(folder),
            here,
            is_aligned: !named.is_empty(),
        };
        base.add(&named);
        base.in_scope = base.tables.len();
        let is_new = |table: &Table| base.find(table).is_none();
        if !base.is_aligned || project.tables.iter().any(is_new) {
            base.add_moved(project, folder);
        }
        Ok(base)
    }

    fn add(&mut self, paths: &[PathBuf]) {
        let (tables, diagnostics) = load_separately(paths);
        let tables = super::sensitivity::inherit(&tables);
        self.tables.extend(tables.iter().map(|table| (table.clone(), table.declared_location())));
        // Ignore "no dictionary in this folder", the only `NotFound` error that has no file.
        self.diagnostics.extend(
            diagnostics
                .into_iter()
                .filter(|diagnostic| diagnostic.file.is_some() || !diagnostic.is(Code::NotFound)),
        );
    }

    /// Adds the base's other dictionaries whose paths no longer exist in this checkout, since they may have moved.
    fn add_moved(&mut self, project: &Project, folder: &Path) {
        let known: HashSet<_> = self.tables.iter().map(|(table, _)| real(table.dictionary())).collect();
        let is_gone = |file: &PathBuf| {
            !known.contains(&real(file))
                && below(file, &self.there).is_some_and(|path| !self.here.join(path).exists())
        };
        let gone: Vec<_> = files::search(folder, |_| true).flatten().filter(is_gone).collect();
        let earlier = self.diagnostics.len();
        self.add(&gone);
        // Most of those files are unrelated, so keep only the errors that concern the project's tables.
        let mut diagnostics = self.diagnostics.split_off(earlier);
        diagnostics.retain(|diagnostic| project.tables.iter().any(|table| self.concerns(diagnostic, table)));
        self.diagnostics.extend(diagnostics);
        if !self.is_aligned && project.paths.iter().any(|path| path.is_dir()) {
            self.in_scope = self.tables.len();
        }
    }

    /// Finds the base's table with the same name, or else with the same location.
    pub fn find(&self, table: &Table) -> Option<&Table> {
        let location = table.declared_location();
        let named = self.tables.iter().find(|(known, _)| known.plan().table == table.plan().table);
        named.or_else(|| self.tables.iter().find(|(_, known)| *known == location)).map(|(known, _)| known)
    }

    /// Returns the base's tables that lie under the project's paths.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables[..self.in_scope].iter().map(|(table, _)| table)
    }

    /// Whether the base seems to have a dictionary for this table, but one with errors.
    pub fn is_broken(&self, table: &Table) -> bool {
        self.diagnostics.iter().any(|diagnostic| self.concerns(diagnostic, table))
    }

    fn concerns(&self, diagnostic: &Diagnostic, table: &Table) -> bool {
        let file = diagnostic.file.as_ref().and_then(|file| below(Path::new(file), &self.there));
        diagnostic.table == Some(table.name()) || file.is_some_and(|file| self.is_same_file(&file, table))
    }

    /// The paths of a dictionary in the base and here, if they differ.
    pub fn moved(&self, old: &Table, new: &Table) -> Option<[String; 2]> {
        let paths = [below(old.dictionary(), &self.there)?, below(new.dictionary(), &self.here)?];
        (!self.is_same_file(&paths[0], new)).then(|| paths.map(|path| util::slashed(&path)))
    }

    fn is_same_file(&self, in_base: &Path, table: &Table) -> bool {
        let ours = real(table.dictionary());
        ours == self.here.join(in_base) || (!self.is_aligned && ours.ends_with(in_base))
    }
}

/// Returns the local folder that corresponds to `base`: the project's folder if both have a project file, and otherwise
/// the working folder.
fn counterpart(project: &Project, base: &Path) -> Result<PathBuf> {
    let mut roots = project.tables.iter().map(|table| table.lake.roots());
    match roots.find(|roots| roots.has_project_file && files::project_file_in(base).is_some()) {
        Some(roots) => Ok(roots.folder.clone()),
        None => Ok(real(&paths::working_folder().map_err(|diagnostic| Error::usage(*diagnostic))?)),
    }
}

/// Makes a path absolute and resolves its symlinks, except when the file itself is one.
fn real(path: &Path) -> PathBuf {
    let in_real_folder =
        || Some(Path::new(".").join(path.parent()?).canonicalize().ok()?.join(path.file_name()?));
    let real = if path.is_dir() { path.canonicalize().ok() } else { in_real_folder() };
    real.unwrap_or_else(|| path.to_owned())
}

fn below(path: &Path, folder: &Path) -> Option<PathBuf> {
    real(path).strip_prefix(folder).ok().map(Path::to_owned)
}
