//! Loads and replays are reverted in any order. Whether a revert commits or is refused, the table must then equal the
//! result of the runs that are not reverted.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;

use super::{load, on_table, seeds, sorted, try_revert};
use crate::support::Sandbox;

const DELETE: char = 'x';
const QUARANTINED: char = 'h';

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Merge,
    MergeWithoutVersions,
    Snapshots,
    History,
    Overwrite,
    OverwritePartitions,
}

impl Mode {
    fn has_versions(self) -> bool {
        matches!(self, Self::Merge | Self::History)
    }

    fn overwrites(self) -> bool {
        matches!(self, Self::Overwrite | Self::OverwritePartitions)
    }
}

#[derive(Clone, Debug)]
struct Row {
    key: u32,
    value: char,
    version: u32,
    /// For a quarantined row: the replay that released it.
    replay: Option<String>,
}

impl Row {
    fn is_open(&self) -> bool {
        self.value == QUARANTINED && self.replay.is_none()
    }

    fn text(&self) -> String {
        format!("{} | {} | {}", self.key, self.value, self.version)
    }
}

/// The loads that are not reverted, each with its run id. A released row takes its original position in its file.
type Loads = Vec<(String, Vec<Row>)>;

fn table(loads: &Loads, mode: Mode) -> Vec<String> {
    // By key and version: the last row.
    let mut keys = BTreeMap::<u32, BTreeMap<u32, &Row>>::new();
    for (_, rows) in loads {
        let accepted = || rows.iter().filter(|row| !row.is_open());
        match mode {
            Mode::Snapshots => keys.retain(|&key, _| rows.iter().any(|row| row.key == key)),
            Mode::Overwrite => keys.clear(),
            _ => {}
        }
        for row in accepted() {
            keys.entry(row.key).or_default().insert(if mode.has_versions() { row.version } else { 0 }, row);
        }
    }
    let mut stored = Vec::new();
    for rows in keys.values().map(|versions| Vec::from_iter(versions.values())) {
        for (at, row) in rows.iter().enumerate().filter(|(_, row)| row.value != DELETE) {
            match (mode, rows.get(at + 1)) {
                (Mode::History, Some(next)) => stored.push(format!("{} | {}", row.text(), next.version)),
                (Mode::History, None) => stored.push(format!("{} | NULL", row.text())),
                (_, None) => stored.push(row.text()),
                _ => {}
            }
        }
    }
    sorted(stored)
}

/// The lines of the open rows. An overwrite validates its one file again.
fn open_lines(loads: &Loads, mode: Mode) -> Vec<String> {
    let validated = loads.iter().rev().take(if mode.overwrites() { 1 } else { usize::MAX });
    let rows = validated.flat_map(|(_, rows)| rows.iter().zip(2..));
    sorted(rows.filter(|(row, _)| row.is_open()).map(|(_, line)| format!("{line} | open")))
}

fn define(sandbox: &Sandbox, mode: Mode) {
    let mut table = match mode {
        Mode::Merge | Mode::MergeWithoutVersions => json!({"write_mode": "merge", "delete_when": "v = 'x'"}),
        Mode::Snapshots => json!({"write_mode": "merge", "delete_missing": true}),
        Mode::History => json!({"write_mode": "scd2", "delete_when": "v = 'x'"}),
        Mode::Overwrite => json!({"write_mode": "overwrite"}),
        Mode::OverwritePartitions => json!({"write_mode": "overwrite", "overwrite_scope": "partitions"}),
    };
    table["table_properties"] = json!({"delta.enableChangeDataFeed": "true"});
    let columns = json!({
        "k": {"data_type": "int", "key": true, "partition": mode.overwrites()},
        "v": {"data_type": "string", "partition": !mode.overwrites()},
        "n": {"data_type": "int", "delta_column": mode.has_versions()},
    });
    let rules = json!({"r": {"type": "expression", "expr": "v <> 'h'", "severity": "QUARANTINE"}});
    sandbox.define("t", &json!({"table": table, "columns": columns, "quality_rules": rules}));
}

