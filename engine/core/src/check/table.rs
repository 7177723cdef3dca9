//! The `table` section, and whether the rest of the dictionary fits its write mode.

use super::columns::Columns;
use super::{checks, names, paths, placed};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{OnInvalidRow, Table, text};
use crate::document::{At, Place};
use crate::plan::{
    Container, OnChangedFile, OverwriteScope, Plan, Purpose, Severity, TableRef, Test, WriteMode,
};

/// A plan with the table's settings, and as yet no source, columns or checks.
pub(super) fn settings(name: &str, written: &Table, dictionary: At, faults: &mut Vec<Diagnostic>) -> Plan {
    let at = dictionary.get("table");
    faults.extend(names::folder("table", name, &dictionary.name()));
    for (key, name) in [("catalog", &written.catalog), ("schema", &written.schema)] {
        faults.extend(name.as_ref().and_then(|name| names::folder(key, name, &at.get(key).place())));
    }
    if let Some(location) = &written.location {
        placed(paths::check(location).and_then(|()| paths::below_lake(location)), at.get("location"), faults);
    }
    faults.extend(purpose_fault(written, at));
    Plan {
        table: TableRef {
            catalog: text(&written.catalog).unwrap_or_else(|| TableRef::DEFAULT_CATALOG.to_owned()),
            schema: text(&written.schema).unwrap_or_default(),
            name: name.to_owned(),
        },
        description: text(&written.description),
        domain: text(&written.domain),
        about: Default::default(),
        inherited: Default::default(),
        container: written.container,
        purpose: written.purpose,
        write_mode: written.write_mode.unwrap_or(WriteMode::Append),
        overwrite_scope: written.overwrite_scope.unwrap_or_default(),
        allow_empty: written.allow_empty.unwrap_or(false),
        delete_when: None,
        delete_missing: written.delete_missing.unwrap_or(false),
        keeps_missing: false,
        snapshot_time: None,
        max_removed: written
            .max_removed
            .as_ref()
            .and_then(|text| checks::limit(text, "max_removed", at, faults)),
        merge_schema: written.merge_schema.unwrap_or(false),
        control_columns: written.enable_control_columns.unwrap_or(true),
        on_invalid_row: match written.on_invalid_row {
            None | Some(OnInvalidRow::Error) => Severity::Error,
            Some(OnInvalidRow::Quarantine) => Severity::Quarantine,
            Some(OnInvalidRow::Skip) => Severity::Skip,
        },
        properties: Default::default(),
        source: Default::default(),
        columns: Vec::new(),
        checks: Vec::new(),
    }
}

fn purpose_fault(written: &Table, at: At) -> Option<Diagnostic> {
    let (home, name) = match written.purpose? {
        Purpose::Raw => (Container::Raw, "raw"),
        Purpose::Standardized | Purpose::Conformed => (Container::Transformation, "transformation"),
        Purpose::Serving => (Container::Serving, "serving"),
    };
    let (purpose, container) = (at.get("purpose").scalar()?.1, at.get("container").scalar()?.1);
    let fault = at
        .get("purpose")
        .error(Code::Layer, format!("the purpose `{purpose}` does not fit the container `{container}`"));
    (written.container? != home).then(|| fault.with_help(format!("it belongs in `container: {name}`")))
}

/// A dictionary whose parts have each been checked.
pub(super) struct Whole<'a> {
    pub plan: &'a Plan,
    pub columns: &'a Columns<'a>,
    /// Where each of the plan's checks is written.
    pub places: &'a [Place],
    pub at: At<'a>,
    /// False when a faulty part may have been meant to give the key.
    pub key_is_known: bool,
}

