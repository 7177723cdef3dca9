//! The order in which a merge applies its inputs, relative to each other and to the loaded files.
//!
//! Without `source.order` the last file to arrive wins, unless that would replace new data by old data.

use std::collections::{HashMap, HashSet};

use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_common::util::natural_key;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Rows;
use ingestia_core::plan::{FileOrder, WriteMode};
use ingestia_core::words::listed;
use ingestia_table::run_log::{LoadOrder, LoadedFile};

use super::path_index::{PathIndex, unpacked};
use super::pending::PendingInputs;
use super::{losses, snapshots};
use crate::context::{Arrival, Input, LoadContext, Novelty};
use crate::exec::StagedChanges;
use crate::source::LoadedFiles;
use crate::table_state::TableState;

/// Sorts the inputs, and assigns each its rank and role.
pub(super) fn arrange(
    pending: &mut PendingInputs,
    table_state: &TableState,
    loaded: &LoadedFiles,
    config: &ExecConfig,
) -> Result<()> {
    let plan = table_state.plan();
    let inputs = &mut pending.inputs;
    let order = plan.source.order.filter(|_| plan.write_mode.upserts());
    let keeps_listed_order = table_state.rebuilding && plan.write_mode != WriteMode::Overwrite;
    match order {
        Some(FileOrder::Modified) => inputs.sort_by_cached_key(|input| {
            (input.file.modified.unwrap_or(i64::MAX), natural_key(&input.sorts_as))
        }),
        _ if order == Some(FileOrder::Path) || (inputs.iter().all(Input::is_file) && !keeps_listed_order) => {
            inputs.sort_by_cached_key(|input| natural_key(&input.sorts_as));
        }
        _ => {}
    }
    if !plan.write_mode.upserts() || inputs.is_empty() {
        return Ok(());
    }
    let validation_hash = if table_state.rebuilding { &[] } else { loaded.files };
    let ranks = LoadOrder::new(validation_hash, order);
    let live: Vec<_> = validation_hash
        .iter()
        .filter(|loaded_file| losses::counts(plan, loaded_file) && !loaded_file.old)
        .collect();
    let last = live.iter().filter_map(|loaded_file| ranks.of_batch(&loaded_file.own_id())).max();
    let moved: HashMap<_, _> = pending.moved.iter().map(|moved| (&moved.from, &moved.to)).collect();
    let rotated = rotated(inputs);
    for (at, input) in inputs.iter_mut().enumerate() {
        let is_late = |rank: &u32| Some(*rank) < last;
        // If a file's predecessor has only just moved, this file may be the correction and the moved file its backup.
        let predecessor = match input.novelty {
            Novelty::Changed => Some(&input.path),
            _ => moved.get(&input.path).copied(),
        };
        input.rank = match input.belongs_to.as_ref().and_then(|file| ranks.of_file(file)) {
            Some(rank) => Some(rank),
            None if plan.source.ranks_files() => {
                Some(ranks.of_new(&input.sorts_as, input.file.modified)).filter(is_late)
            }
            None if order.is_none() && input.is_file() => {
                let revisions = predecessor.into_iter().flat_map(|path| loaded.revisions(path));
                let own = revisions.filter(|loaded_file| loaded_file.gone.is_none());
                let rank = own
                    .filter_map(|loaded_file| ranks.of_batch(&loaded_file.own_id()))
                    .max()
                    .map(|rank| rank + 1);
                input.role.is_contested = rank.as_ref().is_some_and(is_late);
                rank.filter(is_late)
            }
            None => None,
        };
        if order.is_some() || (input.novelty != Novelty::New && !rotated.contains(&at)) {
            input.role.arrival = Arrival::Settled;
        } else if let Some(modified) = input.file.modified.filter(|_| input.is_file()) {
            input.role.arrival = Arrival::Modified { at: modified, run: String::new() };
        }
    }
    if inputs.iter().any(|input| input.belongs_to.is_some()) {
        let mut first = HashMap::new();
        for (at, input) in inputs.iter_mut().enumerate() {
            let origin = input.belongs_to.as_ref().unwrap_or(&input.path).clone();
            input.role.first_part = Some(*first.entry(origin).or_insert(at));
        }
    }
    pending.load_order = ranks;
    if plan.delete_missing || pending.inputs.iter().any(|input| input.role.mirror.is_some()) {
        snapshots::arrange(pending, table_state, &live, config)?;
    }
    Ok(())
}

