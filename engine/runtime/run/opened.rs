//! A table as a run finds it: its stored version, its ledger, and how the dictionary differs.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::ChangeClass;
use ingestia_core::plan::{Plan, TableRef, Test, WriteMode};

use super::{Input, Run, rebuild};
use crate::check::ParentKeys;
use crate::convert::Spelling;
use crate::erased::Erased;
use crate::error::{Error, Result};
use crate::evolve::{Before, Evolution, StoredDigests};
use crate::functions::Environment;
use crate::job::Job;
use crate::lake::{Definition, Place, Storage, Stored, View};
use crate::layout::Layout;
use crate::ledger::{self, Ledger, QuarantineStep, State, Tombstones};
use crate::merge::{Arrival, Later};
use crate::project::Table;
use crate::quarantine;
use crate::source::NameReader;
use crate::work::Work;

#[derive(Clone)]
pub(crate) struct Opened {
    pub table: Table,
    pub storage: Storage,
    pub place: Place,
    pub quarantine: Place,
    pub layout: Layout,
    /// In the shape of `layout`.
    pub stored: Option<Arc<View>>,
    pub stored_definition: Option<Definition>,
    pub ledger: Ledger,
    pub evolution: Evolution,
    /// Whether the source is to take the place of a stored table's rows, whatever has changed.
    pub rebuilding: bool,
}

impl Opened {
    pub async fn open(table: &Table, storage: &Storage) -> Result<Self> {
        let place = storage.place(&table.location()?)?;
        let stored = ledger::open_table(&place).await?;
        let ledger = Ledger::open(stored.as_ref()).await?;
        Self::with_marks(table, storage, place, stored, ledger).await
    }

    /// Opens the table for a rebuild, to which no change is refused.
    pub async fn to_rebuild(table: &Table, storage: &Storage) -> Result<Self> {
        let place = storage.place(&table.location()?)?;
        let stored = ledger::open_table(&place).await?;
        let mut ledger = Ledger::salvage(stored.as_ref()).await?;
        let is_damaged = ledger.fault.is_some() && ledger.head.is_none();
        if let Some(stored) = stored.as_ref().filter(|_| is_damaged) {
            rebuild::add_forgotten_files(&mut ledger, stored).await?;
        }
        Ok(Self::with_marks(table, storage, place, stored, ledger).await?.asked_to_rebuild())
    }

    pub(super) fn asked_to_rebuild(self) -> Self {
        let is_damaged = self.ledger.fault.is_some() && self.ledger.head.is_none();
        let mut opened = self;
        opened.rebuilding = opened.stored.is_some();
        opened.evolution.keeps_tombstones = false;
        // Without the last record, every constraint would pass for a new one.
        opened.evolution.changes.retain(|change| !is_damaged || change.class >= ChangeClass::Rewrite);
        for change in &mut opened.evolution.changes {
            (change.class, change.help) = (change.class.min(ChangeClass::Rewrite), None);
            change.description = change.description.replace("; this affects new rows only", "");
        }
        opened
    }

    /// The same table, to be rebuilt because the one that it reads was repaired. Unlike `--rebuild`, that is no
    /// consent to any change of the dictionary.
    pub fn for_reload(&self) -> Self {
        let mut opened = Self { rebuilding: true, ..self.clone() };
        opened.evolution.keeps_tombstones = false;
        opened
    }

    pub fn name_reader(&self, now: DateTime<Utc>) -> Result<NameReader> {
        NameReader::new(self.table.plan().clone(), Environment { now })
    }

    pub fn new(
        table: &Table,
        storage: &Storage,
        place: Place,
        stored: Option<Stored>,
        ledger: Ledger,
    ) -> Result<Self> {
        let (plan, layout) = (table.plan(), Layout::of(table.plan()));
        let stored_definition = stored.as_ref().map(Stored::definition).transpose()?;
        let files = stored.as_ref().map(Stored::files).transpose()?.unwrap_or_default();
        let declared = ledger.state().map(|state| &state.declared);
        let digests = ledger.state().map(StoredDigests::of).unwrap_or_default();
        let before = stored_definition.as_ref().map(|definition| Before {
            definition,
            files: &files,
            declared,
            digests,
        });
        let evolution = Evolution::new(plan, &layout, before.as_ref());
        let spellings =
            plan.columns.iter().map(|column| Spelling::of(column, &plan.source)).collect::<Result<_>>()?;
        Ok(Self {
            table: table.clone(),
            storage: storage.clone(),
            quarantine: place.quarantine()?,
            stored: stored.map(|stored| {
                Arc::new(View::new(stored, files, evolution.origins.clone()).spelled(spellings))
            }),
            place,
            layout,
            stored_definition,
            ledger,
            evolution,
            rebuilding: false,
        })
    }

    pub fn plan(&self) -> &Plan {
        self.table.plan()
    }

    pub fn version(&self) -> Option<u64> {
        self.stored.as_ref().map(|view| view.stored.version())
    }

    /// Whether there is something to commit even with no file to read. An overwrite always reads.
    pub fn changes_without_rows(&self) -> bool {
        (self.evolution.is_due || self.rebuilding)
            && self.stored.is_some()
            && self.plan().write_mode != WriteMode::Overwrite
    }

    /// The state that a repair starts from, which leaves the table's definition as it is.
    pub fn standing_state(&self) -> Result<State> {
        let last = self.ledger.state().ok_or_else(|| {
            let message = format!("no run has landed on {}", self.plan().table);
            Error::usage(Diagnostic::error("no_runs", message).with_help("check `--lake` and `--profile`"))
        })?;
        Ok(State {
            batches: Vec::new(),
            complete: false,
            quarantine: QuarantineStep::default(),
            undone: Vec::new(),
            mended: None,
            ..last.clone()
        })
    }

