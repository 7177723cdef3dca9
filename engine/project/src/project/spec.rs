//! The form in which a table is sent to an executor, which has neither its dictionary nor its project file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_core::check::PortableDictionary;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::Secret;
use ingestia_core::plan::{Inherited, TableRef};
use ingestia_storage::location::Location;
use serde::{Deserialize, Serialize};

use super::LoadOptions;
use super::lake::Lake;
use super::roots::Roots;
use super::table::{LoadedDictionary, Table};
use crate::connection::Url;

/// A serializable [`Table`].
#[derive(Serialize, Deserialize)]
pub struct TableSpec {
    dictionary: PortableDictionary,
    inherited: Inherited,
    /// A database's URL, with a variable in place of any password.
    database: Option<String>,
    /// The folder that file identities, and the paths in `database`, are relative to.
    base: PathBuf,
}

impl TableSpec {
    pub fn of(table: &Table) -> Result<Self> {
        let checked = table.checked();
        let base = table.base().to_owned();
        let url = |written: &Secret| {
            Url::find(&written.0, &table.declared.folder, table.lake.settings())?.for_executor(&base)
        };
        Ok(Self {
            dictionary: checked.portable().ok_or_else(|| Error::internal("a table has no dictionary"))?,
            inherited: checked.plan.inherited.clone(),
            database: checked.connection.as_ref().map(url).transpose()?,
            base,
        })
    }

    /// Rebuilds the table. `folders` must have its own location, and that of every table that it reads.
    pub fn table(&self, folders: BTreeMap<TableRef, Location>) -> Result<Table> {
        let tables_read = |query: &str| {
            super::check_query::tables_read(query).map_err(|error| error.diagnostics().to_vec())
        };
        let mut checked = self.dictionary.check(tables_read).ok_or_else(|| {
            let diagnostic =
                Diagnostic::error(Code::OtherVersion, "the dictionary means something else here");
            Error::environment(diagnostic.with_help("run the same build of Ingestia everywhere"))
        })?;
        checked.connection = self.database.clone().map(Secret);
        let roots = Roots::read(&self.base, None, &LoadOptions::default(), &mut Vec::new());
        let mut lake = Lake::new(roots, Arc::default());
        lake.given = Arc::new(folders);
        let declared = LoadedDictionary {
            checked,
            path: PathBuf::new(),
            folder: self.base.clone(),
            inherited_keys: Vec::new(),
        };
        Ok(Table { declared: Arc::new(declared), lake }.inheriting(&self.inherited))
    }
}
