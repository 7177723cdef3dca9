//! The graph as directed links between tables, columns and consumers, and its traversal.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{Derivation, Effect, Flow, Graph, Id, Origin};
use crate::plan::ConsumerKind;

/// One end of a [`Link`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node<'a> {
    /// A whole dataset. A link to it from a column means that the column determines its rows.
    Dataset(&'a Id),
    Column(&'a Id, &'a str),
    Consumer(ConsumerKind, &'a str),
}

/// The direction of a traversal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Upstream,
    Downstream,
}

/// A directed link along which data flows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link<'a> {
    pub from: Node<'a>,
    pub to: Node<'a>,
    /// The effects of a source column. Empty between datasets, and for a link to a consumer.
    pub effects: Vec<Effect>,
    /// Whether this is a foreign key of `to`. No value flows along it, so a traversal does not continue past it.
    pub is_reference: bool,
}

impl<'a> Link<'a> {
    /// Returns the near and the far node, for a traversal in `direction`.
    pub fn ends(&self, direction: Direction) -> (Node<'a>, Node<'a>) {
        match direction {
            Direction::Downstream => (self.from, self.to),
            Direction::Upstream => (self.to, self.from),
        }
    }

    /// Whether no value passes along it.
    pub fn is_indirect(&self) -> bool {
        self.is_reference || self.effects.first().is_some_and(|effect| !effect.is_direct())
    }

    /// Returns a label such as "join, filter" or "foreign key". It is empty if values flow, as the expression then
    /// shows how.
    pub fn words(&self) -> String {
        let effects = self.effects.iter().filter(|_| self.is_indirect()).map(Effect::to_string);
        effects.chain(self.is_reference.then(|| "foreign key".to_owned())).collect::<Vec<_>>().join(", ")
    }
}

/// All links of a graph, indexed by both ends.
#[derive(Default)]
pub struct Links<'a> {
    all: Vec<Link<'a>>,
    into: HashMap<Node<'a>, Vec<usize>>,
    out_of: HashMap<Node<'a>, Vec<usize>>,
}

impl<'a> Links<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let mut links = Self::default();
        for flow in &graph.flows {
            links.add_tables(graph, flow);
            for column in &flow.columns {
                let origins = column.siblings.iter().chain(own_origins(flow, column));
                links.add_origins(origins, Node::Column(&flow.output, &column.column));
            }
            links.add_origins(&flow.rows, Node::Dataset(&flow.output));
            for consumer in &flow.plan.about.consumers {
                let to = Node::Consumer(consumer.kind, &consumer.name);
                links.add_plain(Node::Dataset(&flow.output), to, false);
                let read =
                    graph.datasets[&flow.output].fields.iter().filter(|field| consumer.reads(&field.name));
                read.for_each(|field| links.add_plain(Node::Column(&flow.output, &field.name), to, false));
            }
        }
        links
    }

    fn add_tables(&mut self, graph: &Graph, flow: &'a Flow) {
        let table = Node::Dataset(&flow.output);
        flow.inputs.iter().for_each(|input| self.add_plain(Node::Dataset(input), table, false));
        let mut linked: HashSet<_> = flow.inputs.iter().chain([&flow.output]).collect();
        for reference in flow.references.iter().filter(|reference| linked.insert(&reference.dataset)) {
            self.add_plain(Node::Dataset(&reference.dataset), table, true);
        }
        if graph.datasets.contains_key(&flow.quarantine) {
            self.add_plain(table, Node::Dataset(&flow.quarantine), false);
        }
    }

    fn add_origins(&mut self, origins: impl IntoIterator<Item = &'a Origin>, to: Node<'a>) {
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        for origin in origins {
            columns.entry(Node::Column(&origin.dataset, &origin.column)).or_default().push(origin.effect);
        }
        for (from, mut effects) in columns {
            effects.dedup();
            self.add(Link { from, to, effects, is_reference: false });
        }
    }

    fn add_plain(&mut self, from: Node<'a>, to: Node<'a>, is_reference: bool) {
        self.add(Link { from, to, effects: Vec::new(), is_reference });
    }

    fn add(&mut self, link: Link<'a>) {
        self.out_of.entry(link.from).or_default().push(self.all.len());
        // An upstream traversal from a table finds tables, not the columns that its query joins on.
        if !matches!((link.from, link.to), (Node::Column(..), Node::Dataset(_))) {
            self.into.entry(link.to).or_default().push(self.all.len());
        }
        self.all.push(link);
    }

    pub fn all(&self) -> &[Link<'a>] {
        &self.all
    }

    /// Returns the links within `depth` steps of the start nodes, breadth first. Foreign keys are included only at the
    /// start nodes.
    pub fn walk(&self, starts: &[Node<'a>], direction: Direction, depth: usize) -> Vec<&Link<'a>> {
        let next = if direction == Direction::Downstream { &self.out_of } else { &self.into };
        let mut seen: HashSet<_> = starts.iter().copied().collect();
        let mut waiting = VecDeque::from_iter(starts.iter().map(|&start| (start, 0)));
        let mut found = Vec::new();
        while let Some((node, steps)) = waiting.pop_front().filter(|(_, steps)| *steps < depth) {
            let links = next.get(&node).into_iter().flatten().map(|&at| &self.all[at]);
            for link in links.filter(|link| steps == 0 || !link.is_reference) {
                let (_, far) = link.ends(direction);
                if !link.is_reference && seen.insert(far) {
                    waiting.push_back((far, steps + 1));
                }
                found.push(link);
            }
        }
        found
    }
}

/// Returns the origins that do not come through a sibling column, which has its own links to them.
fn own_origins<'a>(flow: &'a Flow, column: &'a Derivation) -> impl Iterator<Item = &'a Origin> {
    let is_sibling =
        |other: &&Derivation| column.siblings.iter().any(|sibling| sibling.column == other.column);
    let siblings = flow.columns.iter().take_while(|_| !column.siblings.is_empty()).filter(is_sibling);
    let passed: HashSet<_> =
        siblings.flat_map(|sibling| &sibling.origins).map(|of| (&of.dataset, &of.column)).collect();
    column.origins.iter().filter(move |origin| !passed.contains(&(&origin.dataset, &origin.column)))
}
