//! The changes to an upstream table since a downstream table last read it.

use std::collections::{BTreeSet, HashSet};

use ingestia_common::error::Result;
use ingestia_core::plan::WriteMode;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{self, ERASE, NOTE, REBUILD, REVERT, Removal, RunRecord, UpstreamMark};

use crate::table_state::TableState;

/// Returns the table's version and the id of its last run record, ignoring trailing notes, which change no row. The id
/// is needed because a table that was restored from a backup reaches the same version again through other runs.
pub(super) async fn last_change(stored: &Snapshot) -> Result<(u64, String)> {
    let mut version = stored.version();
    for record in run_log::readable_chain(stored, |record| record.summary.operation != NOTE).await? {
        if record.summary.operation != NOTE {
            return Ok((version, record.id));
        }
        version -= u64::from(record.summary.version == Some(version));
    }
    Ok((version, String::new()))
}

struct Changes {
    /// The runs, newest first.
    runs: Vec<RunRecord>,
    /// The id of the record that precedes `runs`.
    earlier: Option<String>,
    /// The operations of other tools, except for maintenance. An entry is None if the Delta log no longer records it.
    outside: Vec<Option<String>>,
}

impl Changes {
    async fn after(stored: &Snapshot, version: Option<u64>) -> Result<Self> {
        let mut runs = run_log::readable_chain(stored, |record| record.summary.version <= version).await?;
        let earlier = runs.pop_if(|record| record.summary.version <= version).map(|record| record.id);
        let recorded: HashSet<_> = runs.iter().filter_map(|record| record.summary.version).collect();
        let mut outside = Vec::new();
        for later in (version.map_or(0, |version| version + 1)..=stored.version())
            .rev()
            .filter(|later| !recorded.contains(later))
        {
            let Some(heading) = stored.store.commit_info(later).await? else {
                outside.push(None);
                break;
            };
            outside.extend((!heading.is_maintenance()).then_some(heading.operation));
        }
        Ok(Self { runs, earlier, outside })
    }
}

/// Whether the table may hold other rows than its run records describe. This includes a restore from a backup. It also
/// includes a rebuild, which drops other tools' rows, and the revert of a rebuild, which brings them back.
pub(super) async fn has_outside_commits(stored: &Snapshot, last_read: Option<&UpstreamMark>) -> Result<bool> {
    let changes = Changes::after(stored, last_read.map(|mark| mark.version)).await?;
    let went_back = |mark: &UpstreamMark| {
        stored.version() < mark.version || changes.earlier.as_ref() != Some(&mark.record)
    };
    let swaps_all =
        |run: &RunRecord| run.state.complete && [REBUILD, REVERT].contains(&run.summary.operation.as_str());
    let was_swapped = last_read.is_some() && changes.runs.iter().any(swaps_all);
    let was_erased =
        changes.runs.iter().any(|run| run.summary.operation == ERASE && run.summary.rows.removed > 0);
    Ok(!changes.outside.is_empty() || was_swapped || was_erased || last_read.is_some_and(went_back))
}

