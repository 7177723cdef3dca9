//! Counts the stored rows that would fail each change, with the same checks that a run uses.

use chrono::Utc;
use ingestia_common::error::Result;
use ingestia_core::outcome::{Change, ChangeClass, RuleResult};
use ingestia_core::plan::{Check, Plan, Severity, TableRef, Test};
use ingestia_pipeline::context::LoadContext;
use ingestia_pipeline::validate;
use ingestia_table::evolution::BackfillChecks;

use super::flow::Upstream;
use super::planned_run::PlannedRun;
use crate::options::Options;

const FIX_ROWS_HELP: &str = "correct those rows under the old dictionary first, or take the change back";

/// Sets `stored_violations` on each change, and returns whether any change would reject the run.
pub(super) async fn check_changes(
    planned_run: &mut PlannedRun,
    options: &Options,
    upstream: &Upstream,
) -> Result<bool> {
    if planned_run.table_state.evolution.foreign.is_err() {
        return Ok(false);
    }
    let trial = trial(planned_run, upstream);
    if trial.checks.is_empty() && trial.columns.is_empty() {
        return Ok(false);
    }
    let load = planned_run.load_context(options.as_of.unwrap_or_else(Utc::now)).await?;
    let (rows, results) = run_checks(&load, &trial)?;

    let PlannedRun { table_state, preview, .. } = planned_run;
    preview.stored_rows = Some(rows);
    let mut rejects = false;
    for mut result in results.into_iter().filter(|result| result.failed > 0) {
        let check = trial.checks.iter().find(|check| check.name == result.name);
        let binds = load.surviving_rows().is_some()
            && result.severity != Severity::Warn
            && check.is_none_or(|check| table_state.evolution.backfill.checks.contains(check));
        let parent = check.and_then(|check| parent(table_state.plan(), check));
        let growing = parent.filter(|parent| upstream.effect_on(parent).is_some());
        let help = match growing {
            Some(parent) => {
                Some(format!("counted before this run loads {parent}, which may yet bring their keys"))
            }
            None => binds.then(|| FIX_ROWS_HELP.to_owned()),
        };
        rejects |= binds && growing.is_none();
        // More people read a plan than may read the table. So samples show only the checked values, and are dropped
        // altogether while the plan proposes to unmask a sensitive column.
        result.samples.retain(|_| !table_state.evolution.unmasks);
        result.samples.iter_mut().for_each(|sample| sample.row.clear());
        record_failure(&mut preview.changes, result, help);
    }
    Ok(rejects)
}

/// Returns the number of stored rows and a result for each check.
///
/// A row that a column change makes invalid skips all checks. In that case the checks run again without the column
/// changes, so that undoing such a change reveals no new failures.
fn run_checks(load: &LoadContext, trial: &BackfillChecks) -> Result<(u64, Vec<RuleResult>)> {
    let result = validate::validate_stored(load, trial)?;
    let checks = trial.checks.len();
    let rows = result.rows();
    let mut results = result.totals.rules;
    if checks > 0 && results.len() > checks {
        // Key columns are still checked, because a row without a valid key takes no part in uniqueness checks.
        let columns =
            trial.columns.iter().copied().filter(|column| load.table.plan.key().contains(column)).collect();
        let alone =
            validate::validate_stored(load, &BackfillChecks { columns, checks: trial.checks.clone() })?;
        results.splice(..checks, alone.totals.rules.into_iter().take(checks));
    }
    Ok((rows, results))
}

/// Returns the backfill checks of a run, plus the new rules. Sets the violation count of their changes to zero.
fn trial(planned_run: &mut PlannedRun, upstream: &Upstream) -> BackfillChecks {
    let PlannedRun { table_state, preview, parents, .. } = planned_run;
    let plan = table_state.plan();
    let binding = &table_state.evolution.backfill;
    let mut checks = binding.checks.clone();
    let unknown_parent = |check| {
        parent(plan, check).filter(|parent| !parents.contains_key(parent) || upstream.is_unsettled(parent))
    };
    for change in &mut preview.changes {
        let check = plan.checks.iter().find(|check| change.check.as_ref() == Some(&check.name));
        match check.and_then(unknown_parent) {
            Some(parent) => {
                change.help = Some(format!("the stored rows are checked once {parent} is loaded"))
            }
            None => change.stored_violations = change.check.as_ref().map(|_| 0),
        }
        checks.extend(check.filter(|check| !binding.checks.contains(check)).cloned());
    }
    let untried: Vec<_> = plan.checks.iter().filter(|check| unknown_parent(check).is_some()).collect();
    checks.retain(|check| !untried.contains(&check));
    BackfillChecks { columns: binding.columns.clone(), checks }
}

/// The other table that a foreign key points at.
fn parent<'a>(plan: &Plan, check: &'a Check) -> Option<&'a TableRef> {
    match &check.test {
        Test::ForeignKey { table, .. } if *table != plan.table => Some(table),
        _ => None,
    }
}

/// Records a failed check on its change. A migration also validates unchanged constraints, which get a change entry
/// only when they fail.
fn record_failure(changes: &mut Vec<Change>, result: RuleResult, help: Option<String>) {
    let at = changes.iter().position(|change| change.check.as_ref() == Some(&result.name));
    let at = at.unwrap_or_else(|| {
        let description = format!("keep `{}` through the migration", result.name);
        changes.push(Change::new(ChangeClass::Checked, description).tried_as(&result.name));
        changes.len() - 1
    });
    let change = &mut changes[at];
    (change.stored_violations, change.unit) = (Some(result.failed), Some(result.unit));
    (change.help, change.samples) = (help.or(change.help.take()), result.samples);
}
