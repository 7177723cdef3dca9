//! Deletes rows from the quarantine table by rewriting the files that hold them.

use std::collections::{HashMap, HashSet};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_table::delta::SnapshotReader;
use ingestia_table::run_log::{QuarantineDelete, QuarantineStep};
use ingestia_table::writer::Sink;

use super::{OPEN, field, staged_reader};

/// Selects the stored rows that a step deletes.
pub(super) struct DeletePredicate<'a> {
    /// A column and a set of values: the open rows that match are deleted. None deletes all open rows.
    swept: Option<(usize, HashSet<&'a str>)>,
    /// For each `_batch_id`, the source lines whose rows are deleted whatever their status.
    replaced: HashMap<String, HashSet<i64>>,
}

impl<'a> DeletePredicate<'a> {
    const COLUMNS: [usize; 4] = [field::FILE, field::LINE, field::BATCH, field::STATUS];

    pub async fn of(step: &'a QuarantineStep, stored: &SnapshotReader) -> Result<Self> {
        let set = |values: &'a [String]| values.iter().map(String::as_str).collect();
        let swept = match &step.sweep {
            Some(QuarantineDelete::All) => None,
            Some(QuarantineDelete::Files(files)) => Some((field::FILE, set(files))),
            Some(QuarantineDelete::Batches(batches)) => Some((field::BATCH, set(batches))),
            None => Some((field::BATCH, HashSet::new())),
        };
        let mut replaced = HashMap::<_, HashSet<_>>::new();
        if !step.reopened.is_empty() {
            let reader = staged_reader(&stored.snapshot.store, &step.reopened).await?;
            for file in 0..reader.files.len() {
                let mut batches = reader.read(file, vec![field::LINE, field::BATCH]);
                while let Some(rows) = batches.try_next().await? {
                    for (batch, line) in source_lines(&rows.columns) {
                        replaced.entry(batch.to_owned()).or_default().insert(line);
                    }
                }
            }
        }
        Ok(Self { swept, replaced })
    }

    fn staying(&self, columns: &[ArrayRef]) -> BooleanArray {
        let text = |column: usize, row| columns[column].as_string_view().value(row);
        let stays = |(row, (batch, line))| {
            let is_swept =
                self.swept.as_ref().is_none_or(|(column, values)| values.contains(text(*column, row)));
            let is_replaced = self.replaced.get(batch).is_some_and(|lines| lines.contains(&line));
            Some(!(is_replaced || (is_swept && text(field::STATUS, row) == OPEN)))
        };
        source_lines(columns).enumerate().map(stays).collect()
    }
}

/// Returns each row's `_batch_id` and source line.
fn source_lines(columns: &[ArrayRef]) -> impl Iterator<Item = (&str, i64)> {
    let lines = columns[field::LINE].as_primitive::<Int64Type>().values().iter().copied();
    columns[field::BATCH].as_string_view().iter().map(Option::unwrap_or_default).zip(lines)
}

/// Rewrites the files that hold rows to delete, without those rows. Returns the indices of the rewritten files.
pub(super) async fn sweep_out(
    reader: &SnapshotReader,
    leaving: &DeletePredicate<'_>,
    sink: &Sink,
) -> Result<Vec<usize>> {
    let schema = sink.layout.schema();
    let mut touched = Vec::new();
    let mut writer = sink.writer();
    for file in 0..reader.files.len() {
        let batches = reader.read(file, DeletePredicate::COLUMNS.to_vec());
        if batches.try_any(async |rows| leaving.staying(&rows.columns).false_count() > 0).await? {
            let mut batches = reader.read(file, reader.all_columns());
            while let Some(rows) = batches.try_next().await? {
                let staying = leaving.staying(&rows.columns);
                let rows = RecordBatch::try_new(schema.clone(), rows.columns)?;
                writer.push(filter_record_batch(&rows, &staying)?).await?;
            }
            touched.push(file);
        }
    }
    writer.flush().await?;
    Ok(touched)
}
