//! The smallest memory limit sends rows through the spool, and changes nothing.

use fastrand::Rng;
use serde_json::{Value, json};

use super::apply;
use crate::support::Sandbox;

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
        let held = sandbox.select("t_quarantine", "count(*), max(_row), sum(_source_line)");
        let seen = (rows, sandbox.select("t", sums), held);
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
