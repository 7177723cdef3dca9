//! Builds the template context of the index page and of each table's page.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{CatalogTable, Site, quality};
use crate::lineage::{Derivation, Direction, Field, Flow, Id, Rule};
use crate::plan::Plan;
use crate::report::conclusion::Tone;
use crate::words::{counted, number};

impl Site<'_> {
    pub(super) fn index(&self) -> Value {
        let flows = &self.catalog.graph.flows;
        let mut schemas = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut tags = BTreeSet::new();
        for (flow, table) in flows.iter().zip(&self.catalog.tables) {
            let plan = &flow.plan;
            let name = &flow.plan.table;
            tags.extend(plan.about.tags.iter().chain(plan.columns.iter().flat_map(|column| &column.tags)));
            let row = json!({
                "name": name.name,
                "href": self.page_of(&flow.output),
                "description": plan.description,
                "layer": plan.container,
                "owner": plan.about.owner,
                "health": quality::health(table),
                "ran": quality::runs(table).last().map(quality::when),
            });
            schemas.entry(format!("{}.{}", name.catalog, name.schema)).or_default().insert(&name.name, row);
        }
        let sum = |count: fn(&Plan) -> usize| flows.iter().map(|flow| count(&flow.plan)).sum::<usize>();
        let consumers =
            flows.iter().flat_map(|flow| &flow.plan.about.consumers).map(|one| (one.kind, &one.name));
        let figures = [
            (flows.len(), "table"),
            (sum(|plan| plan.columns.len()), "column"),
            (sum(|plan| plan.checks.len()), "check"),
            (BTreeSet::from_iter(consumers).len(), "consumer"),
        ];
        let figure = |(count, noun): (usize, &str)| {
            (number(count as u64), format!("{noun}{}", if count == 1 { "" } else { "s" }))
        };
        let tones = [(Tone::Bad, "rejected"), (Tone::Warn, "with failed rules"), (Tone::Good, "passed")];
        let health = tones.into_iter().filter_map(|(tone, words)| {
            let count =
                self.catalog.tables.iter().filter(|table| quality::health(table).tone == tone).count();
            (count > 0)
                .then(|| json!({"tone": tone, "text": format!("{} {words}", counted(count as u64, "table"))}))
        });
        let schemas = schemas.into_iter().map(|(name, tables)| (name, Vec::from_iter(tables.into_values())));
        json!({
            "figures": figures.map(figure),
            "health": Vec::from_iter(health),
            "tags": tags,
            "schemas": Vec::from_iter(schemas),
        })
    }

    pub(super) fn table(&self, at: usize) -> Value {
        let flow = &self.catalog.graph.flows[at];
        let table = &self.catalog.tables[at];
        let plan = &flow.plan;
        let fields = &self.catalog.graph.datasets[&flow.output].fields;
        let mut columns: Vec<_> =
            (0..flow.columns.len()).map(|at| self.column(flow, at, &fields[at])).collect();
        let added = columns.split_off(plan.columns.len());
        let (constraints, rules): (Vec<_>, Vec<_>) =
            flow.rules().into_iter().partition(|rule| rule.is_constraint);
        let views = |rules: Vec<Rule>| Vec::from_iter(rules.iter().map(|rule| self.rule(flow, table, rule)));
        let around = |direction| {
            Vec::from_iter(self.neighbours(&flow.output, direction).into_iter().map(|id| self.link(id)))
        };
        json!({
            "label": plan.table.to_string(),
            "name": plan.table.name,
            "schema": format!("{}.{}", plan.table.catalog, plan.table.schema),
            "description": plan.description,
            "tags": plan.about.tags,
            "health": quality::health(table),
            "facts": facts(plan, table),
            "inputs": around(Direction::Upstream),
            "readers": around(Direction::Downstream),
            "notes": flow.notes,
            "columns": columns,
            "added": added,
            "rules": ([views(rules), built_in(plan, table)].concat()),
            "constraints": views(constraints),
            "runs": quality::run_views(table),
            "consumers": plan.about.consumers,
            "query": flow.sql.as_ref().map(|sql| sql.text.trim()),
        })
    }

    fn link(&self, id: &Id) -> Value {
        json!({"label": self.catalog.graph.datasets[id].label, "href": self.page_of(id)})
    }

    fn column(&self, flow: &Flow, at: usize, field: &Field) -> Value {
        let plan = &flow.plan;
        let declared = flow.plan.columns.get(at);
        let Derivation { expression, origins, .. } = &flow.columns[at];
        let marks = [
            plan.key().contains(&at).then(|| "key".to_owned()),
            (!field.nullable && !plan.key().contains(&at)).then(|| "not null".to_owned()),
            declared.filter(|column| column.version).map(|_| "version".to_owned()),
            declared.and_then(|column| column.partition).map(|grain| format!("partition: {grain}")),
            declared.filter(|column| column.z_order).map(|_| "z-order".to_owned()),
        ];
        let names: IndexSet<_> = origins.iter().map(|origin| origin.column.as_str()).collect();
        let is_renamed = expression.is_none() && names.iter().any(|name| *name != field.name);
        json!({
            "name": field.name,
            "type": field.data_type,
            "marks": Vec::from_iter(marks.into_iter().flatten()),
            "sensitive": field.sensitive,
            "tags": field.tags,
            "description": field.description,
            "expression": expression,
            "from": is_renamed.then(|| Vec::from_iter(names).join(", ")),
        })
    }

    fn rule(&self, flow: &Flow, table: &CatalogTable, rule: &Rule) -> Value {
        let counts_rows = !["row_count", "freshness", "aggregate", "structure"].contains(&rule.kind);
        let reference = flow.references.iter().find(|reference| reference.name == rule.name);
        json!({
            "name": rule.name,
            "severity": rule.severity,
            "wants": rule.wants,
            "filter": rule.filter,
            "description": rule.description,
            "reference": reference.map(|reference| self.link(&reference.dataset)),
            "record": quality::record(table, &rule.name, counts_rows, false),
        })
    }
}

/// The built-in checks that a recent run failed, such as `type:amount`.
fn built_in(plan: &Plan, table: &CatalogTable) -> Vec<Value> {
    let wants = |name: &str| {
        let column = plan.column_checked_by(name).map(|at| &plan.columns[at]);
        match column {
            Some(column) if name.starts_with("type:") => {
                Some(format!("{} must fit {}", column.name, column.data_type))
            }
            Some(column) => Some(format!("{} must not be NULL", column.name)),
            None => (name == "malformed").then(|| "a record must be well formed".to_owned()),
        }
    };
    let names: BTreeSet<_> = quality::runs(table).iter().flat_map(|run| run.failed.keys()).collect();
    let view = |name: &String| {
        Some(json!({
            "name": name,
            "severity": plan.on_invalid_row,
            "wants": wants(name)?,
            "filter": null,
            "description": null,
            "reference": null,
            "record": quality::record(table, name, true, true),
        }))
    };
    names.into_iter().filter_map(view).collect()
}

fn facts(plan: &Plan, table: &CatalogTable) -> Vec<(&'static str, Value)> {
    let version = quality::runs(table).iter().rev().find_map(|run| run.version);
    let facts = [
        ("Owner", json!(plan.about.owner)),
        ("Domain", json!(plan.domain)),
        ("Layer", json!(plan.container)),
        ("Write mode", json!(plan.write_mode)),
        ("Last run", json!(quality::runs(table).last().map(quality::when))),
        ("Version", json!(version)),
        ("Dictionary", json!(table.dictionary)),
        ("Location", json!(table.location)),
    ];
    facts.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
