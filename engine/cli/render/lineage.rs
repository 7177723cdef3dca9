//! Lineage as trees on a terminal.

use std::collections::{HashMap, HashSet};

use ingestia_core::lineage::{Direction, Kind, Link, Node, View};

use super::text::{BOLD, CYAN, DIM, GREEN, clipped, inert, paint};

/// How much of an expression a line shows without `--verbose`.
const EXPRESSION_CHARS: usize = 80;

/// Renders the view. A single start node gets one tree for each direction. Several start nodes make a forest, rooted at
/// the sources unless the view is upstream only.
pub fn trees(view: &View, verbose: bool) -> String {
    if let [start] = view.starts[..] {
        let section = |(direction, links): &(Direction, Vec<Link>)| {
            let mut tree = Tree::new(view, links.iter(), *direction, verbose);
            tree.branches(start, "  ");
            let title = if *direction == Direction::Upstream { "Upstream" } else { "Downstream" };
            let body =
                if tree.text.is_empty() { format!("  {}\n", paint(DIM, "nothing")) } else { tree.text };
            format!("\n  {}\n{body}", paint(BOLD, title))
        };
        let head = Tree::new(view, [].iter(), Direction::Downstream, verbose).words(start, None);
        return format!("{head}\n{}", view.walks.iter().map(section).collect::<String>());
    }
    let direction = view.walks.last().map_or(Direction::Downstream, |(direction, _)| *direction);
    let mut tree = Tree::new(view, view.links(), direction, verbose);
    let reached: HashSet<_> =
        view.links().filter(|link| !link.is_reference).map(|link| link.ends(direction).1).collect();
    let (inner, roots): (Vec<_>, Vec<_>) = view.nodes().into_iter().partition(|node| reached.contains(node));
    // An inner node has already been printed by its turn, unless it is part of a cycle.
    for root in roots.into_iter().chain(inner) {
        let is_start = || view.starts.contains(&root);
        if !tree.shown.contains(&root) && (tree.next.contains_key(&root) || is_start()) {
            let gap = if tree.text.is_empty() { "" } else { "\n" };
            tree.text += &format!("{gap}{}\n", tree.words(root, None));
            tree.branches(root, "");
        }
    }
    tree.text
}

struct Tree<'a> {
    view: &'a View<'a>,
    direction: Direction,
    next: HashMap<Node<'a>, Vec<&'a Link<'a>>>,
    shown: HashSet<Node<'a>>,
    verbose: bool,
    text: String,
}

impl<'a> Tree<'a> {
    fn new(
        view: &'a View<'a>,
        links: impl Iterator<Item = &'a Link<'a>>,
        direction: Direction,
        verbose: bool,
    ) -> Self {
        let mut next = HashMap::<_, Vec<_>>::new();
        links.for_each(|link| next.entry(link.ends(direction).0).or_default().push(link));
        next.values_mut().for_each(|links| links.sort_by_key(|link| link.is_reference));
        Self { view, direction, next, shown: HashSet::new(), verbose, text: String::new() }
    }

    /// Prints the subtree below `node`. A node whose subtree was already printed is not expanded again.
    fn branches(&mut self, node: Node<'a>, indent: &str) {
        self.shown.insert(node);
        let links = self.next.get(&node).cloned().unwrap_or_default();
        for (at, link) in links.iter().enumerate() {
            let (connector, below) =
                if at + 1 == links.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let child = link.ends(self.direction).1;
            let is_repeat =
                !link.is_reference && self.shown.contains(&child) && self.next.contains_key(&child);
            let repeat = if is_repeat { format!("  {}", paint(DIM, "(see above)")) } else { String::new() };
            self.text += &format!(
                "{}{}{repeat}\n",
                paint(DIM, format!("{indent}{connector}")),
                self.words(child, Some(link))
            );
            if !link.is_reference && !is_repeat {
                self.branches(child, &format!("{indent}{below}"));
            }
        }
    }

    fn words(&self, node: Node, link: Option<&Link>) -> String {
        let mut details = Vec::new();
        let name = match node {
            Node::Consumer(kind, name) => {
                details.push(kind.to_string());
                paint(GREEN, inert(name))
            }
            Node::Dataset(id) | Node::Column(id, _) => {
                let dataset = &self.view.graph.datasets[id];
                match dataset.kind {
                    Kind::Table(_) => {}
                    Kind::Files => details.push("files".to_owned()),
                    Kind::Database { .. } => details.push(id.namespace.clone()),
                }
                let label = inert(&dataset.label);
                match (node, &dataset.kind) {
                    (Node::Column(_, column), Kind::Files) => {
                        format!("{label}: {}", paint(CYAN, inert(column)))
                    }
                    (Node::Column(_, column), _) => format!("{label}.{}", paint(CYAN, inert(column))),
                    (_, Kind::Table(_)) => paint(BOLD, label),
                    _ => label.into_owned(),
                }
            }
        };
        let words = link.map(Link::words).unwrap_or_default();
        match node {
            _ if words.is_empty() => {}
            Node::Dataset(_) if link.is_some_and(|link| !link.is_reference) => {
                details.push(format!("all rows: {words}"))
            }
            _ => details.push(words),
        }
        let max_chars = if self.verbose { usize::MAX } else { EXPRESSION_CHARS };
        let expression = self.view.derivation(node).and_then(|column| column.expression.as_ref());
        let expression =
            expression.map(|sql| format!(" = {}", inert(&clipped(sql, max_chars)))).unwrap_or_default();
        let details = if details.is_empty() {
            String::new()
        } else {
            format!("  {}", paint(DIM, inert(&format!("({})", details.join(", ")))))
        };
        format!("{name}{expression}{details}")
    }
}
