//! A small memory limit spills rows and keys to disk, and does not change the result.

use fastrand::Rng;
use serde_json::{Value, json};

use super::apply;
use crate::support::{Output, Sandbox};

const ROWS: u32 = 60_000;

/// Loads the same two files with plenty of memory and with little.
fn same_with_little_memory(patch: &Value) -> Sandbox {
    let [(_, plenty), (sandbox, little)] = [(1, "2GB"), (3, "32MB")].map(|(threads, limit)| {
        let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(1));
        let int = json!({"data_type": "int"});
        sandbox.define(
            "t",
            &json!({"columns": {"k": int, "x": int, "y": int, "text": {"data_type": "string"}}}),
        );
        sandbox.define("t", patch);
        for file in 0..2 {
            let line = |k| {
                format!("{k},{},{},{:0>200}\n", random.u32(..120), random.u32(..1_000_000), random.u32(..))
            };
            sandbox.write(
                format!("in/t/{file}.csv"),
                format!("k,x,y,text\n{}", String::from_iter((0..ROWS).map(line))),
            );
        }
        let rows = apply(&sandbox, threads, &["--memory-limit", limit])["rows"].take();
        let sums = "count(*), sum(k * 7 + x), sum(y), sum(CAST(text AS BIGINT) % (k + 1)), sum(_source_line)";
        let quarantined = sandbox.select("t_quarantine", "count(*), max(_row), sum(_source_line)");
        let seen = (rows, sandbox.select("t", sums), quarantined);
        (sandbox, seen)
    });
    assert_eq!(plenty, little);
    sandbox
}

fn data_files(sandbox: &Sandbox) -> usize {
    sandbox.lake().keys().filter(|path| path.extension().is_some_and(|ending| ending == "parquet")).count()
}

#[test]
fn many_partitions_get_one_file_each() {
    let sandbox = same_with_little_memory(&json!({"columns": {"x": {"partition": true}}}));
    assert_eq!(sandbox.select("t", "count(*), bool_and(x = _partition_x)"), [format!("{} | true", 2 * ROWS)]);
    assert_eq!(data_files(&sandbox), 120);
}

#[test]
fn clustering_spills() {
    let columns = json!({"k": {"partition": "bucket(2)"}, "x": {"z_order": true}, "y": {"z_order": true}});
    let sandbox = same_with_little_memory(&json!({"columns": columns}));
    assert!(data_files(&sandbox) > 2, "the rows were meant not to fit in memory");
}

#[test]
fn a_merge_with_late_keys_spills() {
    let constraints = json!({"one_y": {"type": "unique", "columns": ["y"], "severity": "QUARANTINE"}});
    let patch = json!({"table": {"write_mode": "merge"}, "columns": {"k": {"key": true}}, "constraints": constraints});
    let sandbox = same_with_little_memory(&patch);
    assert_eq!(sandbox.select("t", "count(*) = count(DISTINCT y)"), ["true"]);
    assert_eq!(sandbox.select("t_quarantine", "count(*) > 1000"), ["true"]);
}

/// Loads two runs of two files each, with long keys that are unordered and often repeat. Everything is compared,
/// including the source line of each row.
fn same_keys_with_little_memory(patch: &Value) -> Vec<Value> {
    let [plenty, little] = [(1, "2GB"), (6, "16MB")].map(|(threads, limit)| {
        let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(2));
        let (text, int) = (json!({"data_type": "string", "key": true}), json!({"data_type": "int"}));
        let keys = String::from_iter((0..2700).rev().map(|k| format!("{k:0>300}\n")));
        sandbox.write("in/a/1.csv", format!("k\n{keys}"));
        sandbox.define("a", &json!({"columns": {"k": text}}));
        sandbox.define("t", &json!({"columns": {"k": text, "v": int, "x": int}}));
        sandbox.define("t", patch);
        let run = |run: u32| {
            for file in 0..2 {
                let line = |_| {
                    format!("{:0>300},{},{}\n", random.u32(..3000), random.u32(..3) + run, random.u32(..4))
                };
                sandbox.write(
                    format!("in/t/{run}{file}.csv"),
                    format!("k,v,x\n{}", String::from_iter((0..1500).map(line))),
                );
            }
            let flags = ["apply", "d", "--threads", &threads.to_string(), "--memory-limit", limit];
            sandbox.json(&flags, 0)["tables"][1]["rows"].take()
        };
        let counts: Vec<_> = (0..2).map(run).collect();
        let is_history = patch["table"]["write_mode"] == "scd2";
        let columns = format!(
            "right(k, 4), v, x, _source_file, _source_line, {}",
            if is_history { "_valid_to" } else { "0" }
        );
        (
            counts,
            sandbox.select("t", &columns),
            sandbox.select("t_quarantine", "_source_file, _source_line, _violations"),
        )
    });
    assert!(plenty == little, "{:?} against {:?}", plenty.0, little.0);
    plenty.0
}

