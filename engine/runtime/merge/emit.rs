//! Turns a merge's decisions into the rows to write, and into the change data feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter, interleave, is_null, take};
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;

use super::decide::{Action, Decisions, Edit, Fate};
use super::feed::Feed;
use super::incoming::Incoming;
use crate::error::Result;
use crate::job::Job;
use crate::keys::row_hashes;
use crate::lake::{StoredRows, View};
use crate::layout::VALID_TO;

pub(super) struct Emitter<'a> {
    job: &'a Job,
    incoming: &'a Incoming,
    decisions: &'a Decisions,
    schema: SchemaRef,
    /// In scd2, the place of `_valid_to`, which `_is_current` follows.
    valid_to: Option<usize>,
}

impl<'a> Emitter<'a> {
    pub fn new(job: &'a Job, incoming: &'a Incoming, decisions: &'a Decisions) -> Self {
        Self {
            job,
            incoming,
            decisions,
            schema: job.layout.schema(),
            valid_to: job.layout.position(VALID_TO),
        }
    }

    /// Whether a file has to be rewritten. It has not if all its incoming rows equal the stored ones.
    pub async fn changes(&self, view: &View, file: usize) -> Result<bool> {
        let edits = &self.decisions.edits[file];
        let Some(last) = edits.last() else { return Ok(false) };
        if edits.iter().any(|edit| edit.action == Action::Remove || edit.new_end.is_some()) {
            return Ok(true);
        }
        let mut batches = view.read(file, (0..self.job.plan.columns.len()).collect());
        while let Some(rows) = batches.try_next().await? {
            if self.compare(file, &rows)?.iter().any(|edit| edit.action != Action::Keep) {
                return Ok(true);
            }
            if rows.offset + rows.len > last.row as usize {
                break;
            }
        }
        Ok(false)
    }

    /// The edits of these rows, numbered within them. A row that equals its replacement is kept instead.
    fn compare(&self, file: usize, rows: &StoredRows) -> Result<Vec<Edit>> {
        let all = &self.decisions.edits[file];
        let before = |row: usize| all.partition_point(|edit| (edit.row as usize) < row);
        let own = &all[before(rows.offset)..before(rows.offset + rows.len)];
        let mut edits: Vec<_> =
            own.iter().map(|edit| Edit { row: edit.row - rows.offset as u32, ..*edit }).collect();
        let declared = &rows.columns[..self.job.plan.columns.len()];
        let hashes = row_hashes(&pick(declared, edits.iter().map(|edit| edit.row))?)?;
        for (edit, hash) in edits.iter_mut().zip(hashes) {
            if let Action::Replace(by) = edit.action
                && self.incoming.hashes[by as usize] == hash
                // A row that makes a closed version current again does change it.
                && edit.new_end != Some(None)
            {
                self.decisions.set_fate(by, Fate::Unchanged);
                edit.action = Action::Keep;
            }
        }
        Ok(edits)
    }

    /// The stored rows that stay.
    pub async fn survivors(&self, file: usize, rows: StoredRows, feed: &mut Feed<'_>) -> Result<RecordBatch> {
        let edits = self.compare(file, &rows)?;
        let with =
            |wanted: fn(&Edit) -> bool| edits.iter().filter(move |edit| wanted(edit)).map(|edit| edit.row);
        let is_reended = |edit: &Edit| edit.action == Action::Keep && edit.new_end.is_some();
        let mut columns = rows.columns;
        feed.record("delete", &columns, with(|edit| edit.action == Action::Remove)).await?;
        feed.record(
            "update_preimage",
            &columns,
            with(|edit| matches!(edit.action, Action::Replace(_))).chain(with(is_reended)),
        )
        .await?;
        if let Some(at) = self.valid_to.filter(|_| edits.iter().any(is_reended)) {
            let reended = || edits.iter().filter(|edit| is_reended(edit));
            let ends = self.ends(reended().map(|edit| edit.new_end.flatten()))?;
            let mut sources: Vec<_> = (0..rows.len).map(|row| (0, row)).collect();
            reended().enumerate().for_each(|(end, edit)| sources[edit.row as usize] = (1, end));
            columns[at] = interleave(&[&columns[at], &ends], &sources)?;
            columns[at + 1] = Arc::new(is_null(&columns[at])?);
            feed.record("update_postimage", &columns, with(is_reended)).await?;
        }
        let mut stays = vec![true; rows.len];
        with(|edit| edit.action != Action::Keep).for_each(|row| stays[row as usize] = false);
        self.batch(&columns, &stays.into())
    }

    /// The rows of one incoming piece that are written. A commit that only adds files is its own change
    /// feed, so inserts are recorded only if `rewrites`.
    pub async fn arrivals(&self, piece: usize, rewrites: bool, feed: &mut Feed<'_>) -> Result<RecordBatch> {
        let (slot, first) = &self.incoming.slots[piece];
        let mut columns = self.job.work.spool.get(slot)?.columns().to_vec();
        if let Some(version) = self.job.plan.version_column().filter(|_| self.valid_to.is_some()) {
            let ends = self.ends(self.decisions.ends[*first..][..slot.rows].iter().copied())?;
            let is_current: ArrayRef = Arc::new(is_null(&ends)?);
            columns.extend([columns[version].clone(), ends, is_current]);
        }
        let fate = |row: u32| self.decisions.fate(first + row as usize);
        let with = |wanted: Fate| (0..slot.rows as u32).filter(move |&row| fate(row) == wanted);
        if rewrites {
            feed.record("insert", &columns, with(Fate::Inserted)).await?;
        }
        feed.record("update_postimage", &columns, with(Fate::Updated)).await?;
        let written = (0..slot.rows as u32).map(|row| matches!(fate(row), Fate::Inserted | Fate::Updated));
        self.batch(&columns, &written.collect::<Vec<_>>().into())
    }

    fn ends(&self, ends: impl Iterator<Item = Option<u32>>) -> Result<ArrayRef> {
        Ok(take(&self.decisions.versions.values, &ends.collect::<UInt32Array>(), None)?)
    }

    fn batch(&self, columns: &[ArrayRef], wanted: &BooleanArray) -> Result<RecordBatch> {
        let columns = columns.iter().map(|column| filter(column, wanted)).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

pub(super) fn pick(columns: &[ArrayRef], rows: impl Iterator<Item = u32>) -> Result<Vec<ArrayRef>> {
    let rows = UInt32Array::from_iter_values(rows);
    Ok(columns.iter().map(|column| take(column, &rows, None)).collect::<Result<_, _>>()?)
}
