//! A view as JSON: its nodes and edges, and how each table in it is made.

use serde_json::{Value, json};

use super::{Derivation, Flow, Node, Origin, View};

impl View<'_> {
    /// The nodes, and the edges that name them by their `id`.
    pub fn json(&self) -> (Value, Value) {
        let nodes = self.nodes();
        let node = |(id, node): (usize, &Node)| match *node {
            Node::Consumer(kind, name) => json!({"id": id, "type": kind, "label": name}),
            Node::Dataset(of) | Node::Column(of, _) => {
                let dataset = &self.graph.datasets[of];
                let mut entry = json!({
                    "id": id, "type": dataset.kind_name(), "label": dataset.label, "namespace": of.namespace, "name": of.name,
                });
                if let Node::Column(_, column) = node {
                    entry["column"] = json!(column);
                }
                entry
            }
        };
        let edges = self.links().map(|link| {
            let [from, to] = [link.from, link.to].map(|node| nodes.get_index_of(&node));
            json!({"from": from, "to": to, "effects": link.effects, "foreign_key": link.is_reference})
        });
        (nodes.iter().enumerate().map(node).collect(), edges.collect())
    }

    /// Returns an entry for each declared table. A view of one column lists only the columns that it reaches.
    pub fn tables_json(&self) -> Vec<Value> {
        let nodes = self.nodes();
        let of_tables = !matches!(self.starts[..], [Node::Column(..)]);
        let table = |flow: &Flow| {
            let is_shown = |column: &&Derivation| {
                of_tables || nodes.contains(&Node::Column(&flow.output, &column.column))
            };
            let column = |column: &Derivation| json!({"name": column.column, "expression": column.expression, "inputs": origins(&column.origins)});
            let mut entry = json!({
                "table": flow.plan.table.to_string(),
                "namespace": flow.output.namespace,
                "name": flow.output.name,
                "owner": flow.plan.about.owner,
                "tags": flow.plan.about.tags,
                "columns": Vec::from_iter(flow.columns.iter().filter(is_shown).map(column)),
                "notes": flow.notes,
            });
            if of_tables {
                entry["inputs"] = json!(flow.inputs);
                entry["rows"] = origins(&flow.rows);
                entry["query"] = json!(flow.sql.as_ref().map(|sql| &sql.text));
                entry["consumers"] = json!(flow.plan.about.consumers);
            }
            entry
        };
        self.flows().into_iter().map(table).collect()
    }
}

fn origins(origins: &[Origin]) -> Value {
    let origin = |Origin { dataset, column, effect, masked }: &Origin| {
        json!({
            "namespace": dataset.namespace, "name": dataset.name, "field": column,
            "type": effect.kind(), "subtype": effect, "masking": masked,
        })
    };
    origins.iter().map(origin).collect()
}
