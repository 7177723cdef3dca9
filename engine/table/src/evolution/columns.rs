//! Matches the dictionary's columns and partitions with the stored ones.

use ingestia_core::outcome::{Change, ChangeClass, ChangeKind};
use ingestia_core::plan::{Partition, Plan};
use ingestia_core::suggest::hint;
use ingestia_core::types::DataType;
use ingestia_core::words::listed;

use super::definition::GRAIN;
use super::{Evolution, StoredTable};
use crate::delta::{ColumnSource, Field, PartitionField, TableMetadata};
use crate::run_log::{self, DictionarySummary};
use crate::schema::{IS_CURRENT, Layout, VALID_FROM, VALID_TO};

const MERGE_SCHEMA: &str = "set `table.merge_schema: true` to let the dictionary add columns";

/// Returns the type of each column of the layout, and the stored column that supplies its values.
pub(super) fn column_sources(
    plan: &Plan,
    layout: &Layout,
    stored: &TableMetadata,
    earlier: Option<&DictionarySummary>,
) -> Vec<(DataType, ColumnSource)> {
    let find = |name: &str| stored.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
    // A `renamed_from` may stay in the dictionary after its rename, even once the old name is in use again.
    let renamed_from = |at: usize| {
        let column = plan.columns.get(at)?;
        let old = column.renamed_from.as_ref()?;
        let is_done = find(&column.name).is_some()
            && earlier.is_none_or(|earlier| earlier.renamed.get(&column.name) == Some(old));
        find(old).filter(|_| !is_done)
    };
    let renamed: Vec<_> = (0..layout.fields.len()).map(renamed_from).collect();
    let source = |at: usize| {
        renamed[at].or_else(|| find(&layout.fields[at].name).filter(|field| !renamed.contains(&Some(field))))
    };
    let origin = |at: usize| {
        // A table that becomes scd2 has one version of each key, so `_valid_from` comes from the version column.
        let found = source(at).or_else(|| {
            plan.version_column().filter(|_| layout.fields[at].name == VALID_FROM).and_then(source)
        });
        match found {
            Some(field) => ColumnSource::Column(field.name.clone(), field.data_type.clone()),
            None if layout.fields[at].name == IS_CURRENT => ColumnSource::True,
            None => ColumnSource::Null,
        }
    };
    (0..layout.fields.len()).map(|at| (layout.fields[at].data_type.clone(), origin(at))).collect()
}

/// Records the changes of columns and partitions. `has_rows` is true if some stored rows will outlive the run.
pub(super) fn compare(
    evolution: &mut Evolution,
    plan: &Plan,
    layout: &Layout,
    before: &StoredTable,
    has_rows: bool,
) {
    let stored = before.metadata;
    let mut added = Vec::new();
    for (at, field) in layout.fields.iter().enumerate() {
        let is_validity = [VALID_FROM, VALID_TO, IS_CURRENT].contains(&field.name.as_str());
        match evolution.column_sources[at].1.clone() {
            // The validity columns follow the version column, whose own change is reported.
            _ if is_validity => {}
            ColumnSource::Column(name, _) => {
                stored.field(&name).into_iter().for_each(|old| compare_field(evolution, at, field, old))
            }
            _ if at >= plan.columns.len() => added.push(&field.name),
            _ if let Some(old) =
                plan.columns[at].renamed_from.as_ref().filter(|old| stored.field(old).is_none()) =>
            {
                evolution.refuse(
                    format!("rename `{old}` to `{}`: the table has neither column", field.name),
                    &hint(old, stored.fields.iter().map(|field| field.name.as_str())),
                )
            }
            _ if !field.nullable && has_rows => evolution.push(addition(
                format!("add the column `{}`, which may not be NULL", field.name),
                Some("the stored rows have no value for it; add it as nullable, or reload with `apply --rebuild`"),
            )),
            _ => {
                let description = format!("add the column `{}` ({})", field.name, field.data_type);
                let change = addition(description, (!plan.merge_schema).then_some(MERGE_SCHEMA));
                evolution.push(change.between(None, run_log::column_settings(&plan.columns[at]).as_deref()));
            }
        }
    }
    if !added.is_empty() {
        let help = format!("{MERGE_SCHEMA}, or `table.enable_control_columns: false` to go without these");
        let description = format!("add the control columns {}", listed(&added));
        evolution.push(addition(description, (!plan.merge_schema).then_some(&help)));
    }
    if layout.position(IS_CURRENT).is_some()
        && [VALID_FROM, VALID_TO, IS_CURRENT].iter().any(|name| stored.field(name).is_none())
    {
        let change = Change::new(ChangeClass::Rewrite, "add the validity columns of scd2".to_owned());
        evolution.push(change.of_kind(ChangeKind::Add));
    }
    let is_kept = |field: &&Field| {
        let is_partition_field =
            field.name.starts_with("_partition_") && stored.partition_columns.contains(&field.name);
        is_partition_field
            || evolution
                .column_sources
                .iter()
                .any(|(_, origin)| matches!(origin, ColumnSource::Column(name, _) if *name == field.name))
    };
    for field in stored.fields.iter().filter(|field| !is_kept(field)).collect::<Vec<_>>() {
        let description = format!("drop the column `{}` and its values", field.name);
        evolution.push(
            Change::new(ChangeClass::Rewrite, description)
                .of_kind(ChangeKind::Drop)
                .of_columns(&[&field.name]),
        );
    }
    compare_partitions(evolution, layout, before);
}

