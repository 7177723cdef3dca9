//! Plans against a lake: how many stored rows each change affects, and the effects on related tables.

use serde_json::{Value, json};

use super::{define_reader, each, entry, loaded, project, refers_to, rule};
use crate::support::{Output, Sandbox, repository};

fn plan(sandbox: &Sandbox, table: &str) -> Value {
    entry(&sandbox.json(&["plan", "d"], 0), table)
}

#[test]
fn each_change_counts_its_stored_rows_and_apply_agrees() {
    let constraint = |body: Value| json!({"constraints": {"c": body}});
    for (patch, failed, action, exit) in [
        (rule("k > 2"), 2, "change", 0),
        (rule("k > 0"), 0, "change", 0),
        (constraint(json!({"type": "check", "check_expr": "k > 1"})), 1, "stop", 1),
        (constraint(json!({"type": "check", "check_expr": "k > 1", "severity": "WARN"})), 1, "change", 0),
        (constraint(json!({"type": "check", "check_expr": "k > 1", "where": "v = 'x'"})), 0, "change", 0),
        (constraint(json!({"type": "unique", "columns": ["v"]})), 1, "stop", 1),
        (json!({"columns": {"v": {"nullable": false}}}), 1, "stop", 1),
        (json!({"columns": {"v": {"data_type": "int"}}}), 1, "stop", 1),
        (json!({"columns": {"k": {"data_type": "bigint"}}}), 0, "migrate", 0),
    ] {
        let sandbox = loaded("1,7\n2,7\n3,\n4,x\n");
        let lake = sandbox.lake();
        sandbox.define("t", &patch);
        let table = plan(&sandbox, "t");
        assert_eq!(each(&table["changes"], "stored_violations"), json!([failed]), "{table}");
        assert_eq!((&table["action"], &table["stored_rows"]), (&json!(action), &json!(4)), "{table}");
        assert!(sandbox.lake() == lake);
        sandbox.json(&["apply", "d", "--migrate"], exit);
    }
}

#[test]
fn a_row_that_fails_two_changes_counts_under_both() {
    let counts = |patches: [Value; 2]| {
        let sandbox = loaded("1,7\n2,\n3,x\n");
        patches.iter().for_each(|patch| sandbox.define("t", patch));
        each(&plan(&sandbox, "t")["changes"], "stored_violations")
    };
    assert_eq!(counts([json!({"columns": {"v": {"nullable": false}}}), rule("k > 3")]), json!([1, 3]));
    assert_eq!(counts([json!({"columns": {"v": {"data_type": "int"}}}), rule("k > 3")]), json!([1, 3]));
}

#[test]
fn a_rule_on_the_whole_run_is_checked_on_the_whole_table() {
    let sandbox = loaded("1,a\n2,b\n");
    sandbox.define("t", &json!({"quality_rules": {"many": {"type": "row_count", "params": {"min": 3}}}}));
    sandbox.run(&["plan", "d"]).exits(0).says("will be changed").says("taken together, the 2 stored rows");
}

#[test]
fn a_lake_whose_records_have_no_wording_shows_no_false_change() {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository("fixtures/lake_v1"), "");
    assert_eq!(each(&sandbox.json(&["plan", "d"], 0)["tables"], "changes"), json!([[], [], []]));
}

#[test]
fn an_overwrite_counts_failing_rows_but_is_not_stopped_by_rows_that_it_replaces() {
    let sandbox = project("1,a\n2,b\n");
    sandbox.define("t", &json!({"table": {"write_mode": "overwrite"}}));
    sandbox.json(&["apply", "d"], 0);
    sandbox.define("t", &json!({"constraints": {"c": {"type": "check", "check_expr": "k > 1"}}}));
    let table = plan(&sandbox, "t");
    assert_eq!((&table["changes"][0]["stored_violations"], &table["action"]), (&json!(1), &json!("change")));
}

