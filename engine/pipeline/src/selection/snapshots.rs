//! Determines the times of a run's snapshots, and which of them are older than the loaded ones.
//!
//! A time is taken from the file name if possible. Otherwise reading the file reveals its time, or that its versions
//! are old. Only then are the inputs reordered and read again, so a typical run reads them once.

use std::cmp::Ordering;

use arrow::array::make_comparator;
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::FileResult;
use ingestia_core::plan::{Plan, WriteMode};
use ingestia_table::run_log::LoadedFile;

use super::pending::PendingInputs;
use crate::context::{Arrival, Input, InputRole, clock_time, typed_time};
use crate::exec::StagedChanges;
use crate::table_state::TableState;

/// The latest declared time among the loaded snapshots, and the file that has it.
pub(super) type LatestSnapshot = Option<(String, String)>;

/// Assigns snapshot roles and times to the inputs. `live` are the loaded snapshots that are still in effect.
pub(super) fn arrange(
    pending: &mut PendingInputs,
    table_state: &TableState,
    live: &[&LoadedFile],
    config: &ExecConfig,
) -> Result<()> {
    let plan = table_state.plan();
    let now = config.as_of.unwrap_or_else(chrono::Utc::now);
    let names = table_state.name_reader(now)?;
    let clock = clock_time(plan, now);
    for input in &mut pending.inputs {
        let recorded = input.role.time.take();
        let named = names.time_of(&input.file.identity);
        let role = &mut input.role;
        role.is_snapshot = !role.is_partial;
        if plan.snapshot_time.is_some() {
            role.time = named.or(recorded).filter(|_| role.is_snapshot);
            role.time_if_empty.clone_from(&clock);
        } else if role.is_present_state {
            role.time.clone_from(&clock);
        } else {
            role.time_if_empty = named.or(recorded).or_else(|| clock.clone());
        }
    }
    // `source.order` decides only among the snapshots with the latest time.
    let mut last_rank = None;
    for loaded_file in live.iter().filter(|_| plan.snapshot_time.is_some()) {
        let recorded = loaded_file.snapshot_time.clone().filter(|_| loaded_file.rows > 0);
        if let Some(time) = recorded.or_else(|| names.time_of(&loaded_file.file))
            && pending
                .latest
                .as_ref()
                .is_none_or(|(latest, _)| compare(plan, &time, latest).is_some_and(Ordering::is_ge))
        {
            let ties = pending.latest.as_ref().is_some_and(|(latest, _)| *latest == time);
            last_rank = pending.load_order.of_batch(&loaded_file.own_id()).max(last_rank.filter(|_| ties));
            pending.latest = Some((time, loaded_file.path().to_owned()));
        }
    }
    for input in pending.inputs.iter_mut().filter(|input| input.role.is_snapshot) {
        // A snapshot is late as a whole, not row by row.
        let is_late = input.rank.take().is_some_and(|rank| last_rank.is_none_or(|last| rank < last));
        input.role.is_late = is_late && !input.role.is_contested;
    }
    // The order cannot be determined while some times are still to be read.
    let has_times = pending.inputs.iter().all(|input| input.role.time.is_some() || !input.role.is_snapshot);
    if plan.snapshot_time.is_none() || has_times { put_in_order(pending, table_state) } else { Ok(()) }
}

/// Sorts the snapshots by their declared times, and marks those that are older than a loaded one.
fn put_in_order(pending: &mut PendingInputs, table_state: &TableState) -> Result<()> {
    let plan = table_state.plan();
    let inputs = &mut pending.inputs;
    if plan.snapshot_time.is_some() {
        sort_by_time(plan, inputs, |input| input.role.time.as_deref());
    }
    let mut earlier_time = None;
    for input in inputs.iter_mut().filter(|input| input.role.is_snapshot) {
        let role = &mut input.role;
        let time = plan.snapshot_time.as_ref();
        let own = role.time.clone().filter(|_| time.is_some());
        let against_loaded = own
            .as_ref()
            .zip(pending.latest.as_ref())
            .and_then(|(own, (latest, _))| compare(plan, own, latest));
        // A distinct time determines the snapshot's position.
        if own.is_some() && own != earlier_time {
            role.arrival = Arrival::Settled;
        }
        role.is_contested &= against_loaded.is_none_or(Ordering::is_eq);
        earlier_time = own;
        match against_loaded {
            Some(Ordering::Less) => {
                let (latest, file) = pending.latest.clone().unwrap_or_default();
                let why = format!("its time is before {latest}, that of {file}");
                pending.warnings.push(mark_old(input, table_state, &why)?);
            }
            Some(Ordering::Equal) | None if role.is_late => {
                pending.warnings.push(mark_old(
                    input,
                    table_state,
                    "`source.order` ranks a loaded one after it",
                )?);
            }
            _ => {}
        }
    }
    inputs.sort_by_key(|input| !input.role.is_old);
    Ok(())
}

