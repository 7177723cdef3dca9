//! Counts the stored rows that each change would fail, through the checks of a run.

use chrono::Utc;
use ingestia_core::outcome::{Change, ChangeClass, RuleResult, Sample};
use ingestia_core::plan::{Check, Plan, Severity, TableRef, Test};

use super::Upstream;
use crate::check;
use crate::error::Result;
use crate::evolve::Trial;
use crate::options::Options;
use crate::run::preview::Foreseen;

const MEND: &str = "correct those rows under the old dictionary first, or take the change back";

/// Gives the changes their `stored_violations`, and tells whether any would reject the run.
pub(super) async fn try_changes(
    foreseen: &mut Foreseen,
    options: &Options,
    upstream: &Upstream,
) -> Result<bool> {
    let Foreseen { opened, preview, parents, work, .. } = foreseen;
    let (plan, binding) = (opened.plan(), &opened.evolution.trial);
    // A run tries the stored rows on constraints only. A plan tries them on new rules too, to show the price.
    let is_new_rule = |check: &&Check| {
        let is_changed = preview.changes.iter().any(|change| change.check.as_ref() == Some(&check.name));
        is_changed && !binding.checks.contains(check)
    };
    let checks = binding.checks.iter().chain(plan.checks.iter().filter(is_new_rule));
    let (checks, untried): (Vec<_>, Vec<_>) = checks.cloned().partition(|check| {
        parent(plan, check)
            .is_none_or(|parent| parents.contains_key(parent) && !upstream.is_unsettled(parent))
    });
    for check in &untried {
        for change in preview.changes.iter_mut().filter(|change| change.check.as_ref() == Some(&check.name)) {
            change.help = parent(plan, check)
                .map(|parent| format!("the stored rows are tried once {parent} is loaded"));
        }
    }
    let trial = Trial { columns: binding.columns.clone(), checks };
    let is_empty = trial.checks.is_empty() && trial.columns.is_empty();
    if is_empty || opened.stored.is_none() || opened.evolution.foreign.is_err() {
        return Ok(false);
    }

    let clock = options.as_of.unwrap_or_else(Utc::now);
    let job = opened.job("", clock, Vec::new(), std::mem::take(parents), work.clone()).await?;
    let tried = check::try_stored(&job, &trial)?;
    preview.stored_rows = Some(tried.rows());
    for change in &mut preview.changes {
        let was_tried = |name: &String| untried.iter().all(|check| check.name != *name);
        change.stored_violations = change.check.as_ref().filter(|name| was_tried(name)).map(|_| 0);
    }
    let mut rejects = false;
    for result in tried.totals.rules.into_iter().filter(|result| result.failed > 0) {
        let check = trial.checks.iter().find(|check| check.name == result.name);
        let binds = job.survivors().is_some()
            && result.severity != Severity::Warn
            && check.is_none_or(|check| binding.checks.contains(check));
        let growing =
            check.and_then(|check| parent(plan, check)).filter(|parent| upstream.effect_on(parent).is_some());
        let help = match growing {
            Some(parent) => {
                Some(format!("counted before this run loads {parent}, which may yet bring their keys"))
            }
            None => binds.then(|| MEND.to_owned()),
        };
        rejects |= binds && growing.is_none();
        charge(&mut preview.changes, result, help);
    }
    Ok(rejects)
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
    let at =
        changes.iter().position(|change| change.check.as_ref() == Some(&result.name)).unwrap_or_else(|| {
            let description = format!("keep `{}` through the migration", result.name);
            changes.push(Change::new(ChangeClass::Checked, description).tried_as(&result.name));
            changes.len() - 1
        });
    let change = &mut changes[at];
    (change.stored_violations, change.unit) = (Some(result.failed), Some(result.unit));
    change.help = help.or(change.help.take());
    change.samples = result.samples;
    // A plan is posted where more people read it than may read the table, so it shows no more than it must.
    change.samples.iter_mut().for_each(|sample: &mut Sample| sample.row.clear());
}
