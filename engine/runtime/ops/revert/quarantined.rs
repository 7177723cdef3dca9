//! The quarantine step of a revert: deletes the target's open rows, and restores the rows that it closed.

use std::collections::{BTreeSet, HashSet};

use ingestia_common::error::Result;
use ingestia_core::outcome::Reverted;
use ingestia_pipeline::quarantine::{self, Reopening};
use ingestia_table::delta::{Entry, SnapshotReader};
use ingestia_table::run_log::{QuarantineDelete, QuarantineStep, REBUILD, REVERT, RunRecord};

use super::loaded_files::BatchUpdate;
use super::{RevertContext, refusals};

pub(super) async fn undo(
    context: &RevertContext<'_>,
    batches: &BatchUpdate,
    reverted: &mut Reverted,
) -> Result<QuarantineStep> {
    let RevertContext { load, timeline, .. } = context;
    let target = timeline.target();
    let mut step = QuarantineStep::default();
    let Some(reader) = quarantine::open(&load.table.quarantine).await? else { return Ok(step) };
    let mut deleted: BTreeSet<_> = batches.withdrawn.iter().cloned().collect();
    let own = &target.state.quarantine;
    if own.sweep.is_some() || !own.reopened.is_empty() {
        // Without that commit, the rows that the run closed would be neither in the table nor in quarantine.
        let entry = commit_of(&reader, target).await?.ok_or_else(|| refusals::vacuumed(target))?;
        let runs =
            (0..timeline.records.len()).filter(|&run| !timeline.is_live(run) && !timeline.is_rollback());
        let reverted_runs: HashSet<_> = runs.map(|run| timeline.id(run)).collect();
        let counts = |batch: &str, run: &str| batches.is_live(batch) && !reverted_runs.contains(run);
        let closes = target.summary.operation == REVERT;
        let reopening = Reopening::new(entry, &reader, &load.run.resources, counts, closes).await?;
        let reopening = reopening.ok_or_else(|| refusals::closed_since(target))?;
        reverted.reopened = reopening.opened;
        deleted.extend(reopening.swept.iter().cloned());
        let sink = quarantine::sink(&load.table.quarantine, &load.run.resources, &load.run.staging);
        reopening.stage(&reader, &sink).await?;
        step.reopened = sink.finish()?;
    }
    step.sweep = if target.summary.operation == REBUILD {
        Some(QuarantineDelete::All)
    } else {
        (!deleted.is_empty()).then(|| QuarantineDelete::Batches(deleted.into_iter().collect()))
    };
    Ok(step)
}

/// Finds a run's commit to the quarantine table. Returns an empty entry if the run made none, and None if the log no
/// longer reaches back that far.
async fn commit_of(reader: &SnapshotReader, record: &RunRecord) -> Result<Option<Entry>> {
    let store = &reader.snapshot.store;
    let application = format!("ingestia:{}", record.chain);
    for version in (0..=reader.snapshot.version()).rev() {
        let Some(heading) = store.commit_info(version).await? else { return Ok(None) };
        match heading.transactions.iter().find(|(marked, _)| *marked == application) {
            Some((_, sequence)) if *sequence == record.sequence as i64 => return store.entry(version).await,
            Some((_, sequence)) if *sequence < record.sequence as i64 => break,
            _ => {}
        }
    }
    Ok(Some(Entry::default()))
}
