//! What a run record keeps of its dictionary: the part that Delta's own metadata cannot hold.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_core::plan::{Check, Formula, Plan, Severity, Source, Test, Value, WriteMode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::wording::{OVERWRITE_SCOPE, Wording, or_default};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DictionarySummary {
    pub write_mode: WriteMode,
    pub key: Vec<String>,
    pub version: Option<String>,
    /// The renames that are done, as new name and old.
    pub renamed: BTreeMap<String, String>,
    /// The constraints that the stored rows have been tried on.
    pub constraints: BTreeMap<String, DeclaredConstraint>,
    /// What shapes new rows only, each with a hash of its meaning.
    pub rules: BTreeMap<String, String>,
    /// What we put in the table's metadata, and so may take out again. The rest is other tools'.
    pub stored_checks: BTreeMap<String, String>,
    pub properties: Vec<String>,
    pub has_description: bool,
    pub described_columns: Vec<String>,
    /// Older records lack it.
    #[serde(default)]
    pub wording: Option<Wording>,
    /// Counts the changes that gave keys or versions other digests. Traces of another epoch match no row.
    #[serde(default)]
    pub digest_epoch: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeclaredConstraint {
    pub meaning: String,
    /// False if it only warns.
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
                .filter_map(|check| Some((check.name.clone(), promise(plan, check)?)))
                .collect(),
            rules: rules(plan).into_iter().map(|rule| (rule.what, meaning(&rule.meaning))).collect(),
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

    /// The columns whose values were shown nowhere.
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

/// None for a check that says nothing about stored rows.
pub fn promise(plan: &Plan, check: &Check) -> Option<DeclaredConstraint> {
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

pub fn is_claim(check: &Check) -> bool {
    matches!(check.test, Test::PrimaryKey { .. } | Test::Unique { .. })
}

/// Something that shapes new rows only.
pub struct Rule {
    /// Its name in run records and in changes.
    pub what: String,
    meaning: serde_json::Value,
    pub words: String,
    /// The name of its check, if stored rows can be tried on it.
    pub check: Option<String>,
}

pub const DELETE_MISSING: &str = "`delete_missing`";
pub const READ_OPTIONS: &str = "the read options";

pub fn rules(plan: &Plan) -> Vec<Rule> {
    let rule = |what: &str, meaning, words| Rule { what: what.to_owned(), meaning, words, check: None };
    let mut rules = Vec::new();
    for check in &plan.checks {
        let test = match &check.test {
            Test::Rule { expr, .. } => json!(expr),
            Test::Whole { rule, .. } => json!(rule),
            Test::Structure => json!("structure"),
            _ => continue,
        };
        rules.push(Rule {
            what: format!("the rule `{}`", check.name),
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

/// The column whose expression or format a [`Rule`] is, by its `what`.
pub fn column_of(what: &str) -> Option<&str> {
    what.strip_prefix("the expression of `")
        .or_else(|| what.strip_prefix("the format of `"))?
        .strip_suffix('`')
}

/// Only those that differ from their default, so that a release with more options sees no change.
fn set_options(source: &Source) -> serde_json::Value {
    let (mut options, defaults) = (json!(Source { path: None, ..source.clone() }), json!(Source::default()));
    options
        .as_object_mut()
        .into_iter()
        .for_each(|options| options.retain(|key, value| *value != defaults[key]));
    options
}

fn meaning(json: &serde_json::Value) -> String {
    format!("{:032x}", xxh3_128(json.to_string().as_bytes()))
}
