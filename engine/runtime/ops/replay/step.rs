//! The quarantine step of a replay or a discard.
//!
//! Such a run's step takes out every open row of the batches that it touches, and adds each back once
//! in its new state. So the step names no single row, and holds through a compaction of the quarantine.

use ingestia_common::error::{Error, Result};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::open_rows::OpenRows;
use ingestia_pipeline::quarantine::{OPEN, Row, Which, scan, sink, staged_view, to_batch};
use ingestia_table::delta::TableStore;
use ingestia_table::run_log::{QuarantineDelete, QuarantineStep};
use object_store::path::Path;
use xxhash_rust::xxh3::xxh3_128;

/// The bytes of `_row` that are written at a time.
const BATCH_BYTES: usize = 4 << 20;

/// The chosen rows that failed again.
pub(super) struct FailedAgain {
    /// For each entry.
    pub rows: Vec<bool>,
    /// Whether any failed otherwise than before.
    pub has_news: bool,
}

impl FailedAgain {
    pub fn none(rows: &OpenRows) -> Self {
        Self { rows: vec![false; rows.entries.len()], has_news: false }
    }

    /// Gives those rows today's violations, from the files that the pipeline staged. These files then
    /// go, since a row keeps the run that first held it.
    pub async fn find(rows: &mut OpenRows, job: &LoadContext, step: &QuarantineStep) -> Result<Self> {
        let mut again = Self::none(rows);
        if step.add.is_empty() {
            return Ok(again);
        }
        let key = |row: &Row| xxh3_128(format!("{}\0{}\0{}", row.batch, row.line, row.json).as_bytes());
        let keys = rows.chosen().map(|at| Ok((key(&rows.row(at)?), at)));
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        keys.sort_unstable();
        let note = |failed: Row| {
            // Of rows that are alike in everything, the first that is not yet taken.
            let wanted = key(&failed);
            let place = keys.partition_point(|&(key, at)| key < wanted || (key == wanted && again.rows[at]));
            let found = keys.get(place).filter(|(key, _)| *key == wanted);
            let &(_, at) = found.ok_or_else(|| Error::internal("a replay held a row that it never read"))?;
            let held = rows.row(at)?;
            let today = Row { violations: failed.violations, messages: failed.messages, ..held.clone() };
            again.rows[at] = true;
            if today != held {
                (again.has_news, rows.entries[at].slot) = (true, rows.spill.put(&today)?);
            }
            Ok(())
        };
        let staged = staged_view(&job.table.quarantine, &step.add).await?;
        scan(&staged, Which::All, &staged.all_columns(), &job.run.resources, note).await?;
        for file in &step.add {
            job.table.quarantine.delete(&Path::from(file.path.as_str())).await?;
        }
        Ok(again)
    }
}

/// Stages every open row of the batches that have chosen ones: `closed` and blanked if it was chosen
/// and did not fail `again`, else still open.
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
    let (mut writer, mut batch, mut bytes) = (sink.writer(), Vec::new(), 0);
    for (at, entry) in rows.entries.iter().enumerate().filter(|(_, entry)| is_touched[entry.file as usize]) {
        let (row, secrets) = (rows.row(at)?, &rows.row_index.files[entry.file as usize].secrets);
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
