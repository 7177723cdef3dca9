//! Compares the constraints, and then the rules and settings that affect new rows only.

use std::collections::BTreeMap;

use ingestia_core::outcome::{Change, ChangeClass, ChangeKind, Impact};
use ingestia_core::plan::{Mark, Plan, Severity, WriteMode};

use super::Evolution;
use crate::delta::{ColumnSource, TableMetadata};
use crate::run_log::{
    self, DEFAULTS, DELETE_MISSING, DictionarySummary, KEEPS_MISSING, OVERWRITE_SCOPE, READ_OPTIONS, SOURCE,
    Wording,
};

type Words = BTreeMap<String, String>;

fn words<'a>(all: &'a Words, label: &str) -> Option<&'a str> {
    all.get(label).map(String::as_str)
}

/// Builds a change that adds, changes or drops `label`.
fn change(class: ChangeClass, kind: ChangeKind, label: &str) -> Change {
    let verb = match kind {
        ChangeKind::Add => "add",
        ChangeKind::Drop => "drop",
        _ => "change",
    };
    Change::new(class, format!("{verb} {label}")).of_kind(kind)
}

/// Returns the keys whose values differ: first the added and changed keys, then the dropped keys.
fn differences<'a>(old: &'a Words, new: &'a Words) -> impl Iterator<Item = (&'a str, ChangeKind)> {
    let present = new.iter().filter_map(|(label, value)| match old.get(label) {
        None => Some((label.as_str(), ChangeKind::Add)),
        Some(old) => (old != value).then_some((label.as_str(), ChangeKind::Alter)),
    });
    let gone = old.keys().filter(|label| !new.contains_key(*label));
    present.chain(gone.map(|label| (label.as_str(), ChangeKind::Drop)))
}

fn wording(declared: Option<&DictionarySummary>) -> Wording {
    declared.and_then(|declared| declared.wording.clone()).unwrap_or_default()
}

impl Evolution {
    /// Compares constraints by the hash of their meaning, so that a renamed constraint is not checked again.
    pub(super) fn compare_constraints(
        &mut self,
        plan: &Plan,
        stored: &TableMetadata,
        earlier: Option<&DictionarySummary>,
    ) {
        let known = earlier.map(|earlier| earlier.constraints.clone()).unwrap_or_default();
        let old = wording(earlier).constraints;
        let new = wording(Some(&self.declared)).constraints;
        let retyped = !self.backfill.columns.is_empty() && self.is_migration();
        for (check, now) in
            plan.checks.iter().filter_map(|check| Some((check, run_log::declared_constraint(plan, check)?)))
        {
            let name = &check.name;
            // Another tool may have dropped the CHECK, and written rows that break it.
            let key = TableMetadata::constraint_key(name);
            let ours = self.declared.stored_checks.get(&key);
            let holds = known.values().any(|old| old.meaning == now.meaning && old.binds >= now.binds)
                && ours.is_none_or(|sql| stored.properties.get(&key) == Some(sql));
            if !holds {
                let kind = if known.contains_key(name) { ChangeKind::Alter } else { ChangeKind::Add };
                let change = change(ChangeClass::Checked, kind, &format!("the constraint `{name}`"));
                self.push(change.between(words(&old, name), words(&new, name)).tried_as(name));
            }
            // A new type can make distinct values equal.
            if !holds || (retyped && check.severity != Severity::Warn && run_log::is_unique_constraint(check))
            {
                self.backfill.checks.push(check.clone());
            }
        }
        for (name, constraint) in &known {
            let now = &self.declared.constraints;
            match now.values().filter(|now| now.meaning == constraint.meaning).map(|now| now.binds).max() {
                None if !now.contains_key(name) => {
                    let change =
                        change(ChangeClass::Safe, ChangeKind::Drop, &format!("the constraint `{name}`"));
                    self.push(change.between(words(&old, name), None));
                }
                Some(false) if constraint.binds => {
                    self.note(ChangeClass::Safe, format!("let the constraint `{name}` only warn"))
                }
                _ => {}
            }
        }
    }

