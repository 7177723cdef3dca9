//! The kinds of source, and the inputs that each offers to a run.
//!
//! A [`Source`] lists its inputs, given what the table has loaded. `selection` then picks the pending ones, and the
//! scan reads each through its `SourceFile`. A new kind of source needs one module here, and one arm in [`source_of`].

mod database;
mod files;
mod lake;
mod loaded;
mod relocation;
mod supplied;

use async_trait::async_trait;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::plan::Plan;
use ingestia_table::run_log::{LoadedFile, UpstreamMark};

use self::database::DatabaseExtract;
use self::files::Files;
use self::lake::{LakeQuery, LakeTable};
pub use self::lake::{QUERY, after_erasure, name, tables_of};
pub use self::loaded::LoadedFiles;
pub use self::relocation::follow_source;
pub use self::supplied::SuppliedRows;
use crate::context::Input;
use crate::table_state::TableState;

/// The current inputs of a source.
pub struct Listing {
    pub inputs: Vec<Input>,
    /// The table's loaded files, under the paths that this source would list them at.
    pub loaded_files: Vec<LoadedFile>,
    /// For an upstream append table: the version at which it was listed.
    pub upstream: Option<UpstreamMark>,
    /// Whether all rows of the upstream table were read to build this listing.
    pub was_audited: bool,
    /// For a whole table or a query that was repaired: the earlier runs whose rows the repair has put in doubt.
    pub suspect_runs: Option<Vec<String>>,
}

impl Listing {
    pub fn new(table_state: &TableState, inputs: Vec<Input>) -> Self {
        Self {
            inputs,
            loaded_files: table_state.run_log.loaded_files.clone(),
            upstream: None,
            was_audited: false,
            suspect_runs: None,
        }
    }
}

/// Where a table's rows come from.
#[async_trait(?Send)]
pub trait Source {
    /// Lists the source's current inputs, without reading rows. A source with a stored position, such as a watermark or
    /// an upstream version, takes it from `table_state` and lists only from there on.
    async fn list(&self, table_state: &TableState, config: &ExecConfig) -> Result<Listing>;
}

/// Returns the source that the dictionary declares, unless `--source` overrides it with files.
pub fn source_of<'a>(plan: &'a Plan, config: &ExecConfig) -> Box<dyn Source + 'a> {
    match &plan.source {
        _ if config.source.is_some() => Box::new(Files),
        declared if let Some(database) = &declared.database => Box::new(DatabaseExtract(&database.extract)),
        declared if let Some(table) = &declared.table => Box::new(LakeTable(table)),
        declared if let Some(query) = &declared.query => Box::new(LakeQuery(query)),
        _ => Box::new(Files),
    }
}
