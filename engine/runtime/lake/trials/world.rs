//! A project on disk whose lake is in memory, and the commands that can be run on it.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, UNIX_EPOCH};

use arrow::util::display::array_value_to_string;
use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{self, Handle};

use super::store::Tapped;
use super::tap::Tap;
use crate::lake::{Place, Storage, Stored, View};
use crate::{Diagnostic, HeldFilter, LoadOptions, Options, Outcome, Project, Status, Table, Upkeep};

/// Each writer has a runtime of its own, which every thread of its call enters.
static STORES: LazyLock<Mutex<HashMap<runtime::Id, Tapped>>> = LazyLock::new(Mutex::default);

/// What stands in for the local disk, if the caller is on trial.
pub(in crate::lake) fn store_of_this_runtime() -> Option<Arc<dyn ObjectStore>> {
    Some(Arc::new(STORES.lock().get(&Handle::try_current().ok()?.id())?.clone()))
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Command {
    /// Applies one file, by its number.
    Load(usize),
    Rebuild,
    /// Under a dictionary that no longer holds `held` values back.
    Replay,
    Discard,
    Revert(String),
    Optimize,
    /// With no retention at all.
    Vacuum,
}

#[derive(Debug)]
pub(super) struct Ended {
    pub status: Status,
    pub run_id: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Ended {
    pub fn is_done(&self) -> bool {
        matches!(self.status, Status::Applied | Status::Unchanged)
    }

    pub fn says(&self, code: &str) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.code == code)
    }

    fn of_run(Outcome { status, run_id, diagnostics, .. }: Outcome) -> Self {
        Self { status, run_id, diagnostics }
    }

    fn of_upkeep(done: crate::Result<Vec<Upkeep>>) -> Self {
        match done {
            Ok(done) => Self { status: done[0].status, run_id: None, diagnostics: Vec::new() },
            Err(error) => {
                Self { status: Status::Failed, run_id: None, diagnostics: error.diagnostics().to_vec() }
            }
        }
    }
}

/// What a reader finds in one table.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Content {
    pub version: Option<u64>,
    /// In order, each with its cells by column. The random `_ingestion_id` is left out.
    pub rows: Vec<std::collections::BTreeMap<String, String>>,
}

/// The table `t` has the columns `k` and `v`. A `v` that starts with `held` or `bad` goes to quarantine.
#[derive(Clone)]
pub(super) struct World {
    folder: Arc<TempDir>,
    strict: Table,
    lenient: Table,
    disk: Arc<InMemory>,
}