/// For a downstream table that reads whole tables: returns the runs whose rows are in doubt, because `tables` were
/// repaired after it last read them. Returns None if they were not repaired.
///
/// A repair lists the upstream runs that it undid, and the downstream table received their rows in its next run. After
/// a repair that lists none, all downstream rows are in doubt, unless the table has history of its own that could not
/// be loaded again.
pub(super) async fn runs_in_doubt(
    downstream: &TableState,
    tables: &[Snapshot],
) -> Result<Option<Vec<String>>> {
    let reads: Vec<_> = downstream
        .run_log
        .loaded_files
        .iter()
        .filter(|loaded_file| loaded_file.gone != Some(Removal::Reverted))
        .collect();
    let last = reads.iter().rfind(|loaded_file| loaded_file.gone.is_none());
    let (Some(last), Some(reader)) = (last, downstream.stored.as_ref()) else { return Ok(None) };
    let mut taken_back = Vec::new();
    let mut is_repaired = false;
    let mut is_rewritten = false;
    for table in tables {
        let Some(version) = version_in(&last.content_hash, table) else { continue };
        let changes = Changes::after(table, Some(version)).await?;
        let did = |operations: &[&str]| {
            changes.outside.iter().flatten().any(|operation| operations.contains(&operation.as_str()))
        };
        let deleted = did(&["DELETE", "TRUNCATE", "RESTORE"]);
        is_rewritten |= (deleted && changes.earlier.is_some())
            || changes
                .runs
                .iter()
                .any(|run| run.summary.operation == REBUILD || run.state.suspect_runs.is_some());
        is_repaired |= deleted || did(&["UPDATE", "MERGE"]) || table.version() < version;
        for run in changes.runs {
            taken_back
                .extend(run.state.undone.into_iter().chain(run.state.suspect_runs.into_iter().flatten()));
        }
    }
    if !is_repaired && !is_rewritten && taken_back.is_empty() {
        return Ok(None);
    }
    if is_rewritten && downstream.plan().write_mode == WriteMode::Scd2 {
        let runs = run_log::chain(&reader.snapshot, |record| record.summary.run_id == last.run).await?;
        let given =
            runs.last().map(|run| run.summary.rows).map(|rows| rows.inserted + rows.updated + rows.unchanged);
        let erased =
            runs.iter().filter(|run| run.summary.operation == ERASE).map(|run| run.summary.rows.removed);
        if given >= Some(reader.snapshot.rows()? as u64 + erased.sum::<u64>()) {
            taken_back = reads.iter().map(|loaded_file| loaded_file.run.clone()).collect();
        }
    }
    // Run ids sort by their time.
    let own: BTreeSet<_> = reads.iter().map(|loaded_file| &loaded_file.run).collect();
    let next: BTreeSet<_> =
        taken_back.iter().filter_map(|run| own.range::<&String, _>(run..).next()).collect();
    Ok(Some(next.into_iter().map(|run| run.to_string()).collect()))
}

/// Returns the runs of `stored` since a downstream table last read it, if those runs only inserted and updated rows, and
/// if nothing else has happened to either table.
pub(super) async fn upserts_since(downstream: &TableState, stored: &Snapshot) -> Result<Option<Vec<String>>> {
    let last = downstream.run_log.loaded_files.iter().rfind(|loaded_file| loaded_file.gone.is_none());
    let (Some(last), Some(reader), Some(head)) = (last, &downstream.stored, &downstream.run_log.head) else {
        return Ok(None);
    };
    let Some(version) = version_in(&last.content_hash, stored) else { return Ok(None) };
    if head.summary.run_id != last.run || head.summary.fingerprint != downstream.plan().fingerprint() {
        return Ok(None);
    }
    let own = Changes::after(&reader.snapshot, head.summary.version).await?;
    let changes = Changes::after(stored, Some(version)).await?;
    let [merge, scd2] = [WriteMode::Merge, WriteMode::Scd2].map(|mode| mode.to_string());
    let only_upserts = |RunRecord { summary, .. }: &RunRecord| {
        [&merge, &scd2, NOTE].contains(&summary.operation.as_str())
            && summary.rows.removed == 0
            && summary.changes.is_empty()
    };
    // A table that was restored from a backup has reached that version through other runs.
    let is_same_history = changes.earlier.is_some_and(|record| last.stamp.ends_with(&format!("{record};")));
    let is_all = is_same_history
        && own.outside.is_empty()
        && changes.outside.is_empty()
        && changes.runs.iter().all(only_upserts);
    Ok(is_all.then(|| changes.runs.into_iter().map(|run| run.summary.run_id).collect()))
}

/// Extracts a table's version from an edition, which lists each table's id followed by its version.
fn version_in(edition: &str, table: &Snapshot) -> Option<u64> {
    edition.split(' ').skip_while(|word| *word != table.id()).nth(1)?.parse().ok()
}