#[track_caller]
fn assert_has(rows: &Value, outcomes: &[&str]) {
    assert!(outcomes.iter().all(|outcome| rows[outcome].as_u64() > Some(20)), "{rows}");
}

#[test]
fn primary_and_foreign_keys_spill() {
    let parent = json!({"schema": "s", "table": "a", "columns": ["k"]});
    let counts = same_keys_with_little_memory(&json!({"constraints": {
        "once": {"type": "primary_key", "columns": ["k"], "severity": "QUARANTINE"},
        "known": {"type": "foreign_key", "columns": ["k"], "reference": parent, "severity": "SKIP"},
    }}));
    assert_has(&counts[1], &["inserted", "quarantined", "skipped"]);
}

#[test]
fn merges_are_decided_a_bucket_at_a_time() {
    for (mode, snapshots) in [("merge", false), ("scd2", false), ("scd2", true)] {
        let table = json!({"write_mode": mode, "delete_when": "x = 0", "delete_missing": snapshots, "max_removed": "100%"});
        let counts =
            same_keys_with_little_memory(&json!({"table": table, "columns": {"v": {"delta_column": true}}}));
        assert_has(&counts[1], &["inserted", "updated", "unchanged", "superseded", "deleted"]);
    }
}

#[test]
fn unique_values_and_links_to_the_table_itself_spill() {
    let own = json!({"schema": "s", "table": "t", "columns": ["k"]});
    let [plenty, little] = [(1, "2GB"), (3, "16MB")].map(|(threads, limit)| {
        let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(3));
        let int = json!({"data_type": "int"});
        sandbox.define(
            "t",
            &json!({"table": {"write_mode": "merge"}, "columns": {"k": int, "u": int, "up": int}}),
        );
        sandbox.define("t", &json!({"columns": {"k": {"key": true}}, "constraints": {
            "once": {"type": "unique", "columns": ["u"], "severity": "SKIP"},
            "known": {"type": "foreign_key", "columns": ["up"], "reference": own, "severity": "QUARANTINE"},
        }}));
        let run = |keys: std::ops::Range<u32>| {
            let line = |k: u32| {
                let up = if k.is_multiple_of(4) { String::new() } else { random.u32(..k + 50).to_string() };
                format!("{k},{},{up}\n", if k % 1000 == 7 { random.u32(..k) } else { k })
            };
            sandbox.write(
                format!("in/t/{}.csv", keys.start),
                format!("k,u,up\n{}", String::from_iter(keys.map(line))),
            );
            apply(&sandbox, threads, &["--memory-limit", limit])["rows"].take()
        };
        let counts = [0..70_000, 60_000..80_000].map(run);
        (counts, sandbox.select("t", "count(*), sum(k * 3 + u), sum(up), sum(_source_line)"))
    });
    assert_eq!(plenty, little);
    assert_has(&plenty.0[0], &["inserted", "quarantined", "skipped"]);
    assert_has(&plenty.0[1], &["inserted", "updated", "unchanged"]);
}

#[test]
fn a_limit_too_small_or_a_missing_spill_folder_leaves_the_table_alone() {
    let sandbox = Sandbox::new();
    let (key, text) = (json!({"data_type": "int", "key": true}), json!({"data_type": "string"}));
    sandbox.define("t", &json!({"table": {"write_mode": "merge"}, "columns": {"k": key, "s": text}}));
    sandbox.write("in/t/1.csv", "k,s\n0,first\n");
    apply(&sandbox, 1, &[]);
    sandbox.write(
        "in/t/2.csv",
        format!("k,s\n{}", String::from_iter((1..20_000).map(|k| format!("{k},{k:0>1000}\n")))),
    );
    let before = sandbox.lake();
    sandbox.run(&["apply", "d", "--memory-limit", "1MB"]).exits(2).says("16MB");
    let mut command = sandbox.command(&["apply", "d", "--memory-limit", "16MB"]);
    Output::of(command.env("TMPDIR", sandbox.path("nowhere"))).exits(3).says("TMPDIR");
    assert!(sandbox.lake() == before);
}
