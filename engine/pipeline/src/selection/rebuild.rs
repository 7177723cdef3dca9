//! Selects the files of a rebuild: every loaded file in load order, and then the new files.

use std::collections::{HashMap, HashSet};

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{FileOrder, WriteMode};
use ingestia_table::run_log::{LoadedFile, first_places};

use super::pending::PendingInputs;
use super::{Listed, losses, moves};
use crate::context::Novelty;
use crate::source::LoadedFiles;
use crate::table_state::TableState;

pub(super) fn select<'a>(
    pending: &mut PendingInputs,
    opened: &TableState,
    loaded: &LoadedFiles<'a>,
    mut listed: Listed<'a>,
) -> Result<()> {
    let (plan, overwrites) = (opened.plan(), opened.plan().write_mode == WriteMode::Overwrite);
    if !overwrites && listed.iter().all(|(input, _)| input.edition.is_none()) {
        add_files_elsewhere(&mut listed, opened, loaded)?;
        put_in_load_order(&mut listed, opened, loaded);
    }
    pending.restated = loaded.batches.iter().map(LoadedFile::retired).collect();
    for (input, same) in listed {
        let mut input = match same {
            _ if input.withdrawn && !overwrites => continue,
            Some(batch) if batch.gone.is_some() && !overwrites => continue,
            Some(batch) => loaded.again(input, batch),
            None => loaded.anew(input),
        };
        let had_content = loaded.with_rows(&input.path).iter().any(|batch| batch.size > 0);
        if input.novelty == Novelty::Changed && input.edition.is_none() && !overwrites && had_content {
            let message = "this file has changed since it was loaded, and is loaded as it is now";
            pending.warnings.push(Diagnostic::warning(Code::ChangedFile, message).in_file(&input.path));
        }
        input.replaces = input.revision > 1 && !loaded.shares_name(&input);
        pending.inputs.push(input);
    }
    if pending.inputs.is_empty()
        && loaded.batches.is_empty()
        && !plan.allow_empty
        && pending.upstream.is_none()
    {
        let fault =
            Diagnostic::error(Code::NoFiles, "the source has no file, so a rebuild would empty the table");
        return Err(Error::environment(fault.with_help("check `source`, or pass --source")));
    }
    Ok(())
}

/// Adds the loaded files that the source does not list, but that still exist at their paths.
fn add_files_elsewhere<'a>(
    listed: &mut Listed<'a>,
    opened: &TableState,
    loaded: &LoadedFiles<'a>,
) -> Result<()> {
    let mut seen: HashSet<_> = listed.iter().map(|(input, _)| input.path.clone()).collect();
    for batch in loaded.batches.iter().filter(|batch| losses::counts(opened.plan(), batch)) {
        if seen.insert(batch.path().to_owned())
            && let Some(input) = moves::elsewhere(opened, batch.path())
        {
            let same = loaded.same_as(&input, true)?;
            listed.push((input, same));
        }
    }
    Ok(())
}

/// Sorts the files by load position. A changed file keeps its first position, unless the order is `arrival`. Of two
/// files with the same content, the loaded one comes first, and so stays the original.
fn put_in_load_order(listed: &mut Listed, opened: &TableState, loaded: &LoadedFiles) {
    let by_arrival = opened.plan().source.order == Some(FileOrder::Arrival);
    let mut places = HashMap::new();
    for ((batch, first), own) in loaded.batches.iter().zip(first_places(loaded.batches)).zip(0..) {
        match by_arrival {
            _ if batch.gone.is_some() || batch.is_passed_over() => {}
            true => _ = places.insert(batch.path(), own),
            false => _ = places.entry(batch.path()).or_insert(first),
        }
    }
    listed.sort_by_key(|(input, same)| {
        places
            .get(input.path.as_str())
            .filter(|_| same.is_some() || !by_arrival)
            .copied()
            .unwrap_or(usize::MAX)
    });
}
