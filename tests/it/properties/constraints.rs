//! Primary keys, `unique` and foreign keys under random conflicts.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{apply, seeds, sorted};
use crate::support::Sandbox;

fn constraint(kind: &str, column: &str) -> Value {
    json!({"type": kind, "columns": [column], "severity": "QUARANTINE"})
}

fn define(sandbox: &Sandbox, table: &Value, self_reference: bool) {
    let mut constraints = json!({"pk": constraint("primary_key", "k"), "one_u": constraint("unique", "u")});
    if self_reference {
        constraints["boss"] = constraint("foreign_key", "parent");
        constraints["boss"]["reference"] = json!({"schema": "s", "table": "t", "columns": ["k"]});
    }
    let int = json!({"data_type": "int"});
    let columns = json!({"k": {"data_type": "int", "key": true}, "u": int, "parent": int, "p": {"data_type": "int", "partition": true}});
    let rules = json!({"ok": {"type": "expression", "expr": "p < 4", "severity": "QUARANTINE"}});
    sandbox.define(
        "t",
        &json!({"table": table, "columns": columns, "quality_rules": rules, "constraints": constraints}),
    );
}

/// Writes random rows of `k, u, parent, p`. In `u` and `parent`, 0 stands for NULL.
fn write_file(sandbox: &Sandbox, name: &str, random: &mut Rng) -> Vec<[u32; 4]> {
    let row =
        |_| [random.u32(1..30), random.u32(0..40), random.u32(0..30) * random.u32(0..2), random.u32(0..5)];
    let rows: Vec<_> = (0..20).map(row).collect();
    let cell = |number: u32| if number == 0 { String::new() } else { number.to_string() };
    let lines = rows.iter().map(|&[k, u, parent, p]| format!("{k},{},{},{p}\n", cell(u), cell(parent)));
    sandbox.write(format!("in/t/{name}.csv"), format!("k,u,parent,p\n{}", String::from_iter(lines)));
    rows
}

#[test]
fn in_an_append_the_first_row_that_passes_keeps_its_keys() {
    for seed in seeds(4) {
        let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed));
        define(&sandbox, &json!({}), false);
        let (mut keys, mut values, mut kept) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for file in 0..4 {
            for (at, [k, u, _, p]) in
                write_file(&sandbox, &file.to_string(), &mut random).into_iter().enumerate()
            {
                if p < 4 && !keys.contains(&k) && (u == 0 || !values.contains(&u)) {
                    keys.insert(k);
                    values.insert(u);
                    kept.push(format!("in/t/{file}.csv | {}", at + 2));
                }
            }
            if random.bool() || file == 3 {
                apply(&sandbox, random.u32(1..5), &[]);
            }
        }
        assert_eq!(sandbox.select("t", "_source_file, _source_line"), sorted(kept), "seed {seed}");
    }
}

/// Asserts that no two rows share a key, whatever the conflicts, and that the number of threads does not matter.
fn assert_keys_stay_unique(table: &Value, self_reference: bool) {
    for seed in seeds(3) {
        let ends = [1, 4].map(|threads| {
            let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed));
            define(&sandbox, table, self_reference);
            for run in 0..3 {
                let prefix = if table["write_mode"] == "overwrite" { 0 } else { run };
                (0..2).for_each(|file| _ = write_file(&sandbox, &format!("{prefix}-{file}"), &mut random));
                apply(&sandbox, threads, &[]);
                let whole = sandbox
                    .select("t", "count(*) > 0, count(*) = count(DISTINCT k), count(u) = count(DISTINCT u)");
                assert_eq!(whole, ["true | true | true"], "seed {seed}, run {run}");
                let keys = sandbox.select("t", "k");
                let is_orphan = |parent: &String| parent != "NULL" && !keys.contains(parent);
                assert!(
                    !self_reference || !sandbox.select("t", "parent").iter().any(is_orphan),
                    "seed {seed}, run {run}"
                );
            }
            (
                sandbox.select("t", "k, u, parent, p"),
                sandbox.select("t_quarantine", "_source_file, _source_line, _violations"),
            )
        });
        assert_eq!(ends[0], ends[1], "seed {seed}");
    }
}

#[test]
fn an_append_with_a_self_reference_keeps_its_constraints() {
    assert_keys_stay_unique(&json!({}), true);
}

#[test]
fn a_merge_keeps_its_constraints() {
    assert_keys_stay_unique(&json!({"write_mode": "merge"}), true);
}

#[test]
fn an_overwrite_of_partitions_keeps_its_constraints() {
    assert_keys_stay_unique(&json!({"write_mode": "overwrite", "overwrite_scope": "partitions"}), false);
}
