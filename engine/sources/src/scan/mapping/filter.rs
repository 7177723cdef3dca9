//! Decides which rows of a part `source.where` lets through.
//!
//! Only the columns that this takes are computed for all rows, since a row that is filtered may be of another shape.

use std::collections::BTreeSet;

use arrow::array::Array;
use ingestia_common::cast::RowErrorKind;
use ingestia_common::error::Result;
use ingestia_eval::rows_that_are;

use super::formula::Computation;
use super::{ColumnMapping, PartContext};
use crate::reader::Rows;

pub(super) struct Filter {
    pub condition: Computation,
    /// The columns that the condition, `delete_when` and `snapshot_time` depend on.
    pub needed: BTreeSet<usize>,
}

impl Filter {
    /// Returns the rows that stay, and whether some of them do so only because the condition is unknown.
    pub fn apply(
        &self,
        mapping: &ColumnMapping,
        rows: &Rows,
        context: &PartContext,
    ) -> Result<(Vec<u32>, bool)> {
        let mut builder =
            mapping.build(rows.values.clone(), &rows.lines, &rows.malformed, Some(&self.needed), context)?;
        let (result, invalid_rows) = builder.compute(&self.condition, RowErrorKind::Filter)?;
        let mut stays = rows_that_are(true, &result.array);
        // A delete often has nothing but its key, which makes the condition NULL.
        if let Some((condition, nulls)) = mapping.delete_when.as_ref().zip(result.array.nulls()) {
            stays |= &(&builder.deletes(condition)? & &!nulls.inner());
        }
        // A snapshot has its time even if all its rows are filtered.
        if let Some(time) = &mapping.snapshot_time {
            let times = builder.times(time, true)?;
            context.findings.lock().add_times(times);
        }
        let mut stays = Vec::from_iter(&stays);
        let unknown = invalid_rows.iter().chain(rows.malformed.iter().map(|(row, _)| row));
        unknown.for_each(|&row| stays[row as usize] = true);
        Ok(((0..stays.len() as u32).filter(|&row| stays[row as usize]).collect(), !invalid_rows.is_empty()))
    }
}
