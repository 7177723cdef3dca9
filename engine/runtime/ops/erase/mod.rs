//! `erase`: takes every trace of some rows out of a table, and out of all that derive from it or refer to it.
//!
//! The tables take their turns in the order of their references. A table's `journal` says which of its rows are
//! to go. In its turn, `search` and `quarantined` find them, `dependents` writes the journals of the tables that
//! follow, and only then `removal` commits. The table is loaded again if it aggregates, `purge` deletes its old
//! files, and its journal goes last. So after a crash the same command finds all that is left to do.

mod dependents;
mod derived;
mod folders;
mod journal;
mod last_rows;
mod purge;
mod quarantined;
mod readers;
mod receipt;
mod removal;
mod request;
mod search;
mod sources;

use std::collections::BTreeSet;
use std::sync::Arc;

use ingestia_common::config::Placement;
use ingestia_common::error::{Error, Result};
use ingestia_common::outcome::Outcome;
use ingestia_common::util::listed;
use ingestia_common::workers::off_runtime;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::Status;
use ingestia_core::plan::{OnChangedFile, WriteMode};
use ingestia_pipeline::erased;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::{Project, Table};
use ingestia_table::run_log::{Concealment, scrub};
use parking_lot::Mutex;

use self::dependents::depends_on;
use self::journal::{Journal, Role};
pub use self::receipt::Erasure;
use self::removal::{Removal, Removed};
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
    /// Columns, each with a value as text. A row must match in every column; one that is named twice takes either.
    pub matches: Vec<(String, String)>,
    /// Lists only the source files that stored rows name, and reads none to look for more.
    pub skips_sources: bool,
}

/// Erases the matching rows from a table and from all that the project derives from it or refers to it, and
/// remembers their values as keyed hashes, so that no load brings them back. It cannot be undone.
///
/// It gives one receipt for each table that it reached, and ends at the first that fails. With
/// [`Options::dry_run`] it gives the same receipts and changes nothing.
pub async fn erase(project: &Project, request: &EraseOptions, options: &Options) -> Result<Vec<Erasure>> {
    options.stop.check_start()?;
    let (project, request) = (project.clone(), request.clone());
    let options =
        Options { placement: Placement::Local, tasks: None, source: None, lineage: None, ..options.clone() };
    off_runtime(async move || {
        let (tables, warnings) = request::reached_tables(&project, &request.table)?;
        let session = options.session()?;
        let storage = &session.storage;
        let root = storage.place(&tables[0].location()?)?;
        let key = erased::key_of(&root).await?.unwrap_or_else(erased::HashKey::random);
        let matcher = request::matcher(tables[0].plan(), &request.matches, key)?;
        // What would stop it halfway is better found now.
        for table in &tables {
            check_shape(&TableState::open(table, storage).await?)?;
        }
        Journal::of([(Role::Own, matcher)]).write(&root).await?;
        let (eraser, mut receipts) =
            (Eraser { tables: tables.into(), session, options, request }, Vec::new());
        for table in eraser.tables.iter() {
            let mut receipt = Erasure::new(table, &eraser.options);
            match eraser.take_turn(table, &mut receipt).await {
                Ok(false) => continue,
                Ok(true) => {}
                Err(error) => receipt.stop(&error),
            }
            receipt
                .diagnostics
                .iter_mut()
                .for_each(|told| _ = told.table.get_or_insert_with(|| table.name()));
            let has_stopped = receipt.error.is_some();
            receipts.push(receipt);
            if has_stopped {
                break;
            }
        }
        receipts.iter_mut().take(1).for_each(|first| first.diagnostics.extend(warnings.clone()));
        Ok(receipts)
    })
    .await
}

fn check_shape(opened: &TableState) -> Result<()> {
    if opened.stored.is_some() {
        compaction::stored_layout(opened)?;
        opened.standing_state()?;
    }
    Ok(())
}

struct Eraser {
    /// The table that was named, and then all that depend on it, each after those that it reads.
    tables: Arc<[Table]>,
    session: Session,
    options: Options,
    request: EraseOptions,
}

