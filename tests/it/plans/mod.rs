//! Plans: what they show against a lake or a base checkout, and applying a saved plan.

mod base;
mod changes;
mod impact;
mod markdown;
mod saved;
mod snapshots;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A project whose table `t` has the key `k` and the text `v`, and these rows pending.
fn project(rows: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int", "key": true}, "v": {"data_type": "string"}});
    sandbox.define("t", &json!({"columns": columns}));
    sandbox.write("in/t/1.csv", format!("k,v\n{rows}"));
    sandbox
}

/// The project of `project`, with the rows loaded.
fn loaded(rows: &str) -> Sandbox {
    let sandbox = project(rows);
    sandbox.json(&["apply", "d"], 0);
    sandbox
}

/// Declares a downstream table that reads the loaded files of another table.
fn define_reader(sandbox: &Sandbox, name: &str, source: &str) {
    let source = json!({"path": null, "table": format!("main.s.{source}")});
    sandbox.define(name, &json!({"source": source, "columns": {"k": {"data_type": "int"}}}));
}

fn rule(expr: &str) -> Value {
    json!({"quality_rules": {"r": {"type": "expression", "expr": expr}}})
}

/// A foreign key from `k` to the `k` of another table.
fn refers_to(table: &str) -> Value {
    let reference = json!({"schema": "s", "table": table, "columns": ["k"]});
    json!({"constraints": {"known": {"type": "foreign_key", "columns": ["k"], "reference": reference}}})
}

/// One table's entry in the output.
#[track_caller]
fn entry(json: &Value, name: &str) -> Value {
    let mut tables = json["tables"].as_array().unwrap().iter();
    tables
        .find(|table| table["table"] == format!("main.s.{name}"))
        .unwrap_or_else(|| panic!("{json}"))
        .clone()
}

/// One field of each of a list's items.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
