//! `source.where`.

use serde_json::json;

use super::apply;
use crate::support::Sandbox;

fn filtered(condition: &str, write_mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int", "key": true}, "n": {"data_type": "int"}});
    let table = json!({"write_mode": write_mode, "on_invalid_row": "QUARANTINE"});
    sandbox.define("t", &json!({"table": table, "source": {"where": condition}, "columns": columns}));
    sandbox
}

#[test]
fn each_row_is_filtered_loaded_or_quarantined_as_a_simple_model_says() {
    let mut random = fastrand::Rng::with_seed(1);
    let sandbox = filtered("kind = 'sale' AND 10 div n > 0", "append");
    let mut pick = |choices: [&'static str; 4]| random.choice(choices).unwrap();
    let rows =
        Vec::from_iter((0..400).map(|_| (pick(["sale", "sale", "note", ""]), pick(["1", "0", "x", "20"]))));
    let lines = String::from_iter(rows.iter().zip(0..).map(|((kind, n), k)| format!("{k},{n},{kind}\n")));
    sandbox.write("in/t/1.csv", format!("k,n,kind\n{lines}"));
    let counts = apply(&sandbox)["rows"].take();
    let count = |wanted: fn(&str, &str) -> bool| rows.iter().filter(|(kind, n)| wanted(kind, n)).count();
    let inserted = count(|kind, n| (kind, n) == ("sale", "1"));
    let quarantined = count(|kind, n| n == "x" || (n == "0" && kind != "note"));
    let expected = [400, inserted, quarantined, 400 - inserted - quarantined];
    assert_eq!(["read", "inserted", "quarantined", "filtered"].map(|name| counts[name].clone()), expected);
    assert_eq!(sandbox.select("t", "bool_and(_source_line = k + 2)"), ["true"]);
    sandbox.run(&["quarantine", "list", "d", "--rule", "source.where"]).exits(0).says("source.where");
}

#[test]
fn a_record_of_another_shape_is_filtered_before_any_transform_sees_it() {
    let sandbox = filtered("kind = 'sale'", "append");
    let columns = json!({"n": {"transform_expr": "body * 2 + _source_line"}});
    sandbox.define("t", &json!({"source": {"path": "../in/t/*.jsonl"}, "columns": columns}));
    let records =
        [json!({"kind": "note", "k": "x", "body": [true]}), json!({"kind": "sale", "k": 1, "body": 10})];
    sandbox.write("in/t/1.jsonl", records.map(|record| format!("{record}\n")).concat());
    sandbox.run(&["apply", "d", "--strict"]).exits(0).says("filtered");
    assert_eq!(sandbox.select("t", "k, n"), ["1 | 22"]);
}

#[test]
fn a_reader_drops_the_key_of_a_row_that_leaves_the_filter() {
    let sandbox = filtered("n > 0", "merge");
    let columns = json!({"k": {"data_type": "int", "key": true}, "n": {"data_type": "int"}});
    sandbox.define("raw", &json!({"table": {"write_mode": "merge"}, "columns": columns}));
    sandbox.define("t", &json!({"source": {"path": null, "table": "main.s.raw"}}));
    for (file, (rows, keys)) in
        [("1,1\n2,0\n3,1", ["1", "3"]), ("1,0\n2,5", ["2", "3"])].into_iter().enumerate()
    {
        sandbox.write(format!("in/raw/{file}.csv"), format!("k,n\n{rows}\n"));
        apply(&sandbox);
        assert_eq!(sandbox.select("t", "k"), keys);
    }
}

#[test]
fn a_snapshot_whose_rows_are_all_filtered_empties_no_table() {
    let sandbox = filtered("n > 0", "merge");
    sandbox.define("t", &json!({"table": {"delete_missing": true}}));
    sandbox.write("in/t/1.csv", "k,n\n1,1\n");
    apply(&sandbox);
    sandbox.write("in/t/2.csv", "k,n\n1,0\n");
    sandbox.run(&["apply", "d"]).exits(1).says("empty_source");
    assert_eq!(sandbox.select("t", "k"), ["1"]);
}

#[test]
fn a_replay_closes_a_row_that_is_now_filtered_and_an_erasure_still_finds_one() {
    let sandbox = filtered("k > 0", "append");
    sandbox.write("in/t/1.csv", "k,n\n1,1\n2,x\n3,x\n4,x\n");
    apply(&sandbox);
    sandbox.define("t", &json!({"source": {"where": "k NOT IN (2, 3)"}}));
    apply(&sandbox);
    sandbox
        .run(&["erase", "d", "--table", "t", "--match", "k=3", "--yes"])
        .exits(0)
        .says("1 quarantined row");
    let rows = sandbox.json(&["quarantine", "replay", "d"], 0)["tables"][0]["rows"].take();
    assert_eq!([&rows["read"], &rows["filtered"], &rows["quarantined"]], [2, 1, 1]);
    assert_eq!(sandbox.select("t_quarantine", "_source_line, _status"), ["3 | released", "5 | open"]);
}

#[test]
fn a_delete_without_the_filtered_columns_still_deletes() {
    let sandbox = filtered("n > 0", "merge");
    sandbox.define("t", &json!({"table": {"delete_when": "op = 'D'"}}));
    sandbox.write("in/t/1.csv", "k,n,op\n1,1,I\n2,1,I\n");
    sandbox.write("in/t/2.csv", "k,n,op\n1,,D\n2,0,D\n3,,I\n");
    assert_eq!(apply(&sandbox)["rows"]["filtered"], 2);
    assert_eq!(sandbox.select("t", "k"), ["2"]);
}

#[test]
fn a_snapshot_needs_a_declared_time_and_has_it_without_any_remaining_row() {
    let sandbox = filtered("kind = 'a'", "scd2");
    let table = json!({"delete_missing": true, "allow_empty": true});
    sandbox.define("t", &json!({"table": table, "columns": {"n": {"delta_column": true}}}));
    sandbox.run(&["validate", "d"]).exits(2).says("declare `table.snapshot_time`");
    sandbox.define("t", &json!({"table": {"snapshot_time": "CAST(day AS INT)"}}));
    for (file, row) in ["1,1,a,1", "1,7,b,7"].into_iter().enumerate() {
        sandbox.write(format!("in/t/{file}.csv"), format!("k,n,kind,day\n{row}\n"));
        apply(&sandbox);
    }
    assert_eq!(sandbox.select("t", "k, _valid_from, _valid_to"), ["1 | 1 | 7"]);
}

#[test]
fn json_records_that_are_all_filtered_need_only_the_keys_of_the_condition() {
    let sandbox = filtered("kind = 'a'", "append");
    sandbox.define("t", &json!({"source": {"path": "../in/t/*.jsonl"}}));
    sandbox.write("in/t/1.jsonl", "{\"kind\": \"b\"}\n");
    assert_eq!(apply(&sandbox)["rows"]["filtered"], 1);
    sandbox.write("in/t/2.jsonl", "{\"type\": \"a\", \"k\": 1, \"n\": 1}\n");
    sandbox.run(&["apply", "d"]).exits(1).says("lacks the column `kind`");
}
