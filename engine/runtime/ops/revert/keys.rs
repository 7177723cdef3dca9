//! Reverts a merge or an scd2 load key by key.
//!
//! In a merge, a key that a later run changed, deleted or repeated would be the same without the target, so it is left
//! alone. In scd2 the key's history would differ, so the revert is refused.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use ingestia_common::cast;
use ingestia_common::error::Result;
use ingestia_common::keys::sortable;
use ingestia_core::outcome::Reverted;
use ingestia_core::plan::WriteMode;
use ingestia_core::redact::MASK;
use ingestia_pipeline::key_log::{KeyEvent, KeyEventKind};
use ingestia_table::delta::StoredRows;
use ingestia_table::run_log::{Digest, Tombstones, digests};

use super::diff::RowDiff;
use super::identity::{KeyHash, RowHash};
use super::selection::{Selection, SwappedRows};
use super::tombstones::{self, TombstoneUpdate};
use super::{RevertContext, conflicts, refusals};

const MAX_LISTED_KEYS: usize = 1000;

/// A key's values by column.
type KeyLabel = IndexMap<String, Option<String>>;

/// The current rows of the keys that the target changed.
#[derive(Default)]
struct StoredKeys {
    /// The rows that the target added, each with its file.
    own_rows: Vec<(usize, RowHash)>,
    /// The keys that have a row which was written after the target.
    rewritten: HashSet<KeyHash>,
}

/// Selects the rows to swap, and records in `reverted` the keys that are left alone.
pub(super) async fn select(
    context: &RevertContext<'_>,
    diff: &mut RowDiff,
    tombstones: &TombstoneUpdate,
    reverted: &mut Reverted,
) -> Result<SwappedRows> {
    let RevertContext { load, timeline, .. } = context;
    let is_history = load.table.plan.write_mode == WriteMode::Scd2;
    let later: Vec<_> = timeline.later_writes().collect();
    let mut swapped = SwappedRows::default();
    let mut first_left = BTreeMap::new();
    let mut changed_rows = 0;
    for pass in diff.passes(&load.run.resources) {
        diff.read(context, pass)?;
        changed_rows += diff.rows.len() as u64;
        let (selection, left) = select_keys(context, diff, &later, &tombstones.remaining).await?;
        reverted.left += left.len() as u64;
        if !is_history {
            check_earlier_reverts(context, diff, &tombstones.own).await?;
            add_labels(context, diff, &left, &mut first_left)?;
        }
        swapped.add(context, diff, &selection)?;
    }
    // Without the commit, an inserted row that a later run replaced can be counted, but its key is unknown.
    let inserted = timeline.target().summary.rows.inserted;
    reverted.left += if diff.is_complete { 0 } else { inserted.saturating_sub(changed_rows) };
    if is_history && (reverted.left > 0 || closes_later_rows(context, &later, &tombstones.own)?) {
        return Err(refusals::history_changed(timeline, &later));
    }
    reverted.left_keys = first_left.into_values().collect();
    Ok(swapped)
}

/// Returns the rows to swap among the keys of one pass, and the keys that are left alone.
async fn select_keys(
    context: &RevertContext<'_>,
    diff: &RowDiff,
    later: &[usize],
    tombstones: &Tombstones,
) -> Result<(Selection, HashSet<KeyHash>)> {
    let StoredKeys { own_rows, rewritten: mut left } = stored_keys(context, diff)?;
    let present: HashSet<_> = own_rows.iter().map(|(_, hash)| *hash).collect();
    let gone = diff.rows.iter().filter(|(hash, change)| change.is_added() && !present.contains(hash));
    left.extend(gone.map(|(_, change)| change.key));
    drop(present);
    left.extend(confirmed_keys(context, diff, later, tombstones).await?);
    let is_undone = |hash: &RowHash| diff.rows.get(hash).is_some_and(|change| !left.contains(&change.key));
    let mut selection =
        Selection { to_restore: diff.removed().filter(is_undone).collect(), ..Selection::default() };
    own_rows
        .into_iter()
        .filter(|(_, hash)| is_undone(hash))
        .for_each(|(file, hash)| selection.remove(file, hash));
    Ok((selection, left))
}

