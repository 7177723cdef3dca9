//! Seeded random dictionaries and files. `SEEDS=200` runs more of them.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::{ORIGIN, ProjectPair};
use crate::properties::seeds;
use crate::support::Cluster;

const MODES: [&str; 4] = ["append", "overwrite", "merge", "scd2"];

fn dictionary(random: &mut Rng, mode: &str) -> Value {
    let upserts = matches!(mode, "merge" | "scd2");
    let severity = |random: &mut Rng| ["QUARANTINE", "QUARANTINE", "SKIP", "WARN"][random.usize(..4)];
    let on = |kind: &str, columns: &[&str], severity: &str| json!({"type": kind, "columns": columns, "severity": severity});
    let mut constraints = json!({"pk": on("primary_key", &["k", "g"], severity(random))});
    if random.u8(..3) == 0 {
        // Constraints that have a column in common can still be partitioned among tasks.
        constraints["one_u"] =
            on("unique", if random.bool() { &["u"] } else { &["g", "u"] }, severity(random));
    }
    if random.bool() {
        constraints["known"] = on("foreign_key", &["u"], severity(random));
        let table = if random.u8(..3) == 0 { "t" } else { "parent" };
        constraints["known"]["reference"] = json!({"schema": "s", "table": table, "columns": ["k"]});
    }
    let whole =
        "count(DISTINCT note) + sum(n) + avg(x) + stddev(x) + median(x) + max(u) + sum(DISTINCT u) < 0";
    json!({
        "table": {
            "write_mode": mode,
            "on_invalid_row": "QUARANTINE",
            "overwrite_scope": (mode == "overwrite" && random.bool()).then_some("partitions"),
            "delete_when": (upserts && random.bool()).then_some("op = 'D'"),
            "delete_missing": upserts && random.u8(..4) == 0,
            "table_properties": {"delta.enableChangeDataFeed": "true"},
        },
        "source": {"on_changed_file": (mode == "append").then_some("replace")},
        "columns": {
            "k": {"data_type": "int", "key": true},
            "g": {"data_type": "string", "key": true},
            "p": {"data_type": "int", "partition": true},
            "u": {"data_type": "int"},
            "n": {"data_type": "int", "delta_column": mode == "scd2" || (upserts && random.bool())},
            "x": {"data_type": "double"},
            "note": {"data_type": "string"},
        },
        "quality_rules": {
            "small": {"type": "expression", "expr": "p < 3", "severity": severity(random)},
            "whole": {"type": "aggregate", "expr": whole, "severity": "WARN"},
        },
        "constraints": constraints,
    })
}

/// Generates a file with few distinct values, so that keys conflict and rows repeat. Quoted line breaks ensure that
/// split points cannot be guessed.
fn file(random: &mut Rng, kind: &str) -> Vec<u8> {
    const NAMES: [&str; 8] = ["k", "g", "p", "u", "n", "x", "note", "op"];
    let (start, ending) = (random.u32(..3) * 30, if random.bool() { "\n" } else { "\r\n" });
    let mut text = if kind == "jsonl" { String::new() } else { NAMES.join(",") + ending };
    for _ in 0..random.usize(1..250) {
        let (k, rare) = (start + random.u32(..60), random.u32(..4) == 0);
        let vary = |random: &mut Rng, most: u32| if rare { random.u32(..most) } else { k % most };
        let cells = [
            k.to_string(),
            ["a", "a key that is longer than a view"][random.usize(..2)].to_owned(),
            vary(random, 4).to_string(),
            vary(random, 90).to_string(),
            vary(random, 5).to_string(),
            if random.u8(..20) == 0 { "much".to_owned() } else { format!("{}.1", vary(random, 7)) },
            ["plain", "1,a,2\n3,\"b\",4\n", "é\r\n"][vary(random, 3) as usize].to_owned(),
            if random.u8(..8) == 0 { "D" } else { "U" }.to_owned(),
        ];
        text += &match kind {
            "jsonl" => Value::from_iter(NAMES.into_iter().zip(cells)).to_string(),
            _ => cells.map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(","),
        };
        text += &ending.repeat(1 + usize::from(random.u8(..20) == 0));
    }
    if kind != "csv.gz" {
        return text.into_bytes();
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).and_then(|()| packed.finish()).unwrap()
}

