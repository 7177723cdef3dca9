//! Streaming checks of primary keys and `unique`. A key belongs to the stored row that has it, or else to the first
//! incoming row.

use std::collections::BTreeSet;

use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::{KeySet, Keys};
use ingestia_core::plan::{Plan, Test};
use ingestia_table::delta::{Bounds, SnapshotReader, StoredRows};

use super::registry::CheckRegistry;
use super::rules::Rules;
use super::validated::{Cause, ValidatedChunk};
use super::validator::Subject;
use crate::context::LoadContext;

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
        let claim = |(check, test): (usize, &Test)| match test {
            Test::PrimaryKey { .. } if upserts && plan.version_column().is_some() => None,
            Test::PrimaryKey { columns } => Some(Self { check, columns: columns.clone(), per_file: upserts }),
            Test::Unique { columns } => Some(Self { check, columns: columns.clone(), per_file: false }),
            _ => None,
        };
        plan.checks.iter().map(|check| &check.test).enumerate().filter_map(claim).collect()
    }

    /// Whether a stored row that outlives the run can have the key of an incoming one.
    pub fn meets_stored(&self, job: &LoadContext) -> bool {
        let within_partition =
            job.table.layout.helpers.iter().all(|helper| self.columns.contains(&helper.column));
        job.survivors().is_some()
            && !self.per_file
            && !(job.table.plan.replaces_partitions() && within_partition)
    }

    /// Returns a chunk's keys, and the rows that the constraint applies to.
    pub fn keys(&self, validated: &ValidatedChunk) -> Result<(Keys, BooleanBuffer)> {
        let keys = Keys::of(&validated.chunk.columns, &self.columns)?;
        let rows = &validated.scopes[self.check] & &keys.whole;
        Ok((keys, rows))
    }

    /// The columns that [`Self::stored_keys`] reads.
    pub fn stored_columns(&self, rules: &Rules) -> Vec<usize> {
        [self.columns.clone(), rules.scope_columns(self.check)].concat()
    }

    /// Returns the keys of stored rows, and the rows that the constraint applies to.
    pub fn stored_keys(&self, rules: &Rules, rows: &StoredRows) -> Result<(Keys, BooleanBuffer)> {
        let keys = Keys::of(&rows.columns, &self.columns)?;
        let holding = &rules.scope(self.check, &rows.columns, rows.len)? & &keys.whole;
        Ok((keys, holding))
    }
}

/// Creates a key set for one unique constraint or foreign key. All such sets share the memory for keys evenly.
pub(super) fn key_set(job: &LoadContext) -> KeySet {
    let of_claims: usize = UniqueConstraint::all(&job.table.plan)
        .iter()
        .map(|claim| 1 + usize::from(claim.meets_stored(job)))
        .sum();
    let links = job.table.plan.checks.iter().filter(|check| matches!(check.test, Test::ForeignKey { .. }));
    job.run.resources.key_set(job.run.resources.keys() / (of_claims + links.count()).max(1))
}

/// The keys that are taken under one unique constraint.
pub struct SeenKeys {
    claim: UniqueConstraint,
    stored: KeySet,
    /// The stored files not read yet. A file is read only once an incoming key falls within its statistics.
    unread: BTreeSet<usize>,
    incoming: KeySet,
    file: usize,
}

impl SeenKeys {
    pub fn new(claim: UniqueConstraint, job: &LoadContext) -> Self {
        let stored = job.survivors().filter(|_| claim.meets_stored(job));
        let unread = (0..stored.map_or(0, |view| view.files.len())).collect();
        Self { claim, stored: key_set(job), unread, incoming: key_set(job), file: 0 }
    }

    /// Creates a set that reads no stored file. The caller passes the stored keys to [`Self::note_stored`].
    pub fn unread(claim: UniqueConstraint, job: &LoadContext) -> Self {
        Self { unread: BTreeSet::new(), ..Self::new(claim, job) }
    }

    pub fn note_stored(&mut self, key: &[u8]) -> Result<()> {
        self.stored.insert(key)
    }

    /// Prepares for the next chunk by reading the stored files that may hold its keys.
    pub async fn reach(
        &mut self,
        job: &LoadContext,
        rules: &Rules,
        validated: &ValidatedChunk,
    ) -> Result<()> {
        if self.claim.per_file
            && std::mem::replace(&mut self.file, validated.chunk.file) != validated.chunk.file
        {
            self.incoming = key_set(job);
        }
        let Some(view) = job.survivors().filter(|_| !self.unread.is_empty() && validated.chunk.len() > 0)
        else {
            return Ok(());
        };
        let wanted = Bounds::of_columns(&validated.chunk.columns, &self.claim.columns);
        let files: Vec<_> = self.unread.extract_if(.., |&file| view.may_hold(file, &wanted)).collect();
        for file in files {
            self.read(view, rules, file).await?;
        }
        Ok(())
    }

    async fn read(&mut self, view: &SnapshotReader, rules: &Rules, file: usize) -> Result<()> {
        let mut batches = view.read(file, self.claim.stored_columns(rules));
        while let Some(rows) = batches.try_next().await? {
            let (keys, holding) = self.claim.stored_keys(rules, &rows)?;
            holding.set_indices().try_for_each(|row| self.stored.insert(keys.get(row)))?;
        }
        Ok(())
    }
}

/// Checks a chunk's keys row by row, since a row that fails one constraint must take no key under another.
pub(super) fn judge(
    taken: &mut [SeenKeys],
    keys: &[(Keys, BooleanBuffer)],
    registry: &CheckRegistry,
    subject: Subject,
    validated: &mut ValidatedChunk,
) -> Result<()> {
    let mut free = vec![false; taken.len()];
    for row in 0..validated.chunk.len() {
        for ((taken, (keys, claiming)), free) in taken.iter_mut().zip(keys).zip(&mut free) {
            *free = claiming.value(row);
            if *free {
                let by_stored = taken.stored.contains(keys.get(row))?;
                if by_stored || taken.incoming.contains(keys.get(row))? {
                    validated.fail(registry, row, taken.claim.check, Cause::Taken { by_stored });
                    *free = false;
                }
            }
        }
        if validated.is_accepted(row) || subject.is_stored() {
            for ((taken, (keys, _)), _) in taken.iter_mut().zip(keys).zip(&free).filter(|(_, free)| **free) {
                taken.incoming.add(keys.get(row))?;
            }
        }
    }
    Ok(())
}
