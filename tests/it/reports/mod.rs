//! `--report` and `report`.

mod files;
mod kinds;
mod past;
mod sensitive;
mod sizes;
mod violations;

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// The extension of every kind of report that can be made from a run record.
const ENDINGS: [&str; 5] = ["html", "md", "json", "xml", "sarif"];

const DICTIONARY: &str = "\
data_dictionary:
  t:
    table: {schema: s, write_mode: append, on_invalid_row: QUARANTINE}
    source: {path: ../in}
    columns:
      Order No: {target_column: k, data_type: int, key: true}
      v: {data_type: string}
    quality_rules:
      short: {type: length, severity: QUARANTINE, description: Codes are short., params: {column: v, max: 2}}
      small: {type: expression, expr: k < 4, severity: WARN}
      positive: {type: expression, expr: k > 0}
";

/// A table with a rule of each common severity, and one file.
fn project(rows: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("d/t.yaml", DICTIONARY);
    sandbox.write("in/1.csv", format!("Order No,v\n{rows}"));
    sandbox
}

/// Runs a command that writes `<name>.<ending>` for each of the `endings`, and returns what it printed.
#[track_caller]
fn report(sandbox: &Sandbox, command: &[&str], name: &str, endings: &[&str], exit: i32) -> String {
    let flags: Vec<_> = endings.iter().map(|ending| format!("--report={name}.{ending}")).collect();
    let words: Vec<_> = command.iter().copied().chain(flags.iter().map(String::as_str)).collect();
    sandbox.run(&words).exits(exit).text()
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path(name)).unwrap()
}

fn read_json(sandbox: &Sandbox, name: &str) -> Value {
    serde_json::from_str(&read(sandbox, name)).unwrap()
}

fn read_lines(sandbox: &Sandbox, name: &str) -> Vec<Value> {
    read(sandbox, name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn rule<'a>(output: &'a Value, name: &str) -> &'a Value {
    output["tables"][0]["rules"].as_array().unwrap().iter().find(|rule| rule["name"] == name).unwrap()
}

fn expression(expr: &str, severity: &str) -> Value {
    json!({"type": "expression", "expr": expr, "severity": severity})
}
