//! One table of two columns, whose files are loaded one at a time.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use ingestia_project::project::Table;
use object_store::path::Path;
use serde_json::{Value, json};

use super::fault_injector::FaultInjector;
use super::site::{Command, Content, Ended, Site, read};

/// The table `t` has the columns `k` and `v`. A `v` that starts with `held` or `bad` goes to quarantine.
#[derive(Clone)]
pub(super) struct TestLake {
    site: Site,
    strict: Table,
    lenient: Table,
}

impl TestLake {
    /// `k` gives that column's other keys.
    pub fn new(mut table: Value, mut k: Value) -> Self {
        let site = Site::new();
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

    /// The same source files, and a copy of the lake.
    pub fn fork(&self) -> Self {
        Self { site: self.site.fork(), ..self.clone() }
    }

    /// Puts the table's folder back as it is in a fork, and leaves the quarantine's alone.
    pub fn restore(&self, backup: &Self) {
        self.site.restore(&backup.site, "t");
    }

    /// Each revision gets a time of its own, however coarse the file system's clock is.
    pub fn write(&self, file: usize, revision: u64, rows: &str) {
        std::fs::write(self.site.numbered(file), format!("k,v\n{rows}")).unwrap();
        let written = std::fs::File::options().write(true).open(self.site.numbered(file)).unwrap();
        written.set_modified(UNIX_EPOCH + Duration::from_secs(revision)).unwrap();
    }

    pub fn run(&self, command: &Command, injector: &Arc<FaultInjector>) -> Ended {
        self.site.run(
            if *command == Command::Replay { &self.lenient } else { &self.strict },
            command,
            injector,
        )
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
        self.site
            .visit(&self.strict, async |place| [read(&place).await, read(&place.quarantine().unwrap()).await])
    }

    pub fn paths(&self) -> Vec<Path> {
        self.site.paths()
    }
}

/// The table's rule, and the one under which it is replayed.
pub(super) const RULES: [&str; 2] = ["v NOT LIKE 'bad%' AND v NOT LIKE 'held%'", "v NOT LIKE 'bad%'"];

/// Whether this is a log entry of the table itself.
pub(super) fn is_commit(path: &Path) -> bool {
    path.as_ref().contains("/t/_delta_log/") && path.extension() == Some("json")
}
