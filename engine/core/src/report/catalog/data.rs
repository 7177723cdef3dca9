//! The data behind the catalog's search and graph. It is JSON inside a script, because a page opened from disk may not
//! fetch files.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Site, quality};
use crate::lineage::{Dataset, Field, Kind, Node};
use crate::plan::Consumer;

impl Site<'_> {
    /// Returns the nodes (datasets and consumers) and the links. A link is `[node, column, node, column, label]`, by
    /// index, and a column of -1 means the whole node. Only a link that passes no value has a label.
    pub(super) fn data(&self) -> Value {
        let graph = &self.catalog.graph;
        let mut nodes: IndexMap<_, _> = graph
            .datasets
            .values()
            .map(|dataset| (Node::Dataset(&dataset.id), self.dataset(dataset)))
            .collect();
        for consumer in graph.flows.iter().flat_map(|flow| &flow.plan.about.consumers) {
            nodes
                .entry(Node::Consumer(consumer.kind, &consumer.name))
                .or_insert_with(|| self::consumer(consumer));
        }
        let mut columns = HashMap::new();
        for dataset in graph.datasets.values() {
            columns.extend(
                dataset
                    .fields
                    .iter()
                    .zip(0..)
                    .map(|(field, at)| (Node::Column(&dataset.id, &field.name), at)),
            );
        }
        let place = |node: Node| {
            let whole = node.dataset().map_or(node, Node::Dataset);
            (nodes.get_index_of(&whole), columns.get(&node).copied().unwrap_or(-1))
        };
        let links = self.links.all().iter().map(|link| {
            let (from, from_column) = place(link.from);
            let (to, to_column) = place(link.to);
            json!([from, from_column, to, to_column, link.words()])
        });
        json!({"links": Vec::from_iter(links), "nodes": Vec::from_iter(nodes.values())})
    }

    fn dataset(&self, dataset: &Dataset) -> Value {
        let (group, name) = match &dataset.kind {
            Kind::Table(table) => (format!("{}.{}", table.catalog, table.schema), table.name.as_str()),
            Kind::Files => {
                // A glob alone is uninformative, so keep its folder in the name.
                let mut cuts = dataset.label.rmatch_indices('/').map(|(at, _)| at);
                let cut = cuts.find(|&at| !dataset.label[at + 1..].starts_with('*'));
                cut.map_or(("files".to_owned(), dataset.label.as_str()), |at| {
                    (dataset.label[..at].to_owned(), &dataset.label[at + 1..])
                })
            }
            Kind::Database { .. } => (dataset.id.namespace.clone(), dataset.label.as_str()),
        };
        let declared = self
            .pages
            .get(&dataset.id)
            .map(|(at, _)| (&self.catalog.graph.flows[*at], &self.catalog.tables[*at]));
        let column = |(at, field): (usize, &Field)| {
            let expression = declared.and_then(|(flow, _)| flow.columns.get(at)?.expression.as_ref());
            let tags = field.tags.iter().map(String::as_str).chain(field.sensitive.then_some("sensitive"));
            json!([field.name, field.data_type, field.description, Vec::from_iter(tags), expression])
        };
        let mut node = json!({
            "label": dataset.label,
            "name": name,
            "group": group,
            "kind": dataset.kind_name(),
            "columns": Vec::from_iter(dataset.fields.iter().enumerate().map(column)),
        });
        if let Some((flow, table)) = declared {
            let plan = &flow.plan;
            let about = &flow.plan.about;
            node["page"] = json!(self.page_of(&dataset.id));
            node["tone"] = json!(quality::health(table).tone);
            node["description"] = json!(plan.description);
            node["tags"] = json!(about.tags);
            node["owner"] = json!(about.owner);
            node["domain"] = json!(plan.domain);
        }
        node
    }
}

fn consumer(consumer: &Consumer) -> Value {
    json!({
        "label": consumer.name,
        "name": consumer.name,
        "group": consumer.kind,
        "kind": consumer.kind,
        "description": consumer.description,
        "owner": consumer.owner,
        "columns": [],
    })
}
