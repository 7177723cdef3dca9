//! Counts the stored rows that each change would fail, through the checks of a run.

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

const MEND: &str = "correct those rows under the old dictionary first, or take the change back";

/// Gives the changes their `stored_violations`, and tells whether any would reject the run.
pub(super) async fn try_changes(
    planned_run: &mut PlannedRun,
    options: &Options,
    upstream: &Upstream,
) -> Result<bool> {
    if planned_run.opened.evolution.foreign.is_err() {
        return Ok(false);
    }
    let trial = trial(planned_run, upstream);
    if trial.checks.is_empty() && trial.columns.is_empty() {
        return Ok(false);
    }
    let job = planned_run.job(options.as_of.unwrap_or_else(Utc::now)).await?;
    let (rows, results) = try_each(&job, &trial)?;

    let PlannedRun { opened, preview, .. } = planned_run;
    preview.stored_rows = Some(rows);
    let mut rejects = false;
    for mut result in results.into_iter().filter(|result| result.failed > 0) {
        let check = trial.checks.iter().find(|check| check.name == result.name);
        let binds = job.survivors().is_some()
            && result.severity != Severity::Warn
            && check.is_none_or(|check| opened.evolution.trial.checks.contains(check));
        let parent = check.and_then(|check| parent(opened.plan(), check));
        let growing = parent.filter(|parent| upstream.effect_on(parent).is_some());
        let help = match growing {
            Some(parent) => {
                Some(format!("counted before this run loads {parent}, which may yet bring their keys"))
            }
            None => binds.then(|| MEND.to_owned()),
        };
        rejects |= binds && growing.is_none();
        // More people read a plan than may read the table. So it shows only the values that were checked,
        // and none while the end of a column's secrecy is itself still up for review.
        result.samples.retain(|_| !opened.evolution.unmasks);
        result.samples.iter_mut().for_each(|sample| sample.row.clear());
        charge(&mut preview.changes, result, help);
    }
    Ok(rejects)
}

/// The number of stored rows, and a result for each check. A row that a column's change makes invalid is put
/// to no check, so the checks are then tried again alone: taking that change back must bring no surprise.
fn try_each(job: &LoadContext, trial: &BackfillChecks) -> Result<(u64, Vec<RuleResult>)> {
    let (tried, checks) = (validate::try_stored(job, trial)?, trial.checks.len());
    let (rows, mut results) = (tried.rows(), tried.totals.rules);
    if checks > 0 && results.len() > checks {
        // A row without its key can claim none.
        let columns =
            trial.columns.iter().copied().filter(|column| job.table.plan.key().contains(column)).collect();
        let alone = validate::try_stored(job, &BackfillChecks { columns, checks: trial.checks.clone() })?;
        results.splice(..checks, alone.totals.rules.into_iter().take(checks));
    }
    Ok((rows, results))
}

/// What a run would try the stored rows on, and the new rules too. Their changes start from no violations.
fn trial(planned_run: &mut PlannedRun, upstream: &Upstream) -> BackfillChecks {
    let PlannedRun { opened, preview, parents, .. } = planned_run;
    let (plan, binding) = (opened.plan(), &opened.evolution.trial);
    let mut checks = binding.checks.clone();
    let unknown_parent = |check| {
        parent(plan, check).filter(|parent| !parents.contains_key(parent) || upstream.is_unsettled(parent))
    };
    for change in &mut preview.changes {
        let check = plan.checks.iter().find(|check| change.check.as_ref() == Some(&check.name));
        match check.and_then(unknown_parent) {
            Some(parent) => change.help = Some(format!("the stored rows are tried once {parent} is loaded")),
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

/// A migration also tries constraints that do not change, and these get a line only when they fail.
fn charge(changes: &mut Vec<Change>, result: RuleResult, help: Option<String>) {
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
