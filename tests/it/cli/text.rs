//! The human-readable output.

use regex::Regex;
use serde_json::json;

use super::project;
use crate::support::Sandbox;

#[test]
fn the_summary_shows_each_outcome_and_each_failure() {
    let sandbox = project("1,a\n2,b\n3,c\n4,d\n0,e\n-1,f\n-2,g\n-3,h\n");
    let text = sandbox.run(&["apply", "d"]).exits(0).stdout;
    let expected = "\
✓ main.s.t  applied  new table · in/t/1.csv
    read         8
    inserted     4   50.0%  ███████████████
    quarantined  4   50.0%  ███████████████

    ✗ positive  QUARANTINE  4 rows
      n > 0 must be true
        in/t/1.csv:6  n = \"0\"
        in/t/1.csv:7  n = \"-1\"
        in/t/1.csv:8  n = \"-2\"
        … and 1 more

Tables: 1 applied in 0.0 s.
";
    assert_eq!(Regex::new(r"[\d.]+ s\.").unwrap().replace(&text, "0.0 s."), expected);
}

#[test]
fn an_error_in_a_dictionary_is_shown_in_its_line() {
    let sandbox = Sandbox::new();
    let lines = ["data_dictionary:", "  t:", "    table: {schema: s, write_mode: append}", "    columns:"];
    sandbox
        .write("t.yaml", format!("{}\n      größe: {{data_type: int, nulable: false}}\n", lines.join("\n")));
    let expected = " --> t.yaml:5:31
  |
5 |       größe: {data_type: int, nulable: false}
  |                               ^^^^^^^
  |
  = help: did you mean `nullable`?
";
    sandbox.run(&["validate", "t.yaml"]).exits(2).says(expected);
}

#[test]
fn the_plan_shows_what_apply_would_do() {
    let sandbox = project("1,a\n");
    let plan = |flags: &[&str]| sandbox.run(&[&["plan", "d"], flags].concat()).exits(0);
    plan(&[]).says("+ main.s.t  will be created").says("+ in/t/1.csv  8 B").says("Plan: 1 to create.");
    plan(&["--explain"]).says("DataFusion plan").says("Exec");
    assert!(sandbox.lake().is_empty());
    let offline = plan(&["--offline"]).says("positive").stdout;
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(plan(&["--offline"]).stdout, offline);
    plan(&[]).says("= main.s.t  is up to date");
    sandbox.write("in/t/2.csv", "n,s\n2,b\n");
    plan(&[]).says("~ main.s.t  will be loaded");
    sandbox.define("t", &json!({"columns": {"n": {"data_type": "bigint"}}}));
    plan(&[]).says("~ rewrite").says("Plan: 1 to migrate.");
}

#[test]
fn history_lists_applied_and_rejected_runs() {
    let sandbox = project("1,a\n0,b\n");
    sandbox.run(&["history", "d"]).exits(0).says("no runs yet");
    let first = sandbox.json(&["apply", "d"], 0)["tables"][0]["run_id"].take();
    sandbox.write("in/t/2.csv", "n\n1\n");
    sandbox.json(&["apply", "d", "--dry-run"], 1);
    sandbox.json(&["apply", "d"], 1);
    let text = sandbox.run(&["history", "d"]).exits(0).says(first.as_str().unwrap());
    text.says("2 rows from in/t/1.csv: 1 inserted, 1 quarantined")
        .says("failed: positive (1)")
        .says("rejected");
    let runs = sandbox.json(&["history", "d"], 0)["tables"][0]["runs"].take();
    let statuses: Vec<_> = runs.as_array().unwrap().iter().map(|run| &run["status"]).collect();
    assert_eq!(statuses, ["applied", "rejected"]);
}

#[test]
fn maintenance_reports_what_it_did() {
    let sandbox = project("1,a\n");
    sandbox.json(&["apply", "d"], 0);
    sandbox.write("in/t/2.csv", "n,s\n2,b\n");
    sandbox.json(&["apply", "d"], 0);
    sandbox.run(&["optimize", "d"]).exits(0).says("rewrote 2 files").says("as 1 file");
    sandbox.run(&["vacuum", "d", "--retain", "2 weeks"]).exits(0).says("nothing to delete");
    let vacuum = ["vacuum", "d", "--retain", "0", "--force", "--dry-run"];
    sandbox.run(&vacuum).exits(0).says("would delete 2 files").says(".parquet");
}
