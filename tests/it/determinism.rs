//! The same input gives the same table, wherever and however it is loaded.

use std::collections::HashSet;

use serde_json::json;

use crate::support::{Output, Sandbox};

#[test]
fn folder_threads_memory_and_time_zone_change_nothing() {
    let mut random = fastrand::Rng::with_seed(5);
    // The first chunk has many short rows, and the later chunks have a few long rows with the same keys. Other threads
    // finish the later chunks first, and would take the keys if chunks were not checked in order.
    let padding = |n| if n < 60_000 { String::new() } else { "x".repeat(8_000) };
    let keys: Vec<_> = (0..61_000).map(|_| random.i32(-50..20_000)).collect();
    let row = |(n, k)| format!("{k},2024-01-{:02} 23:30:00,\"line\n{n}{}\"\n", 1 + n % 9, padding(n));
    let rows: String = keys.iter().enumerate().map(row).collect();
    assert!(rows.len() > 4 * (2 << 20), "a chunk has 2 MiB");
    // Each record takes two lines, below a header.
    let mut seen = HashSet::new();
    let first_rows = keys.iter().enumerate().filter(|(_, k)| **k >= 0 && seen.insert(**k));
    let lines_of_first_rows: usize = first_rows.map(|(n, _)| 2 + 2 * n).sum();
    let load = |flags: &[&str], zone: &str| {
        let sandbox = Sandbox::new();
        let dictionary = json!({
            "columns": {
                "k": {"data_type": "int", "key": true},
                "at": {"data_type": "timestamp", "partition": "day"},
                "note": {"data_type": "string"},
            },
            "quality_rules": {"r": {"type": "expression", "expr": "k >= 0", "severity": "QUARANTINE"}},
            "constraints": {"pk": {"type": "primary_key", "columns": ["k"], "severity": "SKIP"}},
        });
        sandbox.define("t", &dictionary);
        sandbox.write("in/t/1.csv", format!("k,at,note\n{rows}"));
        let mut command = sandbox.command(&["apply", "d", "--format", "json"]);
        let mut output = Output::of(command.args(flags).env("TZ", zone)).exits(0).json()["tables"][0].take();
        output["run_id"].take();
        let stored =
            sandbox.select("t", "k, at, length(note), _partition_at, _batch_id, _source_file, _source_line");
        assert_eq!(sandbox.select("t", "sum(_source_line)"), [lines_of_first_rows.to_string()]);
        (output, stored, sandbox.select("t_quarantine", "_row, _messages, _batch_id, _source_line"))
    };
    let one = load(&["--threads", "1"], "UTC");
    assert!(one.1.len() > 10_000 && !one.2.is_empty());
    assert!(one == load(&["--threads", "4", "--memory-limit", "64MB"], "Pacific/Auckland"));
}
