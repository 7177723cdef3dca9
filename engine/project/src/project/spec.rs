//! A table as another machine is told of it, which has neither its dictionary nor its project file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_core::check::Portable;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::dictionary::Secret;
use ingestia_core::plan::{Inherited, TableRef};
use ingestia_storage::location::Location;
use serde::{Deserialize, Serialize};

use super::LoadOptions;
use super::lake::Lake;
use super::roots::Roots;
use super::table::{Declared, Table};
use crate::connection::Url;

#[derive(Serialize, Deserialize)]
pub struct TableSpec {
    dictionary: Portable,
    inherited: Inherited,
    /// A database's URL, with a variable in place of any password.
    database: Option<String>,
    /// What the identities of its files are relative to, and the paths in that URL.
    base: PathBuf,
}

impl TableSpec {
    pub fn of(table: &Table) -> Result<Self> {
        let (checked, base) = (table.checked(), table.base().to_owned());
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

    /// `folders` has its own, and those of all that it reads.
    pub fn table(&self, folders: BTreeMap<TableRef, Location>) -> Result<Table> {
        let tables_read = |query: &str| {
            super::check_query::tables_read(query).map_err(|error| error.diagnostics().to_vec())
        };
        let mut checked = self.dictionary.check(tables_read).ok_or_else(|| {
            let fault = Diagnostic::error(Code::OtherVersion, "the dictionary means something else here");
            Error::environment(fault.with_help("run the same build of Ingestia everywhere"))
        })?;
        checked.connection = self.database.clone().map(Secret);
        let roots = Roots::read(&self.base, None, &LoadOptions::default(), &mut Vec::new());
        let mut lake = Lake::new(roots, Arc::default());
        lake.given = Arc::new(folders);
        let declared = Declared { checked, path: PathBuf::new(), folder: self.base.clone() };
        Ok(Table { declared: Arc::new(declared), lake }.inheriting(&self.inherited))
    }
}
