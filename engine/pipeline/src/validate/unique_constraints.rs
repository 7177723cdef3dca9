//! Streaming checks of primary keys and `unique`. A key belongs to the stored row that has it, or else to the first
//! incoming row.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use ingestia_common::error::Result;
use ingestia_common::keys::{KeySet, Keys};
use ingestia_core::plan::{Plan, Test};
use ingestia_table::delta::{Bounds, StoredRows};
use ingestia_table::key_index::FileIndex;

use super::registry::CheckRegistry;
use super::rules::Rules;
use super::validated::{Cause, ValidatedChunk};
use super::validator::Subject;
use crate::context::LoadContext;
use crate::stored_keys;

/// A primary key or `unique` constraint.
#[derive(Clone)]
pub struct UniqueConstraint {
    pub check: usize,
    pub columns: Vec<usize>,
    /// Whether keys must be unique only within a file. A merge's key may recur in a later file, and may match a stored
    /// row.
    pub per_file: bool,
}

impl UniqueConstraint {
    /// Lists the plan's unique constraints. A merge with versions has none on its key, since it ranks a key's rows
    /// instead.
    pub fn all(plan: &Plan) -> Vec<Self> {
        let upserts = plan.write_mode.upserts();
        let constraint = |(check, test): (usize, &Test)| match test {
            Test::PrimaryKey { .. } if upserts && plan.version_column().is_some() => None,
            Test::PrimaryKey { columns } => Some(Self { check, columns: columns.clone(), per_file: upserts }),
            Test::Unique { columns } => Some(Self { check, columns: columns.clone(), per_file: false }),
            _ => None,
        };
        plan.checks.iter().map(|check| &check.test).enumerate().filter_map(constraint).collect()
    }

    /// Whether a stored row that outlives the run can have the key of an incoming one.
    pub fn meets_stored(&self, load: &LoadContext) -> bool {
        let within_partition = load
            .table
            .layout
            .partition_fields
            .iter()
            .all(|partition_field| self.columns.contains(&partition_field.column));
        load.surviving_rows().is_some()
            && !self.per_file
            && !(load.table.plan.replaces_partitions() && within_partition)
    }

    /// Returns a chunk's keys, and the rows that the constraint applies to.
    pub fn keys(&self, validated: &ValidatedChunk) -> Result<(Keys, BooleanBuffer)> {
        let keys = Keys::of(&validated.chunk.columns, &self.columns)?;
        let rows = &validated.scopes[self.check] & &keys.non_null;
        Ok((keys, rows))
    }

    /// The columns that [`Self::stored_keys`] reads.
    pub fn stored_columns(&self, rules: &Rules) -> Vec<usize> {
        [self.columns.clone(), rules.scope_columns(self.check)].concat()
    }

    /// Returns the keys of stored rows, and the rows that the constraint applies to.
    pub fn stored_keys(&self, rules: &Rules, rows: &StoredRows) -> Result<(Keys, BooleanBuffer)> {
        let keys = Keys::of(&rows.columns, &self.columns)?;
        let in_scope = &rules.scope(self.check, &rows.columns, rows.len)? & &keys.non_null;
        Ok((keys, in_scope))
    }
}

/// Creates a key set for one unique constraint or foreign key. All such sets share the memory for keys evenly.
pub(super) fn key_set(load: &LoadContext) -> KeySet {
    let of_constraints: usize = UniqueConstraint::all(&load.table.plan)
        .iter()
        .map(|constraint| 1 + usize::from(constraint.meets_stored(load)))
        .sum();
    let links = load.table.plan.checks.iter().filter(|check| matches!(check.test, Test::ForeignKey { .. }));
    load.run.resources.key_set(load.run.resources.keys() / (of_constraints + links.count()).max(1))
}

/// The keys that are taken under one unique constraint.
pub struct SeenKeys {
    constraint: UniqueConstraint,
    stored: KeySet,
    /// The stored files not read yet. A file is read only once an incoming key falls within its statistics.
    unread: BTreeSet<usize>,
    /// The number of incoming rows so far. While they are few, a file with a key index is read only in part.
    looked_up: usize,
    incoming: KeySet,
    file: usize,
}

