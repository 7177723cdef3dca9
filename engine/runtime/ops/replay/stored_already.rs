//! Keeps a replay from loading a row that the table has.
//!
//! An overwrite of partitions reads a file again, and leaves the partitions that get no row. So a row
//! that it holds may still be stored from an earlier reading of that file.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_common::util::counted;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_pipeline::open_rows::OpenRows;
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log;
use ingestia_table::schema::{BATCH_ID, INGESTION_ID, SOURCE_LINE};

/// Leaves such rows open, and warns of them.
pub(super) async fn pass_over(
    rows: &mut OpenRows,
    opened: &TableState,
    resources: &ExecResources,
) -> Result<Option<Diagnostic>> {
    let view = opened.stored.as_ref().filter(|_| opened.plan().replaces_partitions());
    let columns = [BATCH_ID, SOURCE_LINE, INGESTION_ID].map(|name| opened.layout.position(name));
    let (Some(view), [Some(batch), Some(line), Some(run)]) = (view, columns) else { return Ok(None) };
    let records = run_log::chain(&view.stored, |_| false).await?;
    let sequences: HashMap<_, _> =
        records.iter().map(|record| (record.summary.run_id.as_str(), record.sequence)).collect();
    // By file and line: the run that held the rows, and whether an earlier one stored that line.
    let mut held = HashMap::new();
    for at in rows.chosen() {
        let (entry, by) = (rows.entries[at], sequences.get(rows.row(at)?.run.as_str()).copied());
        held.insert((entry.file as usize, entry.line), (by.unwrap_or(0), false));
    }
    for file in (0..view.files.len()).filter(|_| rows.chosen().next().is_some()) {
        let mut batches = view.read(file, vec![batch, line, run]);
        while let Some(stored) = batches.try_next().await? {
            resources.workers.check()?;
            let text = |column: usize, row| stored.columns[column].as_string_view().value(row);
            for (row, &line) in stored.columns[line].as_primitive::<Int64Type>().values().iter().enumerate() {
                let file = rows.row_index.files.get_index_of(text(batch, row));
                if let Some((by, is_stored)) = file.and_then(|file| held.get_mut(&(file, line))) {
                    *is_stored |= sequences.get(text(run, row)).is_some_and(|own| *own < *by);
                }
            }
        }
    }
    let mut passed_over = 0;
    for entry in rows.entries.iter_mut().filter(|entry| entry.is_chosen) {
        entry.is_chosen = !held[&(entry.file as usize, entry.line)].1;
        passed_over += u64::from(!entry.is_chosen);
    }
    Ok((passed_over > 0).then(|| {
        let rows = counted(passed_over, "row");
        let message =
            format!("passed over {rows} that the table still has from an earlier load of the same file");
        Diagnostic::warning(Code::StoredAlready, message)
            .with_help("`quarantine discard` closes them; `apply --rebuild` loads the file anew")
    }))
}
