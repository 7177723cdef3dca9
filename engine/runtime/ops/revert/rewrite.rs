//! Writes a revert's files: the stored ones without the rows that go, and the rows that come back.
//!
//! An old file is never added again as it is, since a vacuum may be deleting it at this moment.

use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Reverted;
use ingestia_common::workers::Cursor;
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::merge::ChangeDataWriter;
use ingestia_table::delta::{StoredRows, rows_in};
use ingestia_table::schema::Layout;

use super::diff::RowDiff;
use super::identity::RowHash;
use super::{RevertContext, refusals};

/// The rows that a revert swaps.
#[derive(Default)]
pub(super) struct Selection {
    /// Rows of the files that the target removed.
    pub returning: HashSet<RowHash>,
    /// Stored rows, and the files that hold them.
    pub going: HashSet<RowHash>,
    pub files: BTreeSet<usize>,
}

impl Selection {
    pub fn remove(&mut self, file: usize, row: RowHash) {
        self.going.insert(row);
        self.files.insert(file);
    }
}

/// Gives what is staged, and how many rows go.
pub fn rewrite(
    context: &RevertContext,
    diff: &RowDiff,
    selection: &Selection,
    reverted: &mut Reverted,
) -> Result<(StagedChanges, u64)> {
    let RevertContext { job, view: stored, identity, .. } = context;
    let remove = Vec::from_iter(selection.files.iter().copied());
    let old = diff.files.files[..diff.removed_files].iter().filter(|_| !selection.returning.is_empty());
    let view = stored.over(remove.iter().map(|&file| &stored.files[file]).chain(old).cloned().collect());

    let (sink, feed) = (
        job.sink(job.table.layout.clone()),
        job.table.definition.change_feed().then(|| ChangeDataWriter::sink(job)),
    );
    let (cursor, [kept, removed, restored]) = (Cursor::default(), <[AtomicU64; 3]>::default());
    job.run.resources.workers.each(job.run.resources.workers.size, async |_| {
        let (mut writer, mut feed) = (sink.writer(), ChangeDataWriter::new(feed.as_ref()));
        while let Some(file) = cursor.next_below(view.files.len()) {
            let is_old = file >= remove.len();
            let swapped = if is_old { &selection.returning } else { &selection.going };
            let mut batches = view.read(file, view.all_columns());
            while let Some(rows) = batches.try_next().await? {
                job.run.resources.workers.check()?;
                let hashes = identity.hashes(&view.files[file], &rows)?;
                let written: Vec<_> = hashes.iter().map(|hash| swapped.contains(hash) == is_old).collect();
                let changes: Vec<_> =
                    (0..rows.len as u32).filter(|&row| written[row as usize] == is_old).collect();
                if is_old { &restored } else { &removed }.fetch_add(changes.len() as u64, Relaxed);
                kept.fetch_add(if is_old { 0 } else { (rows.len - changes.len()) as u64 }, Relaxed);
                writer.push(batch(&job.table.layout, &rows, written.into())?).await?;
                feed.record(if is_old { "insert" } else { "delete" }, &rows.columns, changes.into_iter())
                    .await?;
            }
        }
        writer.flush().await?;
        feed.flush().await
    })?;
    let (add, change_feed) =
        (sink.finish()?, feed.map(|feed| feed.finish()).transpose()?.unwrap_or_default());
    reverted.restored = restored.into_inner();
    if rows_in(&add) != kept.into_inner() + reverted.restored {
        return Err(Error::internal("a revert's files do not hold the rows that it kept and restored"));
    }
    Ok((StagedChanges { add, remove, change_feed, ..StagedChanges::default() }, removed.into_inner()))
}

fn batch(layout: &Layout, rows: &StoredRows, written: BooleanArray) -> Result<RecordBatch> {
    let columns: Vec<_> =
        rows.columns.iter().map(|column| filter(column, &written)).collect::<Result<_, _>>()?;
    match layout
        .fields
        .iter()
        .zip(&columns)
        .find(|(field, values)| !field.nullable && values.null_count() > 0)
    {
        Some((field, _)) => Err(refusals::would_break(&format!("`nullable: false` of `{}`", field.name))),
        None => Ok(RecordBatch::try_new(layout.schema(), columns)?),
    }
}
