//! Reads the keys of stored rows, for the tasks that check a key partition.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::Keys;
use ingestia_common::spill::{pick, unnamed};
use ingestia_table::delta::SnapshotReader;

use super::key_batch::KeyColumns;
use crate::context::LoadContext;
use crate::validate::rules::Rules;
use crate::validate::unique_constraints::UniqueConstraint;

/// A reader of the stored rows' keys under each unique constraint.
pub struct StoredKeys {
    /// The constraints that can conflict with a stored row, each with its index among all unique constraints.
    claims: Vec<(UniqueConstraint, u32)>,
    rules: Rules,
}

impl StoredKeys {
    /// Whether any incoming row can find its key taken by a stored one.
    pub fn are_needed(job: &LoadContext) -> bool {
        UniqueConstraint::all(&job.table.plan).iter().any(|claim| claim.meets_stored(job))
    }

    pub fn new(job: &LoadContext) -> Result<Self> {
        let claims = UniqueConstraint::all(&job.table.plan)
            .into_iter()
            .zip(0..)
            .filter(|(claim, _)| claim.meets_stored(job));
        Ok(Self {
            claims: claims.collect(),
            rules: Rules::new(job.table.plan.clone(), &job.run.environment)?,
        })
    }

    /// Passes rows for [`super::KeyPartitionChecker::add_stored`] to `take`, together with their shuffle keys.
    pub async fn read(
        &self,
        columns: &KeyColumns,
        (view, file): (&SnapshotReader, usize),
        take: impl Fn(RecordBatch, &Keys) -> Result<()>,
    ) -> Result<()> {
        for (claim, at) in &self.claims {
            let mut batches = view.read(file, claim.stored_columns(&self.rules));
            while let Some(rows) = batches.try_next().await? {
                let (keys, holding) = claim.stored_keys(&self.rules, &rows)?;
                let shared = columns.shared.iter().map(|&column| rows.columns[column].clone());
                let all: Vec<_> = [keys.into_array()].into_iter().chain(shared).collect();
                let held = pick(&all, holding.set_indices_u32())?;
                let claims = Arc::new(UInt32Array::from_value(*at, held[0].len()));
                take(unnamed([held[0].clone(), claims])?, &Keys::new(&held[1..])?)?;
            }
        }
        Ok(())
    }
}
