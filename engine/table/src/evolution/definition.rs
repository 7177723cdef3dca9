//! Builds the Delta metadata that a dictionary requires. Metadata that other tools added is preserved.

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

/// The metadata key that holds a partition field's grain.
pub const GRAIN: &str = "ingestia.partition";
pub const COMMENT: &str = "comment";
const TAGS: &str = "ingestia.tags";

/// The description of a check that is not the dictionary's.
pub const FOREIGN_CHECK: &str = "A CHECK that another tool put on the table.";

/// Returns the required metadata, and the CHECK constraints in it that Ingestia owns.
pub(super) fn required_metadata(
    plan: &Plan,
    layout: &Layout,
    column_sources: &[(DataType, ColumnSource)],
    stored: &TableMetadata,
    earlier: Option<&DictionarySummary>,
) -> (TableMetadata, BTreeMap<String, String>) {
    let mut fields = layout.fields.clone();
    for ((field, column), (_, origin)) in fields.iter_mut().zip(&plan.columns).zip(column_sources) {
        if let ColumnSource::Column(name, _) = origin {
            field.metadata = stored.field(name).map(|old| old.metadata.clone()).unwrap_or_default();
            let was_ours = earlier.is_some_and(|earlier| earlier.described_columns.contains(name));
            field.metadata.retain(|key, _| {
                !([TAGS, MARK, ORIGIN].contains(&key.as_str()) || (key == COMMENT && was_ours))
            });
        }
        field.metadata.extend(column.description.iter().map(|text| (COMMENT.to_owned(), json!(text))));
        // Tags are joined into one string, because readers disagree on metadata that is not text.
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
    fields.extend(layout.partition_fields.iter().map(|partition_field| {
        let metadata = [(GRAIN.to_owned(), json!(partition_field.grain.to_string()))].into_iter().collect();
        Field { metadata, ..Field::new(&partition_field.name, layout.partition_type(partition_field)) }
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
    let mut partition_columns = layout.partition_names();
    // Reordering the dictionary's columns does not repartition the table.
    if BTreeSet::from_iter(&partition_columns) == BTreeSet::from_iter(&stored.partition_columns) {
        partition_columns.clone_from(&stored.partition_columns);
    }
    (TableMetadata { description, fields, partition_columns, properties }, ours)
}

/// Renders a `check` constraint as the SQL of a Delta CHECK. Delta treats NULL as a violation, so the SQL allows NULL
/// explicitly.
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

/// Compiles the CHECK constraints and length limits that other tools added to the table.
pub(super) fn foreign_checks(
    plan: &Plan,
    metadata: &TableMetadata,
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
    let lengths: Vec<_> = metadata.fields.iter().filter_map(length_limit).collect();
    let lengths = lengths.iter().map(|(name, sql)| (name.as_str(), sql.as_str()));
    metadata.constraints().filter(|(name, sql)| !is_ours(name, sql)).chain(lengths).map(check).collect()
}

/// Returns the name and SQL of a column's length limit. Spark stores `varchar(n)` and `char(n)` as an annotated string,
/// and its writers enforce the length.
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

/// Whether the table needs a commit to reach the required metadata.
///
/// Format version 1 kept the sensitivity flags in the run records only. They alone cause no commit, and move into the
/// metadata with the next one.
pub(super) fn differs(
    required: &TableMetadata,
    stored: &TableMetadata,
    plan: &Plan,
    earlier: Option<&DictionarySummary>,
) -> bool {
    let mut required = required.clone();
    if stored.fields.iter().all(|field| !field.metadata.contains_key(MARK))
        && earlier.is_some_and(|earlier| earlier.masked() == masked_names(plan))
    {
        required
            .fields
            .iter_mut()
            .for_each(|field| field.metadata.retain(|key, _| key != MARK && key != ORIGIN));
    }
    required != *stored
}

/// Records the changes of descriptions, tags, column order and properties.
pub(super) fn compare(evolution: &mut Evolution, stored: &TableMetadata) {
    let required = &evolution.metadata;
    let safe = |description: String| Change::new(ChangeClass::Safe, description);
    let mut changes = Vec::new();
    if required.description != stored.description {
        let change = safe("change the table's description".to_owned());
        changes.push(change.between(stored.description.as_deref(), required.description.as_deref()));
    }
    for (field, old) in required.fields.iter().filter_map(|field| Some((field, stored.field(&field.name)?))) {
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
    if shared(required, stored) != shared(stored, required) {
        changes.push(safe("reorder the columns".to_owned()));
    }
    let keys: BTreeSet<_> = required.properties.keys().chain(stored.properties.keys()).collect();
    for key in keys.into_iter().filter(|key| !key.starts_with(&TableMetadata::constraint_key(""))) {
        let [before, after] = [stored, required].map(|side| side.properties.get(key).map(String::as_str));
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

/// The metadata key of a sensitive column. Its value is `true`, or `false` if the column is masked in its own table
/// only.
pub const MARK: &str = "ingestia.sensitive";

/// The metadata key that names the column from which the sensitivity flag was inherited.
pub const ORIGIN: &str = "ingestia.sensitiveFrom";
