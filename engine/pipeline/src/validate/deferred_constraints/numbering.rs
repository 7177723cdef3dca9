//! Collects the keys of the incoming rows, and of the stored rows that may share a key with them.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::{BloomFilter, Keys};
use ingestia_core::plan::Test;
use ingestia_eval::rows_that_are;
use ingestia_table::delta::{SnapshotReader, StoredRows};
use ingestia_table::run_log::digests;
use ingestia_table::schema::IS_CURRENT;
use ingestia_table::writer::Partitions;

use super::bits::Bits;
use super::numberer::{Numberer, STORED};
use super::parent_columns;
use crate::context::LoadContext;
use crate::merge::{self, MergeState};
use crate::validate::references::as_child;
use crate::validate::rules::Rules;
use crate::validate::unique_constraints::UniqueConstraint;
use crate::validate::validated::ValidatedChunk;
use crate::validate::validator::Subject;

pub(super) struct Numbering {
    pub load: Arc<LoadContext>,
    state: Arc<MergeState>,
    pub subject: Subject,
    pub constraints: Vec<NumberedConstraint>,
    /// The groups by which a run replaces stored rows: their primary key, or their partition.
    pub groups: Numberer,
    partitions: Partitions,
}

pub(super) struct NumberedConstraint {
    pub constraint: UniqueConstraint,
    /// For a foreign key to the table itself: the columns that it references.
    pub parent: Option<Vec<usize>>,
    /// An incoming row has two positions: an even one for its parent key, and the next one for its constrained value.
    pub values: Numberer,
}

/// The state of one chunk's rows that stays in memory.
pub(super) struct NumberedChunk {
    pub first: u32,
    pub file: u32,
    pub accepted: BooleanBuffer,
    /// The rows that will be superseded, indexed from the start of the chunk.
    pub outranked: Bits,
}

impl Numbering {
    pub fn new(load: Arc<LoadContext>, state: Arc<MergeState>, subject: Subject) -> Self {
        let plan = &load.table.plan;
        let links = plan.checks.iter().enumerate().filter_map(|(at, check)| match &check.test {
            Test::ForeignKey { columns, .. } => Some((
                UniqueConstraint { check: at, columns: columns.clone(), per_file: false },
                Some(parent_columns(plan, check)?),
            )),
            _ => None,
        });
        let all = UniqueConstraint::all(plan).into_iter().map(|constraint| (constraint, None)).chain(links);
        Self {
            constraints: all
                .map(|(constraint, parent)| NumberedConstraint {
                    constraint,
                    parent,
                    values: Numberer::default(),
                })
                .collect(),
            groups: Numberer::default(),
            partitions: Partitions::new(&load.table.layout.partition_fields),
            subject,
            state,
            load,
        }
    }

    pub fn number(&self, validated: &ValidatedChunk, first: u32) -> Result<NumberedChunk> {
        let resources = &self.load.run.resources;
        let chunk = &validated.chunk;
        let start = u64::from(first);
        if let Some(keys) = self.group_keys(&chunk.columns, chunk.len())? {
            let whole = keys.non_null.clone();
            let versions = self.version().map(|at| &chunk.columns[at]);
            self.groups.add(resources, keys, versions, whole.set_indices(), |row| start + row)?;
        }
        let stays = chunk.deletes.as_ref().map(|deletes| !deletes).or_else(|| self.subject.current(chunk));
        for keyed in &self.constraints {
            if let Some(offered) = self.offered(keyed, &chunk.columns)? {
                let stays = stays
                    .as_ref()
                    .map_or_else(|| offered.non_null.clone(), |stays| &offered.non_null & stays);
                keyed.values.add(resources, offered, None, stays.set_indices(), |row| 2 * (start + row))?;
            }
            let (keys, in_scope) = keyed.constraint.keys(validated)?;
            keyed.values.add(resources, keys, None, in_scope.set_indices(), |row| 2 * (start + row) + 1)?;
        }
        let accepted =
            if self.subject.is_stored() { BooleanBuffer::new_set(chunk.len()) } else { validated.accepted() };
        Ok(NumberedChunk { first, file: chunk.file as u32, accepted, outranked: self.outranked(validated)? })
    }

    fn outranked(&self, validated: &ValidatedChunk) -> Result<Bits> {
        let load = &self.load;
        let chunk = &validated.chunk;
        let mut outranked = Bits::default();
        if let Some((version, tombstones)) = self.version().zip(self.state.all_tombstones.as_ref()) {
            let compare =
                make_comparator(&tombstones.versions, &chunk.columns[version], SortOptions::default())?;
            let mut digest = digests(&chunk.columns, &load.table.key);
            for row in validated.valid.set_indices() {
                let mut deletes = tombstones.of(&digest(row)?);
                outranked.set(row as u32, deletes.any(|delete| compare(delete, row).is_gt()));
            }
        }
        // A row that a later load overrules must not free the stored row's values.
        if !self.subject.is_stored() {
            let overruled =
                merge::overruled(load, &self.state, chunk.file, &chunk.columns, Some(&chunk.lines))?;
            overruled.into_iter().for_each(|row| _ = outranked.set(row as u32, true));
        }
        Ok(outranked)
    }

