//! Takes the first steps of a real run, without reading a row, to find out what the run would do.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use ingestia_common::config::ExecConfig;
use ingestia_common::error::{Error, ErrorKind, Result};
use ingestia_common::resources::ExecResources;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::plan::{TableRef, Test};
use ingestia_pipeline::context::{Input, LoadContext, Novelty, RunContext, TableContext};
use ingestia_pipeline::exec::Pipeline;
use ingestia_pipeline::selection;
use ingestia_pipeline::session::Session;
use ingestia_pipeline::source::source_of;
use ingestia_pipeline::table_state::TableState;
use ingestia_pipeline::validate::ValidationState;
use ingestia_project::project::Table;
use ingestia_storage::location::Location;
use ingestia_table::delta::{Snapshot, Storage};
use ingestia_table::run_log::{LoadOrder, RunLog};

use super::flow::{Effect, Upstream};
use super::preview::{InheritedMark, PendingFile, Preview};
use crate::options::Options;
use crate::saved_plan::Action;

/// A run, up to the point where it would read its first row.
pub struct PlannedRun {
    pub table_state: TableState,
    pub resources: Arc<ExecResources>,
    /// The parent tables of foreign keys, where they exist.
    pub parents: BTreeMap<TableRef, Snapshot>,
    pub inputs: Vec<Input>,
    /// The ids of the loaded files whose stored rows would be replaced.
    pub replaced: Vec<String>,
    /// The errors that would stop the run, as warnings.
    pub obstacles: Vec<Diagnostic>,
    pub preview: Preview,
}

impl PlannedRun {
    /// Opens the table and its parents, and selects the pending inputs.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be opened, or if the call is cancelled. Problems with the source or a parent go into
    /// `obstacles` instead.
    pub async fn of(table: &Table, options: &Options, upstream: &Upstream) -> Result<Self> {
        let session = options.reading_session()?;
        let storage = &session.storage;
        let resources = session.resources()?;
        let table_state = if options.rebuild {
            TableState::to_rebuild(table, storage).await?
        } else {
            TableState::open(table, storage).await?
        };
        let preview = of_stored(&table_state);
        let obstacles = table_state.evolution.foreign.as_ref().err().map(Error::warnings).unwrap_or_default();
        let mut planned_run = Self {
            table_state,
            resources,
            parents: BTreeMap::new(),
            inputs: Vec::new(),
            replaced: Vec::new(),
            obstacles,
            preview,
        };
        planned_run.open_parents(upstream).await;
        let source = &table.plan().source;
        let is_awaited =
            options.source.is_none() && source.tables().any(|table| upstream.is_unsettled(table));
        if let Err(error) = planned_run.choose_inputs(&session.config, upstream).await
            && !is_awaited
        {
            planned_run.obstacles.extend(error.warnings());
        }
        planned_run.resources.workers.check()?;
        planned_run.obstacles.dedup();
        Ok(planned_run)
    }

    async fn open_parents(&mut self, upstream: &Upstream) {
        for check in &self.table_state.table.plan().checks {
            let Test::ForeignKey { table, .. } = &check.test else { continue };
            if *table == self.table_state.plan().table || self.parents.contains_key(table) {
                continue;
            }
            match self.table_state.other(table).await {
                Ok(parent) => _ = self.parents.insert(table.clone(), parent),
                Err(_) if upstream.is_unsettled(table) => {}
                Err(error) => self.obstacles.extend(error.warnings()),
            }
        }
    }

    async fn choose_inputs(&mut self, config: &ExecConfig, upstream: &Upstream) -> Result<()> {
        let listing = source_of(self.table_state.plan(), config).list(&self.table_state, config).await?;
        if let Some(marked) = self.table_state.with_marks_of(&listing.inputs).await? {
            (self.preview, self.table_state) = (of_stored(&marked), marked);
        }
        self.table_state.check_exposures()?;
        // An overwrite reloads after a parent changes. Leaving the parents out of its basis has the same effect.
        let moves = self.parents.keys().any(|parent| upstream.effect_on(parent).is_some());
        let nothing = BTreeMap::new();
        let parents = if moves { &nothing } else { &self.parents };
        let (table_state, pending) =
            selection::select(&self.table_state, listing, parents, &self.resources, config).await?;
        if let Cow::Owned(reloading) = table_state {
            self.table_state = reloading;
            if matches!(self.preview.action, Action::Nothing | Action::Change) {
                self.preview.action = Action::Rebuild;
            }
        }
        self.preview.diagnostics.extend(pending.warnings);
        if !pending.losses.is_empty() {
            self.preview.action = Action::Migrate;
            selection::add_to_changes(&pending.losses, &mut self.preview.changes);
            self.preview.diagnostics.extend(Error::new(ErrorKind::Usage, pending.losses).warnings());
        }
        (self.inputs, self.replaced) = (pending.inputs, pending.replaced);
        Ok(())
    }

