//! Enforces `table.max_removed`, so that a truncated source cannot empty the table.

use arrow::array::AsArray;
use futures::TryStreamExt;
use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Rows;
use ingestia_core::plan::{Limit, Plan, WriteMode};
use ingestia_core::words::counted;
use ingestia_pipeline::context::{LoadContext, Novelty};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_table::schema::IS_CURRENT;

/// The default limit for snapshots, and the row count from which it applies. A small table may well change entirely.
const DEFAULT_LIMIT: Limit = Limit::Share(Limit::WHOLE / 2);
const DEFAULT_LIMIT_MIN_ROWS: u64 = 100;

/// Checks each new snapshot file against the limit, and then the run as a whole.
pub(super) async fn check(
    load: &LoadContext,
    staged: &StagedChanges,
    rows: &Rows,
    is_explicit_rebuild: bool,
) -> Result<()> {
    let plan = &load.table.plan;
    let mut current = staged.observed.current_at_start;
    // The source of a mirror may be truncated too, unless an upstream repair removed its rows.
    let has_default = plan.delete_missing
        || load.inputs.iter().any(|input| input.role.mirror.is_some() && !input.role.follows_repair);
    for (at, input) in load.inputs.iter().enumerate() {
        let seen = staged.observed.snapshot(at);
        if input.role.is_snapshot && input.novelty != Novelty::Loaded {
            check_limit(plan, has_default, seen.ended, current, "this snapshot")
                .map_err(|diagnostic| Error::rejected(diagnostic.in_file(&input.path)))?;
        }
        current = current + seen.begun - seen.ended;
    }
    let removed = match plan.write_mode {
        WriteMode::Merge if !load.table.rebuilding => rows.removed,
        WriteMode::Scd2 if !load.table.rebuilding => staged.observed.closed,
        // These runs replace stored rows with new ones, so only the net decrease counts.
        _ => rows.removed.saturating_sub(rows.inserted),
    };
    if removed == 0 || (plan.max_removed.is_none() && (!has_default || is_explicit_rebuild)) {
        return Ok(());
    }
    check_limit(plan, has_default, removed, current_rows(load).await?, "this run").map_err(|diagnostic| {
        match &load.inputs[..] {
            [only] => Error::rejected(diagnostic.in_file(&only.path)),
            _ => Error::rejected(*diagnostic),
        }
    })
}

fn check_limit(
    plan: &Plan,
    has_default: bool,
    removed: u64,
    current: u64,
    what: &str,
) -> Result<(), Box<Diagnostic>> {
    let default = (has_default && current >= DEFAULT_LIMIT_MIN_ROWS).then_some(DEFAULT_LIMIT);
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
        "check that the source is complete; if so, raise `table.max_removed`, up to `100%`".to_owned();
    if has_default && !plan.delete_missing {
        help += "; to keep the keys that it lacks, set `table.delete_missing: false`";
    }
    Err(Diagnostic::error(Code::TooManyRemoved, message).with_help(help).into())
}

/// Counts the stored rows before the run. In scd2 only current rows count, except in a rebuild.
async fn current_rows(load: &LoadContext) -> Result<u64> {
    let Some(reader) = load.table.stored.as_deref() else { return Ok(0) };
    let column = load.table.layout.position(IS_CURRENT).filter(|_| !load.table.rebuilding);
    let counts = load.run.resources.workers.each(reader.files.len(), async |file| match column {
        Some(at) => {
            let count = async |count, rows: ingestia_table::delta::StoredRows| {
                Ok(count + rows.columns[at].as_boolean().true_count() as u64)
            };
            reader.read(file, vec![at]).try_fold(0, count).await
        }
        None => reader.count(&reader.files[file]).await,
    })?;
    Ok(counts.into_iter().sum())
}
