//! Finds, from the run records alone, the later runs whose result depends on the target.

use std::collections::{HashMap, HashSet};

use ingestia_common::error::Result;
use ingestia_core::plan::{Plan, Severity, Test, WriteMode};
use ingestia_pipeline::table_state::TableState;
use ingestia_table::run_log::{LoadedFile, QuarantineDelete, REPLAY, RunRecord};

use super::refusals;
use super::timeline::Timeline;

/// Refuses the revert if a later run depends on the target, or if it would restore the changes of a reverted run.
pub(super) fn check(table_state: &TableState, timeline: &Timeline) -> Result<()> {
    let plan = table_state.plan();
    let replacing = replacing_runs(&table_state.run_log.loaded_files, timeline);
    let conflict = |run: usize| {
        let later = &timeline.records[run];
        let reason = match later.state.declared.write_mode {
            WriteMode::Overwrite if timeline.is_load(run) => {
                "overwritten the table or some of its partitions"
            }
            WriteMode::Overwrite => "replayed rows into what an overwrite wrote",
            _ if replacing.contains(&run) => "replaced a file that it read",
            WriteMode::Merge | WriteMode::Scd2 if !plan.write_mode.upserts() => "merged rows with its rows",
            _ if plan.write_mode != WriteMode::Append && replayed_rows_of_target(timeline, run) => {
                "replayed rows of its files"
            }
            _ if timeline.is_load(run) && (is_snapshot(later) || is_snapshot(timeline.target())) => {
                "loaded rows, and a snapshot decides every key"
            }
            _ if may_have_lost_rows(plan, later) => "dropped rows that may have lost to its rows",
            _ => return None,
        };
        Some((run, reason))
    };
    let conflicts: Vec<_> = timeline.later_writes().filter_map(conflict).collect();
    if let Some((_, reason)) = conflicts.first() {
        return Err(refusals::later_runs(timeline, conflicts.iter().map(|(run, _)| *run), reason));
    }
    // Format version 1 allowed such runs to be reverted in any order. A merge is checked key by key instead.
    let target = timeline.target();
    let restores = target.summary.rows.removed > 0 || target.state.quarantine.sweep.is_some();
    let was_partial = |&(_, revert): &(usize, usize)| match plan.write_mode {
        WriteMode::Append => restores && left_keys(&timeline.records[revert]),
        WriteMode::Overwrite => restores && !timeline.is_release(timeline.target),
        WriteMode::Scd2 => left_keys(&timeline.records[revert]),
        WriteMode::Merge => false,
    };
    match timeline.reverted_under_target().find(was_partial) {
        Some((run, revert)) => Err(refusals::reverted_before(timeline, run, revert)),
        None => Ok(()),
    }
}

/// Whether a revert left some of its run's changes in the table.
pub(super) fn left_keys(revert: &RunRecord) -> bool {
    revert.summary.reverted.as_ref().is_some_and(|reverted| reverted.left > 0)
}

/// Whether a run dropped rows that it might have stored if an earlier run had not happened. Dropped rows are kept
/// nowhere.
fn may_have_lost_rows(plan: &Plan, later: &RunRecord) -> bool {
    let declared = &later.state.declared;
    // In any other run, a row is superseded only by another row of that run.
    let is_ranked = (declared.write_mode == WriteMode::Merge && declared.version.is_some())
        || later.summary.operation == REPLAY
        || loaded_by(later).any(|batch| batch.late || batch.belongs_to.is_some());
    let meets_stored_rows = |name: &str| {
        plan.check_named(name).is_some_and(|check| match plan.checks[check].test {
            Test::PrimaryKey { .. } => !declared.write_mode.upserts(),
            Test::Unique { .. } => true,
            _ => false,
        })
    };
    let mut skipping =
        later.summary.rules.iter().filter(|rule| rule.severity == Severity::Skip && rule.failed > 0);
    (later.summary.rows.superseded > 0 && is_ranked) || skipping.any(|rule| meets_stored_rows(&rule.name))
}

fn loaded_by(record: &RunRecord) -> impl Iterator<Item = &LoadedFile> {
    record.state.loaded_files.iter().filter(|batch| batch.run == record.summary.run_id)
}

fn is_snapshot(record: &RunRecord) -> bool {
    (record.state.declared.deletes_missing() || loaded_by(record).any(|batch| batch.mirrors))
        && record.summary.operation != REPLAY
        && !record.summary.files.is_empty()
}

fn replayed_rows_of_target(timeline: &Timeline, run: usize) -> bool {
    let own = timeline.batches_of(timeline.target);
    let mut files = timeline.records[run].summary.files.iter();
    timeline.is_load(timeline.target)
        && timeline.operation(run) == REPLAY
        && files.any(|file| own.contains(file.batch_id.as_str()) && file.accepted() > 0)
}

/// Returns the later append loads that replaced a file which the target loaded, replaced, or closed quarantined rows
/// of.
fn replacing_runs(batches: &[LoadedFile], timeline: &Timeline) -> HashSet<usize> {
    let mut own = timeline.batches_of(timeline.target);
    if let Some(QuarantineDelete::Batches(swept)) = &timeline.target().state.quarantine.sweep {
        own.extend(swept.iter().map(String::as_str));
    }
    let own = batches.iter().filter(|batch| own.contains(batch.own_id().as_str()));
    let revisions: HashMap<_, _> = own.clone().map(|batch| (&batch.file, batch.revision)).collect();
    let places: HashMap<_, _> = own.map(|batch| (batch.first_revision_id(), batch.revision)).collect();
    // A file that has moved is replaced under another name.
    let replaces = |batch: &LoadedFile| {
        let by_name = revisions.get(&batch.file).filter(|_| batch.replaces);
        let by_place = batch.in_place_of.as_ref().and_then(|place| places.get(place));
        by_name.max(by_place).is_some_and(|&revision| revision < batch.revision)
    };
    // A loaded file belongs to the first run that lists it, even if that run skipped it as a duplicate.
    let mut seen = HashSet::new();
    let mut runs = HashSet::new();
    for (run, record) in timeline.records.iter().enumerate().rev() {
        for batch in record.state.loaded_files.iter().filter(|batch| replaces(batch)) {
            if seen.insert((&batch.file, batch.revision))
                && record.state.declared.write_mode == WriteMode::Append
            {
                runs.insert(run);
            }
        }
    }
    runs
}