    /// Builds the context for validating the stored rows, without the rows that the run replaces.
    ///
    /// # Errors
    ///
    /// Fails if the table's stored state cannot be read.
    pub async fn load_context(&self, clock: DateTime<Utc>) -> Result<LoadContext> {
        let run = RunContext::new(String::new(), clock, self.resources.clone());
        self.table_state
            .load_context(run, Vec::new(), &self.replaced, LoadOrder::default(), self.parents.clone())
            .await
    }

    /// Completes the preview. `fails` is whether some stored rows would reject the run.
    pub fn conclude(self, upstream: &Upstream, fails: bool) -> Preview {
        let Self { table_state, resources, inputs, replaced, obstacles, mut preview, .. } = self;
        let plan = table_state.plan();
        let is_new = table_state.stored.is_none();
        let is_fed = plan.source.tables().any(|table| upstream.effect_on(table).is_some());
        let loads = is_fed || !inputs.is_empty() || !replaced.is_empty();
        // A table may be planned before its first file arrives, and a change to a stored table needs no file.
        let is_passable = |obstacle: &Diagnostic| {
            obstacle.is_any(&[Code::NoFiles, Code::NoSource])
                && (is_new || table_state.changes_without_rows())
        };
        let blockers = upstream.tables(|effect| effect == Effect::Stops);
        preview.action = match preview.action {
            _ if fails || !obstacles.iter().all(is_passable) => Action::Stop,
            action if action != Action::Stop && !blockers.is_empty() => Action::Blocked,
            Action::Nothing if loads => Action::Load,
            action => action,
        };
        preview.effect = match preview.action {
            Action::Stop | Action::Blocked => Some(Effect::Stops),
            _ if table_state.evolution.needs_commit || table_state.rebuilding => Some(Effect::Defines),
            _ => loads.then_some(Effect::Loads),
        };
        preview.waits_for = if blockers.is_empty() { upstream.tables(|_| true) } else { blockers };
        let file = |input: &Input| PendingFile {
            file: input.path.clone(),
            bytes: input.file.size,
            changed: input.novelty == Novelty::Changed,
            replaces: input.replaces || input.in_place_of.is_some(),
            withdrawn: input.withdrawn,
        };
        preview.pending_files = Some(inputs.iter().map(file).collect());
        preview.diagnostics.splice(..0, obstacles);
        preview
            .diagnostics
            .iter_mut()
            .for_each(|diagnostic| diagnostic.table = Some(table_state.table.name()));
        Preview { explain: explain(table_state.context().replacing(&replaced), inputs, resources), ..preview }
    }
}

/// Builds a preview from the dictionary alone. The result is the same on any machine.
pub(crate) fn declared(table: &Table) -> Result<Preview> {
    let storage = Storage::empty();
    let store =
        storage.table_store(&Location::Local(std::path::absolute("/table").map_err(Error::storage)?))?;
    let table_state = TableState::new(table, &storage, store, None, RunLog::default())?;
    let session =
        Session::new(ExecConfig { threads: Some(NonZeroUsize::MIN), ..ExecConfig::default() }, storage)?;
    Ok(Preview {
        explain: explain(table_state.context(), Vec::new(), session.resources()?),
        ..outline(&table_state)
    })
}

fn explain(table: TableContext, inputs: Vec<Input>, resources: Arc<ExecResources>) -> String {
    let run = RunContext::new(String::new(), DateTime::UNIX_EPOCH, resources);
    let load = LoadContext::new(table, run, inputs, LoadOrder::default(), BTreeMap::new());
    Pipeline::new(&Arc::new(load), ValidationState::default(), None).explain()
}

/// Builds a preview from the stored table and the dictionary, without the source.
fn of_stored(table_state: &TableState) -> Preview {
    let mut preview = outline(table_state);
    (preview.version, preview.changes) = (table_state.version(), table_state.evolution.changes.clone());
    preview.action = if table_state.rebuilding {
        Action::Rebuild
    } else {
        Action::of(&preview.changes, table_state.stored.is_none())
    };
    preview.diagnostics.extend(table_state.run_log.error.iter().flat_map(Error::warnings));
    preview
}

fn outline(table_state: &TableState) -> Preview {
    Preview {
        table: table_state.table.name(),
        action: Action::Unknown,
        fingerprint: table_state.plan().fingerprint(),
        steps: table_state.plan().steps(),
        inherited_keys: table_state.table.inherited_keys().to_vec(),
        inherited_marks: InheritedMark::all(table_state.plan()),
        version: None,
        pending_files: None,
        changes: Vec::new(),
        stored_rows: None,
        waits_for: Vec::new(),
        downstream: Vec::new(),
        affected_columns: Vec::new(),
        affected_consumers: Vec::new(),
        explain: String::new(),
        diagnostics: Vec::new(),
        effect: None,
    }
}
