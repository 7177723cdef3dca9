//! A revert's quarantine step: the run's open rows go, and the rows that it settled are back as they were.

use std::collections::{BTreeSet, HashSet};

use ingestia_common::error::Result;
use ingestia_common::outcome::Reverted;
use ingestia_pipeline::quarantine::{self, Reopening};
use ingestia_table::delta::{Entry, SnapshotReader};
use ingestia_table::run_log::{QuarantineDelete, QuarantineStep, REBUILD, REVERT, RunRecord};

use super::batches::BatchUpdate;
use super::{RevertContext, refusals};

pub(super) async fn undo(
    context: &RevertContext<'_>,
    batches: &BatchUpdate,
    reverted: &mut Reverted,
) -> Result<QuarantineStep> {
    let RevertContext { job, timeline, .. } = context;
    let (target, mut step) = (timeline.target(), QuarantineStep::default());
    let Some(view) = quarantine::open(&job.table.quarantine).await? else { return Ok(step) };
    let mut swept: BTreeSet<_> = batches.withdrawn.iter().cloned().collect();
    let own = &target.state.quarantine;
    if own.sweep.is_some() || !own.reopened.is_empty() {
        // Without that commit, the rows that the run settled would be neither in the table nor in quarantine.
        let entry = commit_of(&view, target).await?.ok_or_else(|| refusals::vacuumed(target))?;
        let runs =
            (0..timeline.records.len()).filter(|&run| !timeline.is_live(run) && !timeline.is_rollback());
        let dead: HashSet<_> = runs.map(|run| timeline.id(run)).collect();
        let counts = |batch: &str, run: &str| batches.is_live(batch) && !dead.contains(run);
        let closes = target.summary.operation == REVERT;
        let reopening = Reopening::new(entry, &view, &job.run.resources, counts, closes).await?;
        let reopening = reopening.ok_or_else(|| refusals::settled_since(target))?;
        reverted.reopened = reopening.opened;
        swept.extend(reopening.swept.iter().cloned());
        let sink = quarantine::sink(&job.table.quarantine, &job.run.resources, &job.run.staging);
        reopening.stage(&view, &sink).await?;
        step.reopened = sink.finish()?;
    }
    step.sweep = match target.summary.operation == REBUILD {
        true => Some(QuarantineDelete::All),
        false => (!swept.is_empty()).then(|| QuarantineDelete::Batches(swept.into_iter().collect())),
    };
    Ok(step)
}

/// A run's commit to the quarantine, which is empty if it made none. None if that can be told no more.
async fn commit_of(view: &SnapshotReader, record: &RunRecord) -> Result<Option<Entry>> {
    let (place, application) = (&view.stored.place, format!("ingestia:{}", record.chain));
    for version in (0..=view.stored.version()).rev() {
        let Some(heading) = place.heading(version).await? else { return Ok(None) };
        match heading.markers.iter().find(|(marked, _)| *marked == application) {
            Some((_, sequence)) if *sequence == record.sequence as i64 => return place.entry(version).await,
            Some((_, sequence)) if *sequence < record.sequence as i64 => break,
            _ => {}
        }
    }
    Ok(Some(Entry::default()))
}
