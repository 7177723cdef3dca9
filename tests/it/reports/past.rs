//! Reports from run records, and trends.

use serde_json::json;

use super::{ENDINGS, project, read, report};
use crate::support::{Sandbox, repository};

#[test]
fn any_run_s_reports_are_made_again() {
    let sandbox = project("1,long\n2,a\n");
    sandbox.run(&["report", "d"]).exits(2).says("main.s.t has no run yet");
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.write("in/2.csv", "Order No,v\n3,long\n5,long\nx,a\n");
    let summary = report(&sandbox, &["apply", "d"], "then", &ENDINGS, 0);
    let id = sandbox.json(&["report", "d"], 0)["tables"][0]["run_id"].as_str().unwrap().to_owned();
    sandbox.write("in/3.csv", "Order No,v\n0,a\n");
    sandbox.run(&["apply", "d"]).exits(1);

    sandbox.run(&["report", "d"]).exits(0).says("rejected").says("positive");
    let again = report(&sandbox, &["report", "d", "--run", &id[..20]], "now", &ENDINGS, 0);
    assert!(again.contains("short") && summary.starts_with(&again), "{again}");
    for ending in ENDINGS {
        assert_eq!(read(&sandbox, &format!("now.{ending}")), read(&sandbox, &format!("then.{ending}")));
    }
    assert!(read(&sandbox, "now.html").contains("The run before: 1 of 2 rows (50.0%)."));

    sandbox.run(&["report", "d", "--run", &id[..2]]).exits(2).says("give more of the id");
    sandbox.run(&["report", "d", "--run", "z"]).exits(2).says("has no run `z`");
    sandbox.run(&["report", "d", "--report", "r.jsonl"]).exits(2).says("cannot be made again");
    assert!(!sandbox.path("r.jsonl").exists());
}

#[test]
fn history_and_report_show_repairs() {
    let sandbox = project("1,a\n2,b\n");
    let id = sandbox.json(&["apply", "d"], 0)["tables"][0]["run_id"].as_str().unwrap().to_owned();
    sandbox.run(&["revert", "d", "--run", &id]).exits(0);
    assert!(report(&sandbox, &["report", "d"], "r", &["html"], 0).contains("reverted"));
    assert!(read(&sandbox, "r.html").contains("stored rows removed"));
    sandbox.write("in/2.csv", "Order No,v\n3,c\n");
    sandbox.run(&["apply", "d", "--rebuild"]).exits(0);
    let history = sandbox.run(&["history", "d"]).exits(0).says(&format!("run {id}  reverted since\n"));
    history.says(&format!("undid run {id}: 2 removed\n")).says("rebuild · version 2");
}

#[test]
fn a_trend_reads_only_the_last_runs() {
    let sandbox = project("0,a\n");
    (0..21).for_each(|_| drop(sandbox.run(&["apply", "d"]).exits(1)));
    let folder = sandbox.table_path("t").join("_ingestia/rejected");
    let oldest = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).min().unwrap();
    std::fs::write(oldest, "damaged").unwrap();
    report(&sandbox, &["report", "d"], "r", &["md"], 0);
    assert!(read(&sandbox, "r.md").contains("Failed in all 19 runs before."));
}

#[test]
fn records_of_the_first_release_give_reports() {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1"), ".");
    report(&sandbox, &["report", "d"], "r", &ENDINGS, 0);
    let (output, page) = (super::read_json(&sandbox, "r.json"), read(&sandbox, "r.html"));
    let rules =
        output["tables"].as_array().unwrap().iter().flat_map(|table| table["rules"].as_array().unwrap());
    let failed: Vec<_> = rules.filter(|rule| rule["failed"] != json!(0)).collect();
    assert!(!failed.is_empty() && failed.iter().all(|rule| page.contains(rule["name"].as_str().unwrap())));
}
