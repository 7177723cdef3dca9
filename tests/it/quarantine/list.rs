//! `quarantine list`, and the filters that all actions share.

use serde_json::json;

use super::{open, orders, relax, table, with_quarantined};

#[test]
fn a_listing_counts_by_rule_file_and_run_and_shows_the_first_rows() {
    let sandbox = with_quarantined("k,v\n1,bad\nx,\u{1b}[31m\n3,bad\n");
    let run = sandbox.select("t_quarantine", "DISTINCT _ingestion_id").remove(0);
    let text =
        sandbox.run(&["quarantine", "list", "d", "--limit", "2"]).exits(0).stdout.replace(&run, "[run]");
    let expected = r#"! main.s.t  3 open rows
  By rule
    2  good
    1  type:k
  By file
    3  in/t/1.csv
  By run
    3  [run]
  Rows
    in/t/1.csv:2  k = "1", v = "bad"
      ✗ good  v <> 'bad' must be true
    in/t/1.csv:3  k = "x", v = "\u{1b}[31m"
"#;
    assert!(text.starts_with(expected) && text.contains("… and 1 more"), "{text}");
    let listing = table(&sandbox, &["list"], 0);
    assert_eq!((&listing["open"], &listing["by_run"]), (&json!(3), &json!([{"name": run, "rows": 3}])));
    assert_eq!(listing["first_rows"][2]["values"], json!({"k": "3", "v": "bad"}));
}

#[test]
fn a_table_that_never_quarantined_a_row_has_nothing_to_do() {
    let sandbox = orders();
    for action in ["list", "replay", "discard"] {
        sandbox.run(&["quarantine", action, "d"]).exits(0).says("no open rows");
    }
    assert_eq!(sandbox.run(&["quarantine", "export", "d"]).exits(0).stdout.lines().count(), 1);
    assert!(!sandbox.path("lake").exists());
}

#[test]
fn filters_choose_by_rule_run_and_file() {
    let sandbox = with_quarantined("k,v\n1,bad\nx,b\n");
    sandbox.write("in/t/later/2.csv", "k,v\n2,a\n3,a\n4,bad\n");
    let applied = sandbox.json(&["apply", "d"], 0);
    let run = applied["tables"][0]["run_id"].as_str().unwrap();
    for (filter, rows) in [
        (vec!["--rule", "good"], 2),
        (vec!["--rule", "good", "--rule", "type:k"], 3),
        (vec!["--rule", "good", "--file", "1.csv"], 1),
        (vec!["--rule", "not_null:v"], 0),
        (vec!["--file", "later/*.csv"], 1),
        (vec!["--file", "./in/t/1.csv"], 2),
        (vec!["--run", run], 1),
    ] {
        assert_eq!(table(&sandbox, &[&["list"], &filter[..]].concat(), 0)["open"], rows, "{filter:?}");
    }
    relax(&sandbox);
    table(&sandbox, &["replay", "--rule", "good", "--file", "1.csv"], 0);
    assert_eq!(open(&sandbox), ["3", "4"]);
}

#[test]
fn a_typo_in_a_filter_gets_a_suggestion_and_changes_nothing() {
    let sandbox = with_quarantined("k,v\n1,bad\n");
    let (run, before) = (sandbox.select("t_quarantine", "_ingestion_id").remove(0), sandbox.lake());
    for (flag, slip, meant) in
        [("--rule", "god", "good"), ("--file", "1.cvs", "1.csv"), ("--run", &run[..13], &run)]
    {
        sandbox
            .run(&["quarantine", "discard", "d", flag, slip])
            .exits(2)
            .says(&format!("did you mean `{meant}`?"));
    }
    assert_eq!(sandbox.lake(), before);
}