fn check(cluster: &Cluster, mode: &str, seed: u64) -> Vec<Value> {
    let (pair, mut random) = (ProjectPair::new(), Rng::with_seed(seed));
    let (mut dictionary, mut tables) = (dictionary(&mut random, mode), Vec::new());
    // Snapshots that take their time from a version column cannot be filtered.
    if seed.is_multiple_of(3) && dictionary["table"]["delete_missing"] == false {
        dictionary["source"]["where"] = json!("u % 9 <> 4");
    }
    pair.each(|sandbox| {
        sandbox.define("parent", &json!({"columns": {"k": {"data_type": "int", "key": true}}}));
        sandbox
            .write("in/parent/1.csv", format!("k\n{}", String::from_iter((0..80).map(|k| format!("{k}\n")))));
        sandbox.define("t", &dictionary);
    });
    let history = if mode == "scd2" { ", _valid_from, _valid_to, _is_current" } else { "" };
    let columns = format!("k, g, p, u, n, x, note, _partition_p, {ORIGIN}{history}");
    for run in 0..4 {
        for _ in 0..random.usize(1..4) {
            let kind = ["csv", "csv", "jsonl", "csv.gz"][random.usize(..4)];
            let (name, content) =
                (format!("in/t/{}.{kind}", random.usize(..2 + run)), file(&mut random, kind));
            pair.each(|sandbox| sandbox.write(&name, &content));
        }
        if run == 3 && random.bool() {
            pair.each(|sandbox| {
                sandbox.define("t", &json!({"columns": {"x": {"data_type": "decimal(9,2)"}}}))
            });
        }
        let (tasks, note) = (random.usize(2..6).to_string(), format!("{mode}, seed {seed}, run {run}"));
        let mut output =
            pair.apply(&["d", "--migrate", "--report", "all.jsonl"], &cluster.flags(&tasks), &note);
        tables.push(output["tables"][1].take());
        pair.assert_same("t", &columns, &note);
        let log = |sandbox: &crate::support::Sandbox| std::fs::read(sandbox.path("all.jsonl")).unwrap();
        assert!(log(&pair.local) == log(&pair.distributed), "the violations differ, {note}");
        if run == 2 {
            assert_eq!(
                pair.distributed.replay_feed("t", &columns),
                pair.distributed.select("t", &columns),
                "{note}"
            );
        }
    }
    // A replay depends on the key logs and tombstones that the runs have written.
    pair.each(|sandbox| {
        sandbox.define("t", &json!({"quality_rules": {"small": null}}));
        sandbox.run(&[&["quarantine", "replay", "d/t.yaml"], &super::CLOCK[..]].concat());
    });
    pair.assert_same("t", &columns, &format!("{mode}, seed {seed}, after a replay"));
    tables
}

#[test]
fn random_workloads_give_the_same_rows_quarantine_and_counts() {
    let cluster = Cluster::start(&[]);
    let tables: Vec<_> = seeds(12).flat_map(|seed| check(&cluster, MODES[seed as usize % 4], seed)).collect();
    let outcomes = "inserted updated unchanged superseded deleted quarantined skipped removed filtered";
    for outcome in outcomes.split(' ') {
        assert!(tables.iter().any(|table| table["rows"][outcome].as_u64() > Some(0)), "no row was {outcome}");
    }
}

#[test]
fn a_rejected_run_reports_the_same_and_leaves_no_file() {
    let cluster = Cluster::start(&[]);
    let rows = |range: std::ops::Range<u32>| String::from_iter(range.map(|k| format!("{k},{k}\n")));
    let limit = json!({"r": {"type": "expression", "expr": "v < 290", "severity": "QUARANTINE", "max_failures": "1%"}});
    for (says, middle, rules) in [
        ("an earlier row has the same", "7,7\n", json!({})),
        ("is not closed", "0,\"open\n", json!({})),
        ("max_failures is 1%", "", limit),
        ("a decimal comma", "-1,\"1,5\"\n-2,1.5\n", json!({})),
    ] {
        let pair = ProjectPair::new();
        pair.each(|sandbox| {
            let columns = json!({"k": {"data_type": "int", "key": true}, "v": {"data_type": "double"}});
            sandbox.define(
                "t",
                &json!({"table": {"on_invalid_row": "SKIP"}, "columns": columns, "quality_rules": rules}),
            );
            sandbox.write("in/t/1.csv", format!("k,v\n{}", rows(1..100)));
            sandbox.write("in/t/2.csv", format!("k,v\n{}{middle}{}", rows(100..200), rows(200..300)));
        });
        let local = pair.local.run(&["apply", "d", "--format", "json"]).exits(1).says(says).json();
        let distributed = pair.distributed.json(&[&["apply", "d"], &cluster.flags("4")[..]].concat(), 1);
        assert_eq!(distributed["diagnostics"], local["diagnostics"]);
        // If an error aborts the scan, which rows were counted before it depends on the size of the splits.
        assert!(
            says == "is not closed" || distributed["tables"][0]["rules"] == local["tables"][0]["rules"],
            "{says}"
        );
        assert!(pair.distributed.lake().keys().all(|path| path.extension().unwrap() == "json"), "{says}");
    }
}

