//! Selects the part of the graph that is upstream or downstream of some tables or of a column.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::{Dataset, Derivation, Direction, Flow, Graph, Id, Kind, Link, Links, Node};
use crate::diagnostic::{Code, Diagnostic};
use crate::suggest::{code, hint, list};
use crate::text::fold;

type LookupResult<T> = Result<T, Box<Diagnostic>>;

/// The subgraph that is reachable from some start nodes.
pub struct View<'a> {
    pub graph: &'a Graph,
    pub starts: Vec<Node<'a>>,
    /// The links found by the traversal in each direction.
    pub walks: Vec<(Direction, Vec<Link<'a>>)>,
    flows: HashMap<&'a Id, &'a Flow>,
}

impl<'a> View<'a> {
    pub fn new(graph: &'a Graph, starts: Vec<Node<'a>>, directions: &[Direction], depth: usize) -> Self {
        let links = Links::of(graph);
        let walk =
            |&direction| (direction, links.walk(&starts, direction, depth).into_iter().cloned().collect());
        let flows = graph.flows.iter().map(|flow| (&flow.output, flow)).collect();
        Self { graph, walks: directions.iter().map(walk).collect(), starts, flows }
    }

    /// Returns the links of all traversals, without duplicates.
    pub fn links(&self) -> impl Iterator<Item = &Link<'a>> {
        let mut seen = HashSet::new();
        self.walks.iter().flat_map(|(_, links)| links).filter(move |link| seen.insert((link.from, link.to)))
    }

    /// Returns the start nodes, and then the other nodes from nearest to farthest.
    pub fn nodes(&self) -> IndexSet<Node<'a>> {
        self.starts.iter().copied().chain(self.links().flat_map(|link| [link.from, link.to])).collect()
    }

    /// Returns the flows of the tables in the view, in run order.
    pub fn flows(&self) -> Vec<&'a Flow> {
        let touched: HashSet<_> = self.nodes().into_iter().filter_map(Node::dataset).collect();
        self.graph.flows.iter().filter(|flow| touched.contains(&flow.output)).collect()
    }

    pub fn flow(&self, table: &Id) -> Option<&'a Flow> {
        self.flows.get(table).copied()
    }

    pub fn derivation(&self, node: Node) -> Option<&'a Derivation> {
        let Node::Column(table, name) = node else { return None };
        self.flow(table)?.columns.iter().find(|column| column.column == name)
    }
}

impl<'a> Node<'a> {
    pub fn dataset(self) -> Option<&'a Id> {
        match self {
            Self::Dataset(id) | Self::Column(id, _) => Some(id),
            Self::Consumer(..) => None,
        }
    }
}

impl Dataset {
    /// `table`, `files`, or the database's platform.
    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Kind::Table(_) => "table",
            Kind::Files => "files",
            Kind::Database { platform, .. } => platform,
        }
    }

    fn matches_name(&self, name: &str) -> bool {
        let own = fold(&self.label);
        let name = fold(name);
        own == name
            || fold(&self.id.name) == name
            || (self.kind != Kind::Files && own.ends_with(&format!(".{name}")))
    }
}

impl Graph {
    /// Finds a dataset by its full name or a dotted suffix of it. A lake table is preferred to a source.
    pub fn find(&self, name: &str) -> LookupResult<&Dataset> {
        let mut found: Vec<_> = self.datasets.values().filter(|dataset| dataset.matches_name(name)).collect();
        let preferences: [&dyn Fn(&&Dataset) -> bool; 2] =
            [&|dataset| matches!(dataset.kind, Kind::Table(_)), &|dataset| dataset.label == name];
        for is_preferred in preferences {
            if found.iter().any(is_preferred) {
                found.retain(is_preferred);
            }
        }
        only(&found, || format!("several tables are called {}", code(name)))?.ok_or_else(|| {
            let names = self.datasets.values().map(|dataset| match &dataset.kind {
                Kind::Table(table) if !name.contains('.') => table.name.as_str(),
                _ => dataset.label.as_str(),
            });
            let diagnostic =
                Diagnostic::error(Code::UnknownTable, format!("no table or source is called {}", code(name)));
            diagnostic.with_help(hint(name, names)).into()
        })
    }

    /// Finds a column by name in one of the datasets `among`, or else as `TABLE.COLUMN` in the whole graph.
    pub fn find_column<'a>(&'a self, name: &str, among: &[&'a Dataset]) -> LookupResult<Node<'a>> {
        let holders: Vec<_> = among.iter().copied().filter(|dataset| dataset.field(name).is_some()).collect();
        let holder = only(&holders, || format!("several tables have a column {}", code(name)))?;
        let splits = name.rmatch_indices('.').map(|(at, _)| (&name[..at], &name[at + 1..]));
        let mut qualified = splits.filter_map(|(table, column)| Some((self.find(table).ok()?, column)));
        let (among, name) = match holder.map(|holder| (holder, name)).or_else(|| qualified.next()) {
            Some((dataset, name)) => match dataset.field(name) {
                Some(field) => return Ok(Node::Column(&dataset.id, &field.name)),
                None => (vec![dataset], name),
            },
            None => (among.to_vec(), name),
        };
        let message = match among.as_slice() {
            [only] => format!("{} has no column {}", code(&only.label), code(name)),
            _ => format!("no table has a column {}", code(name)),
        };
        let names: IndexSet<_> =
            among.iter().flat_map(|dataset| &dataset.fields).map(|field| field.name.as_str()).collect();
        Err(Diagnostic::error(Code::UnknownColumn, message).with_help(hint(name, names)).into())
    }
}

fn only<'a>(found: &[&'a Dataset], several: impl FnOnce() -> String) -> LookupResult<Option<&'a Dataset>> {
    if found.len() > 1 {
        let names = list(found.iter().map(|dataset| code(&dataset.label)), "or");
        return Err(Diagnostic::error(Code::AmbiguousTable, several())
            .with_help(format!("give --table {names}"))
            .into());
    }
    Ok(found.first().copied())
}
