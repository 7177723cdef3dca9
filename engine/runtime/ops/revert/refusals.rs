//! The preconditions of a revert, and the errors that refuse one.

use std::collections::HashSet;
use std::sync::Arc;

use ingestia_common::error::{Error, Result};
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{Check, Plan, Severity, Test, WriteMode};
use ingestia_core::words::{counted, listed};
use ingestia_pipeline::context::{LoadContext, TableContext};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate;
use ingestia_table::delta::{ColumnSource, DataFile, SnapshotReader};
use ingestia_table::evolution::BackfillChecks;
use ingestia_table::run_log::{self, ERASE, REBUILD, REVERT, RunRecord, RunState};
use ingestia_table::schema::INGESTION_ID;
use object_store::path::Path;

use super::RevertContext;
use super::timeline::Timeline;

const BY_REBUILD: &str =
    "take the run's files out of the source, or correct them, and run `apply --rebuild --migrate`";

fn refusal(code: Code, message: impl Into<String>, help: &str) -> Error {
    Error::usage(Diagnostic::error(code, message.into()).with_help(help))
}

/// Returns the stored table. Fails unless it has control columns and matches its dictionary.
pub(super) fn matching_table<'a>(
    table_state: &'a TableState,
    state: &RunState,
) -> Result<&'a SnapshotReader> {
    let reader = table_state.stored.as_deref().filter(|reader| reader.snapshot.has_column(INGESTION_ID));
    let Some(reader) = reader.filter(|_| table_state.plan().control_columns) else {
        return Err(no_control_columns());
    };
    let evolution = &table_state.evolution;
    let was = &state.declared;
    let now = &evolution.declared;
    if evolution.is_migration()
        || evolution.column_sources.iter().any(|(_, origin)| !matches!(origin, ColumnSource::Column(..)))
        || (now.write_mode, &now.key, &now.version) != (was.write_mode, &was.key, &was.version)
    {
        let message =
            "the dictionary's columns, key, partitions or write mode are not those of the stored table";
        let help = "revert with the dictionary as it was, or apply the change first; `plan` shows it";
        return Err(refusal(Code::PendingChange, message, help));
    }
    Ok(reader)
}

fn no_control_columns() -> Error {
    let message = "a run's rows are found by their control columns, and this run wrote none";
    refusal(Code::NoControlColumns, message, BY_REBUILD)
}

/// Returns the index of the one committed run whose id starts with `prefix`.
pub(super) async fn find_run(table_state: &TableState, records: &[RunRecord], prefix: &str) -> Result<usize> {
    let fits = |id: &str| !prefix.is_empty() && id.starts_with(prefix);
    let found: Vec<_> = (0..records.len()).filter(|&run| fits(&records[run].summary.run_id)).collect();
    let (table, help) = (&table_state.plan().table, "`history` lists the table's runs");
    match found[..] {
        [only] => Ok(only),
        [] if run_log::rejected_ids(&table_state.store).await?.iter().any(|id| fits(id)) => Err(refusal(
            Code::NothingToRevert,
            format!("run `{prefix}` was rejected, so it changed nothing"),
            help,
        )),
        [] => Err(refusal(Code::UnknownRun, format!("{table} has no run `{prefix}`"), help)),
        _ => {
            let ids: Vec<_> = found.iter().map(|&run| &records[run].summary.run_id).collect();
            let message = format!(
                "{} of {table} start with `{prefix}`: {}",
                counted(ids.len() as u64, "run"),
                listed(&ids)
            );
            Err(refusal(Code::AmbiguousRun, message, "give more of the id"))
        }
    }
}