/// Scans the key columns first, so that whole rows are read only from the files that have a changed key.
fn stored_keys(context: &RevertContext, diff: &RowDiff) -> Result<StoredKeys> {
    let RevertContext { load, reader, timeline, identity, .. } = context;
    let changed: HashSet<_> = diff.rows.values().map(|change| change.key).collect();
    let mut files = HashSet::new();
    identity.scan(
        reader,
        |_| !changed.is_empty(),
        &load.table.key,
        &mut files,
        |file, rows| {
            let has_key = identity.keys(rows)?.iter().any(|key| changed.contains(key));
            Ok(move |files: &mut HashSet<usize>| files.extend(has_key.then_some(file)))
        },
    )?;
    let mut stored = StoredKeys::default();
    identity.scan(
        reader,
        |file| files.contains(&file),
        &identity.hashed_columns(),
        &mut stored,
        |file, rows| {
            let mut found = StoredKeys::default();
            let hashes = identity.hashes(&reader.files[file], rows)?;
            for (row, key) in
                identity.keys(rows)?.into_iter().enumerate().filter(|(_, key)| changed.contains(key))
            {
                if diff.was_added(hashes[row]) {
                    found.own_rows.push((file, hashes[row]));
                } else if load.table.plan.write_mode == WriteMode::Merge
                    || identity.run(rows, row).is_some_and(|run| run < timeline.target)
                {
                    found.rewritten.insert(key);
                }
            }
            Ok(move |stored: &mut StoredKeys| {
                stored.own_rows.extend(found.own_rows);
                stored.rewritten.extend(found.rewritten);
            })
        },
    )?;
    Ok(stored)
}

/// Returns the keys of `diff` that `runs` confirmed without changing a row: they repeated a row that the diff added, or
/// deleted a row that it had removed. `tombstones` includes their deletes.
async fn confirmed_keys(
    context: &RevertContext<'_>,
    diff: &RowDiff,
    runs: &[usize],
    tombstones: &Tombstones,
) -> Result<HashSet<KeyHash>> {
    let RevertContext { load, timeline, identity, key_log, .. } = context;
    if runs.is_empty() || diff.rows.is_empty() {
        return Ok(HashSet::new());
    }
    let versioned: Vec<_> = load.table.key.iter().copied().chain(load.table.plan.version_column()).collect();
    // The confirmed keys, and a map from each changed row's digest and whether it was added to its key.
    let mut state = (HashSet::new(), HashMap::new());
    identity.scan(
        &diff.files,
        |_| true,
        &identity.hashed_columns(),
        &mut state,
        |file, rows| {
            let mut digest = digests(&rows.columns, &versioned);
            let mut is_deleted = tombstones::deletes_row(load, tombstones, rows)?;
            let mut deleted = Vec::new();
            let mut changed = Vec::new();
            for (row, hash) in identity.hashes(&diff.files.files[file], rows)?.iter().enumerate() {
                let Some(change) = diff.rows.get(hash) else { continue };
                // An scd2 run also rewrites the older versions that it closes. Repeating one of them confirms nothing.
                if !change.is_added()
                    || load.table.plan.write_mode == WriteMode::Merge
                    || change.run == Some(timeline.target)
                {
                    changed.push(((digest(row)?, change.is_added()), change.key));
                }
                deleted.extend((!change.is_added() && is_deleted(row)?).then_some(change.key));
            }
            Ok(move |state: &mut (HashSet<KeyHash>, HashMap<(Digest, bool), KeyHash>)| {
                state.0.extend(deleted);
                state.1.extend(changed);
            })
        },
    )?;
    let (mut confirmed, changed) = state;
    let epoch = timeline.records[0].state.declared.digest_epoch;
    let [has_added, has_removed] = [true, false].map(|added| changed.keys().any(|row| row.1 == added));
    let may_confirm = |&&run: &&usize| {
        let record = &timeline.records[run];
        let rows = timeline.records[run].summary.rows;
        // An increment rereads the rows near its watermark, which confirms nothing.
        !record.is_increment() && ((has_added && rows.unchanged > 0) || (has_removed && rows.deleted > 0))
    };
    for &run in runs.iter().filter(may_confirm) {
        let note = |_: &str, event: KeyEvent| match event.kind {
            KeyEventKind::Unchanged => confirmed.extend(changed.get(&(event.digest, true))),
            KeyEventKind::Deleted => confirmed.extend(changed.get(&(event.digest, false))),
            KeyEventKind::Failed | KeyEventKind::Dropped => {}
        };
        key_log.read_complete(run, epoch, note).await?;
    }
    Ok(confirmed)
}