impl SeenKeys {
    pub fn new(constraint: UniqueConstraint, load: &LoadContext, subject: Subject) -> Self {
        let stored = load.surviving_rows().filter(|_| constraint.meets_stored(load));
        let unread = (0..stored.map_or(0, |reader| reader.files.len())).collect();
        let expected = match subject {
            Subject::Stored { rows, .. } if !constraint.per_file => rows,
            _ => 0,
        };
        let incoming = key_set(load).expecting(expected);
        Self { constraint, stored: key_set(load), unread, looked_up: 0, incoming, file: 0 }
    }

    /// Creates a set that reads no stored file. The caller passes the stored keys to [`Self::note_stored`].
    pub fn unread(constraint: UniqueConstraint, load: &LoadContext) -> Self {
        Self { unread: BTreeSet::new(), ..Self::new(constraint, load, Subject::Incoming) }
    }

    pub fn note_stored(&mut self, key: &[u8]) -> Result<()> {
        self.stored.insert(key)
    }

    /// Prepares for the next chunk by reading the stored files that may hold its keys.
    pub async fn reach(
        &mut self,
        load: &LoadContext,
        rules: &Rules,
        validated: &ValidatedChunk,
    ) -> Result<()> {
        if self.constraint.per_file
            && std::mem::replace(&mut self.file, validated.chunk.file) != validated.chunk.file
        {
            self.incoming = key_set(load);
        }
        let Some(reader) =
            load.surviving_rows().filter(|_| !self.unread.is_empty() && !validated.chunk.is_empty())
        else {
            return Ok(());
        };
        let bounds = Bounds::of_columns(&validated.chunk.columns, &self.constraint.columns);
        let columns = self.constraint.columns.clone();
        let projection = self.constraint.stored_columns(rules);
        let hashes = LazyLock::new(|| stored_keys::hashes(&validated.chunk.columns, &columns));
        self.looked_up += validated.chunk.len();
        for file in
            Vec::from_iter(self.unread.iter().copied().filter(|&file| reader.may_contain(file, &bounds)))
        {
            let index = FileIndex::of(reader, file, &columns, &load.run.resources)
                .filter(|index| index.suits(self.looked_up));
            let rows = match index.as_ref().and_then(|index| Some((index, hashes.as_ref()?))) {
                Some((index, hashes)) => stored_keys::rows_near(reader, index, hashes, projection.clone()),
                None => {
                    self.unread.remove(&file);
                    reader.read(file, projection.clone())
                }
            };
            self.add_stored(rules, rows).await?;
        }
        Ok(())
    }

    async fn add_stored(
        &mut self,
        rules: &Rules,
        mut batches: BoxStream<'_, Result<StoredRows>>,
    ) -> Result<()> {
        while let Some(rows) = batches.try_next().await? {
            let (keys, in_scope) = self.constraint.stored_keys(rules, &rows)?;
            self.stored.extend(&keys, &in_scope)?;
        }
        Ok(())
    }
}

/// Checks a chunk's keys row by row, since a row that fails one constraint must take no key under another.
pub(super) fn check_keys(
    seen_keys: &mut [SeenKeys],
    keys: &[(Keys, BooleanBuffer)],
    registry: &CheckRegistry,
    subject: Subject,
    validated: &mut ValidatedChunk,
) -> Result<()> {
    let is_only = seen_keys.len() == 1;
    let mut free = vec![false; seen_keys.len()];
    for row in 0..validated.chunk.len() {
        let takes_keys = |validated: &ValidatedChunk| validated.is_accepted(row) || subject.is_stored();
        for ((seen_keys, (keys, in_scope)), free) in seen_keys.iter_mut().zip(keys).zip(&mut free) {
            seen_keys.stored.prefetch(keys, row);
            seen_keys.incoming.prefetch(keys, row);
            *free = in_scope.value(row);
            if *free {
                let key = keys.get(row);
                let by_stored = seen_keys.stored.contains(key)?;
                // No other constraint can fail the row, so one lookup both tests and takes the key.
                *free = match is_only && takes_keys(validated) {
                    _ if by_stored => false,
                    true => seen_keys.incoming.add_if_new(key)?,
                    false => !seen_keys.incoming.contains(key)?,
                };
                if !*free {
                    validated.fail(registry, row, seen_keys.constraint.check, Cause::Taken { by_stored });
                }
            }
        }
        if !is_only && takes_keys(validated) {
            for ((seen_keys, (keys, _)), _) in
                seen_keys.iter_mut().zip(keys).zip(&free).filter(|(_, free)| **free)
            {
                seen_keys.incoming.insert(keys.get(row))?;
            }
        }
    }
    Ok(())
}
