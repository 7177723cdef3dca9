//! A test lake with one table of two columns, whose source files are loaded one at a time.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ingestia_project::project::Table;
use object_store::path::Path;
use serde_json::{Value, json};

use super::fault_injector::FaultInjector;
use super::site::{Command, CommandResult, TableContent, TestProject, read};

/// The table `t` has the columns `k` and `v`. A `v` that starts with `held` or `bad` goes to quarantine.
#[derive(Clone)]
pub(super) struct TestLake {
    site: TestProject,
    strict: Table,
    lenient: Table,
}

impl TestLake {
    /// `table` is the dictionary's `table` section, and `k` has the other settings of the column `k`.
    pub fn new(mut table: Value, mut k: Value) -> Self {
        let site = TestProject::new();
        (table["schema"], k["data_type"]) = ("s".into(), "int".into());
        let mut body = json!({
            "table": table,
            "source": {"path": "in"},
            "columns": {"k": k, "v": {"data_type": "string"}},
            "constraints": {"pk": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}},
        });
        if body["table"]["write_mode"] == "append" {
            body["source"]["on_changed_file"] = "replace".into();
        } else if body["table"]["write_mode"] == "merge" {
            body["source"]["order"] = "arrival".into();
        }
        let [strict, lenient] = RULES.map(|expr| {
            body["quality_rules"] =
                json!({"r": {"type": "expression", "expr": expr, "severity": "QUARANTINE"}});
            site.declare(json!({"t": body})).remove(0)
        });
        Self { site, strict, lenient }
    }

    /// Returns a lake with a copy of the tables, which shares the source files.
    pub fn fork(&self) -> Self {
        Self { site: self.site.fork(), ..self.clone() }
    }

    /// Restores the table's folder from a fork, and leaves the quarantine's folder unchanged.
    pub fn restore(&self, backup: &Self) {
        self.site.restore(&backup.site, "t");
    }

    /// Writes a source file. Each revision gets its own modification time, however coarse the file system's clock is.
    pub fn write(&self, file: usize, revision: u64, rows: &str) {
        std::fs::write(self.site.numbered(file), format!("k,v\n{rows}")).unwrap();
        let written = std::fs::File::options().write(true).open(self.site.numbered(file)).unwrap();
        written.set_modified(UNIX_EPOCH + Duration::from_secs(revision)).unwrap();
    }

    pub fn run(&self, command: &Command, injector: &Arc<FaultInjector>) -> CommandResult {
        self.site.run(
            if *command == Command::Replay { &self.lenient } else { &self.strict },
            command,
            injector,
        )
    }

    #[track_caller]
    pub fn run_undisturbed(&self, command: &Command) -> CommandResult {
        let result = self.run(command, &Arc::default());
        assert!(result.is_done() && !result.has_code("quarantine_gone"), "{command:?}: {result:?}");
        result
    }

    pub fn table(&self) -> &Table {
        &self.strict
    }

    /// Reads the table and its quarantine.
    pub fn content(&self) -> [TableContent; 2] {
        self.site
            .visit(&self.strict, async |store| [read(&store).await, read(&store.quarantine().unwrap()).await])
    }

    pub fn paths(&self) -> Vec<Path> {
        self.site.paths()
    }
}

/// The table's strict rule, and the lenient rule that replays use.
pub(super) const RULES: [&str; 2] = ["v NOT LIKE 'bad%' AND v NOT LIKE 'held%'", "v NOT LIKE 'bad%'"];

/// Whether the path is a Delta log entry of the table, as opposed to its quarantine.
pub(super) fn is_commit(path: &Path) -> bool {
    path.as_ref().contains("/t/_delta_log/") && path.extension() == Some("json")
}