    /// None if the stored one stays.
    pub fn new_definition(&self) -> Option<&Definition> {
        Some(&self.evolution.definition).filter(|&wanted| self.stored_definition.as_ref() != Some(wanted))
    }

    /// Finishes the last run's quarantine step, if a crash cut it short. Nothing is written before this.
    pub async fn catch_up(&self, work: &Arc<Work>) -> Result<Option<Diagnostic>> {
        let Some((head, version)) = self.ledger.head.as_ref().zip(self.version()) else { return Ok(None) };
        quarantine::catch_up(&self.place, version, &self.plan().table.name, head, work).await
    }

    /// Another table that this one needs.
    pub async fn other(&self, table: &TableRef) -> Result<Stored> {
        let place = self.storage.place(&self.table.locate(table)?)?;
        Stored::open(&place).await?.ok_or_else(|| {
            let message = format!("{table} does not exist yet: there is no table at {}", place.folder);
            let help = "apply its dictionary first, or apply the folder that holds both";
            Error::environment(Diagnostic::error("missing_table", message).with_help(help))
        })
    }

    /// The other tables that foreign keys point at.
    pub async fn parents(&self) -> Result<BTreeMap<TableRef, Stored>> {
        let mut parents = BTreeMap::new();
        for check in &self.plan().checks {
            if let Test::ForeignKey { table, .. } = &check.test
                && *table != self.plan().table
                && !parents.contains_key(table)
            {
                parents.insert(table.clone(), self.other(table).await?);
            }
        }
        Ok(parents)
    }

    /// The job, with all that it needs from the lake.
    pub async fn job(
        &self,
        run_id: &str,
        clock: DateTime<Utc>,
        inputs: Vec<Input>,
        parents: BTreeMap<TableRef, Stored>,
        work: Arc<Work>,
    ) -> Result<Job> {
        self.furnish(self.bare_job(run_id, clock, inputs, parents, work).await?).await
    }

    /// The job without what grows with the table's rows.
    pub async fn bare_job(
        &self,
        run_id: &str,
        clock: DateTime<Utc>,
        inputs: Vec<Input>,
        parents: BTreeMap<TableRef, Stored>,
        work: Arc<Work>,
    ) -> Result<Job> {
        self.evolution.foreign.as_ref().map_err(Error::clone)?;
        self.check_exposures()?;
        // Found out now, not after the run has landed.
        let held = quarantine::open(&self.quarantine).await?;
        Ok(Job {
            run_id: run_id.to_owned(),
            environment: Environment { now: clock },
            parents: Arc::new(parents),
            erased: Arc::new(if inputs.is_empty() { Erased::default() } else { Erased::of(self).await? }),
            has_held_rows: !self.rebuilding && held.as_ref().is_some_and(quarantine::may_have_open_rows),
            ..self.outline(inputs, work)
        })
    }

    /// Adds the tombstones, and what was loaded after the inputs were held back.
    pub async fn furnish(&self, job: Job) -> Result<Job> {
        let state = self.ledger.state().filter(|_| self.evolution.keeps_tombstones && job.mirror().is_none());
        let tombstones = match state.zip(self.plan().version_column()) {
            Some((state, version)) => {
                Tombstones::load(&self.place, &state.tombstones, &self.plan().columns[version].data_type)
                    .await?
            }
            None => Tombstones::none(),
        };
        let is_late = self.plan().write_mode.upserts() && job.inputs.iter().any(|input| input.rank.is_some());
        let later = if is_late { Some(Arc::new(Later::load(self, &job).await?)) } else { None };
        Ok(Job { tombstones: Arc::new(tombstones), later, ..job })
    }

    /// The job of a repair that reads no source, and leaves the table's definition as it is.
    pub fn repair_job(&self, run: &Run, work: Arc<Work>) -> Job {
        Job {
            run_id: run.id.clone(),
            environment: Environment { now: run.clock() },
            definition: self.stored_definition.clone().unwrap_or_default(),
            migrating: false,
            ..self.outline(Vec::new(), work)
        }
    }

    /// Enough of the job to explain it.
    pub fn outline(&self, inputs: Vec<Input>, work: Arc<Work>) -> Job {
        let mut plan = self.plan().clone();
        plan.checks.extend(self.evolution.foreign.iter().flatten().cloned());
        Job {
            plan: Arc::new(plan),
            layout: self.layout.clone(),
            definition: self.evolution.definition.clone(),
            run_id: String::new(),
            environment: Environment { now: DateTime::UNIX_EPOCH },
            has_doubtful_order: Arrival::has_doubts(inputs.iter().map(|input| &input.role.arrival)),
            ends_missing_keys: inputs.iter().any(|input| input.role.is_snapshot),
            inputs,
            place: self.place.clone(),
            quarantine: self.quarantine.clone(),
            stored: self.stored.clone(),
            migrating: self.evolution.is_migration() && !self.rebuilding,
            rebuilding: self.rebuilding,
            has_held_rows: false,
            load_order: Arc::default(),
            snapshot_times: Arc::default(),
            later: None,
            increment: None,
            parents: Arc::default(),
            erased: Arc::default(),
            tombstones: Arc::new(Tombstones::none()),
            key: self.evolution.key.clone(),
            work,
            staging: Arc::default(),
            parent_keys: ParentKeys::default(),
            share: None,
        }
    }
}
