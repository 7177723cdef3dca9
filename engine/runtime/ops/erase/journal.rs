//! The erasure journal: what remains to be erased from one table. It is stored in the table's `_ingestia/erasing`
//! folder until the erasure is done.

use std::collections::BTreeMap;

use ingestia_common::error::Result;
use ingestia_core::plan::{Plan, TableRef};
use ingestia_pipeline::erased::{self, BoundMatcher, HashKey, Matcher};
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{ERASING, Renames};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

/// The pending erasures of one table. Each journal file holds a part.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub targets: Vec<(Role, Matcher)>,
    /// The matched values of one column, trimmed and in lower and upper case. They find the person in a downstream
    /// column that is computed from this one, when no row is left from which to compute it again.
    pub normalized: Vec<Matcher>,
    /// Whether removing rows is not enough, so that the table is reloaded and keeps no earlier version.
    pub reloads: bool,
    /// For a table that reads an append table and is not reloaded: the number of rows that each loaded file lost
    /// upstream.
    pub upstream_rows: BTreeMap<String, u64>,
    /// Whether some of the person's keys also have rows upstream that did not match, and so come back.
    pub keys_return: bool,
    /// Whether the erasure has values that were not erased before. If not, it only repeats a completed one.
    pub is_new: bool,
    /// Whether an upstream table has forgotten rows, which may have been the person's.
    pub follows_forgotten: bool,
    /// Whether the table may have taken texts or sensitive values from such rows, without a copy of the matched values.
    pub has_unlinked: bool,
}

/// How the rows of a matcher relate to the erased ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    /// They are erased rows from this table's own source, so their values are remembered to block later loads.
    Own,
    /// They belong to the same person, and no source will deliver them again.
    Copy,
    /// They name the person but may belong to someone else, as a joined row can. Only rows that reference that exact
    /// value are erased with them.
    Mention,
    /// They were computed from erased rows and other rows. Rows that reference them stay.
    Derived,
    /// They reference erased rows of another table, and become `Own` unless that table still has the values.
    Reference { table: TableRef, columns: Vec<String> },
    /// They are other people's earlier rows, which reference erased rows of the same table. Their values are remembered,
    /// and rows that reference them stay.
    Referring,
    /// The matcher names columns of the source, which only quarantined rows have.
    Source,
}

impl Role {
    pub fn is_personal(&self) -> bool {
        matches!(self, Self::Own | Self::Copy)
    }

    pub fn names_person(&self) -> bool {
        self.is_personal() || *self == Self::Mention
    }
}

/// A matcher that is bound to the table's columns, with its role.
#[derive(Clone)]
pub(super) struct Target {
    pub role: Role,
    pub bound: BoundMatcher,
}

impl Journal {
    pub fn of(targets: impl IntoIterator<Item = (Role, Matcher)>) -> Self {
        Self { targets: Vec::from_iter(targets), ..Self::default() }
    }

    /// Returns the paths of a table's journal files, and their merged contents.
    ///
    /// # Errors
    ///
    /// Fails if a journal file cannot be listed, read or parsed.
    pub async fn read(store: &TableStore) -> Result<(Vec<Path>, Self)> {
        let mut files = Vec::new();
        let mut all = Self::default();
        for (path, part) in erased::read_all::<Self>(store, ERASING).await? {
            files.push(path);
            all.targets.extend(part.targets);
            all.normalized.extend(part.normalized);
            all.reloads |= part.reloads;
            all.is_new |= part.is_new;
            all.follows_forgotten |= part.follows_forgotten;
            all.has_unlinked |= part.has_unlinked;
            all.keys_return |= part.keys_return;
            part.upstream_rows
                .into_iter()
                .for_each(|(batch, rows)| *all.upstream_rows.entry(batch).or_default() += rows);
        }
        Ok((files, all))
    }

    /// Appends to the table's journal, as a new file.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub async fn write(&self, store: &TableStore) -> Result<()> {
        erased::write_new(store, ERASING, self).await
    }

    /// Adds the hashes of `matcher` that the journal does not have in this role yet. Returns whether there were any.
    pub fn add(&mut self, role: Role, mut matcher: Matcher) -> bool {
        let alike = self.matchers(role.clone());
        let alike =
            Vec::from_iter(alike.filter(|own| (own.key, &own.columns) == (matcher.key, &matcher.columns)));
        matcher.hashes.retain(|hash| !alike.iter().any(|own| own.hashes.contains(hash)));
        let is_new = !matcher.hashes.is_empty();
        self.targets.extend(is_new.then_some((role, matcher)));
        is_new
    }

    pub fn matchers(&self, role: Role) -> impl Iterator<Item = &Matcher> {
        self.targets.iter().filter(move |(own, _)| *own == role).map(|(_, matcher)| matcher)
    }

    /// Returns the matchers whose rows later loads must skip.
    pub fn remembered(&self) -> impl Iterator<Item = &Matcher> {
        self.matchers(Role::Own).chain(self.matchers(Role::Referring))
    }

    /// Returns the hash key for matchers that are derived from this journal's.
    pub fn key(&self) -> HashKey {
        self.targets.first().map_or_else(HashKey::random, |(_, matcher)| matcher.key)
    }

    /// Binds the matchers to the table's columns. A matcher on a dropped column is skipped, as there is nothing left to
    /// erase.
    pub fn bind(&self, plan: &Plan, renames: &Renames) -> Vec<Target> {
        let target = |(role, matcher): &(Role, Matcher)| {
            let bound = match role {
                Role::Reference { .. } => return None,
                Role::Source => matcher.on_source(),
                _ => matcher.bind(plan, renames)?,
            };
            Some(Target { role: role.clone(), bound })
        };
        self.targets.iter().filter(|(_, matcher)| !matcher.hashes.is_empty()).filter_map(target).collect()
    }
}
