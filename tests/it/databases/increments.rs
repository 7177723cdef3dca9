//! Reading from a watermark gives the same table as reading everything, and quarantines no row twice.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;

use super::{apply, define, execute};
use crate::support::Sandbox;

fn versioned(mode: &str, kind: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    execute(&sandbox, "CREATE TABLE o (k INTEGER PRIMARY KEY, v, x INTEGER)");
    let version = json!({"data_type": kind, "delta_column": true});
    define(
        &sandbox,
        mode,
        &json!({"k": {"data_type": "int", "key": true}, "v": version, "x": {"data_type": "int"}}),
    );
    sandbox.define("t", &json!({"quality_rules": {"good": {"type": "expression", "expr": "x > 0", "severity": "QUARANTINE"}}}));
    sandbox
}

#[test]
fn increments_add_up_to_the_database() {
    for (seed, mode) in (0..).zip(["append", "merge", "scd2"]) {
        let (sandbox, mut random) = (versioned(mode, "int"), Rng::with_seed(seed));
        sandbox.define("t", &json!({"source": {"lookback": 2}}));
        let (mut stored, mut quarantined, mut greatest) = (BTreeMap::new(), BTreeSet::new(), 10);
        for run in 0..6 {
            let start = greatest - 2;
            for row in 0..random.u32(1..6) {
                // An append never sees a key again. In the others, a key's version only grows.
                let k = if mode == "append" || run % 2 == 0 { run * 10 + row } else { row };
                let v = (random.u8(..5) > 0)
                    .then(|| if k < 10 && run > 0 { greatest + 1 } else { random.u32(start..start + 5) });
                let x = random.u32(..4);
                execute(&sandbox, &format!("REPLACE INTO o VALUES ({k}, {}, {x})", json!(v)));
                greatest = v.unwrap_or(0).max(if run + row == 0 { 2 } else { greatest });
                match v.filter(|_| x > 0) {
                    Some(v) => _ = stored.insert(k, format!("{k} | {v} | {x}")),
                    None => _ = quarantined.insert((k, v.ok_or(x))),
                }
            }
            apply(&sandbox, &[]);
        }
        let before = sandbox.lake();
        let idle = apply(&sandbox, &[]);
        assert!(idle["read"] == idle["unchanged"] && sandbox.lake() == before, "{mode}: {idle}");
        let mut rows =
            sandbox.select("t", if mode == "scd2" { "k, v, x, _is_current" } else { "k, v, x, true" });
        rows.retain(|row| row.ends_with("true"));
        assert_eq!(
            BTreeSet::from_iter(rows),
            stored.values().map(|row| format!("{row} | true")).collect(),
            "{mode}"
        );
        assert_eq!(sandbox.select("t_quarantine", "count(*)"), [quarantined.len().to_string()], "{mode}");
    }
}

#[test]
fn the_watermark_moves_only_with_a_commit() {
    let sandbox = versioned("append", "timestamp");
    sandbox.define("t", &json!({"source": {"lookback": 0}}));
    execute(
        &sandbox,
        "INSERT INTO o VALUES (1, '2024-01-01 10:00:00', 1), (2, '2024-01-01T11:00:00.0001Z', 1)",
    );
    apply(&sandbox, &[]);
    // As text these sort before the watermark.
    execute(&sandbox, "INSERT INTO o VALUES (3, '2024-01-01 09:00:00-05:00', 1), (4, '01 Feb 2024', 0)");
    apply(&sandbox, &["--dry-run"]);
    sandbox.define("t", &json!({"quality_rules": {"good": {"severity": "ERROR"}}}));
    sandbox.run(&["apply", "d"]).exits(1);
    execute(&sandbox, "UPDATE o SET x = 1");
    assert_eq!(apply(&sandbox, &[]), json!({"read": 3, "inserted": 2, "unchanged": 1}));
    // A stricter rule applies only to new rows, even if an old row is read again.
    sandbox.define(
        "t",
        &json!({"table": {"write_mode": "merge"}, "quality_rules": {"good": {"expr": "x > 1"}}}),
    );
    assert_eq!(apply(&sandbox, &[]), json!({"read": 1, "unchanged": 1}));
}

