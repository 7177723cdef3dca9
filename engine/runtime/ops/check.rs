//! `check`: all of a dictionary's rules and constraints, on the rows that its table holds now.

use chrono::{SubsecRound, Utc};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::outcome::Outcome;
use ingestia_common::util::{counted, listed};
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{RuleResult, Unit};
use ingestia_core::plan::{Limit, Plan, Severity, Test};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate::{BackfillResult, try_stored};
use ingestia_project::project::Table;
use ingestia_table::delta::{ColumnSource, Snapshot, Storage};
use ingestia_table::evolution::BackfillChecks;
use ingestia_table::run_log::RunLog;

use crate::options::Options;

/// Runs a table's rules and constraints on its stored rows, and writes nothing.
///
/// The status is unchanged if the table passes. It is rejected if a rule of severity ERROR fails, if one
/// fails more than its `max_failures`, or if a type or a constraint that does not only warn is broken.
/// `rows.read` counts the stored rows.
pub async fn check(table: &Table, options: &Options) -> Outcome {
    let (own_table, own_options) = (table.clone(), options.clone());
    let checked = off_runtime(async move || {
        let mut outcome = Outcome::new(own_table.name(), own_options.dry_run);
        Ok(match judge(&own_table, &own_options, &mut outcome).await {
            Ok(()) => outcome,
            Err(error) => outcome.stopped_by(&error),
        })
    });
    let mut outcome =
        checked.await.unwrap_or_else(|error| Outcome::new(table.name(), options.dry_run).stopped_by(&error));
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}

async fn judge(table: &Table, options: &Options, outcome: &mut Outcome) -> Result<()> {
    let session = options.reading_session()?;
    let opened = open(table, &session.storage, outcome).await?;
    outcome.diagnostics.extend(opened.evolution.foreign.as_ref().err().into_iter().flat_map(Error::warnings));
    outcome.diagnostics.extend(difference(&opened));
    let clock = options.as_of.unwrap_or_else(Utc::now).trunc_subsecs(6);
    let parents = opened.parents().await?;
    let job = LoadContext::without_inputs(
        opened.context(),
        RunContext::new(String::new(), clock, session.resources()?),
        parents,
    );
    // `structure` is about a source's files.
    let checks =
        job.table.plan.checks.iter().filter(|check| check.test != Test::Structure).cloned().collect();
    let tried =
        try_stored(&job, &BackfillChecks { columns: (0..job.table.plan.columns.len()).collect(), checks })?;
    let faults: Vec<_> =
        tried.totals.rules.iter().filter_map(|rule| fault(&job.table.plan, &tried, rule)).collect();
    outcome.rows.read = tried.rows();
    outcome.files = tried.totals.files(tried.files.iter().map(|file| (file.as_str(), "")));
    outcome.files.sort_by(|a, b| a.file.cmp(&b.file));
    // A stored row goes nowhere.
    outcome.files.iter_mut().for_each(|file| (file.quarantined, file.skipped) = (0, 0));
    outcome.rules = tried.totals.rules;
    if faults.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Rejected, faults)) }
}

/// The rows can be checked whatever has become of the run records.
async fn open(table: &Table, storage: &Storage, outcome: &mut Outcome) -> Result<TableState> {
    let place = storage.place(&table.location()?)?;
    let Some(stored) = Snapshot::open(&place).await? else {
        let message = format!("there is no table at {} to check", place.folder);
        let help = "apply its dictionary first, or name the right lake with --lake or --profile";
        return Err(Error::environment(Diagnostic::error(Code::MissingTable, message).with_help(help)));
    };
    outcome.version = Some(stored.version());
    let run_log = RunLog::salvage(Some(&stored)).await?;
    outcome.diagnostics.extend(run_log.fault.iter().flat_map(Error::warnings));
    TableState::with_marks(table, storage, place, Some(stored), run_log).await
}

/// Tells when the rows that are checked are not quite those that a reader gets.
fn difference(opened: &TableState) -> Option<Diagnostic> {
    let columns = opened.plan().columns.iter().zip(&opened.evolution.origins);
    let reshaped = columns.filter(|(column, (kind, origin))| {
        !matches!(origin, ColumnSource::Column(name, stored) if stored == kind && *name == column.name)
    });
    let names: Vec<_> = reshaped.map(|(column, _)| &column.name).collect();
    let message = format!(
        "the table differs from its dictionary in {}, so its rows are checked as the dictionary would reshape them",
        listed(&names)
    );
    let help = "a column that the table lacks is NULL; `ingestia plan` lists the changes";
    (!names.is_empty()).then(|| Diagnostic::warning(Code::TableDiffers, message).with_help(help))
}

/// Why a rule's result fails the table, if it does.
fn fault(plan: &Plan, tried: &BackfillResult, rule: &RuleResult) -> Option<Diagnostic> {
    let (first, check) = (rule.samples.first()?, plan.check_named(&rule.name).map(|at| &plan.checks[at]));
    let failed = match check.map(|check| &check.test) {
        Some(Test::Whole { .. }) => format!("the table failed `{}`", rule.name),
        _ => format!("{} failed `{}`", counted(rule.failed, "stored row"), rule.name),
    };
    // A rule is about arriving rows, and may be younger than these. A constraint is a promise about all.
    let is_rule = check.is_some_and(|check| matches!(check.test, Test::Rule { .. }));
    if rule.severity == Severity::Error || (rule.severity != Severity::Warn && !is_rule) {
        let help = "load corrected rows, or take back the run or the write that brought these";
        let fault = Diagnostic::error(Code::RuleFailed, format!("{failed}: {}", first.message));
        return Some(match first.line {
            Some(line) => fault.with_help(help).in_file(&first.file).at_line(line),
            None if rule.unit == Unit::Run => {
                fault.with_help("`ingestia history` shows what was loaded, and when")
            }
            None => fault.with_help(help),
        });
    }
    let limit = check?.max_failures?;
    // What a merge leaves of a file is no fair sample of it, so a share is of the whole table.
    let (most, scope) = match limit {
        Limit::Rows(_) => (tried.most_in_a_file[&rule.name], "in one file"),
        Limit::Share(_) => (rule.failed, "of the table"),
    };
    let fault =
        Diagnostic::error(Code::TooManyFailures, format!("{failed}, and max_failures is {limit} {scope}"));
    (!limit.allows(most, tried.rows())).then(|| fault.with_help("correct the rows, or raise `max_failures`"))
}
