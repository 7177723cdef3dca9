//! A test project, with its folder on disk and its lake in memory, and the commands that can be run on its tables.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use futures::TryStreamExt;
use ingestia_common::maintenance::MaintenanceResult;
use ingestia_core::diagnostic::Diagnostic;
use ingestia_core::outcome::{Outcome, Status};
use ingestia_project::project::{LoadOptions, Project, Table};
use ingestia_table::delta::{Snapshot, SnapshotReader, Storage, TableStore};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime;

use super::fault_injector::FaultInjector;
use super::store::FaultyStore;
use crate::ops::quarantine::QuarantineFilter;
use crate::options::Options;

/// An operation on one table.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Command {
    /// Applies one file, by its number.
    Load(usize),
    /// Applies the declared source.
    Apply,
    /// Rebuilds with `--migrate`.
    Rebuild,
    RebuildWithoutConsent,
    /// Replays under a dictionary that no longer quarantines `held` values.
    Replay,
    Discard,
    Revert(String),
    Optimize,
    /// Vacuums with a retention of zero.
    Vacuum,
}

/// The result of a [`Command`].
#[derive(Debug)]
pub(super) struct CommandResult {
    pub status: Status,
    pub run_id: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
}

impl CommandResult {
    pub fn is_done(&self) -> bool {
        matches!(self.status, Status::Applied | Status::Unchanged)
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.code == code)
    }

    fn of_run(Outcome { status, run_id, diagnostics, .. }: Outcome) -> Self {
        Self { status, run_id, diagnostics }
    }

    fn of_maintenance(done: ingestia_common::error::Result<Vec<MaintenanceResult>>) -> Self {
        match done {
            Ok(done) => Self { status: done[0].status, run_id: None, diagnostics: Vec::new() },
            Err(error) => {
                Self { status: Status::Failed, run_id: None, diagnostics: error.diagnostics().to_vec() }
            }
        }
    }
}

/// The version and the rows of one table.
#[derive(Debug, Default, PartialEq)]
pub(super) struct TableContent {
    pub version: Option<u64>,
    /// The sorted rows, each as a map from column to value. The random `_ingestion_id` is left out.
    pub rows: Vec<std::collections::BTreeMap<String, String>>,
}

/// A temporary project folder and an in-memory lake. Clones share both.
#[derive(Clone)]
pub(super) struct TestProject {
    folder: Arc<TempDir>,
    disk: Arc<InMemory>,
}

impl TestProject {
    pub fn new() -> Self {
        let site = Self { folder: Arc::new(tempfile::tempdir().unwrap()), disk: Arc::default() };
        std::fs::write(site.path("ingestia.yaml"), "{}").unwrap();
        std::fs::create_dir(site.path("in")).unwrap();
        site
    }

    pub fn path(&self, inner: &str) -> PathBuf {
        self.folder.path().join(inner)
    }

    /// The source file of [`Command::Load`].
    pub fn numbered(&self, file: usize) -> PathBuf {
        self.path(&format!("in/{file:02}.csv"))
    }

    /// Writes a map of dictionaries by name, and returns their tables in dependency order.
    pub fn declare(&self, dictionaries: Value) -> Vec<Table> {
        let write = |(name, body): (&String, &Value)| {
            let file = self.path(&format!("{name}.json"));
            std::fs::write(&file, json!({"data_dictionary": {name: body}}).to_string()).unwrap();
            file
        };
        let files = Vec::from_iter(dictionaries.as_object().unwrap().iter().map(write));
        Project::load(&files, &self.load_options()).unwrap().tables().to_vec()
    }

    fn load_options(&self) -> LoadOptions {
        let mut options = LoadOptions::default();
        options.lake = Some(self.path("lake").display().to_string());
        options
    }

    /// Returns a project with a copy of the lake, which shares the source files.
    pub fn fork(&self) -> Self {
        Self { disk: Arc::new(self.disk.fork()), ..self.clone() }
    }

    /// Restores one table's folder from a fork, and leaves its quarantine's folder unchanged.
    pub fn restore(&self, backup: &Self, name: &str) {
        let folder = format!("/s/{name}/");
        let of_table = |site: &Self| site.paths().into_iter().filter(|path| path.as_ref().contains(&folder));
        let present = of_table(self);
        let kept = of_table(backup);
        futures::executor::block_on(async {
            for path in present {
                self.disk.delete(&path).await.unwrap();
            }
            for path in kept {
                let bytes = backup.disk.get(&path).await.unwrap().bytes().await.unwrap();
                self.disk.put(&path, bytes.into()).await.unwrap();
            }
        });
    }

