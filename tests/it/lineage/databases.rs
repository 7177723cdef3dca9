//! The lineage of a database source: offline, and as the database itself reports it.

use serde_json::{Value, json};

use super::{each, event, events_of, real};
use crate::support::Sandbox;

fn reading(source: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({"table": {"write_mode": "overwrite"}, "source": {"path": null}, "columns": {"n": {"data_type": "int"}}}));
    sandbox.define("t", &json!({"source": source}));
    sandbox
}

fn names(datasets: &Value) -> Vec<String> {
    each(datasets, "namespace")
        .into_iter()
        .zip(each(datasets, "name"))
        .map(|(namespace, name)| format!("{namespace} {name}"))
        .collect()
}

#[test]
fn offline_a_name_counts_only_if_no_search_path_can_change_it() {
    for (database, key, written, expected) in [
        (
            "postgresql://me:${NO_PASSWORD}@localhost/shop",
            "table",
            "Sales.Orders",
            Some("postgres://localhost:5432 shop.sales.orders"),
        ),
        (
            "postgres://me:hunter2@localhost:1/shop",
            "query",
            "select n from sales.\"Orders\" o",
            Some("postgres://localhost:1 shop.sales.Orders"),
        ),
        (
            "mysql://localhost/shop",
            "query",
            "select n from `Orders`",
            Some("mysql://localhost:3306 shop.Orders"),
        ),
        ("postgres://localhost/shop", "query", "select n from orders", None),
    ] {
        let json = reading(&json!({"database": database, key: written})).json(&["lineage", "d"], 0);
        assert_eq!(names(&json["tables"][0]["inputs"]), Vec::from_iter(expected), "{written}");
        assert_eq!(
            json["tables"][0]["notes"].to_string().contains("name its schema too"),
            expected.is_none()
        );
        assert!(!json.to_string().contains("hunter2"));
    }
}

#[test]
fn a_run_asks_the_database_for_files_spellings_and_columns() {
    let query =
        "attach 'old.db' as old; with r as (select * from ORDERS) select N from r join items using (k)";
    let sandbox = reading(&json!({"database": "sqlite://../shop.db", "query": query}));
    for (file, script) in [
        ("shop.db", "create table Orders as select 1 k"),
        ("old.db", "create table items as select 1 k, 2 n"),
    ] {
        rusqlite::Connection::open(sandbox.path(file)).unwrap().execute_batch(script).unwrap();
    }
    let expected = [("old.db", "items"), ("shop.db", "Orders")]
        .map(|(file, name)| format!("sqlite://{} {name}", real(&sandbox, file)));
    let events = events_of(&sandbox, &["apply", "d"], 0);
    let complete = event(&events, "COMPLETE", "t");
    assert_eq!(names(&complete["inputs"]), expected);
    assert_eq!(each(&complete["inputs"][0]["facets"]["schema"]["fields"], "name"), ["k", "n"]);
    let origins = &complete["outputs"][0]["facets"]["columnLineage"]["fields"]["n"]["inputFields"];
    assert_eq!((names(origins), each(origins, "field")), (expected[..1].to_vec(), vec!["n".to_owned()]));
    assert_eq!(complete["job"]["facets"]["sql"]["dialect"], "sqlite");

    assert_eq!(names(&sandbox.json(&["lineage", "d", "--connect"], 0)["tables"][0]["inputs"]), expected);
    let offline = sandbox.json(&["lineage", "d"], 0);
    assert_eq!(offline["tables"][0]["inputs"], json!([]));
    assert_eq!(each(&offline["diagnostics"], "code"), ["lineage_incomplete"; 2]);
}

#[test]
fn a_database_that_cannot_be_asked_gives_a_note() {
    let sandbox = reading(&json!({"database": "sqlite://../gone.db", "table": "orders"}));
    sandbox
        .run(&["lineage", "d", "--connect"])
        .exits(0)
        .says("the database could not be asked")
        .says("orders");
    assert!(!sandbox.path("gone.db").exists());
}
