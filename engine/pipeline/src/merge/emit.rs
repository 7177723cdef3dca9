//! Turns a merge's decisions into the rows to write, and into the change data feed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::{FilterBuilder, interleave, is_null};
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::keys::row_hashes;
use ingestia_common::spill::pick;
use ingestia_table::delta::{OpenDataFile, SnapshotReader, StoredRows};
use ingestia_table::schema::VALID_TO;

use super::actions::{Edits, FileChange, MergeActions};
use super::change_data::ChangeDataWriter;
use super::decide::{Edit, EditAction, RowAction};
use super::incoming::Piece;
use crate::context::LoadContext;

pub(super) struct Emitter<'a> {
    load: &'a LoadContext,
    actions: &'a MergeActions,
    schema: SchemaRef,
    /// In scd2, the index of `_valid_to`. The next column is `_is_current`.
    valid_to: Option<usize>,
}

/// The rows of a stored file that go or change.
#[derive(Default)]
pub(super) struct Marks {
    /// Their live numbers, in ascending order.
    pub rows: Vec<usize>,
    /// The row groups that hold them.
    pub spans: Vec<Range<usize>>,
    /// Whether any of them is written again with a new `_valid_to`.
    pub have_new_ends: bool,
}

impl Marks {
    fn add(&mut self, offset: usize, edits: &Edits) {
        let changes = edits.list.iter().filter(|edit| edit.action != EditAction::Keep || has_new_end(edit));
        self.rows.extend(changes.map(|edit| offset + edit.address as usize));
        self.have_new_ends |= edits.list.iter().any(has_new_end);
    }
}

/// Which rows of a stored file are copied to a new one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    /// All rows that stay, because the file is rewritten.
    Staying,
    /// Only the rows with a new `_valid_to`, because the file stays with a deletion vector.
    WithNewEnd,
}

fn has_new_end(edit: &Edit) -> bool {
    edit.action == EditAction::Keep && edit.new_end.is_some()
}

impl<'a> Emitter<'a> {
    pub fn new(load: &'a LoadContext, actions: &'a MergeActions) -> Self {
        Self {
            load,
            actions,
            schema: load.table.layout.schema(),
            valid_to: load.table.layout.position(VALID_TO),
        }
    }

    pub fn may_change(&self, file: usize) -> bool {
        self.actions.file_change(file) != FileChange::None
    }

    /// Whether a file must be rewritten. It need not be if all its replacement rows equal the stored rows.
    pub async fn changes(&self, reader: &SnapshotReader, file: &OpenDataFile) -> Result<bool> {
        Ok(self.actions.file_change(file.index) == FileChange::Changed
            || !self.find_marks(reader, file, 1).await?.rows.is_empty())
    }

    /// Finds the rows of a file that go or change.
    pub async fn marks(&self, reader: &SnapshotReader, file: &OpenDataFile) -> Result<Marks> {
        self.find_marks(reader, file, usize::MAX).await
    }

    /// Stops once it has found `enough` rows. Reads only the row groups in which rows are replaced, to compare them.
    async fn find_marks(&self, reader: &SnapshotReader, file: &OpenDataFile, enough: usize) -> Result<Marks> {
        let mut marks = Marks::default();
        for span in Vec::from_iter(file.row_groups()) {
            let rows = file.live_before(span.start)..file.live_before(span.end);
            let Some(edits) = self.actions.edits(self.load, file.index, rows.clone())? else { continue };
            let before = marks.rows.len();
            if edits.list.iter().all(|edit| edit.action.replacement().is_none()) {
                marks.add(rows.start, &edits);
            } else {
                let declared = (0..self.load.table.plan.columns.len()).collect();
                let mut batches = reader.read_span(file, span.clone(), declared);
                while marks.rows.len() < enough
                    && let Some(rows) = batches.try_next().await?
                {
                    self.compare(file.index, &rows)?.iter().for_each(|edits| marks.add(rows.offset, edits));
                }
            }
            marks.spans.extend((marks.rows.len() > before).then_some(span));
            if marks.rows.len() >= enough {
                break;
            }
        }
        Ok(marks)
    }

