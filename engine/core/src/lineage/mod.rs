//! The lineage graph, as plain data.
//!
//! A [`Graph`] has a [`Dataset`] for each table or source, and a [`Flow`] for each declared table. [`Links`] indexes it
//! for traversal, and a [`View`] is the part that a query selects. OpenLineage events, catalogs, publishers and the
//! `lineage` command are all rendered from this graph.

mod dataset;
mod flow;
mod json;
mod links;
mod mermaid;
mod rule;
mod view;

use std::collections::BTreeMap;

pub use self::dataset::{Dataset, Field, Id, Kind};
pub use self::flow::{Derivation, Edge, Flow, Origin, Reference, Sql};
pub use self::links::{Direction, Link, Links, Node};
pub use self::rule::Rule;
pub use self::view::View;
pub use crate::expr::effect::{Effect, masks};

/// The datasets of a project, and the flows between them.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// Every dataset that a flow reads, writes or refers to.
    pub datasets: BTreeMap<Id, Dataset>,
    /// One for each declared table, in the order in which they run.
    pub flows: Vec<Flow>,
}

impl Graph {
    /// Whether this column is sensitive, by its dictionary or by inheritance.
    pub fn is_sensitive(&self, origin: &Origin) -> bool {
        let field = self.datasets.get(&origin.dataset).and_then(|dataset| dataset.field(&origin.column));
        field.is_some_and(|field| field.sensitive)
    }

    /// The flow of the table with this `catalog.schema.name`.
    pub fn flow(&self, table: &str) -> Option<&Flow> {
        self.flows.iter().find(|flow| flow.plan.table.to_string() == table)
    }
}
