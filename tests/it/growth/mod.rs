//! A run reads and writes in proportion to what changes.

mod jobs;
mod key_index;
mod layers;
mod limits;
mod vectors;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A table with the key `k` and the text `v`.
fn keyed(write_mode: &str) -> Value {
    let columns = json!({"k": {"data_type": "int", "key": true}, "v": {"data_type": "string"}});
    json!({"table": {"write_mode": write_mode}, "columns": columns})
}

/// Writes the lines of `k` and `v` as a source file.
fn deliver(sandbox: &Sandbox, file: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let lines = String::from_iter(lines.into_iter().map(|line| format!("{}\n", line.as_ref())));
    sandbox.write(format!("in/{file}.csv"), format!("k,v\n{lines}"));
}

/// Applies the project, and returns the outcome of the table `t`.
fn apply(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let tables = sandbox.json(&[&["apply", "d"], flags].concat(), 0)["tables"].take();
    tables.as_array().unwrap().iter().find(|table| table["table"] == "main.s.t").unwrap().clone()
}

/// The files in the lake whose path contains `part`.
fn files(sandbox: &Sandbox, part: &str) -> Vec<PathBuf> {
    let paths = sandbox.lake().into_keys().filter(|path| path.to_string_lossy().contains(part));
    paths.map(|path| sandbox.path("lake").join(path)).collect()
}
