//! Inserts, updates, deletes and late versions, split at random into files and runs.

use std::cmp::Ordering::{Greater, Less};
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::json;

use super::{apply, seeds, sorted};
use crate::support::Sandbox;

#[derive(Clone, Copy)]
struct Change {
    key: u32,
    /// Also the partition column, so that rows move between partitions.
    value: char,
    version: u32,
    deletes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Merge,
    MergeWithoutVersions,
    Snapshots,
    History,
}

/// Few keys, values and versions, so that ties and repeats are common.
fn files(random: &mut Rng, mode: Mode) -> Vec<Vec<Change>> {
    let file = |_| {
        let mut seen = BTreeSet::new();
        let rows = (0..random.u32(1..14)).map(|_| Change {
            key: random.u32(0..7),
            value: random.char('a'..='c'),
            version: if mode == Mode::MergeWithoutVersions { 0 } else { random.u32(0..9) },
            deletes: random.u32(0..4) == 0,
        });
        rows.filter(|row| seen.insert(row.key) || mode != Mode::MergeWithoutVersions).collect()
    };
    (0..8).map(file).collect()
}

/// The model of a merge: each key keeps its greatest version, and the later row wins a tie.
fn merged(files: &[Vec<Change>], mode: Mode) -> Vec<String> {
    let (mut rows, mut deleted_at) = (BTreeMap::<u32, Change>::new(), BTreeMap::<u32, u32>::new());
    for file in files {
        let greatest = |key: &u32| file.iter().filter(|row| row.key == *key).map(|row| row.version).max();
        let orders: BTreeSet<_> =
            rows.iter().filter_map(|(key, row)| Some(greatest(key)?.cmp(&row.version))).collect();
        // An old snapshot changes nothing.
        if mode == Mode::Snapshots && orders.first() == Some(&Less) && orders.last() != Some(&Greater) {
            continue;
        }
        for change in file {
            let newest =
                rows.get(&change.key).map(|row| row.version).max(deleted_at.get(&change.key).copied());
            if newest > Some(change.version) {
                continue;
            }
            rows.insert(change.key, *change);
            if change.deletes {
                rows.remove(&change.key);
                deleted_at.insert(change.key, change.version);
            }
        }
        rows.retain(|key, _| mode != Mode::Snapshots || file.iter().any(|change| change.key == *key));
    }
    sorted(rows.values().map(|row| format!("{} | {} | {}", row.key, row.value, row.version)))
}

/// The model of scd2: each version has its last value, and lasts until the key's next version or delete.
fn history(files: &[Vec<Change>]) -> Vec<String> {
    let mut points = BTreeMap::<(u32, u32), (Option<char>, bool)>::new();
    for change in files.concat() {
        let (value, is_deleted) = points.entry((change.key, change.version)).or_default();
        (*value, *is_deleted) = (if change.deletes { *value } else { Some(change.value) }, change.deletes);
    }
    sorted(points.iter().filter_map(|(&(key, from), &(value, is_deleted))| {
        let next = points.range((key, from + 1)..(key + 1, 0)).next().map(|((_, next), _)| *next);
        let to = if is_deleted { Some(from) } else { next };
        let shown = to.map_or("NULL".to_owned(), |to| to.to_string());
        Some(format!("{key} | {} | {from} | {from} | {shown} | {}", value?, to.is_none()))
    }))
}

fn check(mode: Mode, seed: u64, threads: u32) {
    let files = files(&mut Rng::with_seed(seed), mode);
    let mut random = Rng::with_seed(seed * 31 + u64::from(threads));
    let sandbox = Sandbox::new();
    let table = json!({
        "write_mode": if mode == Mode::History { "scd2" } else { "merge" },
        "delete_when": "op = 'D'",
        "delete_missing": mode == Mode::Snapshots,
        "table_properties": {"delta.enableChangeDataFeed": "true", "delta.checkpointInterval": "3", "delta.enableDeletionVectors": seed.is_multiple_of(2).to_string()},
    });
    let columns = json!({
        "k": {"data_type": "int", "key": true},
        "v": {"data_type": "string", "partition": true},
        "n": {"data_type": "int", "delta_column": mode != Mode::MergeWithoutVersions},
    });
    sandbox.define("t", &json!({"table": table, "columns": columns}));
    let shown =
        if mode == Mode::History { "k, v, n, _valid_from, _valid_to, _is_current" } else { "k, v, n" };
    for (at, file) in files.iter().enumerate() {
        let line = |row: &Change| {
            format!("{},{},{},{}\n", row.key, row.value, row.version, if row.deletes { 'D' } else { 'U' })
        };
        sandbox.write(
            format!("in/t/{at}.csv"),
            format!("k,v,n,op\n{}", String::from_iter(file.iter().map(line))),
        );
        if random.bool() || at + 1 == files.len() {
            apply(&sandbox, threads, &[]);
            let expected =
                if mode == Mode::History { history(&files[..=at]) } else { merged(&files[..=at], mode) };
            assert_eq!(
                sandbox.select("t", shown),
                expected,
                "{mode:?}, seed {seed}, {threads} threads, file {at}"
            );
        }
    }
    let all = format!("{shown}, _source_file, _source_line");
    assert_eq!(
        sandbox.replay_feed("t", &all),
        sandbox.select("t", &all),
        "{mode:?}, seed {seed}, {threads} threads"
    );
}

fn check_all(mode: Mode) {
    seeds(5).for_each(|seed| [1, 4].into_iter().for_each(|threads| check(mode, seed, threads)));
}

#[test]
fn merge_equals_its_model() {
    check_all(Mode::Merge);
}

#[test]
fn merge_without_versions_equals_its_model() {
    check_all(Mode::MergeWithoutVersions);
}

#[test]
fn snapshots_equal_their_model() {
    check_all(Mode::Snapshots);
}

#[test]
fn scd2_equals_its_model() {
    check_all(Mode::History);
}
