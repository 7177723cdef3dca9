//! What is still to be erased from one table. It is kept in the table's `_ingestia/erasing` until that is done.

use std::collections::BTreeMap;

use ingestia_common::error::Result;
use ingestia_core::plan::{Plan, TableRef};
use ingestia_pipeline::erased::{self, Bound, HashKey, Matcher};
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{ERASING, Renames};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub targets: Vec<(Role, Matcher)>,
    /// Whether taking rows out is not enough, so that the table is loaded again and keeps no earlier version.
    pub reloads: bool,
    /// Else, for the reader of an append table: how many rows each batch has lost there.
    pub upstream_rows: BTreeMap<String, u64>,
    /// Whether some of the person's keys also have rows upstream that did not match, and so come back.
    pub keys_return: bool,
}

/// How the rows of a matcher relate to the erased ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    /// They are such rows, and come from this table's own source. So their values are remembered.
    Own,
    /// They are the same person's, and no source will give them again.
    Copy,
    /// They name the person, but may be another's, as a joined row is. Only what refers to that very value goes.
    Mention,
    /// They were computed from such rows and others. What refers to them stays.
    Derived,
    /// They refer to such rows of another table, and become `Own` unless that table still has the values.
    Reference { table: TableRef, columns: Vec<String> },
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

/// A matcher on the table's columns.
#[derive(Clone)]
pub(super) struct Target {
    pub role: Role,
    pub bound: Bound,
}

impl Journal {
    pub fn of(targets: impl IntoIterator<Item = (Role, Matcher)>) -> Self {
        Self { targets: Vec::from_iter(targets), ..Self::default() }
    }

    /// Its files, and all that they say.
    pub async fn read(place: &TableStore) -> Result<(Vec<Path>, Self)> {
        let (mut files, mut all) = (Vec::new(), Self::default());
        for (path, part) in erased::read_all::<Self>(place, ERASING).await? {
            files.push(path);
            all.targets.extend(part.targets);
            all.reloads |= part.reloads;
            all.keys_return |= part.keys_return;
            part.upstream_rows
                .into_iter()
                .for_each(|(batch, rows)| *all.upstream_rows.entry(batch).or_default() += rows);
        }
        Ok((files, all))
    }

    /// Adds to the table's journal.
    pub async fn write(&self, place: &TableStore) -> Result<()> {
        erased::write_new(place, ERASING, self).await
    }

    pub fn matchers(&self, role: Role) -> impl Iterator<Item = &Matcher> {
        self.targets.iter().filter(move |(own, _)| *own == role).map(|(_, matcher)| matcher)
    }

    /// The key for the matchers that follow from these.
    pub fn key(&self) -> HashKey {
        self.targets.first().map_or_else(HashKey::random, |(_, matcher)| matcher.key)
    }

    /// A column that the table has lost since holds nothing to erase.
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
