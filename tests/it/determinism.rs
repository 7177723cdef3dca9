//! The same input gives the same table, wherever and however it is loaded.

use serde_json::json;

use crate::support::{Output, Sandbox};

#[test]
fn folder_threads_memory_and_time_zone_change_nothing() {
    let mut random = fastrand::Rng::with_seed(5);
    let row =
        |n| format!("{},2024-01-{:02} 23:30:00,\"line\n{n}\"\n", random.i32(-50..20_000), random.u8(1..=9));
    let rows: String = (0..30_000).map(row).collect();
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
        let mut told = Output::of(command.args(flags).env("TZ", zone)).exits(0).json()["tables"][0].take();
        told["run_id"].take();
        let stored = sandbox.select("t", "k, at, note, _partition_at, _batch_id, _source_file, _source_line");
        (told, stored, sandbox.select("t_quarantine", "_row, _messages, _batch_id, _source_line"))
    };
    let one = load(&["--threads", "1"], "UTC");
    assert!(one.1.len() > 10_000 && !one.2.is_empty());
    assert!(one == load(&["--threads", "4", "--memory-limit", "64MB"], "Pacific/Auckland"));
}
