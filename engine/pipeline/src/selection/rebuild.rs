//! Selects the files of a rebuild: every loaded file in load order, and then the new files.

use std::collections::{HashMap, HashSet};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{FileOrder, WriteMode};
use ingestia_table::run_log::{LoadedFile, original_positions};

use super::pending::PendingInputs;
use super::{ListedInputs, losses, moves};
use crate::context::Novelty;
use crate::source::LoadedFiles;
use crate::table_state::TableState;

pub(super) fn select<'a>(
    pending: &mut PendingInputs,
    table_state: &TableState,
    loaded: &LoadedFiles<'a>,
    mut listed: ListedInputs<'a>,
) -> Result<()> {
    let plan = table_state.plan();
    let overwrites = table_state.plan().write_mode == WriteMode::Overwrite;
    if !overwrites && listed.iter().all(|(input, _)| input.edition.is_none()) {
        add_files_elsewhere(&mut listed, table_state, loaded)?;
        put_in_load_order(&mut listed, table_state, loaded);
    }
    pending.restated = loaded.files.iter().map(LoadedFile::retired).collect();
    for (input, same) in listed {
        let mut input = match same {
            _ if input.withdrawn && !overwrites => continue,
            Some(loaded_file) if loaded_file.gone.is_some() && !overwrites => continue,
            Some(loaded_file) => loaded.as_reloaded(input, loaded_file),
            None => loaded.as_next_revision(input),
        };
        let had_content = loaded.with_rows(&input.path).iter().any(|loaded_file| loaded_file.size > 0);
        if input.novelty == Novelty::Changed && input.edition.is_none() && !overwrites && had_content {
            let message = "this file has changed since it was loaded, and is loaded as it is now";
            pending.warnings.push(Diagnostic::warning(Code::ChangedFile, message).in_file(&input.path));
        }
        input.replaces = input.revision > 1 && !loaded.shares_name(&input);
        pending.inputs.push(input);
    }
    if pending.inputs.is_empty() && loaded.files.is_empty() && !plan.allow_empty && pending.upstream.is_none()
    {
        let diagnostic =
            Diagnostic::error(Code::NoFiles, "the source has no file, so a rebuild would empty the table");
        return Err(Error::environment(diagnostic.with_help("check `source`, or pass --source")));
    }
    Ok(())
}

/// Adds the loaded files that the source does not list, but that still exist at their paths.
fn add_files_elsewhere<'a>(
    listed: &mut ListedInputs<'a>,
    table_state: &TableState,
    loaded: &LoadedFiles<'a>,
) -> Result<()> {
    let mut seen: HashSet<_> = listed.iter().map(|(input, _)| input.path.clone()).collect();
    for loaded_file in
        loaded.files.iter().filter(|loaded_file| losses::counts(table_state.plan(), loaded_file))
    {
        if seen.insert(loaded_file.path().to_owned())
            && let Some(input) = moves::elsewhere(table_state, loaded_file.path())
        {
            let same = loaded.same_as(&input, true)?;
            listed.push((input, same));
        }
    }
    Ok(())
}

/// Sorts the files by load position. A changed file keeps its first position, unless the order is `arrival`. Of two
/// files with the same content, the loaded one comes first, and so stays the original.
fn put_in_load_order(listed: &mut ListedInputs, table_state: &TableState, loaded: &LoadedFiles) {
    let by_arrival = table_state.plan().source.order == Some(FileOrder::Arrival);
    let mut positions = HashMap::new();
    for ((loaded_file, first), own) in loaded.files.iter().zip(original_positions(loaded.files)).zip(0..) {
        match by_arrival {
            _ if loaded_file.gone.is_some() || loaded_file.is_unread_copy() => {}
            true => _ = positions.insert(loaded_file.path(), own),
            false => _ = positions.entry(loaded_file.path()).or_insert(first),
        }
    }
    listed.sort_by_key(|(input, same)| {
        positions
            .get(input.path.as_str())
            .filter(|_| same.is_some() || !by_arrival)
            .copied()
            .unwrap_or(usize::MAX)
    });
}