impl Eraser {
    /// False if the table has nothing to do with these rows.
    async fn take_turn(&self, table: &Table, receipt: &mut Erasure) -> Result<bool> {
        let place = self.session.storage.place(&table.location()?)?;
        if Journal::read(&place).await?.0.is_empty() {
            return Ok(false);
        }
        let removed = Arc::new(Mutex::new(Removed::default()));
        let task = Removal { tables: self.tables.clone(), removed: removed.clone() };
        let outcome = run_with_retry(table, Ok(self.session.clone()), &self.options, task).await;
        let removed = std::mem::take(&mut *removed.lock());
        (receipt.erased_rows, receipt.quarantined_rows) = (outcome.rows.removed, removed.quarantined_rows);
        receipt.diagnostics.extend(succeeded(outcome)?);
        receipt.files_rewritten = removed.files_rewritten;
        let own = removed.journal.matchers(Role::Own);
        receipt.remembered = Vec::from_iter(BTreeSet::from_iter(own.map(|matcher| matcher.columns.clone())));
        if removed.journal.reloads {
            receipt.recomputed = self.reload(table).await?;
        }
        let purged = purge::purge(table, &removed, &self.session).await?;
        (receipt.files_deleted, receipt.first_readable_version) = (purged.files, purged.first_version);
        if let Some(damaged) = scrub(&place, &Concealment::All).await?.into_iter().next() {
            return Err(damaged);
        }
        let opened = TableState::open(table, &self.session.storage).await?;
        let reads_files = !self.request.skips_sources;
        let (files, warnings) = sources::holding(&opened, &removed, reads_files, &self.session)?;
        receipt.source_files = files;
        receipt.diagnostics.extend(warnings);
        receipt.diagnostics.extend(self.doubts(table, &removed, &receipt.source_files));
        for file in &removed.journal_files {
            place.delete(file).await?;
        }
        if receipt.erased_rows + receipt.quarantined_rows + receipt.files_deleted > 0 {
            receipt.status = Status::Applied;
        }
        Ok(true)
    }

    /// Where the person may remain, although every matching row is gone.
    fn doubts(&self, table: &Table, removed: &Removed, source_files: &[String]) -> Vec<Diagnostic> {
        let (name, plan) = (table.name(), table.plan());
        let key = listed(&Vec::from_iter(plan.key().iter().map(|&column| &plan.columns[column].name)));
        let by_key = if plan.key().is_empty() { "their id".to_owned() } else { key };
        let has_left = !removed.found.has_traces
            && !source_files.is_empty()
            && self.tables.iter().any(|other| depends_on(other, table));
        let doubts = [
            (
                removed.journal.keys_return,
                "has keys that also have rows upstream which did not match, and those stay",
            ),
            (has_left, "no longer has the rows, so other tables' rows are found only by the matched values"),
            (
                removed.quarantined.has_unknown_rows,
                "has closed quarantine rows that have lost the matched values",
            ),
        ];
        let warning = |(_, what)| {
            Diagnostic::warning(Code::MayRemain, format!("{name} {what}"))
                .with_help(format!("to be sure that the person is gone, erase by {by_key} too"))
        };
        doubts.into_iter().filter(|(applies, _)| *applies).map(warning).collect()
    }

    /// Brings a reader to what it would hold, had the rows never been there. False if no load can.
    async fn reload(&self, table: &Table) -> Result<bool> {
        let (opened, plan) = (TableState::open(table, &self.session.storage).await?, table.plan());
        let Some(state) = opened.run_log.state() else { return Ok(false) };
        let rebuild = state.upstream.is_some() && plan.source.table.is_some();
        // Each result of such a query was a delivery of its own, and another would be added to them.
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

/// Its warnings.
fn succeeded(outcome: Outcome) -> Result<Vec<Diagnostic>> {
    match outcome.error {
        Some(kind) => Err(Error::new(kind, outcome.diagnostics)),
        None => Ok(outcome.diagnostics),
    }
}