/// Finds the changed files whose earlier content may be in a new file, as that of `a.csv` is in `a.csv.1`. The order of
/// such a pair is as uncertain as that of two new files.
fn rotated(inputs: &[Input]) -> HashSet<usize> {
    let of = |novelty| inputs.iter().zip(0..).filter(move |(input, _)| input.novelty == novelty);
    let changed: PathIndex<_> = of(Novelty::Changed).map(|(input, at)| (input.path.as_str(), at)).collect();
    of(Novelty::New).flat_map(|(input, _)| changed.origins(&input.path)).collect()
}

/// Rejects a run without `source.order` whose result depends on which of two files is the newer.
pub fn check_order(
    table_state: &TableState,
    load: &LoadContext,
    staged: &StagedChanges,
    rows: &Rows,
) -> Result<()> {
    let inputs = &load.inputs;
    let observed = &staged.observed;
    let changes_rows = rows.inserted + rows.updated + rows.removed > 0;
    let undoes = |&at: &usize| {
        let seen = observed.snapshot(at);
        let has_effect = (at + 1 == inputs.len() && changes_rows)
            || (load.table.plan.write_mode == WriteMode::Scd2 && seen.ended > 0);
        inputs[at].role.is_contested && inputs[at].role.is_snapshot && !seen.has_newer && has_effect
    };
    if let Some(at) = observed.undoing.or_else(|| (0..inputs.len()).find(undoes)) {
        return Err(undoing(table_state, &inputs[at], "would"));
    }
    // Without versions, the keys that the last snapshot has or lacks overrule all other snapshots.
    let last = inputs.len().saturating_sub(1);
    let differs = |&at: &usize| {
        load.table.plan.version_column().is_none()
            && inputs[at].role.is_snapshot
            && inputs[last].role.is_snapshot
            && inputs[at].role.arrival.may_be_newer_than(&inputs[last].role.arrival)
            && !staged.files[at].content_hash.matches(&staged.files[last].content_hash)
    };
    match observed.clash.or_else(|| Some(((0..last).find(differs)?, last))) {
        Some((first, second)) => Err(clash(&inputs[first], &inputs[second])),
        None => Ok(()),
    }
}

/// Rewords an `order_unknown` error for a changed file. If the run log cannot show whether that file undoes a later
/// one, `source.order` settles it too.
pub fn reword_order_error(error: Error, table_state: &TableState, inputs: &[Input]) -> Error {
    match inputs.iter().find(|input| input.role.is_contested) {
        Some(input) if error.has_code(Code::OrderUnknown) => undoing(table_state, input, "may"),
        _ => error,
    }
}

fn undoing(table_state: &TableState, input: &Input, would: &str) -> Error {
    let is_own = |loaded_file: &&LoadedFile| {
        unpacked(loaded_file.path()) == unpacked(&input.path) && loaded_file.gone.is_none()
    };
    let later = table_state.run_log.loaded_files.iter().rev().take_while(|loaded_file| !is_own(loaded_file));
    let mut later: Vec<_> = later
        .filter(|loaded_file| losses::counts(table_state.plan(), loaded_file))
        .map(LoadedFile::path)
        .collect();
    later.reverse();
    let message = format!(
        "this file has changed, and loading it now {would} undo what was loaded after it, from {}",
        listed(&later)
    );
    let help =
        "set `source.order: path` if it was corrected and keeps its place, or `arrival` if it is the newest";
    Error::rejected(Diagnostic::error(Code::OrderInDoubt, message).in_file(&input.path).with_help(help))
}

fn clash(first: &Input, second: &Input) -> Error {
    let other = &first.path;
    let (why, help) = if [&first.role.arrival, &second.role.arrival].contains(&&Arrival::Unknown) {
        (
            "since their table was compacted nothing tells which of them is the newer".to_owned(),
            "declare a `delta_column`, or set `source.order: arrival` to let the other writers' rows come first",
        )
    } else {
        (
            "it sorts later but is over a minute older".to_owned(),
            "set `source.order` to `modified` to let the newer file win, or to `path` to let this one",
        )
    };
    let message = format!("this file sets a key differently from {other}, and {why}");
    Error::rejected(Diagnostic::error(Code::OrderInDoubt, message).in_file(&second.path).with_help(help))
}
