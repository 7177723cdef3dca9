//! The Delta metadata that a dictionary calls for. What other tools put there stays.

use std::collections::{BTreeMap, BTreeSet};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::expr::{self, Scope};
use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::{Check, Mark, Plan, Severity, Test};
use ingestia_core::types::DataType;
use serde_json::json;

use super::Evolution;
use crate::delta::{ColumnSource, Field, TableMetadata};
use crate::run_log::{DictionarySummary, masked_names};
use crate::schema::Layout;

/// The key in a helper column's metadata that tells its grain.
pub const GRAIN: &str = "ingestia.partition";
pub const COMMENT: &str = "comment";
const TAGS: &str = "ingestia.tags";

/// The description of a check that is not the dictionary's.
pub const FOREIGN_CHECK: &str = "A CHECK that another tool put on the table.";

/// The definition, and those of its CHECKs that are ours.
pub(super) fn wanted(
    plan: &Plan,
    layout: &Layout,
    origins: &[(DataType, ColumnSource)],
    stored: &TableMetadata,
    earlier: Option<&DictionarySummary>,
) -> (TableMetadata, BTreeMap<String, String>) {
    let mut fields = layout.fields.clone();
    for ((field, column), (_, origin)) in fields.iter_mut().zip(&plan.columns).zip(origins) {
        if let ColumnSource::Column(name, _) = origin {
            field.metadata = stored.field(name).map(|old| old.metadata.clone()).unwrap_or_default();
            let was_ours = earlier.is_some_and(|earlier| earlier.described_columns.contains(name));
            field.metadata.retain(|key, _| {
                !([TAGS, MARK, ORIGIN].contains(&key.as_str()) || (key == COMMENT && was_ours))
            });
        }
        field.metadata.extend(column.description.iter().map(|text| (COMMENT.to_owned(), json!(text))));
        // Readers differ on metadata that is not text.
        field
            .metadata
            .extend((!column.tags.is_empty()).then(|| (TAGS.to_owned(), json!(column.tags.join(", ")))));
    }
    let marks = plan.columns.iter().zip(plan.masked()).zip(plan.marks());
    for (field, ((column, is_masked), mark)) in fields.iter_mut().zip(marks) {
        field
            .metadata
            .extend(is_masked.then(|| (MARK.to_owned(), json!((!column.declassified).to_string()))));
        if let Some(Mark::From(origin)) = mark {
            field.metadata.insert(ORIGIN.to_owned(), json!(origin));
        }
    }
    for field in &mut fields[plan.columns.len()..] {
        field.metadata = stored.field(&field.name).map(|old| old.metadata.clone()).unwrap_or_default();
    }
    fields.extend(layout.helpers.iter().map(|helper| {
        let metadata = [(GRAIN.to_owned(), json!(helper.grain.to_string()))].into_iter().collect();
        Field { metadata, ..Field::new(&helper.name, layout.helper_type(helper)) }
    }));

    let mut properties = stored.properties.clone();
    if let Some(earlier) = earlier {
        properties.retain(|key, value| {
            !earlier.properties.contains(key) && earlier.stored_checks.get(key) != Some(value)
        });
    }
    properties.extend(plan.properties.clone());
    let mut ours = BTreeMap::new();
    for (key, sql) in plan
        .checks
        .iter()
        .filter_map(|check| Some((TableMetadata::constraint_key(&check.name), portable(check)?)))
    {
        if *properties.entry(key.clone()).or_insert_with(|| sql.clone()) == sql {
            ours.insert(key, sql);
        }
    }
    let kept_description =
        stored.description.clone().filter(|_| !earlier.is_some_and(|earlier| earlier.has_description));
    let description = plan.description.clone().or(kept_description);
    let mut partition_columns = layout.helper_names();
    // Moving columns about in the dictionary does not repartition the table.
    if BTreeSet::from_iter(&partition_columns) == BTreeSet::from_iter(&stored.partition_columns) {
        partition_columns.clone_from(&stored.partition_columns);
    }
    (TableMetadata { description, fields, partition_columns, properties }, ours)
}

/// A `check` as a Delta CHECK. There NULL is a violation, so it is let through by name.
fn portable(check: &Check) -> Option<String> {
    let Test::Constraint { expr } = &check.test else { return None };
    let sql = expr.portable().filter(|_| check.severity != Severity::Warn)?;
    let holds = format!("(({sql}) IS NULL) OR ({sql})");
    match &check.filter {
        Some(filter) => {
            filter.portable().map(|filter| format!("(({filter}) IS NULL) OR (NOT ({filter})) OR {holds}"))
        }
        None => Some(holds),
    }
}

