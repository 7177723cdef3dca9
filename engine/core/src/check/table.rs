//! Checks the `table` section, and whether the rest of the dictionary fits its write mode.

use super::columns::Columns;
use super::{checks, names, ok_or_report};
use crate::diagnostic::{Code, Diagnostic};
use crate::dictionary::{OnInvalidRow, Table, text};
use crate::document::{Cursor, Place};
use crate::paths;
use crate::plan::{
    Container, OnChangedFile, OverwriteScope, Plan, Purpose, Severity, TableRef, Test, WriteMode,
};

/// Returns a plan with the table's settings, and no source, columns or checks yet.
pub(super) fn settings(
    name: &str,
    written: &Table,
    dictionary: Cursor,
    diagnostics: &mut Vec<Diagnostic>,
) -> Plan {
    let at = dictionary.get("table");
    diagnostics.extend(names::folder("table", name, &dictionary.name()));
    for (key, name) in [("catalog", &written.catalog), ("schema", &written.schema)] {
        diagnostics.extend(name.as_ref().and_then(|name| names::folder(key, name, &at.get(key).place())));
    }
    if let Some(location) = &written.location {
        ok_or_report(
            paths::check(location).and_then(|()| paths::below_lake(location)),
            at.get("location"),
            diagnostics,
        );
    }
    diagnostics.extend(purpose_error(written, at));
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
            .and_then(|text| checks::limit(text, "max_removed", at, diagnostics)),
        merge_schema: written.merge_schema.unwrap_or(false),
        control_columns: written.enable_control_columns.unwrap_or(true),
        on_invalid_row: match written.on_invalid_row {
            None | Some(OnInvalidRow::Error) => Severity::Error,
            Some(OnInvalidRow::Quarantine) => Severity::Quarantine,
            Some(OnInvalidRow::Skip) => Severity::Skip,
        },
        properties: Default::default(),
        source: Default::default(),
        filter: None,
        columns: Vec::new(),
        checks: Vec::new(),
    }
}

fn purpose_error(written: &Table, at: Cursor) -> Option<Diagnostic> {
    let (home, name) = match written.purpose? {
        Purpose::Raw => (Container::Raw, "raw"),
        Purpose::Standardized | Purpose::Conformed => (Container::Transformation, "transformation"),
        Purpose::Serving => (Container::Serving, "serving"),
    };
    let purpose = at.get("purpose").scalar()?.1;
    let container = at.get("container").scalar()?.1;
    let diagnostic = at
        .get("purpose")
        .error(Code::Layer, format!("the purpose `{purpose}` does not fit the container `{container}`"));
    (written.container? != home).then(|| diagnostic.with_help(format!("it belongs in `container: {name}`")))
}

/// Checks a dictionary against its write mode, once each section has been checked alone.
pub(super) struct WriteModeChecker<'a> {
    pub plan: &'a Plan,
    pub columns: &'a Columns<'a>,
    /// Where each of the plan's checks is written.
    pub places: &'a [Place],
    pub at: Cursor<'a>,
    /// False if an invalid part may have been meant to declare the key.
    pub key_is_known: bool,
}

