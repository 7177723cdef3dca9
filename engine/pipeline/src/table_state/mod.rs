//! The state of a table at the start of a run.
//!
//! [`TableState`] is opened once for each attempt, and builds the contexts that the operators use.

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

/// A table as a run finds it: its current snapshot, its run log, and how the dictionary differs from the stored schema.
#[derive(Clone)]
pub struct TableState {
    pub table: Table,
    pub storage: Storage,
    pub store: TableStore,
    pub quarantine: TableStore,
    pub layout: Layout,
    /// The reader of the stored rows, which converts them to `layout`. None if the table does not exist yet.
    pub stored: Option<Arc<SnapshotReader>>,
    pub stored_metadata: Option<TableMetadata>,
    pub run_log: RunLog,
    pub evolution: Evolution,
    /// Whether the source replaces all stored rows, regardless of what has changed.
    pub rebuilding: bool,
}

impl TableState {
    pub async fn open(table: &Table, storage: &Storage) -> Result<Self> {
        let store = storage.table_store(&table.location()?)?;
        let stored = run_log::open_table(&store).await?;
        let run_log = RunLog::open(stored.as_ref()).await?;
        Self::with_marks(table, storage, store, stored, run_log).await
    }

    /// Opens the table for a rebuild, which accepts any change of the dictionary.
    pub async fn to_rebuild(table: &Table, storage: &Storage) -> Result<Self> {
        let store = storage.table_store(&table.location()?)?;
        let stored = run_log::open_table(&store).await?;
        let mut run_log = RunLog::salvage(stored.as_ref()).await?;
        let is_damaged = run_log.error.is_some() && run_log.head.is_none();
        if let Some(stored) = stored.as_ref().filter(|_| is_damaged) {
            add_forgotten_files(&mut run_log, stored).await?;
        }
        Ok(Self::with_marks(table, storage, store, stored, run_log).await?.asked_to_rebuild())
    }

    pub(super) fn asked_to_rebuild(self) -> Self {
        let is_damaged = self.run_log.error.is_some() && self.run_log.head.is_none();
        let mut table_state = self;
        table_state.rebuilding = table_state.stored.is_some();
        table_state.evolution.keeps_tombstones = false;
        // Without the last run record, every constraint would look like a new one.
        table_state.evolution.changes.retain(|change| !is_damaged || change.class >= ChangeClass::Rewrite);
        for change in &mut table_state.evolution.changes {
            (change.class, change.help) = (change.class.min(ChangeClass::Rewrite), None);
            change.description = change.description.replace("; this affects new rows only", "");
        }
        table_state
    }

    /// Marks the table for a rebuild because its upstream table was repaired. Unlike `--rebuild`, this does not permit
    /// any change of the dictionary.
    pub fn for_reload(&self) -> Self {
        let mut table_state = Self { rebuilding: true, ..self.clone() };
        table_state.evolution.keeps_tombstones = false;
        table_state
    }

    pub fn name_reader(&self, now: DateTime<Utc>) -> Result<NameReader> {
        NameReader::new(self.plan(), Environment { now })
    }

    pub fn new(
        table: &Table,
        storage: &Storage,
        store: TableStore,
        stored: Option<Snapshot>,
        run_log: RunLog,
    ) -> Result<Self> {
        let plan = table.plan();
        let layout = Layout::of(table.plan());
        let stored_metadata = stored.as_ref().map(Snapshot::writable_metadata).transpose()?;
        let files = stored.as_ref().map(Snapshot::files).transpose()?.unwrap_or_default();
        let declared = run_log.state().map(|state| &state.declared);
        let digests = run_log.state().map(StoredDigests::of).unwrap_or_default();
        let before = stored_metadata.as_ref().map(|metadata| StoredTable {
            metadata,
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
            quarantine: store.quarantine()?,
            stored: stored.map(|stored| {
                Arc::new(
                    SnapshotReader::new(stored, files, evolution.column_sources.clone())
                        .with_parse_options(spellings),
                )
            }),
            store,
            layout,
            stored_metadata,
            run_log,
            evolution,
            rebuilding: false,
        })
    }

    pub fn plan(&self) -> &Plan {
        self.table.plan()
    }

    pub fn version(&self) -> Option<u64> {
        self.stored.as_ref().map(|reader| reader.snapshot.version())
    }

