//! Rewinds a database source's watermark. The next increment then reads the reverted rows again, so they are marked as
//! withheld.

use ingestia_common::error::Result;
use ingestia_pipeline::incremental::withholding;
use ingestia_pipeline::key_log::{KeyEvent, KeyEventKind, version_digest};
use ingestia_table::run_log::{Digest, Tombstones, Watermark, digests};

use super::diff::RowDiff;
use super::timeline::Timeline;
use super::{RevertContext, refusals};

/// Returns the watermark after the revert. `deletes` are the tombstones that the target wrote.
pub(super) async fn undo(
    context: &RevertContext<'_>,
    diff: &RowDiff,
    deletes: &Tombstones,
) -> Result<Option<Watermark>> {
    let RevertContext { load, timeline, .. } = context;
    let watermark_of =
        |run: usize| timeline.records.get(run).and_then(|record| record.state.watermark.clone());
    let current = watermark_of(0);
    if !timeline.target().is_increment() {
        if !timeline.is_rollback() {
            return Ok(current);
        }
        let before = watermark_of(timeline.target + 1);
        ensure_held_files(context, before.as_ref()).await?;
        return Ok(before);
    }
    let mut watermark = watermark_of(oldest_undone(timeline) + 1).unwrap_or_default();
    if !timeline.is_rollback() {
        watermark.held.clear();
    }
    ensure_held_files(context, Some(&watermark)).await?;
    // The current `held` files already cover the rows that the run quarantined.
    watermark.held.extend(current.into_iter().flat_map(|current| current.held));
    Ok(Some(withholding(watermark, load, marks(context, diff, deletes).await?).await?))
}

async fn ensure_held_files(context: &RevertContext<'_>, watermark: Option<&Watermark>) -> Result<()> {
    refusals::ensure_files(context, watermark.map_or(&[], |watermark| &watermark.held)).await
}

/// Returns the oldest run from which on every watermark may stem from a reverted run.
fn oldest_undone(timeline: &Timeline) -> usize {
    let earlier = (timeline.target + 1..timeline.records.len()).filter(|_| !timeline.is_rollback());
    earlier.fold(timeline.target, |oldest, run| {
        if timeline.revert_of(run).is_some_and(|revert| revert < oldest) { run } else { oldest }
    })
}

/// Returns the digests of key and version for the rows that the target stored, applied as deletes, or dropped.
async fn marks(context: &RevertContext<'_>, diff: &RowDiff, deletes: &Tombstones) -> Result<Vec<Digest>> {
    let RevertContext { load, timeline, identity, key_log, .. } = context;
    let Some(version) = load.table.plan.watermark_column() else { return Ok(Vec::new()) };
    let target = timeline.target();
    let mut marks = Vec::new();
    let dropped = |_: &str, event: KeyEvent| {
        marks.extend((event.kind == KeyEventKind::Dropped).then_some(event.digest))
    };
    key_log.read(timeline.target, dropped).await?;
    let due = target.summary.rows.superseded + target.summary.rows.skipped;
    let is_rehashed = target.state.declared.digest_epoch != timeline.records[0].state.declared.digest_epoch;
    if (marks.len() as u64) < due || (due > 0 && is_rehashed) {
        return Err(refusals::dropped_rows_unknown(target));
    }
    for (at, key) in deletes.keys().iter().enumerate() {
        marks.push(version_digest(key, &deletes.versions, at)?);
    }
    let mut columns = [&load.table.key[..], &[identity.run_column]].concat();
    columns.extend(Some(version).filter(|version| !load.table.key.contains(version)));
    identity.scan(
        &diff.files,
        |file| file >= diff.removed_files,
        &columns,
        &mut marks,
        |_, rows| {
            let mut key = digests(&rows.columns, &load.table.key);
            let own = (0..rows.len).filter(|&row| identity.run(rows, row) == Some(timeline.target));
            let own = own
                .map(|row| version_digest(&key(row)?, &rows.columns[version], row))
                .collect::<Result<Vec<_>>>()?;
            Ok(move |marks: &mut Vec<Digest>| marks.extend(own))
        },
    )?;
    Ok(marks)
}
