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
    constraints: Vec<(UniqueConstraint, u32)>,
    rules: Rules,
}

impl StoredKeys {
    /// Whether any incoming row can find its key taken by a stored one.
    pub fn are_needed(load: &LoadContext) -> bool {
        UniqueConstraint::all(&load.table.plan).iter().any(|constraint| constraint.meets_stored(load))
    }

    pub fn new(load: &LoadContext) -> Result<Self> {
        let constraints = UniqueConstraint::all(&load.table.plan)
            .into_iter()
            .zip(0..)
            .filter(|(constraint, _)| constraint.meets_stored(load));
        Ok(Self {
            constraints: constraints.collect(),
            rules: Rules::new(load.table.plan.clone(), &load.run.environment)?,
        })
    }

    /// Passes rows for [`super::KeyPartitionChecker::add_stored`] to `take`, together with their shuffle keys.
    pub async fn read(
        &self,
        columns: &KeyColumns,
        (reader, file): (&SnapshotReader, usize),
        take: impl Fn(RecordBatch, &Keys) -> Result<()>,
    ) -> Result<()> {
        for (constraint, at) in &self.constraints {
            let mut batches = reader.read(file, constraint.stored_columns(&self.rules));
            while let Some(rows) = batches.try_next().await? {
                let (keys, in_scope) = constraint.stored_keys(&self.rules, &rows)?;
                let shared = columns.shared.iter().map(|&column| rows.columns[column].clone());
                let all: Vec<_> = [keys.into_array()].into_iter().chain(shared).collect();
                let selected = pick(&all, in_scope.set_indices_u32())?;
                let constraints = Arc::new(UInt32Array::from_value(*at, selected[0].len()));
                take(unnamed([selected[0].clone(), constraints])?, &Keys::new(&selected[1..])?)?;
            }
        }
        Ok(())
    }
}
