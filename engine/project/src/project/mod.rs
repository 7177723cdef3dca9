//! Loads dictionaries from disk as checked tables.
//!
//! [`Project::load`] finds the files, checks them alone and together, and propagates sensitivity between them. Each
//! resulting [`Table`] has its plan and a [`Lake`], which resolves table names to folders.

mod base;
mod check_query;
mod files;
mod in_memory;
mod lake;
mod loader;
mod neighbours;
mod roots;
mod sensitivity;
mod spec;
mod stored;
mod table;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_table::delta::Storage;

pub use self::base::Base;
pub use self::files::search;
pub use self::lake::Lake;
use self::loader::Loader;
pub use self::neighbours::neighbours;
pub use self::sensitivity::{delta_marks, marks_in_lake, with_stored_marks};
pub use self::spec::TableSpec;
pub use self::stored::tables_below;
pub use self::table::Table;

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
    /// The paths that were passed to `load`.
    paths: Vec<PathBuf>,
}

impl Project {
    /// Reads and checks dictionaries. Each path is a dictionary, or a folder that is searched recursively.
    ///
    /// No lake, source or credential is touched. If anything is wrong, the error is of kind
    /// [`ErrorKind::Usage`] and holds every diagnostic that was found.
    pub fn load(paths: &[impl AsRef<Path>], options: &LoadOptions) -> Result<Self> {
        let mut loader = Loader::new(options);
        paths.iter().for_each(|path| loader.add(path.as_ref()));
        let (tables, mut diagnostics) = loader.finish();
        let tables = sensitivity::inherit(&tables);
        diagnostics.extend(tables.iter().flat_map(|table| table.checked().exposures()));
        let errors = tables.iter().filter_map(|table| check_query::check_source(table, &tables).err());
        diagnostics.extend(errors.flat_map(|error| error.diagnostics().to_vec()));
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Error::new(ErrorKind::Usage, diagnostics));
        }
        let paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Ok(Self { tables, warnings: diagnostics, paths })
    }

    /// The tables in the order in which they run: each after its dependencies, and otherwise by name.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// Returns the project with the sensitivity marks that are stored only in the lake. A table that cannot be opened
    /// adds none.
    #[doc(hidden)]
    pub async fn with_stored_marks(&self) -> Self {
        let mut project = self.clone();
        for table in &mut project.tables {
            if let Ok(marked) = sensitivity::with_stored_marks(table, &Storage::real()).await {
                *table = marked;
            }
        }
        project
    }

    /// The paths that were passed to `load`.
    #[doc(hidden)]
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Warnings about settings that are valid but probably unintended.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

/// Loads the dictionaries at `paths` without checking them against each other. Returns the valid ones, and the errors
/// of the others.
pub fn load_separately(paths: &[impl AsRef<Path>]) -> (Vec<Table>, Vec<Diagnostic>) {
    let options = LoadOptions::default();
    let mut loader = Loader::new(&options);
    paths.iter().for_each(|path| loader.add(path.as_ref()));
    let (tables, mut diagnostics) = loader.finish_separately();
    diagnostics.retain(Diagnostic::is_error);
    (tables, diagnostics)
}
