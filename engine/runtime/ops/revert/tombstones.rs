//! Removes the target's tombstones from the table's current tombstones.

use arrow::array::{Array, make_comparator};
use arrow::compute::SortOptions;
use ingestia_common::error::Result;
use ingestia_pipeline::context::LoadContext;
use ingestia_table::delta::StoredRows;
use ingestia_table::run_log::{REVERT, TombstoneFiles, Tombstones, digests};
use ingestia_table::schema::VALID_TO;

use super::{RevertContext, refusals};

/// The table's tombstones, split into the target's and the rest.
pub(super) struct TombstoneUpdate {
    /// The tombstones that the target wrote. A delete writes one even if a later row of the same run supersedes it.
    pub own: Tombstones,
    /// The tombstones in effect after the revert.
    pub remaining: Tombstones,
}

pub(super) async fn undo(context: &RevertContext<'_>) -> Result<TombstoneUpdate> {
    let RevertContext { timeline, .. } = context;
    let files_of = |run: usize| timeline.records.get(run).map_or(&[][..], |record| &record.state.tombstones);
    let current = files_of(0);
    let after = files_of(timeline.target);
    let before = files_of(timeline.target + 1);
    let only = |these: &[String], not: &[String]| -> Vec<_> {
        these.iter().filter(|file| !not.contains(file)).cloned().collect()
    };
    let written = only(after, before);
    let mut own = Tombstones::none();
    if !written.is_empty() && !current.is_empty() && timeline.operation(timeline.target) != REVERT {
        // The run may have compacted earlier tombstone files into its own.
        own = read_tombstones(context, &written)
            .await?
            .without(&read_tombstones(context, &only(before, after)).await?)?;
    }
    let remaining = if timeline.is_rollback() {
        read_tombstones(context, before).await?
    } else if timeline.target().is_increment() && !own.is_empty() {
        // Increments read the same delete repeatedly. The delete belongs to the first increment that read it.
        own = own.without_all(&read_tombstones(context, before).await?)?;
        read_tombstones(context, current).await?.without_all(&own)?
    } else {
        read_tombstones(context, current).await?.without(&own)?
    };
    Ok(TombstoneUpdate { own, remaining })
}

async fn read_tombstones(context: &RevertContext<'_>, files: &[String]) -> Result<Tombstones> {
    let load = context.load;
    let Some(version) = load.table.plan.version_column() else { return Ok(Tombstones::none()) };
    refusals::ensure_files(context, files).await?;
    TombstoneFiles::new(files, &load.table.plan.columns[version].data_type)
        .read(&load.table.store, |_| true)
        .await
}

/// Returns a predicate on `rows`: whether a row's key was deleted at a greater version, and in scd2 before the row's
/// validity ends.
pub(super) fn deletes_row<'a>(
    load: &'a LoadContext,
    tombstones: &'a Tombstones,
    rows: &'a StoredRows,
) -> Result<impl FnMut(usize) -> Result<bool> + 'a> {
    let against = |column: Option<usize>| {
        let compare =
            |at: usize| make_comparator(&tombstones.versions, &rows.columns[at], SortOptions::default());
        column.filter(|_| !tombstones.is_empty()).map(compare).transpose()
    };
    let end = load.table.layout.position(VALID_TO);
    let to_start = against(load.table.plan.version_column())?;
    let to_end = against(end)?;
    let mut key = digests(&rows.columns, &load.table.key);
    Ok(move |row| {
        let Some(to_start) = &to_start else { return Ok(false) };
        let to_end = to_end.as_ref().filter(|_| end.is_some_and(|end| rows.columns[end].is_valid(row)));
        let is_within = |at| to_start(at, row).is_gt() && to_end.is_none_or(|to_end| to_end(at, row).is_lt());
        Ok(tombstones.of(&key(row)?).any(is_within))
    })
}
