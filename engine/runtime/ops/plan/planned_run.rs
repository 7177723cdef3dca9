//! What a run would do, found by its own first steps and without reading a row.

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
    pub opened: TableState,
    pub resources: Arc<ExecResources>,
    /// Those that exist.
    pub parents: BTreeMap<TableRef, Snapshot>,
    pub inputs: Vec<Input>,
    /// The batches whose stored rows would go.
    pub replaced: Vec<String>,
    /// What would stop the run, as warnings.
    pub obstacles: Vec<Diagnostic>,
    pub preview: Preview,
}

impl PlannedRun {
    pub async fn of(table: &Table, options: &Options, upstream: &Upstream) -> Result<Self> {
        let session = options.reading_session()?;
        let (storage, resources) = (&session.storage, session.resources()?);
        let opened = match options.rebuild {
            true => TableState::to_rebuild(table, storage).await?,
            false => TableState::open(table, storage).await?,
        };
        let preview = of_stored(&opened);
        let obstacles = opened.evolution.foreign.as_ref().err().map(Error::warnings).unwrap_or_default();
        let mut planned_run = Self {
            opened,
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
        for check in &self.opened.table.plan().checks {
            let Test::ForeignKey { table, .. } = &check.test else { continue };
            if *table == self.opened.plan().table || self.parents.contains_key(table) {
                continue;
            }
            match self.opened.other(table).await {
                Ok(parent) => _ = self.parents.insert(table.clone(), parent),
                Err(_) if upstream.is_unsettled(table) => {}
                Err(error) => self.obstacles.extend(error.warnings()),
            }
        }
    }

    async fn choose_inputs(&mut self, config: &ExecConfig, upstream: &Upstream) -> Result<()> {
        let listing = source_of(self.opened.plan(), config).list(&self.opened, config).await?;
        if let Some(marked) = self.opened.with_marks_of(&listing.inputs).await? {
            (self.preview, self.opened) = (of_stored(&marked), marked);
        }
        self.opened.check_exposures()?;
        // An overwrite reloads once a parent has moved, as it does with one missing from its basis.
        let moves = self.parents.keys().any(|parent| upstream.effect_on(parent).is_some());
        let nothing = BTreeMap::new();
        let parents = if moves { &nothing } else { &self.parents };
        let (opened, pending) =
            selection::select(&self.opened, listing, parents, &self.resources, config).await?;
        if let Cow::Owned(reloading) = opened {
            self.opened = reloading;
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

    /// The job that tries the stored rows. Those that the run replaces are not among them.
    pub async fn job(&self, clock: DateTime<Utc>) -> Result<LoadContext> {
        let run = RunContext::new(String::new(), clock, self.resources.clone());
        self.opened.job(run, Vec::new(), &self.replaced, LoadOrder::default(), self.parents.clone()).await
    }

    /// `fails`: some stored rows would reject the run.
    pub fn conclude(self, upstream: &Upstream, fails: bool) -> Preview {
        let Self { opened, resources, inputs, replaced, obstacles, mut preview, .. } = self;
        let (plan, is_new) = (opened.plan(), opened.stored.is_none());
        let is_fed = plan.source.tables().any(|table| upstream.effect_on(table).is_some());
        let loads = is_fed || !inputs.is_empty() || !replaced.is_empty();
        // A table may be planned before its first file arrives, and a change to a stored one needs no file.
        let is_passable = |obstacle: &Diagnostic| {
            obstacle.is_any(&[Code::NoFiles, Code::NoSource]) && (is_new || opened.changes_without_rows())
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
            _ if opened.evolution.is_due || opened.rebuilding => Some(Effect::Defines),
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
        preview.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.table = Some(opened.table.name()));
        Preview { explain: explain(opened.context().replacing(&replaced), inputs, resources), ..preview }
    }
}

/// A table as its dictionary alone has it, the same on any machine.
pub(crate) fn declared(table: &Table) -> Result<Preview> {
    let storage = Storage::empty();
    let place = storage.place(&Location::Local(std::path::absolute("/table").map_err(Error::storage)?))?;
    let opened = TableState::new(table, &storage, place, None, RunLog::default())?;
    let session =
        Session::new(ExecConfig { threads: Some(NonZeroUsize::MIN), ..ExecConfig::default() }, storage)?;
    Ok(Preview { explain: explain(opened.context(), Vec::new(), session.resources()?), ..outline(&opened) })
}

fn explain(table: TableContext, inputs: Vec<Input>, resources: Arc<ExecResources>) -> String {
    let run = RunContext::new(String::new(), DateTime::UNIX_EPOCH, resources);
    let job = LoadContext::new(table, run, inputs, LoadOrder::default(), BTreeMap::new());
    Pipeline::new(&Arc::new(job), ValidationState::default(), None).explain()
}

/// What the stored table and the dictionary tell, without the source.
fn of_stored(opened: &TableState) -> Preview {
    let mut preview = outline(opened);
    (preview.version, preview.changes) = (opened.version(), opened.evolution.changes.clone());
    preview.action = if opened.rebuilding {
        Action::Rebuild
    } else {
        Action::of(&preview.changes, opened.stored.is_none())
    };
    preview.diagnostics.extend(opened.run_log.fault.iter().flat_map(Error::warnings));
    preview
}

fn outline(opened: &TableState) -> Preview {
    Preview {
        table: opened.table.name(),
        action: Action::Unknown,
        fingerprint: opened.plan().fingerprint(),
        steps: opened.plan().steps(),
        inherited_marks: InheritedMark::all(opened.plan()),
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
