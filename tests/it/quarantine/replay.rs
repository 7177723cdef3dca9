//! Replay and discard as runs.

use std::fs;

use serde_json::json;

use super::{open, orders, relax, table, with_quarantined};
use crate::support::{Sandbox, repository};

#[test]
fn rows_that_pass_are_released_once_and_the_others_stay_with_todays_violations() {
    let sandbox = with_quarantined("k,v\n1,a\n2,bad\nthree,c\n4,bad\n");
    let first = sandbox.select("t_quarantine", "DISTINCT _ingestion_id, _batch_id");
    relax(&sandbox);
    sandbox.define("t", &json!({"quality_rules": {"small": {"type": "expression", "expr": "k < 4", "severity": "QUARANTINE"}}}));

    let (before, dry) = (sandbox.lake(), table(&sandbox, &["replay", "--dry-run"], 0));
    assert_eq!(sandbox.lake(), before);
    let real = table(&sandbox, &["replay", "--strict", "--as-of", "2030-01-01T00:00:00Z"], 4);
    assert_eq!(
        (&dry["rows"], &real["rows"]["inserted"], &real["rows"]["quarantined"]),
        (&real["rows"], &json!(1), &json!(2))
    );
    assert_eq!(
        sandbox.select("t", "k, _source_file, _source_line"),
        ["1 | in/t/1.csv | 2", "2 | in/t/1.csv | 3"]
    );
    assert!(sandbox.select("t", "max(_ingestion_dt)")[0].starts_with("2030-01-01"));
    let expected = ["3 | [good] | released", "4 | [type:k] | open", "5 | [small] | open"];
    assert_eq!(sandbox.select("t_quarantine", "_source_line, _violations, _status"), expected);
    assert_eq!(sandbox.select("t_quarantine", "DISTINCT _ingestion_id, _batch_id"), first);

    let before = sandbox.lake();
    assert_eq!(table(&sandbox, &["replay"], 0)["status"], "unchanged");
    assert_eq!(sandbox.lake(), before);
    let history = sandbox.json(&["history", "d"], 0);
    assert_eq!(history["tables"][0]["runs"][1]["operation"], "replay");
}

#[test]
fn a_row_that_now_fails_at_error_rejects_the_replay() {
    let sandbox = with_quarantined("k,v\n1,bad\n");
    sandbox.define("t", &json!({"quality_rules": {"good": {"severity": "ERROR"}}}));
    assert_eq!(table(&sandbox, &["replay"], 1)["status"], "rejected");
    assert_eq!(open(&sandbox), ["2"]);
}

#[test]
fn a_replay_writes_reports_but_not_over_its_export() {
    let sandbox = with_quarantined("k,v\n1,bad\n");
    table(&sandbox, &["replay", "--report", "all.jsonl"], 0);
    let violations = fs::read_to_string(sandbox.path("all.jsonl")).unwrap();
    assert!(violations.lines().count() == 1 && violations.contains("in/t/1.csv"), "{violations}");
    sandbox.run(&["quarantine", "replay", "d", "--from", "all.jsonl", "--report", "all.jsonl"]).exits(2);
}

#[test]
fn racing_replays_release_a_row_once() {
    let sandbox =
        with_quarantined(&format!("k,v\n{}", String::from_iter((0..500).map(|k| format!("{k},bad\n")))));
    relax(&sandbox);
    let start = |_| sandbox.command(&["quarantine", "replay", "d", "-q"]).spawn().unwrap();
    for mut racer in Vec::from_iter((0..3).map(start)) {
        assert!(racer.wait().unwrap().success());
    }
    assert_eq!(sandbox.select("t", "count(*), count(DISTINCT k)"), ["500 | 500"]);
    assert_eq!(
        sandbox.select("t_quarantine", "count(*), min(_status), max(_status)"),
        ["500 | released | released"]
    );
}

#[test]
fn a_step_that_a_crash_left_is_finished_once() {
    let sandbox = with_quarantined("k,v\n1,bad\nx,b\n");
    relax(&sandbox);
    table(&sandbox, &["replay"], 0);
    fs::remove_file(sandbox.table_path("t_quarantine").join(format!("_delta_log/{:020}.json", 1))).unwrap();
    assert_eq!(open(&sandbox), ["2", "3"]);

    let before = sandbox.lake();
    assert_eq!(table(&sandbox, &["list"], 0)["open"], 1);
    assert_eq!(sandbox.lake(), before);
    assert_eq!(table(&sandbox, &["replay"], 0)["status"], "unchanged");
    assert_eq!(sandbox.select("t", "k"), ["1"]);
    assert_eq!(sandbox.select("t_quarantine", "_source_line, _status"), ["2 | released", "3 | open"]);
}

