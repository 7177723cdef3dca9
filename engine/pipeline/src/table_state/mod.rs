//! A table as a run finds it: its stored version, its ledger, and how the dictionary differs.

mod marks;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use ingestia_common::cast::ParseOptions;
use ingestia_common::error::{Error, Result};
use ingestia_common::resources::ExecResources;
use ingestia_common::util::natural_key;
use ingestia_core::diagnostic::{Code, Diagnostic};
use ingestia_core::outcome::ChangeClass;
use ingestia_core::plan::{Plan, TableRef, Test, WriteMode};
use ingestia_eval::Environment;
use ingestia_project::project::Table;
use ingestia_sources::scan::NameReader;
use ingestia_table::delta::{Snapshot, SnapshotReader, Storage, TableMetadata, TableStore};
use ingestia_table::evolution::{Evolution, StoredDigests, StoredTable};
use ingestia_table::run_log::{self, LoadOrder, LoadedFile, QuarantineStep, RunLog, RunState};
use ingestia_table::schema::{Layout, SOURCE_FILE};

use crate::context::{Input, LoadContext, RunContext, TableContext};
use crate::quarantine;

#[derive(Clone)]
pub struct TableState {
    pub table: Table,
    pub storage: Storage,
    pub place: TableStore,
    pub quarantine: TableStore,
    pub layout: Layout,
    /// In the shape of `layout`.
    pub stored: Option<Arc<SnapshotReader>>,
    pub stored_definition: Option<TableMetadata>,
    pub run_log: RunLog,
    pub evolution: Evolution,
    /// Whether the source is to take the place of a stored table's rows, whatever has changed.
    pub rebuilding: bool,
}

impl TableState {
    pub async fn open(table: &Table, storage: &Storage) -> Result<Self> {
        let place = storage.place(&table.location()?)?;
        let stored = run_log::open_table(&place).await?;
        let run_log = RunLog::open(stored.as_ref()).await?;
        Self::with_marks(table, storage, place, stored, run_log).await
    }

    /// Opens the table for a rebuild, to which no change is refused.
    pub async fn to_rebuild(table: &Table, storage: &Storage) -> Result<Self> {
        let place = storage.place(&table.location()?)?;
        let stored = run_log::open_table(&place).await?;
        let mut run_log = RunLog::salvage(stored.as_ref()).await?;
        let is_damaged = run_log.fault.is_some() && run_log.head.is_none();
        if let Some(stored) = stored.as_ref().filter(|_| is_damaged) {
            add_forgotten_files(&mut run_log, stored).await?;
        }
        Ok(Self::with_marks(table, storage, place, stored, run_log).await?.asked_to_rebuild())
    }

