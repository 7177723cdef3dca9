//! The summary of a dictionary that a run record stores as `state.declared`.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_core::plan::{Check, Formula, Plan, Severity, Source, Test, Value, WriteMode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::wording::{OVERWRITE_SCOPE, Wording, or_default};

/// The parts of a dictionary that Delta's metadata cannot store. The next run compares its own dictionary with them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DictionarySummary {
    pub write_mode: WriteMode,
    /// The names of the key columns.
    pub key: Vec<String>,
    /// The name of the version column, which the dictionary calls `delta_column`.
    pub version: Option<String>,
    /// The applied column renames, from new name to old name.
    pub renamed: BTreeMap<String, String>,
    /// The constraints that the stored rows have been checked against, by name.
    pub constraints: BTreeMap<String, DeclaredConstraint>,
    /// The rules and options that affect new rows only, each with a hash of its meaning.
    pub rules: BTreeMap<String, String>,
    /// The CHECK constraints that Ingestia added, from table property to SQL.
    ///
    /// This field and the next three list what Ingestia put in the table's metadata, and so may remove again. The rest
    /// of the metadata belongs to other tools.
    pub stored_checks: BTreeMap<String, String>,
    /// The keys of the table properties that the dictionary set.
    pub properties: Vec<String>,
    /// Whether the dictionary set the table's description.
    pub has_description: bool,
    /// The columns whose comment the dictionary set.
    pub described_columns: Vec<String>,
    /// The dictionary in readable form, for plans. Older records lack it.
    #[serde(default)]
    pub wording: Option<Wording>,
    /// The number of changes that gave keys or versions different digests. Key logs from another epoch match no row.
    #[serde(default)]
    pub digest_epoch: u32,
}

/// A constraint as a run record stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeclaredConstraint {
    /// A hash of the constraint's test and filter. The name and severity are not part of it.
    pub meaning: String,
    /// Whether the constraint is enforced. False if it only warns.
    pub binds: bool,
}

impl DictionarySummary {
    pub fn overwrites_partitions(&self) -> bool {
        self.wording.as_ref().is_some_and(|wording| wording.settings.contains_key(OVERWRITE_SCOPE))
    }

    pub fn of(plan: &Plan, stored_checks: BTreeMap<String, String>) -> Self {
        let name = |column: usize| plan.columns[column].name.clone();
        let columns = || plan.columns.iter();
        Self {
            write_mode: plan.write_mode,
            key: plan.key().iter().map(|&column| name(column)).collect(),
            version: plan.version_column().map(name),
            renamed: columns()
                .filter_map(|column| Some((column.name.clone(), column.renamed_from.clone()?)))
                .collect(),
            constraints: plan
                .checks
                .iter()
                .filter_map(|check| Some((check.name.clone(), declared_constraint(plan, check)?)))
                .collect(),
            rules: rules(plan).into_iter().map(|rule| (rule.label, meaning(&rule.meaning))).collect(),
            stored_checks,
            properties: plan.properties.keys().cloned().collect(),
            has_description: plan.description.is_some(),
            described_columns: columns()
                .filter(|column| column.description.is_some())
                .map(|column| column.name.clone())
                .collect(),
            wording: Some(Wording::of(plan)),
            digest_epoch: 0,
        }
    }

    /// Returns the names of the masked columns.
    pub fn masked(&self) -> &[String] {
        self.wording.as_ref().map_or(&[], |wording| &wording.masked)
    }

    /// Whether a quarantined row may hold a sensitive value.
    pub fn has_sensitive(&self) -> bool {
        !self.masked().is_empty() || self.wording.as_ref().is_some_and(|wording| wording.has_sensitive_source)
    }

    /// Whether each file was a snapshot of all keys.
    pub fn deletes_missing(&self) -> bool {
        self.rules.contains_key(DELETE_MISSING)
    }
}

