//! Patches a dictionary by three-way merge. A key is updated only if the database has changed it and no user has.

use std::collections::HashSet;

use super::Dictionary;
use super::facts::{Facts, Keys, flow, unique_name};
use super::marks::{Entry, shows_values};
use crate::diagnostic::Diagnostic;
use crate::document::scalar;
use crate::plan::Source;
use crate::suggest::{code, list};
use crate::text::fold;

const GONE: &str = "Gone from the database. `ingestia discover` marks it, and leaves its removal to you.";

type PatchResult = Result<(), Box<Diagnostic>>;

impl Dictionary {
    /// Patches the table's own keys and its columns. `before` is what the previous run found; without it, every key
    /// that differs counts as an edit. `is_watched` selects the columns that this run looked for.
    pub fn patch_columns(
        &mut self,
        before: Option<&Facts>,
        now: &Facts,
        is_watched: impl Fn(&str) -> bool,
    ) -> PatchResult {
        self.mark_table(false)?;
        self.patch_keys(&["table"], "the table", before.map(|before| &before.table), &now.table)?;
        let name = self.table.name.clone();
        let declared = self.editor.keys(&["data_dictionary", &name, "columns"]);
        let present: HashSet<_> =
            now.columns.keys().filter_map(|column| self.declared(column, now)).collect();
        let was_found = |column: &str| before.is_some_and(|before| before.columns.contains_key(column));
        let absent = declared.iter().filter(|column| !present.contains(*column) && is_watched(column));
        let gone = Vec::from_iter(absent.filter(|column| self.is_newly_gone(column, was_found(column))));
        // A database catalog does not distinguish a rename from a drop and an add, or say which column became which.
        let lost =
            Vec::from_iter(gone.iter().filter(|column| self.is_sensitive(column)).map(|column| code(column)));
        let suspicion = (!lost.is_empty())
            .then(|| format!("it may be the sensitive column {} under a new name", list(lost, "or")));
        let ignore_columns = self.editor.items(&["data_dictionary", &name, "source", "ignore_columns"]);
        let is_ignored = Source { ignore_columns, ..Source::default() }.ignores();
        let mut targets: HashSet<_> = declared
            .iter()
            .map(|key| fold(&self.target(key).map_or(key.clone(), |(name, _)| name)))
            .collect();
        for (column, keys) in &now.columns {
            let mut known = before.and_then(|before| before.columns.get(column)).cloned();
            let what = format!("the column {}", code(column));
            let Some(key) = self.declared(column, now) else {
                // A column that a user has removed or ignores is not added.
                if known.is_some() || is_ignored(column) {
                    continue;
                }
                // A new column must be nullable, because the stored rows have no value for it.
                let mut keys = keys.clone();
                keys.shift_remove("nullable");
                let wanted =
                    keys.get("target_column").map_or(column.as_str(), |target| target.trim_matches('"'));
                let target = Some(unique_name(wanted, &mut targets)).filter(|target| target != wanted);
                keys.extend(target.map(|target| ("target_column".to_owned(), scalar(&target))));
                self.add_entry("columns", column, now.entry(column, keys, suspicion.as_deref()))?;
                continue;
            };
            let path = ["data_dictionary", &name, "columns", &key];
            if self.editor.comment(&path, GONE).is_some() {
                self.editor.set_comment(&path, GONE, false)?;
                self.editor.set(&[&path[..], &["optional"]].concat(), None)?;
                self.changes.push(format!("{what} is back"));
                // The column is not marked sensitive, which may be a user's decision.
                if let Some(suspicion) = suspicion.as_ref().filter(|_| !self.is_sensitive(&key)) {
                    self.kept.push(format!("{what} is left unmarked, though {suspicion}"));
                }
            }
            // Never change `target_column` automatically, as that would drop the stored column.
            let mut keys = keys.clone();
            [Some(&mut keys), known.as_mut()]
                .into_iter()
                .flatten()
                .for_each(|keys| _ = keys.shift_remove("target_column"));
            self.patch_keys(&path[2..], &what, known.as_ref(), &keys)?;
        }
        gone.into_iter().try_for_each(|column| self.mark_column(column))
    }

    pub fn patch_constraints(&mut self, before: Option<&Facts>, now: &Facts) -> PatchResult {
        let table = self.table.name.clone();
        let declared = self.editor.keys(&["data_dictionary", &table, "constraints"]);
        for (name, keys) in &now.constraints {
            let known = before.and_then(|before| before.constraints.get(name));
            let path = ["data_dictionary", &table, "constraints", name];
            if !declared.contains(name) {
                // A constraint that a user has removed is not added back.
                if known.is_none() {
                    let comments = Vec::from_iter(now.notes.get(&("constraints", name.clone())).cloned());
                    self.add_entry(
                        "constraints",
                        name,
                        Entry { keys: keys.clone(), comments, change_note: None },
                    )?;
                }
                continue;
            }
            let mut known = known.cloned();
            if self.editor.comment(&path, GONE).is_some() {
                self.editor.set_comment(&path, GONE, false)?;
                known.get_or_insert_with(|| keys.clone()).insert("active".to_owned(), "false".to_owned());
            }
            self.patch_keys(&path[2..], &format!("the constraint {}", code(name)), known.as_ref(), keys)?;
        }
        let known = before.iter().flat_map(|before| before.constraints.keys());
        for name in known.filter(|name| !now.constraints.contains_key(*name) && declared.contains(name)) {
            let path = ["data_dictionary", &table, "constraints", name];
            self.editor.set(&[&path[..], &["active"]].concat(), Some("false"))?;
            self.editor.set_comment(&path, GONE, true)?;
            self.changes.push(format!("the constraint {} is gone, and is switched off", code(name)));
        }
        Ok(())
    }