/// Few keys, values and versions, so that rows often repeat, tie or come late. The first is always accepted.
fn rows(mode: Mode, random: &mut Rng, step: u32) -> Vec<Row> {
    let deletes = !mode.overwrites() && mode != Mode::Snapshots;
    let values =
        ['a', 'b', 'a', QUARANTINED, if deletes { DELETE } else { 'b' }, if deletes { DELETE } else { 'a' }];
    let mut seen = BTreeSet::new();
    let mut keys: Vec<_> = (0..random.usize(1..5)).map(|_| random.u32(0..5)).collect();
    keys.retain(|&key| seen.insert(key) || (mode.has_versions() && random.u32(0..3) == 0));
    let row = |(at, key)| Row {
        key,
        value: values[random.usize(..if at == 0 { 3 } else { values.len() })],
        version: if mode.has_versions() { step / 3 + u32::from(random.u32(0..4) == 0) } else { 0 },
        replay: None,
    };
    keys.into_iter().enumerate().map(row).collect()
}

fn check(mode: Mode, seed: u64) {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(seed));
    define(&sandbox, mode);
    let shown = if mode == Mode::History { "k, v, n, _valid_to" } else { "k, v, n" };
    let (mut loads, mut runs, mut has_left_keys) = (Loads::new(), Vec::<String>::new(), false);
    for step in 0..12 {
        let choice = if loads.is_empty() || step < 2 { 0 } else { random.u32(0..8) };
        if choice < 4 {
            let rows = rows(mode, random, step);
            let lines = String::from_iter(rows.iter().map(|row| row.text().replace(" | ", ",") + "\n"));
            // Blank lines make each delivery differ from all others.
            let text = format!("k,v,n\n{lines}{}", "\n".repeat(step as usize));
            sandbox.write(format!("in/t/{:02}.csv", if mode.overwrites() { 0 } else { step }), text);
            runs.push(load(&sandbox, random));
            loads.push((runs[runs.len() - 1].clone(), rows));
        } else if choice == 4 && !mode.overwrites() && !open_lines(&loads, mode).is_empty() {
            sandbox.define("t", &json!({"quality_rules": {"r": {"active": false}}}));
            let replay = sandbox.json(&["quarantine", "replay", "d/t.yaml"], 0)["tables"][0]["run_id"].take();
            sandbox.define("t", &json!({"quality_rules": {"r": {"active": true}}}));
            runs.push(replay.as_str().unwrap().to_owned());
            let open = loads.iter_mut().flat_map(|(_, rows)| rows).filter(|row| row.is_open());
            open.for_each(|row| row.replay = runs.last().cloned());
        } else {
            let at = runs.len() - 1 - random.usize(..runs.len().min(3));
            if let Some(reverted) = try_revert(&sandbox, &runs[at]) {
                let run = runs.remove(at);
                loads.retain(|(load, _)| *load != run);
                loads
                    .iter_mut()
                    .flat_map(|(_, rows)| rows)
                    .for_each(|row| _ = row.replay.take_if(|by| *by == run));
                has_left_keys |= reverted["left"] != 0;
            } else {
                assert!(at + 1 < runs.len() || has_left_keys, "{mode:?}, seed {seed}: the newest run stays");
            }
        }
        let at = format!("{mode:?}, seed {seed}, step {step}: {loads:?}");
        let mut stored = sandbox.select("t", shown);
        // A version that was deleted at its own start was never valid.
        stored.retain(|row| mode != Mode::History || row.split(" | ").nth(2) != row.split(" | ").nth(3));
        assert_eq!(stored, table(&loads, mode), "{at}");
        if sandbox.version("t_quarantine").is_some() {
            let mut open = sandbox.select("t_quarantine", "_source_line, _status");
            open.retain(|row| row.ends_with("open"));
            assert_eq!(open, open_lines(&loads, mode), "{at}");
        }
        if random.u32(0..6) == 0 {
            on_table(&sandbox, random, "optimize", &[]);
        }
    }
    assert_eq!(sandbox.replay_feed("t", shown), sandbox.select("t", shown), "{mode:?}, seed {seed}");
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
fn reverted_snapshots_equal_their_model() {
    seeds().for_each(|seed| check(Mode::Snapshots, seed));
}

#[test]
fn reverted_histories_equal_their_model() {
    seeds().for_each(|seed| check(Mode::History, seed));
}

#[test]
fn reverted_overwrites_equal_their_model() {
    seeds().for_each(|seed| check([Mode::Overwrite, Mode::OverwritePartitions][seed as usize % 2], seed));
}
