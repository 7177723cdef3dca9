//! Writes a revert's data files: the stored files without the removed rows, plus the restored rows. With deletion
//! vectors, the removed rows are only marked.
//!
//! An old file is never added back as it is, since a concurrent vacuum may be deleting it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::Cursor;
use ingestia_core::outcome::Reverted;
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::merge::ChangeDataWriter;
use ingestia_table::delta::{StoredRows, VectorWriter, rows_in};
use ingestia_table::schema::Layout;

use super::diff::RowDiff;
use super::selection::SwappedRows;
use super::{RevertContext, refusals};

/// Returns the staged changes and the number of removed rows.
///
/// # Errors
///
/// Rejects the revert if a restored row has NULL in a non-nullable column. Also fails if a file cannot be read or
/// written.
pub async fn rewrite(
    context: &RevertContext<'_>,
    diff: &RowDiff,
    swapped: &SwappedRows,
    reverted: &mut Reverted,
) -> Result<(StagedChanges, u64)> {
    let RevertContext { load, reader: stored, .. } = context;
    let remove = Vec::from_iter(swapped.removed.keys().copied());
    let old = swapped.restored.keys().map(|&file| &diff.files.files[file]);
    let reader = stored.over(remove.iter().map(|&file| &stored.files[file]).chain(old).cloned().collect());
    let bits = Vec::from_iter(swapped.removed.values().chain(swapped.restored.values()));

    let (sink, feed) = (
        load.sink(load.table.layout.clone()),
        load.table.metadata.change_feed().then(|| ChangeDataWriter::sink(load)),
    );
    let vectors = load.vector_writer();
    let cursor = Cursor::default();
    let [kept, removed, restored] = <[AtomicU64; 3]>::default();
    load.run.resources.workers.each(load.run.resources.workers.size, async |_| {
        let mut writer = sink.writer();
        let mut feed = ChangeDataWriter::new(feed.as_ref());
        while let Some(file) = cursor.next_below(reader.files.len()) {
            let is_old = file >= remove.len();
            let is_swapped = |row: usize| row < bits[file].len() && bits[file].get_bit(row);
            let positions = || (0..bits[file].len()).filter(|&row| is_swapped(row));
            let count = positions().count();
            if is_old { &restored } else { &removed }.fetch_add(count as u64, Relaxed);
            let open = reader.open(file).await?;
            let marks = vectors.as_ref().filter(|_| !is_old && VectorWriter::can_mark(&open, count));
            if let Some(vectors) = marks {
                vectors.mark(&open, &Vec::from_iter(positions()))?;
                if !load.table.metadata.change_feed() {
                    continue;
                }
            }
            let mut batches = reader.read_span(&open, 0..open.physical_rows(), reader.all_columns());
            while let Some(rows) = batches.try_next().await? {
                load.run.resources.workers.check()?;
                let written =
                    Vec::from_iter((0..rows.len).map(|row| is_swapped(rows.offset + row) == is_old));
                let changes: Vec<_> =
                    (0..rows.len as u32).filter(|&row| written[row as usize] == is_old).collect();
                if marks.is_none() {
                    kept.fetch_add(if is_old { 0 } else { (rows.len - changes.len()) as u64 }, Relaxed);
                    writer.push(batch(&load.table.layout, &rows, written.into())?).await?;
                }
                feed.record(if is_old { "insert" } else { "delete" }, &rows.columns, changes.into_iter())
                    .await?;
            }
        }
        writer.flush().await?;
        feed.flush().await
    })?;
    let mut add = sink.finish()?;
    if let Some(vectors) = vectors {
        add.extend(vectors.finish(&load.table.store, &load.run.staging).await?);
    }
    let change_feed = feed.map(|feed| feed.finish()).transpose()?.unwrap_or_default();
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