/// Refuses the revert if the revert of an earlier run left a key alone because the target had changed it. The key's row
/// from before both runs is not in the target's diff, so it cannot be restored.
async fn check_earlier_reverts(
    context: &RevertContext<'_>,
    own: &RowDiff,
    deletes: &Tombstones,
) -> Result<()> {
    let RevertContext { load, timeline, .. } = context;
    for (run, revert) in timeline.reverted_under_target() {
        if !conflicts::left_keys(&timeline.records[revert]) {
            continue;
        }
        let entry = load.table.store.entry(timeline.records[run].summary.version.unwrap_or_default()).await?;
        let Some(entry) = entry.filter(|_| timeline.migration_since(run).is_none()) else {
            return Err(refusals::reverted_before(timeline, run, revert));
        };
        let mut earlier = RowDiff::new(context, run, Some(entry));
        earlier.read(context, own.pass)?;
        let mut shared: HashSet<_> = earlier.rows.values().map(|change| change.key).collect();
        // A row that was written between the two runs supersedes the earlier run's change.
        for change in own.rows.values().filter(|change| !change.is_added()) {
            if change.run.is_some_and(|writer| writer < run) {
                shared.remove(&change.key);
            }
        }
        let confirmed = confirmed_keys(context, &earlier, &[timeline.target], deletes).await?;
        if own.rows.values().map(|change| change.key).chain(confirmed).any(|key| shared.contains(&key)) {
            return Err(refusals::reverted_before(timeline, run, revert));
        }
    }
    Ok(())
}

/// Whether a delete of the target applies to a row of one of the `later` runs. In scd2, a delete also closes an older
/// version that arrives later.
fn closes_later_rows(context: &RevertContext, later: &[usize], deletes: &Tombstones) -> Result<bool> {
    let RevertContext { load, reader, timeline, identity, .. } = context;
    let wanted = |file| {
        !deletes.is_empty() && later.iter().any(|&run| reader.may_contain(file, &identity.bounds_of(run)))
    };
    let columns = [&load.table.key[..], &[identity.run_column]].concat();
    let mut closes = false;
    identity.scan(reader, wanted, &columns, &mut closes, |_, rows| {
        let mut key = digests(&rows.columns, &load.table.key);
        let mut found = false;
        for row in
            (0..rows.len).filter(|&row| identity.run(rows, row).is_some_and(|run| run < timeline.target))
        {
            found |= !deletes.of(&key(row)?).is_empty();
        }
        Ok(move |closes: &mut bool| *closes |= found)
    })?;
    Ok(closes)
}

/// Adds the values of the `wanted` keys to `first`, which keeps the first [`MAX_LISTED_KEYS`] in key order. Sensitive
/// values are masked.
fn add_labels(
    context: &RevertContext,
    diff: &RowDiff,
    wanted: &HashSet<KeyHash>,
    first: &mut BTreeMap<Vec<u8>, KeyLabel>,
) -> Result<()> {
    let RevertContext { load, identity, .. } = context;
    let label = |rows: &StoredRows, row: usize| -> KeyLabel {
        let value = |column: usize| {
            if load.table.layout.sensitive.contains(&column) {
                Some(MASK.to_owned())
            } else {
                cast::text(&rows.columns[column], row)
            }
        };
        load.table
            .key
            .iter()
            .map(|&column| (load.table.plan.columns[column].name.clone(), value(column)))
            .collect()
    };
    identity.scan(
        &diff.files,
        |_| !wanted.is_empty(),
        &load.table.key,
        first,
        |_, rows| {
            let keys = sortable(&Vec::from_iter(load.table.key.iter().map(|&at| rows.columns[at].clone())))?;
            let hashes = identity.keys(rows)?;
            let found = (0..rows.len)
                .filter(|&row| wanted.contains(&hashes[row]))
                .map(|row| (keys.row(row).data(), row));
            let found = BTreeSet::from_iter(found).into_iter().take(MAX_LISTED_KEYS);
            let found: Vec<_> = found.map(|(key, row)| (key.to_vec(), label(rows, row))).collect();
            Ok(move |first: &mut BTreeMap<Vec<u8>, KeyLabel>| {
                first.extend(found);
                while first.len() > MAX_LISTED_KEYS {
                    first.pop_last();
                }
            })
        },
    )
}
