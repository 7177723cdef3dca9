//! Compares a project with another checkout of it, without a lake. The base's dictionaries stand in for the stored
//! tables.

use std::collections::HashSet;
use std::path::Path;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Diagnostic, Level};
use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::Plan;
use ingestia_project::project::{Base, Project, Table};
use ingestia_table::evolution::Evolution;
use serde_json::json;

use super::flow::Readers;
use super::impact;
use super::planned_run::declared;
use super::preview::Preview;
use crate::saved_plan::Action;

/// How a project's dictionaries differ from those of another checkout.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Comparison {
    /// The project's tables in order, followed by the tables that only the base declares.
    pub tables: Vec<Preview>,
    /// The errors in the base's dictionaries, as warnings. The affected tables cannot be compared.
    pub warnings: Vec<Diagnostic>,
}

/// Returns the changes that a lake loaded under the dictionaries in `base` would need. No lake or source is read.
///
/// `base` is another checkout, in which the project's paths are looked up, or its folder of dictionaries.
///
/// # Errors
///
/// Fails if `base` cannot be opened. An error in one of its dictionaries is only a warning.
pub fn compare(project: &Project, base: &Path) -> Result<Comparison> {
    let base = Base::open(project, base)?;
    let mut readers = Readers::around(project.tables());
    let mut tables = Vec::new();
    let mut kept = HashSet::new();
    for table in project.tables() {
        let mut preview = declared(table)?;
        let old = base.find(table);
        if old.is_some() || !base.is_broken(table) {
            (preview.action, preview.changes) = changes(&base, old, table);
        }
        kept.extend(old.map(Table::name));
        tables.push(readers.add_to(preview, table));
    }
    for table in base.tables().filter(|table| kept.insert(table.name())) {
        let change = safe("stop loading the table; what is stored stays").of_kind(ChangeKind::Drop);
        let preview = Preview { action: Action::Remove, changes: vec![change], ..declared(table)? };
        tables.push(readers.add_to(preview, table));
        readers.tables.retain(|known| known.name() != table.name());
        readers.tables.push(table.clone());
    }
    impact::add(&mut tables, &readers.tables);
    let warn = |diagnostic: &Diagnostic| {
        let mut warning = diagnostic.clone();
        (warning.level, warning.message) = (Level::Warning, format!("in the base: {}", diagnostic.message));
        warning.with_help("a table whose base cannot be read is shown whole, as it is declared now")
    };
    Ok(Comparison { tables, warnings: base.diagnostics.iter().map(warn).collect() })
}

fn safe(description: &str) -> Change {
    Change::new(ChangeClass::Safe, description.to_owned())
}

fn changes(base: &Base, old: Option<&Table>, new: &Table) -> (Action, Vec<Change>) {
    let location = new.declared_location();
    let stored = old.filter(|old| old.declared_location() == location).map(|old| &**old.plan());
    let mut changes = Evolution::since(stored, new.plan()).changes;
    if let Some(stored) = stored {
        changes.extend(labels(stored, new.plan()));
        if changes.is_empty() && stored != &**new.plan() {
            changes.push(safe("reword the dictionary, with no effect on the table or its rows"));
        }
    } else if let Some(old) = old {
        let change = safe("move the table").between(Some(&old.declared_location()), Some(&location));
        changes.push(
            change.with_help("it starts empty there, unless you move its folder and its quarantine's first"),
        );
    }
    if let Some([from, to]) = old.and_then(|old| base.moved(old, new)) {
        changes.push(safe("move the dictionary").between(Some(&from), Some(&to)));
    }
    (Action::of(&changes, stored.is_none()), changes)
}

/// Lists the changes to dictionary fields that are not stored in the lake.
fn labels(old: &Plan, new: &Plan) -> Vec<Change> {
    let of = |plan: &Plan| {
        [
            ("the table's name", json!(plan.table.to_string())),
            ("`domain`", json!(plan.domain)),
            ("`owner`", json!(plan.about.owner)),
            ("`tags`", listed(plan.about.tags.iter())),
            ("`consumers`", listed(plan.about.consumers.iter().map(|consumer| &consumer.name))),
            ("`container`", json!(plan.container)),
            ("`purpose`", json!(plan.purpose)),
            ("`merge_schema`", json!(plan.merge_schema.to_string())),
        ]
    };
    let changed = of(old).into_iter().zip(of(new)).filter(|(old, new)| old != new);
    changed
        .map(|((what, old), (_, new))| safe(&format!("change {what}")).between(old.as_str(), new.as_str()))
        .collect()
}

/// Joins names with commas. Returns null if there are none.
fn listed<'a>(names: impl Iterator<Item = &'a String>) -> serde_json::Value {
    json!(names.cloned().reduce(|all, name| format!("{all}, {name}")))
}