#[test]
fn a_quarantined_row_stays_known_through_a_replay_and_a_vacuum_but_not_a_rebuild() {
    let sandbox = versioned("merge", "int");
    execute(&sandbox, "INSERT INTO o VALUES (1, 1, 1), (2, 2, 0), (3, 2, 1)");
    apply(&sandbox, &[]);
    sandbox.define("t", &json!({"quality_rules": {"good": {"expr": "x >= 0"}}}));
    assert_eq!(apply(&sandbox, &[]), json!({"read": 4, "inserted": 1, "unchanged": 3}));
    sandbox.run(&["vacuum", "d", "--retain", "0s", "--force"]).exits(0);
    // A changed row is loaded even if its version is the same.
    execute(&sandbox, "UPDATE o SET x = 9 WHERE k = 3");
    assert_eq!(apply(&sandbox, &[]), json!({"read": 3, "updated": 1, "unchanged": 2}));
    assert_eq!(apply(&sandbox, &["--rebuild"]), json!({"read": 3, "inserted": 3, "removed": 3}));
    assert_eq!(sandbox.select("t", "k, x"), ["1 | 1", "2 | 0", "3 | 9"]);
}

#[test]
fn without_a_version_each_run_reads_everything() {
    for (mode, second) in [
        ("append", json!({"read": 1, "inserted": 1})),
        ("overwrite", json!({"read": 1, "inserted": 1, "removed": 1})),
    ] {
        let sandbox = Sandbox::new();
        execute(&sandbox, "CREATE TABLE o (k); INSERT INTO o VALUES (1)");
        define(&sandbox, mode, &json!({"k": {"data_type": "int"}}));
        apply(&sandbox, &[]);
        assert_eq!(apply(&sandbox, &[]), second);
    }
}

#[test]
fn a_reverted_increment_stays_out_until_it_changes() {
    for mode in ["append", "merge", "scd2"] {
        let sandbox = versioned(mode, "int");
        sandbox.define("t", &json!({"source": {"lookback": 9}}));
        execute(&sandbox, "INSERT INTO o VALUES (1, 1, 1), (2, 1, 1)");
        if mode != "append" {
            sandbox.define("t", &json!({"table": {"delete_when": "x = 99"}}));
        }
        apply(&sandbox, &[]);
        execute(&sandbox, "INSERT INTO o VALUES (3, 2, 1)");
        if mode != "append" {
            execute(&sandbox, "REPLACE INTO o VALUES (1, 2, 7), (2, 2, 99)");
        }
        let run = sandbox.json(&["apply", "d"], 0)["tables"][0]["run_id"].take();
        sandbox.run(&["revert", "d", "--run", run.as_str().unwrap()]).exits(0);
        assert_eq!(apply(&sandbox, &[]), json!({"read": 3, "unchanged": 3}), "{mode}");
        execute(&sandbox, "UPDATE o SET v = 3 WHERE k = 3");
        apply(&sandbox, &[]);
        assert_eq!(sandbox.select("t", "k, v"), ["1 | 1", "2 | 1", "3 | 3"], "{mode}");
    }
}

fn run_id(sandbox: &Sandbox) -> String {
    sandbox.json(&["apply", "d"], 0)["tables"][0]["run_id"].as_str().unwrap().to_owned()
}

#[test]
fn no_row_that_a_reverted_increment_superseded_or_skipped_comes_back() {
    let columns =
        json!({"k": {"data_type": "int", "key": true}, "v": {"data_type": "int", "delta_column": true}});
    for mode in ["append", "merge"] {
        let sandbox = Sandbox::new();
        execute(&sandbox, "CREATE TABLE o (k integer, v integer); INSERT INTO o VALUES (1, 1)");
        define(&sandbox, mode, &columns);
        if mode == "append" {
            let key = json!({"type": "primary_key", "columns": ["k"], "severity": "SKIP"});
            sandbox.define("t", &json!({"constraints": {"pk": key}}));
        }
        apply(&sandbox, &[]);
        execute(&sandbox, "INSERT INTO o VALUES (2, 2), (2, 3)");
        sandbox.run(&["revert", "d", "--run", &run_id(&sandbox)]).exits(0);
        apply(&sandbox, &[]);
        assert_eq!(sandbox.select("t", "k, v"), ["1 | 1"], "{mode}");
        // The reverted rows are remembered by hashes, which would match no row after a change of type.
        sandbox.define("t", &json!({"columns": {"k": {"data_type": "string"}}}));
        sandbox.run(&["apply", "d", "--migrate"]).exits(2).says("change_refused").says("--rebuild");
    }
}