    /// Whether there is something to commit even with no file to read. An overwrite always reads.
    pub fn changes_without_rows(&self) -> bool {
        (self.evolution.needs_commit || self.rebuilding)
            && self.stored.is_some()
            && self.plan().write_mode != WriteMode::Overwrite
    }

    /// Returns the run state that a repair starts from. A repair leaves the table metadata unchanged.
    pub fn repair_state(&self) -> Result<RunState> {
        let last = self.run_log.state().ok_or_else(|| {
            let message = format!("no run has committed to {}", self.plan().table);
            Error::usage(Diagnostic::error(Code::NoRuns, message).with_help("check `--lake` and `--profile`"))
        })?;
        Ok(RunState {
            loaded_files: Vec::new(),
            complete: false,
            earlier: None,
            quarantine: QuarantineStep::default(),
            undone: Vec::new(),
            suspect_runs: None,
            ..last.clone()
        })
    }

    /// Returns the table metadata to commit, or None if it equals the stored metadata.
    pub fn new_metadata(&self) -> Option<&TableMetadata> {
        Some(&self.evolution.metadata).filter(|&required| self.stored_metadata.as_ref() != Some(required))
    }

    /// Completes the last run's quarantine step, if a crash interrupted it. Call this before writing anything.
    pub async fn catch_up(&self, resources: &Arc<ExecResources>) -> Result<Option<Diagnostic>> {
        let Some((head, version)) = self.run_log.head.as_ref().zip(self.version()) else { return Ok(None) };
        quarantine::catch_up(&self.store, version, &self.plan().table.name, head, resources).await
    }

    /// Opens another table that this one depends on.
    pub async fn other(&self, table: &TableRef) -> Result<Snapshot> {
        let store = self.storage.table_store(&self.table.locate(table)?)?;
        Snapshot::open(&store).await?.ok_or_else(|| {
            let message = format!("{table} does not exist yet: there is no table at {}", store.folder);
            let help = "apply its dictionary first, or apply the folder that holds both";
            Error::environment(Diagnostic::error(Code::MissingTable, message).with_help(help))
        })
    }

    /// Opens the other tables that foreign keys reference.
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

    /// Builds the context of a load. Fails before any row is read if the table or its quarantine cannot accept rows.
    ///
    /// `replaced` lists the `_batch_id` values of the stored rows that the load replaces.
    pub async fn load_context(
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

    /// Builds the table context of a load, with the layout and metadata that the dictionary declares.
    pub fn context(&self) -> TableContext {
        let mut plan = self.plan().clone();
        plan.checks.extend(self.evolution.foreign.iter().flatten().cloned());
        TableContext {
            plan: Arc::new(plan),
            layout: self.layout.clone(),
            metadata: self.evolution.metadata.clone(),
            store: self.store.clone(),
            quarantine: self.quarantine.clone(),
            stored: self.stored.clone(),
            migrating: self.evolution.is_migration() && !self.rebuilding,
            rebuilding: self.rebuilding,
            key: self.evolution.key.clone(),
        }
    }

    /// Builds the table context of a repair, which reads no source and keeps the stored metadata.
    pub fn repair_context(&self) -> TableContext {
        let metadata = self.stored_metadata.clone().unwrap_or_default();
        TableContext { metadata, migrating: false, ..self.context() }
    }
}

/// Recovers the loaded files of damaged run records from the `_source_file` of the stored rows. Their load order is
/// lost, so path order is used instead.
pub(super) async fn add_forgotten_files(run_log: &mut RunLog, stored: &Snapshot) -> Result<()> {
    let known: HashSet<_> = run_log.loaded_files.iter().map(|loaded_file| loaded_file.file.clone()).collect();
    let names = stored.distinct_texts(SOURCE_FILE).await?.into_iter().flatten();
    let forgotten = names.filter(|name| !known.contains(name));
    let recorded = run_log.loaded_files.len();
    run_log.loaded_files.extend(forgotten.map(|file| LoadedFile {
        file,
        revision: 1,
        rows: 1,
        ..LoadedFile::default()
    }));
    if run_log.loaded_files.len() > recorded {
        run_log.loaded_files.sort_by_cached_key(|loaded_file| natural_key(&loaded_file.file));
    }
    Ok(())
}