#[test]
fn a_small_compressed_file_is_merged_by_all_tasks() {
    let (pair, cluster) = (ProjectPair::new(), Cluster::start(&[]));
    let columns =
        json!({"k": {"data_type": "int", "key": true, "partition": "bucket(4)"}, "v": {"data_type": "int"}});
    let rows = |v: u32| format!("k,v\n{}", String::from_iter((0..40).map(|k| format!("{k},{v}\n"))));
    pair.each(|sandbox| {
        sandbox.define("t", &json!({"table": {"write_mode": "merge"}, "columns": columns}));
        sandbox.write("in/t/1.csv", rows(1));
        sandbox.run(&["apply", "d"]).exits(0);
        sandbox.write("in/t/2.csv.zst", zstd::encode_all(rows(2).as_bytes(), 1).unwrap());
    });
    assert_eq!(pair.apply(&["d"], &cluster.flags("4"), "packed")["tables"][0]["rows"]["updated"], 40);
    pair.assert_same("t", &format!("k, v, {ORIGIN}"), "packed");
    let logs = String::from_iter(cluster.executors.iter().map(|executor| executor.log()));
    assert!(logs.contains("step=Rewrite share=3"), "{logs}");
}

#[test]
fn a_parquet_file_is_split_within_and_between_its_row_groups() {
    let cluster = Cluster::start(&[]);
    for group_rows in [7, 5_000] {
        let numbers =
            |of: fn(i32) -> i32| Arc::new(Int32Array::from_iter_values((0..5_000).map(of))) as ArrayRef;
        let columns =
            [("k", numbers(|row| row % 4_900)), ("v", numbers(|row| row)), ("unused", numbers(|row| -row))];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        let (pair, file) = (ProjectPair::new(), writer.into_inner().unwrap());
        let dictionary = json!({
            "columns": {"k": {"data_type": "int"}, "v": {"data_type": "int"}},
            "constraints": {"pk": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"}},
        });
        pair.each(|sandbox| {
            sandbox.define("t", &dictionary);
            sandbox.write("in/t/1.parquet", &file);
        });
        assert_eq!(
            pair.apply(&["d"], &cluster.flags("3"), "parquet")["tables"][0]["rows"]["quarantined"],
            100
        );
        pair.assert_same("t", &format!("k, v, {ORIGIN}"), "parquet");
    }
    let logs = String::from_iter(cluster.executors.iter().map(|executor| executor.log()));
    assert_eq!(logs.matches("step=Write share=2 done=true").count(), 2, "{logs}");
}

/// Every task writes a key log of its unchanged rows, however many it has.
#[test]
fn a_revert_finds_what_a_local_run_would_have_left() {
    let (pair, cluster) = (ProjectPair::new(), Cluster::start(&[]));
    let long = "x".repeat(9000);
    let rows =
        String::from_iter((0..100_600).map(|k| format!("{k},{}\n", if k < 100_500 { "" } else { &long })));
    let columns = json!({"k": {"data_type": "int", "key": true}, "v": {"data_type": "string"}});
    let ends = [(&pair.local, &[][..]), (&pair.distributed, &cluster.flags("2"))].map(|(sandbox, flags)| {
        sandbox.define("t", &json!({"table": {"write_mode": "merge"}, "columns": columns}));
        sandbox.write("in/t/1.csv", format!("k,v\n{rows}"));
        let first = sandbox.json(&["apply", "d"], 0);
        sandbox.write("in/t/2.csv", format!("k,v\n{rows}-1,new\n"));
        sandbox.json(&[&["apply", "d"], flags].concat(), 0);
        let output =
            sandbox.json(&["revert", "d/t.yaml", "--run", first["tables"][0]["run_id"].as_str().unwrap()], 0);
        (
            output["tables"][0]["rows"].clone(),
            output["diagnostics"][0]["code"].clone(),
            sandbox.select("t", "count(*)"),
        )
    });
    assert_eq!(ends[0], ends[1]);
    assert_eq!(ends[0].2, ["100601"]);
}
