//! What was loaded while rows waited in quarantine, so that they never replace it.
//!
//! A greater version wins and a smaller one loses as in any merge. So only a tie needs the load order,
//! and rows are known here by their key together with their version.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;

use super::traces;
use crate::error::Result;
use crate::job::Job;
use crate::keys::{KeyIndex, Keys};
use crate::lake::StoredRows;
use crate::layout::{BATCH_ID, SOURCE_LINE, VALID_TO};
use crate::ledger::{Digest, LoadOrder, digests};
use crate::run::Opened;

/// Where a stored row came from: its batch's rank, and its line if that is known.
type Origin = (u32, Option<i64>);

#[derive(Default)]
pub(crate) struct Later {
    /// The key's columns, and the version's.
    columns: Vec<usize>,
    /// The stored rows that are not older than all held ones.
    stored: KeyIndex,
    origins: Vec<Origin>,
    /// The last batch that deleted each row, or left it unchanged.
    traced: HashMap<Digest, u32>,
    /// The last snapshot, and with versions the keys that it left current.
    snapshot: Option<u32>,
    current: KeyIndex,
}

impl Later {
    pub async fn load(opened: &Opened, job: &Job) -> Result<Self> {
        let (plan, order, inputs, work) = (opened.plan(), &*job.load_order, &job.inputs, &job.work);
        let first = inputs.iter().filter_map(|input| input.rank).min().unwrap_or(0);
        let columns = opened.evolution.key.iter().copied().chain(plan.version_column()).collect();
        let (mut later, mut last) = (Self { columns, ..Self::default() }, first);
        for batch in opened.ledger.batches.iter().filter(|batch| batch.gone.is_none()) {
            let Some(rank) = order.of_batch(&batch.own_id()).filter(|&rank| rank >= first) else { continue };
            last = last.max(rank);
            for file in &batch.traces {
                for trace in traces::read(&opened.place, file).await? {
                    let known = later.traced.entry(trace.row).or_default();
                    *known = rank.max(*known);
                }
            }
        }
        later.snapshot = plan.delete_missing.then_some(last);
        let Some(view) = &opened.stored else { return Ok(later) };
        let [batch, line, end] = [BATCH_ID, SOURCE_LINE, VALID_TO].map(|name| opened.layout.position(name));
        let wanted: Vec<_> = later.columns.iter().copied().chain(batch).chain(line).chain(end).collect();
        for file in 0..view.files.len() {
            let mut batches = view.read(file, wanted.clone());
            while let Some(rows) = batches.try_next().await? {
                work.crew.check()?;
                let origin = |row: usize| match batch.zip(line) {
                    Some((batch, line)) => origin(order, &rows.columns[batch], &rows.columns[line], row),
                    // Any row may be of the last batch.
                    None => (last, None),
                };
                later.note(&rows, first, origin)?;
                if later.snapshot.is_some() && plan.version_column().is_some() {
                    let keys = Keys::of(&rows.columns, &opened.evolution.key)?;
                    let current =
                        (0..rows.len).filter(|&row| end.is_none_or(|end| rows.columns[end].is_null(row)));
                    current.for_each(|row| _ = later.current.intern(keys.get(row)));
                }
            }
        }
        later.stored.prepare_for_lookups();
        later.current.prepare_for_lookups();
        Ok(later)
    }

    fn note(&mut self, rows: &StoredRows, first: u32, origin: impl Fn(usize) -> Origin) -> Result<()> {
        let keys = Keys::of(&rows.columns, &self.columns)?;
        for (row, origin) in
            (0..rows.len).map(|row| (row, origin(row))).filter(|(_, origin)| origin.0 >= first)
        {
            match self.origins.get_mut(self.stored.intern(keys.get(row)) as usize) {
                Some(known) => *known = origin.max(*known),
                None => self.origins.push(origin),
            }
        }
        Ok(())
    }

    /// Those of an input's rows that something loaded after them overrules.
    pub fn overtaken(
        &self,
        job: &Job,
        input: usize,
        columns: &[ArrayRef],
        lines: Option<&Int64Array>,
    ) -> Result<Vec<usize>> {
        let Some(rank) = job.inputs[input].rank else { return Ok(Vec::new()) };
        let (keys, versioned) = (Keys::of(columns, &job.key)?, Keys::of(columns, &self.columns)?);
        let (mut digest, mut overtaken) = (digests(columns, &self.columns), Vec::new());
        for row in 0..keys.len() {
            // Within one file the later row wins a tie of versions. Without versions, the first stays.
            let own_line =
                lines.filter(|_| job.plan.version_column().is_some()).map_or(0, |lines| lines.value(row));
            let stored = self.stored.find(versioned.get(row)).map(|at| self.origins[at as usize]);
            if stored > Some((rank, Some(own_line)))
                || (self.snapshot > Some(rank) && self.current.find(keys.get(row)).is_none())
                || (!self.traced.is_empty() && self.traced.get(&digest(row)?) >= Some(&rank))
            {
                overtaken.push(row);
            }
        }
        Ok(overtaken)
    }
}

/// Another tool's row may be of any time, so it counts as the latest.
fn origin(order: &LoadOrder, batches: &ArrayRef, lines: &ArrayRef, row: usize) -> Origin {
    let rank = batches.is_valid(row).then(|| order.of_batch(batches.as_string_view().value(row))).flatten();
    (rank.unwrap_or(u32::MAX), Some(lines.as_primitive::<Int64Type>().value(row)))
}
