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