#[test]
fn a_revert_takes_the_watermark_back_and_undoes_what_later_increments_only_read_again() {
    let sandbox = versioned("merge", "int");
    sandbox.define("t", &json!({"table": {"delete_when": "x = 99"}, "source": {"lookback": 9}}));
    execute(&sandbox, "INSERT INTO o VALUES (1, 1, 1), (2, 1, 1)");
    apply(&sandbox, &[]);
    execute(&sandbox, "REPLACE INTO o VALUES (1, 900, 7), (2, 900, 99)");
    let typo = run_id(&sandbox);
    execute(&sandbox, "INSERT INTO o VALUES (3, 901, 1)");
    let later = run_id(&sandbox);
    sandbox.run(&["revert", "d", "--run", &typo]).exits(0);
    assert_eq!(sandbox.select("t", "k, v"), ["1 | 1", "2 | 1", "3 | 901"]);
    sandbox.run(&["revert", "d", "--run", &later]).exits(0);
    execute(&sandbox, "INSERT INTO o VALUES (4, 2, 1)");
    apply(&sandbox, &[]);
    assert_eq!(sandbox.select("t", "k, v"), ["1 | 1", "2 | 1", "4 | 2"]);
}

#[test]
fn a_delete_is_committed_once_though_the_watermark_stays() {
    for mode in ["merge", "scd2"] {
        let sandbox = versioned(mode, "int");
        sandbox.define("t", &json!({"table": {"delete_when": "x = 99"}}));
        execute(&sandbox, "INSERT INTO o VALUES (1, 1, 1), (2, 10, 1)");
        apply(&sandbox, &[]);
        execute(&sandbox, "REPLACE INTO o VALUES (1, 10, 99)");
        for status in ["applied", "unchanged"] {
            assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["status"], status, "{mode}");
        }
    }
}

#[test]
fn rules_on_the_whole_run_apply_only_to_a_run_with_new_rows() {
    let sandbox = versioned("merge", "int");
    let few = json!({"type": "row_count", "params": {"min": 3}});
    sandbox.define(
        "t",
        &json!({"quality_rules": {"few": few, "good": {"severity": "WARN", "max_failures": "50%"}}}),
    );
    execute(&sandbox, "INSERT INTO o VALUES (1, 1, 1), (2, 1, 1), (3, 2, 0)");
    apply(&sandbox, &[]);
    let before = sandbox.select("t", "k");
    assert_eq!(apply(&sandbox, &["--strict"]), json!({"read": 3, "unchanged": 3}));
    execute(&sandbox, "INSERT INTO o VALUES (4, 2, 1)");
    // Rows of the overlap count neither towards the row count nor towards the failure rate.
    sandbox.run(&["apply", "d"]).exits(1).says("`few`");
    execute(&sandbox, "INSERT INTO o VALUES (5, 3, 0)");
    sandbox.run(&["apply", "d"]).exits(1).says("2 of 3 rows failed `good`");
    assert_eq!(sandbox.select("t", "k"), before);
}

#[test]
fn a_row_from_the_future_hides_none_of_today() {
    let sandbox = versioned("append", "timestamp");
    execute(&sandbox, "INSERT INTO o VALUES (1, '2020-01-01', 1), (2, '9000-01-01', 1)");
    apply(&sandbox, &[]);
    execute(&sandbox, "INSERT INTO o VALUES (3, date('now'), 1)");
    assert_eq!(apply(&sandbox, &[])["inserted"], 1);
}

#[test]
fn a_row_that_commits_late_is_read_by_default_and_not_without_the_overlap() {
    for (kind, first, late) in [
        ("int", "900", "4"),
        ("timestamp", "'2024-03-01 10:00:05'", "'2024-03-01 09:30:00'"),
        ("date", "'2024-03-01'", "'2024-02-29'"),
    ] {
        for (lookback, inserted) in [(json!(null), json!(1)), (json!(0), json!(null))] {
            let sandbox = versioned("append", kind);
            sandbox.define("t", &json!({"source": {"lookback": lookback}}));
            execute(&sandbox, &format!("INSERT INTO o VALUES (1, {first}, 1)"));
            apply(&sandbox, &[]);
            execute(&sandbox, &format!("INSERT INTO o VALUES (2, {late}, 1)"));
            assert_eq!(apply(&sandbox, &[])["inserted"], inserted, "{kind}");
        }
    }
}

