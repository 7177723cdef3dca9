//! Builds the lineage graph from the plans, and tells of runs in OpenLineage's events.

mod builder;
mod columns;
mod database;
mod emit;
mod events;
mod files;

use ingestia_common::error::Result;
use ingestia_core::lineage::Graph;
use ingestia_project::project::{self, Project};

pub use self::builder::Builder;
pub use self::emit::Emitter;
pub use self::events::{End, NAMESPACE, Start, Written, job_event, past_run};
pub use self::files::label;

/// How far a graph may go to identify what a source reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The dictionaries alone.
    Offline,
    /// Also the databases. It blocks, and a database that cannot be asked gives a note.
    Databases,
}

/// The graph of a project's own tables, for others to keep. It fails if a table's place is not known.
pub fn graph(project: &Project, reach: Reach) -> Result<Graph> {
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
