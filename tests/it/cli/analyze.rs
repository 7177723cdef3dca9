//! `apply --analyze`.

use serde_json::json;

use super::project;
use crate::support::Sandbox;

/// A metric of the node whose line starts with this name.
fn metric<'a>(plan: &'a str, node: &str, name: &str) -> &'a str {
    let line = plan.lines().find(|line| line.trim_start().starts_with(node)).unwrap();
    line.split_once(&format!("{name}=")).unwrap().1.split([',', ']']).next().unwrap()
}

#[test]
fn each_node_shows_its_rows_and_time() {
    let sandbox = project("1,a\n2,b\n");
    let shown = sandbox.run(&["apply", "d", "--analyze", "--dry-run"]);
    shown
        .exits(0)
        .says("CheckedScanExec")
        .says("output_rows=2")
        .says("elapsed_compute=")
        .says("peak_reserved_memory=");
    let json = sandbox.run(&["apply", "d", "--format", "json"]).exits(0).json();
    assert!(json["tables"][0].get("analysis").is_none());
}

#[test]
fn a_spill_is_charged_to_the_node_that_causes_it() {
    let rows: String = (0..8_000).map(|k| format!("{k},1,{k:01000}\n")).collect();
    let analysis = |limit: &str| {
        let sandbox = Sandbox::new();
        let columns = json!({
            "k": {"data_type": "int", "key": true},
            "v": {"data_type": "int", "delta_column": true},
            "s": {"data_type": "string"},
        });
        sandbox.define("t", &json!({"table": {"write_mode": "merge"}, "columns": columns}));
        sandbox.write("in/t/1.csv", format!("k,v,s\n{rows}"));
        let output = sandbox.run(&["apply", "d", "--analyze", "--format", "json", "--memory-limit", limit]);
        output.exits(0).json()["tables"][0]["analysis"].as_str().unwrap().to_owned()
    };
    let (tight, roomy) = (analysis("16MB"), analysis("1GB"));
    assert_ne!(metric(&tight, "MergeExec", "spill_count"), "0", "{tight}");
    assert_eq!(metric(&tight, "CheckedScanExec", "spill_count"), "0", "{tight}");
    assert_eq!(metric(&roomy, "MergeExec", "spill_count"), "0", "{roomy}");
    assert!(roomy.trim_end().ends_with(" MB"), "the buffered rows are reserved: {roomy}");
}

#[test]
fn a_cluster_refuses_it() {
    project("1,a\n").run(&["apply", "d", "--analyze", "--cluster", "127.0.0.1:1"]).exits(2).says("--local");
}
