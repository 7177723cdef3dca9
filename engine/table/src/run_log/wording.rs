//! A readable description of a dictionary. A run record stores it, so that the next plan can show old and new values.

use std::collections::BTreeMap;

use ingestia_core::plan::{Column, Plan, Value};
use ingestia_core::words::clipped;
use serde::{Deserialize, Serialize};

use super::declared;

/// The limit on each description. Every run record repeats the descriptions, and a value list or query can be very
/// long.
const MAX_CHARS: usize = 2000;

pub const SOURCE: &str = "the source";
pub const OVERWRITE_SCOPE: &str = "`overwrite_scope`";
pub const KEEPS_MISSING: &str = "`delete_missing: false`";
pub const DEFAULTS: &str = "the defaults";

/// Descriptions of a dictionary's rules, constraints and settings, stored as `state.declared.wording`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wording {
    /// The rules, under the same keys as in `DictionarySummary::rules`.
    pub rules: BTreeMap<String, String>,
    pub constraints: BTreeMap<String, String>,
    /// The other settings that control a run.
    pub settings: BTreeMap<String, String>,
    /// The read and storage settings of each column that does not use the defaults.
    pub columns: BTreeMap<String, String>,
    /// The names of the masked columns, whose values are never shown.
    pub masked: Vec<String>,
    /// Whether the source has columns that are sensitive upstream, which the table may leave out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_sensitive_source: bool,
}

impl Wording {
    pub(super) fn of(plan: &Plan) -> Self {
        let constraints =
            plan.checks.iter().filter(|check| declared::declared_constraint(plan, check).is_some());
        let settings = [
            (SOURCE, Some(plan.origin())),
            (OVERWRITE_SCOPE, plan.replaces_partitions().then(|| "partitions".to_owned())),
            ("`max_removed`", plan.max_removed.map(|limit| limit.to_string())),
            (
                KEEPS_MISSING,
                plan.keeps_missing.then(|| "keep the keys that the source no longer has".to_owned()),
            ),
            (
                "`allow_empty`",
                plan.allow_empty.then(|| "a source with no rows may empty the table".to_owned()),
            ),
        ];
        Self {
            masked: masked_names(plan),
            has_sensitive_source: !plan.inherited.sources.is_empty(),
            rules: kept(declared::rules(plan).into_iter().map(|rule| (rule.label, rule.words))),
            constraints: kept(constraints.map(|check| (check.name.clone(), plan.demand(check)))),
            settings: kept(
                settings.into_iter().filter_map(|(label, words)| Some((label.to_owned(), words?))),
            ),
            columns: kept(plan.columns.iter().filter_map(|column| {
                // Sensitivity is recorded in `masked` instead.
                Some((column.name.clone(), column_settings(&Column { sensitive: false, ..column.clone() })?))
            })),
        }
    }
}

pub fn masked_names(plan: &Plan) -> Vec<String> {
    let masked = plan.columns.iter().zip(plan.masked()).filter(|(_, is_masked)| *is_masked);
    masked.map(|(column, _)| column.name.clone()).collect()
}

fn kept(entries: impl Iterator<Item = (String, String)>) -> BTreeMap<String, String> {
    entries.map(|(label, words)| (label, clipped(&words, MAX_CHARS).into_owned())).collect()
}

/// Describes a column's source names and flags. Returns `None` if all have their defaults.
pub fn column_settings(column: &Column) -> Option<String> {
    let source = &column.source;
    let is_read_by_another_name =
        column.value == Value::Read && (source.name != column.name || !source.aliases.is_empty());
    let names: Vec<_> = source.all().map(|name| format!("{name:?}")).collect();
    let flags = [(source.optional, "optional"), (column.sensitive, "sensitive"), (column.z_order, "z_order")];
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned());
    let from = is_read_by_another_name.then(|| format!("from {}", names.join(" or ")));
    let settings: Vec<_> = from.into_iter().chain(flags).collect();
    (!settings.is_empty()).then(|| settings.join(", "))
}

pub(super) fn or_default(settings: &[String]) -> String {
    if settings.is_empty() { DEFAULTS.to_owned() } else { settings.join(", ") }
}
