//! What a run record keeps of its dictionary: the part that Delta's own metadata cannot hold.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_core::plan::{Check, Plan, Severity, Source, Test, Value, WriteMode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Declared {
    pub write_mode: WriteMode,
    pub key: Vec<String>,
    pub version: Option<String>,
    /// The renames that are done, as new name and old.
    pub renamed: BTreeMap<String, String>,
    /// The constraints that the stored rows have been tried on.
    pub constraints: BTreeMap<String, Promise>,
    /// What shapes new rows only, each with a hash of its meaning.
    pub rules: BTreeMap<String, String>,
    /// What we put in the table's metadata, and so may take out again. The rest is other tools'.
    pub stored_checks: BTreeMap<String, String>,
    pub properties: Vec<String>,
    pub has_description: bool,
    pub described_columns: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Promise {
    pub meaning: String,
    /// False if it only warns.
    pub binds: bool,
}

impl Declared {
    pub(super) fn of(plan: &Plan, stored_checks: BTreeMap<String, String>) -> Self {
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
            rules: rules(plan),
            stored_checks,
            properties: plan.properties.keys().cloned().collect(),
            has_description: plan.description.is_some(),
            described_columns: columns()
                .filter(|column| column.description.is_some())
                .map(|column| column.name.clone())
                .collect(),
        }
    }
}

/// None for a check that says nothing about stored rows.
pub(super) fn promise(plan: &Plan, check: &Check) -> Option<Promise> {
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
    Some(Promise { meaning: meaning(&json!([test, check.filter])), binds: check.severity != Severity::Warn })
}

pub(super) fn is_claim(check: &Check) -> bool {
    matches!(check.test, Test::PrimaryKey { .. } | Test::Unique { .. })
}

fn rules(plan: &Plan) -> BTreeMap<String, String> {
    let mut rules = BTreeMap::new();
    for check in &plan.checks {
        let test = match &check.test {
            Test::Rule { expr, .. } => json!(expr),
            Test::Whole { rule, .. } => json!(rule),
            Test::Structure => json!("structure"),
            _ => continue,
        };
        rules.insert(
            format!("the rule `{}`", check.name),
            json!([test, check.filter, check.severity, check.max_failures]),
        );
    }
    for column in &plan.columns {
        if let Value::Computed(formula) = &column.value {
            rules.insert(format!("the expression of `{}`", column.name), json!(formula.ast));
        }
        rules.extend(
            column.format.iter().map(|format| (format!("the format of `{}`", column.name), json!(format))),
        );
    }
    rules.extend(plan.delete_when.iter().map(|formula| ("`delete_when`".to_owned(), json!(formula.ast))));
    rules.extend(plan.delete_missing.then(|| ("`delete_missing`".to_owned(), json!(true))));
    rules.insert("`on_invalid_row`".to_owned(), json!(plan.on_invalid_row));
    rules.insert("the read options".to_owned(), set_options(&plan.source));
    rules.into_iter().map(|(what, json)| (what, meaning(&json))).collect()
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