/// Updates the inputs with what reading them has revealed. Returns true if they must be read again.
///
/// `knew_times` says whether the merge had the times that were read, and not only those in the file names.
pub fn reorder_snapshots(
    pending: &mut PendingInputs,
    table_state: &TableState,
    (staged, counted): (&StagedChanges, &[FileResult]),
    knew_times: bool,
) -> Result<bool> {
    let plan = table_state.plan();
    let arrangement = |inputs: &[Input]| {
        let role = |input: &Input| (input.batch_id.clone(), input.role.is_snapshot, input.role.is_contested);
        (
            Vec::from_iter(inputs.iter().map(role)),
            Arrival::has_doubts(inputs.iter().map(|input| &input.role.arrival)),
        )
    };
    let before = arrangement(&pending.inputs);
    let mut has_new_content = false;
    for (at, input) in pending.inputs.iter_mut().enumerate().filter(|(_, input)| input.role.is_snapshot) {
        // An upstream file of which the upstream table kept no row says nothing about which keys exist.
        input.role.is_snapshot = input.upstream_batches.is_empty() || counted[at].rows > 0;
        if let Some(time) =
            staged.files[at].snapshot_time.as_ref().filter(|&time| input.role.time.as_ref() != Some(time))
        {
            (input.role.time, has_new_content) = (Some(time.clone()), true);
        }
    }
    if plan.snapshot_time.is_some() {
        put_in_order(pending, table_state)?;
    }
    let must_close_anew = has_new_content && !knew_times && plan.write_mode == WriteMode::Scd2;
    if before != arrangement(&pending.inputs) || must_close_anew {
        return Ok(true);
    }
    let has_older_versions = |at: &usize| {
        let role = &pending.inputs[*at].role;
        let is_timed_by_versions =
            plan.snapshot_time.is_none() && !role.is_present_state && !role.follows_repair;
        role.is_snapshot && is_timed_by_versions && staged.observed.snapshot(*at).has_older
    };
    let suspects = Vec::from_iter((0..pending.inputs.len()).filter(has_older_versions));
    if plan.write_mode == WriteMode::Scd2 && suspects.iter().any(|&at| move_back(pending, plan, staged, at)) {
        return Ok(true);
    }
    // The observations of later snapshots may depend on the first old one, so they are evaluated again.
    let Some(at) = suspects.into_iter().find(|&at| !staged.observed.snapshot(at).has_newer) else {
        return Ok(false);
    };
    let why = "it has an older version of some stored key, and a newer version of none";
    pending.warnings.push(mark_old(&mut pending.inputs[at], table_state, why)?);
    pending.inputs.sort_by_key(|input| !input.role.is_old);
    Ok(true)
}

/// Moves an old snapshot before the first snapshot of this run that has a greater version. Returns false if there is
/// none.
fn move_back(pending: &mut PendingInputs, plan: &Plan, staged: &StagedChanges, old: usize) -> bool {
    let greatest = |at: usize| staged.observed.snapshot(at).greatest;
    let is_later = |at: &usize| {
        greatest(*at).zip(greatest(old)).and_then(|(other, own)| compare(plan, &other, &own))
            == Some(Ordering::Greater)
    };
    let position = (0..old).find(is_later);
    position.inspect(|&position| pending.inputs[position..=old].rotate_right(1)).is_some()
}

/// Marks an input as an old snapshot, and returns the warning. A history cannot skip a snapshot, so scd2 rejects the
/// run instead.
fn mark_old(input: &mut Input, table_state: &TableState, why: &str) -> Result<Diagnostic> {
    let message = format!("this snapshot is older than a loaded one: {why}");
    let help = match table_state.plan().write_mode {
        _ if input.file.is_stream() => "save it as a file, so that it can be read again",
        WriteMode::Scd2 if input.role.mirror.is_some() => {
            "load the newer rows into the source again, or revert the run that loaded the old"
        }
        WriteMode::Scd2 if table_state.rebuilding || table_state.stored.is_none() => {
            "set `table.snapshot_time`, so that the snapshots are applied in the order of their times"
        }
        WriteMode::Scd2 => "run `apply --rebuild` to slot it into the history, or take it out of the source",
        _ => {
            input.role = InputRole {
                is_old: true,
                is_snapshot: false,
                is_contested: false,
                mirror: None,
                ..input.role.clone()
            };
            let help = "all its rows are superseded, and it deletes no key; if the loaded one is wrong, revert its run";
            return Ok(Diagnostic::warning(Code::OldSnapshot, message).in_file(&input.path).with_help(help));
        }
    };
    Err(Error::rejected(Diagnostic::error(Code::OldSnapshot, message).in_file(&input.path).with_help(help)))
}

/// Sorts the inputs that have a time. The others keep their positions.
fn sort_by_time(plan: &Plan, inputs: &mut [Input], time: impl Fn(&Input) -> Option<&str>) {
    let positions: Vec<_> = (0..inputs.len())
        .filter(|&at| time(&inputs[at]).and_then(|time| typed_time(plan, time)).is_some())
        .collect();
    let mut timed: Vec<_> = positions.iter().map(|&at| inputs[at].clone()).collect();
    timed.sort_by(|a, b| {
        time(a).zip(time(b)).and_then(|(a, b)| compare(plan, a, b)).unwrap_or(Ordering::Equal)
    });
    positions.into_iter().zip(timed).for_each(|(at, input)| inputs[at] = input);
}

/// Compares two snapshot times. Returns None if either was recorded under another time type.
fn compare(plan: &Plan, a: &str, b: &str) -> Option<Ordering> {
    Some(make_comparator(&typed_time(plan, a)?, &typed_time(plan, b)?, Default::default()).ok()?(0, 0))
}