/// Returns the stored form of a constraint, or `None` for a check that guarantees nothing about stored rows.
pub fn declared_constraint(plan: &Plan, check: &Check) -> Option<DeclaredConstraint> {
    let names =
        |columns: &[usize]| columns.iter().map(|&column| &plan.columns[column].name).collect::<Vec<_>>();
    let set = |columns: &[usize]| BTreeSet::from_iter(names(columns));
    let test = match &check.test {
        Test::Rule { .. } | Test::Whole { .. } | Test::Structure => return None,
        Test::Constraint { expr } => json!({"check": expr}),
        Test::PrimaryKey { columns } => json!({"primary_key": set(columns)}),
        Test::Unique { columns } => json!({"unique": set(columns)}),
        Test::ForeignKey { columns, table, referenced } => {
            json!({"foreign_key": [names(columns), table.to_string(), referenced]})
        }
    };
    Some(DeclaredConstraint {
        meaning: meaning(&json!([test, check.filter])),
        binds: check.severity != Severity::Warn,
    })
}

pub fn is_unique_constraint(check: &Check) -> bool {
    matches!(check.test, Test::PrimaryKey { .. } | Test::Unique { .. })
}

/// A rule, expression or option that affects new rows only.
pub struct Rule {
    /// The name of the rule in run records and in reported changes.
    pub label: String,
    /// The JSON whose hash is stored.
    meaning: serde_json::Value,
    /// The rule in readable form.
    pub words: String,
    /// The name of the rule's check, if the stored rows can be checked against it.
    pub check: Option<String>,
}

pub const DELETE_MISSING: &str = "`delete_missing`";
pub const READ_OPTIONS: &str = "the read options";

pub fn rules(plan: &Plan) -> Vec<Rule> {
    let rule = |label: &str, meaning, words| Rule { label: label.to_owned(), meaning, words, check: None };
    let mut rules = Vec::new();
    for check in &plan.checks {
        let test = match &check.test {
            Test::Rule { expr, .. } => json!(expr),
            Test::Whole { rule, .. } => json!(rule),
            Test::Structure => json!("structure"),
            _ => continue,
        };
        rules.push(Rule {
            label: format!("the rule `{}`", check.name),
            meaning: json!([test, check.filter, check.severity, check.max_failures]),
            words: plan.demand(check),
            check: (check.test != Test::Structure).then(|| check.name.clone()),
        });
    }
    for column in &plan.columns {
        if let Value::Computed(Formula { ast, .. }) = &column.value {
            rules.push(rule(&format!("the expression of `{}`", column.name), json!(ast), ast.to_string()));
        }
        if let Some(format) = &column.format {
            rules.push(rule(&format!("the format of `{}`", column.name), json!(format), format.clone()));
        }
    }
    if let Some(Formula { ast, .. }) = &plan.filter {
        rules.push(rule("`source.where`", json!(ast), ast.to_string()));
    }
    if let Some(Formula { ast, .. }) = &plan.delete_when {
        rules.push(rule("`delete_when`", json!(ast), ast.to_string()));
    }
    if plan.delete_missing {
        rules.push(rule(DELETE_MISSING, json!(true), "delete the keys that a file lacks".to_owned()));
    }
    if let Some(ast) = plan.snapshot_time.as_ref().map(|time| &time.formula.ast) {
        rules.push(rule("`snapshot_time`", json!(ast), ast.to_string()));
    }
    rules.push(rule("`on_invalid_row`", json!(plan.on_invalid_row), plan.on_invalid_row.to_string()));
    rules.push(rule(READ_OPTIONS, set_options(&plan.source), or_default(&plan.read_options())));
    rules
}

/// Returns the column that a `Rule` label names, if the rule is a column's expression or format.
pub fn column_of(label: &str) -> Option<&str> {
    label
        .strip_prefix("the expression of `")
        .or_else(|| label.strip_prefix("the format of `"))?
        .strip_suffix('`')
}

/// Returns the read options that differ from their defaults, so that a release with more options sees no change.
fn set_options(source: &Source) -> serde_json::Value {
    let mut options = json!(Source { path: None, ..source.clone() });
    let defaults = json!(Source::default());
    options
        .as_object_mut()
        .into_iter()
        .for_each(|options| options.retain(|key, value| *value != defaults[key]));
    options
}

fn meaning(json: &serde_json::Value) -> String {
    format!("{:032x}", xxh3_128(json.to_string().as_bytes()))
}