impl Whole<'_> {
    /// Reports what the write mode needs and lacks, and what is given but has no place in it.
    pub fn fits(&self, mode: WriteMode, faults: &mut Vec<Diagnostic>) {
        self.needs(mode, faults);
        self.refuses(mode, faults);
        self.ignores(mode, faults);
    }

    fn setting(&self, key: &str) -> At<'_> {
        self.at.get("table").get(key)
    }

    /// Whether the columns are given, and none of them has a faulty value for `key`.
    fn is_sure_of(&self, key: &str) -> bool {
        let columns = &self.columns.all;
        !columns.is_empty()
            && columns.iter().all(|column| !column.at.is_faulty() && !column.at.get(key).is_faulty())
    }

    fn needs(&self, mode: WriteMode, faults: &mut Vec<Diagnostic>) {
        let plan = self.plan;
        let mut lacks = |key: &str, message: String, help: &str| {
            faults.push(self.setting(key).error(Code::WriteMode, message).with_help(help));
        };
        if mode.upserts() && plan.key().is_empty() && self.key_is_known && self.is_sure_of("key") {
            lacks(
                "write_mode",
                format!("`{mode}` needs a key"),
                "add `key: true` to the columns that identify a row",
            );
        }
        if mode == WriteMode::Scd2 && plan.version_column().is_none() && self.is_sure_of("delta_column") {
            let help = "add `delta_column: true` to the column that tells when a row changed";
            lacks("write_mode", "`scd2` needs a `delta_column`".to_owned(), help);
        }
        let unpartitioned =
            plan.columns.iter().all(|column| column.partition.is_none()) && self.is_sure_of("partition");
        if plan.replaces_partitions() && unpartitioned {
            let help = "add `partition` to a column, or remove `overwrite_scope`";
            lacks("overwrite_scope", "the table has no partitions to overwrite".to_owned(), help);
        }
    }

    fn refuses(&self, mode: WriteMode, faults: &mut Vec<Diagnostic>) {
        let plan = self.plan;
        if plan.container == Some(Container::Raw) && mode != WriteMode::Append {
            let fault = self
                .setting("write_mode")
                .error(Code::Layer, format!("`container: raw` allows only `append`, not `{mode}`"));
            faults.push(
                fault.with_help(
                    "raw tables keep all that arrived; change rows in a table that reads this one",
                ),
            );
        }
        let by_partition = plan.overwrite_scope == OverwriteScope::Partitions;
        for (key, misplaced, modes) in [
            ("delete_when", self.setting("delete_when").is_given() && !mode.upserts(), "`merge` and `scd2`"),
            ("delete_missing", plan.delete_missing && !mode.upserts(), "`merge` and `scd2`"),
            (
                "snapshot_time",
                self.setting("snapshot_time").is_given() && !mode.upserts(),
                "`merge` and `scd2`",
            ),
            ("overwrite_scope", by_partition && mode != WriteMode::Overwrite, "`overwrite`"),
        ] {
            let fault = || {
                self.setting(key)
                    .name()
                    .error(Code::WriteMode, format!("`{key}` is for {modes}, not `{mode}`"))
            };
            faults.extend(misplaced.then(|| fault().with_help("remove it, or change `write_mode`")));
        }
        if mode == WriteMode::Append
            && plan.source.on_changed_file == OnChangedFile::Replace
            && !plan.control_columns
        {
            let at = self.at.get("source").get("on_changed_file");
            let fault =
                at.error(Code::WriteMode, "without control columns, `replace` cannot tell a file's old rows");
            faults.push(
                fault.with_help("remove `table.enable_control_columns: false`, or choose `fail` or `append`"),
            );
        }
        // A merge that only inserts is allowed; one that would do more is rejected when it runs.
        if mode == WriteMode::Overwrite
            && plan.properties.get("delta.appendOnly").is_some_and(|value| value == "true")
        {
            let at = self.setting("table_properties").get("delta.appendOnly");
            let fault = at.error(
                Code::WriteMode,
                format!("`{mode}` changes stored rows, which `delta.appendOnly` forbids"),
            );
            faults.push(fault.with_help("remove the property, or use `write_mode: append`"));
        }
        if mode.upserts() {
            self.refuses_in_upserts(mode, faults);
        }
    }

    fn refuses_in_upserts(&self, mode: WriteMode, faults: &mut Vec<Diagnostic>) {
        let (plan, time) = (self.plan, self.setting("snapshot_time"));
        if time.is_given() && !plan.delete_missing && !self.setting("delete_missing").is_faulty() {
            let fault = time.name().error(Code::WriteMode, "`snapshot_time` is for files that are snapshots");
            faults.push(fault.with_help("add `delete_missing: true`, or remove it"));
        }
        if plan.source.ranks_files() && !plan.control_columns && !plan.delete_missing {
            let message = "without control columns, nothing tells which file a stored row came from";
            let fault = self.at.get("source").get("order").error(Code::WriteMode, message);
            faults.push(fault.with_help("remove `table.enable_control_columns: false`, or choose `arrival`"));
        }
        for (check, place) in self.plan.checks.iter().zip(self.places) {
            if matches!(check.test, Test::PrimaryKey { .. }) && check.filter.is_some() {
                let fault = place.error(
                    Code::WriteMode,
                    format!("`{mode}` matches every row by its key, so the key takes no `where`"),
                );
                faults.push(fault.with_help("remove `where`; a `unique` constraint can have one"));
            }
        }
        if let Some(version) = self.plan.version_column().filter(|version| self.plan.key().contains(version))
        {
            let place = self.columns.all[version].at.get("delta_column").name();
            let message = "the `delta_column` is part of the key, so every version is a row of its own";
            let fault = if mode == WriteMode::Scd2 {
                place.error(Code::WriteMode, message)
            } else {
                place.warning(Code::NoEffect, message)
            };
            faults.push(fault.with_help("take it out of the key"));
        }
    }

    fn ignores(&self, mode: WriteMode, faults: &mut Vec<Diagnostic>) {
        let (plan, source) = (self.plan, self.at.get("source"));
        let may_empty = mode == WriteMode::Overwrite || plan.delete_missing;
        for (at, key, ignored, only) in [
            (
                self.at.get("table"),
                "allow_empty",
                plan.allow_empty && !may_empty,
                "`overwrite` and `delete_missing`",
            ),
            (source, "on_changed_file", mode != WriteMode::Append, "`append`"),
            (source, "order", !mode.upserts(), "`merge` and `scd2`"),
            (
                self.at.get("table"),
                "max_removed",
                mode == WriteMode::Append && plan.source.on_changed_file != OnChangedFile::Replace,
                "the other write modes, and `on_changed_file: replace`",
            ),
        ] {
            if ignored && at.get(key).is_given() && !at.get(key).is_faulty() {
                let fault = at
                    .get(key)
                    .name()
                    .warning(Code::NoEffect, format!("`{key}` has no effect on this `{mode}`"));
                faults.push(fault.with_help(format!("remove it; it is for {only}")));
            }
        }
    }
}
