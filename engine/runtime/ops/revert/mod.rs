//! `revert`: undoes one run in a new commit, so that the table is as if that run had never landed. Where that
//! cannot be made so, it refuses.
//!
//! `conflicts` looks in the run records for later runs that build on the target. The target's commit tells which
//! files it swapped, and `diff` which rows it removed and added. In a merge, `keys` finds the keys that later runs
//! have decided anew. `rewrite` then streams the files, and `batches`, `tombstones`, `watermark` and `quarantined`
//! take the rest of the table's state back.

mod batches;
mod conflicts;
mod diff;
mod identity;
mod keys;
mod quarantined;
mod refusals;
mod rewrite;
#[cfg(test)]
mod tests;
mod timeline;
mod tombstones;
mod watermark;

use std::collections::BTreeMap;

use ingestia_common::error::Result;
use ingestia_common::outcome::{Outcome, Reverted};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::key_log::KeyLog;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_table::delta::SnapshotReader;
use ingestia_table::run_log::{self, REVERT, RunState};

use self::batches::BatchUpdate;
use self::diff::RowDiff;
use self::identity::RowIdentity;
use self::timeline::Timeline;
use crate::options::Options;
use crate::transaction::{Operation, Preparation, PreparedCommit, Run, run_with_retry};

/// Undoes the inserts, updates and deletes of the run with this id, or this unique start of one.
///
/// In a merge, keys that later runs changed stay as they are, and are listed in [`Outcome::reverted`]. If a later
/// run depends on this one in any other way, the revert is refused. The run's files are not loaded again until
/// they change. A run that is reverted already leaves the table unchanged.
pub async fn revert(table: &Table, run_id: &str, options: &Options) -> Outcome {
    run_with_retry(table, options.session(), options, Revert(run_id.trim().to_lowercase())).await
}

struct Revert(String);

/// What every part of a revert reads.
struct RevertContext<'a> {
    job: &'a LoadContext,
    /// The table as it is today.
    view: &'a SnapshotReader,
    timeline: &'a Timeline<'a>,
    identity: RowIdentity<'a>,
    traces: KeyLog<'a>,
}

impl Operation for Revert {
    fn operation(&self) -> Option<&'static str> {
        Some(REVERT)
    }

    async fn prepare(
        &self,
        _: &Run,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        prepare(&self.0, opened, context, outcome).await
    }
}

async fn prepare(
    run_id: &str,
    opened: &TableState,
    context: &RunContext,
    outcome: &mut Outcome,
) -> Result<Preparation> {
    let state = opened.standing_state()?;
    let view = refusals::table_in_shape(opened, &state)?;
    let records = run_log::chain(&view.stored, |_| false).await?;
    let timeline = Timeline::new(&records, refusals::find_run(opened, &records, run_id).await?);
    if !timeline.is_live(timeline.target) {
        let message = format!("run {} is reverted already", timeline.id(timeline.target));
        outcome.diagnostics.push(Diagnostic::warning(Code::RevertedAlready, message));
        return Ok(Preparation::Nothing);
    }
    refusals::run_can_be_undone(opened, &timeline)?;
    conflicts::check(opened, &timeline)?;
    let job = LoadContext::without_inputs(opened.standing_context(), context.clone(), BTreeMap::new());
    let context = RevertContext {
        job: &job,
        view,
        timeline: &timeline,
        identity: RowIdentity::new(&job, &records)?,
        traces: KeyLog::new(&job.table.place, &records),
    };
    Ok(propose(opened, &context, state, outcome).await?.into())
}

async fn propose(
    opened: &TableState,
    context: &RevertContext<'_>,
    state: RunState,
    outcome: &mut Outcome,
) -> Result<PreparedCommit> {
    let RevertContext { job, view, timeline, .. } = *context;
    let mut reverted = Reverted::default();
    reverted.run_id = timeline.id(timeline.target).to_owned();
    let batches = BatchUpdate::new(timeline, &opened.run_log);
    let diff = RowDiff::of(context, timeline.target, timeline.entry(job).await?)?;
    let tombstones = tombstones::undo(context).await?;
    let selection = match job.table.plan.write_mode.upserts() {
        true => keys::select(context, &diff, &tombstones, &mut reverted).await?,
        false => batches.select(context, &diff)?,
    };
    let watermark = watermark::undo(context, &diff, &tombstones.own).await?;
    let (staged, removed) = rewrite::rewrite(context, &diff, &selection, &mut reverted)?;
    if reverted.restored > 0 {
        refusals::check_constraints(opened, job, view, &staged, &state)?;
    }
    let state = RunState {
        watermark,
        quarantine: quarantined::undo(context, &batches, &mut reverted).await?,
        tombstones: tombstones.remaining.store(&job.table.place, &job.run.staging).await?,
        undone: timeline.undone(),
        complete: timeline.is_rollback(),
        batches: batches.restated(),
        ..state
    };
    (outcome.rows.removed, outcome.reverted) = (removed, Some(reverted));
    Ok(PreparedCommit::of_repair(opened, staged, state))
}
