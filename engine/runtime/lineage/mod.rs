//! Builds the lineage graph from the plans, and tells of runs in OpenLineage's events.

mod builder;
mod columns;
mod database;
mod emit;
pub(crate) mod events;
mod files;
mod lake_source;
mod sql;

use ingestia_core::lineage::Graph;

pub(crate) use self::builder::Builder;
pub use self::emit::Emitter;
pub(crate) use self::files::label;
pub(crate) use self::lake_source::{ColumnOrigin, LakeSource, SourceColumn};
use crate::error::Result;
use crate::project::{self, Project};

/// How far a graph may go to identify what a source reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The dictionaries alone.
    Offline,
    /// Also the databases. It blocks, and a database that cannot be asked gives a note.
    Databases,
}

/// The graph of a project's own tables, for others to keep. It fails if a table's place is not known.
pub(crate) fn graph(project: &Project, reach: Reach) -> Result<Graph> {
    project.tables().iter().try_for_each(|table| table.location().map(drop))?;
    Ok(Builder::new(project.tables(), reach).all())
}

/// Where each table's columns come from and go to, across the whole project that some dictionaries are in.
#[derive(Debug, Clone)]
pub struct Lineage(Graph);

impl Lineage {
    /// From the dictionaries alone. What only a database can tell is left out with a note.
    pub fn offline(project: &Project) -> Self {
        Self::of(project, Reach::Offline)
    }

    /// Also asks the sources' databases for the tables and columns that their queries name. It blocks.
    pub fn connected(project: &Project) -> Self {
        Self::of(project, Reach::Databases)
    }

    fn of(project: &Project, reach: Reach) -> Self {
        let tables = [project.tables(), &project::neighbours(project.tables())].concat();
        Self(Builder::new(&tables, reach).all())
    }

    #[doc(hidden)]
    pub fn graph(&self) -> &Graph {
        &self.0
    }
}
