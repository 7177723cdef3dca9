//! `check`, on tables that were loaded under a looser dictionary.

use serde_json::{Value, json};

use super::{failed, sample};
use crate::support::Sandbox;

fn loaded(table: &Value, files: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.define("t", &json!({"columns": {"k": {"data_type": "int"}, "v": {"data_type": "string"}}}));
    sandbox.define("t", table);
    files.iter().enumerate().for_each(|(at, rows)| sandbox.write(format!("in/t/{at}.csv"), rows));
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox
}

fn rule(expr: &str, severity: &str) -> Value {
    json!({"type": "expression", "expr": expr, "severity": severity})
}

#[test]
fn every_kind_of_check_is_counted_on_its_own_and_nothing_is_written() {
    let sandbox = loaded(&json!({}), &["k,v\n1,bad\n1,a\n2,a\n,b\n", "k,v\n3,9\n4,1\n"]);
    assert_eq!(sandbox.json(&["check", "d", "--strict"], 0)["tables"][0]["rows"]["read"], 6);
    sandbox.define("u", &json!({"columns": {"id": {"data_type": "int"}}}));
    sandbox.write("in/u/1.csv", "id\n1\n2\n");
    sandbox.run(&["apply", "d/u.yaml"]).exits(0);
    sandbox.define(
        "t",
        &json!({
            "columns": {"k": {"key": true}},
            "quality_rules": {
                "good": rule("v <> 'bad'", "ERROR"),
                "many": {"type": "row_count", "params": {"min": 7}},
                "six": {"type": "aggregate", "expr": "count(*) = 6"},
            },
            "constraints": {
                "one": {"type": "unique", "columns": ["v"]},
                "known": {"type": "foreign_key", "columns": ["k"], "reference": {"table": "u", "columns": ["id"]}},
                "small": {"type": "check", "check_expr": "k < 4"},
                "whole": {"type": "structure"},
            },
        }),
    );
    let lake = sandbox.lake();
    let output = sandbox.json(&["check", "d/t.yaml", "--report", "r.sarif", "--report", "r.jsonl"], 1);
    let expected = json!({"good": 1, "many": 1, "key": 1, "one": 1, "known": 2, "small": 1, "not_null:k": 1});
    assert_eq!(failed(&output), expected);
    assert_eq!(output["tables"][0]["status"], "rejected");
    assert_eq!(
        [&sample(&output, "small")["file"], &sample(&output, "small")["line"]],
        [&json!("in/t/1.csv"), &json!(3)]
    );
    assert_eq!(std::fs::read_to_string(sandbox.path("r.jsonl")).unwrap().lines().count(), 8);
    assert!(std::fs::read_to_string(sandbox.path("r.sarif")).unwrap().contains("not_null:k"));
    assert!(sandbox.lake() == lake);
}

#[test]
fn a_lenient_rule_passes_within_its_limit_but_a_constraint_must_hold() {
    let sandbox = loaded(&json!({}), &["k,v\n1,a\n2,b\n", "k,v\n3,a\n4,c\n"]);
    sandbox.define("t", &json!({"quality_rules": {"r": rule("v <> 'a'", "QUARANTINE")}}));
    assert_eq!(failed(&sandbox.json(&["check", "d"], 0)), json!({"r": 2}));
    sandbox.run(&["check", "d", "--strict"]).exits(4);
    for (limit, exit) in [(json!(1), 0), (json!(0), 1), (json!("50%"), 0), (json!("49%"), 1)] {
        sandbox.define("t", &json!({"quality_rules": {"r": {"max_failures": limit}}}));
        sandbox.run(&["check", "d"]).exits(exit);
    }
    for (severity, exit) in [("WARN", 0), ("SKIP", 1)] {
        let unique = json!({"type": "unique", "columns": ["v"], "severity": severity});
        sandbox.define("t", &json!({"quality_rules": null, "constraints": {"one": unique}}));
        assert_eq!(failed(&sandbox.json(&["check", "d"], exit)), json!({"one": 1}));
    }
}

