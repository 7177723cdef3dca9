//! The quarantine step of a replay or a discard.
//!
//! The step deletes every open row of the loaded files that the run touches, and adds each row back once in its new
//! state. So the step identifies no single row, and stays valid if the quarantine is compacted.

use ingestia_common::error::{Error, Result};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::open_rows::OpenRows;
use ingestia_pipeline::quarantine::{OPEN, Row, StatusFilter, scan, sink, staged_reader, to_batch};
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{QuarantineDelete, QuarantineStep};
use object_store::path::Path;
use xxhash_rust::xxh3::xxh3_128;

/// The bytes of `_row` that are written at a time.
const BATCH_BYTES: usize = 4 << 20;

/// The chosen rows that failed again.
pub(super) struct RepeatFailures {
    /// One flag for each entry of the [`OpenRows`].
    pub rows: Vec<bool>,
    /// Whether any row's violations or messages differ from before.
    pub has_changed: bool,
}

impl RepeatFailures {
    pub fn none(rows: &OpenRows) -> Self {
        Self { rows: vec![false; rows.entries.len()], has_changed: false }
    }

    /// Finds the rows that failed again in the quarantine files that the pipeline staged, and updates their violations.
    /// The staged files are then deleted, since a row keeps the id of the run that first quarantined it.
    ///
    /// # Errors
    ///
    /// Fails if a staged file or the spill buffer cannot be read or changed.
    pub async fn find(rows: &mut OpenRows, load: &LoadContext, step: &QuarantineStep) -> Result<Self> {
        let mut again = Self::none(rows);
        if step.add.is_empty() {
            return Ok(again);
        }
        let key = |row: &Row| xxh3_128(format!("{}\0{}\0{}", row.batch, row.line, row.json).as_bytes());
        let keys = rows.chosen().map(|at| Ok((key(&rows.row(at)?), at)));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        keys.sort_unstable();
        let note = |failed: Row| {
            // Among identical rows, takes the first that is not matched yet.
            let wanted = key(&failed);
            let position =
                keys.partition_point(|&(key, at)| key < wanted || (key == wanted && again.rows[at]));
            let found = keys.get(position).filter(|(key, _)| *key == wanted);
            let &(_, at) =
                found.ok_or_else(|| Error::internal("a replay quarantined a row that it never read"))?;
            let previous = rows.row(at)?;
            let current =
                Row { violations: failed.violations, messages: failed.messages, ..previous.clone() };
            again.rows[at] = true;
            if current != previous {
                (again.has_changed, rows.entries[at].slot) = (true, rows.spill.put(&current)?);
            }
            Ok(())
        };
        let staged = staged_reader(&load.table.quarantine, &step.add).await?;
        scan(&staged, StatusFilter::All, &staged.all_columns(), &load.run.resources, note).await?;
        for file in &step.add {
            load.table.quarantine.delete(&Path::from(file.path.as_str())).await?;
        }
        Ok(again)
    }
}

/// Stages every open row of the loaded files that have chosen rows. A chosen row that did not fail `again` gets the
/// status `closed`, and its sensitive values are blanked. The other rows stay open.
pub(super) async fn restage(
    rows: &OpenRows,
    again: &[bool],
    closed: &'static str,
    quarantine: &TableStore,
    context: &RunContext,
) -> Result<QuarantineStep> {
    let mut is_touched = vec![false; rows.row_index.files.len()];
    rows.chosen().for_each(|at| is_touched[rows.entries[at].file as usize] = true);
    let sink = sink(quarantine, &context.resources, &context.staging);
    let mut writer = sink.writer();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for (at, entry) in rows.entries.iter().enumerate().filter(|(_, entry)| is_touched[entry.file as usize]) {
        let row = rows.row(at)?;
        let secrets = &rows.row_index.files[entry.file as usize].secrets;
        bytes += row.json.len() + size_of::<Row>();
        batch.push(if entry.is_chosen && !again[at] {
            (secrets.cover(row, "null"), closed)
        } else {
            (row, OPEN)
        });
        if bytes >= BATCH_BYTES {
            context.resources.workers.check()?;
            writer.push(to_batch(&std::mem::take(&mut batch))?).await?;
            // A flush for each batch keeps the rows in order.
            writer.flush().await?;
            bytes = 0;
        }
    }
    writer.push(to_batch(&batch)?).await?;
    writer.flush().await?;
    let batches = rows.row_index.files.keys().zip(is_touched).filter(|(_, is_touched)| *is_touched);
    let sweep = QuarantineDelete::Batches(batches.map(|(batch, _)| batch.clone()).collect());
    Ok(QuarantineStep { add: sink.finish()?, sweep: Some(sweep), ..QuarantineStep::default() })
}
