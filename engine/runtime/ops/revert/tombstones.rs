//! Takes a run's tombstones out of those in force.

use arrow::array::{Array, make_comparator};
use arrow::compute::SortOptions;
use ingestia_common::error::Result;
use ingestia_pipeline::context::LoadContext;
use ingestia_table::delta::StoredRows;
use ingestia_table::run_log::{REVERT, Tombstones, digests};
use ingestia_table::schema::VALID_TO;

use super::{RevertContext, refusals};

pub(super) struct TombstoneUpdate {
    /// Those that the target left. A delete leaves one even if a later row of its run supersedes it.
    pub own: Tombstones,
    /// Those in force after the revert.
    pub remaining: Tombstones,
}

pub(super) async fn undo(context: &RevertContext<'_>) -> Result<TombstoneUpdate> {
    let RevertContext { timeline, .. } = context;
    let files_of = |run: usize| timeline.records.get(run).map_or(&[][..], |record| &record.state.tombstones);
    let (today, after, before) = (files_of(0), files_of(timeline.target), files_of(timeline.target + 1));
    let only = |these: &[String], not: &[String]| -> Vec<_> {
        these.iter().filter(|file| !not.contains(file)).cloned().collect()
    };
    let written = only(after, before);
    let mut own = Tombstones::none();
    if !written.is_empty() && !today.is_empty() && timeline.operation(timeline.target) != REVERT {
        // The run may have folded earlier files into its own.
        own = load(context, &written).await?.without(&load(context, &only(before, after)).await?)?;
    }
    let remaining = if timeline.is_rollback() {
        load(context, before).await?
    } else if timeline.target().is_increment() && !own.is_empty() {
        // Increments read a delete again and again. It is the work of the first.
        own = own.without_all(&load(context, before).await?)?;
        load(context, today).await?.without_all(&own)?
    } else {
        load(context, today).await?.without(&own)?
    };
    Ok(TombstoneUpdate { own, remaining })
}

async fn load(context: &RevertContext<'_>, files: &[String]) -> Result<Tombstones> {
    let job = context.job;
    let Some(version) = job.table.plan.version_column() else { return Ok(Tombstones::none()) };
    refusals::ensure_files(context, files).await?;
    Tombstones::load(&job.table.place, files, &job.table.plan.columns[version].data_type).await
}

/// Tells for each of some rows whether its key was deleted at a greater version, and in scd2 before the row's end.
pub(super) fn deletes_row<'a>(
    job: &'a LoadContext,
    tombstones: &'a Tombstones,
    rows: &'a StoredRows,
) -> Result<impl FnMut(usize) -> Result<bool> + 'a> {
    let against = |column: Option<usize>| {
        let compare =
            |at: usize| make_comparator(&tombstones.versions, &rows.columns[at], SortOptions::default());
        column.filter(|_| !tombstones.is_empty()).map(compare).transpose()
    };
    let end = job.table.layout.position(VALID_TO);
    let (to_start, to_end) = (against(job.table.plan.version_column())?, against(end)?);
    let mut key = digests(&rows.columns, &job.table.key);
    Ok(move |row| {
        let Some(to_start) = &to_start else { return Ok(false) };
        let to_end = to_end.as_ref().filter(|_| end.is_some_and(|end| rows.columns[end].is_valid(row)));
        let is_within = |at| to_start(at, row).is_gt() && to_end.is_none_or(|to_end| to_end(at, row).is_lt());
        Ok(tombstones.of(&key(row)?).iter().any(|&at| is_within(at as usize)))
    })
}
