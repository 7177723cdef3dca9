//! Compares the constraints, and then the rules and settings that shape new rows only.

use std::collections::BTreeMap;

use ingestia_core::outcome::{Change, ChangeClass, ChangeKind, Touch};
use ingestia_core::plan::{Mark, Plan, Severity, WriteMode};

use super::Evolution;
use crate::delta::{ColumnSource, TableMetadata};
use crate::run_log::{
    self, DEFAULTS, DELETE_MISSING, DictionarySummary, KEEPS_MISSING, OVERWRITE_SCOPE, READ_OPTIONS, SOURCE,
    Wording,
};

type Words = BTreeMap<String, String>;

fn words<'a>(all: &'a Words, what: &str) -> Option<&'a str> {
    all.get(what).map(String::as_str)
}

/// `what` is added, changed or dropped.
fn change(class: ChangeClass, kind: ChangeKind, what: &str) -> Change {
    let verb = match kind {
        ChangeKind::Add => "add",
        ChangeKind::Drop => "drop",
        _ => "change",
    };
    Change::new(class, format!("{verb} {what}")).of_kind(kind)
}

/// The keys whose values differ: the new and changed ones, and then those that are gone.
fn differences<'a>(old: &'a Words, new: &'a Words) -> impl Iterator<Item = (&'a str, ChangeKind)> {
    let present = new.iter().filter_map(|(what, value)| match old.get(what) {
        None => Some((what.as_str(), ChangeKind::Add)),
        Some(old) => (old != value).then_some((what.as_str(), ChangeKind::Alter)),
    });
    let gone = old.keys().filter(|what| !new.contains_key(*what));
    present.chain(gone.map(|what| (what.as_str(), ChangeKind::Drop)))
}

fn wording(declared: Option<&DictionarySummary>) -> Wording {
    declared.and_then(|declared| declared.wording.clone()).unwrap_or_default()
}

impl Evolution {
    /// A constraint is known by its meaning, so that renaming it costs nothing.
    pub(super) fn compare_constraints(
        &mut self,
        plan: &Plan,
        stored: &TableMetadata,
        earlier: Option<&DictionarySummary>,
    ) {
        let known = earlier.map(|earlier| earlier.constraints.clone()).unwrap_or_default();
        let (old, new) = (wording(earlier).constraints, wording(Some(&self.declared)).constraints);
        let retyped = !self.trial.columns.is_empty() && self.is_migration();
        for (check, now) in
            plan.checks.iter().filter_map(|check| Some((check, run_log::promise(plan, check)?)))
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
            if !holds || (retyped && check.severity != Severity::Warn && run_log::is_claim(check)) {
                self.trial.checks.push(check.clone());
            }
        }
        for (name, promise) in &known {
            let now = &self.declared.constraints;
            match now.values().filter(|now| now.meaning == promise.meaning).map(|now| now.binds).max() {
                None if !now.contains_key(name) => {
                    let change =
                        change(ChangeClass::Safe, ChangeKind::Drop, &format!("the constraint `{name}`"));
                    self.push(change.between(words(&old, name), None));
                }
                Some(false) if promise.binds => {
                    self.note(ChangeClass::Safe, format!("let the constraint `{name}` only warn"))
                }
                _ => {}
            }
        }
    }

    /// These changes need no commit of their own: the next run that loads rows records them.
    pub(super) fn compare_rules(&mut self, plan: &Plan, earlier: &DictionarySummary) {
        let (old, new) = (wording(Some(earlier)), wording(Some(&self.declared)));
        let checks: Words =
            run_log::rules(plan).into_iter().filter_map(|rule| Some((rule.what, rule.check?))).collect();
        let mut changes = Vec::new();
        for (what, kind) in differences(&earlier.rules, &self.declared.rules) {
            let (before, after) = (words(&old.rules, what), words(&new.rules, what));
            // Their hash also covers the source's table or query, which has a change of its own.
            let is_told = what == READ_OPTIONS
                && before == after
                && old.settings.get(SOURCE) != new.settings.get(SOURCE);
            if (what, kind) == (DELETE_MISSING, ChangeKind::Add) {
                let mut change = change(ChangeClass::Checked, kind, what).between(before, after);
                change.touches = Touch::Rows;
                changes.push(
                    change.with_help(
                        "the next file removes the stored keys that it lacks, up to `max_removed`",
                    ),
                );
            } else if !is_told {
                let mut change = change(ChangeClass::Safe, kind, what).between(before, after);
                change.check = checks.get(what).cloned();
                change.touches = run_log::column_of(what)
                    .map_or(Touch::Rows, |name| Touch::Columns(vec![name.to_owned()]));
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
            self.compare_secrecy(plan, &old);
        }
    }

    /// Unlike the other settings, this bears on the stored rows too: on what is told of them.
    fn compare_secrecy(&mut self, plan: &Plan, old: &Wording) {
        let marks = plan.marks();
        for (at, (column, is_masked)) in plan.columns.iter().zip(plan.masked()).enumerate() {
            let ColumnSource::Column(stored, _) = &self.origins[at].1 else { continue };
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
        let altered = |what: String| change(ChangeClass::Safe, ChangeKind::Alter, &what);
        let settings = differences(&old.settings, &new.settings).map(|(what, kind)| {
            let mut change = change(ChangeClass::Safe, kind, what);
            change.touches = Touch::Rows;
            change.may_drop_rows = what == OVERWRITE_SCOPE && self.starts_overwriting;
            if may_mirror && [SOURCE, KEEPS_MISSING].contains(&what) {
                change.class = ChangeClass::Checked;
                change = change.with_help(
                    "the next run may remove the stored keys that the source lacks, up to `max_removed`",
                );
            }
            change.between(words(&old.settings, what), words(&new.settings, what))
        });
        // What is left to differ is the severity or `max_failures`.
        let constraints = differences(&old.constraints, &new.constraints)
            .filter(|(name, _)| earlier.constraints.get(*name) == self.declared.constraints.get(*name))
            .map(|(name, _)| {
                altered(format!("the constraint `{name}`"))
                    .between(words(&old.constraints, name), words(&new.constraints, name))
            });
        let columns = differences(&old.columns, &new.columns).filter(|(name, _)| self.keeps_column(name));
        let columns = columns.map(|(name, _)| {
            let traits = |all| words(all, name).or(Some(DEFAULTS));
            altered(format!("the settings of `{name}`"))
                .of_columns(&[name])
                .between(traits(&old.columns), traits(&new.columns))
        });
        settings.chain(constraints).chain(columns).collect()
    }
}
