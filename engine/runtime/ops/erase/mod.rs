//! `erase`: removes every trace of some rows from a table, and from all tables that derive from it or reference it.
//!
//! The tables are processed in dependency order. A table's `journal` lists the rows to erase from it. For each table,
//! `search` and `quarantined` find the rows, `dependents` writes the journals of the dependent tables, and only then
//! `removal` commits. A table that aggregates is then reloaded, `purge` deletes the old files, and the journal is
//! deleted last. So after a crash, the same command finds all the remaining work.

mod dependents;
mod derived;
mod folders;
mod identifiers;
mod journal;
mod last_rows;
mod purge;
mod quarantined;
mod readers;
mod receipt;
mod removal;
mod request;
mod search;
mod self_references;
mod sources;

use std::collections::BTreeSet;
use std::sync::Arc;

use ingestia_common::config::Placement;
use ingestia_common::error::{Error, Result};
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::{Outcome, Status};
use ingestia_core::plan::{OnChangedFile, WriteMode};
use ingestia_core::words::listed;
use ingestia_pipeline::erased;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::{Project, Table};
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{Concealment, scrub};
use parking_lot::Mutex;

use self::dependents::depends_on;
use self::journal::{Journal, Role};
pub use self::receipt::Erasure;
use self::removal::{Removal, RemovalState};
use self::self_references::SelfReference;
use crate::compaction;
use crate::ops::apply;
use crate::options::Options;
use crate::transaction::run_with_retry;

/// Which rows to erase. Start from `EraseOptions::default()` and set the fields that you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct EraseOptions {
    /// The table, as `catalog.schema.name`, `schema.name` or `name`.
    pub table: String,
    /// Pairs of a column and a value as text. A row must match in every column. A column that is named twice matches
    /// either value.
    pub matches: Vec<(String, String)>,
    /// List only the source files that stored rows name, and do not search the other source files.
    pub skips_sources: bool,
    /// Also erase the current rows that refer to an erased row of their own table, at any depth. Without this, such rows
    /// refuse the erasure.
    pub cascades: bool,
}

/// Erases the matching rows from a table, and from all the project's tables that derive from it or reference it. Their
/// values are remembered as keyed hashes, so that no load brings them back. This cannot be undone.
///
/// Returns one receipt for each table that was reached, and stops at the first table that fails. With
/// [`Options::dry_run`] it returns the same receipts and changes nothing.
///
/// # Errors
///
/// Fails before erasing anything if the table, a column or a value is invalid, or if an affected table cannot be opened
/// or has unapplied changes, or if rows of a table refer to its erased rows and [`EraseOptions::cascades`] is not set. A
/// later failure is reported in [`Erasure::error`].
pub async fn erase(project: &Project, request: &EraseOptions, options: &Options) -> Result<Vec<Erasure>> {
    options.stop.check_start()?;
    let project = project.clone();
    let request = request.clone();
    let options =
        Options { placement: Placement::Local, tasks: None, source: None, lineage: None, ..options.clone() };
    off_runtime(async move || {
        let (tables, warnings) = request::reached_tables(&project, &request.table)?;
        let tables: Arc<[Table]> = tables.into();
        // A trial finds the rows that would refuse the erasure halfway, before anything is written.
        if !request.cascades
            && !options.dry_run
            && tables.iter().any(|table| !SelfReference::all(table.plan()).is_empty())
        {
            let trial = Eraser::new(&tables, &request, Options { dry_run: true, ..options.clone() })?;
            let diagnostics = trial.run().await?.into_iter().flat_map(|receipt| receipt.diagnostics);
            if let Some(refusal) =
                diagnostics.into_iter().find(|found| found.is_any(&[Code::StillReferenced]))
            {
                return Err(Error::usage(refusal));
            }
        }
        let mut receipts = Eraser::new(&tables, &request, options)?.run().await?;
        receipts.iter_mut().take(1).for_each(|first| first.diagnostics.extend(warnings.clone()));
        Ok(receipts)
    })
    .await
}

fn check_shape(table_state: &TableState) -> Result<()> {
    if table_state.stored.is_some() {
        compaction::stored_layout(table_state)?;
        table_state.repair_state()?;
    }
    Ok(())
}

struct Eraser {
    /// The named table, followed by all its dependent tables in dependency order.
    tables: Arc<[Table]>,
    session: Session,
    options: Options,
    request: EraseOptions,
}

impl Eraser {
    fn new(tables: &Arc<[Table]>, request: &EraseOptions, options: Options) -> Result<Self> {
        Ok(Self { tables: tables.clone(), session: options.session()?, options, request: request.clone() })
    }

    /// Writes the first journal, and works through the tables until one fails.
    async fn run(&self) -> Result<Vec<Erasure>> {
        let storage = &self.session.storage;
        let root = storage.table_store(&self.tables[0].location()?)?;
        let key = erased::key_of(&root).await?.unwrap_or_else(erased::HashKey::random);
        let journal = request::journal(self.tables[0].plan(), &self.request.matches, key)?;
        // Finds the problems that would stop the erasure halfway, before anything is written.
        for table in self.tables.iter() {
            check_shape(&TableState::open(table, storage).await?)?;
        }
        journal.write(&root).await?;
        let mut receipts = Vec::new();
        for table in self.tables.iter() {
            let mut receipt = Erasure::new(table, &self.options);
            match self.erase_table(table, &mut receipt).await {
                Ok(false) => continue,
                Ok(true) => {}
                Err(error) => receipt.stop(&error),
            }
            for diagnostic in &mut receipt.diagnostics {
                diagnostic.table.get_or_insert_with(|| table.name());
            }
            let has_stopped = receipt.error.is_some();
            receipts.push(receipt);
            if has_stopped {
                break;
            }
        }
        Ok(receipts)
    }