pub(super) fn foreign_checks(
    plan: &Plan,
    definition: &TableMetadata,
    declared: &DictionarySummary,
) -> Result<Vec<Check>> {
    let mut scope = Scope::new();
    for (at, column) in plan.columns.iter().enumerate() {
        scope.add(&column.name, at, Some(column.data_type.clone()));
    }
    let is_ours = |name: &str, sql: &str| {
        declared.stored_checks.get(&TableMetadata::constraint_key(name)).is_some_and(|own| own == sql)
    };
    let check = |(name, sql): (&str, &str)| {
        let expr = expr::parse_stored(&format!("coalesce(({sql}), false)"))
            .and_then(|ast| expr::bind_condition(&ast, &scope));
        let expr = expr.map_err(|error| {
            let message = format!(
                "the table has the CHECK `{name}` ({sql}), which is no expression over the dictionary's columns: {}",
                error.message
            );
            let help = "drop that constraint with the tool that added it, and declare it in the dictionary";
            Error::usage(Diagnostic::error(Code::UnsupportedTable, message).with_help(help))
        })?;
        Ok(Check {
            name: name.to_owned(),
            severity: Severity::Error,
            description: Some(FOREIGN_CHECK.to_owned()),
            filter: None,
            max_failures: None,
            test: Test::Rule { expr, wants: format!("the table's own CHECK ({sql}) must be true") },
        })
    };
    let lengths: Vec<_> = definition.fields.iter().filter_map(length_limit).collect();
    let lengths = lengths.iter().map(|(name, sql)| (name.as_str(), sql.as_str()));
    definition.constraints().filter(|(name, sql)| !is_ours(name, sql)).chain(lengths).map(check).collect()
}

/// Spark stores `varchar(n)` and `char(n)` as a string with a note, and its writers enforce the length.
fn length_limit(field: &Field) -> Option<(String, String)> {
    let note = field
        .metadata
        .get("__CHAR_VARCHAR_TYPE_STRING")?
        .as_str()
        .filter(|_| field.data_type == DataType::String)?;
    let most: u32 = note.split_once("char(")?.1.strip_suffix(')')?.parse().ok()?;
    let column = expr::quote_name(&field.name);
    Some((format!("length:{}", field.name), format!("{column} IS NULL OR length({column}) <= {most}")))
}

/// Whether the table needs a commit to have the wanted definition. Format 1 kept its marks in the run records
/// alone, and they move into the metadata with the next commit that is due anyway.
pub(super) fn differs(
    wanted: &TableMetadata,
    stored: &TableMetadata,
    plan: &Plan,
    earlier: Option<&DictionarySummary>,
) -> bool {
    let mut wanted = wanted.clone();
    if stored.fields.iter().all(|field| !field.metadata.contains_key(MARK))
        && earlier.is_some_and(|earlier| earlier.masked() == masked_names(plan))
    {
        wanted
            .fields
            .iter_mut()
            .for_each(|field| field.metadata.retain(|key, _| key != MARK && key != ORIGIN));
    }
    wanted != *stored
}

/// Tells the changes of descriptions and properties.
pub(super) fn compare(evolution: &mut Evolution, stored: &TableMetadata) {
    let wanted = &evolution.definition;
    let safe = |description: String| Change::new(ChangeClass::Safe, description);
    let mut changes = Vec::new();
    if wanted.description != stored.description {
        let change = safe("change the table's description".to_owned());
        changes.push(change.between(stored.description.as_deref(), wanted.description.as_deref()));
    }
    for (field, old) in wanted.fields.iter().filter_map(|field| Some((field, stored.field(&field.name)?))) {
        let changed = [(COMMENT, "description"), (TAGS, "tags")]
            .into_iter()
            .filter(|(key, _)| field.metadata.get(*key) != old.metadata.get(*key));
        changes.extend(changed.map(|(key, what)| {
            let [before, after] = [old, field].map(|field| field.metadata.get(key)?.as_str());
            safe(format!("change the {what} of `{}`", field.name)).between(before, after)
        }));
    }
    let shared = |of: &TableMetadata, with: &TableMetadata| -> Vec<String> {
        of.fields
            .iter()
            .filter(|field| with.field(&field.name).is_some())
            .map(|field| field.name.clone())
            .collect()
    };
    if shared(wanted, stored) != shared(stored, wanted) {
        changes.push(safe("reorder the columns".to_owned()));
    }
    let keys: BTreeSet<_> = wanted.properties.keys().chain(stored.properties.keys()).collect();
    for key in keys.into_iter().filter(|key| !key.starts_with(&TableMetadata::constraint_key(""))) {
        let [before, after] = [stored, wanted].map(|side| side.properties.get(key).map(String::as_str));
        let change = match after {
            _ if after == before => continue,
            Some(value) => safe(format!("set the property `{key}` to `{value}`"))
                .of_kind(if before.is_some() { ChangeKind::Alter } else { ChangeKind::Add }),
            None => safe(format!("unset the property `{key}`")).of_kind(ChangeKind::Drop),
        };
        changes.push(change.between(before, None));
    }
    evolution.changes.extend(changes);
}

/// The key in a column's metadata: `true`, or `false` for a column that is hidden in its own table alone.
pub const MARK: &str = "ingestia.sensitive";

/// The key that names the column from which the mark was inherited.
pub const ORIGIN: &str = "ingestia.sensitiveFrom";
