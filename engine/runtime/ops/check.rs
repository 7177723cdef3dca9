//! `check`: validates a table's stored rows against all the rules and constraints of its dictionary.

use chrono::{SubsecRound, Utc};
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, RuleResult, Unit};
use ingestia_core::plan::{Limit, Plan, Severity, Test};
use ingestia_core::words::{counted, listed};
use ingestia_pipeline::context::{LoadContext, RunContext};
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate::{BackfillResult, validate_stored};
use ingestia_project::project::Table;
use ingestia_table::delta::{ColumnSource, Snapshot, Storage};
use ingestia_table::evolution::BackfillChecks;
use ingestia_table::run_log::RunLog;

use crate::options::Options;

/// Runs a table's rules and constraints on its stored rows, and writes nothing.
///
/// The status is unchanged if the table passes. It is rejected if a rule of severity ERROR fails, if a rule exceeds its
/// `max_failures`, or if a row violates a type or a constraint whose severity is not WARN. `rows.read` counts the
/// stored rows.
pub async fn check(table: &Table, options: &Options) -> Outcome {
    let own_table = table.clone();
    let own_options = options.clone();
    let checked = off_runtime(async move || {
        let mut outcome = Outcome::new(own_table.name(), own_options.dry_run);
        Ok(match validate_table(&own_table, &own_options, &mut outcome).await {
            Ok(()) => outcome,
            Err(error) => outcome.stopped_by(error.kind(), error.diagnostics()),
        })
    });
    let mut outcome = checked.await.unwrap_or_else(|error| {
        Outcome::new(table.name(), options.dry_run).stopped_by(error.kind(), error.diagnostics())
    });
    outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
    outcome
}

async fn validate_table(table: &Table, options: &Options, outcome: &mut Outcome) -> Result<()> {
    let session = options.reading_session()?;
    let table_state = open(table, &session.storage, outcome).await?;
    outcome
        .diagnostics
        .extend(table_state.evolution.foreign.as_ref().err().into_iter().flat_map(Error::warnings));
    outcome.diagnostics.extend(reshape_warning(&table_state));
    let clock = options.as_of.unwrap_or_else(Utc::now).trunc_subsecs(6);
    let parents = table_state.parents().await?;
    let load = LoadContext::without_inputs(
        table_state.context(),
        RunContext::new(String::new(), clock, session.resources()?),
        parents,
    );
    // The `structure` check applies only to source files.
    let checks =
        load.table.plan.checks.iter().filter(|check| check.test != Test::Structure).cloned().collect();
    // A column that may be NULL, and is stored in its declared type, has no value that could fail.
    let can_fail = |&at: &usize| !load.table.plan.columns[at].nullable || is_reshaped(&table_state, at);
    let columns = (0..load.table.plan.columns.len()).filter(can_fail).collect();
    let backfill = validate_stored(&load, &BackfillChecks { columns, checks })?;
    let errors: Vec<_> = backfill
        .totals
        .rules
        .iter()
        .filter_map(|rule| rule_error(&load.table.plan, &backfill, rule))
        .collect();
    outcome.rows.read = backfill.rows();
    outcome.files = backfill.totals.files(backfill.files.iter().map(|file| (file.as_str(), "")));
    outcome.files.sort_by(|a, b| a.file.cmp(&b.file));
    // This command neither quarantines nor skips rows.
    outcome.files.iter_mut().for_each(|file| (file.quarantined, file.skipped) = (0, 0));
    outcome.rules = backfill.totals.rules;
    if errors.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Rejected, errors)) }
}

/// Opens the table even if its run log is damaged, because the rows can still be checked.
async fn open(table: &Table, storage: &Storage, outcome: &mut Outcome) -> Result<TableState> {
    let store = storage.table_store(&table.location()?)?;
    let Some(stored) = Snapshot::open(&store).await? else {
        let message = format!("there is no table at {} to check", store.folder);
        let help = "apply its dictionary first, or name the right lake with --lake or --profile";
        return Err(Error::environment(Diagnostic::error(Code::MissingTable, message).with_help(help)));
    };
    outcome.version = Some(stored.version());
    let run_log = RunLog::salvage(Some(&stored)).await?;
    outcome.diagnostics.extend(run_log.error.iter().flat_map(Error::warnings));
    TableState::with_marks(table, storage, store, Some(stored), run_log).await
}

fn is_reshaped(table_state: &TableState, column: usize) -> bool {
    let (kind, origin) = &table_state.evolution.column_sources[column];
    let own_name = &table_state.plan().columns[column].name;
    !matches!(origin, ColumnSource::Column(name, stored) if stored == kind && name == own_name)
}

/// Warns if the dictionary reshapes the stored columns, so that the checked rows differ from those that readers see.
fn reshape_warning(table_state: &TableState) -> Option<Diagnostic> {
    let columns = table_state.plan().columns.iter().enumerate();
    let names = Vec::from_iter(
        columns.filter(|(at, _)| is_reshaped(table_state, *at)).map(|(_, column)| &column.name),
    );
    let message = format!(
        "the table differs from its dictionary in {}, so its rows are checked as the dictionary would reshape them",
        listed(&names)
    );
    let help = "a column that the table lacks is NULL; `ingestia plan` lists the changes";
    (!names.is_empty()).then(|| Diagnostic::warning(Code::TableDiffers, message).with_help(help))
}

/// Returns the error for a rule's result, if that result fails the table.
fn rule_error(plan: &Plan, backfill: &BackfillResult, rule: &RuleResult) -> Option<Diagnostic> {
    let first = rule.samples.first()?;
    let check = plan.check_named(&rule.name).map(|at| &plan.checks[at]);
    let failed = match check.map(|check| &check.test) {
        Some(Test::Whole { .. }) => format!("the table failed `{}`", rule.name),
        _ => format!("{} failed `{}`", counted(rule.failed, "stored row"), rule.name),
    };
    // A rule applies to incoming rows, and may be newer than the stored ones. A constraint must hold for all rows.
    let is_rule = check.is_some_and(|check| matches!(check.test, Test::Rule { .. }));
    if rule.severity == Severity::Error || (rule.severity != Severity::Warn && !is_rule) {
        let help = "load corrected rows, or take back the run or the write that brought these";
        let diagnostic = Diagnostic::error(Code::RuleFailed, format!("{failed}: {}", first.message));
        return Some(match first.line {
            Some(line) => diagnostic.with_help(help).in_file(&first.file).at_line(line),
            None if rule.unit == Unit::Run => {
                diagnostic.with_help("`ingestia history` shows what was loaded, and when")
            }
            None => diagnostic.with_help(help),
        });
    }
    let limit = check?.max_failures?;
    // The rows of a file that survive a merge are a biased sample, so a percentage applies to the whole table.
    let (most, scope) = match limit {
        Limit::Rows(_) => (backfill.most_in_a_file[&rule.name], "in one file"),
        Limit::Share(_) => (rule.failed, "of the table"),
    };
    let diagnostic =
        Diagnostic::error(Code::TooManyFailures, format!("{failed}, and max_failures is {limit} {scope}"));
    (!limit.allows(most, backfill.rows()))
        .then(|| diagnostic.with_help("correct the rows, or raise `max_failures`"))
}