#[test]
fn a_constraint_that_a_new_type_breaks_gets_a_line() {
    let sandbox = project("1,7\n2,7.0\n");
    sandbox.define("t", &json!({"constraints": {"once": {"type": "unique", "columns": ["v"]}}}));
    sandbox.json(&["apply", "d"], 0);
    sandbox.define("t", &json!({"columns": {"v": {"data_type": "int"}}}));
    let table = plan(&sandbox, "t");
    assert_eq!(each(&table["changes"], "check"), json!(["type:v", "once"]));
    assert_eq!(each(&table["changes"], "stored_violations"), json!([0, 1]));
    assert_eq!(table["action"], "stop");
}

#[test]
fn sensitive_values_and_secrets_stay_out_of_every_form() {
    let sandbox = project("1,private-name\n");
    sandbox.define("t", &json!({"table": {"location": "${PLACE}"}, "columns": {"v": {"sensitive": true}}}));
    let run = |words: &[&str]| Output::of(sandbox.command(words).env("PLACE", "private-place")).exits(0);
    run(&["apply", "d"]);
    sandbox.define("t", &rule("v LIKE '%@%'"));
    for format in ["text", "json", "markdown"] {
        let shown = run(&["plan", "d", "--out", "plan.json", "--format", format]).says("in/t/1.csv").text();
        let saved = std::fs::read_to_string(sandbox.path("plan.json")).unwrap();
        assert!(!shown.contains("private") && !saved.contains("private"), "{shown}{saved}");
    }
    // A proposal to remove `sensitive` from a column does not reveal its values.
    sandbox.define("t", &json!({"columns": {"v": {"sensitive": null}}}));
    assert!(!run(&["plan", "d"]).says("1 of 1 stored row").text().contains("private"));
}

#[test]
fn a_change_shows_old_and_new() {
    let sandbox = project("1,a\n");
    sandbox.define("t", &rule("k > 0"));
    sandbox.define("t", &json!({"columns": {"v": {"optional": true}}}));
    sandbox.json(&["apply", "d"], 0);
    sandbox.define("t", &rule("k > 1"));
    sandbox.define("t", &json!({"columns": {"v": {"optional": null}}}));
    let changes = plan(&sandbox, "t")["changes"].take();
    assert_eq!(each(&changes, "before"), json!(["k > 0 must be true (ERROR)", "optional"]));
    assert_eq!(each(&changes, "after"), json!(["k > 1 must be true (ERROR)", "the defaults"]));
}

#[test]
fn a_change_of_secrecy_names_every_column_that_it_reaches() {
    let sandbox = project("1,a\n");
    sandbox.define("t", &json!({"columns": {"w": {"data_type": "string", "transform_expr": "upper(v)"}}}));
    sandbox.json(&["apply", "d"], 0);
    let reported = |sensitive: bool| {
        sandbox.define("t", &json!({"columns": {"v": {"sensitive": sensitive}}}));
        each(&plan(&sandbox, "t")["changes"], "description")
    };
    assert_eq!(
        reported(true),
        json!(["hide the values of `v`", "hide the values of `w`, which is sensitive as `main.s.t.v` is"])
    );
    sandbox.write("in/t/2.csv", "k,v\n2,b\n");
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(reported(false), json!(["stop hiding the values of `v`", "stop hiding the values of `w`"]));
}

#[test]
fn tables_that_the_same_run_feeds_are_planned_without_complaint() {
    let sandbox = project("1,a\n");
    define_reader(&sandbox, "u", "t");
    define_reader(&sandbox, "w", "u");
    sandbox.define("w", &refers_to("t"));
    let json = sandbox.json(&["plan", "d"], 0);
    assert_eq!(
        (&json["diagnostics"], each(&json["tables"], "action")),
        (&json!([]), json!(vec!["create"; 3]))
    );
    assert_eq!(entry(&json, "w")["waits_for"], json!(["main.s.t", "main.s.u"]));
    sandbox.json(&["apply", "d"], 0);
    assert_eq!(each(&sandbox.json(&["plan", "d"], 0)["tables"], "action"), json!(vec!["nothing"; 3]));

    sandbox.write("in/t/2.csv", "k,v\n2,b\n");
    assert_eq!(each(&sandbox.json(&["plan", "d"], 0)["tables"], "action"), json!(vec!["load"; 3]));
    sandbox.write("in/t/1.csv", "k,v\n1,changed\n");
    assert_eq!(
        each(&sandbox.json(&["plan", "d"], 0)["tables"], "action"),
        json!(["stop", "blocked", "blocked"])
    );
}

