//! Test support: a [`Sandbox`] is a project in a temporary folder, driven through the built binary as a user would.

#[cfg(feature = "cluster")]
mod cluster;
mod output;
mod stored;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

#[cfg(feature = "cluster")]
pub use self::cluster::{Cluster, Server};
pub use self::output::Output;

/// A temporary project. Dictionaries are in `d/`, each table's source files in `in/<name>/`, and tables in
/// `lake/main/s/`.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("ingestia.yaml", "{}\n");
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Deletes a file, or a folder with its content.
    pub fn remove(&self, name: &str) {
        let path = self.path(name);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Replaces a file by `<name>.gz`, which is newer.
    pub fn gzip(&self, name: &str) {
        let mut packed = Vec::new();
        let plain = File::open(self.path(name)).unwrap();
        GzEncoder::new(plain, Compression::fast()).read_to_end(&mut packed).unwrap();
        self.write(format!("{name}.gz"), packed);
        self.remove(name);
    }

    /// Makes a file look as if it was modified that long ago.
    pub fn age(&self, name: &str, age: Duration) {
        File::open(self.path(name)).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }

    /// Copies the files below a folder into the folder `to` of the project.
    pub fn copy(&self, from: &Path, to: &str) {
        for (name, content) in files(from) {
            self.write(Path::new(to).join(name), content);
        }
    }

    /// Writes `d/<name>.yaml`, or changes it. `patch` is a JSON merge patch, in which null removes a key.
    /// A new dictionary starts as an `append` table in schema `s` that reads `in/<name>/`.
    pub fn define(&self, name: &str, patch: &Value) {
        let file = format!("d/{name}.yaml");
        let mut dictionary = match fs::read(self.path(&file)) {
            Ok(text) => serde_json::from_slice(&text).unwrap(),
            Err(_) => json!({"data_dictionary": {name: {
                "table": {"schema": "s", "write_mode": "append"},
                "source": {"path": format!("../in/{name}")},
            }}}),
        };
        merge(&mut dictionary["data_dictionary"][name], patch);
        self.write(file, format!("{dictionary:#}\n"));
    }

    /// Builds a command for the binary that runs in the project's folder, without the caller's environment settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ingestia"));
        command.args(args).current_dir(self.0.path()).stdin(Stdio::null());
        for name in ["INGESTIA_LAKE", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        command.env("OPENLINEAGE_DISABLED", "true");
        // All sandboxes share one config folder, so that tests never touch the real user's cluster credentials.
        command.env("XDG_CONFIG_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// Runs a command with `--format json`, asserts its exit status, and returns the JSON object.
    #[track_caller]
    pub fn json(&self, args: &[&str], exit: i32) -> Value {
        self.run(&[args, &["--format", "json"]].concat()).exits(exit).json()
    }

    /// The table's Delta version, or None while there is no table.
    pub fn version(&self, table: &str) -> Option<u64> {
        stored::version(&self.table_path(table))
    }

    /// The sorted rows of `SELECT <columns> FROM <table>`, read by delta-rs, each as `1 | a | NULL`.
    pub fn select(&self, table: &str, columns: &str) -> Vec<String> {
        stored::select(&self.table_path(table), columns)
    }

    /// The rows that result from replaying the table's change data feed, formatted as in `select`.
    pub fn replay_feed(&self, table: &str, columns: &str) -> Vec<String> {
        stored::replay_feed(&self.table_path(table), columns)
    }

    /// Every file of the lake and its content.
    pub fn lake(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files(&self.path("lake"))
    }

    /// Returns a table's folder. A name with a slash is a path in the project, and one with dots is a table's full
    /// name.
    pub fn table_path(&self, table: &str) -> PathBuf {
        match table {
            _ if table.contains('/') => self.path(table),
            _ if table.contains('.') => self.path("lake").join(table.replace('.', "/")),
            _ => self.path("lake/main/s").join(table),
        }
    }
}

/// A folder of this repository.
pub fn repository(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let read = |path: &Path| (path.strip_prefix(folder).unwrap().to_owned(), fs::read(path).unwrap());
    entries.map(|entry| read(entry.path())).collect()
}

fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => drop(target.shift_remove(key)),
                    _ => merge(target.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (target, patch) => *target = patch.clone(),
    }
}
