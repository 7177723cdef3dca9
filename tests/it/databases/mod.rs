//! SQLite as a source, and `discover`. The servers' tests are in tests/servers.

mod discover;
mod increments;
mod reading;

use serde_json::{Value, json};

use crate::support::Sandbox;

fn execute(sandbox: &Sandbox, sql: &str) {
    rusqlite::Connection::open(sandbox.path("shop.db")).unwrap().execute_batch(sql).unwrap();
}

/// The table `t`, which reads the table `o` of shop.db.
fn define(sandbox: &Sandbox, mode: &str, columns: &Value) {
    let source = json!({"path": null, "database": "sqlite://../shop.db", "table": "o"});
    let table = json!({"write_mode": mode, "on_invalid_row": "QUARANTINE"});
    sandbox.define("t", &json!({"table": table, "source": source, "columns": columns}));
}

/// The counts that are not zero.
#[track_caller]
fn apply(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let mut rows = sandbox.json(&[&["apply", "d"], flags].concat(), 0)["tables"][0]["rows"].take();
    rows.as_object_mut().unwrap().retain(|_, count| *count != 0);
    rows
}