impl WriteModeChecker<'_> {
    /// Reports the settings that the write mode requires and lacks, forbids, or ignores.
    pub fn check(&self, mode: WriteMode, diagnostics: &mut Vec<Diagnostic>) {
        self.check_required(mode, diagnostics);
        self.check_forbidden(mode, diagnostics);
        self.check_ignored(mode, diagnostics);
        diagnostics.extend(self.filter_error());
    }

    /// Refuses `where` if the versions of the rows that it filters would decide something.
    fn filter_error(&self) -> Option<Diagnostic> {
        let plan = self.plan;
        let is_timed_by_clock = plan.source.database.is_some() || plan.source.query.is_some();
        let is_timed_by_versions = plan.delete_missing
            && plan.version_column().is_some()
            && plan.snapshot_time.is_none()
            && !is_timed_by_clock;
        let (message, help) = if plan.watermark_column().is_some() {
            (
                "`where` would hide from an increment the rows that move its watermark",
                "filter in the database, with `source.query`",
            )
        } else if is_timed_by_versions {
            (
                "`where` would hide the versions that give a snapshot its time",
                "declare `table.snapshot_time`, or filter with `source.query` in the next table",
            )
        } else {
            return None;
        };
        let at = self.at.get("source").get("where");
        plan.filter.as_ref().map(|_| at.name().error(Code::WriteMode, message).with_help(help))
    }

    fn setting(&self, key: &str) -> Cursor<'_> {
        self.at.get("table").get(key)
    }

    /// Whether there are columns, and none of them is invalid or has an invalid value for `key`.
    fn all_columns_valid(&self, key: &str) -> bool {
        let columns = &self.columns.all;
        !columns.is_empty()
            && columns.iter().all(|column| !column.at.is_invalid() && !column.at.get(key).is_invalid())
    }

    fn check_required(&self, mode: WriteMode, diagnostics: &mut Vec<Diagnostic>) {
        let plan = self.plan;
        let mut lacks = |key: &str, message: String, help: &str| {
            diagnostics.push(self.setting(key).error(Code::WriteMode, message).with_help(help));
        };
        if mode.upserts() && plan.key().is_empty() && self.key_is_known && self.all_columns_valid("key") {
            lacks(
                "write_mode",
                format!("`{mode}` needs a key"),
                "add `key: true` to the columns that identify a row",
            );
        }
        if mode == WriteMode::Scd2
            && plan.version_column().is_none()
            && self.all_columns_valid("delta_column")
        {
            let help = "add `delta_column: true` to the column that records when a row changed";
            lacks("write_mode", "`scd2` needs a `delta_column`".to_owned(), help);
        }
        let unpartitioned = plan.columns.iter().all(|column| column.partition.is_none())
            && self.all_columns_valid("partition");
        if plan.replaces_partitions() && unpartitioned {
            let help = "add `partition` to a column, or remove `overwrite_scope`";
            lacks("overwrite_scope", "the table has no partitions to overwrite".to_owned(), help);
        }
    }

    fn check_forbidden(&self, mode: WriteMode, diagnostics: &mut Vec<Diagnostic>) {
        let plan = self.plan;
        if plan.container == Some(Container::Raw) && mode != WriteMode::Append {
            let diagnostic = self
                .setting("write_mode")
                .error(Code::Layer, format!("`container: raw` allows only `append`, not `{mode}`"));
            diagnostics.push(
                diagnostic.with_help(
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
            let diagnostic = || {
                self.setting(key)
                    .name()
                    .error(Code::WriteMode, format!("`{key}` is for {modes}, not `{mode}`"))
            };
            diagnostics
                .extend(misplaced.then(|| diagnostic().with_help("remove it, or change `write_mode`")));
        }
        if mode == WriteMode::Append
            && plan.source.on_changed_file == OnChangedFile::Replace
            && !plan.control_columns
        {
            let at = self.at.get("source").get("on_changed_file");
            let diagnostic = at.error(
                Code::WriteMode,
                "without control columns, `replace` cannot identify a file's old rows",
            );
            diagnostics.push(
                diagnostic
                    .with_help("remove `table.enable_control_columns: false`, or choose `fail` or `append`"),
            );
        }
        // A merge that only inserts is allowed; one that would do more is rejected when it runs.
        if mode == WriteMode::Overwrite
            && plan.properties.get("delta.appendOnly").is_some_and(|value| value == "true")
        {
            let at = self.setting("table_properties").get("delta.appendOnly");
            let diagnostic = at.error(
                Code::WriteMode,
                format!("`{mode}` changes stored rows, which `delta.appendOnly` forbids"),
            );
            diagnostics.push(diagnostic.with_help("remove the property, or use `write_mode: append`"));
        }
        if mode.upserts() {
            self.check_upsert(mode, diagnostics);
        }
    }

    fn check_upsert(&self, mode: WriteMode, diagnostics: &mut Vec<Diagnostic>) {
        let plan = self.plan;
        let time = self.setting("snapshot_time");
        if time.is_given() && !plan.delete_missing && !self.setting("delete_missing").is_invalid() {
            let diagnostic =
                time.name().error(Code::WriteMode, "`snapshot_time` is for files that are snapshots");
            diagnostics.push(diagnostic.with_help("add `delete_missing: true`, or remove it"));
        }
        if plan.source.ranks_files() && !plan.control_columns && !plan.delete_missing {
            let message = "without control columns, nothing records which file a stored row came from";
            let diagnostic = self.at.get("source").get("order").error(Code::WriteMode, message);
            diagnostics.push(
                diagnostic.with_help("remove `table.enable_control_columns: false`, or choose `arrival`"),
            );
        }
        for (check, place) in self.plan.checks.iter().zip(self.places) {
            if matches!(check.test, Test::PrimaryKey { .. }) && check.filter.is_some() {
                let diagnostic = place.error(
                    Code::WriteMode,
                    format!("`{mode}` matches every row by its key, so the key takes no `where`"),
                );
                diagnostics.push(diagnostic.with_help("remove `where`; a `unique` constraint can have one"));
            }
        }
        if let Some(version) = self.plan.version_column().filter(|version| self.plan.key().contains(version))
        {
            let place = self.columns.all[version].at.get("delta_column").name();
            let message = "the `delta_column` is part of the key, so every version is a row of its own";
            let diagnostic = if mode == WriteMode::Scd2 {
                place.error(Code::WriteMode, message)
            } else {
                place.warning(Code::NoEffect, message)
            };
            diagnostics.push(diagnostic.with_help("take it out of the key"));
        }
    }

    fn check_ignored(&self, mode: WriteMode, diagnostics: &mut Vec<Diagnostic>) {
        let plan = self.plan;
        let source = self.at.get("source");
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
            if ignored && at.get(key).is_given() && !at.get(key).is_invalid() {
                let diagnostic = at
                    .get(key)
                    .name()
                    .warning(Code::NoEffect, format!("`{key}` has no effect on this `{mode}`"));
                diagnostics.push(diagnostic.with_help(format!("remove it; it is for {only}")));
            }
        }
    }
}
