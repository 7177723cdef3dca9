//! The lake in `fixtures/lake_v1` stays fully usable, in another folder and with other modification times.

use serde_json::{Value, json};

use crate::support::{Sandbox, repository};

fn old_lake() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1"), "");
    sandbox
}

fn runs(sandbox: &Sandbox, table: &str) -> Vec<Value> {
    let history = sandbox.json(&["history", &format!("d/{table}.yaml")], 0);
    history["tables"][0]["runs"].as_array().unwrap().clone()
}

#[test]
fn loads_go_on_where_version_1_left_off() {
    let sandbox = old_lake();
    let before = sandbox.lake();
    for table in sandbox.json(&["apply", "d"], 0)["tables"].as_array().unwrap() {
        assert_eq!((&table["status"], &table["changes"]), (&json!("unchanged"), &json!([])), "{table}");
    }
    assert!(sandbox.lake() == before);

    sandbox.write("in/events/3.csv", "id,day,amount\n7,2024-01-07,7.00\n8,2024-04-08,0\n");
    // Id 2 was deleted at version 5.
    sandbox.write("in/customers/4.csv", "id,city,version,op\n2,Lima,4,U\n4,Cork,2,U\n");
    sandbox.write("in/prices/3.csv", "id,price,since\n1,11,2024-02-01\n");
    for command in [&["apply", "d"][..], &["optimize", "d"], &["vacuum", "d", "--retain", "0h", "--force"]] {
        sandbox.json(command, 0);
    }
    let events = ["1 | 2024-01", "2 | 2024-02", "5 | 2024-03", "7 | 2024-01"];
    assert_eq!(sandbox.select("events", "id, _partition_day"), events);
    assert_eq!(sandbox.select("events_quarantine", "count(*)"), ["4"]);
    assert_eq!(sandbox.select("customers", "id, city"), ["1 | Bern", "3 | Graz", "4 | Cork"]);
    let prices = ["1 | 10 | 2024-02-01", "1 | 11 | 2024-03-01", "1 | 12 | NULL", "2 | 20 | NULL"];
    assert_eq!(sandbox.select("prices", "id, price, _valid_to"), prices);
}

#[test]
fn runs_of_version_1_have_their_history_and_reports() {
    let sandbox = old_lake();
    let runs = runs(&sandbox, "events");
    let statuses: Vec<_> = runs.iter().map(|run| &run["status"]).collect();
    assert_eq!(statuses, ["applied", "rejected", "applied"]);
    for (run, rule) in runs.iter().zip(["type:day", "key", "amount_positive"]) {
        let id = run["run_id"].as_str().unwrap();
        let report = sandbox.json(&["report", "d/events.yaml", "--run", id, "--report", "r.html"], 0);
        let rules = report["tables"][0]["rules"].as_array().unwrap();
        assert!(rules.iter().any(|found| found["name"] == rule && found["failed"] == 1), "{report}");
        assert!(std::fs::read_to_string(sandbox.path("r.html")).unwrap().contains(id));
    }
}

#[test]
fn rows_that_version_1_quarantined_can_be_replayed() {
    let sandbox = old_lake();
    let dictionary = std::fs::read_to_string(sandbox.path("d/events.yaml")).unwrap();
    sandbox.write("d/events.yaml", dictionary.replace("amount > 0", "amount > -5"));
    sandbox.json(&["quarantine", "replay", "d/events.yaml"], 0);
    assert_eq!(sandbox.select("events", "id, amount"), ["1 | 10.00", "2 | 20.00", "3 | -3.00", "5 | 50.00"]);
    assert_eq!(sandbox.select("events_quarantine", "_status"), ["open", "open", "released"]);
}

#[test]
fn runs_of_version_1_can_be_reverted() {
    let sandbox = old_lake();
    for (table, run) in [("events", 0), ("customers", 1), ("prices", 1)] {
        let id = runs(&sandbox, table)[run]["run_id"].take();
        sandbox.json(&["revert", &format!("d/{table}.yaml"), "--run", id.as_str().unwrap()], 0);
    }
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(sandbox.select("events", "id"), ["5"]);
    assert_eq!(sandbox.select("events_quarantine", "_source_file"), ["in/events/2.csv"]);
    assert_eq!(sandbox.select("customers", "id, city"), ["1 | Oslo", "2 | Lima", "3 | Graz", "4 | Kiel"]);
    assert_eq!(sandbox.select("prices", "id, price, _is_current"), ["1 | 10 | true", "2 | 20 | true"]);
}
