//! Impact analysis: finds the downstream columns and consumers that a table's changes affect.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ingestia_core::lineage::{Direction, Flow, Graph, Links, Node, Origin};
use ingestia_core::outcome::{ChangeClass, ChangeKind, Impact};
use ingestia_metadata::lineage::{Builder, Reach};
use ingestia_project::project::Table;
use serde::Serialize;

use super::preview::Preview;
use crate::saved_plan::Action;

/// A column of another table that depends on a changed column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AffectedColumn {
    /// Its table, as `catalog.schema.name`.
    pub table: String,
    /// The column's name. None if all of the table's rows are affected, because a changed column is used in a join, a
    /// filter or a grouping.
    pub column: Option<String>,
    /// The changed columns that it depends on.
    pub through: Vec<String>,
}

/// A dashboard or a pipeline that reads changed data.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct AffectedConsumer {
    /// Its name in the dictionaries.
    pub name: String,
    /// `dashboard` or `pipeline`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Who to notify.
    pub owner: Option<String>,
    /// Its web address.
    pub url: Option<String>,
}

/// Sets the affected columns and consumers of each preview, from the lineage of `tables`.
pub(super) fn add<'a>(previews: impl IntoIterator<Item = &'a mut Preview>, tables: &[Table]) {
    let previews =
        previews.into_iter().filter(|preview| changes_rows(preview) || columns(preview).next().is_some());
    let previews: Vec<_> = previews.collect();
    if previews.is_empty() {
        return;
    }
    let positions: HashMap<_, _> = tables.iter().enumerate().map(|(at, table)| (table.name(), at)).collect();
    let mut builder = Builder::new(tables, Reach::Offline);
    for preview in &previews {
        for column in columns(preview) {
            positions.get(&preview.table).into_iter().for_each(|&at| builder.remember(&tables[at], column));
        }
    }
    let graph = builder.all();
    let links = Links::of(&graph);
    for preview in previews {
        if let Some(&at) = positions.get(&preview.table) {
            affect(preview, &graph.flows[at], &graph, &links);
        }
    }
}

fn columns(preview: &Preview) -> impl Iterator<Item = &String> {
    preview
        .changes
        .iter()
        .flat_map(|change| if let Impact::Columns(names) = &change.touches { &names[..] } else { &[] })
}

/// Whether the changes affect which rows the table holds.
fn changes_rows(preview: &Preview) -> bool {
    let of_rows = preview.changes.iter().any(|change| match change.touches {
        Impact::Rows => true,
        Impact::Columns(_) => false,
        // A new column that waits for `merge_schema` is refused, and harms no reader.
        Impact::Unspecified => {
            change.class != ChangeClass::Safe && (change.kind != ChangeKind::Add || change.check.is_some())
        }
    });
    of_rows || matches!(preview.action, Action::Rebuild | Action::Remove)
}

fn affect(preview: &mut Preview, flow: &Flow, graph: &Graph, links: &Links) {
    let table = &graph.datasets[&flow.output];
    let is_changed =
        |name: &str| preview.action == Action::Remove || columns(preview).any(|changed| changed == name);
    let changed = table.fields.iter().filter(|field| is_changed(&field.name));
    let starts = changed.map(|field| Node::Column(&table.id, &field.name));
    let mut reached = BTreeMap::<_, BTreeSet<_>>::new();
    let mut consumers = BTreeSet::new();
    // A query that names a dropped column fails as a whole, even if no output depends on that column.
    let mut broken = Vec::new();
    let is_gone = |name: &&str| flow.columns.iter().all(|column| column.column != *name);
    for name in
        table.fields.iter().map(|field| field.name.as_str()).filter(|name| is_changed(name)).filter(is_gone)
    {
        let is_dropped_column =
            |origin: &Origin| origin.dataset == table.id && origin.column.eq_ignore_ascii_case(name);
        let is_unseen = |other: &&Flow| {
            let mut seen = other.rows.iter().chain(other.columns.iter().flat_map(|column| &column.origins));
            other.named.iter().any(is_dropped_column) && !seen.any(is_dropped_column)
        };
        for other in graph.flows.iter().filter(is_unseen) {
            reached.entry((&graph.datasets[&other.output].label, None)).or_default().insert(name);
            broken.push(Node::Dataset(&other.output));
        }
    }
    for start in starts.chain(broken).chain(changes_rows(preview).then_some(Node::Dataset(&table.id))) {
        for link in links
            .walk(&[start], Direction::Downstream, usize::MAX)
            .into_iter()
            .filter(|link| !link.is_reference)
        {
            let (other, column) = match link.to {
                Node::Consumer(kind, name) => {
                    consumers.insert((kind, name));
                    continue;
                }
                Node::Column(other, column) => (other, Some(column)),
                Node::Dataset(other) => (other, None),
            };
            if let Node::Column(_, changed) = start
                && *other != table.id
            {
                reached.entry((&graph.datasets[other].label, column)).or_default().insert(changed);
            }
        }
    }
    let column = |((table, column), through): ((&String, Option<&str>), BTreeSet<&str>)| AffectedColumn {
        table: table.clone(),
        column: column.map(str::to_owned),
        through: through.into_iter().map(str::to_owned).collect(),
    };
    let consumer = |(kind, name)| {
        let all = graph.flows.iter().flat_map(|flow| &flow.plan.about.consumers);
        let mut alike = all.filter(|consumer| consumer.kind == kind && consumer.name == name);
        AffectedConsumer {
            name: String::from(name),
            kind: kind.to_string(),
            owner: alike.clone().find_map(|consumer| consumer.owner.clone()),
            url: alike.find_map(|consumer| consumer.url.clone()),
        }
    };
    preview.affected_consumers = consumers.into_iter().map(consumer).collect();
    preview.affected_columns = reached.into_iter().map(column).collect();
}