#[test]
fn downstream_tables_are_found_among_dictionaries_that_were_not_named() {
    let sandbox = project("1,a\n");
    define_reader(&sandbox, "u", "t");
    define_reader(&sandbox, "w", "u");
    sandbox.write("d/broken.yaml", "data_dictionary: [");
    for flags in [&[][..], &["--offline"]] {
        let json = sandbox.json(&[&["plan", "d/t.yaml"], flags].concat(), 0);
        assert_eq!(entry(&json, "t")["downstream"], json!(["main.s.u", "main.s.w"]));
    }
    // Planned alone, the downstream table has no upstream table.
    let alone = sandbox.json(&["plan", "d/u.yaml"], 0);
    assert_eq!(alone["diagnostics"][0]["code"], "missing_table");
    assert_eq!(entry(&alone, "u")["action"], "stop");
}

#[test]
fn a_foreign_key_is_not_checked_against_a_parent_that_is_yet_to_load() {
    let sandbox = loaded("1,a\n2,b\n");
    sandbox.define("p", &json!({"columns": {"k": {"data_type": "int"}}}));
    sandbox.write("in/p/1.csv", "k\n1\n");
    sandbox.define("t", &refers_to("p"));
    let verdict = || {
        let table = plan(&sandbox, "t");
        json!([table["action"], table["changes"][0]["stored_violations"]])
    };
    assert_eq!(verdict(), json!(["change", null]));
    sandbox.json(&["apply", "d/p.yaml"], 0);
    assert_eq!(verdict(), json!(["stop", 1]));
    sandbox.write("in/p/2.csv", "k\n2\n");
    assert_eq!(verdict(), json!(["change", 1]));
    sandbox.json(&["apply", "d"], 0);
}

#[test]
fn a_file_that_replaces_its_rows_says_so() {
    let sandbox = loaded("1,a\n");
    sandbox.define("t", &json!({"source": {"on_changed_file": "replace"}}));
    sandbox.write("in/t/1.csv", "k,v\n1,again\n");
    sandbox.write("in/t/2.csv", "k,v\n2,b\n");
    assert_eq!(each(&plan(&sandbox, "t")["pending_files"], "replaces"), json!([true, false]));
    sandbox.run(&["plan", "d"]).says("replaces its earlier rows");
    // The same run removes the row that would fail.
    sandbox.define("t", &json!({"constraints": {"c": {"type": "check", "check_expr": "v <> 'a'"}}}));
    assert_eq!(plan(&sandbox, "t")["action"], "change");
    sandbox.json(&["apply", "d"], 0);
}

#[test]
fn an_offline_plan_is_the_same_bytes_anywhere() {
    let (here, there) = (project("1,a\n"), loaded("2,b\n"));
    for format in ["text", "json", "markdown"] {
        let flags = ["--offline", "--explain", "--format", format];
        let mut elsewhere = there.command(&["plan", there.path("d").to_str().unwrap(), "--threads", "7"]);
        elsewhere.args(flags).current_dir(there.path("in"));
        elsewhere.envs([
            ("LC_ALL", "tr_TR.UTF-8"),
            ("TZ", "Asia/Tokyo"),
            ("COLUMNS", "20"),
            ("INGESTIA_LAKE", "/none"),
        ]);
        let expected = here.run(&[&["plan", "d"][..], &flags].concat()).exits(0).says("primary key").stdout;
        assert_eq!(Output::of(&mut elsewhere).exits(0).stdout, expected);
    }
}