    pub fn run(&self, table: &Table, command: &Command, injector: &Arc<FaultInjector>) -> CommandResult {
        let mut options = Options {
            threads: Some(NonZeroUsize::MIN),
            as_of: Some(chrono::DateTime::UNIX_EPOCH),
            stop: injector.stop.clone(),
            storage: Some(self.storage(injector)),
            rebuild: matches!(command, Command::Rebuild | Command::RebuildWithoutConsent),
            migrate: *command == Command::Rebuild,
            ..Options::default()
        };
        if let Command::Load(file) = command {
            options.source = Some(self.numbered(*file).display().to_string());
        }
        let all = &QuarantineFilter::default();
        let options = &options;
        self.enter(async {
            match command {
                Command::Load(_) | Command::Apply | Command::Rebuild | Command::RebuildWithoutConsent => {
                    CommandResult::of_run(crate::ops::apply::ingest(table, options).await)
                }
                Command::Replay => CommandResult::of_run(
                    crate::ops::replay::replay_quarantine(table, all, None, options).await,
                ),
                Command::Discard => {
                    CommandResult::of_run(crate::ops::replay::discard_quarantine(table, all, options).await)
                }
                Command::Revert(run) => {
                    CommandResult::of_run(crate::ops::revert::revert(table, run, options).await)
                }
                Command::Optimize => {
                    CommandResult::of_maintenance(crate::ops::optimize::optimize(table, options).await)
                }
                Command::Vacuum => CommandResult::of_maintenance(
                    crate::ops::vacuum::vacuum(table, Some(Duration::ZERO), true, options).await,
                ),
            }
        })
    }

    /// Calls `work` with a table's store, without injecting faults.
    pub fn visit<T>(&self, table: &Table, work: impl AsyncFnOnce(TableStore) -> T) -> T {
        self.enter(async {
            work(self.storage(&Arc::default()).table_store(&table.location().unwrap()).unwrap()).await
        })
    }

    /// Every object in the lake.
    pub fn paths(&self) -> Vec<Path> {
        futures::executor::block_on(self.disk.list(None).map_ok(|object| object.location).try_collect())
            .unwrap()
    }

    /// Every object in the lake, with its bytes.
    pub fn objects(&self) -> Vec<(Path, Bytes)> {
        let read =
            async |path: Path| (path.clone(), self.disk.get(&path).await.unwrap().bytes().await.unwrap());
        self.paths().into_iter().map(|path| futures::executor::block_on(read(path))).collect()
    }

    /// Loads all the dictionaries that were declared.
    pub fn project(&self) -> Project {
        Project::load(&[self.folder.path()], &self.load_options()).unwrap()
    }

    /// Returns the storage of one writer, with that writer's faults.
    pub fn storage(&self, injector: &Arc<FaultInjector>) -> Storage {
        Storage::over(Arc::new(FaultyStore { disk: self.disk.clone(), injector: injector.clone() }))
    }

    /// Runs a future on a new runtime, so that each writer has its own.
    pub fn enter<T>(&self, work: impl Future<Output = T>) -> T {
        runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap().block_on(work)
    }
}

pub(super) async fn read(store: &TableStore) -> TableContent {
    let Some(snapshot) = Snapshot::open(store).await.unwrap() else { return TableContent::default() };
    let version = Some(snapshot.version());
    let mut fields = snapshot.writable_metadata().unwrap().fields;
    fields.retain(|field| field.name != ingestia_table::schema::INGESTION_ID);
    let reader = SnapshotReader::plain(snapshot, &fields).unwrap();
    let mut rows = Vec::new();
    for file in 0..reader.files.len() {
        for batch in reader.read(file, reader.all_columns()).try_collect::<Vec<_>>().await.unwrap() {
            rows.extend((0..batch.len).map(|row| {
                let cells = batch.columns.iter().map(|column| array_value_to_string(column, row).unwrap());
                fields.iter().map(|field| field.name.clone()).zip(cells).collect()
            }));
        }
    }
    rows.sort();
    TableContent { version, rows }
}
