//! Primary keys and `unique`, decided as the rows stream by: the stored row, else the first, keeps a key.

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

/// A check under which rows claim keys.
#[derive(Clone)]
pub struct UniqueConstraint {
    pub check: usize,
    pub columns: Vec<usize>,
    /// A merge's key may come again in a later file, and matches a stored row.
    pub per_file: bool,
}

impl UniqueConstraint {
    /// A merge with versions has no claim on its key, since a key's rows are ranked instead.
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

    /// A chunk's keys, and the rows that claim theirs.
    pub fn keys(&self, validated: &ValidatedChunk) -> Result<(Keys, BooleanBuffer)> {
        let keys = Keys::of(&validated.chunk.columns, &self.columns)?;
        let rows = &validated.scopes[self.check] & &keys.whole;
        Ok((keys, rows))
    }

    /// What [`Self::stored_keys`] reads.
    pub fn stored_columns(&self, rules: &Rules) -> Vec<usize> {
        [self.columns.clone(), rules.scope_columns(self.check)].concat()
    }

    /// Stored rows' keys, and the rows that hold theirs.
    pub fn stored_keys(&self, rules: &Rules, rows: &StoredRows) -> Result<(Keys, BooleanBuffer)> {
        let keys = Keys::of(&rows.columns, &self.columns)?;
        let holding = &rules.scope(self.check, &rows.columns, rows.len)? & &keys.whole;
        Ok((keys, holding))
    }
}

/// One of the sets that a job's claims and foreign keys fill. They share the memory for keys evenly.
pub(super) fn key_set(job: &LoadContext) -> KeySet {
    let of_claims: usize = UniqueConstraint::all(&job.table.plan)
        .iter()
        .map(|claim| 1 + usize::from(claim.meets_stored(job)))
        .sum();
    let links = job.table.plan.checks.iter().filter(|check| matches!(check.test, Test::ForeignKey { .. }));
    job.run.resources.key_set(job.run.resources.keys() / (of_claims + links.count()).max(1))
}

/// The keys that one claim has given out.
pub struct SeenKeys {
    claim: UniqueConstraint,
    stored: KeySet,
    /// Stored files are read only once an incoming key falls within their range.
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

    /// One whose stored keys are not read here, but given to [`Self::note_stored`].
    pub fn unread(claim: UniqueConstraint, job: &LoadContext) -> Self {
        Self { unread: BTreeSet::new(), ..Self::new(claim, job) }
    }

    pub fn note_stored(&mut self, key: &[u8]) -> Result<()> {
        self.stored.insert(key)
    }

    /// Gets ready for the next chunk.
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

/// Goes row by row, since a row that fails one claim must take no key under another.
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