    fn version(&self) -> Option<usize> {
        self.load.table.plan.version_column().filter(|_| self.load.table.plan.write_mode.upserts())
    }

    /// Returns each row's group, or None in a run that replaces no row.
    fn group_keys(&self, columns: &[ArrayRef], rows: usize) -> Result<Option<Keys>> {
        if self.load.table.plan.write_mode.upserts() {
            return Keys::of(columns, &self.load.table.key).map(Some);
        }
        let ids = self
            .load
            .table
            .plan
            .replaces_partitions()
            .then(|| self.partitions.partitioner().ids(columns, rows));
        ids.map(|ids| Keys::new(&[Arc::new(UInt32Array::from(ids?))])).transpose()
    }

    fn offered(&self, keyed: &NumberedConstraint, columns: &[ArrayRef]) -> Result<Option<Keys>> {
        let of = |parent: &Vec<usize>| parent.iter().map(|&at| columns[at].clone()).collect::<Vec<_>>();
        keyed
            .parent
            .as_ref()
            .map(|parent| as_child(&self.load.table.plan, &keyed.constraint.columns, &of(parent)))
            .transpose()
    }

    /// Adds the keys of the stored rows. Call this once all input is added.
    pub fn add_stored(&self, rules: &Rules) -> Result<()> {
        let (resources, Some(reader)) = (&self.load.run.resources, self.load.surviving_rows()) else {
            return Ok(());
        };
        let bytes = resources.keys() / 2 / (1 + self.constraints.len());
        let groups = self.groups.filter(resources, bytes)?;
        let values = self
            .constraints
            .iter()
            .map(|keyed| keyed.values.filter(resources, bytes))
            .collect::<Result<Vec<_>>>()?;
        resources
            .workers
            .each(reader.files.len(), async |file| self.add_file(reader, file, &groups, &values, rules).await)
            .map(drop)
    }

    async fn add_file(
        &self,
        reader: &SnapshotReader,
        file: usize,
        groups: &BloomFilter,
        values: &[BloomFilter],
        rules: &Rules,
    ) -> Result<()> {
        let load = &self.load;
        let mut projection: Vec<_> = load
            .table
            .key
            .iter()
            .copied()
            .chain(load.table.layout.position(IS_CURRENT))
            .chain(self.version())
            .collect();
        projection
            .extend(load.table.layout.partition_fields.iter().map(|partition_field| partition_field.column));
        for keyed in &self.constraints {
            projection.extend(keyed.parent.as_ref().unwrap_or(&keyed.constraint.columns));
            projection.extend(rules.scope_columns(keyed.constraint.check));
        }
        let mut batches = reader.read(file, projection);
        while let Some(rows) = batches.try_next().await? {
            load.run.resources.workers.check()?;
            let add =
                |numberer: &Numberer, filter: &BloomFilter, keys: Keys, scope: BooleanBuffer, versions| {
                    let met: Vec<_> = (&scope & &keys.non_null)
                        .set_indices()
                        .filter(|&row| filter.may_contain(keys.get(row)))
                        .collect();
                    let start = STORED * (1 + file as u64) + rows.offset as u64;
                    numberer.add(&load.run.resources, keys, versions, met.into_iter(), |row| start + row)
                };
            if let Some(keys) = self.group_keys(&rows.columns, rows.len)? {
                let versions = self.version().map(|at| &rows.columns[at]);
                add(&self.groups, groups, keys, BooleanBuffer::new_set(rows.len), versions)?;
            }
            for (keyed, filter) in
                self.constraints.iter().zip(values).filter(|(keyed, _)| !keyed.constraint.per_file)
            {
                let (keys, scope) = self.stored_keys(keyed, &rows, rules)?;
                add(&keyed.values, filter, keys, scope, None)?;
            }
        }
        Ok(())
    }

    /// Returns the stored rows' unique values or parent keys, and the rows that the constraint applies to.
    fn stored_keys(
        &self,
        keyed: &NumberedConstraint,
        rows: &StoredRows,
        rules: &Rules,
    ) -> Result<(Keys, BooleanBuffer)> {
        let live = (self.load.table.layout.position(IS_CURRENT))
            .map_or_else(|| BooleanBuffer::new_set(rows.len), |at| rows_that_are(true, &rows.columns[at]));
        match self.offered(keyed, &rows.columns)? {
            Some(offered) => Ok((offered, live)),
            None => {
                let scope = &live & &rules.scope(keyed.constraint.check, &rows.columns, rows.len)?;
                Ok((Keys::of(&rows.columns, &keyed.constraint.columns)?, scope))
            }
        }
    }
}