    /// Erases the rows in one table's journal. Returns false if the table has no journal, and so is not affected.
    async fn erase_table(&self, table: &Table, receipt: &mut Erasure) -> Result<bool> {
        let store = self.session.storage.table_store(&table.location()?)?;
        if Journal::read(&store).await?.0.is_empty() {
            return Ok(false);
        }
        let (outcome, removed) = self.remove(table).await;
        (receipt.erased_rows, receipt.quarantined_rows) = (outcome.rows.removed, removed.quarantined_rows);
        receipt.diagnostics.extend(succeeded(outcome)?);
        receipt.files_rewritten = removed.files_rewritten;
        let own = removed.journal.remembered();
        receipt.remembered = Vec::from_iter(BTreeSet::from_iter(own.map(|matcher| matcher.columns.clone())));
        if removed.journal.reloads {
            receipt.recomputed = self.reload(table).await?;
            // The reload may have only marked the rows that it replaced.
            if let Some(stored) = Snapshot::open(&store).await?
                && stored.files()?.iter().any(|file| file.add.deletion_vector.is_some())
            {
                let (outcome, rewritten) = self.remove(table).await;
                receipt.diagnostics.extend(succeeded(outcome)?);
                receipt.files_rewritten += rewritten.files_rewritten;
            }
        }
        let purged = purge::purge(table, &removed, &self.session).await?;
        (receipt.files_deleted, receipt.first_readable_version) = (purged.files, purged.first_version);
        if let Some(damaged) = scrub(&store, &Concealment::All).await?.into_iter().next() {
            return Err(damaged);
        }
        let table_state = TableState::open(table, &self.session.storage).await?;
        let reads_files = !self.request.skips_sources;
        let (files, warnings) =
            sources::files_with_matches(&table_state, &removed, reads_files, &self.session)?;
        receipt.source_files = files;
        receipt.diagnostics.extend(warnings);
        receipt.diagnostics.extend(self.remaining_data_warnings(
            table,
            &removed,
            table_state.stored.is_some(),
        ));
        for file in &removed.journal_files {
            store.delete(file).await?;
        }
        if receipt.erased_rows + receipt.quarantined_rows + receipt.files_deleted > 0 {
            receipt.status = Status::Applied;
        }
        Ok(true)
    }

    async fn remove(&self, table: &Table) -> (Outcome, RemovalState) {
        let removed = Arc::new(Mutex::new(RemovalState::default()));
        let removal = Removal {
            tables: self.tables.clone(),
            cascades: self.request.cascades,
            removed: removed.clone(),
        };
        let outcome = run_with_retry(table, Ok(self.session.clone()), &self.options, removal).await;
        (outcome, std::mem::take(&mut *removed.lock()))
    }

    /// Returns warnings for the cases in which the person's data may remain, although every matching row is gone.
    fn remaining_data_warnings(
        &self,
        table: &Table,
        removed: &RemovalState,
        is_stored: bool,
    ) -> Vec<Diagnostic> {
        let name = table.name();
        let plan = table.plan();
        let key = listed(&Vec::from_iter(plan.key().iter().map(|&column| &plan.columns[column].name)));
        let by_key = if plan.key().is_empty() { "their id".to_owned() } else { key };
        let loses_rows =
            plan.write_mode != WriteMode::Append || plan.source.on_changed_file == OnChangedFile::Replace;
        let has_left = !removed.matches.has_any_match
            && loses_rows
            && is_stored
            && removed.journal.matchers(Role::Own).next().is_some()
            && self.tables.iter().any(|other| depends_on(other, table));
        let remaining_data_warnings = [
            (
                removed.journal.keys_return,
                "has keys that also have rows upstream which did not match, and those stay",
            ),
            (
                has_left,
                "has no such row. If it once had, other tables' rows are found only by the matched values",
            ),
            (
                removed.quarantined.has_unknown_rows,
                "has closed quarantine rows that have lost the matched values",
            ),
        ];
        let warning = |(_, what)| {
            Diagnostic::warning(Code::MayRemain, format!("{name} {what}"))
                .with_help(format!("to be sure that the person is gone, erase by {by_key} too"))
        };
        remaining_data_warnings.into_iter().filter(|(applies, _)| *applies).map(warning).collect()
    }

    /// Reloads a downstream table, as if the erased rows had never existed. Returns false if no load can do so.
    async fn reload(&self, table: &Table) -> Result<bool> {
        let table_state = TableState::open(table, &self.session.storage).await?;
        let plan = table.plan();
        let Some(state) = table_state.run_log.state() else { return Ok(false) };
        let rebuild = state.upstream.is_some() && plan.source.table.is_some();
        // Each result of such a query was appended as a separate load, so a reload would only append another.
        if !rebuild
            && plan.write_mode == WriteMode::Append
            && plan.source.on_changed_file != OnChangedFile::Replace
        {
            return Ok(false);
        }
        let options = Options { rebuild, ..self.options.clone() };
        succeeded(apply::run(table, Ok(self.session.clone()), None, &options).await).map(|_| true)
    }
}

/// Returns the warnings of a successful run, or the error of a failed one.
fn succeeded(outcome: Outcome) -> Result<Vec<Diagnostic>> {
    match outcome.error {
        Some(kind) => Err(Error::new(kind, outcome.diagnostics)),
        None => Ok(outcome.diagnostics),
    }
}
