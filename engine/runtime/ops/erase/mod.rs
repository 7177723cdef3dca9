//! `erase`: removes every trace of some rows from a table, and from all tables that derive from it or reference it.
//!
//! The tables are processed in dependency order. A table's `journal` lists the rows to erase from it. For each table,
//! `search` and `quarantined` find the rows, `dependents` writes the journals of the dependent tables, and only then
//! `removal` commits. A table that aggregates is then reloaded, `purge` deletes the old files, and the journal is
//! deleted last. So after a crash, the same command finds all the remaining work.

mod dependents;
mod derived;
mod folders;
mod forgotten;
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
mod warnings;

use std::collections::BTreeSet;
use std::sync::Arc;

use ingestia_common::config::Placement;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic, Level};
use ingestia_core::outcome::{Outcome, Status};
use ingestia_pipeline::erased;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::{Project, Table};
use ingestia_table::delta::Snapshot;
use ingestia_table::run_log::{Concealment, scrub};
use parking_lot::Mutex;

use self::journal::Journal;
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
    /// Go on although a downstream table keeps earlier values that nothing links to the matched ones any more.
    /// Without this, such a table refuses the erasure.
    pub keeps_unlinked: bool,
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
/// or has unapplied changes, or if it needs [`EraseOptions::cascades`] or [`EraseOptions::keeps_unlinked`]. A later
/// failure is reported in [`Erasure::error`].
pub async fn erase(project: &Project, request: &EraseOptions, options: &Options) -> Result<Vec<Erasure>> {
    options.stop.check_start()?;
    let project = project.clone();
    let request = request.clone();
    let options =
        Options { placement: Placement::Local, tasks: None, source: None, lineage: None, ..options.clone() };
    off_runtime(async move || {
        let (tables, warnings) = request::reached_tables(&project, &request.table)?;
        let tables: Arc<[Table]> = tables.into();
        let eraser = Eraser::new(&tables, &request, options)?;
        let journal = eraser.first_journal().await?;
        eraser.check_refusals(&journal).await?;
        let mut receipts = eraser.run(&journal).await?;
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

    /// Returns the journal of the named table.
    async fn first_journal(&self) -> Result<Journal> {
        let root = self.session.storage.table_store(&self.tables[0].location()?)?;
        let key = erased::key_of(&root).await?.unwrap_or_else(erased::HashKey::random);
        let journal = request::journal(self.tables[0].plan(), &self.request.matches, key)?;
        Ok(Journal { is_new: !erased::is_remembered(&root, &journal.targets[0].1).await?, ..journal })
    }

    /// Finds what would stop the erasure halfway, or needs the user's decision, before anything is written.
    async fn check_refusals(&self, journal: &Journal) -> Result<()> {
        let plans = || self.tables.iter().map(Table::plan);
        let may_be_unlinked = journal.is_new
            && !self.request.keeps_unlinked
            && plans().skip(1).any(|plan| forgotten::keeps_history(plan));
        let mut refusals = Vec::new();
        for table in self.tables.iter() {
            let table_state = TableState::open(table, &self.session.storage).await?;
            check_shape(&table_state)?;
            if may_be_unlinked && refusals.is_empty() && forgotten::has_forgotten(&table_state).await? {
                refusals.push(Code::UnlinkedHistory);
            }
        }
        if !self.request.cascades
            && !self.options.dry_run
            && plans().any(|plan| !SelfReference::all(plan).is_empty())
        {
            refusals.push(Code::StillReferenced);
        }
        if refusals.is_empty() {
            return Ok(());
        }
        let request = EraseOptions { skips_sources: true, ..self.request.clone() };
        let trial = Self::new(&self.tables, &request, Options { dry_run: true, ..self.options.clone() })?;
        let mut found =
            Vec::from_iter(trial.run(journal).await?.into_iter().flat_map(|receipt| receipt.diagnostics));
        found.retain(|diagnostic| diagnostic.is_any(&refusals));
        for refusal in found.iter_mut().filter(|refusal| refusal.is_any(&[Code::UnlinkedHistory])) {
            refusal.level = Level::Error;
            refusal.help.iter_mut().for_each(|help| help.push_str("; then run this with `--keep-unlinked`"));
        }
        if found.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Usage, found)) }
    }

    /// Writes the first journal, and works through the tables until one fails.
    async fn run(&self, journal: &Journal) -> Result<Vec<Erasure>> {
        journal.write(&self.session.storage.table_store(&self.tables[0].location()?)?).await?;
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
        receipt.diagnostics.extend(warnings::of(table.plan(), &removed));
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

    /// Reloads a downstream table, as if the erased rows had never existed. Returns false if no load can do so.
    async fn reload(&self, table: &Table) -> Result<bool> {
        let table_state = TableState::open(table, &self.session.storage).await?;
        let plan = table.plan();
        let Some(state) = table_state.run_log.state() else { return Ok(false) };
        let rebuild = state.upstream.is_some() && plan.source.table.is_some();
        // Each result of such a query was appended as a separate load, so a reload would only append another.
        if !rebuild && forgotten::only_appends(plan) {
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
