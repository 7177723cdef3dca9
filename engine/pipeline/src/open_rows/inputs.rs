//! Quarantined rows as the inputs of a run.

use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_sources::quarantined::{QuarantinedRecord, QuarantinedRows};
use ingestia_sources::reader::Members;
use ingestia_sources::split::SourceFile;
use ingestia_table::delta::SnapshotReader;
use ingestia_table::run_log::FormatFamily;

use super::index::OpenRowIndex;
use super::{Entry, OpenRows};
use crate::context::Input;
use crate::quarantine::StatusFilter;
use crate::table_state::TableState;

/// Returns one input for each loaded file that has rows selected by `which`.
pub async fn rows_as_inputs(
    table_state: &TableState,
    which: StatusFilter,
    resources: &ExecResources,
) -> Result<Vec<Input>> {
    Ok(chosen_inputs(
        &OpenRows::load(OpenRowIndex::of(table_state, which, resources).await?, |_| true, resources).await?,
    ))
}

/// Like [`rows_as_inputs`], but for every row in the given files of the quarantine's folder.
pub async fn files_as_inputs(
    table_state: &TableState,
    files: SnapshotReader,
    resources: &ExecResources,
) -> Result<Vec<Input>> {
    let row_index = OpenRowIndex::over(table_state, Some(files), StatusFilter::All, resources).await?;
    Ok(chosen_inputs(&OpenRows::load(row_index, |_| true, resources).await?))
}

/// Returns one input for each loaded file that has chosen rows.
pub fn chosen_inputs(rows: &OpenRows) -> Vec<Input> {
    let input = |entries: &[Entry]| {
        let chosen: Vec<_> = entries.iter().filter(|entry| entry.is_chosen).copied().collect();
        let (batch, file) = rows.row_index.files.get_index(chosen.first()?.file as usize)?;
        // Two JSON keys that map to one column are detected again, if the dictionary still maps them so.
        let is_json = file.form.family == FormatFamily::Json && !file.is_guessed;
        let count = chosen.len();
        let spill = rows.spill.clone();
        let get = move |at: usize| {
            let row = spill.get(chosen[at].slot)?;
            let is_line = || matches!(&Members::of(&row.json).0[..], [(name, _)] if name == Members::LINE);
            let malformed_reason =
                row.malformed_reason().filter(|_| !chosen[at].is_corrected && (!is_json || is_line()));
            let malformed = malformed_reason.map(str::to_owned);
            Ok(QuarantinedRecord { malformed, json: row.json, line: row.line })
        };
        let quarantined = QuarantinedRows { format_info: file.form.clone(), count, get: Box::new(get) };
        Some(Input::of_quarantined(SourceFile::of_batches(file.identity.clone(), quarantined), batch.clone()))
    };
    rows.entries.chunk_by(|a, b| a.file == b.file).filter_map(input).collect()
}
