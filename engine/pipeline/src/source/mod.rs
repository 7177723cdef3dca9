//! The kinds of source, and what each has for a run to read.
//!
//! A [`Source`] lists its inputs from what the table has loaded. `selection` then picks those that are new, and the
//! scan reads each through its [`SourceFile`]. A new kind of source is one module here, and one arm in [`source_of`].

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

/// What a source holds now.
pub struct Listing {
    pub inputs: Vec<Input>,
    /// The table's batches, under the paths that this source would give them.
    pub batches: Vec<LoadedFile>,
    /// For the batches of another table.
    pub upstream: Option<UpstreamMark>,
    /// Whether all that table's rows were read to make this listing.
    pub was_audited: bool,
    /// For a whole table or a query that was repaired: see [`crate::run_log::State::mended`].
    pub mended: Option<Vec<String>>,
}

impl Listing {
    pub fn new(opened: &TableState, inputs: Vec<Input>) -> Self {
        Self {
            inputs,
            batches: opened.run_log.batches.clone(),
            upstream: None,
            was_audited: false,
            mended: None,
        }
    }
}

/// Where a table's rows come from.
#[async_trait(?Send)]
pub trait Source {
    /// The inputs that the source has now. It reads no row. A source with a stored position, such as a watermark or an
    /// upstream version, takes that from `opened` and lists only from there on.
    async fn list(&self, opened: &TableState, config: &ExecConfig) -> Result<Listing>;
}

/// The source that a dictionary declares, unless `--source` names files in its place.
pub fn source_of<'a>(plan: &'a Plan, config: &ExecConfig) -> Box<dyn Source + 'a> {
    match &plan.source {
        _ if config.source.is_some() => Box::new(Files),
        declared if let Some(database) = &declared.database => Box::new(DatabaseExtract(&database.extract)),
        declared if let Some(table) = &declared.table => Box::new(LakeTable(table)),
        declared if let Some(query) = &declared.query => Box::new(LakeQuery(query)),
        _ => Box::new(Files),
    }
}
