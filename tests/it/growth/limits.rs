//! Inputs whose shape could make a run's time, memory or records grow faster than its work.

use serde_json::json;

use super::{apply, deliver, files, keyed};
use crate::support::Sandbox;

#[test]
fn a_chain_of_unique_conflicts_fails_whole_and_spares_the_rows_beside_it() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed("merge"));
    sandbox.define(
        "t",
        &json!({"constraints": {"u": {"type": "unique", "columns": ["v"], "severity": "QUARANTINE"}}}),
    );
    deliver(&sandbox, "t/1", (0..=20_002).map(|k| format!("{k},{k}")));
    apply(&sandbox, &[]);
    let swap = ["20001,20002".to_owned(), "20002,20001".to_owned()];
    deliver(&sandbox, "t/2", (0..20_000).map(|k| format!("{k},{}", k + 1)).chain(swap));
    let rows = apply(&sandbox, &[])["rows"].take();
    assert_eq!([&rows["quarantined"], &rows["updated"]], [20_000, 2]);
}

#[test]
fn the_versions_of_one_key_give_the_same_history_in_any_order() {
    let history = |seed: u64| {
        let (sandbox, mut versions) = (Sandbox::new(), Vec::from_iter(0..300));
        sandbox.define("t", &keyed("scd2"));
        sandbox.define("t", &json!({"columns": {"v": {"delta_column": true, "data_type": "int"}}}));
        fastrand::Rng::with_seed(seed).shuffle(&mut versions);
        for (file, versions) in versions.chunks(100).enumerate() {
            deliver(&sandbox, &format!("t/{file}"), versions.iter().map(|version| format!("1,{version}")));
            apply(&sandbox, &[]);
        }
        sandbox.select("t", "count(*), count(_valid_to), bool_and(_valid_from = v AND _valid_to = v + 1)")
    };
    (0..2).for_each(|seed| assert_eq!(history(seed), ["300 | 299 | true"]));
}

#[test]
fn long_intermediate_results_are_computed_a_few_rows_at_a_time() {
    let sandbox = Sandbox::new();
    let length = json!({"data_type": "int", "transform_expr": "length(repeat('x', k)) + CAST(v AS INT)"});
    sandbox.define("t", &json!({"table": {"on_invalid_row": "QUARANTINE"}, "columns": {"k": {"data_type": "int"}, "n": length}}));
    deliver(
        &sandbox,
        "t/1",
        (0..9).map(|row| format!("{},{}", 6_000_000 + row, if row == 7 { "x" } else { "1" })),
    );
    apply(&sandbox, &[]);
    assert_eq!(sandbox.select("t", "count(*), bool_and(n = k + 1)"), ["8 | true"]);
    assert_eq!(sandbox.select("t_quarantine", "_source_line"), ["9"]);
}

#[test]
fn an_edit_distance_that_would_take_minutes_fails_its_row() {
    let sandbox = Sandbox::new();
    let distance = json!({"data_type": "int", "transform_expr": "levenshtein(repeat('x', k), repeat(v, k))"});
    sandbox.define("t", &json!({"table": {"on_invalid_row": "QUARANTINE"}, "columns": {"k": {"data_type": "int"}, "n": distance}}));
    deliver(&sandbox, "t/1", ["100,y".to_owned(), "300000,y".to_owned()]);
    apply(&sandbox, &[]);
    assert_eq!(sandbox.select("t", "n"), ["100"]);
    assert_eq!(sandbox.select("t_quarantine", "_source_line"), ["3"]);
}

#[test]
fn a_run_record_repeats_only_the_files_of_recent_runs() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed("append"));
    for k in 0..35 {
        deliver(&sandbox, &format!("t/file{k}"), [format!("{k},a")]);
        assert_eq!(apply(&sandbox, &[])["rows"]["read"], 1);
    }
    let records =
        files(&sandbox, "_ingestia/runs").into_iter().map(|path| std::fs::read_to_string(path).unwrap());
    assert_eq!(records.filter(|record| record.contains("file3.csv")).count(), 2);
    assert_eq!(apply(&sandbox, &[])["status"], "unchanged");
}

#[test]
fn long_results_become_several_chunks_that_keep_their_order_and_lines() {
    let sandbox = Sandbox::new();
    let text = json!({"data_type": "string", "transform_expr": "repeat(v, 400000)"});
    let columns = json!({"k": {"data_type": "int", "key": true}, "text": text});
    let key = json!({"pk": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}});
    sandbox.define(
        "t",
        &json!({"table": {"on_invalid_row": "QUARANTINE"}, "columns": columns, "constraints": key}),
    );
    deliver(
        &sandbox,
        "t/1",
        (0..100).map(|k| format!("{k},a")).chain(["x,b", "3,c", "1,2,3"].map(String::from)),
    );
    apply(&sandbox, &["--threads", "3"]);
    assert_eq!(
        sandbox.select("t", "count(*), bool_and(_source_line = k + 2), max(left(text, 1))"),
        ["100 | true | a"]
    );
    let held = sandbox.select("t_quarantine", "_source_line, substr(_row, 7, 1)");
    assert_eq!(held, ["102 | x", "103 | 3", "104 | 1"]);
}

#[test]
fn a_revert_in_several_passes_undoes_every_key_and_lists_the_rest_in_order() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed("merge"));
    deliver(&sandbox, "t/0", (0..50_000).map(|k| format!("{k},old")));
    apply(&sandbox, &[]);
    deliver(&sandbox, "t/1", (40_000..60_000).map(|k| format!("{k},bad")));
    let run = apply(&sandbox, &[])["run_id"].take();
    deliver(&sandbox, "t/2", (49_998..50_002).map(|k| format!("{k},new")));
    apply(&sandbox, &[]);
    let words = ["revert", "d", "--run", run.as_str().unwrap(), "--memory-limit", "16MB"];
    let left = sandbox.json(&words, 0)["tables"][0]["reverted"]["left_keys"].take();
    assert_eq!(left, json!(["49998", "49999", "50000", "50001"].map(|k| json!({"k": k}))));
    assert_eq!(sandbox.select("t", "count(*), count(nullif(v, 'old')), max(k)"), ["50002 | 4 | 50001"]);
}

#[test]
fn tombstones_outlive_their_compaction() {
    let sandbox = Sandbox::new();
    sandbox.define("t", &keyed("merge"));
    let version = json!({"v": {"data_type": "int", "delta_column": true}});
    sandbox.define("t", &json!({"table": {"delete_when": "v = 5"}, "columns": version}));
    for k in 0..18 {
        deliver(&sandbox, &format!("t/{k}"), [format!("{k},5")]);
        apply(&sandbox, &[]);
    }
    deliver(&sandbox, "t/99", (0..20).map(|k| format!("{k},1")));
    apply(&sandbox, &[]);
    assert_eq!(sandbox.select("t", "k"), ["18", "19"]);
}