    pub(super) fn asked_to_rebuild(self) -> Self {
        let is_damaged = self.run_log.fault.is_some() && self.run_log.head.is_none();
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
        place: TableStore,
        stored: Option<Snapshot>,
        run_log: RunLog,
    ) -> Result<Self> {
        let (plan, layout) = (table.plan(), Layout::of(table.plan()));
        let stored_definition = stored.as_ref().map(Snapshot::definition).transpose()?;
        let files = stored.as_ref().map(Snapshot::files).transpose()?.unwrap_or_default();
        let declared = run_log.state().map(|state| &state.declared);
        let digests = run_log.state().map(StoredDigests::of).unwrap_or_default();
        let before = stored_definition.as_ref().map(|definition| StoredTable {
            definition,
            files: &files,
            declared,
            digests,
        });
        let evolution = Evolution::new(plan, &layout, before.as_ref());
        let spellings = plan
            .columns
            .iter()
            .map(|column| ParseOptions::of(column, &plan.source))
            .collect::<Result<_>>()?;
        Ok(Self {
            table: table.clone(),
            storage: storage.clone(),
            quarantine: place.quarantine()?,
            stored: stored.map(|stored| {
                Arc::new(SnapshotReader::new(stored, files, evolution.origins.clone()).spelled(spellings))
            }),
            place,
            layout,
            stored_definition,
            run_log,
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
    pub fn standing_state(&self) -> Result<RunState> {
        let last = self.run_log.state().ok_or_else(|| {
            let message = format!("no run has landed on {}", self.plan().table);
            Error::usage(Diagnostic::error(Code::NoRuns, message).with_help("check `--lake` and `--profile`"))
        })?;
        Ok(RunState {
            batches: Vec::new(),
            complete: false,
            quarantine: QuarantineStep::default(),
            undone: Vec::new(),
            mended: None,
            ..last.clone()
        })
    }

    /// None if the stored one stays.
    pub fn new_definition(&self) -> Option<&TableMetadata> {
        Some(&self.evolution.definition).filter(|&wanted| self.stored_definition.as_ref() != Some(wanted))
    }

    /// Finishes the last run's quarantine step, if a crash cut it short. Nothing is written before this.
    pub async fn catch_up(&self, resources: &Arc<ExecResources>) -> Result<Option<Diagnostic>> {
        let Some((head, version)) = self.run_log.head.as_ref().zip(self.version()) else { return Ok(None) };
        quarantine::catch_up(&self.place, version, &self.plan().table.name, head, resources).await
    }

    /// Another table that this one needs.
    pub async fn other(&self, table: &TableRef) -> Result<Snapshot> {
        let place = self.storage.place(&self.table.locate(table)?)?;
        Snapshot::open(&place).await?.ok_or_else(|| {
            let message = format!("{table} does not exist yet: there is no table at {}", place.folder);
            let help = "apply its dictionary first, or apply the folder that holds both";
            Error::environment(Diagnostic::error(Code::MissingTable, message).with_help(help))
        })
    }

    /// The other tables that foreign keys point at.
    pub async fn parents(&self) -> Result<BTreeMap<TableRef, Snapshot>> {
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

    /// The context of a load. It fails if the table or its quarantine cannot take rows, before any is read.
    /// `replaced` are the batches whose stored rows give way.
    pub async fn job(
        &self,
        run: RunContext,
        inputs: Vec<Input>,
        replaced: &[String],
        load_order: LoadOrder,
        parents: BTreeMap<TableRef, Snapshot>,
    ) -> Result<LoadContext> {
        self.evolution.foreign.as_ref().map_err(Error::clone)?;
        self.check_exposures()?;
        let quarantine = quarantine::open(&self.quarantine).await?;
        Ok(LoadContext {
            has_open_rows: !self.rebuilding
                && quarantine.as_ref().is_some_and(quarantine::may_have_open_rows),
            ..LoadContext::new(self.context().replacing(replaced), run, inputs, load_order, parents)
        })
    }

    /// The table as a load leaves it, in the shape of its dictionary.
    pub fn context(&self) -> TableContext {
        let mut plan = self.plan().clone();
        plan.checks.extend(self.evolution.foreign.iter().flatten().cloned());
        TableContext {
            plan: Arc::new(plan),
            layout: self.layout.clone(),
            definition: self.evolution.definition.clone(),
            place: self.place.clone(),
            quarantine: self.quarantine.clone(),
            stored: self.stored.clone(),
            migrating: self.evolution.is_migration() && !self.rebuilding,
            rebuilding: self.rebuilding,
            key: self.evolution.key.clone(),
        }
    }

    /// The table as a repair leaves it, which reads no source and keeps the stored definition.
    pub fn standing_context(&self) -> TableContext {
        let definition = self.stored_definition.clone().unwrap_or_default();
        TableContext { definition, migrating: false, ..self.context() }
    }
}

/// Where records are damaged, the stored rows still name their files. Path order then stands for load order.
pub(super) async fn add_forgotten_files(run_log: &mut RunLog, stored: &Snapshot) -> Result<()> {
    let known: HashSet<_> = run_log.batches.iter().map(|batch| batch.file.clone()).collect();
    let names = stored.distinct_texts(SOURCE_FILE).await?.into_iter().flatten();
    let forgotten = names.filter(|name| !known.contains(name));
    let recorded = run_log.batches.len();
    run_log.batches.extend(forgotten.map(|file| LoadedFile {
        file,
        revision: 1,
        rows: 1,
        ..LoadedFile::default()
    }));
    if run_log.batches.len() > recorded {
        run_log.batches.sort_by_cached_key(|batch| natural_key(&batch.file));
    }
    Ok(())
}
