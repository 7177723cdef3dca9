//! The erasure of one table, up to its commit: finds the rows, writes the journals of dependent tables, and removes the
//! rows.

use std::sync::Arc;

use ingestia_common::error::Result;
use ingestia_common::resources::ExecResources;
use ingestia_core::outcome::Outcome;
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
use super::folders::{Folders, files_with_matches};
use super::forgotten;
use super::journal::{Journal, Role, Target};
use super::last_rows::last_rows;
use super::quarantined::QuarantineMatches;
use super::search::{SearchResult, matching, staged_files};
use crate::compaction::{copy_rows, stored_layout};
use crate::transaction::{Operation, Preparation, PreparedCommit, Run};

/// The operation that removes the rows in a table's journal.
pub(super) struct Removal {
    /// All the tables that the erasure reaches.
    pub tables: Arc<[Table]>,
    /// See [`super::EraseOptions::cascades`].
    pub cascades: bool,
    pub removed: Arc<Mutex<RemovalState>>,
}

/// What the removal found and did, for the steps that follow its commit.
#[derive(Default)]
pub(super) struct RemovalState {
    pub journal: Journal,
    pub journal_files: Vec<Path>,
    pub targets: Vec<Target>,
    pub matches: SearchResult,
    /// Whether this table or one that it reads has forgotten rows, and other tables depend on it.
    pub has_forgotten: bool,
    pub quarantined: QuarantineMatches,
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
        table_state: &TableState,
        context: &RunContext,
        outcome: &mut Outcome,
    ) -> Result<Preparation> {
        let resources = &context.resources;
        let (mut journal_files, mut journal) = Journal::read(&table_state.store).await?;
        let known = journal.targets.len();
        self.resolve_references(table_state, &mut journal, resources).await?;
        let folders = Folders::list(table_state, resources).await?;
        let dependents = Dependents::of(&table_state.table, &self.tables);
        let (targets, matches, quarantined) =
            folders.search(&mut journal, &dependents, self.cascades).await?;
        // A joined row that named the person may have to be recomputed without them.
        let reloads = matches.rows > 0
            && table_state.plan().source.query.is_some()
            && journal.matchers(Role::Own).count() == 0;
        // The new targets are saved now, because the rows that they were derived from are about to be removed.
        if journal.targets.len() > known || (reloads && !journal.reloads) {
            journal.reloads |= reloads;
            Journal { reloads, ..Journal::of(journal.targets[known..].to_vec()) }
                .write(&table_state.store)
                .await?;
            let (files, all) = Journal::read(&table_state.store).await?;
            // A concurrent erasure may have added its own targets.
            if all.targets.len() != journal.targets.len() {
                return Ok(Preparation::Conflict);
            }
            journal_files = files;
        }
        for matcher in journal.remembered() {
            erased::remember(&table_state.store, matcher).await?;
        }
        let has_forgotten = journal.is_new
            && !dependents.is_empty()
            && (journal.follows_forgotten || forgotten::has_forgotten(table_state).await?);
        let mut removed = RemovalState {
            journal,
            journal_files,
            targets,
            matches,
            has_forgotten,
            quarantined,
            ..RemovalState::default()
        };
        dependents.write_journals(table_state, &removed, resources, &run.session.config).await?;

        // The quarantine is committed first. A concurrent replay that would restore its rows must commit to the table,
        // so either that replay or this attempt conflicts.
        removed.quarantined_rows = self.removed.lock().quarantined_rows;
        let prepared = match folders.remove_quarantined(&mut removed).await {
            Ok(CommitResult::Conflict) => Ok(Preparation::Conflict),
            Ok(CommitResult::Committed(_)) => {
                remove_rows(run, table_state, context, &mut removed, outcome).await
            }
            Err(error) => Err(error),
        };
        *self.removed.lock() = removed;
        prepared
    }
}

impl Removal {
    /// Turns `Reference` targets into `Own` targets. A value that the parent table still has did not belong only to the
    /// erased rows, so the rows that reference it stay.
    async fn resolve_references(
        &self,
        table_state: &TableState,
        journal: &mut Journal,
        resources: &ExecResources,
    ) -> Result<()> {
        for (role, mut matcher) in journal.targets.clone() {
            let Role::Reference { table, columns } = role else { continue };
            let Some(parent) = self.tables.iter().find(|known| known.plan().table == table) else { continue };
            let parent = TableState::open(parent, &table_state.storage).await?;
            let Some(bound) = Matcher { columns, ..matcher.clone() }.bind(parent.plan(), &Renames::default())
            else {
                continue;
            };
            let remaining = last_rows(&parent, &[], &bound, &[], resources)?;
            matcher.hashes.retain(|hash| !remaining.contains_key(hash));
            journal.targets.extend((!matcher.hashes.is_empty()).then_some((Role::Own, matcher)));
        }
        Ok(())
    }
}

/// Prepares a commit even if no row is removed, so that a load which began before the values were remembered conflicts
/// and retries.
async fn remove_rows(
    run: &Run,
    table_state: &TableState,
    context: &RunContext,
    removed: &mut RemovalState,
    outcome: &mut Outcome,
) -> Result<Preparation> {
    let Some(reader) = table_state.stored.as_deref() else {
        return create_empty(table_state).await;
    };
    let mut remove = files_with_matches(reader, |path| removed.matches.files.get(path));
    if removed.journal.reloads {
        // A marked row may be an old aggregate of the erased rows, and no search can show that.
        remove
            .extend((0..reader.files.len()).filter(|&file| reader.files[file].add.deletion_vector.is_some()));
        remove.sort_unstable();
        remove.dedup();
    }
    let sink = Sink::new(
        context.resources.clone(),
        context.staging.clone(),
        table_state.store.clone(),
        stored_layout(table_state)?,
        &table_state.repair_context().metadata,
    );
    let bounds = || removed.targets.iter().map(|target| &target.bound);
    let (add, rows) =
        copy_rows(reader, &remove, &sink, |rows| matching(bounds(), &rows.columns).map(Some)).await?;
    (outcome.rows.removed, removed.files_rewritten) = (rows, remove.len() as u64);
    let mut state = RunState { suspect_runs: (rows > 0).then(Vec::new), ..table_state.repair_state()? };
    if !removed.journal.reloads {
        state.loaded_files =
            source::after_erasure(table_state, &removed.journal.upstream_rows, &run.session.config).await?;
    }
    let is_run = !remove.is_empty()
        || removed.matches.has_any_match
        || removed.journal.matchers(Role::Own).next().is_some();
    let staged = StagedChanges { add, remove, ..StagedChanges::default() };
    Ok(PreparedCommit {
        operation: (!is_run).then_some(NOTE),
        ..PreparedCommit::for_repair(table_state, staged, state)
    }
    .into())
}

/// Creates a table whose first load has staged files. A running load then conflicts, and the files of a crashed one
/// become old files of the table, which are searched like any other.
async fn create_empty(table_state: &TableState) -> Result<Preparation> {
    if staged_files(&table_state.store).await?.is_empty()
        && staged_files(&table_state.quarantine).await?.is_empty()
    {
        return Ok(Preparation::Nothing);
    }
    table_state.check_exposures()?;
    Ok(PreparedCommit {
        table: table_state.context(),
        staged: StagedChanges::default(),
        state: RunState::empty(table_state.evolution.declared.clone()),
        replaces_metadata: true,
        operation: Some(ERASE),
    }
    .into())
}