    /// Adds or removes the comment that marks the whole table as gone.
    pub fn mark_table(&mut self, is_gone: bool) -> PatchResult {
        let path = ["data_dictionary", &self.table.name];
        if self.editor.comment(&path, GONE).is_some() != is_gone {
            self.editor.set_comment(&path, GONE, is_gone)?;
            self.changes.push(
                if is_gone { "the table is gone, and is marked" } else { "the table is back" }.to_owned(),
            );
        }
        Ok(())
    }

    /// Whether a declared column has this key, and it is not `false`.
    fn has(&self, column: &str, key: &str) -> bool {
        let value = self.editor.value(&["data_dictionary", &self.table.name, "columns", column, key]);
        value.is_some_and(|value| value != "false")
    }

    fn is_sensitive(&self, column: &str) -> bool {
        self.has(column, "sensitive")
    }

    /// Whether a declared column that the database lacks still needs to be marked as gone.
    fn is_newly_gone(&self, column: &str, was_found: bool) -> bool {
        // A computed, optional or nested column is not expected to be in the database.
        let is_own =
            self.has(column, "transform_expr") || self.has(column, "optional") || column.contains('.');
        let path = ["data_dictionary", &self.table.name, "columns", column];
        self.editor.comment(&path, GONE).is_none() && (was_found || !is_own)
    }

    /// Marks a column as gone. Unless it is a key or version column, it becomes optional, so that the table keeps
    /// loading with NULL in it.
    fn mark_column(&mut self, column: &str) -> PatchResult {
        let path = ["data_dictionary", &self.table.name, "columns", column];
        let key = |name| [&path[..], &[name]].concat();
        if !self.has(column, "key") && !self.has(column, "delta_column") {
            self.editor.set(&key("optional"), Some("true"))?;
            self.editor.set(&key("nullable"), None)?;
        }
        self.editor.set_comment(&path, GONE, true)?;
        self.changes.push(format!("the column {} is gone, and is marked", code(column)));
        Ok(())
    }

    fn add_entry(&mut self, section: &str, name: &str, entry: Entry) -> PatchResult {
        let path = ["data_dictionary", &self.table.name, section, name];
        self.editor.set(&path, Some(&flow(&entry.keys)))?;
        entry.comments.iter().try_for_each(|comment| self.editor.set_comment(&path, comment, true))?;
        let more = entry.change_note.map(|change_note| format!(", and {change_note}")).unwrap_or_default();
        self.changes.push(format!("the {} {} is new{more}", section.trim_end_matches('s'), code(name)));
        Ok(())
    }

    fn patch_keys(&mut self, entry: &[&str], what: &str, before: Option<&Keys>, now: &Keys) -> PatchResult {
        let gone = before.into_iter().flat_map(Keys::keys).filter(|key| !now.contains_key(*key));
        for key in now.keys().chain(gone) {
            let path = [&["data_dictionary", self.table.name.as_str()], entry, &[key]].concat();
            let old = before.map(|before| before.get(key));
            let new = now.get(key);
            let written = self.editor.value(&path);
            if old == Some(new) || written.as_ref() == new {
                continue;
            }
            let described = match new {
                _ if key == "description" => "another description".to_owned(),
                Some(new) => code(&format!("{key}: {new}")),
                None => format!("no {}", code(key)),
            };
            let is_sensitive = matches!(entry, ["columns", column] if self.is_sensitive(column));
            if is_sensitive && new.is_some_and(|new| shows_values(key, new)) {
                self.kept.push(format!(
                    "in the database {what} has {described}, which a sensitive column cannot have"
                ));
            } else if old == Some(written.as_ref()) {
                self.editor.set(&path, new.map(String::as_str))?;
                self.changes.push(format!("{what} now has {described}"));
            } else {
                self.kept.push(format!("in the database {what} has {described}, but your edit is kept"));
            }
        }
        Ok(())
    }
}

impl Facts {
    /// Adds the result of [`super::constraints()`].
    pub fn add(&mut self, constraints: Self) {
        self.constraints = constraints.constraints;
        self.notes.extend(constraints.notes);
    }

    /// Carries over the previous run's facts for the columns that this run did not look for.
    pub fn remember(&mut self, before: &Self, is_watched: impl Fn(&str) -> bool) {
        let unseen = before.columns.iter().filter(|(column, _)| !is_watched(column));
        self.columns.extend(unseen.map(|(column, keys)| (column.clone(), keys.clone())));
    }
}
