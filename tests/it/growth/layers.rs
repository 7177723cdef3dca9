//! What a downstream table reads, and in which order.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{apply, deliver, keyed};
use crate::support::Sandbox;

fn reader(sandbox: &Sandbox, patch: &Value) {
    sandbox.define("t", patch);
    sandbox.define("t", &json!({"source": {"path": null, "table": "main.s.raw"}}));
}

#[test]
fn a_mirror_of_a_merged_table_reads_only_the_changed_rows_until_one_is_deleted() {
    let sandbox = Sandbox::new();
    sandbox.define("raw", &keyed("merge"));
    sandbox.define("raw", &json!({"table": {"delete_when": "v = 'gone'"}}));
    reader(&sandbox, &keyed("merge"));
    deliver(&sandbox, "raw/0", (0..200).map(|k| format!("{k},a")));
    apply(&sandbox, &[]);
    for (file, (rows, read)) in
        [("7,b 200,b 8,a", 2), ("8,a", 0), ("9,gone", 200), ("7,c", 1)].into_iter().enumerate()
    {
        deliver(&sandbox, &format!("raw/{}", file + 1), rows.split(' '));
        assert_eq!(apply(&sandbox, &[])["rows"]["read"], read, "{rows}");
        assert_eq!(sandbox.select("t", "k, v"), sandbox.select("raw", "k, v"));
    }
    sandbox.define("t", &json!({"columns": {"v": {"transform_expr": "upper(v)"}}}));
    deliver(&sandbox, "raw/9", ["7,d"]);
    assert_eq!(apply(&sandbox, &[])["rows"]["read"], 200);
    assert_eq!(sandbox.select("t", "k, v"), sandbox.select("raw", "k, upper(v)"));
}

#[test]
fn reading_the_changed_rows_gives_what_reading_all_rows_gives_between_merge_and_scd2() {
    for (seed, (upstream, own)) in
        [("merge", "scd2"), ("scd2", "merge"), ("scd2", "scd2")].into_iter().enumerate()
    {
        let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed as u64));
        let versioned = json!({"columns": {"v": {"data_type": "int", "delta_column": true}}});
        // A rule on the whole run makes `whole` read every row.
        let counted =
            json!({"quality_rules": {"r": {"type": "row_count", "params": {"min": 0}, "severity": "WARN"}}});
        for (name, mode) in [("raw", upstream), ("t", own), ("whole", own)] {
            sandbox.define(name, &keyed(mode));
            sandbox.define(name, &versioned);
        }
        for name in ["t", "whole"] {
            sandbox.define(name, &json!({"source": {"path": null, "table": "main.s.raw"}}));
        }
        sandbox.define("whole", &counted);
        deliver(&sandbox, "raw/0", (0..50).map(|k| format!("{k},5")));
        apply(&sandbox, &[]);
        for file in 1..7 {
            deliver(
                &sandbox,
                &format!("raw/{file}"),
                (0..4).map(|_| format!("{},{}", random.u8(47..52), random.u8(..10))),
            );
            assert!(apply(&sandbox, &[])["rows"]["read"].as_u64() <= Some(4), "seed {seed}");
            let columns = if own == "scd2" { "k, v, _valid_from, _valid_to" } else { "k, v" };
            assert_eq!(sandbox.select("t", columns), sandbox.select("whole", columns), "seed {seed}");
        }
    }
}

#[test]
fn a_mirror_drops_the_row_of_a_key_whose_change_fails_or_that_the_clock_deletes() {
    let rule = |severity| json!({"quality_rules": {"r": {"type": "expression", "expr": "v <> 'bad'", "severity": severity}}});
    let expiry = json!({"table": {"delete_when": "k = 1 AND year(current_date()) > 2020"}});
    for (patch, change) in [(rule("SKIP"), "1,bad"), (rule("QUARANTINE"), "1,bad"), (expiry, "2,b")] {
        let sandbox = Sandbox::new();
        sandbox.define("raw", &keyed("merge"));
        reader(&sandbox, &keyed("merge"));
        sandbox.define("t", &patch);
        deliver(&sandbox, "raw/0", ["1,a", "2,a", "3,a"]);
        apply(&sandbox, &["--as-of", "2020-01-01T00:00:00Z"]);
        deliver(&sandbox, "raw/1", [change]);
        assert_eq!(apply(&sandbox, &["--as-of", "2021-01-01T00:00:00Z"])["rows"]["read"], 3);
        assert_eq!(sandbox.select("t", "k"), ["2", "3"], "{patch}");
    }
}

#[test]
fn rows_come_in_source_order_however_the_upstream_table_is_laid_out() {
    for (seed, layout) in
        [json!({}), json!({"partition": "bucket(7)"}), json!({"z_order": true})].into_iter().enumerate()
    {
        let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed as u64));
        let columns = json!({"k": {"data_type": "int"}, "v": {"data_type": "string"}});
        sandbox.define("raw", &json!({"columns": columns}));
        sandbox.define("raw", &json!({"columns": {"k": layout}}));
        // The first row of each key passes, so the order decides every value.
        let unique = json!({"u": {"type": "unique", "columns": ["k"], "severity": "SKIP"}});
        reader(&sandbox, &json!({"columns": columns, "constraints": unique}));
        let mut first = std::collections::BTreeMap::new();
        for (file, rows) in [3, 20_000, 200].into_iter().enumerate() {
            let rows = Vec::from_iter((0..rows).map(|row| (random.u32(..3000), file * 100_000 + row)));
            rows.iter().for_each(|&(k, v)| _ = first.entry(k).or_insert(v));
            deliver(&sandbox, &format!("raw/{file}"), rows.iter().map(|(k, v)| format!("{k},{v:01000}")));
        }
        apply(&sandbox, &["--threads", "3", "--memory-limit", "32MB"]);
        let expected = format!("{} | {}", first.len(), first.values().sum::<usize>());
        assert_eq!(sandbox.select("t", "count(*), sum(CAST(v AS BIGINT))"), [expected], "seed {seed}");
    }
}

#[test]
fn a_large_query_gives_the_same_sums_and_lines_at_any_number_of_threads() {
    let sandbox = Sandbox::new();
    let columns = json!({"k": {"data_type": "int"}, "v": {"data_type": "double"}});
    sandbox.define("raw", &json!({"columns": columns}));
    let mut random = Rng::with_seed(1);
    let rows = Vec::from_iter((0..210_000).map(|_| (random.usize(..20_000), random.f64())));
    deliver(&sandbox, "raw/1", rows.iter().map(|(k, v)| format!("{k},{v}")));
    let keys = std::collections::HashSet::<_>::from_iter(rows.iter().map(|(k, _)| k)).len();
    for query in [
        "SELECT k, sum(v) AS v FROM s.raw WHERE k <= (SELECT max(k) FROM s.raw) GROUP BY k",
        "SELECT k, v FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY v) AS n FROM s.raw) WHERE n = 1",
        "SELECT k, sum(v) AS v FROM s.raw JOIN generate_series(0, 20000) AS g(value) ON k = value GROUP BY k",
    ] {
        sandbox.define("t", &json!({"table": {"write_mode": "overwrite"}, "source": {"path": null, "query": query}, "columns": columns}));
        let [one, many] = [["1", "2GB"], ["4", "32MB"]].map(|[threads, limit]| {
            apply(&sandbox, &["--threads", threads, "--memory-limit", limit]);
            let rows = sandbox.select("t", "k, v, _source_line");
            sandbox.remove("lake/main/s/t");
            rows
        });
        assert!(one == many && one.len() == keys, "{query}");
    }
}