#[test]
fn a_step_whose_files_were_vacuumed_releases_no_row_twice() {
    let sandbox = with_quarantined("k,v\n1,bad\n");
    relax(&sandbox);
    let before = sandbox.lake();
    table(&sandbox, &["replay"], 0);
    let written = sandbox.lake().into_keys().filter(|file| !before.contains_key(file));
    for file in written.filter(|file| file.starts_with("main/s/t_quarantine")) {
        fs::remove_file(sandbox.path("lake").join(file)).unwrap();
    }
    sandbox.run(&["quarantine", "replay", "d"]).exits(2).says("no longer in").says("--rebuild");
    sandbox.json(&["apply", "d", "--rebuild"], 0);
    assert_eq!(sandbox.select("t", "k"), ["1"]);
    assert!(open(&sandbox).is_empty());
}

#[test]
fn discard_closes_the_chosen_rows_and_needs_no_migration() {
    let sandbox = with_quarantined("k,v\n1,bad\nx,b\n");
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "string"}}}));
    let before = sandbox.lake();
    sandbox.run(&["quarantine", "discard", "d", "--dry-run"]).exits(0).says("2 rows would be discarded");
    assert_eq!(sandbox.lake(), before);
    assert_eq!(table(&sandbox, &["discard", "--rule", "good"], 0)["rows"]["skipped"], 1);
    assert_eq!(sandbox.select("t_quarantine", "_source_line, _status"), ["2 | discarded", "3 | open"]);
    sandbox.run(&["quarantine", "discard", "d"]).exits(0).says("1 row discarded");
    assert_eq!(table(&sandbox, &["discard"], 0)["status"], "unchanged");
    sandbox.run(&["history", "d"]).says("discard");
}

#[test]
fn rows_on_one_line_are_told_apart() {
    let sandbox = orders();
    sandbox.write("in/t/1.json", r#"[{"k":1,"v":"bad"},{"k":1,"v":"bad"},{"k":"x"},{"k":"x"}]"#);
    sandbox.run(&["apply", "d"]).exits(0);
    relax(&sandbox);
    table(&sandbox, &["replay"], 0);
    assert_eq!((sandbox.select("t", "k").len(), open(&sandbox).len()), (2, 2));
}

#[test]
fn a_malformed_row_is_not_loaded_for_the_fields_that_it_happens_to_have() {
    let sandbox = with_quarantined("k,v\n1\n2,b,c\n3,\"c\"d\n4,d\n");
    assert_eq!(table(&sandbox, &["replay"], 0)["status"], "unchanged");
    assert_eq!(open(&sandbox), ["2", "3", "4"]);
}

#[test]
fn a_column_that_the_file_lacked_rejects_the_replay() {
    let sandbox = with_quarantined("k,v\n1,bad\n");
    sandbox.define("t", &json!({"table": {"merge_schema": true}, "columns": {"w": {"data_type": "int"}}}));
    sandbox.run(&["quarantine", "replay", "d"]).exits(1).says("`w`").says("in/t/1.csv").says("export");
}

#[test]
fn typed_rows_of_a_lake_source_keep_their_types() {
    let sandbox = Sandbox::new();
    let at = json!({"data_type": "timestamp"});
    sandbox.define("raw", &json!({"columns": {"at": at, "n": {"data_type": "double"}}}));
    sandbox.write("in/raw/1.csv", "at,n\n2024-01-31T23:30:00Z,0.30000000000000004\n");
    sandbox.define(
        "t",
        &json!({
            "source": {"path": null, "table": "main.s.raw", "timezone": "Asia/Tokyo"},
            "columns": {"at": {"data_type": "string"}, "n": {"data_type": "decimal(5,2)"}},
            "quality_rules": {"good": {"type": "expression", "expr": "n > 1", "severity": "QUARANTINE"}},
        }),
    );
    sandbox.run(&["apply", "d"]).exits(0);
    relax(&sandbox);
    sandbox.run(&["quarantine", "replay", "d"]).exits(0);
    assert_eq!(sandbox.select("t", "at, n"), ["2024-01-31 23:30:00 | 0.30"]);
}

#[test]
fn rows_that_an_earlier_release_quarantined_are_replayed() {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1"), "");
    let dictionary = fs::read_to_string(sandbox.path("d/events.yaml")).unwrap();
    let rules = dictionary.find("    quality_rules:").unwrap();
    sandbox.write("d/events.yaml", &dictionary[..rules]);
    let rows = &sandbox.json(&["quarantine", "replay", "d/events.yaml"], 0)["tables"][0]["rows"];
    assert!(rows["read"] == 3 && rows["inserted"].as_u64() > Some(0), "{rows}");
}