    /// Compares rules and settings. These changes need no commit of their own: the next run that loads rows records
    /// them.
    pub(super) fn compare_rules(&mut self, plan: &Plan, earlier: &DictionarySummary) {
        let old = wording(Some(earlier));
        let new = wording(Some(&self.declared));
        let checks: Words =
            run_log::rules(plan).into_iter().filter_map(|rule| Some((rule.label, rule.check?))).collect();
        let mut changes = Vec::new();
        for (label, kind) in differences(&earlier.rules, &self.declared.rules) {
            let before = words(&old.rules, label);
            let after = words(&new.rules, label);
            // The hash of the read options also covers the source's table or query, whose change is reported
            // separately.
            let is_reported = label == READ_OPTIONS
                && before == after
                && old.settings.get(SOURCE) != new.settings.get(SOURCE);
            if (label, kind) == (DELETE_MISSING, ChangeKind::Add) {
                let mut change = change(ChangeClass::Checked, kind, label).between(before, after);
                change.touches = Impact::Rows;
                changes.push(
                    change.with_help(
                        "the next file removes the stored keys that it lacks, up to `max_removed`",
                    ),
                );
            } else if !is_reported {
                let mut change = change(ChangeClass::Safe, kind, label).between(before, after);
                change.check = checks.get(label).cloned();
                change.touches = run_log::column_of(label)
                    .map_or(Impact::Rows, |name| Impact::Columns(vec![name.to_owned()]));
                changes.push(change);
            }
        }
        if earlier.wording.is_some() {
            changes.extend(self.changed_settings(plan, earlier, &old, &new));
        }
        for mut change in changes {
            if plan.write_mode != WriteMode::Overwrite && change.class == ChangeClass::Safe {
                change.description += "; this affects new rows only";
            }
            self.push(change);
        }
        if earlier.wording.is_some() {
            self.compare_masking(plan, &old);
        }
    }

    /// Compares the masked columns. Unlike other settings, masking also affects what is reported about stored rows.
    fn compare_masking(&mut self, plan: &Plan, old: &Wording) {
        let marks = plan.marks();
        for (at, (column, is_masked)) in plan.columns.iter().zip(plan.masked()).enumerate() {
            let ColumnSource::Column(stored, _) = &self.column_sources[at].1 else { continue };
            let (verb, help) = match (old.masked.contains(stored), is_masked) {
                (true, false) => {
                    ("stop hiding", "reports and messages will show them, also those stored already")
                }
                (false, true) => (
                    "hide",
                    "they leave the stored run records too; `vacuum` then clears the log's statistics",
                ),
                _ => continue,
            };
            self.unmasks |= !is_masked;
            let mut description = format!("{verb} the values of `{}`", column.name);
            if let Some(Mark::From(origin)) = &marks[at] {
                description += &format!(", which is sensitive as `{origin}` is");
            }
            self.push(Change::new(ChangeClass::Safe, description).of_kind(ChangeKind::Alter).with_help(help));
        }
    }

    fn changed_settings(
        &self,
        plan: &Plan,
        earlier: &DictionarySummary,
        old: &Wording,
        new: &Wording,
    ) -> Vec<Change> {
        let may_mirror =
            plan.write_mode.upserts() && !plan.keeps_missing && plan.source.tables().next().is_some();
        let altered = |label: String| change(ChangeClass::Safe, ChangeKind::Alter, &label);
        let settings = differences(&old.settings, &new.settings).map(|(label, kind)| {
            let mut change = change(ChangeClass::Safe, kind, label);
            change.touches = Impact::Rows;
            change.may_drop_rows = label == OVERWRITE_SCOPE && self.starts_overwriting;
            if may_mirror && [SOURCE, KEEPS_MISSING].contains(&label) {
                change.class = ChangeClass::Checked;
                change = change.with_help(
                    "the next run may remove the stored keys that the source lacks, up to `max_removed`",
                );
            }
            change.between(words(&old.settings, label), words(&new.settings, label))
        });
        // These constraints have the same meaning as before, so only the severity or `max_failures` can differ.
        let constraints = differences(&old.constraints, &new.constraints)
            .filter(|(name, _)| earlier.constraints.get(*name) == self.declared.constraints.get(*name))
            .map(|(name, _)| {
                altered(format!("the constraint `{name}`"))
                    .between(words(&old.constraints, name), words(&new.constraints, name))
            });
        let columns = differences(&old.columns, &new.columns).filter(|(name, _)| self.keeps_column(name));
        let columns = columns.map(|(name, _)| {
            let column_settings = |all| words(all, name).or(Some(DEFAULTS));
            altered(format!("the settings of `{name}`"))
                .of_columns(&[name])
                .between(column_settings(&old.columns), column_settings(&new.columns))
        });
        settings.chain(constraints).chain(columns).collect()
    }
}
