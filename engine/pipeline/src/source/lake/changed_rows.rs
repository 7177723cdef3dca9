//! Decides whether a merge or scd2 table over another such table may read only the rows that have changed since its
//! last run.
//!
//! It may if that gives the table which reading all rows would give.

use ingestia_common::config::ExecConfig;
use ingestia_common::error::Result;
use ingestia_core::plan::{Column, Plan, Test, Value, WriteMode};
use ingestia_core::text::fold;
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{DictionarySummary, RunLog};
use ingestia_table::schema::{IS_CURRENT, VALID_FROM, VALID_TO};

use super::changes;
use super::ordered::{RowFilter, RunFilter};
use crate::quarantine;
use crate::table_state::TableState;

/// Returns the filter for the changed rows of `stored`, or None if all its rows must be read.
pub(super) async fn filter(
    downstream: &TableState,
    stored: &Snapshot,
    run_log: &RunLog,
    config: &ExecConfig,
) -> Result<Option<RowFilter>> {
    let Some(upstream) = run_log.state().map(|state| &state.declared) else { return Ok(None) };
    let plan = downstream.plan();
    if !config.may_skip_unchanged
        || !(upstream.write_mode == WriteMode::Merge || follows_each_version(plan, upstream))
        || downstream.rebuilding
        || !follows_each_key(plan, &upstream.key, stored)?
    {
        return Ok(None);
    }
    let Some(runs) = changes::upserts_since(downstream, stored).await? else { return Ok(None) };
    // A run that reads the table replaces all open rows of the quarantine.
    let has_open_rows =
        quarantine::open(&downstream.quarantine).await?.as_ref().is_some_and(quarantine::may_have_open_rows);
    Ok((!has_open_rows).then_some(RowFilter { batches: None, runs: RunFilter::Only(runs) }))
}

/// Whether the table takes the versions of an scd2 table as they are. A new version also ends the one before it, which
/// keeps its run's id, so the table must not read that end.
fn follows_each_version(plan: &Plan, upstream: &DictionarySummary) -> bool {
    let is_copy = |(at, name): (usize, &String)| {
        plan.columns[at].value == Value::Read
            && plan.columns[at].source.all().all(|own| fold(own) == fold(name))
    };
    upstream.write_mode == WriteMode::Scd2
        && plan.version_column().zip(upstream.version.as_ref()).is_some_and(is_copy)
        && plan.delete_when.is_none()
        && ![VALID_FROM, VALID_TO, IS_CURRENT].into_iter().any(super::is_read_by(plan))
}

/// Whether each upstream row gives the row of the same key, whatever the other rows, other tables, the clock and the
/// secrets.
fn follows_each_key(plan: &Plan, upstream_key: &[String], stored: &Snapshot) -> Result<bool> {
    let fields = stored.readable_fields()?;
    let copies = |column: &Column, name: &String| {
        let is_as_stored =
            fields.iter().any(|field| field.name == *name && field.data_type == column.data_type);
        column.value == Value::Read && is_as_stored && column.source.all().all(|own| fold(own) == fold(name))
    };
    let has_same_key = plan.key().len() == upstream_key.len()
        && upstream_key.iter().all(|name| plan.key().iter().any(|&at| copies(&plan.columns[at], name)));
    let judges_rows_alone = plan.checks.iter().all(|check| {
        check.max_failures.is_none()
            && !matches!(check.test, Test::Whole { .. } | Test::Unique { .. } | Test::ForeignKey { .. })
    });
    let mut formulas = plan.columns.iter().filter_map(Column::formula).chain(plan.row_formulas());
    Ok(plan.write_mode.upserts()
        && has_same_key
        && judges_rows_alone
        && plan.snapshot_time.is_none()
        && !plan.reads_clock()
        && !formulas.any(|formula| formula.ast.reads_secret()))
}
