//! `revert`: undoes one run, the *target*, in a new commit. The table ends up as if the target had never committed.
//! Where that is impossible, the revert is refused.
//!
//! `conflicts` searches the run records for later runs that depend on the target. The target's commit lists the files
//! that it added and removed, and `diff` derives the changed rows from them. In a merge, `keys` finds the keys that
//! later runs have changed again. `rewrite` then writes the new files, and `loaded_files`, `tombstones`, `watermark` and
//! `quarantined` restore the rest of the table's state.

mod conflicts;
mod diff;
mod identity;
mod keys;
mod loaded_files;
mod quarantined;
mod refusals;
mod rewrite;
mod selection;
#[cfg(test)]
mod tests;
mod timeline;
mod tombstones;
mod watermark;

use std::collections::BTreeMap;

use ingestia_common::error::Result;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, Reverted};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::key_log::KeyLog;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_table::delta::SnapshotReader;
use ingestia_table::run_log::{self, REVERT, RunState};

use self::diff::RowDiff;
use self::identity::RowIdentity;
use self::loaded_files::BatchUpdate;
use self::timeline::Timeline;
use crate::options::Options;
use crate::transaction::{Operation, Preparation, PreparedCommit, Run, run_with_retry};

/// Undoes the inserts, updates and deletes of one run. `run_id` is its id, or a unique prefix of it.
///
/// In a merge, keys that later runs changed stay as they are, and are listed in [`Outcome::reverted`]. If a later run
/// depends on this one in any other way, the revert is refused. The run's files are not loaded again until they change.
/// Reverting a run that is already reverted leaves the table unchanged.
pub async fn revert(table: &Table, run_id: &str, options: &Options) -> Outcome {
    run_with_retry(table, options.session(), options, Revert(run_id.trim().to_lowercase())).await
}

/// The revert operation, with the target's id or id prefix.
struct Revert(String);

/// The inputs that all steps of a revert share.
struct RevertContext<'a> {
    load: &'a LoadContext,
    /// The table's current snapshot.
    reader: &'a SnapshotReader,
    timeline: &'a Timeline<'a>,
    identity: RowIdentity<'a>,
    key_log: KeyLog<'a>,
}

impl Operation for Revert {
    fn operation(&self) -> Option<&'static str> {
        Some(REVERT)
    }

    async fn prepare(
        &self,
        _: &Run,
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        prepare(&self.0, table_state, context, outcome).await
    }
}

async fn prepare(
    run_id: &str,
    table_state: &TableState,
    context: &RunContext,
    outcome: &mut Outcome,
) -> Result<Preparation> {
    let state = table_state.repair_state()?;
    let reader = refusals::matching_table(table_state, &state)?;
    let records = run_log::chain(&reader.snapshot, |_| false).await?;
    let timeline = Timeline::new(&records, refusals::find_run(table_state, &records, run_id).await?);
    if !timeline.is_live(timeline.target) {
        let message = format!("run {} is reverted already", timeline.id(timeline.target));
        outcome.diagnostics.push(Diagnostic::warning(Code::RevertedAlready, message));
        return Ok(Preparation::Nothing);
    }
    refusals::run_can_be_undone(table_state, &timeline)?;
    conflicts::check(table_state, &timeline)?;
    let load = LoadContext::without_inputs(table_state.repair_context(), context.clone(), BTreeMap::new());
    let context = RevertContext {
        load: &load,
        reader,
        timeline: &timeline,
        identity: RowIdentity::new(&load, &records)?,
        key_log: KeyLog::new(&load.table.store, &records),
    };
    Ok(prepare_commit(table_state, &context, state, outcome).await?.into())
}

async fn prepare_commit(
    table_state: &TableState,
    context: &RevertContext<'_>,
    state: RunState,
    outcome: &mut Outcome,
) -> Result<PreparedCommit> {
    let RevertContext { load, reader, timeline, .. } = *context;
    let mut reverted = Reverted::default();
    reverted.run_id = timeline.id(timeline.target).to_owned();
    let batches = BatchUpdate::new(timeline, &table_state.run_log);
    let mut diff = RowDiff::new(context, timeline.target, timeline.entry(load).await?);
    let tombstones = tombstones::undo(context).await?;
    let swapped = if load.table.plan.write_mode.upserts() {
        keys::select(context, &mut diff, &tombstones, &mut reverted).await?
    } else {
        batches.select(context, &mut diff)?
    };
    let watermark = watermark::undo(context, &diff, &tombstones.own).await?;
    let (staged, removed) = rewrite::rewrite(context, &diff, &swapped, &mut reverted).await?;
    if reverted.restored > 0 {
        refusals::check_constraints(table_state, load, reader, &staged, &state)?;
    }
    let state = RunState {
        watermark,
        quarantine: quarantined::undo(context, &batches, &mut reverted).await?,
        tombstones: tombstones.remaining.store(&load.table.store, &load.run.staging).await?,
        undone: timeline.undone(),
        complete: timeline.is_rollback(),
        loaded_files: batches.restated(),
        ..state
    };
    (outcome.rows.removed, outcome.reverted) = (removed, Some(reverted));
    Ok(PreparedCommit::for_repair(table_state, staged, state))
}
