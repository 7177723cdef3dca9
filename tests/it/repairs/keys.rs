//! Merges are reverted in any order. A key loses a reverted change once no later one stands on it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;

use super::{load, on_table, seeds, sorted};
use crate::support::Sandbox;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Merge,
    MergeWithoutVersions,
    History,
}

/// Each key's changes in order: the step that made it, which is its version too, and the value or a delete.
type Model = BTreeMap<u32, Vec<(u32, Option<char>)>>;

fn rows(model: &Model, mode: Mode) -> Vec<String> {
    let row = |key: u32, changes: &[(u32, Option<char>)]| {
        let ((version, value), end) = (changes[0], changes.get(1).map(|next| next.0.to_string()));
        match mode {
            Mode::History => {
                Some(format!("{key} | {} | {version} | {}", value?, end.as_deref().unwrap_or("NULL")))
            }
            _ => value.filter(|_| end.is_none()).map(|value| format!("{key} | {value} | {version}")),
        }
    };
    sorted(
        model
            .iter()
            .flat_map(|(&key, changes)| (0..changes.len()).filter_map(move |at| row(key, &changes[at..]))),
    )
}

fn define(sandbox: &Sandbox, mode: Mode) {
    let table = json!({
        "write_mode": if mode == Mode::History { "scd2" } else { "merge" },
        "delete_when": "v = 'x'",
        "table_properties": {"delta.enableChangeDataFeed": "true"},
    });
    let columns = json!({
        "k": {"data_type": "int", "key": true},
        "v": {"data_type": "string", "partition": true},
        "n": {"data_type": "int", "delta_column": mode != Mode::MergeWithoutVersions},
    });
    sandbox.define("t", &json!({"table": table, "columns": columns}));
}

fn file(model: &mut Model, random: &mut Rng, step: u32) -> String {
    let keys: BTreeSet<_> = (0..4).map(|_| random.u32(0..6)).collect();
    let line = |key: u32| {
        let changes = model.entry(key).or_default();
        let deletes = changes.last().is_some_and(|last| last.1.is_some()) && random.u32(0..3) == 0;
        let value = (!deletes).then(|| random.char('a'..='b'));
        changes.push((step, value));
        format!("{key},{},{step}\n", value.unwrap_or('x'))
    };
    format!("k,v,n\n{}", String::from_iter(keys.into_iter().map(line)))
}

fn check(mode: Mode, seed: u64) {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(seed));
    define(&sandbox, mode);
    let shown = if mode == Mode::History { "k, v, n, _valid_to" } else { "k, v, n" };
    let (mut model, mut runs) = (Model::new(), BTreeMap::new());
    for step in 0..12 {
        let at = format!("{mode:?}, seed {seed}, step {step}");
        if runs.is_empty() || random.u32(0..12) >= step {
            sandbox.write(format!("in/t/{step}.csv"), file(&mut model, random, step));
            runs.insert(step, load(&sandbox, random));
        } else {
            let undone = *random.choice(runs.keys()).unwrap();
            let told = on_table(&sandbox, random, "revert", &["--run", &runs.remove(&undone).unwrap()]);
            for changes in model.values_mut() {
                while changes.pop_if(|(step, _)| !runs.contains_key(step)).is_some() {}
            }
            let left = model.iter().filter(|(_, changes)| changes.iter().any(|(step, _)| *step == undone));
            let left: Vec<_> = left.map(|(key, _)| json!({"k": key.to_string()})).collect();
            assert_eq!(told["reverted"]["left_keys"], json!(left), "{at}");
        }
        assert_eq!(sandbox.select("t", shown), rows(&model, mode), "{at}");
        if random.u32(0..4) == 0 {
            on_table(&sandbox, random, "optimize", &[]);
        }
    }
    assert_eq!(sandbox.replay_feed("t", shown), rows(&model, mode), "{mode:?}, seed {seed}");
}

#[test]
fn reverted_merges_equal_their_model() {
    seeds().for_each(|seed| check(Mode::Merge, seed));
}

#[test]
fn reverted_merges_without_versions_equal_their_model() {
    seeds().for_each(|seed| check(Mode::MergeWithoutVersions, seed));
}

#[test]
fn reverted_histories_equal_their_model() {
    seeds().for_each(|seed| check(Mode::History, seed));
}