impl World {
    /// `k` gives that column's other keys.
    pub fn new(mut table: Value, mut k: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ingestia.yaml"), "{}").unwrap();
        std::fs::create_dir(folder.path().join("in")).unwrap();
        (table["schema"], k["data_type"]) = ("s".into(), "int".into());
        let mut body = json!({
            "table": table,
            "source": {"path": "in"},
            "columns": {"k": k, "v": {"data_type": "string"}},
            "constraints": {"pk": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}},
        });
        if body["table"]["write_mode"] == "append" {
            body["source"]["on_changed_file"] = "replace".into();
        }
        let [strict, lenient] =
            ["v NOT LIKE 'bad%' AND v NOT LIKE 'held%'", "v NOT LIKE 'bad%'"].map(|expr| {
                body["quality_rules"] =
                    json!({"r": {"type": "expression", "expr": expr, "severity": "QUARANTINE"}});
                let file = folder.path().join("t.json");
                std::fs::write(&file, json!({"data_dictionary": {"t": body}}).to_string()).unwrap();
                let lake = Some(folder.path().join("lake").display().to_string());
                Project::load(&[file], &LoadOptions { lake, ..LoadOptions::default() }).unwrap().tables()[0]
                    .clone()
            });
        Self { folder: Arc::new(folder), strict, lenient, disk: Arc::default() }
    }

    /// The same source files, and a copy of the lake.
    pub fn fork(&self) -> Self {
        Self { disk: Arc::new(self.disk.fork()), ..self.clone() }
    }

    /// Puts the table's folder back as it is in a fork, and leaves the quarantine's alone.
    pub fn restore(&self, backup: &Self) {
        let of_table =
            |world: &Self| world.paths().into_iter().filter(|path| path.as_ref().contains("/s/t/"));
        let (present, kept) = (of_table(self), of_table(backup));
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

    /// Each revision gets a time of its own, however coarse the file system's clock is.
    pub fn write(&self, file: usize, revision: u64, rows: &str) {
        std::fs::write(self.source(file), format!("k,v\n{rows}")).unwrap();
        let written = std::fs::File::options().write(true).open(self.source(file)).unwrap();
        written.set_modified(UNIX_EPOCH + Duration::from_secs(revision)).unwrap();
    }

    fn source(&self, file: usize) -> std::path::PathBuf {
        self.folder.path().join(format!("in/{file:02}.csv"))
    }

    pub fn run(&self, command: &Command, tap: &Arc<Tap>) -> Ended {
        let mut options = Options {
            threads: Some(NonZeroUsize::MIN),
            as_of: Some(chrono::DateTime::UNIX_EPOCH),
            stop: tap.stop.clone(),
            rebuild: *command == Command::Rebuild,
            migrate: *command == Command::Rebuild,
            ..Options::default()
        };
        if let Command::Load(file) = command {
            options.source = Some(self.source(*file).display().to_string());
        }
        let (table, all, options) = (&self.strict, &HeldFilter::default(), &options);
        self.enter(tap, async {
            match command {
                Command::Load(_) | Command::Rebuild => Ended::of_run(crate::ingest(table, options).await),
                Command::Replay => {
                    Ended::of_run(crate::replay_quarantine(&self.lenient, all, None, options).await)
                }
                Command::Discard => Ended::of_run(crate::discard_quarantine(table, all, options).await),
                Command::Revert(run) => Ended::of_run(crate::revert(table, run, options).await),
                Command::Optimize => Ended::of_upkeep(crate::optimize(table, options).await),
                Command::Vacuum => {
                    Ended::of_upkeep(crate::vacuum(table, Some(Duration::ZERO), true, options).await)
                }
            }
        })
    }

    #[track_caller]
    pub fn run_undisturbed(&self, command: &Command) -> Ended {
        let ended = self.run(command, &Arc::default());
        assert!(ended.is_done() && !ended.says("quarantine_gone"), "{command:?}: {ended:?}");
        ended
    }

    pub fn table(&self) -> &Table {
        &self.strict
    }

    /// The table, and its quarantine.
    pub fn content(&self) -> [Content; 2] {
        self.enter(&Arc::default(), async {
            let place = Storage::real().place(&self.strict.location().unwrap()).unwrap();
            [read(&place).await, read(&place.quarantine().unwrap()).await]
        })
    }

    /// Every object in the lake.
    pub fn paths(&self) -> Vec<Path> {
        futures::executor::block_on(self.disk.list(None).map_ok(|object| object.location).try_collect())
            .unwrap()
    }

    fn enter<T>(&self, tap: &Arc<Tap>, work: impl Future<Output = T>) -> T {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
        STORES.lock().insert(runtime.handle().id(), Tapped { disk: self.disk.clone(), tap: tap.clone() });
        let done = runtime.block_on(work);
        STORES.lock().remove(&runtime.handle().id());
        done
    }
}

async fn read(place: &Place) -> Content {
    let Some(stored) = Stored::open(place).await.unwrap() else { return Content::default() };
    let (version, mut fields) = (Some(stored.version()), stored.definition().unwrap().fields);
    fields.retain(|field| field.name != crate::layout::INGESTION_ID);
    let (view, mut rows) = (View::plain(stored, &fields).unwrap(), Vec::new());
    for file in 0..view.files.len() {
        for batch in view.read(file, view.all_columns()).try_collect::<Vec<_>>().await.unwrap() {
            rows.extend((0..batch.len).map(|row| {
                let cells = batch.columns.iter().map(|column| array_value_to_string(column, row).unwrap());
                fields.iter().map(|field| field.name.clone()).zip(cells).collect()
            }));
        }
    }
    rows.sort();
    Content { version, rows }
}

/// Whether this is a log entry of the table itself.
pub(super) fn is_commit(path: &Path) -> bool {
    path.as_ref().contains("/t/_delta_log/") && path.extension() == Some("json")
}
