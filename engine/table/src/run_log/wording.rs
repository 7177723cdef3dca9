//! A dictionary in words, which a run record keeps so that the next plan can tell old from new.

use std::collections::BTreeMap;

use ingestia_core::plan::{Column, Plan, Value};
use ingestia_core::report::words::clipped;
use serde::{Deserialize, Serialize};

use super::declared;

/// Every run record holds these words, and a list of values or a query can be very long.
const MOST_CHARS: usize = 2000;

pub const SOURCE: &str = "the source";
pub const OVERWRITE_SCOPE: &str = "`overwrite_scope`";
pub const KEEPS_MISSING: &str = "`delete_missing: false`";
pub const DEFAULTS: &str = "the defaults";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wording {
    /// By their names in [`super::Declared`].
    pub rules: BTreeMap<String, String>,
    pub constraints: BTreeMap<String, String>,
    /// What else steers a run.
    pub settings: BTreeMap<String, String>,
    /// How each column is read and kept, unless all is as by default.
    pub columns: BTreeMap<String, String>,
    /// The columns whose values are shown nowhere.
    pub masked: Vec<String>,
    /// Whether the source has columns that are sensitive upstream, which the table may leave out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_sensitive_source: bool,
}

impl Wording {
    pub(super) fn of(plan: &Plan) -> Self {
        let constraints = plan.checks.iter().filter(|check| declared::promise(plan, check).is_some());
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
            rules: kept(declared::rules(plan).into_iter().map(|rule| (rule.what, rule.words))),
            constraints: kept(constraints.map(|check| (check.name.clone(), plan.demand(check)))),
            settings: kept(settings.into_iter().filter_map(|(what, words)| Some((what.to_owned(), words?)))),
            columns: kept(plan.columns.iter().filter_map(|column| {
                // `masked` tells of that.
                Some((column.name.clone(), traits(&Column { sensitive: false, ..column.clone() })?))
            })),
        }
    }
}

pub fn masked_names(plan: &Plan) -> Vec<String> {
    let masked = plan.columns.iter().zip(plan.masked()).filter(|(_, is_masked)| *is_masked);
    masked.map(|(column, _)| column.name.clone()).collect()
}

fn kept(entries: impl Iterator<Item = (String, String)>) -> BTreeMap<String, String> {
    entries.map(|(what, words)| (what, clipped(&words, MOST_CHARS).into_owned())).collect()
}

pub fn traits(column: &Column) -> Option<String> {
    let source = &column.source;
    let is_read_by_another_name =
        column.value == Value::Read && (source.name != column.name || !source.aliases.is_empty());
    let names: Vec<_> = source.all().map(|name| format!("{name:?}")).collect();
    let flags = [(source.optional, "optional"), (column.sensitive, "sensitive"), (column.z_order, "z_order")];
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned());
    let from = is_read_by_another_name.then(|| format!("from {}", names.join(" or ")));
    let traits: Vec<_> = from.into_iter().chain(flags).collect();
    (!traits.is_empty()).then(|| traits.join(", "))
}

pub(super) fn or_default(settings: &[String]) -> String {
    if settings.is_empty() { DEFAULTS.to_owned() } else { settings.join(", ") }
}
