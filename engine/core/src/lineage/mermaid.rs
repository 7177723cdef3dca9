//! A view as a Mermaid flowchart.

use indexmap::{IndexMap, IndexSet};

use super::{Id, Kind, Node, View};
use crate::words::inert;

impl View<'_> {
    /// Renders the flowchart. Node ids are numbers, so that no name can be parsed as syntax.
    pub fn mermaid(&self) -> String {
        let nodes = self.nodes();
        let mut lines = vec!["flowchart LR".to_owned()];
        let mut tables = IndexMap::<&Id, Vec<_>>::new();
        for (at, node) in nodes.iter().enumerate() {
            match *node {
                Node::Column(table, name) => tables.entry(table).or_default().push((at, name)),
                Node::Consumer(kind, name) => {
                    lines.push(format!("  n{at}([{}])", label(&format!("{kind}: {name}"))))
                }
                Node::Dataset(id) => {
                    let dataset = &self.graph.datasets[id];
                    let (opening, closing) = match dataset.kind {
                        Kind::Table(_) => ("[", "]"),
                        Kind::Files => ("[/", "/]"),
                        Kind::Database { .. } => ("[(", ")]"),
                    };
                    lines.push(format!("  n{at}{opening}{}{closing}", label(&dataset.label)));
                }
            }
        }
        for (group, (table, columns)) in tables.into_iter().enumerate() {
            lines.push(format!("  subgraph t{group} [{}]", label(&self.graph.datasets[table].label)));
            lines.extend(columns.into_iter().map(|(at, name)| format!("    n{at}[{}]", label(name))));
            lines.push("  end".to_owned());
        }
        for link in self.links() {
            let arrow =
                if link.is_indirect() { format!("-.->|{}|", label(&link.words())) } else { "-->".to_owned() };
            let [from, to] = [link.from, link.to].map(|node| number(&nodes, node));
            lines.push(format!("  n{from} {arrow} n{to}"));
        }
        if self.starts.len() == 1 {
            lines.push("  style n0 stroke-width:3px".to_owned());
        }
        lines.join("\n") + "\n"
    }
}

fn number<'a>(nodes: &IndexSet<Node<'a>>, node: Node<'a>) -> usize {
    nodes.get_index_of(&node).unwrap_or_default()
}

/// Quotes a label. Characters that Mermaid would read as syntax, HTML or Markdown become entity codes.
fn label(text: &str) -> String {
    let chars: Vec<_> = inert(text).chars().collect();
    let is_inside_word = |at: usize| {
        at > 0 && [at - 1, at + 1].iter().all(|&at| chars.get(at).is_some_and(|c| c.is_alphanumeric()))
    };
    let written = |(at, c): (usize, &char)| match c {
        '_' if is_inside_word(at) => c.to_string(),
        '"' | '#' | '$' | '%' | '&' | '*' | ';' | '<' | '>' | '\\' | '_' | '`' | '|' | '[' | ']' | '{'
        | '}' => {
            format!("#{};", u32::from(*c))
        }
        _ => c.to_string(),
    };
    format!("\"{}\"", chars.iter().enumerate().map(written).collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_stays_text() {
        assert_eq!(super::label("order_id (é)"), r#""order_id (é)""#);
        assert_eq!(super::label("\"] <b>_a*\n"), r##""#34;#93; #60;b#62;#95;a#42;#92;n""##);
    }
}