#[test]
fn the_present_row_is_the_truth_whichever_way_its_version_moves() {
    for (seed, mode) in (0..4).zip(["merge", "scd2"].into_iter().cycle()) {
        let (sandbox, mut random) = (versioned(mode, "int"), Rng::with_seed(seed));
        sandbox.define("t", &json!({"table": {"delete_when": "x = 4"}}));
        let (mut present, mut closed) = (BTreeMap::new(), Vec::new());
        for _ in 0..8 {
            for _ in 0..3 {
                let (k, v, x) = (random.u8(..4), random.u8(..6), random.u8(1..5));
                execute(&sandbox, &format!("REPLACE INTO o VALUES ({k}, {v}, {x})"));
                present.insert(k, (x < 4).then(|| format!("{k} | {v} | {x} | true")));
            }
            apply(&sandbox, &[]);
            let rows =
                sandbox.select("t", if mode == "scd2" { "k, v, x, _is_current" } else { "k, v, x, true" });
            let (current, past): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.ends_with("true"));
            assert_eq!(current, Vec::from_iter(present.values().flatten().cloned()), "{mode} {seed}");
            assert!(closed.iter().all(|row| past.contains(row)), "{mode} {seed}: history has changed");
            closed = past;
            assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["status"], "unchanged", "{mode} {seed}");
        }
    }
}

#[test]
fn an_older_row_of_a_log_does_not_win_because_the_newer_is_passed_over() {
    let sandbox = Sandbox::new();
    execute(&sandbox, "CREATE TABLE o (k, v); INSERT INTO o VALUES (1, 1), (1, 2)");
    let columns =
        json!({"k": {"data_type": "int", "key": true}, "v": {"data_type": "int", "delta_column": true}});
    define(&sandbox, "merge", &columns);
    apply(&sandbox, &[]);
    sandbox.define("t", &json!({"quality_rules": {"old": {"type": "expression", "expr": "v < 2"}}}));
    apply(&sandbox, &[]);
    assert_eq!(sandbox.select("t", "v"), ["2"]);
}

#[test]
fn a_new_column_is_filled_by_one_full_read_also_when_the_database_gets_it_last() {
    for (mode, is_declared_first) in [("merge", false), ("merge", true), ("scd2", false)] {
        let sandbox = versioned(mode, "int");
        sandbox.define("t", &json!({"table": {"merge_schema": true}}));
        execute(&sandbox, "INSERT INTO o VALUES (1, 1, 1), (2, 5000, 1)");
        let declare =
            || sandbox.define("t", &json!({"columns": {"tier": {"data_type": "int", "optional": true}}}));
        apply(&sandbox, &[]);
        if is_declared_first {
            declare();
            apply(&sandbox, &[]);
        }
        execute(&sandbox, "ALTER TABLE o ADD tier DEFAULT 3");
        declare();
        assert_eq!(apply(&sandbox, &[]), json!({"read": 2, "updated": 2}), "{mode}");
        assert_eq!(sandbox.select("t", "k, tier"), ["1 | 3", "2 | 3"]);
        assert_eq!(apply(&sandbox, &[]), json!({"read": 1, "unchanged": 1}));
    }
}

#[test]
fn a_quarantined_row_is_retried_once_its_parent_is_loaded() {
    let sandbox = with_parent("merge");
    execute(&sandbox, "INSERT INTO o VALUES (1, 1, 2), (2, 2, 3), (3, 5000, 1)");
    sandbox.run(&["apply", "d"]).exits(0);
    sandbox.write("in/parent/2.csv", "x\n2\n");
    let retried = sandbox.json(&["apply", "d", "--strict"], 0)["tables"][1].take();
    assert_eq!((&retried["status"], &retried["rows"]["inserted"]), (&json!("applied"), &json!(1)));
    assert_eq!(sandbox.select("t_quarantine", "_source_line, _status"), ["1 | released", "2 | open"]);
    let before = sandbox.lake();
    sandbox.run(&["apply", "d"]).exits(0);
    assert!(sandbox.lake() == before && sandbox.select("t", "k") == ["1", "3"]);
}

/// Adds a foreign key: `x` must be in the table `parent`, which starts with the value 1.
fn with_parent(mode: &str) -> Sandbox {
    let sandbox = versioned(mode, "int");
    sandbox.define("parent", &json!({"columns": {"x": {"data_type": "int", "key": true}}}));
    refer(&sandbox, "parent", "x");
    sandbox.write("in/parent/1.csv", "x\n1\n");
    sandbox
}

