//! Brings a dictionary up to date. A key is changed only where the database has changed it and nobody else has.

use std::collections::HashSet;

use super::Dictionary;
use super::facts::{Facts, Keys, flow, free};
use crate::diagnostic::Diagnostic;
use crate::document::scalar;
use crate::suggest::code;
use crate::text::fold;

const GONE: &str = "Gone from the database. `ingestia discover` marks it, and leaves its removal to you.";

type Patched = Result<(), Box<Diagnostic>>;

impl Dictionary {
    /// `before` is what the last run found. Without it, every key that differs counts as an edit.
    /// `is_watched` tells the columns that this run looked for.
    pub fn patch_columns(
        &mut self,
        before: Option<&Facts>,
        now: &Facts,
        is_watched: impl Fn(&str) -> bool,
    ) -> Patched {
        self.mark_table(false)?;
        self.patch_keys(&["table"], "the table", before.map(|before| &before.table), &now.table)?;
        let (name, mut present) = (self.table.name.clone(), HashSet::new());
        let declared = self.editor.keys(&["data_dictionary", &name, "columns"]);
        let mut targets: HashSet<_> = declared
            .iter()
            .map(|key| fold(&self.target(key).map_or(key.clone(), |(name, _)| name)))
            .collect();
        for (column, keys) in &now.columns {
            let (mut known, what) = (
                before.and_then(|before| before.columns.get(column)).cloned(),
                format!("the column {}", code(column)),
            );
            let Some(key) = self.declared(column, now) else {
                // Rows that are stored already have no value for it.
                let mut keys = keys.clone();
                keys.shift_remove("nullable");
                let wanted =
                    keys.get("target_column").map_or(column.as_str(), |target| target.trim_matches('"'));
                let target = Some(free(wanted, &mut targets)).filter(|target| target != wanted);
                keys.extend(target.map(|target| ("target_column".to_owned(), scalar(&target))));
                self.add_entry("columns", column, known.is_none().then_some(&keys), now)?;
                present.insert(column.clone());
                continue;
            };
            let path = ["data_dictionary", &name, "columns", &key];
            if self.editor.comment(&path, GONE).is_some() {
                self.editor.set_comment(&path, GONE, false)?;
                self.editor.set(&[&path[..], &["optional"]].concat(), None)?;
                self.changes.push(format!("{what} is back"));
            }
            // A name in the table never changes by itself, as that would drop the stored column.
            let mut keys = keys.clone();
            [Some(&mut keys), known.as_mut()]
                .into_iter()
                .flatten()
                .for_each(|keys| _ = keys.shift_remove("target_column"));
            self.patch_keys(&path[2..], &what, known.as_ref(), &keys)?;
            present.insert(key);
        }
        for column in declared.iter().filter(|column| !present.contains(*column) && is_watched(column)) {
            self.mark_column(column, before.is_some_and(|before| before.columns.contains_key(column)))?;
        }
        Ok(())
    }

    pub fn patch_constraints(&mut self, before: Option<&Facts>, now: &Facts) -> Patched {
        let table = self.table.name.clone();
        let declared = self.editor.keys(&["data_dictionary", &table, "constraints"]);
        for (name, keys) in &now.constraints {
            let (known, path) = (
                before.and_then(|before| before.constraints.get(name)),
                ["data_dictionary", &table, "constraints", name],
            );
            if !declared.contains(name) {
                self.add_entry("constraints", name, known.is_none().then_some(keys), now)?;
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

    /// Says whether the table itself has gone.
    pub fn mark_table(&mut self, is_gone: bool) -> Patched {
        let path = ["data_dictionary", &self.table.name];
        if self.editor.comment(&path, GONE).is_some() != is_gone {
            self.editor.set_comment(&path, GONE, is_gone)?;
            self.changes.push(
                if is_gone { "the table is gone, and is marked" } else { "the table is back" }.to_owned(),
            );
        }
        Ok(())
    }

    /// The table goes on loading, with NULL in that column, unless the column is part of its key.
    fn mark_column(&mut self, column: &str, was_found: bool) -> Patched {
        let path = ["data_dictionary", &self.table.name, "columns", column];
        let key = |name| [&path[..], &[name]].concat();
        let is = |name| self.editor.value(&key(name)).is_some_and(|value| value != "false");
        // What is computed, optional or nested was never promised by the database.
        let is_own = is("transform_expr") || is("optional") || column.contains('.');
        if self.editor.comment(&path, GONE).is_some() || (is_own && !was_found) {
            return Ok(());
        }
        if !is("key") && !is("delta_column") {
            self.editor.set(&key("optional"), Some("true"))?;
            self.editor.set(&key("nullable"), None)?;
        }
        self.editor.set_comment(&path, GONE, true)?;
        self.changes.push(format!("the column {} is gone, and is marked", code(column)));
        Ok(())
    }

    /// `keys` is None for an entry that someone has taken out, which stays out.
    fn add_entry(&mut self, section: &'static str, name: &str, keys: Option<&Keys>, now: &Facts) -> Patched {
        let (Some(keys), path) = (keys, ["data_dictionary", &self.table.name, section, name]) else {
            return Ok(());
        };
        self.editor.set(&path, Some(&flow(keys)))?;
        now.notes
            .get(&(section, name.to_owned()))
            .map_or(Ok(()), |note| self.editor.set_comment(&path, note, true))?;
        self.changes.push(format!("the {} {} is new", section.trim_end_matches('s'), code(name)));
        Ok(())
    }

    fn patch_keys(&mut self, entry: &[&str], what: &str, before: Option<&Keys>, now: &Keys) -> Patched {
        let gone = before.into_iter().flat_map(Keys::keys).filter(|key| !now.contains_key(*key));
        for key in now.keys().chain(gone) {
            let path = [&["data_dictionary", self.table.name.as_str()], entry, &[key]].concat();
            let (old, new, written) =
                (before.map(|before| before.get(key)), now.get(key), self.editor.value(&path));
            if old == Some(new) || written.as_ref() == new {
                continue;
            }
            let said = match new {
                _ if key == "description" => "another description".to_owned(),
                Some(new) => code(&format!("{key}: {new}")),
                None => format!("no {}", code(key)),
            };
            if old == Some(written.as_ref()) {
                self.editor.set(&path, new.map(String::as_str))?;
                self.changes.push(format!("{what} now has {said}"));
            } else {
                self.kept.push(format!("in the database {what} has {said}, but your edit is kept"));
            }
        }
        Ok(())
    }
}

impl Facts {
    /// Adds what [`super::constraints`] gives.
    pub fn add(&mut self, constraints: Self) {
        self.constraints = constraints.constraints;
        self.notes.extend(constraints.notes);
    }

    /// Keeps what an earlier run knew of the columns that this one did not look for.
    pub fn remember(&mut self, before: &Self, is_watched: impl Fn(&str) -> bool) {
        let unseen = before.columns.iter().filter(|(column, _)| !is_watched(column));
        self.columns.extend(unseen.map(|(column, keys)| (column.clone(), keys.clone())));
    }
}
