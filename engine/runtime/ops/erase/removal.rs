//! One table's turn up to its commit: finds the rows, tells the tables that follow, and takes the rows out.

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_common::outcome::Outcome;
use ingestia_common::resources::ExecResources;
use ingestia_common::util;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::Test;
use ingestia_pipeline::context::RunContext;
use ingestia_pipeline::erased::{self, Matcher};
use ingestia_pipeline::exec::StagedChanges;
use ingestia_pipeline::source;
use ingestia_pipeline::table_state::TableState;
use ingestia_project::project::Table;
use ingestia_table::delta::CommitResult;
use ingestia_table::run_log::{ERASE, NOTE, Renames, RunState};
use ingestia_table::writer::Sink;
use object_store::path::Path;
use parking_lot::Mutex;

use super::dependents::Dependents;
use super::folders::{Folders, holding};
use super::journal::{Journal, Role, Target};
use super::last_rows::last_rows;
use super::quarantined::Quarantined;
use super::search::{Found, matching};
use crate::compaction::{copy_rows, stored_layout};
use crate::transaction::{Operation, Preparation, PreparedCommit, Run};

pub(super) struct Removal {
    /// All that the erasure reaches.
    pub tables: Arc<[Table]>,
    pub removed: Arc<Mutex<Removed>>,
}

/// What the rest of the table's turn needs.
#[derive(Default)]
pub(super) struct Removed {
    pub journal: Journal,
    pub journal_files: Vec<Path>,
    pub targets: Vec<Target>,
    pub found: Found,
    pub quarantined: Quarantined,
    pub quarantined_rows: u64,
    pub files_rewritten: u64,
}

impl Operation for Removal {
    fn operation(&self) -> Option<&'static str> {
        Some(ERASE)
    }

    async fn prepare(
        &self,
        run: &Run,
        opened: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let resources = &context.resources;
        let (mut journal_files, mut journal) = Journal::read(&opened.place).await?;
        let known = journal.targets.len();
        self.resolve_references(opened, &mut journal, resources).await?;
        let (folders, dependents) =
            (Folders::list(opened, resources).await?, Dependents::of(&opened.table, &self.tables));
        let (targets, found, quarantined) = folders.search(&mut journal, &dependents).await?;
        // A joined row that named the person may have to come back without them.
        let reloads = found.rows > 0
            && opened.plan().source.query.is_some()
            && journal.matchers(Role::Own).count() == 0;
        // The rows that told these are about to go.
        if journal.targets.len() > known || (reloads && !journal.reloads) {
            journal.reloads |= reloads;
            Journal { reloads, ..Journal::of(journal.targets[known..].to_vec()) }
                .write(&opened.place)
                .await?;
            let (files, all) = Journal::read(&opened.place).await?;
            // Another erasure may have added its own meanwhile.
            if all.targets.len() != journal.targets.len() {
                return Ok(Preparation::Conflict);
            }
            journal_files = files;
        }
        for matcher in journal.matchers(Role::Own) {
            erased::remember(&opened.place, matcher).await?;
        }
        let mut removed =
            Removed { journal, journal_files, targets, found, quarantined, ..Removed::default() };
        dependents.tell(opened, &removed, resources, &run.session.config).await?;
        outcome.diagnostics.extend(own_references(opened, &removed));

        // The quarantine comes first. A replay that would put its rows back has to commit to the table, and either
        // it loses that commit or this attempt does.
        removed.quarantined_rows = self.removed.lock().quarantined_rows;
        let prepared = match folders.remove_quarantined(&mut removed).await {
            Ok(CommitResult::Conflict) => Ok(Preparation::Conflict),
            Ok(CommitResult::Committed(_)) => remove_rows(run, opened, context, &mut removed, outcome).await,
            Err(error) => Err(error),
        };
        *self.removed.lock() = removed;
        prepared
    }
}

impl Removal {
    /// A value that the parent table still has was not the erased rows' alone, so what refers to it stays.
    async fn resolve_references(
        &self,
        opened: &TableState,
        journal: &mut Journal,
        resources: &ExecResources,
    ) -> Result<()> {
        for (role, mut matcher) in journal.targets.clone() {
            let Role::Reference { table, columns } = role else { continue };
            let Some(parent) = self.tables.iter().find(|known| known.plan().table == table) else { continue };
            let parent = TableState::open(parent, &opened.storage).await?;
            let Some(bound) = Matcher { columns, ..matcher.clone() }.bind(parent.plan(), &Renames::default())
            else {
                continue;
            };
            let held = last_rows(&parent, &[], &bound, &[], resources)?;
            matcher.hashes.retain(|hash| !held.contains_key(hash));
            journal.targets.extend((!matcher.hashes.is_empty()).then_some((Role::Own, matcher)));
        }
        Ok(())
    }
}

/// It commits even if no row goes, so that a load which began before the values were remembered starts again.
async fn remove_rows(
    run: &Run,
    opened: &TableState,
    context: &RunContext,
    removed: &mut Removed,
    outcome: &mut Outcome,
) -> Result<Preparation> {
    let Some(view) = opened.stored.as_deref() else { return Ok(Preparation::Nothing) };
    let remove = holding(view, |path| removed.found.files.get(path));
    let sink = Sink::new(
        context.resources.clone(),
        context.staging.clone(),
        opened.place.clone(),
        stored_layout(opened)?,
        &opened.standing_context().definition,
    );
    let bounds = || removed.targets.iter().map(|target| &target.bound);
    let (add, rows) =
        copy_rows(view, &remove, &sink, |rows| matching(bounds(), &rows.columns).map(Some)).await?;
    (outcome.rows.removed, removed.files_rewritten) = (rows, remove.len() as u64);
    let mut state = RunState { mended: (rows > 0).then(Vec::new), ..opened.standing_state()? };
    if !removed.journal.reloads {
        state.batches =
            source::after_erasure(opened, &removed.journal.upstream_rows, &run.session.config).await?;
    }
    let is_run = removed.found.has_traces || removed.journal.matchers(Role::Own).next().is_some();
    let staged = StagedChanges { add, remove, ..StagedChanges::default() };
    Ok(PreparedCommit {
        operation: (!is_run).then_some(NOTE),
        ..PreparedCommit::of_repair(opened, staged, state)
    }
    .into())
}

/// A row that refers to its own table is another person's, as an employee's is who reports to the erased one.
fn own_references(opened: &TableState, removed: &Removed) -> Option<Diagnostic> {
    let plan = opened.plan();
    let columns = plan.checks.iter().find_map(|check| match &check.test {
        Test::ForeignKey { columns, table, .. } if *table == plan.table && removed.found.rows > 0 => {
            Some(columns)
        }
        _ => None,
    })?;
    let names = util::listed(&Vec::from_iter(columns.iter().map(|&column| &plan.columns[column].name)));
    let message = format!("the rows of {} that refer to the erased ones by {names} stay", plan.table);
    Some(
        Diagnostic::warning(Code::ReferencesStay, message)
            .with_help(format!("to erase them too, match {names}")),
    )
}