fn refer(sandbox: &Sandbox, table: &str, column: &str) {
    let reference = json!({"schema": "s", "table": table, "columns": [column]});
    let known =
        json!({"type": "foreign_key", "columns": ["x"], "reference": reference, "severity": "QUARANTINE"});
    sandbox.define("t", &json!({"constraints": {"known": known}}));
}

fn after(sandbox: &Sandbox, sql: &str) {
    execute(sandbox, sql);
    sandbox.run(&["apply", "d"]).exits(0);
}

#[test]
fn a_released_row_gets_the_columns_and_changes_that_came_while_it_was_quarantined() {
    for mode in ["merge", "scd2"] {
        let sandbox = with_parent(mode);
        after(&sandbox, "INSERT INTO o VALUES (1, 1, 2), (2, 5000, 1), (3, 5000, 2)");
        sandbox.define(
            "t",
            &json!({"table": {"merge_schema": true}, "columns": {"tier": {"data_type": "int"}}}),
        );
        after(&sandbox, "ALTER TABLE o ADD tier DEFAULT 3");
        sandbox.write("in/parent/2.csv", "x\n2\n");
        sandbox.run(&["apply", "d"]).exits(0);
        assert_eq!(sandbox.select("t", "k, tier"), ["1 | 3", "2 | 3", "3 | 3"], "{mode}");
        after(&sandbox, "UPDATE o SET tier = 4");
        assert_eq!(sandbox.select("t", "k, tier"), ["1 | 3", "2 | 4", "3 | 4"], "{mode}");
    }
}

#[test]
fn a_quarantined_row_does_not_replace_one_that_was_read_later_at_a_lower_version() {
    for mode in ["merge", "scd2"] {
        let sandbox = with_parent(mode);
        after(&sandbox, "INSERT INTO o VALUES (1, 10, 2)");
        after(&sandbox, "REPLACE INTO o VALUES (1, 5, 1), (2, 5000, 1)");
        sandbox.write("in/parent/2.csv", "x\n2\n");
        sandbox.run(&["apply", "d"]).exits(0);
        assert_eq!(sandbox.select("t", "k, v"), ["1 | 5", "2 | 5000"], "{mode}");
    }
}

#[test]
fn a_row_is_tried_again_when_its_own_table_gets_its_parent() {
    let sandbox = versioned("merge", "int");
    refer(&sandbox, "t", "k");
    after(&sandbox, "INSERT INTO o VALUES (1, 1, 2)");
    after(&sandbox, "INSERT INTO o VALUES (2, 2, 2)");
    assert_eq!(sandbox.select("t", "k"), ["1", "2"]);
}

#[test]
fn many_quarantined_rows_are_retried_once_for_each_change() {
    let sandbox = with_parent("merge");
    let orphans =
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000) SELECT i, i, 9 FROM n";
    after(&sandbox, &format!("INSERT INTO o {orphans}"));
    sandbox.write("in/parent/2.csv", "x\n2\n");
    for _ in 0..2 {
        let table = sandbox.json(&["apply", "d"], 0)["tables"][1].take();
        assert_eq!((&table["status"], &table["version"]), (&json!("unchanged"), &json!(1)));
    }
}

#[test]
fn what_the_overlap_brings_again_warns_and_is_skipped_only_once() {
    for severity in ["WARN", "SKIP"] {
        let sandbox = versioned("merge", "int");
        sandbox.define("t", &json!({"quality_rules": {"good": {"severity": severity}}}));
        after(&sandbox, "INSERT INTO o VALUES (1, 1, 0), (2, 2, 1)");
        execute(&sandbox, "INSERT INTO o VALUES (3, 3, 1)");
        assert_eq!(apply(&sandbox, &["--strict"]), json!({"read": 3, "inserted": 1, "unchanged": 2}));
    }
}

#[test]
fn a_column_of_the_clock_neither_changes_a_row_nor_hides_its_change() {
    let sandbox = versioned("scd2", "int");
    let seen = json!({"data_type": "timestamp", "transform_expr": "current_timestamp()"});
    sandbox.define("t", &json!({"columns": {"seen": seen}}));
    for v in [1, 2, 1] {
        after(&sandbox, &format!("REPLACE INTO o VALUES (1, {v}, {v})"));
    }
    assert_eq!(apply(&sandbox, &[]), json!({"read": 1, "unchanged": 1}));
    assert_eq!(sandbox.select("t", "v, _is_current"), ["1 | false", "1 | true", "2 | false"]);
}