    /// Returns the edits of these stored rows. A row that equals its replacement is kept instead.
    fn compare(&self, file: usize, rows: &StoredRows) -> Result<Option<Edits>> {
        self.load.run.resources.workers.check()?;
        let Some(mut edits) = self.actions.edits(self.load, file, rows.offset..rows.offset + rows.len)?
        else {
            return Ok(None);
        };
        let declared = &self.load.compared(&rows.columns);
        let hashes = row_hashes(&pick(declared, edits.list.iter().map(|edit| edit.address as u32))?)?;
        let mut unchanged = Vec::new();
        for (at, stored_hash) in hashes.into_iter().enumerate() {
            let edit = edits.list[at];
            if let Some((row, hash)) = edit.action.replacement().map(|by| edits.replacement(by))
                && hash == stored_hash
                // A row that makes a closed version current again does change it.
                && edit.new_end != Some(None)
            {
                unchanged.push(row);
                edits.list[at].action = EditAction::Keep;
            }
        }
        self.actions.keep_unchanged(unchanged)?;
        Ok(Some(edits))
    }

    /// Applies the edits to a batch of stored rows, and returns the rows that are copied to the new file.
    pub async fn copied_rows(
        &self,
        file: usize,
        rows: StoredRows,
        copies: Copies,
        feed: &mut ChangeDataWriter<'_>,
    ) -> Result<RecordBatch> {
        let Some(Edits { list: edits, ends, .. }) = self.compare(file, &rows)? else {
            return Ok(match copies {
                Copies::Staying => RecordBatch::try_new(self.schema.clone(), rows.columns)?,
                Copies::WithNewEnd => RecordBatch::new_empty(self.schema.clone()),
            });
        };
        let with = |wanted: fn(&Edit) -> bool| {
            edits.iter().filter(move |edit| wanted(edit)).map(|edit| edit.address as u32)
        };
        let mut columns = rows.columns;
        feed.record("delete", &columns, with(|edit| edit.action == EditAction::Remove)).await?;
        let updated = with(|edit| matches!(edit.action, EditAction::Replace(_))).chain(with(has_new_end));
        feed.record("update_preimage", &columns, updated).await?;
        if let Some(at) = self.valid_to.filter(|_| edits.iter().any(has_new_end)) {
            let mut sources: Vec<_> = (0..rows.len).map(|row| (0, row)).collect();
            let with_new_end = edits.iter().enumerate().filter(|(_, edit)| has_new_end(edit));
            with_new_end.for_each(|(end, edit)| sources[edit.address as usize] = (1, end));
            columns[at] = interleave(&[&columns[at], &ends], &sources)?;
            columns[at + 1] = Arc::new(is_null(&columns[at])?);
            feed.record("update_postimage", &columns, with(has_new_end)).await?;
        }
        let mut is_copied = vec![copies == Copies::Staying; rows.len];
        with(|edit| edit.action != EditAction::Keep).for_each(|row| is_copied[row as usize] = false);
        with(has_new_end).for_each(|row| is_copied[row as usize] = true);
        self.batch(&columns, &is_copied.into())
    }

    /// Returns the inserted and updated rows of one piece. A commit that only adds files needs no change data files, so
    /// inserts are recorded only if `rewrites`.
    pub async fn new_rows(
        &self,
        piece: &Piece,
        rewrites: bool,
        feed: &mut ChangeDataWriter<'_>,
    ) -> Result<RecordBatch> {
        let Piece { slot, first, .. } = piece;
        let outcome = |row: u32| self.actions.outcome(first + row as usize);
        let written =
            (0..slot.rows as u32).map(|row| matches!(outcome(row), RowAction::Inserted | RowAction::Updated));
        let written = BooleanArray::from(written.collect::<Vec<_>>());
        if written.true_count() == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let mut columns = self.load.run.resources.spill_buffer.get(slot)?.columns().to_vec();
        if let Some(version) = self.load.table.plan.version_column().filter(|_| self.valid_to.is_some()) {
            let [starts, ends] = self.actions.validity(self.load, *first, &columns[version])?;
            let is_current: ArrayRef = Arc::new(is_null(&ends)?);
            columns.extend([starts, ends, is_current]);
        }
        let with = |wanted: RowAction| (0..slot.rows as u32).filter(move |&row| outcome(row) == wanted);
        if rewrites {
            feed.record("insert", &columns, with(RowAction::Inserted)).await?;
        }
        feed.record("update_postimage", &columns, with(RowAction::Updated)).await?;
        self.batch(&columns, &written)
    }

    fn batch(&self, columns: &[ArrayRef], wanted: &BooleanArray) -> Result<RecordBatch> {
        let wanted = FilterBuilder::new(wanted).optimize().build();
        let columns = columns.iter().map(|column| wanted.filter(column)).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