pub(super) fn run_can_be_undone(table_state: &TableState, timeline: &Timeline) -> Result<()> {
    let summary = &timeline.target().summary;
    let own = timeline.batches_of(timeline.target);
    let id = &summary.run_id;
    let operation = &summary.operation;
    if operation == ERASE {
        let message = format!("run {id} has erased rows, and nothing is left to bring them back from");
        let help =
            "to load them again, delete the table's `_ingestia/erased` folder and run `apply --rebuild`";
        return Err(refusal(Code::NothingToRevert, message, help));
    }
    let is_rebuild = |&run: &usize| timeline.is_live(run) && timeline.operation(run) == REBUILD;
    if let Some(rebuild) = (0..timeline.target).find(is_rebuild) {
        let message = format!("run {} has rebuilt the table since run {id}", timeline.id(rebuild));
        return Err(refusal(Code::RebuiltSince, message, BY_REBUILD));
    }
    if timeline.is_rollback() && !timeline.is_last(timeline.target) {
        let message = format!(
            "a {operation} can be undone only while it is the last run, and others have followed {id}"
        );
        return Err(refusal(Code::NotTheLastRun, message, BY_REBUILD));
    }
    let is_out_of_sync = |diagnostic: &Diagnostic| {
        ingestia_pipeline::quarantine::is_out_of_step(diagnostic) || diagnostic.is(Code::DamagedRecord)
    };
    if let Some(recovery) = timeline.records[..=timeline.target]
        .iter()
        .find(|run| run.summary.diagnostics.iter().any(is_out_of_sync))
    {
        let message = format!(
            "before run {}, the table did not fit the record of what it had loaded",
            recovery.summary.run_id
        );
        return Err(refusal(Code::NothingToRevert, message, BY_REBUILD));
    }
    if !timeline.is_load(timeline.target) && !timeline.is_release(timeline.target) && operation != REVERT {
        let message = format!("run {id} loaded no file, and a revert does not change the table's definition");
        return Err(refusal(
            Code::NothingToRevert,
            message,
            "take the change back in the dictionary, and apply that",
        ));
    }
    if table_state
        .run_log
        .loaded_files
        .iter()
        .any(|batch| batch.anonymous && own.contains(batch.own_id().as_str()))
    {
        Err(no_control_columns())
    } else {
        Ok(())
    }
}

/// Refuses a revert that later runs depend on. `runs` are newest first, and `reason` describes what the newest did.
pub(super) fn later_runs(timeline: &Timeline, runs: impl Iterator<Item = usize>, reason: &str) -> Error {
    let ids: Vec<_> = runs.map(|run| timeline.id(run)).collect();
    let target = timeline.id(timeline.target);
    let newest = ids.first().unwrap_or(&"");
    let message = format!("run {target} cannot be undone by itself: since then, run {newest} has {reason}");
    refusal(Code::LaterRun, message, &revert_first(&ids))
}

/// Refuses an scd2 revert whose keys have changed since. `later` lists the runs that may have changed them, newest
/// first.
pub(super) fn history_changed(timeline: &Timeline, later: &[usize]) -> Error {
    let message = format!(
        "run {} cannot be undone by itself: some of its keys have been changed, deleted or repeated since, and \
         their history builds on its rows",
        timeline.id(timeline.target)
    );
    let ids: Vec<_> = later.iter().map(|&run| timeline.id(run)).collect();
    refusal(Code::LaterRun, message, &revert_first(&ids))
}

fn revert_first(ids: &[&str]) -> String {
    match ids {
        [] => BY_REBUILD.to_owned(),
        [only] => format!("revert run {only} first; or {BY_REBUILD}"),
        _ => format!("revert these runs first, in this order: {}; or {BY_REBUILD}", listed(ids)),
    }
}

/// Refuses a revert whose target built on an earlier `run`, which `revert` has undone since.
pub(super) fn reverted_before(timeline: &Timeline, run: usize, revert: usize) -> Error {
    let target = timeline.id(timeline.target);
    let earlier = timeline.id(run);
    let message =
        format!("undoing run {target} would bring back what run {earlier} did, which is reverted already");
    let mut help = BY_REBUILD.to_owned();
    if timeline.is_last(revert) {
        let revert = timeline.id(revert);
        help = format!("revert run {revert} first, then this run, and then run {earlier} again; or {help}");
    }
    refusal(Code::RevertedBefore, message, &help)
}