#[test]
fn keys_see_the_current_rows_of_scd2_and_rules_its_history() {
    let columns = json!({"k": {"key": true}, "n": {"data_type": "int", "delta_column": true}, "boss": {"data_type": "int"}});
    let rows = "k,v,n,boss,op\n1,old,1,7,\n1,new,2,,\n2,old,1,1,\n3,x,1,,\n3,,2,,D\n4,y,1,3,\n5,z,1,4,\n";
    let sandbox = loaded(
        &json!({"table": {"write_mode": "scd2", "delete_when": "op = 'D'"}, "columns": columns}),
        &[rows],
    );
    sandbox.define(
        "t",
        &json!({
            "quality_rules": {"r": rule("v <> 'old'", "WARN"), "four": {"type": "row_count", "params": {"min": 4, "max": 4}}},
            "constraints": {
                "one": {"type": "unique", "columns": ["v"]},
                "led": {"type": "foreign_key", "columns": ["boss"], "reference": {"table": "t", "columns": ["k"]}},
            },
        }),
    );
    let output = sandbox.json(&["check", "d"], 1);
    assert_eq!(failed(&output), json!({"r": 2, "led": 1}));
    assert_eq!(sample(&output, "led")["values"], json!({"boss": "3"}));
}

#[test]
fn a_table_is_checked_in_the_shape_of_its_dictionary() {
    let sandbox = loaded(&json!({"table": {"enable_control_columns": false}}), &["k,v\n1,5\n2,five\n"]);
    let columns = json!({"v": {"data_type": "int"}, "day": {"data_type": "date"}});
    sandbox.define(
        "t",
        &json!({"columns": columns, "quality_rules": {"dated": rule("day IS NOT NULL", "WARN")}}),
    );
    let output = sandbox.json(&["check", "d"], 1);
    assert_eq!(failed(&output), json!({"dated": 1, "type:v": 1}));
    assert_eq!(output["diagnostics"][0]["code"], "table_differs");
    assert_eq!(sample(&output, "type:v")["file"], "main.s.t");
}

#[test]
fn a_stale_table_fails_by_the_given_clock() {
    let recent = json!({"type": "freshness", "params": {"column": "at", "max_age": "1 hour"}});
    let sandbox = loaded(
        &json!({"columns": {"at": {"data_type": "timestamp"}}}),
        &["k,v,at\n1,a,2024-03-09 12:00:00\n"],
    );
    sandbox.define("t", &json!({"quality_rules": {"recent": recent}}));
    sandbox.run(&["check", "d", "--as-of", "2024-03-09T13:00:00Z"]).exits(0);
    sandbox
        .run(&["check", "d", "--as-of", "2024-03-09T13:30:00Z"])
        .exits(1)
        .says("which is 1 hour 30 minutes old");
    sandbox
        .run(&["check", "d", "--as-of", "2024-03-12T13:30:07Z"])
        .exits(1)
        .says("is over 3 days 1 hour old");
}

#[test]
fn a_missing_table_fails_and_the_others_are_still_checked() {
    let sandbox = loaded(&json!({}), &["k,v\n1,a\n"]);
    sandbox.define("new", &json!({"columns": {"k": {"data_type": "int"}}}));
    let output = sandbox.json(&["check", "d", "--report", "r.html"], 3);
    let page = std::fs::read_to_string(sandbox.path("r.html")).unwrap();
    assert!(page.contains("1 of 2 tables did not pass the check") && page.contains("Not checked"));
    assert_eq!(output["diagnostics"][0]["code"], "missing_table");
    assert_eq!([&output["tables"][0]["status"], &output["tables"][1]["status"]], ["failed", "unchanged"]);
    assert!(!sandbox.table_path("new").exists());
}

#[test]
fn the_page_is_red_only_for_a_table_that_fails() {
    let sandbox = loaded(&json!({}), &["k,v\n1,a\n"]);
    for (severity, exit, hue) in [("WARN", 0, "warn"), ("ERROR", 1, "bad")] {
        sandbox.define("t", &json!({"quality_rules": {"r": rule("k > 1", severity)}}));
        sandbox.run(&["check", "d", "--report", "r.html"]).exits(exit);
        let page = std::fs::read_to_string(sandbox.path("r.html")).unwrap();
        assert!(page.contains(&format!(r#"<rect class="{hue}" x="0"#)), "{page}");
    }
}
