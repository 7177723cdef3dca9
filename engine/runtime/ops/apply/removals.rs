//! `table.max_removed`: a source that was cut short must not empty the table.

use arrow::array::AsArray;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_common::util::counted;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Rows;
use ingestia_core::plan::{Limit, Plan, WriteMode};
use ingestia_pipeline::context::{LoadContext, Novelty};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_table::schema::IS_CURRENT;

/// The default for snapshots, and the size from which it applies. A small table may well change whole.
const DEFAULT_SHARE: Limit = Limit::Share(Limit::WHOLE / 2);
const DEFAULT_FROM_ROWS: u64 = 100;

/// Judges each snapshot that is new, and then the run as a whole.
pub(super) async fn check(
    job: &LoadContext,
    staged: &StagedChanges,
    rows: &Rows,
    is_asked_to_rebuild: bool,
) -> Result<()> {
    let (plan, mut current) = (&job.table.plan, staged.observed.current_at_start);
    // A source that a table mirrors may have been cut short too, unless it was a repair that took its rows.
    let has_default = plan.delete_missing
        || job.inputs.iter().any(|input| input.role.mirror.is_some() && !input.role.follows_repair);
    for (at, input) in job.inputs.iter().enumerate() {
        let seen = staged.observed.snapshot(at);
        if input.role.is_snapshot && input.novelty != Novelty::Loaded {
            judge(plan, has_default, seen.ended, current, "this snapshot")
                .map_err(|fault| Error::rejected(fault.in_file(&input.path)))?;
        }
        current = current + seen.begun - seen.ended;
    }
    let removed = match plan.write_mode {
        WriteMode::Merge if !job.table.rebuilding => rows.removed,
        WriteMode::Scd2 if !job.table.rebuilding => staged.observed.closed,
        // These swap stored rows for new ones, so only what they take on balance is a loss.
        _ => rows.removed.saturating_sub(rows.inserted),
    };
    if removed == 0 || (plan.max_removed.is_none() && (!has_default || is_asked_to_rebuild)) {
        return Ok(());
    }
    judge(plan, has_default, removed, current_rows(job).await?, "this run").map_err(|fault| {
        match &job.inputs[..] {
            [only] => Error::rejected(fault.in_file(&only.path)),
            _ => Error::rejected(*fault),
        }
    })
}

fn judge(
    plan: &Plan,
    has_default: bool,
    removed: u64,
    current: u64,
    what: &str,
) -> Result<(), Box<Diagnostic>> {
    let default = (has_default && current >= DEFAULT_FROM_ROWS).then_some(DEFAULT_SHARE);
    let Some(limit) = plan.max_removed.or(default).filter(|limit| !limit.allows(removed, current)) else {
        return Ok(());
    };
    let verb = if plan.write_mode == WriteMode::Scd2 { "close" } else { "remove" };
    let by_default = if plan.max_removed.is_none() { " by default" } else { "" };
    let message = format!(
        "{what} would {verb} {removed} of {}, and `max_removed` is {limit}{by_default}",
        counted(current, "row")
    );
    let mut help =
        "check that the source is whole; if so, raise `table.max_removed`, up to `100%`".to_owned();
    if has_default && !plan.delete_missing {
        help += "; to keep the keys that it lacks, set `table.delete_missing: false`";
    }
    Err(Diagnostic::error(Code::TooManyRemoved, message).with_help(help).into())
}

/// The stored rows before the run: in scd2 the current ones, unless all are replaced.
async fn current_rows(job: &LoadContext) -> Result<u64> {
    let Some(view) = job.table.stored.as_deref() else { return Ok(0) };
    let column = job.table.layout.position(IS_CURRENT).filter(|_| !job.table.rebuilding);
    let counts = job.run.resources.workers.each(view.files.len(), async |file| match column {
        Some(at) => {
            let count = async |count, rows: ingestia_table::delta::StoredRows| {
                Ok(count + rows.columns[at].as_boolean().true_count() as u64)
            };
            view.read(file, vec![at]).try_fold(0, count).await
        }
        None => view.count(&view.files[file]).await,
    })?;
    Ok(counts.into_iter().sum())
}
