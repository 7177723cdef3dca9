//! Builds the lineage graph from table plans, and reports runs as OpenLineage events.
//!
//! [`Builder`] traces each table's source into a [`Graph`]. The `events` module renders a flow and a run as events, and
//! [`Emitter`] delivers them in the background.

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
pub use self::events::{NAMESPACE, RunEnd, RunStart, WriteStats, job_event, past_run};
pub use self::files::label;

/// What the builder may consult to resolve a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The dictionaries alone.
    Offline,
    /// The source databases too. This blocks, and an unreachable database results in a lineage note.
    Databases,
}

/// Builds the graph of a project's own tables, for an external catalog to store. Fails if a table's location cannot be
/// resolved.
pub fn graph(project: &Project, reach: Reach) -> Result<Graph> {
    project.tables().iter().try_for_each(|table| table.location().map(drop))?;
    Ok(Builder::new(project.tables(), reach).all())
}

/// The column-level lineage of the whole project that contains the loaded dictionaries.
#[derive(Debug, Clone)]
pub struct Lineage(Graph);

impl Lineage {
    /// Builds the lineage from the dictionaries alone. Anything that needs a database is left out, with a note.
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
