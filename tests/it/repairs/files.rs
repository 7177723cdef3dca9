//! Files are sent again and runs are reverted in any order. Each file must then have its last revision that was not
//! reverted. A revert is refused exactly when a later run has replaced one of its files again.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::{load, on_table, seeds, sorted, try_revert};
use crate::support::Sandbox;

/// Each file's revisions that are not reverted, as run id and rows. Multiples of four are quarantined.
type Model = BTreeMap<u32, Vec<(String, Vec<u32>)>>;

fn rows(model: &Model, quarantined: bool) -> Vec<String> {
    let last = model.values().filter_map(|revisions| revisions.last()).flat_map(|(_, rows)| rows);
    sorted(last.filter(|row| row.is_multiple_of(4) == quarantined).map(u32::to_string))
}

fn define(sandbox: &Sandbox) {
    let columns = json!({"n": {"data_type": "int", "key": true, "partition": "bucket(2)"}});
    let table = json!({"table_properties": {"delta.enableChangeDataFeed": "true"}});
    let rules = json!({"r": {"type": "expression", "expr": "n % 4 <> 0", "severity": "QUARANTINE"}});
    let source = json!({"on_changed_file": "replace"});
    sandbox
        .define("t", &json!({"table": table, "source": source, "columns": columns, "quality_rules": rules}));
    let source = json!({"path": null, "table": "main.s.t", "on_changed_file": "replace"});
    sandbox.define("reader", &json!({"source": source, "columns": columns}));
}

fn check(seed: u64) {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(seed));
    define(&sandbox);
    let (mut model, mut runs, mut numbers) = (Model::new(), Vec::<String>::new(), 0..);
    for step in 0..12 {
        if runs.is_empty() || random.u32(0..5) < 3 {
            let first = random.u32(0..3);
            let sent = (first..=first + random.u32(0..2)).map(|file| {
                let rows: Vec<u32> = numbers.by_ref().take(random.usize(usize::from(step == 0)..5)).collect();
                // Blank lines make even a file without rows differ from its last revision.
                let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
                sandbox.write(format!("in/t/{file}.csv"), format!("n\n{lines}{}", "\n".repeat(step)));
                (file, rows)
            });
            let sent: Vec<_> = sent.collect();
            let run = load(&sandbox, random);
            sent.into_iter()
                .for_each(|(file, rows)| model.entry(file).or_default().push((run.clone(), rows)));
            runs.push(run);
        } else {
            let run = runs[random.usize(..runs.len())].clone();
            let is_replaced =
                model.values().flat_map(|revisions| revisions.iter().rev().skip(1)).any(|(by, _)| *by == run);
            assert_eq!(try_revert(&sandbox, &run).is_none(), is_replaced, "seed {seed}, step {step}");
            if !is_replaced {
                runs.retain(|other| *other != run);
                model.values_mut().for_each(|revisions| revisions.retain(|(by, _)| *by != run));
            }
        }
        let (expected, at) = (rows(&model, false), format!("seed {seed}, step {step}"));
        assert_eq!(sandbox.select("t", "n"), expected, "{at}");
        assert_eq!(sandbox.select("t_quarantine", "btrim(_row, '{}\"n:')"), rows(&model, true), "{at}");
        match random.u32(0..4) {
            0 => _ = on_table(&sandbox, random, "optimize", &[]),
            1 if !expected.is_empty() => {
                assert_eq!(sandbox.json(&["apply", "d"], 0)["tables"][0]["status"], "unchanged", "{at}");
                assert_eq!(sandbox.select("reader", "n"), expected, "{at}");
            }
            _ => {}
        }
    }
    assert_eq!(sandbox.replay_feed("t", "n"), rows(&model, false), "seed {seed}");
}

#[test]
fn replace_and_revert_equal_their_model() {
    seeds().for_each(check);
}
