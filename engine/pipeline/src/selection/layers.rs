//! The consequences of an upstream table's repair for a downstream table.

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::words::{counted, listed};

use super::pending::PendingInputs;
use crate::source::{Listing, LoadedFiles};
use crate::table_state::TableState;

/// Whether a downstream table must be rebuilt, because the rows that it has merged no longer match the upstream table's
/// files.
pub(super) fn needs_rebuild(table_state: &TableState, listing: &Listing) -> Result<bool> {
    let plan = table_state.plan();
    let cannot_swap = plan.write_mode.upserts() || plan.replaces_partitions();
    if table_state.rebuilding || !cannot_swap {
        return Ok(false);
    }
    if listing.upstream.is_none() {
        return Ok(plan.replaces_partitions() && listing.suspect_runs.is_some());
    }
    let loaded = LoadedFiles::new(&listing.loaded_files);
    let mut follows_new = false;
    for input in &listing.inputs {
        let has_rows = !loaded.with_rows(&input.path).is_empty();
        match loaded.same_as(input, true)? {
            None if has_rows => return Ok(true),
            // If the source ranks its files, a new file takes its position among the loaded ones whenever it arrives.
            None => {
                follows_new |= !input.withdrawn && input.belongs_to.is_none() && !plan.source.ranks_files()
            }
            Some(_) if follows_new && has_rows => return Ok(true),
            Some(_) => {}
        }
    }
    Ok(false)
}

/// Reports the files that an upstream table lacks because it was deleted and created again. Such files are lost, not
/// withdrawn.
pub(super) fn started_over(
    table_state: &TableState,
    loaded: &LoadedFiles,
    pending: &PendingInputs,
) -> Option<Diagnostic> {
    let then = table_state.run_log.state()?.upstream.as_ref()?;
    let now = pending.upstream.as_ref()?;
    let mut lost = Vec::from_iter(pending.withdrawn.iter().filter(|path| !loaded.with_rows(path).is_empty()));
    if then.id == now.id || lost.is_empty() || table_state.plan().replaces_table() {
        return None;
    }
    lost.sort();
    let message = format!(
        "{} is a new table, so the rows of {} that only the old one had would be lost: {}",
        now.table,
        counted(lost.len() as u64, "file"),
        listed(&lost)
    );
    Some(
        Diagnostic::error(Code::LoadedFileGone, message)
            .with_help("load them into it, or add `--migrate` to drop them"),
    )
}
