//! Where a report may be written.

use std::fs;

use serde_json::json;

use super::{project, read};
use crate::support::Sandbox;

#[test]
fn an_unusable_path_is_refused_before_the_load() {
    let sandbox = project("1,a\n");
    sandbox.write("folder.html/x", "");
    sandbox.write("locked.html", "kept");
    let mut permissions = sandbox.path("locked.html").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(sandbox.path("locked.html"), permissions).unwrap();
    sandbox.write("other.json", r#"{"data_dictionary": {}}"#);
    sandbox.write("table/_delta_log/0.json", "");
    let long = format!("{}.html", "x".repeat(300));
    for (path, why) in [
        ("r.pdf", "names no kind of report"),
        ("r", "names no kind of report"),
        ("missing/r.html", "its folder does not exist"),
        ("locked.html/r.html", "cannot write the report"),
        ("folder.html", "not a plain file"),
        ("new.html/", "names a folder"),
        ("locked.html", "read-only"),
        (&long, "cannot write the report"),
        ("other.json", "it is a dictionary"),
        ("in/r.html", "main.s.t would read it as a source"),
        ("d/../in/r.jsonl", "would read it as a source"),
        ("table/_delta_log/1.json", "inside a table"),
    ] {
        sandbox.run(&["apply", "d", "--report", "good.html", "--report", path]).exits(2).says(why);
        assert!(sandbox.lake().is_empty() && !sandbox.path("good.html").exists(), "{path}");
    }
    assert_eq!(read(&sandbox, "locked.html"), "kept");
}

#[test]
fn a_source_is_never_written_over() {
    let (sandbox, rows) = (Sandbox::new(), "{\"k\": 1}\n");
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "int"}}, "source": {"path": "../*.jsonl"}}));
    sandbox.write("rows.jsonl", rows);
    sandbox.run(&["apply", "d", "--report", "rows.jsonl"]).exits(2).says("as a source");
    sandbox.run(&["apply", "d", "--dry-run", "--report", "beside.json"]).exits(0);
    // With an invalid dictionary, the sources are unknown.
    sandbox.define("t", &json!({"colums": {}}));
    sandbox.run(&["apply", "d", "--report", "rows.jsonl", "--report", "beside.json"]).exits(2);
    assert_eq!(read(&sandbox, "rows.jsonl"), rows);
    assert!(read(&sandbox, "beside.json").contains("colums"));
}

#[test]
fn a_report_replaces_the_last_and_leaves_nothing_else() {
    let sandbox = project("1,long\n");
    sandbox.write("out/R.HTML", "old");
    sandbox.run(&["apply", "d", "--report", "out/R.HTML", "--report", "out/r.jsonl"]).exits(0);
    assert!(read(&sandbox, "out/R.HTML").starts_with("<!doctype html>"));
    assert_eq!(sandbox.path("out").read_dir().unwrap().count(), 2);
}