pub(super) fn dropped_rows_unknown(record: &RunRecord) -> Error {
    let message = format!(
        "the rows that run {} superseded or skipped are not known, and the next increment would load them",
        record.summary.run_id
    );
    refusal(
        Code::RowsUnknown,
        message,
        "correct the rows in the database, and run `apply --rebuild --migrate`",
    )
}

pub(super) fn migrated(record: &RunRecord, migration: &RunRecord) -> Error {
    let message = format!(
        "the rows that run {} replaced no longer fit the table: run {} changed its columns, key, partitions or write mode",
        record.summary.run_id, migration.summary.run_id
    );
    refusal(Code::MigratedSince, message, BY_REBUILD)
}

/// Fails if vacuum has deleted any of `files`, which are paths in the table's folder.
pub(super) async fn ensure_files(context: &RevertContext<'_>, files: &[String]) -> Result<()> {
    for file in files {
        if !context.load.table.store.has(&Path::from(file.as_str())).await? {
            return Err(vacuumed(context.timeline.target()));
        }
    }
    Ok(())
}

pub(super) fn vacuumed(record: &RunRecord) -> Error {
    let message = format!(
        "vacuum, erase or log clean-up has deleted the files that record what run {} changed",
        record.summary.run_id
    );
    Error::environment(Diagnostic::error(Code::Vacuumed, message).with_help(BY_REBUILD))
}

pub(super) fn closed_since(record: &RunRecord) -> Error {
    let message = format!(
        "the rows that run {} released cannot be distinguished from others of their source line, which a later run has closed",
        record.summary.run_id
    );
    refusal(
        Code::SettledSince,
        message,
        &format!("revert the later replay or discard first; or {BY_REBUILD}"),
    )
}

pub(super) fn would_break(what: &str) -> Error {
    let help = format!("revert the later run that is in the way first; or {BY_REBUILD}");
    Error::rejected(
        Diagnostic::error(Code::StoredRows, format!("the rows that would come back break {what}"))
            .with_help(help),
    )
}

/// Validates the table's enforced constraints against the table as it would be after the revert.
pub(super) fn check_constraints(
    table_state: &TableState,
    load: &LoadContext,
    reader: &SnapshotReader,
    staged: &StagedChanges,
    state: &RunState,
) -> Result<()> {
    let is_enforced = |check: &&Check| {
        let can_break = match check.test {
            Test::PrimaryKey { .. } => !load.table.plan.write_mode.upserts(),
            Test::Unique { .. } | Test::Constraint { .. } => true,
            _ => false,
        };
        let constraint = state.declared.constraints.get(&check.name).filter(|constraint| constraint.binds);
        can_break && check.severity != Severity::Warn && constraint.is_some()
    };
    let foreign = table_state.evolution.foreign.as_ref().map_err(Error::clone)?;
    let checks = load.table.plan.checks.iter().filter(is_enforced).chain(foreign).cloned().collect();
    let leaving: HashSet<_> = staged.remove.iter().collect();
    let staying =
        reader.files.iter().enumerate().filter(|(at, _)| !leaving.contains(at)).map(|(_, file)| file.clone());
    // Restored files come first. The later of two equal keys is reported, and that should be the conflicting stored
    // row.
    let files =
        staged.add.iter().map(|add| DataFile::staged(&load.table.store, add)).chain(staying).collect();
    let plan = Arc::new(Plan { write_mode: WriteMode::Append, ..Plan::clone(&load.table.plan) });
    let after = LoadContext {
        table: TableContext { plan, stored: Some(Arc::new(reader.over(files))), ..load.table.clone() },
        ..load.clone()
    };
    let (failed, _) = validate::run_backfill_checks(&after, &BackfillChecks { columns: Vec::new(), checks })?;
    match failed.iter().find_map(|rule| Some((rule, rule.samples.first()?))) {
        Some((rule, first)) => {
            let line = first.line.map_or_else(String::new, |line| format!(":{line}"));
            Err(would_break(&format!("`{}`: {} ({}{line})", rule.name, first.message, first.file)))
        }
        None => Ok(()),
    }
}
