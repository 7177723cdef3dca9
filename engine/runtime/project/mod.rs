//! Dictionaries on disk become checked tables, each knowing where it and its neighbours live.

mod base;
mod files;
mod imagined;
mod lake;
mod loader;
mod neighbours;
mod paths;
mod roots;
mod sent;
mod settings;
mod stored;
mod table;

use std::path::{Path, PathBuf};

use ingestia_core::diagnostic::Diagnostic;

pub(crate) use self::base::Base;
pub(crate) use self::files::search;
pub use self::lake::Lake;
use self::loader::Loader;
pub(crate) use self::neighbours::neighbours;
pub(crate) use self::paths::{normal, resolve, slashed, written_from};
pub(crate) use self::sent::SentTable;
pub(crate) use self::settings::Settings;
pub(crate) use self::stored::tables_below;
pub use self::table::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::lake::Storage;
use crate::{privacy, query};

/// Which lake to use. Start from `LoadOptions::default()` and set the fields that you need.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The lake's URL, or its folder relative to the working folder. It replaces every other root.
    pub lake: Option<String>,
    /// A profile of the project file. Its roots come before `INGESTIA_LAKE` and the project's own.
    pub profile: Option<String>,
}

/// Dictionaries that have been checked, alone and together.
#[derive(Debug, Clone)]
pub struct Project {
    tables: Vec<Table>,
    warnings: Vec<Diagnostic>,
    /// As they were given.
    paths: Vec<PathBuf>,
}

impl Project {
    /// Reads and checks dictionaries. Each path is one, or a folder that is searched to any depth.
    ///
    /// No lake, source or credential is touched. If anything is wrong, the error is of kind
    /// [`ErrorKind::Usage`] and holds every fault that was found.
    pub fn load(paths: &[impl AsRef<Path>], options: &LoadOptions) -> Result<Self> {
        let mut loader = Loader::new(options);
        paths.iter().for_each(|path| loader.add(path.as_ref()));
        let (tables, mut diagnostics) = loader.finish();
        let tables = privacy::inherit(&tables);
        diagnostics.extend(tables.iter().flat_map(|table| table.checked().exposures()));
        let faults = tables.iter().filter_map(|table| query::check_source(table, &tables).err());
        diagnostics.extend(faults.flat_map(|error| error.diagnostics().to_vec()));
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Error::new(ErrorKind::Usage, diagnostics));
        }
        let paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Ok(Self { tables, warnings: diagnostics, paths })
    }

    /// The tables in the order in which they run: each after those that it refers to, and else by name.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// The same project, with the marks that only the lake holds. A table that cannot be opened adds none.
    pub(crate) async fn with_stored_marks(&self) -> Self {
        let mut project = self.clone();
        for table in &mut project.tables {
            if let Ok(marked) = privacy::with_stored_marks(table, &Storage::real()).await {
                *table = marked;
            }
        }
        project
    }

    /// As they were given.
    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// What is allowed but probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

/// The sound dictionaries at some paths, each taken alone, and the faults of the others.
pub(crate) fn survey(paths: &[impl AsRef<Path>]) -> (Vec<Table>, Vec<Diagnostic>) {
    let options = LoadOptions::default();
    let mut loader = Loader::new(&options);
    paths.iter().for_each(|path| loader.add(path.as_ref()));
    let (tables, mut found) = loader.finish_apart();
    found.retain(Diagnostic::is_error);
    (tables, found)
}

/// A step that can fail with one diagnostic, which its caller may still give a place.
type Step<T> = std::result::Result<T, Box<Diagnostic>>;

#[cfg(test)]
mod tests;