/// Builds a change that adds columns. If `obstacle` is set, the change is refused with that text as its help.
fn addition(description: String, obstacle: Option<&str>) -> Change {
    let change = match obstacle {
        Some(help) => Change::new(ChangeClass::Refused, description).with_help(help),
        None => Change::new(ChangeClass::Safe, description),
    };
    change.of_kind(ChangeKind::Add)
}

fn compare_field(evolution: &mut Evolution, at: usize, new: &Field, old: &Field) {
    let name = &new.name;
    if old.name != *name {
        let description = format!("rename the column `{}` to `{name}`", old.name);
        evolution.push(Change::new(ChangeClass::Rewrite, description).of_columns(&[&old.name, name]));
    }
    if old.data_type != new.data_type {
        let description = format!("change the type of `{name}` from {} to {}", old.data_type, new.data_type);
        evolution.push(
            Change::new(ChangeClass::Rewrite, description)
                .tried_as(format!("type:{name}"))
                .of_columns(&[name]),
        );
    }
    match (old.nullable, new.nullable) {
        (true, false) => {
            let change = Change::new(ChangeClass::Checked, format!("forbid NULL in `{name}`"));
            evolution.push(change.tried_as(format!("not_null:{name}")));
        }
        (false, true) => evolution
            .push(Change::new(ChangeClass::Safe, format!("allow NULL in `{name}`")).of_columns(&[name])),
        _ => {}
    }
    if old.data_type != new.data_type || (old.nullable && !new.nullable) {
        evolution.backfill.columns.push(at);
    }
}

fn compare_partitions(evolution: &mut Evolution, layout: &Layout, before: &StoredTable) {
    let stored = before.metadata;
    let fits = |partition_field: &PartitionField| {
        let field = stored
            .field(&partition_field.name)
            .filter(|field| stored.partition_columns.contains(&field.name));
        field.is_some_and(|field| match field.metadata.get(GRAIN) {
            _ if field.data_type != layout.partition_type(partition_field) => false,
            Some(grain) => *grain == partition_field.grain.to_string(),
            None => before
                .files
                .iter()
                .filter_map(|file| file.partition_value(&partition_field.name))
                .all(|value| may_be(partition_field.grain, value)),
        })
    };
    if stored.partition_columns.len() == layout.partition_fields.len()
        && layout.partition_fields.iter().all(fits)
    {
        return;
    }
    let describe = |metadata: &TableMetadata| {
        let each = metadata.partition_columns.iter().map(|name| {
            let grain = metadata.field(name).and_then(|field| field.metadata.get(GRAIN)?.as_str());
            grain.map_or_else(
                || name.clone(),
                |grain| format!("{}: {grain}", name.trim_start_matches("_partition_")),
            )
        });
        listed(&each.collect::<Vec<_>>())
    };
    let change =
        format!("change the partitions from {} to {}", describe(stored), describe(&evolution.metadata));
    evolution.note(ChangeClass::Rewrite, change);
}

/// Whether a partition value that another tool wrote could have this grain. Buckets never match, because the other tool
/// may have used any hash.
fn may_be(grain: Partition, value: &str) -> bool {
    match grain {
        Partition::Value => true,
        Partition::Bucket(_) => false,
        Partition::Year => value.len() == "2024".len(),
        Partition::Month => value.len() == "2024-03".len(),
        Partition::Day => value.len() == "2024-03-09".len(),
        Partition::Hour => value.len() == "2024-03-09-14".len(),
    }
}
