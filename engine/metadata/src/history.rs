//! Reads a table's past runs from its run log.

use std::cell::Cell;
use std::collections::HashSet;

use ingestia_common::error::{Error, Result};
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Outcome;
use ingestia_core::words::listed;
use ingestia_project::project::{Table, marks_in_lake};
use ingestia_table::delta::{Snapshot, Storage};
use ingestia_table::run_log::{self, Concealment, Renames, RunRecord, RunSummary};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};

/// Returns the table's committed and rejected runs, oldest first.
pub async fn history(table: &Table) -> Result<Vec<Run>> {
    latest(table, usize::MAX, |_| true).await
}

/// Rebuilds the outcome of a past run from its run record: the latest run, or the one whose id starts with `run_id`.
pub async fn past_outcome(table: &Table, run_id: Option<&str>) -> Result<Option<Outcome>> {
    const CANDIDATES: usize = 5;
    let prefix = run_id.unwrap_or_default().trim().to_lowercase();
    let is_unique = run_id.is_none_or(|id| id.len() == uuid::fmt::Hyphenated::LENGTH);
    let limit = if is_unique { 1 } else { CANDIDATES };
    let mut runs = latest(table, limit, move |id| id.starts_with(&prefix)).await?;
    if runs.len() > 1 {
        let ids: Vec<_> = runs.iter().map(|run| &run.summary.run_id).collect();
        let message = format!("several runs have an id with this prefix, such as {}", listed(&ids));
        return Err(Error::usage(
            Diagnostic::error(Code::AmbiguousRun, message).with_help("give more of the id"),
        ));
    }
    Ok(runs.pop().map(|Run { summary: mut run, .. }| {
        run.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(table.name()));
        let mut outcome = Outcome::new(table.name(), false);
        outcome.run_id = Some(run.run_id);
        outcome.status = run.status;
        outcome.version = run.version;
        outcome.rows = run.rows;
        outcome.rules = run.rules;
        outcome.files = run.files;
        outcome.changes = run.changes;
        outcome.reverted = run.reverted;
        outcome.diagnostics = run.diagnostics;
        outcome
    }))
}

/// Returns the last `limit` runs whose id passes `id_filter`, oldest first. The run log is read back only as far as
/// needed.
pub async fn latest(
    table: &Table,
    limit: usize,
    id_filter: impl Fn(&str) -> bool + Send + 'static,
) -> Result<Vec<Run>> {
    let store = Storage::real().table_store(&table.location()?)?;
    let table = table.clone();
    off_runtime(async move || {
        let snapshot = Snapshot::open(&store).await?;
        let mut records = Vec::new();
        if let Some(snapshot) = &snapshot {
            let found = Cell::new(0);
            let chain = run_log::chain(snapshot, |record| {
                found.set(
                    found.get()
                        + usize::from(
                            record.summary.operation != run_log::NOTE && id_filter(&record.summary.run_id),
                        ),
                );
                found.get() >= limit
            });
            records = chain.await?;
        }
        // Older records still hold the values of a column that became sensitive after the last run. A failure to open
        // another table is ignored, as it should not hide this table's runs.
        let marks = marks_in_lake(&table, snapshot.as_ref(), &Storage::real()).await.unwrap_or_default();
        let table = table.inheriting(&marks);
        let concealment = Concealment::of(table.plan(), &Renames::of(&records));
        records.iter_mut().for_each(|record| _ = concealment.apply(&mut record.summary));
        let mut runs = committed_runs(records);
        runs.retain(|run| id_filter(&run.summary.run_id));
        let mut rejected = run_log::rejected_ids(&store).await?;
        rejected.retain(|id| id_filter(id));
        // Insert each rejected run by start time. Committed runs stay in commit order, which can differ from start
        // order when runs race.
        for id in &rejected[rejected.len().saturating_sub(limit)..] {
            let mut summary = run_log::rejection(&store, id).await?;
            concealment.apply(&mut summary);
            let rejected = Run { summary, undone: false };
            let after = runs.iter().rposition(|run| run.summary.started <= rejected.summary.started);
            runs.insert(after.map_or(0, |at| at + 1), rejected);
        }
        runs.drain(..runs.len().saturating_sub(limit));
        Ok(runs)
    })
    .await
}

/// Converts run records to runs, oldest first. A revert that was itself reverted undoes nothing.
fn committed_runs(newest_first: Vec<RunRecord>) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut undone = HashSet::new();
    for RunRecord { summary, state, .. } in
        newest_first.into_iter().filter(|record| record.summary.operation != run_log::NOTE)
    {
        let is_undone = undone.contains(&summary.run_id);
        undone.extend(state.undone.into_iter().filter(|_| !is_undone));
        runs.push(Run { summary, undone: is_undone });
    }
    runs.reverse();
    runs
}

/// A past run of a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// What the run did, as its record has it.
    #[serde(flatten, serialize_with = "documented_fields")]
    pub summary: RunSummary,
    /// Whether a later run has reverted it.
    pub undone: bool,
}

/// Serializes a summary without the fields that only later runs need.
fn documented_fields<S: Serializer>(summary: &RunSummary, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::to_value(summary).map_err(S::Error::custom)?;
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|name, _| !["clock", "fingerprint"].contains(&name.as_str()));
    }
    fields.serialize(serializer)
}
