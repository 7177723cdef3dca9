//! Lineage: the graph and its command, the events of runs, and the static catalog.

mod catalog;
mod command;
mod databases;
mod events;
mod transports;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

/// Files load into `orders` and `people`, a query over both loads `totals`, and a dashboard reads one column of
/// `totals`.
pub fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define(
        "people",
        &json!({"columns": {
            "id": {"data_type": "int", "key": true},
            "city": {"data_type": "string"},
        }}),
    );
    sandbox.define("orders", &json!({
        "table": {"description": "One row per order.", "owner": "sales", "tags": ["finance"]},
        "source": {"path": "../in/orders/*.csv"},
        "columns": {
            "who": {"data_type": "int"},
            "day": {"data_type": "date", "partition": "month"},
            "qty": {"data_type": "int"},
            "Price": {"data_type": "int", "target_column": "price"},
            "total": {"data_type": "int", "transform_expr": "qty * price"},
        },
        "quality_rules": {"some": {"type": "expression", "expr": "qty > 0", "severity": "QUARANTINE"}},
        "constraints": {"known": {
            "type": "foreign_key", "columns": ["who"], "reference": {"schema": "s", "table": "people", "columns": ["id"]},
        }},
    }));
    sandbox.define("totals", &json!({
        "table": {"write_mode": "overwrite", "consumers": [{"name": "Revenue", "owner": "cfo", "columns": ["revenue"]}]},
        "source": {"path": null, "query": "select p.city, sum(o.total) revenue from S.Orders o join s.people p on p.id = o.who group by 1"},
        "columns": {"city": {"data_type": "string"}, "revenue": {"data_type": "bigint"}},
    }));
    sandbox.write("in/people/1.csv", "id,city\n1,Oslo\n");
    sandbox.write("in/orders/1.csv", "who,day,qty,Price\n1,2024-03-09,2,3\n1,2024-03-09,0,1\n");
    sandbox
}

/// Runs a command with these variables, and no other OpenLineage settings.
fn run_with(sandbox: &Sandbox, args: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = sandbox.command(args);
    let inherited = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.to_string_lossy().starts_with("OPENLINEAGE"));
    inherited.for_each(|name| _ = command.env_remove(name));
    Output::of(
        command
            .env_remove("OPENLINEAGE_DISABLED")
            .env("HOME", sandbox.path("home"))
            .envs(variables.iter().copied()),
    )
}

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// The events that a command sends.
#[track_caller]
fn events_of(sandbox: &Sandbox, args: &[&str], exit: i32) -> Vec<Value> {
    lines(&run_with(sandbox, args, &[("OPENLINEAGE__TRANSPORT__TYPE", "console")]).exits(exit).stderr)
}

/// The one event of this kind for the job `main.s.<job>`.
#[track_caller]
fn event<'a>(events: &'a [Value], kind: &str, job: &str) -> &'a Value {
    let is_it =
        |event: &&Value| event["eventType"] == kind && event["job"]["name"] == format!("main.s.{job}");
    let found: Vec<_> = events.iter().filter(is_it).collect();
    assert_eq!(found.len(), 1, "{kind} of {job} in {events:#?}");
    found[0]
}

/// The text under `key` in each item of an array.
fn each(items: &Value, key: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

/// The canonical form of a project path, as it appears in a dataset's name.
fn real(sandbox: &Sandbox, path: &str) -> String {
    sandbox.path("").canonicalize().unwrap().join(path).display().to_string()
}
