//! The projection of a row to the columns that key checks and key resolution need.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, NullArray, RecordBatch, UInt32Array, UInt64Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, UInt32Type};
use ingestia_common::error::Result;
use ingestia_common::spill::{compact, unnamed};
use ingestia_core::plan::{Severity, Test};
use ingestia_sources::scan::{Chunk, NoOriginal};

use crate::context::LoadContext;
use crate::merge;
use crate::validate::deferred_constraints;
use crate::validate::unique_constraints::UniqueConstraint;
use crate::validate::validated::ValidatedChunk;

/// The columns and checks that a load's keys involve.
pub struct KeyColumns {
    /// Empty if no row's outcome depends on another row.
    pub(super) all: Vec<usize>,
    /// The shuffle key: rows that differ in these columns cannot conflict. Empty if any two rows can.
    pub shared: Vec<usize>,
    checks: Vec<usize>,
}

/// Projected rows: a position, an input, a line, three flags and a hash, followed by the checks' scopes and the key
/// columns.
pub struct KeyBatch {
    pub rows: RecordBatch,
    /// The plan's columns, of which only the key columns must hold data.
    pub columns: Vec<ArrayRef>,
}

const POSITION: usize = 0;
const INPUT: usize = 1;
const LINE: usize = 2;
const ACCEPTED: usize = 3;
const VALID: usize = 4;
const DELETES: usize = 5;
const HASH: usize = 6;
const SCOPES: usize = 7;

impl KeyColumns {
    pub fn of(load: &LoadContext) -> Self {
        let plan = &load.table.plan;
        let constraints = UniqueConstraint::all(&load.table.plan);
        let mut checks: Vec<_> = constraints.iter().map(|constraint| constraint.check).collect();
        let mut keys: Vec<_> = constraints.into_iter().map(|constraint| constraint.columns).collect();
        let mut all = BTreeSet::new();
        if plan.write_mode.upserts() {
            keys.insert(0, load.table.key.clone());
            all.extend(plan.version_column());
        }
        for (at, check) in plan.checks.iter().enumerate() {
            if let (Some(parent), Test::ForeignKey { columns, .. }) =
                (deferred_constraints::parent_columns(plan, check), &check.test)
            {
                all.extend(parent.iter().chain(columns));
                checks.push(at);
            }
        }
        let is_deferred = deferred_constraints::is_needed(load);
        all.extend(
            load.table
                .layout
                .partition_fields
                .iter()
                .map(|partition_field| partition_field.column)
                .filter(|_| is_deferred),
        );
        all.extend(keys.iter().flatten());
        let mut shared = keys.first().cloned().unwrap_or_default();
        let can_part = !is_deferred && !merge::needs_all_keys(load);
        shared.retain(|column| can_part && keys.iter().all(|key| key.contains(column)));
        Self { all: Vec::from_iter(all), shared, checks }
    }

    pub fn are_none(&self) -> bool {
        self.all.is_empty()
    }

    /// `first` is the position of the chunk's first row.
    pub fn key_batch(&self, load: &LoadContext, validated: &ValidatedChunk, first: u64) -> Result<KeyBatch> {
        let chunk = &validated.chunk;
        let len = validated.chunk.len();
        let flags = |flags: BooleanBuffer| Arc::new(BooleanArray::new(flags, None)) as ArrayRef;
        let none = || Arc::new(NullArray::new(len)) as ArrayRef;
        let ranks_by_line = load.has_ranked_inputs() || load.inputs[chunk.file].role.first_part.is_some();
        let own: [ArrayRef; SCOPES] = [
            Arc::new(UInt64Array::from_iter_values(first..first + len as u64)),
            Arc::new(UInt32Array::from_value(chunk.file as u32, len)),
            if ranks_by_line { Arc::new(chunk.lines.clone()) } else { none() },
            flags(validated.accepted()),
            flags(validated.valid.clone()),
            chunk.deletes.clone().map_or_else(none, flags),
            if load.table.plan.write_mode.upserts() { merge::hashes(load, &chunk.columns)? } else { none() },
        ];
        let scopes = self.checks.iter().map(|&check| flags(validated.scopes[check].clone()));
        let columns = self.all.iter().map(|&column| compact(&chunk.columns[column]));
        Ok(KeyBatch {
            rows: unnamed(own.into_iter().chain(scopes).chain(columns))?,
            columns: chunk.columns.clone(),
        })
    }

    /// Rebuilds one chunk for each input among the rows, numbered from `sequence` on. A chunk's columns are followed by
    /// the rows' positions and hashes.
    pub(super) fn chunks(
        &self,
        load: &LoadContext,
        rows: &RecordBatch,
        sequence: u64,
    ) -> Vec<ValidatedChunk> {
        let inputs = rows.column(INPUT).as_primitive::<UInt32Type>().values();
        let mut start = 0;
        let chunk = |(alike, sequence): (&[u32], u64)| {
            start += alike.len();
            self.validated(load, &rows.slice(start - alike.len(), alike.len()), alike[0] as usize, sequence)
        };
        inputs.chunk_by(|a, b| a == b).zip(sequence..).map(chunk).collect()
    }

    fn validated(
        &self,
        load: &LoadContext,
        rows: &RecordBatch,
        file: usize,
        sequence: u64,
    ) -> ValidatedChunk {
        let len = rows.num_rows();
        let flags = |at: usize| rows.column(at).as_boolean().values().clone();
        let mut columns = vec![Arc::new(NullArray::new(len)) as ArrayRef; load.table.plan.columns.len()];
        let values = &rows.columns()[SCOPES + self.checks.len()..];
        self.all.iter().zip(values).for_each(|(&column, values)| columns[column] = values.clone());
        columns.extend([POSITION, HASH].map(|at| rows.column(at).clone()));
        let mut scopes = vec![BooleanBuffer::new_unset(len); load.table.plan.checks.len()];
        self.checks.iter().zip(SCOPES..).for_each(|(&check, at)| scopes[check] = flags(at));
        let lines = rows.column(LINE).as_primitive_opt::<Int64Type>().cloned();
        let chunk = Chunk {
            sequence,
            file,
            columns,
            lines: lines.unwrap_or_else(|| Int64Array::from_value(0, len)),
            deletes: rows.column(DELETES).as_boolean_opt().map(|deletes| deletes.values().clone()),
            row_errors: Vec::new(),
            filtered: 0,
            original: Arc::new(NoOriginal),
        };
        // Only the task that read a row needs to know why it was dropped.
        let severities =
            flags(ACCEPTED).iter().map(|accepted| (!accepted).then_some(Severity::Skip)).collect();
        ValidatedChunk { chunk, valid: flags(VALID), scopes, failures: Vec::new(), severities }
    }
}
