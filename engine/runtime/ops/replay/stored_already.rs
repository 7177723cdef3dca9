//! Prevents a replay from loading a row that the table already has.
//!
//! A partition overwrite reads a file again, and keeps the partitions that get no row. So a row that it quarantines may
//! still be stored from an earlier load of that file.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::words::counted;
use ingestia_pipeline::open_rows::OpenRows;
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log;
use ingestia_table::schema::{BATCH_ID, INGESTION_ID, SOURCE_LINE};

/// Deselects the rows that are already stored, so that they stay open. Returns a warning if there are any.
pub(super) async fn skip_stored_rows(
    rows: &mut OpenRows,
    table_state: &TableState,
    resources: &ExecResources,
) -> Result<Option<Diagnostic>> {
    let reader = table_state.stored.as_ref().filter(|_| table_state.plan().replaces_partitions());
    let columns = [BATCH_ID, SOURCE_LINE, INGESTION_ID].map(|name| table_state.layout.position(name));
    let (Some(reader), [Some(batch), Some(line), Some(run)]) = (reader, columns) else { return Ok(None) };
    let records = run_log::chain(&reader.snapshot, |_| false).await?;
    let sequences: HashMap<_, _> =
        records.iter().map(|record| (record.summary.run_id.as_str(), record.sequence)).collect();
    // By file and line: the sequence number of the run that quarantined the row, and whether an earlier run stored
    // that line.
    let mut quarantined = HashMap::new();
    for at in rows.chosen() {
        let entry = rows.entries[at];
        let by = sequences.get(rows.row(at)?.run.as_str()).copied();
        quarantined.insert((entry.file as usize, entry.line), (by.unwrap_or(0), false));
    }
    for file in (0..reader.files.len()).filter(|_| rows.chosen().next().is_some()) {
        let mut batches = reader.read(file, vec![batch, line, run]);
        while let Some(stored) = batches.try_next().await? {
            resources.workers.check()?;
            let text = |column: usize, row| stored.columns[column].as_string_view().value(row);
            for (row, &line) in stored.columns[line].as_primitive::<Int64Type>().values().iter().enumerate() {
                let file = rows.row_index.files.get_index_of(text(batch, row));
                if let Some((by, is_stored)) = file.and_then(|file| quarantined.get_mut(&(file, line))) {
                    *is_stored |= sequences.get(text(run, row)).is_some_and(|own| *own < *by);
                }
            }
        }
    }
    let mut skipped = 0;
    for entry in rows.entries.iter_mut().filter(|entry| entry.is_chosen) {
        entry.is_chosen = !quarantined[&(entry.file as usize, entry.line)].1;
        skipped += u64::from(!entry.is_chosen);
    }
    Ok((skipped > 0).then(|| {
        let rows = counted(skipped, "row");
        let message =
            format!("passed over {rows} that the table still has from an earlier load of the same file");
        Diagnostic::warning(Code::StoredAlready, message)
            .with_help("`quarantine discard` closes them; `apply --rebuild` loads the file anew")
    }))
}
