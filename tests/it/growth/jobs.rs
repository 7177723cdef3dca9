//! Tables that run side by side.

use serde_json::json;

use super::{deliver, keyed};
use crate::support::Sandbox;

#[test]
fn the_output_and_the_tables_are_the_same_at_any_number_of_jobs() {
    let run = |jobs: &str| {
        let sandbox = Sandbox::new();
        let rule = json!({"r": {"type": "expression", "expr": "k > 1", "severity": "WARN"}});
        for (name, rows) in [("a", 20_000), ("b", 2), ("c", 2), ("d", 5)] {
            sandbox.define(name, &keyed("append"));
            sandbox.define(name, &json!({"quality_rules": rule}));
            deliver(&sandbox, &format!("{name}/1"), (0..rows).map(|k| format!("{k},x")));
        }
        deliver(&sandbox, "c/2", ["0,again"]);
        let sources = [
            ("e", json!({"path": null, "table": "main.s.a"})),
            ("f", json!({"path": null, "table": "main.s.c"})),
            ("g", json!({"path": "../lake/main/s/a"})),
        ];
        for (name, source) in sources {
            sandbox.define(name, &keyed("merge"));
            sandbox.define(name, &json!({"source": source}));
        }
        let output = sandbox.json(&["apply", "d", "--jobs", jobs, "--report", "all.jsonl"], 1);
        let statuses = output["tables"]
            .as_array()
            .unwrap()
            .iter()
            .map(|table| format!("{} {}", table["table"], table["status"]));
        let violations = std::fs::read_to_string(sandbox.path("all.jsonl")).unwrap();
        let tables = violations
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["table"].take());
        (
            Vec::from_iter(statuses),
            Vec::from_iter(tables),
            ["e", "g"].map(|name| sandbox.select(name, "count(*)")),
        )
    };
    let together = run("8");
    assert_eq!(together, run("1"));
    assert!(together.0.contains(&r#""main.s.f" "blocked""#.to_owned()));
    assert_eq!(together.2, [["20000"], ["20000"]]);
}

#[test]
fn a_query_that_does_not_fit_in_its_share_runs_again_alone() {
    let sandbox = Sandbox::new();
    for name in ["raw", "u1", "u2", "u3"] {
        sandbox.define(name, &keyed("append"));
        deliver(&sandbox, &format!("{name}/1"), ["1,x"]);
    }
    sandbox.run(&["apply", "d"]).exits(0);
    let query =
        "SELECT CAST(length(string_agg(repeat('x', 1000 + value % 2), '')) AS INT) AS k FROM range(40000)";
    let patch = json!({"table": {"write_mode": "overwrite"}, "source": {"path": null, "query": query}});
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "int"}}}));
    sandbox.define("t", &patch);
    sandbox.run(&["apply", "d/t.yaml", "--memory-limit", "40MB"]).exits(3);
    sandbox.run(&["apply", "d", "--memory-limit", "200MB", "--jobs", "5"]).exits(0);
    assert_eq!(sandbox.select("t", "k"), ["40020000"]);
}

#[test]
fn a_table_that_reads_a_quarantines_folder_waits_for_its_table() {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int"}, "v": {"data_type": "int"}});
    sandbox.define("a", &json!({"table": {"on_invalid_row": "QUARANTINE"}, "columns": columns}));
    deliver(&sandbox, "a/1", (0..20_000).map(|k| format!("{k},{}", if k == 5 { "x" } else { "1" })));
    let source = json!({"path": "../lake/main/s/a_quarantine"});
    let columns = json!({"line": {"data_type": "bigint", "aliases": ["_source_line"]}});
    sandbox.define("t", &json!({"table": {"write_mode": "overwrite"}, "source": source, "columns": columns}));
    sandbox.run(&["apply", "d", "--jobs", "2"]).exits(0);
    assert_eq!(sandbox.select("t", "line"), ["7"]);
}
